"""Train PPO with and without varied physics, and score both with and without, on unseen goals."""

import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from typing import Any

from records import HANDIWORK, provenance, save
from training import UNSEEN_GOAL_SEED

import handiwork
from handiwork.sim.factory import usable_cores

TASK, STEPS, EPISODES = "pick-place-v3", "5e5", 200
VARY = ["mass=0.5:4", "friction=0.3:1.5", "damping=0.5:2", "size=0.6:1.4", "action_delay=0:6"]


def one_run(varied: bool, seed: int) -> dict[str, Any]:
    line = f"train ppo --task {TASK} --steps {STEPS} --seed {seed}".split()
    line += ["--vary", *VARY] * varied
    with tempfile.TemporaryDirectory() as run_dir:
        quietly = ["--threads", "1", "--no-score", "--no-tensorboard", "--run-dir", run_dir]
        subprocess.run([*HANDIWORK, *line, *quietly], check=True)
        run = {"command": " ".join(["handiwork", *line]), "varied": varied, "seed": seed}
        for name, vary, episodes in ("with", VARY, EPISODES), ("without", (), 50):
            options = {"episodes": episodes, "goal_seed": UNSEEN_GOAL_SEED, "vary": vary}
            score = handiwork.evaluate(run_dir, TASK, **options)
            run[f"scored_{name}"] = {key: score[key] for key in ("success_rate", "interval")}
    return run


if __name__ == "__main__":
    record = provenance() | {"task": TASK, "vary": VARY}
    with ThreadPoolExecutor(usable_cores()) as threads:
        runs = list(threads.map(lambda job: one_run(*job), product((False, True), (41, 42, 43))))
    save("robustness", record | {"runs": runs})
