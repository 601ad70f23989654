"""Score zoo:mt10-camera as a Kinitro evaluator would: served, over V2, with stock frames."""

import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

from records import HANDIWORK, provenance, save
from training import UNSEEN_GOAL_SEED

from handiwork.evaluation.intervals import binomial_interval
from handiwork.evaluation.protocol import play
from handiwork.evaluation.trials import Trial
from handiwork.sim.factory import usable_cores

MODEL, EPISODES = "zoo:mt10-camera", 10


def main() -> None:
    record, started = provenance(), time.perf_counter()
    trial = Trial.checked("MT10", episodes=EPISODES, sim="stock", goal_seed=UNSEEN_GOAL_SEED)
    serving = [*HANDIWORK, "serve", "--model-path", MODEL, "--port", "0"]
    with subprocess.Popen(serving, stdout=subprocess.PIPE, text=True) as server:
        address = re.search(r"capnp://\S+", server.stdout.readline())[0] + "?observation=camera"

        def rate(task: str) -> float:
            score = play(address, trial.only(task)).evaluation()
            assert score["frames"] == "stock"
            print(task, score["success_rate"], flush=True)
            return score["success_rate"]

        try:
            with ThreadPoolExecutor(usable_cores()) as threads:  # each has a process that draws
                tasks = dict(
                    zip(trial.suite.tasks, threads.map(rate, trial.suite.tasks), strict=True)
                )
        finally:
            server.terminate()
    mean = sum(tasks.values()) / len(tasks)
    score = {"success_rate": mean, "interval": binomial_interval(mean, EPISODES * len(tasks))}
    record |= {"model": MODEL, "goal_seed": UNSEEN_GOAL_SEED, "episodes_per_task": EPISODES}
    save(
        "seeing", record | score | {"tasks": tasks, "seconds": round(time.perf_counter() - started)}
    )


if __name__ == "__main__":
    main()
