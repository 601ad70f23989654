"""Checks on a user's own learner, so that a mistake in it is reported with its file and line."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from numbers import Real
from typing import Any

import numpy as np

from handiwork.errors import HandiworkError, InputError
from handiwork.learn.algorithm import Learner
from handiwork.learn.collector import Collector
from handiwork.policy.network import NetworkPolicy
from handiwork.policy.trained import TrainedPolicy, restored
from handiwork.user_modules import defined_at, users_line


@contextmanager
def naming_users_line() -> Iterator[None]:
    """Python callers still get the whole traceback, as the cause."""
    try:
        yield
    except (OSError, MemoryError):
        raise
    except Exception as error:
        ours = isinstance(error, HandiworkError)
        if (ours and not isinstance(error, InputError)) or not (where := users_line(error)):
            raise
        raise InputError(f"{where}: {f'{type(error).__name__}: ' * (not ours)}{error}") from error


def check_metrics(learner: Learner, metrics: Any, steps: int) -> dict[str, float]:
    """``steps`` are those that the round took."""
    values = metrics.values() if isinstance(metrics, Mapping) else [None]
    if not all(isinstance(value, Real) or getattr(value, "shape", None) == () for value in values):
        raise _fault(learner.iterate, f"must return a dict of single numbers, not {metrics!r:.80}")
    if not steps:
        raise _fault(
            learner.iterate,
            "took no step with the collector, so the run would never end; an offline learner calls "
            "collector.count(steps)",
        )
    return {name: float(value) for name, value in metrics.items()}


def check_outputs(learner: Learner, collector: Collector) -> None:
    """Before any training: the policy must survive its file and fit the pool, and the state too."""
    if not isinstance(policy := learner.policy(), TrainedPolicy) or not hasattr(policy, "kind"):
        raise _fault(learner.policy, f"must return a TrainedPolicy with a kind, not {policy!r:.80}")
    try:
        restored(policy.stored_header(), dict(policy.arrays()), "its file").on(collector.pool)
    except InputError as error:
        raise _fault(learner.policy, f"gives a policy that cannot be used: {error}") from None
    if stray := _stray(learner.state(), ""):
        raise _fault(
            learner.state, f"must give dicts of NumPy arrays and JSON values, unlike {stray}"
        )


def check_official(learner: Learner) -> None:
    """What a policy shows of how it learns. Features inside a user's own kind cannot be seen."""
    policy = learner.policy()
    if policy.taught:
        raise _fault(learner.policy, "gives a taught policy, which the official protocol forbids")
    if isinstance(policy, NetworkPolicy) and policy.encoder.hand_made:
        raise _fault(learner.policy, "uses hand-made features, which the official protocol forbids")


def _stray(node: Any, path: str, arrays: bool = True) -> str | None:
    """The first part of a tree that a checkpoint cannot hold. A list holds no arrays."""
    if isinstance(node, dict | list | tuple):
        items = node.items() if isinstance(node, dict) else enumerate(node)
        arrays &= isinstance(node, dict)
        return next(filter(None, (_stray(v, f"{path}[{k!r}]", arrays) for k, v in items)), None)
    plain = isinstance(node, str | int | float | None)
    if plain or (arrays and isinstance(node, np.ndarray | np.generic)):
        return None
    return f"the {type(node).__name__} at {path}"


def _fault(method: Any, what: str) -> InputError:
    return InputError(f"{defined_at(method)}: {method.__name__}() {what}")
