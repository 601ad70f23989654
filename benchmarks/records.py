"""What every benchmark record holds, and where records go."""

import json
import os
import platform
import shlex
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any

from contestants import Stock

from handiwork.sim.factory import usable_cores

RESULTS = Path(__file__).resolve().parent / "results"
HANDIWORK = [sys.executable, "-m", "handiwork"]


def stock_speed() -> float:
    """Steps per second of the stock simulator now: MT10, random actions, one process."""
    stock = Stock()
    started = time.perf_counter()
    steps = sum(stock.run(500) for _ in range(2))
    return round(steps / (time.perf_counter() - started))


def provenance(*peers: str) -> dict[str, Any]:
    """Call this before measuring, so that the commit is the one measured."""

    def git(*arguments: str) -> str:
        return subprocess.check_output(["git", *arguments], cwd=RESULTS.parent.parent, text=True)

    commit = os.environ.get("BENCHMARK_COMMIT")  # for a copy of the code that has no history
    if not commit:
        changed = git("status", "--porcelain", "src")
        commit = git("rev-parse", "--short", "HEAD").strip() + ("-dirty" if changed else "")
    packages = ("metaworld", "mujoco", "numba", "numpy", "jax", "flax", "optax", *peers)
    flags = ["DIR" if Path(word).is_absolute() else word for word in sys.argv[1:]]
    return {
        "format_version": 1,
        "command": shlex.join(["python", f"benchmarks/{Path(sys.argv[0]).name}", *flags]),
        "commit": commit,
        "versions": {"python": platform.python_version()} | {p: version(p) for p in packages},
        "hardware": {"cpu": _cpu(), "cores": usable_cores(), "system": platform.system()},
    }


def save(name: str, record: dict[str, Any]) -> None:
    (RESULTS / f"{name}.json").write_text(json.dumps(record, indent=1) + "\n")


def _cpu() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.processor()
