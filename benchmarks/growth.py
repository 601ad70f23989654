"""Measure how processor time and peak memory grow when a job is ten times as large (on Linux)."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from records import HANDIWORK, provenance, save

_TRAIN = "train {} --no-score --no-tensorboard --run-dir {}-N"
# A command, and the usual value of its N.
JOBS = {
    "Environments": (_TRAIN.format("ppo --task reach --steps 1 --envs-per-task N", "envs"), 50),
    "Steps": (_TRAIN.format("ppo --task reach --steps N", "steps"), 30_000),
    "Demonstrations recorded": ("demos --task push --episodes N --out demos-N", 50),
    "Demonstrations read": (_TRAIN.format("bc --task push --steps 1 --demos demos-N", "bc"), 50),
    "Runs in a report": ("report runs-N --no-clips --out N.html", 20),
}


def measured(line: str, size: int, work: Path) -> dict[str, float]:
    process = subprocess.Popen([*HANDIWORK, *line.replace("N", str(size)).split()], cwd=work)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    seconds, megabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6
    return {"size": size, "seconds": round(seconds, 1), "megabytes": round(megabytes)}


def copy_runs(count: int, work: Path) -> None:
    """Groups of five seeds."""
    for index in range(count):
        folder, skipped = work / f"runs-{count}" / str(index), shutil.ignore_patterns("checkpoints")
        config = shutil.copytree(work / "steps-300000", folder, ignore=skipped) / "config.toml"
        text = config.read_text().replace("\nseed = 0", f"\nseed = {index % 5}")
        config.write_text(text.replace("\ngoal_seed = 42", f"\ngoal_seed = {index // 5}"))


def main() -> None:
    record, jobs = provenance(), {}
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        measured(_TRAIN.format("ppo --task reach,push --steps N", "warming"), 1, work)
        for name, (line, usual) in JOBS.items():
            for size in (usual, 10 * usual) if line.startswith("report") else ():
                copy_runs(size, work)
            sizes = [measured(line, size, work) for size in (usual, 10 * usual)]
            jobs[name] = {"command": f"handiwork {line}", "sizes": sizes}
    save("growth", record | {"jobs": jobs})


if __name__ == "__main__":
    main()
