"""Train the two outside learners on reach, and on reach with half of its observations blanked."""

import sys
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from records import provenance, save

import handiwork

sys.path.append(str(Path(__file__).parents[1] / "examples"))
from recurrent_ppo import RecurrentPPOConfig
from torch_learner import TorchConfig

TASKS, SEEDS = ("flicker:FlickerReach-v0", "reach-v3"), (1, 2)

if __name__ == "__main__":
    record, runs = provenance("torch"), []
    for seed, task, config in product(SEEDS, TASKS, (RecurrentPPOConfig(), TorchConfig())):
        with TemporaryDirectory() as folder:
            run = handiwork.train(
                config, task, run_dir=folder, seed=seed, threads=1, progress=False
            )
        what = {"algorithm": config.name, "task": task, "seed": seed, "env_steps": run.env_steps}
        figures = {key: run.score[key] for key in ("sim", "success_rate", "mean_return")}
        runs.append(what | figures | {"unseen": run.unseen and run.unseen["success_rate"]})
        save("examples", record | {"runs": runs})
