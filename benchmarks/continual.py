"""Continual World's ten tasks in sequence, and one more task for a policy that knows ten."""

import json
import shlex
import subprocess
import time
from pathlib import Path
from typing import Literal

import tyro
from records import HANDIWORK, RESULTS, provenance, save, stock_speed
from training import summary

FIGURES = ("env_steps", "average_success", "forgetting", "forward_transfer", "sequence")


def main(
    work: Path,
    method: Literal["rehearsal", "ewc", "none"] = "rehearsal",
    seeds: tuple[int, ...] = (41, 42, 43),
    fine_tune: bool = False,
) -> None:
    """Add runs to results/continual.json.

    Args:
        work: Keeps the run folders, from which an interrupted run goes on.
        fine_tune: Teach hammer to zoo:mt10, in place of CW10.
    """
    record, file = provenance(), RESULTS / "continual.json"
    what = "--model-path zoo:mt10 --task hammer" if fine_tune else "--task CW10"
    for seed in seeds:
        line = f"train ppo {what} --continual {method} --seed {seed}"
        run_dir = work / f"{'hammer' if fine_tune else 'CW10'}-{method}-{seed}"
        run = {"command": f"handiwork {line}", "method": method, "seed": seed}
        run |= {"commit": record["commit"], "stock_steps_per_second": stock_speed()}
        started, flags = time.perf_counter(), ["--no-tensorboard", "--resume", "--run-dir", run_dir]
        subprocess.run([*HANDIWORK, *shlex.split(line), *map(str, flags)], check=True)
        result = json.loads((run_dir / "result.json").read_text())
        run["seconds"] = round(max(time.perf_counter() - started, result["seconds"]), 1)
        run |= {name: result[name] for name in (*FIGURES, "training_seconds") if name in result}
        scores = {"score": result["score"], "unseen": result["unseen"]}
        run |= {n: summary(own) for n, own in (scores | result.get("earlier_tasks", {})).items()}
        runs = json.loads(file.read_text())["runs"] if file.exists() else []
        runs = [own for own in runs if own["command"] != run["command"]]
        save("continual", record | {"runs": [*runs, run]})


if __name__ == "__main__":
    tyro.cli(main)
