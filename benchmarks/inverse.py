"""Record demonstrations, learn from them with each method, and score the final policies."""

import json
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tyro
from records import HANDIWORK, RESULTS, provenance, save, stock_speed
from training import returns

from handiwork.data.sources import load_demos

# Each method's command, and its share of a study's steps.
METHODS = {
    "hype": ("train hype", 1.0),
    "mm": ("train hype --preset mm", 1.0),
    "hyper": ("train hyper", 0.5),
    "hype at half": ("train hype", 0.5),
    "td3+bc": ("train hype --preset hype_filter", 1.0),
    "bc": ("train bc", 0.0),
}
_MAZE_DEMOS = RESULTS.parent.parent / "examples" / "maze_demos.py"
_WALKS = "--episodes 70 --whole --goal-seed 1000"
_ANT = (
    "train sac --task Ant-v5 --steps 3e5 --hidden-sizes 128 128 --envs-per-task 8 --n-step 1 "
    "--steps-per-update 3 --target-entropy -1.2 --threads 1 --no-score --run-dir ant"
)


@dataclass(frozen=True)
class Study:
    methods: tuple[str, ...]
    seeds: tuple[int, ...] = (1, 2, 3)
    expert: str | None = "expert"  # a MODEL; the maze's guide is not one
    recording: str = "--episodes 10"
    tremble: float = 0.01
    steps: int = 200_000
    expert_training: list[str] = field(default_factory=list)


_LOCOMOTION = ("hype", "mm", "hyper", "hype at half", "bc")
STUDIES = {
    "Hopper-v5": Study(_LOCOMOTION, expert="zoo:hopper", recording=_WALKS, steps=120_000),
    "Walker2d-v5": Study(_LOCOMOTION, expert="zoo:walker2d", recording=_WALKS),
    "Ant-v5": Study(("hype", "bc"), (1,), "ant", _WALKS, expert_training=_ANT.split()),
    "AntMaze_UMaze-v4": Study(("td3+bc", "bc"), (1,), None, tremble=0.0),
}


def run(words: list[str], work: Path) -> None:
    subprocess.run([*HANDIWORK, *words], cwd=work, check=True)


def demonstrations(task: str, study: Study, work: Path) -> tuple[str, dict[str, Any]]:
    """Their name in ``work``, and what the record says of them."""
    name, about = f"demos-{task}", {}
    if study.expert is None:
        name = "maze.npz"
        commands = [f"python examples/{_MAZE_DEMOS.name} --out {name}"]
        if not (work / name).exists():
            subprocess.run([sys.executable, _MAZE_DEMOS, "--out", name], cwd=work, check=True)
    else:
        line = f"demos --task {task} --model-path {study.expert} {study.recording} --out {name}"
        lines = [words for words in (study.expert_training, line.split()) if words]
        commands = [" ".join(["handiwork", *words]) for words in lines]
        for words in lines:
            if not (work / words[-1]).exists():
                run(words, work)
        model = str(work / study.expert) if study.expert_training else study.expert
        about["expert"] = returns(model, task, study.tremble)
    episodes = load_demos(work / name)
    return name, about | {
        "commands": commands,
        "episodes": len(episodes),
        "steps": sum(len(episode.actions) for episode in episodes),
        "mean_return": sum(float(episode.rewards.sum()) for episode in episodes) / len(episodes),
    }


def one_run(line: str, task: str, tremble: float, folder: Path) -> dict[str, Any]:
    commit, speed, started = provenance()["commit"], stock_speed(), time.perf_counter()
    shutil.rmtree(folder, ignore_errors=True)
    run([*line.split(), "--run-dir", folder.name], folder.parent)
    seconds = time.perf_counter() - started
    shutil.rmtree(folder / "checkpoints")
    return {
        "command": f"handiwork {line}",
        "commit": commit,
        "stock_steps_per_second": speed,
        "env_steps": json.loads((folder / "result.json").read_text())["env_steps"],
        "seconds": round(seconds, 1),
        "score": returns(str(folder), task, tremble),
    }


def main(task: str, work: Path, methods: tuple[str, ...] = (), seeds: tuple[int, ...] = ()) -> None:
    """Write results/inverse-TASK.json, with every run of that task that is finished in work.

    Args:
        task: Hopper-v5, Walker2d-v5, Ant-v5, AntMaze_UMaze-v4, or a task such as assembly-v3.
        work: Where demonstrations and runs go. Those that are finished are not repeated.
        methods: Only these, so that two of this script can share the work.
        seeds: Only these.
    """
    study, record = STUDIES.get(task, Study(("hype", "bc"))), provenance()
    work.mkdir(parents=True, exist_ok=True)
    demos, about = demonstrations(task, study, work)
    record |= {"task": task, "demonstrations": about}
    record["command"] = f"python benchmarks/inverse.py --task {task} --work DIR"
    for seed in seeds or study.seeds:
        for method in methods or study.methods:
            folder = work / f"{task}-{method.replace(' ', '-')}-{seed}"
            if not (folder / "entry.json").exists():
                line, share = METHODS[method]
                line += f" --task {task} --demos {demos} --seed {seed}"
                line += f" --steps {share * study.steps:.0f}" if share else ""
                line += " --threads 1 --no-score --no-tensorboard"
                entry = {"method": method, "seed": seed} | one_run(
                    line, task, study.tremble, folder
                )
                (folder / "entry.json").write_text(json.dumps(entry))
            entries = sorted(work.glob(f"{task}-*/entry.json"))
            runs = [json.loads(path.read_text()) for path in entries]
            save(f"inverse-{task}", record | {"runs": runs})


if __name__ == "__main__":
    tyro.cli(main)
