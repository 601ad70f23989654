"""What the native and the stock pool share: the order of goals, randomization and cameras."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike, NDArray

from handiwork.errors import InputError
from handiwork.files import Arrays
from handiwork.sim import variation
from handiwork.sim.actions import Actions
from handiwork.sim.cameras import Camera, as_camera
from handiwork.sim.cameras.stock_frames import Shot
from handiwork.sim.metaworld import hindsight, varying
from handiwork.sim.metaworld.goals import goal_vectors
from handiwork.sim.metaworld.poses import TARGET, Kinematics
from handiwork.sim.metaworld.scenes import load_model
from handiwork.sim.metaworld.source import observation_size, read_source
from handiwork.sim.pool import INFO_KEYS, Floats, Ints, Observations, Pool
from handiwork.sim.spec import PoolSpec, View
from handiwork.sim.suites import GOAL, OBSERVATION_SIZE, Suite, find_task, is_own
from handiwork.sim.variation import COLUMNS, NEUTRAL, Draws

if TYPE_CHECKING:
    from handiwork.sim.cameras.camera_set import CameraSet
    from handiwork.sim.metaworld.window import Window

SUCCESS = INFO_KEYS.index("success")
_POSITIONS = np.array([[0, 1, 2], [4, 5, 6], [36, 37, 38]])  # the hand, the object and the goal


class ArmPool(Pool):
    def __init__(self, spec: PoolSpec, seed: int | None, view: View, threads: int) -> None:
        super().__init__(spec, seed, view, threads, _flat_spaces(spec.suite))
        self.camera = view.camera
        self.metadata["render_modes"], self.render_mode = ["rgb_array"], "rgb_array"
        self._draws = Draws(spec.vary, self.num_envs, self.sizes[1])
        self._goal_test = hindsight.goal_test_of(self.tasks[0]) if view.goal_dict else None
        self._cameras: CameraSet | None = None
        self._window: Window | None = None
        self._shown: tuple[Floats, Arrays] | None = None  # the last frames, and what they are of
        self._last_positions = np.zeros((self.num_envs, *_POSITIONS.shape))
        self._seen: list[tuple[Ints, Floats]] | None = None  # for the tasks' own metrics
        # Users' files are read once, so that a later edit changes nothing in this pool.
        self._sources = {task: read_source(spec.suite.source(task)) for task in self.tasks}
        resizable = (varying.resizable(load_model(source)) for source in self._sources.values())
        if "size" in variation.read_ranges("vary", spec.vary) and not any(resizable):
            raise InputError(
                f"vary: size needs a loose sphere, cylinder or box, as push-v3 has; "
                f"{spec.suite.name} has none"
            )
        if view.camera or view.goal_dict:
            self._set_observation_space(self._dict_space())

    @property
    def drawn(self) -> dict[str, Floats]:
        """The values that each environment's episode drew, by their names in ``vary``."""
        return {name: self._draws.values[:, column].copy() for name, column in COLUMNS.items()}

    def compute_reward(
        self, achieved_goal: ArrayLike, desired_goal: ArrayLike, info: Any = None
    ) -> Floats:
        """With ``goal_dict``: 1 where the task would count as solved, and 0 elsewhere."""
        if self._goal_test is None:
            raise InputError("compute_reward needs a pool made with goal_dict=True")
        return self._goal_test.reached(achieved_goal, desired_goal)

    def frames(self, camera: Camera | None = None, envs: ArrayLike | None = None) -> Arrays:
        """Each of the camera's channels, for all environments or for ``envs``."""
        self._check_started("frames()")
        chosen, camera = self._check_envs(envs), as_camera(camera or self.camera or Camera())
        starts = [shot.start for shot in self.shots(chosen)] if camera.mode == "stock" else ()
        return self.draw(camera, self._task_ids[chosen], self.poses(chosen), starts)

    def render(self) -> tuple[NDArray[np.uint8], ...]:
        """Each environment's RGB frame, from the pool's camera or else from ``Camera()``."""
        camera = replace(self.camera or Camera(), channels=("rgb",))
        if size := self._view.render_size:
            camera = replace(camera, size=size, crop=None, samples=1)
        return tuple(self.frames(camera)["rgb"])

    def show(self) -> None:
        self.window().show(self.poses(np.arange(1))[0])

    def window(self) -> "Window":
        """That of the first environment's task, which opens when it is first asked for."""
        from handiwork.sim.metaworld.window import Window

        source = self._sources[self.tasks[self._task_ids[0]]]
        if self._window and self._window.source != source:
            self._window.close()
        if not self._window or self._window.source != source:
            self._window = Window(source)
        return self._window

    def take_metrics(self) -> dict[str, float]:
        sources = enumerate(self._sources.values())
        own = {number: s.own for number, s in sources if s.own and s.own.metrics}
        seen, self._seen = self._seen, [] if own else None
        if not seen:
            return {}
        task_ids, obs = map(np.concatenate, zip(*seen, strict=True))
        return {
            f"{self.tasks[task_id]}_{name}": value
            for task_id, source in own.items()
            if task_id in task_ids
            for name, value in source.mean_metrics(obs[task_ids == task_id]).items()
        }

    def last_positions(self) -> Floats:
        return self._last_positions

    def draws(self) -> Floats | None:
        return self._draws.values.copy() if self._draws.active else None

    def draw(
        self, camera: Camera | None, task_ids: Ints, poses: Floats, starts: Sequence[Any] = ()
    ) -> Arrays:
        """For learners: the frames of any `poses` of these tasks. ``starts`` are as in `Shot`."""
        from handiwork.sim.cameras.camera_set import CameraSet

        camera = as_camera(camera or self.camera or Camera())
        self._cameras = self._cameras or CameraSet(list(self._sources.values()), self.threads)
        return self._cameras.draw(camera, task_ids, poses, self.hides_goal, starts)

    def segment_names(self, task: str | None = None) -> list[str]:
        """What each number in a task's ``segmentation`` stands for."""
        from handiwork.sim.cameras.segments import segments

        name = Path(task).name if task and is_own(task) else task and find_task(task)
        if (name or self.tasks[0]) not in self.tasks or (name is None and len(self.tasks) > 1):
            raise InputError(f"name one of this pool's tasks: {', '.join(self.tasks)}")
        return segments(load_model(self._sources[name or self.tasks[0]])).names

    def poses(self, envs: Ints) -> Floats:
        return np.hstack([self._draws.values[envs], self._rows_of(envs)])

    def shots(self, envs: Ints) -> list[Shot]:
        """What `StockFrames` draws these environments from, as they are now."""
        found = []
        for env, pose in zip(envs, self.poses(envs), strict=True):
            task = self.tasks[self._task_ids[env]]
            reset = self._steps[env] == 0 and self._goals[env] >= 0 and not self._draws.active
            start = self._vectors[task][self._goals[env]] if reset else None
            found.append(Shot(self.settings.suite.source(task), pose, self.hides_goal, start))
        return found

    @cached_property
    def _vectors(self) -> dict[str, Floats]:
        return goal_vectors(self.settings)

    def close_extras(self, **kwargs: Any) -> None:
        for part in self._cameras, self._window:
            if part:
                part.close()

    @abstractmethod
    def _rows_of(self, envs: Ints) -> Floats:
        """Padded with zeros to one length."""

    @abstractmethod
    def _simulate(self, actions: Actions) -> tuple[Floats, Floats]:
        """`_advance`, for the actions that have come through any delay."""

    def _advance(self, actions: Actions) -> tuple[Floats, Floats]:
        if (draws := self._draws).active:
            due = variation.delayed(draws.pending, draws.values, actions[:, None])
            obs, outcomes = self._simulate(due[:, 0])
            draws.pending[:] = np.hstack([draws.pending[:, 1:], actions[:, None]])
        else:
            obs, outcomes = self._simulate(actions)
        self._last_positions = obs.take(_POSITIONS, axis=1)
        if self._seen is not None:
            self._seen.append((self.task_ids, obs.copy()))
        return obs, outcomes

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

    def _shapes(self, saved: Arrays) -> dict[str, tuple[int, ...]]:
        """Drawn values come from any pool that has them, and otherwise become neutral."""
        drawn = {"drawn": self._draws.values.shape, "pending": self._draws.pending.shape}
        shapes = super()._shapes(saved) | drawn
        return {name: s for name, s in shapes.items() if "drawn" in saved or name not in drawn}

    def _load(self, arrays: Arrays) -> None:
        self._draws.active = "drawn" in arrays
        self._draws.values[:], self._draws.pending[:] = NEUTRAL, 0.0
        super()._load(arrays)

    def _measured(self) -> Floats:
        if self._draws.active and self._draws.values[:, variation.NOISE].any():
            return variation.with_noise(self._obs, self._draws.values, self._steps)
        return super()._measured()

    def observations(self) -> Observations:
        obs = super().observations()
        if not (self.camera or self._goal_test):
            return obs
        parts = {"observation": obs}
        if self._goal_test:
            parts = {
                "observation": np.delete(obs, GOAL, axis=1),
                **self._goal_points(self._goal_test),
            }
        return parts | (self._current_frames() if self.camera else {})

    def _current_frames(self) -> Arrays:
        """Only environments that have changed are drawn, as some do twice in a step that resets."""
        assert self.camera
        scenes = np.column_stack([self._task_ids, self.poses(np.arange(self.num_envs))])
        known, frames = self._shown or (np.nan, self.camera.blank(self.num_envs))
        changed = np.flatnonzero((scenes != known).any(axis=1))
        for channel, drawn in self.frames(envs=changed).items():
            frames[channel][changed] = drawn
        self._shown = scenes, frames
        return {channel: array.copy() for channel, array in frames.items()}

    def _goal_points(self, test: hindsight.GoalTest) -> Arrays:
        poses = self.poses(np.arange(self.num_envs))
        achieved, desired = self._obs[:, 4:7] + test.offset, poses[:, TARGET].copy()
        if test.height is not None:
            desired[:, 2] = test.height
        for point, pose in zip(achieved, poses if test.sites else (), strict=False):
            self._kinematics.set_pose(pose)
            point[:] = np.mean(
                [self._kinematics.data.site(name).xpos for name in test.sites], axis=0
            )
        return {"achieved_goal": achieved, "desired_goal": desired}

    @cached_property
    def _kinematics(self) -> Kinematics:
        return Kinematics(load_model(self._sources[self.tasks[0]]))

    def _dict_space(self) -> spaces.Dict:
        flat: Any = self.single_observation_space
        parts = {"observation": flat}
        if self._goal_test:
            low, high = np.delete(flat.low, GOAL), np.delete(flat.high, GOAL)
            parts["observation"] = spaces.Box(low, high, dtype=np.float64)
            for name in "achieved_goal", "desired_goal":
                parts[name] = spaces.Box(-np.inf, np.inf, (3,), np.float64)
        return spaces.Dict(parts | (self.camera.spaces() if self.camera else {}))


def _flat_spaces(suite: Suite) -> tuple[spaces.Box, spaces.Box]:
    # Hand and gripper have the stock bounds. Goals get none: the stock ones exclude real goals.
    low = [-0.525, 0.348, -0.0525, -1.0] + [-np.inf] * 14
    high = [0.525, 1.025, 0.7, 1.0] + [np.inf] * 14
    rest = 3 + observation_size(suite) - OBSERVATION_SIZE
    bounds = np.array(low * 2 + [-np.inf] * rest), np.array(high * 2 + [np.inf] * rest)
    actions = spaces.Box(-1.0, 1.0, (suite.arm.action_size,), np.float32)
    return spaces.Box(*bounds, dtype=np.float64), actions
