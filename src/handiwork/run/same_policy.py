"""Telling whether a policy is the one that played an evaluation's earlier episodes.

Ours are known by their weights. A function is known by its files, and a server by its address.
Either may have been given other weights unseen, so some episodes' first steps are played again.
"""

import hashlib
import inspect
import json
import sys
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from handiwork.evaluation.playing import Outcome, play_episodes
from handiwork.evaluation.trials import Trial
from handiwork.files import arrays_digest, user_path, without_folders
from handiwork.policy.baselines import ExpertPolicy, RandomPolicy
from handiwork.policy.function_loading import is_file, reference
from handiwork.policy.interface import Policy
from handiwork.policy.trained import TrainedPolicy
from handiwork.run.user_code import UserCode
from handiwork.user_modules import is_users

COMPARED_STEPS = 10
_COMPARED_TASKS = 5
_ROUNDING = 0.005  # in an action, as from another batch size in half precision


def digests(policy: Policy, model: object) -> dict[str, str]:
    """By what each one is of. ``model`` is what ``policy`` was loaded from."""
    if isinstance(policy, TrainedPolicy):
        header = json.dumps(policy.stored_header(), sort_keys=True).encode()
        return {"weights": arrays_digest(policy.arrays()) + hashlib.sha256(header).hexdigest()[:16]}
    name = getattr(policy, "name", model if isinstance(model, str) else type(policy).__name__)
    code = UserCode()
    if not (named := reference(name)):
        _add_definition(code, model)
    elif is_file(named[0]):
        code.add_source(user_path(named[0]).absolute())
    else:
        code.add_module(named[0])
    files: dict[str, str] = {}
    for file, digest in sorted(code.files.items()):
        files[f"file {file.name}"] = files.get(f"file {file.name}", "") + digest.hex()
    return {"name": without_folders(str(name)), **files}


def _add_definition(code: UserCode, model: Any) -> None:
    model = model.func if isinstance(model, partial) else getattr(model, "__self__", model)
    defined: Any = inspect.unwrap(model) if inspect.isfunction(model) else type(model)
    file = getattr(sys.modules.get(defined.__module__), "__file__", None)
    if defined.__module__ == "__main__":
        code.add_module("__main__", defined.__qualname__.partition(".")[0])
    elif file and is_users(file):
        code.add_source(Path(file))


def actions_needed(policy: Policy) -> int:
    """How many of each episode's first actions `acts_alike` compares."""
    return 0 if isinstance(policy, TrainedPolicy | ExpertPolicy | RandomPolicy) else COMPARED_STEPS


def acts_alike(policy: Policy, trial: Trial, earlier: Iterable[Outcome]) -> bool:
    """A policy that samples may differ from before by twice what it differs from itself."""
    latest = list({outcome.task: outcome for outcome in earlier if outcome.actions}.values())
    chosen = latest[:: -(-len(latest) // _COMPARED_TASKS) or 1]
    if not chosen or not actions_needed(policy):
        return True
    count = 1 if trial.tremble else min(COMPARED_STEPS, trial.max_steps)
    short = replace(trial, max_steps=count, batch_size=1)
    episodes = {outcome.task: np.array([outcome.episode]) for outcome in chosen}

    def again() -> list[Outcome]:
        with closing(play_episodes(policy, short, episodes, count)) as outcomes:
            return list(outcomes)

    apart = _distance(chosen, now := again())
    return apart <= _ROUNDING or apart <= _ROUNDING + 2 * _distance(now, again())


def _distance(these: list[Outcome], those: list[Outcome]) -> float:
    """The root mean square of the differences, over the steps that both played."""
    pairs = (
        pair
        for one, other in zip(these, those, strict=True)
        for pair in zip(one.actions, other.actions, strict=False)
    )
    return float(np.sqrt(np.mean([np.subtract(*pair) ** 2 for pair in pairs])))
