"""Collecting experience from a pool, and keeping count of how its episodes go."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from handiwork.cluster import Cluster
from handiwork.errors import InputError, check_integer
from handiwork.files import Tree
from handiwork.learn.stages import Stages
from handiwork.policy.encoder import Float32s
from handiwork.policy.interface import Carry
from handiwork.sim.abilities import HasArm
from handiwork.sim.actions import random_actions, scale_actions
from handiwork.sim.pool import Floats, Ints, Observations, Pool
from handiwork.sim.snapshots import Snapshot
from handiwork.sim.suites import EPISODE_STEPS

RECENT_EPISODES = 20
MAX_ROLLOUT = 4_000_000  # steps, at about 2 kB each

Mask = NDArray[np.bool_]
Act = Callable[[Any, Ints], Float32s]  # observations and task indices to actions within ±1


class Rollout(NamedTuple):
    """Arrays of shape (time, envs, ...). Where observations are dicts, so are these two."""

    obs: Observations
    task_ids: Ints
    actions: Float32s
    rewards: Floats
    next_obs: Observations  # where an episode ended, its true final observation
    terminated: Mask
    truncated: Mask

    def since(self, step: int) -> "Rollout":
        return Rollout._make(_each(lambda array: array[step:].copy(), field) for field in self)


def joined(rollouts: Sequence[Rollout]) -> Rollout:
    fields = zip(*rollouts, strict=True)
    return Rollout._make(_each(lambda *parts: np.concatenate(parts), *field) for field in fields)


class Episode(NamedTuple):
    success: float
    total_reward: float
    length: float
    steps_to_success: float  # or 0
    # On Meta-World: whether it got that far, and how far the object ended from its target.
    near_object: float = math.nan
    grasped: float = math.nan
    distance_to_target: float = math.nan


class Step(NamedTuple):
    """One step of every environment. A wrapper may replace the first three."""

    rewards: Floats
    terminated: Mask
    truncated: Mask
    task_rewards: Floats
    successes: Mask
    since_success: Floats  # steps of the episode from its first success on


class Endings(NamedTuple):
    """Which episodes have ended, and what each environment was playing."""

    ended: Mask
    solved: Mask
    task_ids: Ints
    goals: Ints


class Wrapper:
    """Changes how a collector plays: its exploration, its rewards, or where episodes start."""

    def actions(self, actions: Float32s, task_ids: Ints, repeat: int) -> Float32s:
        return actions

    def step(self, step: Step) -> Step:
        return step

    def after_action(self, last: Step, unsolved: Mask) -> None:
        """``unsolved`` marks the episodes that go on, and had no success before this action."""

    def start_episodes(self, collector: "Collector", endings: Endings) -> None:
        """The pool has begun new episodes, which this may begin elsewhere."""


def one_blas_thread() -> threadpool_limits:
    """Acting multiplies small matrices; idle BLAS threads would spin on the simulator's cores."""
    return threadpool_limits(1, user_api="blas")


class Collector:
    """Steps a pool, and remembers each task's last `RECENT_EPISODES` episodes."""

    def __init__(self, pool: Pool, cluster: Cluster | None = None) -> None:
        self.pool, self.cluster = pool, cluster
        self.env_steps = 0
        self.diverged = 0  # episodes that were cut off because fast physics went unstable
        self.recent: list[deque[Episode]] = [deque(maxlen=RECENT_EPISODES) for _ in pool.tasks]
        self._obs: Observations = pool.reset()[0]
        # The steps from the first success on, the total reward and the length.
        self._running = np.zeros((pool.num_envs, 3))
        self._resumed = np.zeros(pool.num_envs, bool)
        self._stages = Stages(pool) if isinstance(pool, HasArm) else None

    @property
    def obs(self) -> Observations:
        """What the next actions will be chosen from."""
        return self._obs

    def restart(self, envs: Mask, goals: Ints | None = None) -> None:
        """Drop the episodes under way in ``envs``, and start these goals there."""
        self._obs, _ = self.pool.reset(options={"reset_mask": envs, "goals": goals})
        self._forget(envs)

    def count(self, steps: int) -> None:
        """For an offline learner: spend that many steps of the budget, and simulate none."""
        self.env_steps += check_integer("the steps to count", steps, 1, 10**12)

    def note_resumed(self, envs: Mask) -> None:
        """These went on from a stored state, and so count towards no success rate."""
        self._obs = self.pool.observations()
        self._resumed |= envs

    def collect(self, act: Act, steps: int, squash: bool = False, **options: Any) -> Rollout:
        """Act that many times in every environment. The options are those of `unroll`."""
        return self.unroll(lambda _, *seen: (None, act(*seen)), None, steps, squash, **options)[0]

    def unroll(
        self,
        step: Callable[[Carry, Any, Ints], tuple[Carry, Float32s]],
        carry: Carry,
        steps: int,
        squash: bool = False,
        *,
        repeat: int = 1,
        wrappers: Sequence[Wrapper] = (),
    ) -> tuple[Rollout, Carry]:
        """Collect with a policy that has a memory, and return its carry too.

        Args:
            step: From a carry, observations and task indices to the next carry and actions.
            carry: An array or a dict of arrays, with a row for each environment. A row is set to
                zero when its episode ends.
            steps: How many actions each environment takes.
            squash: Pass actions through tanh, instead of clipping them. The rollout has them as
                they were before either.
            repeat: Hold each action for this many steps of the environment.
            wrappers: These take effect in order.
        """
        history, pool = [], self.pool
        for _ in range(steps):
            obs, task_ids, goals = self._obs, pool.task_ids, pool.goals
            carry, actions = step(carry, obs, task_ids)
            if np.shape(actions) != (wanted := (pool.num_envs, pool.sizes[1])):
                raise InputError(f"the actions have shape {np.shape(actions)}, not {wanted}")
            for wrapper in wrappers:
                actions = wrapper.actions(actions, task_ids, repeat)
            scaled = actions if pool.choices else scale_actions(actions, pool.action_bounds, squash)
            rewards, next_obs, *ends, restarted = self._hold(scaled, repeat, wrappers)
            history.append((obs, task_ids, actions, rewards, next_obs, *ends))
            if (ended := np.logical_or(*ends)).any():
                endings = Endings(ended, self._running[:, 0] > 0, task_ids, goals)
                self._end_episodes(endings, restarted, wrappers)
                carry = None if carry is None else _zeroed(carry, ended)
        self.env_steps += steps * repeat * pool.num_envs
        fields = zip(*history, strict=True)
        return Rollout._make(_each(lambda *parts: np.array(parts), *f) for f in fields), carry

    def _hold(
        self, actions: Float32s, repeat: int, wrappers: Sequence[Wrapper]
    ) -> tuple[Floats, Observations, Mask, Mask, Mask]:
        """A `Rollout`'s last four fields, and whom the pool restarted at the last step.

        What an environment does after its episode has ended does not count.
        """
        unsolved, next_obs = self._running[:, 0] == 0, _each(np.copy, self._obs)
        paid, running = np.zeros(len(actions)), self._running
        terminated, truncated = np.zeros((2, len(actions)), bool)
        followed = 0  # steps that the stages know of; they look at the last, and at any ending
        for held in range(1, repeat + 1):
            going = ~(terminated | truncated)
            self._obs, rewards, ends, timeouts, info = self.pool.step(actions)
            _copy_rows(next_obs, self._obs, info.get("final_obs"), going)
            if "diverged" in info:
                self.diverged += int(np.count_nonzero(going & info["diverged"]))
            successes = going & (info.get("success", 0.0) > 0)
            running[:, 0] += going & ((running[:, 0] > 0) | successes)
            running[:, 1] += going * rewards
            running[:, 2] += going
            step = Step(rewards, going & ends, going & timeouts, rewards, successes, running[:, 0])
            for wrapper in wrappers:
                step = wrapper.step(step)
            paid += going * step.rewards
            terminated |= step.terminated
            truncated |= step.truncated
            if self._stages and (held == repeat or (going & (terminated | truncated)).any()):
                self._stages.update(info, going, held - followed)
                followed = held
        for wrapper in wrappers:
            wrapper.after_action(step, unsolved & ~(terminated | truncated))
        return paid, next_obs, terminated, truncated, ends | timeouts

    def _end_episodes(self, endings: Endings, restarted: Mask, wrappers: Sequence[Wrapper]) -> None:
        ended = endings.ended
        for env in np.flatnonzero(ended & ~self._resumed).tolist():
            since, total, length = self._running[env].tolist()
            task_id, solved_at = endings.task_ids[env], (since > 0) * (length - since + 1)
            stages = self._stages.reached(env, self.pool.tasks[task_id]) if self._stages else ()
            episode = Episode(float(since > 0), total, length, solved_at, *stages)
            self.recent[task_id].append(episode)
        if (cut := ended & ~restarted).any():
            self.restart(cut)
        self._forget(ended)
        self._resumed[ended] = False
        for wrapper in wrappers:
            wrapper.start_episodes(self, endings)

    def _forget(self, envs: Mask) -> None:
        self._running[envs] = 0.0
        if self._stages:
            self._stages.values[envs] = 0.0

    def warm_up(self, rng: np.random.Generator, wrappers: Sequence[Wrapper] = ()) -> Rollout:
        """Act at random for as long as an episode lasts, but at most 500 steps or `MAX_ROLLOUT`.

        Environments restart at different moments meanwhile, so that even a short rollout then
        holds every phase of an episode.
        """
        pool = self.pool
        steps = min(pool.settings.max_episode_steps, EPISODE_STEPS, MAX_ROLLOUT // pool.num_envs)
        restart_at = rng.permutation(pool.num_envs) * steps // pool.num_envs

        def at_random(obs: Observations, task_ids: Ints) -> Float32s:
            unit = np.ones_like(pool.action_bounds) * np.array([[-1], [1]], np.float32)
            return random_actions(unit, pool.choices, pool.num_envs, rng)

        parts = []
        for step in range(steps):
            self.restart(restart_at == step)
            parts.append(self.collect(at_random, 1, wrappers=wrappers))
            parts[-1].truncated[0] |= restart_at == step + 1
        return joined(parts)

    @property
    def ends_at_success(self) -> bool:
        """Whether success ends episodes early, so that a faster policy can have a lower return."""
        limit = self.pool.settings.max_episode_steps
        return any(e.success and e.length < limit for last in self.recent for e in last)

    def success_rates(self) -> Floats:
        """Each task's recent success rate; 0 until one of its episodes has ended."""
        return np.array([sum(e.success for e in last) / max(len(last), 1) for last in self.recent])

    def state(self) -> Tree:
        snapshot = self.pool.snapshot()
        return {
            "env_steps": self.env_steps,
            "diverged": self.diverged,
            "recent": [[list(e if self._stages else e[:4]) for e in own] for own in self.recent],
            "running": self._running,
            "resumed": self._resumed,
            "pool": snapshot.arrays,
            "pool_random": snapshot.random_state,
        } | ({"stages": self._stages.values} if self._stages else {})

    def restore(self, state: Tree) -> None:
        self.env_steps, self.diverged = state["env_steps"], state["diverged"]
        for episodes, saved in zip(self.recent, state["recent"], strict=True):
            episodes.clear()
            episodes.extend(Episode(*episode) for episode in saved)
        self._running[:], self._resumed[:] = state["running"], state["resumed"]
        if self._stages:
            self._stages.values[:] = state["stages"]
        snapshot = Snapshot(self.pool.settings, state["pool"], state["pool_random"])
        self._obs = self.pool.restore(snapshot)


def _each(function: Callable[..., Any], *arrays: Any) -> Any:
    """``function`` of some arrays, or of the same entry of some dicts of arrays."""
    if not isinstance(arrays[0], dict):
        return function(*arrays)
    return {key: function(*(one[key] for one in arrays)) for key in arrays[0]}


def _zeroed(carry: Carry, envs: Mask) -> Carry:
    return _each(lambda rows: np.where(envs, np.zeros_like(rows).T, np.transpose(rows)).T, carry)


def _copy_rows(target: Observations, obs: Observations, final: Any, envs: Mask) -> None:
    """Gymnasium gives final observations in one array, or as a dict for each episode that ended."""
    if not isinstance(obs, dict):
        target[envs] = (obs if final is None else final)[envs]
        return
    for key, array in obs.items():
        target[key][envs] = array[envs]
        for env in np.flatnonzero(envs) if final is not None else ():
            if final[env] is not None:
                target[key][env] = final[env][key]
