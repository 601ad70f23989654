"""Record demonstrations, learn from them with each method, and score the final policies."""

import json
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tyro
from records import HANDIWORK, RESULTS, provenance, save, stock_speed
from training import returns

from handiwork.data.sources import load_demos

# Each method's command, and its share of a study's steps.
METHODS = {
    "hype": ("train hype", 1.0),
    "hyper": ("train hyper", 0.5),
    "mm": ("train hype --preset mm", 1.0),
    "filter": ("train hype --preset filter", 1.0),
    "td3+bc": ("train td3bc --steps 4e6", 0.0),
    "bc": ("train bc", 0.0),
    "fresh": ("train sac --hidden-sizes 128 128 --batch-size 128 --reward HYPE", 1.0),
}
# Each of the paper's stabilisers, switched from our default to its other state.
STABILISERS = {
    "no gradient penalty": "--gradient-penalty 0",
    "Optimistic Adam": "--optimistic",
    "averaged weights": "--averaging",
    "decaying policy rate": "--round-decay --decay-horizon 64",
    "decaying discriminator rate": "--discriminator-restarts",
    "discriminator ensemble": "--num-discriminators 7",
    "clipped cost": "--cost-clip 40",
    "discriminator weight decay": "--discriminator-decay 1e-4",
}
METHODS |= {name: (f"train hype {flags}", 1.0) for name, flags in STABILISERS.items()}
_MAZE_DEMOS = RESULTS.parent.parent / "examples" / "maze_demos.py"
_WALKS = "--episodes 70 --whole --goal-seed 1000"
_CURVE_POINTS, _CURVE_EPISODES, _RETURN = 8, 3, "charts/mean_evaluation_return"


@dataclass(frozen=True)
class Study:
    methods: tuple[str, ...]  # with seeds 1, 2 and 3
    once: tuple[str, ...] = ("bc",)  # with one seed
    expert: str | None = "expert"  # a MODEL; the maze's guide is not one
    recording: str = "--episodes 10"
    tremble: float = 0.01
    steps: int = 200_000

    def seeds_of(self, method: str) -> tuple[int, ...]:
        if method in self.methods:
            return 1, 2, 3
        return (2,) if method == "fresh" else (1,)


_IN_MAZES = ("hype", "td3+bc", "bc")
_FIGURE = ("hype", "hyper", "mm", "filter")
STUDIES = {
    "Hopper-v5": Study(_FIGURE, ("bc", "fresh", *STABILISERS), "zoo:hopper", _WALKS, steps=120_000),
    "Walker2d-v5": Study(_FIGURE, ("bc",), "zoo:walker2d", _WALKS),
    "Ant-v5": Study(_FIGURE, ("bc", "fresh"), "zoo:ant", _WALKS),
    "Humanoid-v5": Study((), ("hype", "bc"), "zoo:humanoid", _WALKS, 0.025, 500_000),
    "AntMaze_UMaze-v4": Study((), _IN_MAZES, None, tremble=0.0, steps=60_000),
    "AntMaze_Large-v4": Study((), _IN_MAZES, None, tremble=0.0, steps=60_000),
}


def run(words: list[str], work: Path) -> None:
    subprocess.run([*HANDIWORK, *words], cwd=work, check=True)


def demonstrations(task: str, study: Study, work: Path) -> tuple[str, dict[str, Any]]:
    """Their name in ``work``, and what the record says of them."""
    name, about = f"demos-{task}", {}
    if study.expert is None:
        flags = ["--maze", task, "--out", name := f"{name}.npz"]
        command = " ".join([f"python examples/{_MAZE_DEMOS.name}", *flags])
        if not (work / name).exists():
            subprocess.run([sys.executable, _MAZE_DEMOS, *flags], cwd=work, check=True)
    else:
        line = f"demos --task {task} --model-path {study.expert} {study.recording} --out {name}"
        command = f"handiwork {line}"
        if not (work / name).exists():
            run(line.split(), work)
        if not (scored := work / f"expert-{task}.json").exists():
            scored.write_text(json.dumps(returns(study.expert, task, study.tremble)))
        about["expert"] = json.loads(scored.read_text())
    episodes = load_demos(work / name)
    return name, about | {
        "commands": [command],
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
    logged = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    return {
        "command": f"handiwork {line}",
        "commit": commit,
        "stock_steps_per_second": speed,
        "env_steps": json.loads((folder / "result.json").read_text())["env_steps"],
        "seconds": round(seconds, 1),
        "curve": [[row["env_steps"], round(row[_RETURN])] for row in logged if _RETURN in row],
        "score": returns(str(folder), task, tremble),
    }


def command_of(method: str, task: str, study: Study, demos: str, seed: int) -> str:
    line, share = METHODS[method]
    line = line.replace("HYPE", f"{task}-hype-{seed}") + f" --task {task} --seed {seed}"
    line += f" --demos {demos}" * ("--reward" not in line)
    line += f" --steps {share * study.steps:.0f}" * bool(share)
    line += " --inputs goal-offset" * (study.expert is None and method != "hype")
    if method in study.methods:
        every = share * study.steps / _CURVE_POINTS
        line += f" --eval-every {every:.0f} --eval-episodes {_CURVE_EPISODES}"
    return line + " --threads 1 --no-score --no-tensorboard"


def main(task: str, work: Path, methods: tuple[str, ...] = (), seeds: tuple[int, ...] = ()) -> None:
    """Write results/inverse-TASK.json, with every run of that task that is finished in work.

    Args:
        task: One of those in STUDIES, or a task such as assembly-v3.
        work: Where demonstrations and runs go. Those that are finished are not repeated.
        methods: Only these, so that two of this script can share the work.
        seeds: Only these.
    """
    study, record = STUDIES.get(task, Study((), ("hype", "bc"))), provenance()
    work.mkdir(parents=True, exist_ok=True)
    demos, about = demonstrations(task, study, work)
    record |= {"task": task, "demonstrations": about}
    record["command"] = f"python benchmarks/inverse.py --task {task} --work DIR"
    for method in methods or (*study.methods, *study.once):
        for seed in seeds or study.seeds_of(method):
            folder = work / f"{task}-{method.replace(' ', '-')}-{seed}"
            if not (folder / "entry.json").exists():
                line = command_of(method, task, study, demos, seed)
                entry = one_run(line, task, study.tremble, folder)
                (folder / "entry.json").write_text(
                    json.dumps({"method": method, "seed": seed} | entry)
                )
            entries = sorted(work.glob(f"{task}-*/entry.json"))
            runs = [json.loads(path.read_text()) for path in entries]
            save(f"inverse-{task}", record | {"runs": runs})


if __name__ == "__main__":
    tyro.cli(main)
