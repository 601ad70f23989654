"""Reading a task's file, and turning what goes wrong in it into a message with its line."""

import keyword
import math
import os
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from functools import cache, cached_property
from importlib.util import decode_source
from numbers import Real
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from handiwork.errors import InputError
from handiwork.sim.metaworld.extra_values import ExtraValues
from handiwork.sim.metaworld.frame import Frame, Outcome
from handiwork.sim.metaworld.mjcf import fault, line_of
from handiwork.sim.metaworld.own.frames import FrameTypes
from handiwork.sim.metaworld.own.global_state import global_writes
from handiwork.sim.metaworld.shaping import scored
from handiwork.sim.pool import Floats
from handiwork.sim.storage import short_hash
from handiwork.user_modules import search_last

_MOST = 200  # objects, contacts or values of state
_REQUIRED = {
    "SCENE": "the MJCF of the task's bodies, or the path of an MJCF file",
    "OBJECTS": f"the names of the 1 to {_MOST} bodies that are observed",
    "start": "a function from a random generator to positions by name",
    "reward": "a function from a frame to a number from 0 to 10",
    "success": "a function from a frame to true or false",
}
_OPTIONAL = {
    "CONTACTS": f"a dict from at most {_MOST} Python names to pairs of bodies",
    "STATE": f"a dict from at most {_MOST} Python names to their numbers at the start",
}
_TABLE = {"table": "tablelink"}


@dataclass(frozen=True, eq=False)
class Definition:
    path: str
    text: str
    module: ModuleType
    scene: str
    assets: str
    objects: tuple[str, ...]
    joint: str | None
    contacts: Mapping[str, Any]
    state: Mapping[str, float]
    fast_substeps: Any
    start: Callable[[Any], Any]
    reward: Callable[[Any], float]
    success: Callable[[Any], bool]
    update: Callable[[Any], None] | None
    expert: Callable[[Any], Any] | None
    metrics: Callable[[Any], Any] | None

    @cached_property
    def types(self) -> FrameTypes:
        return FrameTypes(self.objects, list(self.contacts), list(self.state))

    def extras(self, pose: bool) -> ExtraValues:
        pads = [(pad, self.objects[0]) for pad in ("leftpad", "rightpad")]
        own = [(self._body(a), self._body(b)) for a, b in self.contacts.values()]
        observed = tuple(index for index, name in enumerate(self.state) if name[0] != "_")
        first = tuple(map(float, self.state.values()))
        return ExtraValues(pose, self.objects, (*pads, *own), first, observed)

    def mean_metrics(self, obs: Any) -> dict[str, float]:
        """The mean of each of the file's ``metrics`` over some observations."""
        assert self.metrics
        with self.running("metrics"):
            if isinstance(found := self.metrics(obs), Mapping):
                return {str(name): float(np.mean(values)) for name, values in found.items()}
        raise self.error("metrics", f"metrics must give arrays by name, not {found!r:.80}")

    def expert_action(self, obs: Floats, size: int) -> Floats:
        """Four numbers do under pose control too."""
        assert self.expert
        with self.running("expert"):
            action = np.asarray(given := self.expert(obs), np.float64)
        if action.shape not in ((4,), (size,)) or not np.isfinite(action).all():
            advice = "; with 7, give --control pose" * (action.shape == (7,) != (size,))
            raise self.error(
                "expert", f"expert must give {size} numbers, not {given!r:.80}{advice}"
            )
        return action

    def outcome(self, base: Frame, values: Floats) -> Outcome:
        """In plain Python. It writes the new state into ``values``, those of `ExtraValues`."""
        at = self.extras(False).layout
        frame = self.types.frame(base, values, at)
        with self.running("update"):
            if self.update:
                self.update(frame)
        with self.running("reward"):
            reward = self.reward(frame)
        if not _is_number(reward) or isinstance(reward, np.bool_):
            raise self.error("reward", f"reward must give a finite number, not {reward!r}")
        with self.running("success"):
            success = self.success(frame)
        if not _is_number(success):
            raise self.error("success", f"success must give true or false, not {success!r}")
        if not all(map(_is_number, astuple(frame.state))):
            raise self.error("update", f"state must hold finite numbers, not {frame.state!r:.200}")
        values[at.state] = astuple(frame.state)
        return scored(frame, float(reward), bool(success))

    def error(self, name: str, reason: str) -> InputError:
        """A fault in what the file calls ``name``."""
        return fault(self.path, line_of(name, self.text), reason)

    def choices(self, kind: str) -> str:
        """For a message about an attribute that a class lacks."""
        names = self.types.names(kind)
        return f"; the names are {', '.join(names)}" * bool(names)

    def running(self, function: str = "") -> Any:
        """Around the user's own code."""
        return _running(self.path, function, self.choices)

    def _body(self, name: str) -> str:
        return name if name in self.objects else _TABLE.get(name, name)


def read_definition(path: str) -> Definition:
    """A file runs once for each content that it has had."""
    try:
        return _run(path, Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"cannot read the task {path}: {error.strerror}") from None


@contextmanager
def _running(
    path: str, function: str = "", choices: Callable[[str], str] = lambda kind: ""
) -> Iterator[None]:
    try:
        yield
    except SyntaxError as error:
        raise fault(path, error.lineno, f"SyntaxError: {error.msg}") from None
    except Exception as error:
        lines = [
            at.lineno for at in traceback.extract_tb(error.__traceback__) if at.filename == path
        ]
        reason = f"{type(error).__name__}: {error}" + f" (in {function})" * bool(function)
        if isinstance(error, AttributeError):
            reason += choices(str(error).partition("' object")[0].lstrip("'"))
        raise fault(path, lines[-1] if lines else None, reason) from None


@cache
def _run(path: str, content: bytes) -> Definition:
    module = ModuleType(f"handiwork_task_{short_hash(path, content)}")
    module.__file__, sys.modules[module.__name__] = path, module
    search_last(Path(path).parent)
    with _running(path):
        exec(compile(content, path, "exec", dont_inherit=True), names := vars(module))
    for name, meaning in _REQUIRED.items():
        if name not in names:
            raise fault(path, None, f"a task's file must define {name}, {meaning}")
    text, objects, scene = decode_source(content), names["OBJECTS"], names["SCENE"]
    objects = (objects,) if isinstance(objects, str) else objects
    contacts, state = names.get("CONTACTS", {}), names.get("STATE", {})
    right = {name: callable(names[name]) for name in ("start", "reward", "success")}
    right["SCENE"] = isinstance(scene, str | os.PathLike)
    right["OBJECTS"] = _are_names(objects) and 1 <= len(objects) <= _MOST
    right["CONTACTS"] = _is_table(contacts, lambda pair: _are_names(pair) and len(pair) == 2)
    right["CONTACTS"] = right["CONTACTS"] and not any(name[0] == "_" for name in contacts)
    right["STATE"] = _is_table(state, _is_number)
    for name in (name for name in right if not right[name]):
        raise fault(path, line_of(name, text), f"{name} must be {(_REQUIRED | _OPTIONAL)[name]}")
    for line, name in global_writes(text, ("update", "reward", "success")):
        raise fault(
            path,
            line,
            f"this keeps state in {name}, which all episodes would share and no reset would clear; "
            'declare STATE = {"name": 0}, and set frame.state.name in update(frame)',
        )
    # A file may have had a helper of this name before it had any state.
    optional = names.get("update") if state else None, names.get("expert"), names.get("metrics")
    return Definition(
        *(path, text, module, os.fspath(scene), names.get("ASSETS", ""), tuple(objects)),
        *(names.get("JOINT"), contacts, state, names.get("FAST_SUBSTEPS")),
        *(names["start"], names["reward"], names["success"]),
        *(one if callable(one) else None for one in optional),
    )


def _is_number(value: Any) -> bool:
    return isinstance(value, Real | np.bool_) and math.isfinite(value)


def _are_names(names: Any) -> bool:
    return isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)


def _is_table(table: Any, fits: Callable[[Any], bool]) -> bool:
    def named(key: Any) -> bool:
        plain = isinstance(key, str) and key.isidentifier() and not key.startswith("__")
        return plain and not keyword.iskeyword(key)

    small = isinstance(table, Mapping) and len(table) <= _MOST
    return small and all(map(named, table)) and all(map(fits, table.values()))
