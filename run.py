"""Run a command in the project's own environment, setting that up first if need be.

    python run.py handiwork train ppo --task MT10
    python run.py pytest

It needs only Python and pip. The environment is ``.venv``, with the versions that
``requirements.lock`` pins and this checkout installed in editable mode. The tools for testing
and checking are added when a command other than ``handiwork`` first runs.
"""

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
LOCK = ROOT / "requirements.lock"


def set_up(tools: bool) -> None:
    inputs = LOCK.read_bytes() + (ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)
    stamp = ENVIRONMENT / f"installed-{hashlib.sha256(inputs).hexdigest()[:16]}"
    has_tools = stamp.with_suffix(".tools")
    if has_tools.exists() or (stamp.exists() and not tools):
        return
    print("Installing into .venv; this takes a minute or two, once.", file=sys.stderr)
    if not (ENVIRONMENT / "pyvenv.cfg").exists():
        # Debian's Python cannot put pip into an environment, so the outer pip does the work.
        venv.create(ENVIRONMENT, symlinks=os.name != "nt")
    pip = [sys.executable, "-m", "pip", "--python", str(ENVIRONMENT), "install", "--quiet"]
    pip.append("--no-compile")  # which shortens the wait; Python compiles the little that is used
    pip += ["-r" if tools else "-c", str(LOCK), "-e", f"{ROOT}[all]"]
    if subprocess.call(pip, stdout=sys.stderr):
        sys.exit("The installation failed; pip's message is above. It needs pip 22.3 or newer.")
    for old in ENVIRONMENT.glob("installed-*"):
        old.unlink()
    (has_tools if tools else stamp).touch()


def main(command: list[str]) -> int:
    if not (3, 11) <= sys.version_info[:2] <= (3, 13):
        sys.exit(f"handiwork needs Python 3.11, 3.12 or 3.13, not {sys.version.split()[0]}")
    if not command or command[0].startswith("-"):
        print(__doc__)
        return 0
    set_up(tools=command[0] != "handiwork")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each start would compile every import
    program = shutil.which(command[0], path=PROGRAMS)
    if program is None:
        print(
            f"run.py: .venv has no {command[0]}; try handiwork, pytest or python", file=sys.stderr
        )
        return 2
    if os.name == "nt":
        return subprocess.call([program, *command[1:]])
    os.execv(program, [program, *command[1:]])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
