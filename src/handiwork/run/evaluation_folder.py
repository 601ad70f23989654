"""An evaluation's folder, which keeps each episode as it ends, so that the evaluation can go on."""

import json
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from typing import IO, Any

import numpy as np

from handiwork import upgrades
from handiwork.errors import InputError
from handiwork.evaluation.playing import Outcome
from handiwork.evaluation.protocol import Finished
from handiwork.evaluation.trials import Trial
from handiwork.files import (
    check_version,
    locked,
    user_path,
    without_folders,
    write_atomically,
    writing,
)
from handiwork.policy.interface import Policy
from handiwork.run import same_policy
from handiwork.run.digests import task_code
from handiwork.run.folder import RESULT_FILE, holds

SETTINGS_FILE = "evaluation.json"
EPISODES_FILE = "episodes.jsonl"
_VERSION = {"format_version": upgrades.VERSIONS["evaluation"]}


class EvaluationFolder(Finished):
    """``resume`` goes on from its episodes, and ``trusted`` skips the checks of a function."""

    def __init__(
        self, path: str | os.PathLike[str], resume: bool = False, trusted: bool = False
    ) -> None:
        super().__init__()
        self.path, self._resume, self._trusted = user_path(path), resume, trusted
        self._episodes_file = self.path / EPISODES_FILE
        self._file: IO[str]

    @contextmanager
    def claim(self, policy: Policy, model: object, trial: Trial) -> Iterator[None]:
        """``model`` is what ``policy`` was loaded from. A refusal leaves the folder as it was."""
        holds(self.path, "evaluation", SETTINGS_FILE)
        with locked(self.path, "evaluation"):
            digests = same_policy.digests(policy, model)
            ours = json.loads(json.dumps({"settings": _settings(trial), "policy": digests}))
            lines = [line for line in self._lines() if line.strip()]
            if lines:
                self._take_up(lines, ours, policy, trial)
            self.kept_actions = max(self.kept_actions, same_policy.actions_needed(policy))
            (self.path / RESULT_FILE).unlink(missing_ok=True)
            write_atomically(self.path / SETTINGS_FILE, _as_json(ours))
            write_atomically(
                self._episodes_file, "".join(map(_line, self.outcomes.values())).encode()
            )
            with self._episodes_file.open("a", encoding="utf-8") as self._file:
                yield

    def add(self, outcome: Outcome) -> None:
        if outcome.success is not False:  # only a failure is filmed
            outcome = outcome._replace(actions=outcome.actions[: same_policy.COMPARED_STEPS])
        with writing(self._episodes_file):
            self._file.write(_line(outcome))
            self._file.flush()
        super().add(outcome)

    def save_result(self, result: dict[str, Any]) -> None:
        write_atomically(self.path / RESULT_FILE, _as_json(result))

    def _lines(self) -> list[bytes]:
        return self._episodes_file.read_bytes().splitlines() if self._episodes_file.exists() else []

    def _take_up(self, lines: list[bytes], ours: Any, policy: Policy, trial: Trial) -> None:
        if not self._resume:
            raise InputError(
                f"{self.path} holds an evaluation already; pass --resume, or name a new folder"
            )
        theirs = self._stored()
        if names := _differing(theirs["settings"], ours["settings"]):
            old, new = (own["settings"].get(names[0]) for own in (theirs, ours))
            values = f" ({old}, not {new})" if len(f"{old}{new}") < 60 else ""
            raise InputError(
                f"{self.path} holds episodes with another {names[0]}{values}; go on with the same "
                "settings, or name a new folder"
            )
        for line in lines:
            with suppress(ValueError, TypeError, RecursionError):  # a crash tore it; it plays again
                Finished.add(self, _outcome(line, trial))
        self._check_policy(_differing(theirs["policy"], ours["policy"]), policy, trial)
        total = len(trial.suite.tasks) * trial.episodes
        logging.getLogger(__name__).info(
            "going on after %d of %d episodes", len(self.outcomes), total
        )

    def _check_policy(self, changed: list[str], policy: Policy, trial: Trial) -> None:
        other = f"{self.path} holds episodes of another policy"
        if "weights" in changed:
            raise InputError(f"{other}: its weights changed. Name a new folder")
        if self._trusted:
            return
        if changed:
            reason = f"its {', '.join(changed[:3])} changed"
        elif same_policy.acts_alike(policy, trial, self.outcomes.values()):
            return
        else:
            reason = "it acts differently from the same starts"
        raise InputError(
            f"{other}: {reason}. Name a new folder, or add --same-policy if you know that it acts "
            "as before, as after fixing a crash"
        )

    def _stored(self) -> dict[str, Any]:
        file = self.path / SETTINGS_FILE
        try:
            stored = json.loads(file.read_bytes())
            version = int(stored["format_version"])
            found = {name: dict(stored[name]) for name in ("settings", "policy")}
        except (ValueError, TypeError, KeyError, RecursionError):
            raise InputError(f"{file} is damaged; name a new folder") from None
        check_version(file, "evaluation", version)
        return found


def _settings(trial: Trial) -> dict[str, Any]:
    """All that decides an episode, beside the policy."""
    names = ("goal_seed", "episodes", "max_steps", "num_goals", "sim", "split", "vary", "tremble")
    protocol = asdict(trial.protocol)
    return {
        "task": without_folders(trial.suite.name),
        "protocol": protocol.pop("name"),
        **{name: getattr(trial, name) for name in (*names, "frames")},
        "protocol file": protocol,
        "set of prompts": trial.prompts and trial.prompts.sentences,
        "task file": task_code(trial.suite).digest(),
    }


def _differing(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    return [name for name in new | old if old.get(name) != new.get(name)]


def _as_json(values: dict[str, Any]) -> bytes:
    return json.dumps(_VERSION | values, indent=2).encode() + b"\n"


def _line(outcome: Outcome) -> str:
    return json.dumps(outcome._asdict()) + "\n"


def _outcome(line: bytes, trial: Trial) -> Outcome:
    outcome = Outcome(**json.loads(line))
    numbers = np.array([outcome.total_reward, outcome.length, outcome.went_on], float)
    known = outcome.task in trial.suite.tasks and outcome.episode in range(trial.episodes)
    whole = np.isfinite(numbers).all() and np.isfinite(np.array(outcome.actions, float)).all()
    if not (known and whole and outcome.success in (True, False, None)):
        raise ValueError
    return outcome
