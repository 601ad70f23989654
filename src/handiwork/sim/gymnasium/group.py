"""Some Gymnasium environments, driven by rows of numbers so that a pipe can carry them."""

from typing import Any

import numpy as np
from gymnasium import make
from gymnasium.envs.registration import EnvSpec
from gymnasium.error import Error as GymnasiumError
from gymnasium.spaces import Box, Discrete

from handiwork.errors import HandiworkError, InputError
from handiwork.sim.faults import checked_physics
from handiwork.sim.gymnasium import spaces
from handiwork.sim.pool import Floats

# A command is one of these, a seed, and an action or a pose.
IDLE, STEP, RESET, POSE = range(4)
# A reply is these outcomes, then an observation.
REWARD, SUCCESS, TERMINATED, TRUNCATED, OUTCOMES = range(5)
MAX_SPACE_SIZE = 100_000


class Group:
    def __init__(self, spec: EnvSpec, count: int) -> None:
        self._id = spec.id
        try:
            # The pool applies the time limit.
            self._envs = [
                make(spec, max_episode_steps=-1, disable_env_checker=True) for _ in range(count)
            ]
        except (GymnasiumError, ImportError, TypeError) as error:
            raise InputError(f"cannot make {spec.id}: {error}") from None
        seen = self._envs[0].observation_space
        self.observations = self._box("observations", spaces.flat_space(seen) or seen)
        self.actions = self._checked_actions(self._envs[0].action_space)
        self._action_size = 1 if isinstance(self.actions, Discrete) else self.actions.low.size
        self.infos: list[dict[str, Any]] | None = None  # if a list, the first environment's go here
        self.pose_size = spaces.pose_size(self._envs[0])
        self.command_size = 2 + max(self._action_size, self.pose_size)
        self.reply_size = OUTCOMES + self.observations.low.size

    def run(self, commands: Floats) -> Floats:
        """Carry out one command for each environment. Success is NaN where none is reported."""
        replies = np.zeros((len(commands), self.reply_size))
        actions = spaces.env_actions(self.actions, commands[:, 2 : 2 + self._action_size])
        each = zip(self._envs, commands, actions, replies, strict=True)
        try:
            with checked_physics():
                for env, command, action, reply in each:
                    if command[0] == RESET:
                        reply[OUTCOMES:] = spaces.flat(env.reset(seed=int(command[1]))[0])
                    elif command[0] == STEP:
                        obs, reward, terminated, truncated, info = env.step(action)
                        success = info.get("success", info.get("is_success", np.nan))
                        reply[:OUTCOMES] = np.asarray(reward).item(), success, terminated, truncated
                        reply[OUTCOMES:] = spaces.flat(obs)
                        if self.infos is not None and env is self._envs[0]:
                            self.infos.append(dict(info))
                    elif command[0] == POSE:
                        spaces.set_pose(env, command[2 : 2 + self.pose_size])
        except Exception as error:
            raise HandiworkError(f"{self._id} failed: {type(error).__name__}: {error}") from error
        return replies

    def close(self) -> None:
        for env in self._envs:
            env.close()

    def _checked_actions(self, space: object) -> Box | Discrete:
        if isinstance(space, Discrete) and space.n <= MAX_SPACE_SIZE:
            return space
        if (box := self._box("actions", space)).dtype.kind != "f" or not spaces.has_bounds(box):
            raise InputError(
                f"{self._id} needs real actions within finite bounds, under ±{spaces.MAX_ACTION:g} "
                f"and under their type's largest number; give it the range that it acts on, in "
                f"place of {box}"
            )
        return box

    def _box(self, what: str, space: object) -> Box:
        if not isinstance(space, Box):
            raise InputError(
                f"{self._id} has {type(space).__name__} {what}; observations must be a Box or "
                f"a Dict of those, and actions a Box or a Discrete of up to {MAX_SPACE_SIZE:,}"
            )
        if space.low.size > MAX_SPACE_SIZE:
            raise InputError(f"{self._id} has {what} of over {MAX_SPACE_SIZE:,} values")
        return space
