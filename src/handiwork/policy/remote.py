"""An agent in another process, as a policy: ``capnp://HOST:PORT``."""

import copy
import logging
from dataclasses import dataclass, replace
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from handiwork.errors import HandiworkError, InputError
from handiwork.policy.interface import Carry, Policy
from handiwork.settings import OneOf, Positive, Settings
from handiwork.sim.abilities import HasCameras, require
from handiwork.sim.actions import UNIT_BOUNDS, Actions
from handiwork.sim.cameras import Camera
from handiwork.sim.pool import Floats, Ints, Pool
from handiwork.sim.suites import ALL_TASKS, MULTI_TASK_SUITES, SUITES, is_foreign
from handiwork.wire import HAND_SIZE, IMAGE_KEY, IMAGE_SIZE, STATE_KEY
from handiwork.wire.addresses import read_address
from handiwork.wire.client import Connection, RefusedError

_UNNAMED = -1  # in place of a task's index
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Options(Settings):
    timeout: Annotated[float, Positive(3600.0)] = 5.0  # what Kinitro's evaluators allow
    version: Annotated[str | None, OneOf(("1", "2"))] = None
    one_hot: Annotated[str | None, OneOf((*MULTI_TASK_SUITES, "none"))] = None
    observation: Annotated[str | None, OneOf(("state", "camera"))] = None


class _Format(NamedTuple):
    """One way to send an observation."""

    version: int
    one_hot: str  # the suite whose one-hot is appended, or "none"
    camera: bool = False

    def __str__(self) -> str:
        one_hot = f" with {self.one_hot}'s one-hot" * (self.one_hot != "none")
        return f"V{self.version}" + " frames" * self.camera + one_hot


class RemotePolicy(Policy):
    """The protocol cannot say what an agent takes, so the first format that it accepts is kept."""

    tasks = ALL_TASKS
    taught = None
    side_by_side = False  # an agent has one memory per connection at best

    def __init__(self, address: str) -> None:
        host, port, self._options = read_address(address, _Options)
        self._connection = Connection(host, port, self._options.timeout)
        self._bounds, self._suite = UNIT_BOUNDS, ""
        self._pool: Pool | None = None  # whose one environment it plays, if that has cameras
        self._camera = Camera("corner", IMAGE_SIZE, mode="stock", upright=False)
        self._formats: dict[str, _Format] = {}  # by suite; the copies that `on` makes share it

    def on(self, pool: Pool) -> Policy:
        fitted = copy.copy(self)
        fitted._bounds, fitted._suite = pool.action_bounds, pool.settings.suite.name
        fitted._pool = pool if pool.num_envs == 1 and pool.settings.suite.spec.cameras else None
        return fitted

    @property
    def frames(self) -> str | None:
        return self._camera.mode if any(form.camera for form in self._formats.values()) else None

    def with_frames(self, mode: str) -> Policy:
        fitted = copy.copy(self)
        fitted._camera = replace(self._camera, mode=mode, shadows=True)
        return fitted

    def task_id(self, task: str | None) -> int:
        if task is None or is_foreign(task):
            return _UNNAMED
        index = super().task_id(task)
        if (suite := self._options.one_hot) in SUITES and self.tasks[index] not in SUITES[suite]:
            raise InputError(f"{suite}'s one-hot has no place for {self.tasks[index]}")
        return index

    def initial_carry(self, episodes: int) -> Carry:
        try:
            self._connection.reset()
        except RefusedError as error:  # Kinitro's evaluators never call it, so it may be broken
            _log.debug("%s refused reset: %s", self._connection.name, error)

    def step(self, carry: Carry, obs: Floats, task_ids: Ints) -> tuple[Carry, Actions]:
        low, high = self._bounds
        actions = np.empty((len(obs), len(low)), np.float32)
        for row, (one, task_id) in enumerate(zip(obs, task_ids, strict=True)):
            action = self._ask(one, "" if task_id == _UNNAMED else self.tasks[task_id])
            if action.shape not in (low.shape, (1, *low.shape)) or not np.isfinite(action).all():
                raise HandiworkError(
                    f"{self._connection.name} must send {len(low)} finite values, not "
                    f"{np.array2string(action.ravel()[:8])} in shape {action.shape}"
                )
            actions[row] = np.clip(action, low, high)
        return carry, actions

    def _ask(self, obs: Floats, task: str) -> NDArray[Any]:
        known = self._formats.get(self._suite)
        refusals: dict[str, _Format] = {}
        for form in [known] if known else self._candidates():
            try:
                action = self._connection.act(self._message(obs, task, form), form.version, task)
            except RefusedError as error:
                refusals.setdefault(str(error), form)
                continue
            if not known:
                self._formats[self._suite] = form
                _log.info("%s takes %s", self._connection.name, form)
            return action
        reasons = "; ".join(f"as {form}: {reason}" for reason, form in refusals.items())
        raise HandiworkError(f"{self._connection.name} refused the observation {reasons}")

    def _message(self, obs: Floats, task: str, form: _Format) -> Any:
        one_hot = [name == task for name in SUITES.get(form.one_hot, ())]
        if not form.camera:
            return np.append(obs, one_hot)
        if self._pool is None:
            raise InputError("frames are sent only while an agent plays a Meta-World task")
        flipped = require(self._pool, HasCameras).frames(self._camera)["rgb"][0, ::-1]
        state = np.append(obs[:HAND_SIZE], one_hot)
        return {STATE_KEY: state, IMAGE_KEY: flipped.transpose(2, 0, 1)}

    def _candidates(self) -> list[_Format]:
        # V2 first: V1's reader fails on it, while V2's takes a Tensor for blank entries.
        versions = [int(self._options.version)] if self._options.version else [2, 1]
        one_hots = [self._suite, "none"] if self._suite in MULTI_TASK_SUITES else ["none"]
        one_hots = [self._options.one_hot] if self._options.one_hot else one_hots
        forms = {
            "state": [_Format(version, one_hot) for one_hot in one_hots for version in versions],
            "camera": [_Format(2, one_hot, camera=True) for one_hot in one_hots],
        }
        if self._options.observation:
            return forms[self._options.observation]
        return forms["state"] + forms["camera"] * bool(self._pool and 2 in versions)
