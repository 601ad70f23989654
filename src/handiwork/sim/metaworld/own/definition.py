"""Reading a task's file, and turning what goes wrong in it into a message with its line."""

import math
import re
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.util import decode_source
from numbers import Real
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from handiwork.errors import InputError
from handiwork.sim.metaworld.frame import Frame, Outcome
from handiwork.sim.metaworld.shaping import scored
from handiwork.sim.storage import short_hash
from handiwork.sim.suites import is_own
from handiwork.user_modules import search_last

_REQUIRED = {
    "SCENE": "the MJCF of the task's bodies",
    "OBJECTS": "the names of the one or two bodies that are observed",
    "start": "a function from a random generator to positions by name",
    "reward": "a function from a frame to a number from 0 to 10",
    "success": "a function from a frame to true or false",
}


@dataclass(frozen=True, eq=False)
class Definition:
    path: str
    text: str
    module: ModuleType
    scene: str
    assets: str
    objects: tuple[str, ...]
    joint: str | None
    fast_substeps: Any
    start: Callable[[Any], Any]
    reward: Callable[[Frame], float]
    success: Callable[[Frame], bool]
    metrics: Callable[[Any], Any] | None

    def mean_metrics(self, obs: Any) -> dict[str, float]:
        """The mean of each of the file's ``metrics`` over some observations."""
        assert self.metrics
        with running(self.path, "metrics"):
            if isinstance(found := self.metrics(obs), Mapping):
                return {str(name): float(np.mean(values)) for name, values in found.items()}
        raise self.error("metrics", f"metrics must give arrays by name, not {found!r:.80}")

    def outcome(self, frame: Frame) -> Outcome:
        """In plain Python."""
        with running(self.path, "reward"):
            reward = self.reward(frame)
        if not isinstance(reward, Real) or not math.isfinite(reward):
            raise self.error("reward", f"reward must give a finite number, not {reward!r}")
        with running(self.path, "success"):
            success = self.success(frame)
        if not isinstance(success, Real | np.bool_) or not math.isfinite(success):
            raise self.error("success", f"success must give true or false, not {success!r}")
        return scored(frame, float(reward), bool(success))

    def error(self, name: str, reason: str, below: int = 0) -> InputError:
        """A fault in what the file calls ``name``, that many lines below where it begins."""
        match = re.search(rf"^(def +)?{name}\b", self.text, re.MULTILINE)
        line = self.text.count("\n", 0, match.start()) + 1 + below if match else None
        return fault(self.path, line, reason)


Source = str | Definition  # a task's name in Meta-World, or a user's file as it was read


def read_source(name: str) -> Source:
    """``name`` is what `Suite.source` gives. A file runs once for each content that it has had."""
    try:
        return _run(name, Path(name).read_bytes()) if is_own(name) else name
    except OSError as error:
        raise InputError(f"cannot read the task {name}: {error.strerror}") from None


def fault(path: str, line: int | None, reason: str) -> InputError:
    return InputError(f"{path}" + f", line {line}" * bool(line) + f": {reason}")


@contextmanager
def running(path: str, function: str = "") -> Iterator[None]:
    """Around the user's own code."""
    try:
        yield
    except SyntaxError as error:
        raise fault(path, error.lineno, f"SyntaxError: {error.msg}") from None
    except Exception as error:
        lines = [
            at.lineno for at in traceback.extract_tb(error.__traceback__) if at.filename == path
        ]
        reason = f"{type(error).__name__}: {error}" + f" (in {function})" * bool(function)
        raise fault(path, lines[-1] if lines else None, reason) from None


@cache
def _run(path: str, content: bytes) -> Definition:
    module = ModuleType(f"handiwork_task_{short_hash(path, content)}")
    module.__file__, sys.modules[module.__name__] = path, module
    search_last(Path(path).parent)
    with running(path):
        exec(compile(content, path, "exec", dont_inherit=True), names := vars(module))
    for name, meaning in _REQUIRED.items():
        if name not in names:
            raise fault(path, None, f"a task's file must define {name}, {meaning}")
    objects = names["OBJECTS"]
    objects = (objects,) if isinstance(objects, str) else objects
    found = Definition(
        path,
        decode_source(content),
        module,
        names["SCENE"],
        names.get("ASSETS", ""),
        objects,
        names.get("JOINT"),
        names.get("FAST_SUBSTEPS"),
        names["start"],
        names["reward"],
        names["success"],
        names["metrics"] if callable(names.get("metrics")) else None,
    )
    wrong = {name: not callable(names[name]) for name in ("start", "reward", "success")}
    wrong["SCENE"] = not isinstance(found.scene, str)
    wrong["OBJECTS"] = not isinstance(objects, list | tuple) or not 1 <= len(objects) <= 2
    for name in filter(wrong.get, wrong):
        raise found.error(name, f"{name} must be {_REQUIRED[name]}")
    return found
