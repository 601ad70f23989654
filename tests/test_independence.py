"""No algorithm needs another's folder."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import handiwork
from handiwork import registry

PACKAGE = Path(handiwork.__file__).parent
SAMPLES = Path(__file__).parent / "samples" / "released-runs"
# Loads every module, then trains each algorithm with a stored run's settings, and scores it.
PROGRAM = """
import importlib, pkgutil, sys, handiwork
from handiwork.cli import main
assert "copy" in handiwork.__file__
for package in "cli", "exports", "reports", "sweeps":
    for entry in pkgutil.iter_modules([f"{handiwork.__path__[0]}/{package}"]):
        importlib.import_module(f"handiwork.{package}.{entry.name}") if not entry.ispkg else None
for name, settings in zip(sys.argv[1::2], sys.argv[2::2]):
    flags = ["--config", settings, "--run-dir", name, "--no-tensorboard", "--threads", "1"]
    assert main(["train", name, *flags]) == 0
    assert handiwork.load(name).is_finite()
"""


@pytest.mark.parametrize("folder", sorted(set(registry.BUILT_IN.values())))
def test_a_folder_trains_with_all_the_others_removed(folder, tmp_path):
    copy = shutil.copytree(PACKAGE, tmp_path / "copy" / "handiwork", copy_function=os.symlink)
    lines = (PACKAGE / "registry.py").read_text()
    for other in set(registry.BUILT_IN.values()) - {folder}:
        shutil.rmtree(copy / "algos" / other)
        lines, found = re.subn(rf'\n    "{other}": .*', "", lines)
        assert found == 1
    (copy / "registry.py").unlink()
    (copy / "registry.py").write_text(lines)
    (tmp_path / "demos").symlink_to(SAMPLES / "demos")
    newer = 'task = "push"\nsteps = 1\nnum_goals = 5\nscore = false\nhidden_sizes = [8]\n'
    (tmp_path / "new.toml").write_text(newer + 'demos = "demos"' * (folder == "offline"))
    names = [name for name, own in registry.BUILT_IN.items() if own == folder]
    files = {name: SAMPLES / name / "config.toml" for name in names if (SAMPLES / name).exists()}
    words = [word for name in names for word in (name, files.get(name, "new.toml"))]
    environment = os.environ | {"PYTHONPATH": str(copy.parent)}
    subprocess.run(
        [sys.executable, "-c", PROGRAM, *words], cwd=tmp_path, env=environment, check=True
    )
