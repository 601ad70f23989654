"""Driving the arm from the keyboard. The simulation waits while no key is held."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from handiwork.data.episodes import Demonstration, Rows
from handiwork.sim.metaworld.native_pool import NativePool

# For each action, the keys that lower it and raise it.
_MOVES = (("A", "D"), ("S", "W"), ("Q", "E"))
_TURNS = (("I", "K"), ("J", "L"), ("U", "O"))
_OTHERS = ("SPACE", "PERIOD", "ENTER", "BACKSPACE", "ESCAPE")
_SPEED = 0.6  # of the largest action
_SECONDS_PER_STEP = 0.04
_GRIP_STEPS = 12  # that the fingers get to open or close


def driven_episodes(pool: NativePool, first_goal: int) -> Iterator[Demonstration]:
    """Until the window closes, each on the next goal. Backspace drops one, and begins it again."""
    goal = first_goal
    while not pool.window().closed:
        episode = _Episode(pool, goal % pool.num_goals)
        if episode.drive() and episode.steps:
            yield episode.recorded()
            goal += 1


class _Episode:
    def __init__(self, pool: NativePool, goal: int) -> None:
        self._pool, self._goal, self._window = pool, goal, pool.window()
        self._observations = [pool.reset(options={"goals": [goal]})[0][0]]
        self._axes = _MOVES + _TURNS * pool.settings.suite.arm.pose
        self.steps: list[tuple[Any, Any, float, bool]] = []  # the row, action, reward and success

    def drive(self) -> bool:
        """Whether to keep it. One that is cut off is kept only if it has succeeded."""
        keys, grip, waiting = [*(key for axis in self._axes for key in axis), *_OTHERS], -1.0, 0
        while not self._window.closed and len(self.steps) < self._pool.settings.max_episode_steps:
            began = time.monotonic()
            self._window.draw(self._pool.poses(np.arange(1))[0], *self._text())
            held, typed = self._window.keys(keys)
            held |= set(typed)
            if "SPACE" in typed:
                grip, waiting = -grip, _GRIP_STEPS
            move = [_SPEED * ((up in held) - (down in held)) for down, up in self._axes]
            if any(move) or waiting or "PERIOD" in held:
                self._step(np.array([*move, grip], np.float32))
                waiting = max(waiting - 1, 0)
            if "ESCAPE" in typed:
                self._window.close()
            if "ENTER" in typed or "BACKSPACE" in typed:
                return "ENTER" in typed
            time.sleep(max(began + _SECONDS_PER_STEP - time.monotonic(), 0.0))
        return not self._window.closed or self._solved

    def recorded(self) -> Demonstration:
        rows, actions, rewards, successes = map(np.array, zip(*self.steps, strict=True))
        return Demonstration(
            task=self._pool.tasks[0],
            observations=np.array(self._observations),
            actions=actions,
            rewards=rewards,
            successes=successes,
            suite=self._pool.settings.suite.name,
            goal_seed=self._pool.settings.goal_seed,
            goal=self._goal,
            rows=Rows.packed(rows),
        )

    @property
    def _solved(self) -> bool:
        return any(step[3] for step in self.steps)

    def _step(self, action: Any) -> None:
        row = self._pool.rows()[0]
        obs, rewards, _, _, info = self._pool.step(action[None])
        self._observations.append(obs[0])
        self.steps.append((row, action, float(rewards[0]), bool(info["success"][0])))

    def _text(self) -> tuple[str, str]:
        reward, success = self.steps[-1][2:] if self.steps else (0.0, False)
        lines = {
            "Goal, step": f"{self._goal}, {len(self.steps)}",
            "Reward": f"{reward:.2f}",
            "Success": "yes" if success else "earlier" if self._solved else "no",
            "Move x, y, z": "A D, S W, Q E",
            **({"Turn about x, y, z": "I K, J L, U O"} if len(self._axes) > 3 else {}),
            "Grip, wait, view": "Space, period, Tab",
            "Keep, retry, quit": "Enter, Backspace, Esc",
        }
        return "\n".join(lines), "\n".join(lines.values())
