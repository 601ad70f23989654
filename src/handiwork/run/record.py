"""What a run's ``config.toml`` says produced its policy, and when two runs are the same run."""

import hashlib
import json
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self

from handiwork import upgrades
from handiwork.errors import InputError
from handiwork.files import without_folders
from handiwork.learn.algorithm import AlgoConfig
from handiwork.policy.function_loading import reference
from handiwork.run import config_files
from handiwork.run.config_files import Values
from handiwork.run.digests import FILE_SETTINGS, Digests
from handiwork.run.settings import RunSettings
from handiwork.sim.suites import Suite

# Settings that change nothing in what is learned.
INCIDENTAL = (
    *("score", "eval_every", "eval_episodes", "log_every"),
    *("checkpoint_every", "keep_last", "keep_every"),
)
_NAMES = ("algorithm", "task")
_CHANGE = {"step", "setting", "before", "after"}


@dataclass(frozen=True)
class Record:
    settings: Values  # as of the latest start, with "algorithm" and "task"
    digests: Digests = field(default_factory=dict)
    # Each has the `step` from which a `setting` changed, and its value `before` and `after`.
    changes: list[dict[str, Any]] = field(default_factory=list)
    taught: bool = False  # it learns from experts or demonstrations

    @classmethod
    def of(
        cls, suite: Suite, run: RunSettings, config: AlgoConfig, digests: Digests | None = None
    ) -> Self:
        """``num_tasks`` is left out, since it would only get in another task's way."""
        values = {"algorithm": config.name, "task": suite.name} | asdict(run) | asdict(config)
        kept = {n: value for n, value in values.items() if n not in (*run.local, "num_tasks")}
        return cls(kept, digests or {})

    @classmethod
    def read(cls, file: Path) -> Self:
        stored = config_files.parse(file)
        digests, changes = stored.get("digests", {}), stored.get("changes", [])
        whole = isinstance(digests, dict) and isinstance(changes, list)
        if not whole or any(not isinstance(one, dict) or one.keys() != _CHANGE for one in changes):
            raise InputError(f"{file} is damaged: its digests or changes cannot be read")
        settings = config_files.read_stored(file)
        return cls(settings, digests, changes, upgrades.run_was_taught(stored))

    def checked(self, suite: Suite, like: Self) -> Self:
        """A stored record with its values in their normal form, to be compared with ``like``."""
        theirs, ours = self.settings["algorithm"], like.settings["algorithm"]
        if theirs != ours:
            raise InputError(f"the stored run is for the algorithm {theirs}, not {ours}")
        given = {name: value for name, value in self.settings.items() if name not in _NAMES}
        values = self.of(suite, *config_files.build(ours, given, suite)).settings
        # A setting that is newer than the run, and whose default depends on the task.
        newer = {n: like.settings[n] for n, v in values.items() if v is None and n not in given}
        return replace(self, settings=values | newer | {"task": self.settings.get("task")})

    def to_toml(self) -> bytes:
        outer = (*_NAMES, *(one.name for one in fields(RunSettings)))
        top = {name: value for name, value in self.settings.items() if name in outer}
        own = {name: value for name, value in self.settings.items() if name not in outer}
        history = {"taught": self.taught, "digests": self.digests, "changes": self.changes}
        history = {name: table for name, table in history.items() if table}
        return config_files.to_toml(top | {top["algorithm"]: own} | history)

    @property
    def key(self) -> str:
        """A short digest of the settings and of the files' content, wherever those lie."""
        text = json.dumps([self._comparable(self), self.digests], sort_keys=True, default=str)
        return hashlib.sha256(text.encode()).hexdigest()[:10]

    def differences(self, other: Self) -> dict[str, tuple[Any, Any]]:
        """By setting, this one's value and the other's. A file that only moved is the same."""
        ours, theirs = self._comparable(other), other._comparable(self)
        return {
            name: (self.settings.get(name), other.settings.get(name))
            for name in ours | theirs
            if ours.get(name) != theirs.get(name)
        }

    def edited(self, other: Self) -> list[str]:
        """The settings that name the same thing in both, though its content differs."""
        same = self.digests.keys() & other.digests.keys() - self.differences(other).keys()
        return sorted(name for name in same if self.digests[name] != other.digests[name])

    def continued(self, ours: Self, step: int) -> Self:
        """``ours``, with this record's history and what changes from ``step`` on."""
        past = [change for change in self.changes if change["step"] < step]
        # No training under a later change has survived, so it is as if it had never been made.
        undone = {one["setting"]: one["before"] for one in self.changes[::-1] if one not in past}
        undone = {name: config_files.or_none(value) for name, value in undone.items()}
        before = replace(self, settings=self.settings | undone)
        new = [
            {"step": step, "setting": name, "before": old, "after": value}
            for name, (old, value) in before.differences(ours).items()
        ]
        return replace(ours, changes=past + new)

    def shown(self) -> Values:
        """What the policy came from, for others to read: no folders, and nothing incidental."""
        shown = {n: _shared(n, v) for n, v in self.settings.items() if n not in INCIDENTAL}
        shown |= {f"{name} digest": str(digest)[:10] for name, digest in self.digests.items()}
        for change in self.changes:
            if (name := change["setting"]) not in INCIDENTAL:
                shown[f"{name} before step {change['step']}"] = _shared(name, change["before"])
        return shown

    def _comparable(self, other: Self) -> Values:
        values: Values = {
            n: list(v) if isinstance(v, tuple) else v for n, v in self.settings.items()
        }
        for name, digest in self.digests.items():
            if name in ("task", *FILE_SETTINGS) and other.digests.get(name) == digest:
                # One module may hold several tasks or functions, so these keep their names.
                named = name == "task" or reference(values[name])
                values[name] = without_folders(values[name]) if named else digest
        return values


def _shared(name: str, value: Any) -> Any:
    path = isinstance(value, str) and (name in ("task", *FILE_SETTINGS) or value[:1] in ("/", "~"))
    return without_folders(value) if path else value
