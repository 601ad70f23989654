"""Time `handiwork eval` or `handiwork demos` beside the same job in LeRobot.

Our time is the whole command's, with warm caches. LeRobot's leaves out its imports. Without a GPU
it needs hours for the full evaluation, so by default both sides do the same smaller job.
lerobot_peer.py says how to install LeRobot.
"""

import argparse
import json
import os
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

import lerobot_peer
import psutil
from records import HANDIWORK, provenance, save

from handiwork.evaluation.recording import STEPS_AFTER_SUCCESS
from handiwork.sim.suites import ALL_TASKS, OFFICIAL_GOAL_SEED

TASK = "push-v3"


def run(*arguments: object) -> tuple[dict, str]:
    """The command's seconds, the peak memory of all its processes together, and its output."""
    with TemporaryDirectory() as folder, TemporaryFile("w+") as output:
        started, peak = time.perf_counter(), 0
        command = psutil.Popen([*HANDIWORK, *map(str, arguments)], cwd=folder, stdout=output)
        while command.poll() is None:
            with suppress(psutil.Error):
                family = [command, *command.children(recursive=True)]
                peak = max(peak, sum(each.memory_info().rss for each in family))
            time.sleep(0.1)
        seconds = round(time.perf_counter() - started, 1)
        assert command.returncode == 0
        output.seek(0)
        return {"seconds": seconds, "megabytes": round(peak / 1e6)}, output.read()


def evaluation(python: str, full: bool, episodes: int | None) -> dict:
    tasks, episodes = (ALL_TASKS, episodes or 10) if full else ((TASK,), episodes or 3)
    command = ["eval", "--task", ",".join(tasks), "--protocol", "lerobot", "--episodes", episodes]
    command += ["--model-path", f"{Path(lerobot_peer.__file__).resolve()}:stand_in", "--json"]
    run(*command, "--max-steps", 1)
    ours, output = run(*command)
    ours["mean_return"] = round(json.loads(output)["mean_return"], 3)
    theirs = lerobot_peer.ask(python, "evaluate", tasks=tasks, episodes=episodes)
    return {"tasks": len(tasks), "episodes": episodes, "ours": ours, "theirs": theirs}


def demonstrations(python: str, full: bool, episodes: int | None) -> dict:
    episodes = episodes or (50 if full else 8)
    command = ["demos", "--task", TASK, "--format", "lerobot", "--out", "demos", "--keep-failed"]
    # Short episodes keep the two sizes for memory within the time.
    sizes, cut = ((10, 50), ()) if full else ((20, 100), ("--max-steps", 2))
    for count in (episodes, *sizes):
        run(
            *command[:3],
            "--protocol",
            "lerobot",
            "--out",
            "x",
            "--episodes",
            count,
            "--max-steps",
            1,
        )
    ours, output = run(*command, "--episodes", episodes)
    ours["frames"] = int(output.partition(" steps")[0].split()[-1].replace(",", ""))
    settings = {"first_seed": OFFICIAL_GOAL_SEED, "steps_after_success": STEPS_AFTER_SUCCESS}
    theirs = lerobot_peer.ask(python, "record", task=TASK, episodes=episodes, **settings)
    memory = {count: run(*command, "--episodes", count, *cut)[0]["megabytes"] for count in sizes}
    figures = {"tasks": 1, "episodes": episodes, "ours": ours, "theirs": theirs}
    return figures | {"megabytes_by_episodes": memory, "memory_max_steps": cut[1] if cut else None}


def main() -> None:
    jobs = {"eval": evaluation, "demos": demonstrations}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("python", help="of the environment that has LeRobot")
    parser.add_argument("--full", action="store_true", help="MT50, or 50 demonstrations")
    parser.add_argument("--episodes", type=int, help="for each task")
    options = parser.parse_args()
    os.environ.setdefault("MUJOCO_GL", "egl")  # the same back end on both sides
    record = provenance("pyarrow")
    figures = jobs[options.job](options.python, options.full, options.episodes)
    save(f"lerobot-{options.job}", record | {"full_size": options.full} | figures)
    print(figures)


if __name__ == "__main__":
    main()
