"""What the native and the stock pool share: orders of goals, varied episodes, and pictures."""

from abc import abstractmethod
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from handiwork.errors import InputError
from handiwork.files import Arrays
from handiwork.sim import variation
from handiwork.sim.actions import Actions
from handiwork.sim.cameras import Camera, as_camera
from handiwork.sim.metaworld import hindsight, varying
from handiwork.sim.metaworld.own.definition import read_source
from handiwork.sim.metaworld.poses import TARGET, Poser
from handiwork.sim.metaworld.scenes import load_model
from handiwork.sim.pool import INFO_KEYS, Floats, Ints, Observations, Pool
from handiwork.sim.spec import PoolSpec, View
from handiwork.sim.suites import find_task, is_own
from handiwork.sim.variation import KNOBS, NEUTRAL, Draws

if TYPE_CHECKING:
    from handiwork.sim.cameras.rig import Rig

SUCCESS = INFO_KEYS.index("success")
_GOAL = slice(36, 39)


class ArmPool(Pool):
    def __init__(self, spec: PoolSpec, seed: int | None, view: View, threads: int) -> None:
        super().__init__(spec, seed, view.one_hot)
        self.hides_goal, self.camera = view.hide_goal, view.camera
        self.threads = threads
        self.metadata["render_modes"], self.render_mode = ["rgb_array"], "rgb_array"
        self._draws = Draws(spec.vary, self.num_envs)
        self._aim = hindsight.aim_of(self.tasks[0]) if view.goal_dict else None
        self._rig: Rig | None = None
        # Users' files are read once, so that a later edit changes nothing in this pool.
        self._sources = {task: read_source(spec.suite.source(task)) for task in self.tasks}
        models = map(load_model, self._sources.values())
        if "size" in variation.read_ranges("vary", spec.vary) and not any(
            map(varying.resizable, models)
        ):
            raise InputError(
                f"vary: size needs a loose sphere, cylinder or box, as push-v3 has; "
                f"{spec.suite.name} has none"
            )
        if view.camera or view.goal_dict:
            self.single_observation_space = self._dict_space()
            self.observation_space = batch_space(self.single_observation_space, self.num_envs)

    @property
    def drawn(self) -> dict[str, Floats]:
        """The values that each environment's episode drew, by their names in ``vary``."""
        return dict(zip(KNOBS, self._draws.values.T.copy(), strict=False))

    def compute_reward(
        self, achieved_goal: ArrayLike, desired_goal: ArrayLike, info: Any = None
    ) -> Floats:
        """With ``goal_dict``: 1 where the task would count as solved, and 0 elsewhere."""
        if self._aim is None:
            raise InputError("compute_reward needs a pool made with goal_dict=True")
        return self._aim.reached(achieved_goal, desired_goal)

    def frames(self, camera: Camera | None = None, envs: ArrayLike | None = None) -> Arrays:
        self._check_open()
        self._check_started("frames()")
        chosen = np.arange(self.num_envs) if envs is None else self._check_envs(envs)
        return self.draw(camera, self._task_ids[chosen], self.poses(chosen))

    def render(self) -> tuple[NDArray[np.uint8], ...]:
        """Each environment's RGB frame, from the pool's camera or else from ``Camera()``."""
        return tuple(self.frames(replace(self.camera or Camera(), channels=("rgb",)))["rgb"])

    def draw(self, camera: Camera | None, task_ids: Ints, posed: Floats) -> Arrays:
        """For learners: the frames of any `poses` of these tasks."""
        from handiwork.sim.cameras.rig import Rig

        camera = as_camera(camera or self.camera or Camera())
        self._rig = self._rig or Rig(list(self._sources.values()), self.threads)
        return self._rig.draw(camera, task_ids, posed, self.hides_goal)

    def segment_names(self, task: str | None = None) -> list[str]:
        """What each number in a task's ``segmentation`` stands for."""
        from handiwork.sim.cameras.segments import segments

        name = Path(task).name if task and is_own(task) else task and find_task(task)
        if (name or self.tasks[0]) not in self.tasks or (name is None and len(self.tasks) > 1):
            raise InputError(f"name one of this pool's tasks: {', '.join(self.tasks)}")
        return segments(load_model(self._sources[name or self.tasks[0]])).names

    def poses(self, envs: Ints) -> Floats:
        return np.hstack([self._draws.values[envs], self._rows_of(envs)])

    def close_extras(self, **kwargs: Any) -> None:
        if self._rig:
            self._rig.close()

    @abstractmethod
    def _rows_of(self, envs: Ints) -> Floats:
        """Padded with zeros to one length."""

    @abstractmethod
    def _simulate(self, actions: Actions) -> tuple[Floats, Floats]:
        """`_advance`, for the actions that have come through any delay."""

    def _advance(self, actions: Actions) -> tuple[Floats, Floats]:
        if not (draws := self._draws).active:
            return self._simulate(actions)
        due = variation.delayed(draws.pending, draws.values, actions[:, None])
        result = self._simulate(due[:, 0])
        draws.pending[:] = np.hstack([draws.pending[:, 1:], actions[:, None]])
        return result

    def _rewards(self, outcomes: Floats) -> Floats:
        return outcomes[..., SUCCESS if self.settings.sparse_reward else 0].copy()

    def _endings(self, outcomes: Floats) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        solved = self.settings.end_on_success & (outcomes[:, SUCCESS] > 0)
        return solved, np.zeros(self.num_envs, bool)

    def _next_goals(self, envs: Ints) -> Ints:
        if (order := self.settings.goal_order) == "resample":
            return super()._next_goals(envs)
        last, places = self._goals[envs], envs % self.settings.envs_per_task
        return np.where(last < 0, places, last + (order == "cycle")) % self.num_goals

    def _begin_episodes(self, envs: Ints, goals: Ints | None, draws: Ints | None = None) -> None:
        self._draws.begin(envs, draws, self.np_random)
        super()._begin_episodes(envs, goals)

    def _state(self) -> Arrays:
        return super()._state() | self._draws.state()

    def _load(self, arrays: Arrays) -> None:
        self._draws.active = "drawn" in arrays
        self._draws.values[:], self._draws.pending[:] = NEUTRAL, 0.0
        super()._load(arrays)

    def _sensed(self) -> Floats:
        if self._draws.active and self._draws.values[:, variation.NOISE].any():
            return variation.with_noise(self._obs, self._draws.values, self._steps)
        return super()._sensed()

    def observations(self) -> Observations:
        obs = super().observations()
        if not (self.camera or self._aim):
            return obs
        parts = {"observation": obs}
        if self._aim:
            parts = {"observation": np.delete(obs, _GOAL, axis=1), **self._goal_points(self._aim)}
        return parts | (self.frames() if self.camera else {})

    def _goal_points(self, aim: hindsight.Aim) -> Arrays:
        posed = self.poses(np.arange(self.num_envs))
        achieved, desired = self._obs[:, 4:7] + aim.offset, posed[:, TARGET].copy()
        if aim.height is not None:
            desired[:, 2] = aim.height
        for point, pose in zip(achieved, posed if aim.sites else (), strict=False):
            self._poser.take(pose)
            point[:] = np.mean([self._poser.data.site(name).xpos for name in aim.sites], axis=0)
        return {"achieved_goal": achieved, "desired_goal": desired}

    @cached_property
    def _poser(self) -> Poser:
        return Poser(load_model(self.tasks[0]))

    def _dict_space(self) -> spaces.Dict:
        flat: Any = self.single_observation_space
        parts = {"observation": flat}
        if self._aim:
            low, high = np.delete(flat.low, _GOAL), np.delete(flat.high, _GOAL)
            parts["observation"] = spaces.Box(low, high, dtype=np.float64)
            for name in "achieved_goal", "desired_goal":
                parts[name] = spaces.Box(-np.inf, np.inf, (3,), np.float64)
        return spaces.Dict(parts | (self.camera.spaces() if self.camera else {}))
