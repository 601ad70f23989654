"""One task under a protocol, as a Gymnasium vector environment for LeRobot's evaluation."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from handiwork.errors import MAX_SEED, InputError, check_integer
from handiwork.evaluation.protocols import Protocol
from handiwork.evaluation.trials import Trial
from handiwork.sim.factory import make
from handiwork.sim.suites import ACTION_SIZE, EPISODE_STEPS

_FIRST_SEED = 1000  # lerobot-eval's


class ProtocolVectorEnv(VectorEnv[Any, Any, Any]):
    """An episode ends at its first success, and stays ended until `reset`.

    A new frame is drawn every ``actions_per_query`` steps, and the last one repeats in between.
    """

    def __init__(
        self, task: str, num_envs: int, protocol: Protocol, prompt: str, actions_per_query: int = 1
    ) -> None:
        self._every = check_integer("actions_per_query", actions_per_query, 1, EPISODE_STEPS)
        self._trial = Trial.checked(task, protocol=protocol, episodes=_FIRST_SEED)
        self.task, self.task_description, self.num_envs = task, prompt, num_envs
        self._max_episode_steps = protocol.max_steps  # LeRobot reads it
        self.metadata = {"autoreset_mode": AutoresetMode.DISABLED}
        self.single_observation_space = _observation_space(protocol)
        self.single_action_space = Box(-1.0, 1.0, (ACTION_SIZE,), np.float32)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._frames = self._trial.stock_frames()
        self._pool: Any = None
        self._next_seed = _FIRST_SEED

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: Any = None
    ) -> tuple[Any, dict[str, Any]]:
        """With fresh goals, seed ``s`` starts as Meta-World does after ``seed(s)``.

        With a list of goals, it starts the protocol's episode ``s % 1000``.
        """
        first, trial, envs = self._first_of(seed), self._trial, np.arange(self.num_envs)
        self._next_seed, protocol = first + self.num_envs, trial.protocol
        if fresh := protocol.goals == "fresh":
            trial = Trial.checked(self.task, protocol=protocol, goal_seed=first, episodes=len(envs))
        if self._pool:
            self._pool.close()
        self._pool = make(
            trial.suite,
            self.num_envs,
            goal_seed=trial.goal_seed,
            num_goals=trial.num_goals,
            max_episode_steps=protocol.settling_steps + protocol.max_steps,
            progress=False,
        )
        self._states, self._going = trial.begin(self._pool, envs if fresh else first + envs)
        self._steps = 0
        if self._frames:
            self._pixels = self._frames.draw(self._pool.shots(envs))
        return self._observations(), {"is_success": ~self._going}

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        if not self._pool:
            raise InputError("call reset() before step()")
        going = self._going
        self._pool.pause(~going)
        states, rewards, _, truncated, info = self._pool.step(actions)
        solved, truncated = going & (info["success"] > 0), going & truncated
        self._states = np.where(going[:, None], info.get("final_obs", states), self._states)
        self._going, self._steps = going & ~solved & ~truncated, self._steps + 1
        # At the time limit the pool has gone on to another episode, so that frame repeats too.
        due = np.flatnonzero((going if self._steps % self._every == 0 else solved) & ~truncated)
        if self._frames and len(due):
            self._pixels = self._pixels.copy()
            self._pixels[due] = self._frames.draw(self._pool.shots(due))
        return self._observations(), rewards * going, solved, truncated, {"is_success": solved}

    def close_extras(self, **kwargs: Any) -> None:
        for part in filter(None, (self._pool, self._frames)):
            part.close()

    def _first_of(self, seed: int | Sequence[int | None] | None) -> int:
        seeds = [seed] if seed is None or np.isscalar(seed) else list(seed)  # type: ignore[arg-type]
        if all(one is None for one in seeds):
            return self._next_seed
        first = check_integer("seed", seeds[0], 0, MAX_SEED - self.num_envs)
        if len(seeds) > 1 and seeds != list(range(first, first + self.num_envs)):
            raise InputError(f"the seeds must be {self.num_envs} consecutive numbers, not {seeds}")
        return first

    def _observations(self) -> dict[str, Any]:
        size = self._trial.protocol.state_values
        shown = {"agent_pos": self._states[:, :size]} if size else {}
        return shown | ({"pixels": self._pixels} if self._frames else {})


def _observation_space(protocol: Protocol) -> Dict:
    spaces: dict[str, Any] = {}
    if protocol.state_values:
        spaces["agent_pos"] = Box(-np.inf, np.inf, (protocol.state_values,), np.float64)
    if protocol.camera:
        spaces["pixels"] = Box(0, 255, protocol.camera.shape, np.uint8)
    return Dict(spaces)
