"""One task as a plain Gymnasium environment: ``gymnasium.make("handiwork/push-v3")``."""

from typing import Any

import gymnasium
import numpy as np
from numpy.typing import ArrayLike

from handiwork.errors import InputError, check_choice
from handiwork.sim.display import check_display, has_display
from handiwork.sim.factory import make
from handiwork.sim.pool import Floats, Observations


class TaskEnv(gymnasium.Env[Observations, ArrayLike]):
    """Takes the options of `handiwork.make`. ``reset(options={"goal": i})`` picks a goal."""

    metadata = {"render_modes": ["rgb_array", "human"], "render_fps": 80}  # noqa: RUF012

    def __init__(self, task: str, render_mode: str | None = None, **options: Any) -> None:
        if render_mode is not None:
            self.render_mode = check_choice("render_mode", render_mode, ["rgb_array", "human"])
        if self.render_mode == "human":
            check_display("render_mode human")
        self._pool: Any = make(task, 1, seed=None, threads=1, autoreset_mode="disabled", **options)
        self.observation_space = self._pool.single_observation_space
        self.action_space = self._pool.single_action_space
        self._running = False
        if not has_display():  # Gymnasium's checker tries every mode that is listed
            self.metadata = self.metadata | {"render_modes": ["rgb_array"]}
        if self._pool.settings.sim == "ur5":
            self.metadata = self.metadata | {"render_fps": 10}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observations, dict[str, Any]]:
        super().reset(seed=seed)
        options = options or {}
        if unknown := options.keys() - {"goal", "minari_autoseed"}:  # Minari passes its own on
            raise InputError(f"unknown reset option {unknown.pop()!r}; use goal")
        goals = [options["goal"]] if "goal" in options else None
        obs, info = self._pool.reset(seed=seed, options={"goals": goals})
        self._running = True
        self._show()
        return _first(obs), _values(info)

    def step(self, action: ArrayLike) -> tuple[Observations, float, bool, bool, dict[str, Any]]:
        if not self._running:
            raise InputError("call reset() before step(), and after an episode's last step")
        obs, rewards, terminated, truncated, info = self._pool.step(np.asarray(action)[None])
        self._running = not (terminated[0] or truncated[0])
        outcomes = _values(info)
        self._show()
        return _first(obs), float(rewards[0]), bool(terminated[0]), bool(truncated[0]), outcomes

    def render(self) -> Any:
        return self._pool.render()[0] if self.render_mode == "rgb_array" else self._show()

    def _show(self) -> None:
        if self.render_mode == "human":
            self._pool.show()

    def compute_reward(
        self, achieved_goal: ArrayLike, desired_goal: ArrayLike, info: Any
    ) -> Floats:
        return self._pool.compute_reward(achieved_goal, desired_goal)

    def close(self) -> None:
        self._pool.close()


def _values(info: dict[str, Any]) -> dict[str, Any]:
    return {key: float(values[0]) for key, values in info.items() if key[0] != "_"}


def _first(obs: Observations) -> Observations:
    return {key: part[0] for key, part in obs.items()} if isinstance(obs, dict) else obs[0]
