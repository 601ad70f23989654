"""A replay buffer of n-step transitions, with a ring buffer for each task."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from handiwork.files import Tree
from handiwork.learn.collector import Rollout, joined
from handiwork.learn.ring_buffer import next_slots, recent_slots
from handiwork.policy.encoder import Float32s
from handiwork.sim.pool import Floats, Ints

# Both are part of the checkpoint format. The keys stand for a `Rollout`'s fields, in order.
_CHUNK_BYTES = 2**23
_PENDING_KEYS = "obs", "task_ids", "actions", "rewards", "next_obs", "terminated", "truncated"


class Transitions(NamedTuple):
    """The value of an action is ``rewards + discounts * value(next_obs)``."""

    obs: Float32s
    actions: Float32s
    rewards: Float32s
    discounts: Float32s
    next_obs: Float32s


def n_step_transitions(rollout: Rollout, n: int, gamma: float) -> Transitions:
    """Transitions (time - n + 1, envs, ...) of ``n`` steps, or fewer where an episode ends.

    A time limit bootstraps from the true final observation; a termination has discount 0.
    """
    count = max(len(rollout.rewards) - n + 1, 0)
    rewards = np.zeros_like(rollout.rewards[:count])
    discounts = np.ones_like(rewards)
    last = np.zeros(rewards.shape, np.int64)
    running = np.ones(rewards.shape, bool)
    for ahead in range(n):
        now = slice(ahead, ahead + count)
        rewards += running * discounts * rollout.rewards[now]
        discounts *= np.where(running, gamma * ~rollout.terminated[now], 1.0)
        last[running] = ahead
        running &= ~(rollout.terminated[now] | rollout.truncated[now])
    times, envs = np.indices(rewards.shape)
    next_obs = rollout.next_obs[times + last, envs]
    parts = rollout.obs[:count], rollout.actions[:count], rewards, discounts, next_obs
    return Transitions(*(part.astype(np.float32) for part in parts))


def reward_scales(sizes: Floats, n: int, gamma: float) -> Float32s:
    """For each task, the factor that gives a steady n-step reward of that size a value of 1."""
    return (max(1.0 - gamma**n, 1e-3) / np.where(sizes > 1e-8, sizes, 1.0)).astype(np.float32)


class Replay:
    """Each task has an equal part of ``capacity``, so no task crowds another out.

    Memory is taken as the buffers fill. A row is one `Transitions` entry, flat.
    """

    def __init__(self, capacity: int, tasks: int, n: int, gamma: float, first: Rollout) -> None:
        self._n, self._gamma, self._capacity = n, gamma, capacity // tasks
        obs_size, action_size = first.obs.shape[-1], first.actions.shape[-1]
        self._edges = np.cumsum([obs_size, action_size, 1, 1])
        self._buffers = np.zeros((tasks, self._capacity, self._edges[-1] + obs_size), "f4")
        self._added = np.zeros(tasks, np.int64)
        self._squared_rewards = np.zeros(tasks)  # summed over what each buffer holds
        self._pending = first.since(len(first.obs))  # steps whose future is to come
        self.add(first)

    @property
    def sizes(self) -> Ints:
        return np.minimum(self._added, self._capacity)

    def reward_sizes(self) -> Floats:
        """The root mean square of each task's stored n-step rewards."""
        return np.sqrt(np.maximum(self._squared_rewards, 0.0) / np.maximum(self.sizes, 1))

    def add(self, rollout: Rollout) -> None:
        steps = joined([self._pending, rollout])
        parts = n_step_transitions(steps, self._n, self._gamma)
        count = len(parts.rewards)
        self._pending = steps.since(count)
        self.store(steps.task_ids[:count], parts)

    def store(self, task_ids: Ints, parts: Transitions) -> None:
        """Add transitions that are ready, with the leading shape of ``task_ids``."""
        columns = (part if part.ndim > task_ids.ndim else part[..., None] for part in parts)
        rows = np.concatenate(list(columns), axis=-1)
        for task, buffer in enumerate(self._buffers):
            new = rows[task_ids == task][-len(buffer) :]
            slots = next_slots(self._added[task], len(new), len(buffer))
            squares = np.square([new[:, self._edges[1]], buffer[slots, self._edges[1]]], dtype="f8")
            self._squared_rewards[task] += squares[0].sum() - squares[1].sum()
            buffer[slots] = new
            self._added[task] += len(new)

    def sample(self, task_ids: Ints, rng: np.random.Generator) -> Transitions:
        """One transition, drawn uniformly, for each entry of ``task_ids``."""
        return self.take(task_ids, rng.integers(self.sizes[task_ids]))

    def sample_newest(self, task_ids: Ints, rng: np.random.Generator, count: int) -> Transitions:
        """Like `sample`, from the last ``count`` of each task."""
        ages = rng.integers(np.minimum(self.sizes, count)[task_ids])
        return self.take(task_ids, recent_slots(self._added[task_ids], ages, self._capacity))

    def take(self, task_ids: Ints, slots: Ints) -> Transitions:
        rows = self._buffers[task_ids, slots]
        obs, actions, rewards, discounts, next_obs = np.split(rows, self._edges, axis=-1)
        return Transitions(obs, actions, rewards[..., 0], discounts[..., 0], next_obs)

    def state(self) -> Tree:
        return {
            "rings": dict(self._chunks()),
            "added": self._added,
            "squared_rewards": self._squared_rewards,
            "pending": dict(zip(_PENDING_KEYS, self._pending, strict=True)),
        }

    def restore(self, state: Tree) -> None:
        self._buffers = np.zeros(self._buffers.shape, np.float32)
        self._added[:], self._squared_rewards[:] = state["added"], state["squared_rewards"]
        self._pending = Rollout._make(state["pending"][key] for key in _PENDING_KEYS)
        for name, chunk in self._chunks():
            chunk[:] = state["rings"].pop(name)

    def _chunks(self) -> Iterator[tuple[str, Float32s]]:
        """Views of the filled rows. Saved and restored one by one, they need no second copy."""
        rows = max(_CHUNK_BYTES // self._buffers[0, 0].nbytes, 1)
        for task, size in enumerate(self.sizes):
            for first in range(0, size, rows):
                yield f"{task}-{first}", self._buffers[task, first : min(first + rows, size)]
