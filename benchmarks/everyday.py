"""Everyday jobs with default settings: fine-tuning for a delay, CartPole, logging and a report."""

import json
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import tyro
from records import HANDIWORK, provenance, save, stock_speed

import handiwork
from handiwork.learn.stages import Stages
from handiwork.run import logger, loop

TASKS = "push-v3,pick-place-v3"


def timed(line: str, *more: object) -> dict[str, Any]:
    speed, started = stock_speed(), time.perf_counter()
    subprocess.run([*HANDIWORK, *line.split(), *map(str, more)], check=True)
    seconds = round(time.perf_counter() - started, 1)
    return {"command": f"handiwork {line}", "seconds": seconds, "stock_steps_per_second": speed}


def delay(folder: Path, seeds: tuple[int, ...]) -> dict[str, Any]:
    def scores(model: Any) -> dict[str, Any]:
        played = (handiwork.evaluate(model, TASKS, vary={"action_delay": n}) for n in (0, 6))
        return dict(zip(("none", "six"), (score["success_rate"] for score in played), strict=True))

    runs = []
    for seed in seeds:
        line = (
            f"train ppo --task {TASKS} --model-path zoo:mt50 --vary action-delay=0:6 --seed {seed}"
        )
        run = timed(line, "--no-tensorboard", "--run-dir", run_dir := folder / str(seed))
        steps = json.loads((run_dir / "result.json").read_text())["env_steps"]
        runs.append(run | {"seed": seed, "env_steps": steps} | scores(run_dir))
    return {"demonstrations": True, "before": scores("zoo:mt50"), "runs": runs}


def cartpole(folder: Path, seeds: tuple[int, ...]) -> dict[str, Any]:
    runs = []
    for seed in seeds:
        line = f"train ppo --task CartPole-v1 --steps 2e5 --seed {seed}"
        run = timed(line, "--no-tensorboard", "--run-dir", folder / str(seed))
        score = json.loads((folder / str(seed) / "result.json").read_text())["score"]
        runs.append(run | {"seed": seed, "mean_return": score["mean_return"]})
    return {"runs": runs}


def logging(folder: Path, seeds: tuple[int, ...]) -> dict[str, Any]:
    """Seconds inside the code that follows stages and that logs at all, in one MT10 run."""
    spent = dict.fromkeys(("stages", "metrics"), 0.0)

    def counted(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            started, result = time.perf_counter(), function(*arguments)
            spent[name] += time.perf_counter() - started
            return result

        return call

    Stages.update, Stages.reached = (counted("stages", f) for f in (Stages.update, Stages.reached))
    loop.episode_metrics = counted("metrics", loop.episode_metrics)
    logger.MetricsLogger.log = counted("metrics", logger.MetricsLogger.log)
    run = handiwork.train(handiwork.PPOConfig(), "MT10", run_dir=folder, seed=seeds[0], score=False)
    return {"seconds": round(run.seconds, 1), "spent": {n: round(s, 2) for n, s in spent.items()}}


def report(folder: Path, run: Path) -> dict[str, Any]:
    """Copies of one run, as 20 groups of five seeds."""
    config = (run / "config.toml").read_text()
    for number in range(100):
        shutil.copytree(
            run, own := folder / "runs" / str(number), ignore=shutil.ignore_patterns("tensorboard")
        )
        lines = [line for line in config.splitlines() if not line.startswith(("seed ", "gamma "))]
        text = "\n".join([f"seed = {number % 5}", *lines]).replace(
            "[ppo]", f"[ppo]\ngamma = {0.79 + number // 5 / 100:.2f}"
        )
        (own / "config.toml").write_text(text)
    runs = [
        timed("report --no-clips", folder / "runs", "--out", folder / "page.html") for _ in range(2)
    ]
    size = {"metrics_megabytes": round((run / "metrics.jsonl").stat().st_size / 1e6, 1)}
    return size | {"runs": runs, "seconds": statistics.mean(one["seconds"] for one in runs)}


def main(
    job: Literal["delay", "cartpole", "logging", "report"],
    /,
    seeds: tuple[int, ...] = (41, 42, 43),
    run: Path | None = None,
) -> None:
    """Write results/JOB.json.

    Args:
        run: For report, the folder of a finished MT50 run.
    """
    record = provenance()
    with tempfile.TemporaryDirectory() as name:
        measure: Any = globals()[job]
        save(job, record | measure(Path(name), run if job == "report" else seeds))


if __name__ == "__main__":
    tyro.cli(main)
