"""The pool interface over any Gymnasium environment on several processes."""

import logging
from numbers import Real
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete
from numpy.typing import ArrayLike, NDArray

from handiwork.errors import InputError
from handiwork.files import Arrays
from handiwork.sim.actions import Actions
from handiwork.sim.gymnasium import group as rows
from handiwork.sim.gymnasium.worker import GroupProcess, portable
from handiwork.sim.pool import Floats, Ints
from handiwork.sim.seeding import SeededPool
from handiwork.sim.spec import PoolSpec, View

_log = logging.getLogger(__name__)


class GymnasiumPool(SeededPool):
    """Spaces are flattened.

    A snapshot holds each episode's seed and actions, and any pose that it went on from.
    Restoring plays them again.
    """

    def __init__(self, spec: PoolSpec, seed: int | None, view: View, threads: int) -> None:
        env_spec = gymnasium.registry[spec.suite.tasks[0]]
        processes = min(threads, spec.envs_per_task)
        if processes > 1 and not portable(env_spec):
            _log.warning(
                "%s steps on one core; to use all, register it with a 'module:Class' entry point "
                "and arguments that JSON can hold",
                env_spec.id,
            )
            processes = 1
        own, *others = map(len, np.array_split(np.arange(spec.envs_per_task), processes))
        self._group = group = rows.Group(env_spec, own)
        self._edges = np.cumsum([own, *others])[:-1]
        self._workers = [GroupProcess(env_spec, count, group.reply_size) for count in others]
        theirs = group.actions
        actions = _flat(theirs, np.float32) if isinstance(theirs, Box) else Discrete(theirs.n)
        spaces = _flat(group.observations, np.float64), actions
        super().__init__(spec, seed, view, threads, spaces)
        self._played = np.zeros((self.num_envs, 1, self.sizes[1]), "f4")  # grows with episodes
        self._success_seen = np.zeros(1, bool)
        self._poses = np.zeros((self.num_envs, group.pose_size))
        self._posed_at = np.full(self.num_envs, -1)

    @property
    def reports_success(self) -> bool:
        return bool(self._success_seen[0])

    def take_metrics(self) -> dict[str, float]:
        """The numbers in ``info``, of the first environment alone, which is in this process."""
        infos, self._group.infos = self._group.infos or [], []
        found: dict[str, list[float]] = {}
        for info in infos:
            for name, value in info.items():
                if isinstance(value, Real | np.bool_) and name not in ("success", "is_success"):
                    found.setdefault(f"{self.tasks[0]}_{name}", []).append(float(value))
        return {name: float(np.mean(values)) for name, values in found.items()}

    def replay(self, env: int, seed: int, actions: Actions) -> Floats:
        envs = self._check_entry(env, len(actions))
        self._begin_from_seed(envs, seed)
        self._make_room(len(actions))
        self._played[env, : len(actions)], self._steps[env] = actions, len(actions)
        for action in actions:
            self._obs[envs] = self._run(rows.STEP, envs, action)[:, rows.OUTCOMES :]
        return self.observations()

    def pose(self, env: int, step: int, pose: Floats, obs: Floats) -> Floats:
        envs = self._check_entry(env, step)
        if len(pose) != self._group.pose_size:
            raise InputError(
                f"qpos, qvel and any goals have {len(pose)} values, and {self.tasks[0]} takes "
                f"{self._group.pose_size}"
            )
        self._start(envs)
        self._run(rows.POSE, envs, pose)
        self._make_room(step)
        self._poses[env], self._posed_at[env] = pose, step
        self._steps[env], self._obs[env] = step, obs
        return self.observations()

    def _make_room(self, steps: int) -> None:
        if steps > self._played.shape[1]:
            room = min(1 << (steps - 1).bit_length(), self.settings.max_episode_steps)
            self._played = _lengthened(self._played, max(room, steps))

    def close_extras(self, **kwargs: Any) -> None:
        for worker in self._workers:
            worker.close(timeout=5)
        self._group.close()

    def _run(self, command: int, envs: Ints, values: ArrayLike = ()) -> Floats:
        """Give ``envs`` one command, and return their replies."""
        commands = np.zeros((self.num_envs, self._group.command_size))
        commands[envs, 0], commands[envs, 2 : 2 + np.shape(values)[-1]] = command, values
        commands[:, 1] = self._seeds()
        own, *others = np.split(commands, self._edges)
        try:
            for worker, part in zip(self._workers, others, strict=True):
                worker.send(part.tobytes())
            replies = [self._group.run(own), *(worker.receive() for worker in self._workers)]
        except BaseException:
            self.close()  # the pipes are out of step
            raise
        return np.concatenate(replies)[envs]

    def _start(self, envs: Ints) -> Floats:
        self._posed_at[envs] = -1
        return self._run(rows.RESET, envs)[:, rows.OUTCOMES :]

    def _advance(self, actions: Actions) -> tuple[Floats, Floats]:
        everyone, going = np.arange(self.num_envs), np.flatnonzero(~self._ended)
        replies = np.zeros((self.num_envs, self._group.reply_size))
        replies[going] = self._run(rows.STEP, going, actions[going])
        outcomes, obs = np.hsplit(replies, [rows.OUTCOMES])
        sound = np.isfinite(obs).all(axis=1) & np.isfinite(outcomes[:, rows.REWARD])
        if not sound.all():
            raise self._diverged(int(sound.argmin()))
        self._make_room(int(self._steps.max()) + 1)
        self._played[everyone, self._steps] = actions
        self._success_seen |= not np.isnan(outcomes[going, rows.SUCCESS]).all()
        return obs, outcomes

    def _endings(self, outcomes: Floats) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        return outcomes[:, rows.TERMINATED] > 0, outcomes[:, rows.TRUNCATED] > 0

    def _info(self, outcomes: Floats, mask: NDArray[np.bool_]) -> dict[str, Any]:
        if not self.reports_success:
            return {}
        return {"success": (outcomes[:, rows.SUCCESS] > 0).astype(float), "_success": mask}

    def _state(self) -> Arrays:
        played = {"played": self._played, "success_seen": self._success_seen}
        return super()._state() | played | {"poses": self._poses, "posed_at": self._posed_at}

    def _shapes(self, saved: Arrays) -> dict[str, tuple[int, ...]]:
        steps = np.shape(saved.get("played", self._played))[1:2]  # it may have any number
        shapes = super()._shapes(saved) | {"played": (self.num_envs, *steps, self.sizes[1])}
        if not saved.keys() & {"poses", "posed_at"}:
            del shapes["poses"], shapes["posed_at"]
        return shapes

    def _load(self, arrays: Arrays) -> None:
        self._played = _lengthened(self._played, arrays["played"].shape[1])
        played = _lengthened(arrays["played"], self._played.shape[1])
        unposed = {"poses": np.zeros_like(self._poses), "posed_at": np.full(self.num_envs, -1)}
        super()._load(unposed | arrays | {"played": played})

    def _after_restore(self) -> None:
        obs = self._run(rows.RESET, np.arange(self.num_envs))[:, rows.OUTCOMES :]
        posed = np.flatnonzero(self._posed_at >= 0)
        self._run(rows.POSE, posed, self._poses[posed])
        obs[posed] = self._obs[posed]
        ended = np.zeros(self.num_envs, bool)
        for step in range(self._steps.max()):
            envs = np.flatnonzero((self._posed_at <= step) & (step < self._steps) & ~ended)
            replies = self._run(rows.STEP, envs, self._played[envs, step])
            obs[envs] = replies[:, rows.OUTCOMES :]
            ended[envs] = np.logical_or(*self._endings(replies))
        if (lost := (ended & ~self._ended) | (obs != self._obs).any(axis=1)).any():
            _log.warning("%s does not repeat from a seed, so its episodes restart", self.tasks[0])
            self._begin_episodes(np.flatnonzero(lost), None)


def _lengthened(played: Actions, steps: int) -> Actions:
    return np.pad(played, [(0, 0), (0, max(steps - played.shape[1], 0)), (0, 0)])


def _flat(space: Box, dtype: type[np.floating[Any]]) -> Box:
    return Box(space.low.ravel().astype(dtype), space.high.ravel().astype(dtype), dtype=dtype)
