"""Compare Meta-World's discount with 0.99 on Gymnasium tasks, by the final policy's return."""

from itertools import product
from tempfile import TemporaryDirectory

from records import provenance, save

import handiwork

TASKS, SEEDS = ("Hopper-v5", "HalfCheetah-v5", "Pendulum-v1"), (1,)
# The config, its discount on Meta-World, and half of its default budget.
ALGORITHMS = (handiwork.PPOConfig, 0.98, 500_000), (handiwork.SACConfig, 0.97, 100_000)

if __name__ == "__main__":
    record, runs = provenance("gymnasium"), []
    for seed, task, (kind, usual, steps) in product(SEEDS, TASKS, ALGORITHMS):
        for gamma in usual, 0.99:
            with TemporaryDirectory() as folder:
                how = {"seed": seed, "steps": steps, "threads": 1, "progress": False}
                run = handiwork.train(kind(gamma=gamma), task, run_dir=folder, **how)
            what = {"algorithm": kind.name, "task": task, "gamma": gamma, "seed": seed}
            runs.append(what | {"env_steps": run.env_steps, "return": run.score["mean_return"]})
            save("discount", record | {"runs": runs})
