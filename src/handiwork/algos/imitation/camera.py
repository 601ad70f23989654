"""DAgger from camera images. A state estimator learns positions, and the actor uses its estimates.

So the actor meets the estimator's real errors, and learns from far more steps than frames could be
rendered for. A frame is rendered once: to act on, and then to learn from.
"""

import math
from contextlib import closing
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from handiwork.algos.imitation import estimator, estimator_update
from handiwork.algos.imitation.config import CameraConfig
from handiwork.algos.imitation.dagger import DAgger
from handiwork.algos.imitation.estimator_update import Batch, predict_augmented, update
from handiwork.algos.imitation.frame_buffer import FrameBuffer
from handiwork.algos.imitation.policy import CameraPolicy
from handiwork.files import Tree
from handiwork.learn.algorithm import Learner
from handiwork.learn.collector import Collector
from handiwork.learn.stored import from_stored, to_stored
from handiwork.policy.encoder import Float32s
from handiwork.policy.network import NetworkPolicy
from handiwork.sim.cameras import Camera
from handiwork.sim.factory import make
from handiwork.sim.metaworld import poses
from handiwork.sim.metaworld.arm_pool import ArmPool
from handiwork.sim.pool import Floats, Ints
from handiwork.sim.variation import COLOUR, KEY, LIGHTING
from handiwork.wire import HAND_SIZE

# The part of a V2 evaluator's frame that shows the table's middle, at a third of its size.
CAMERA = Camera("corner", 160, samples=3, crop=(48, 36, 72, 88), shadows=True)
_SIZE = CAMERA.window[2:]
_KEPT_FRACTION = 0.5  # of the frames acted on; the next one is much the same


class CameraLearner(Learner):
    def __init__(
        self, config: CameraConfig, collector: Collector, seed: int, start: NetworkPolicy | None
    ) -> None:
        assert isinstance(collector.pool, ArmPool)
        self._config, self._pool = config, collector.pool
        self._dagger = DAgger(config, collector, seed, start, self._estimate)
        self._rng = rng = np.random.default_rng([seed, 2])
        self._starts, self._start_obs = self._all_starts()
        tasks, goals, pose_size = self._starts.shape
        task_ids, some = np.repeat(np.arange(tasks), 8), rng.integers(goals, size=8 * tasks)
        frames = self._render(task_ids, self._starts[task_ids, some])
        obs = self._start_obs[task_ids, some]
        self._estimator = estimator_update.initial_state(_SIZE, frames, obs, task_ids, rng)
        self._noise = jax.device_put(estimator_update.noise_patterns(_SIZE, rng))
        self._frame_buffer = FrameBuffer(
            config.album_size, pose_size, frames.shape[1:], self._render
        )
        self._frame_buffer.add(frames, task_ids, self._starts[task_ids, some], obs)

    def policy(self) -> CameraPolicy:
        weights = jax.tree.map(np.array, self._estimator.learned | self._estimator.fixed)
        return CameraPolicy(self._dagger.policy(), CAMERA, weights)

    def iterate(self, progress: float) -> dict[str, float]:
        config, metrics = self._config, self._dagger.iterate(progress)
        draws = config.frames_per_step * config.rollout_steps * self._pool.num_envs
        warmup = min(1.0, 0.05 + progress / 0.01)
        rate = np.float32(warmup * config.eyes_rate_share * config.learning_rate_at(progress))
        errors = []
        for _ in range(math.ceil(draws / config.frame_batch_size)):
            batch = self._augmented(*self._frame_buffer.sample(config.frame_batch_size, self._rng))
            jax.block_until_ready(self._estimator)
            self._estimator, distances = update(self._estimator, self._noise, batch, rate)
            errors.append(distances)
        obj, goal = np.mean(jax.device_get(errors), axis=0).tolist()
        return metrics | {"losses/object_error": obj, "losses/goal_error": goal}

    def state(self) -> Tree:
        return {
            "dagger": self._dagger.state(),
            "estimator": to_stored(self._estimator),
            "frames": self._frame_buffer.state(),
            "random": dict(self._rng.bit_generator.state),
        }

    def restore(self, state: Tree) -> None:
        self._dagger.restore(state["dagger"])
        self._estimator = from_stored(self._estimator, state["estimator"])
        self._frame_buffer.restore(state["frames"])
        self._rng.bit_generator.state = state["random"]

    def _estimate(self, obs: Floats, task_ids: Ints) -> Floats:
        rng, pose = self._rng, self._randomised(self._pool.poses(np.arange(len(obs))))
        frames = self._render(task_ids, pose)
        batch = self._augmented(frames, task_ids, obs)
        predicted = predict_augmented(self._estimator, self._noise, batch)
        kept = rng.random(len(obs)) < _KEPT_FRACTION
        self._frame_buffer.add(frames[kept], task_ids[kept], pose[kept], obs[kept])
        spliced = rng.random(len(obs)) < self._config.spliced_share
        self._splice(task_ids[spliced], pose[spliced], obs[spliced])
        return estimator.as_observations(obs[:, :HAND_SIZE], np.asarray(predicted))

    def _splice(self, task_ids: Ints, pose: Float32s, obs: Floats) -> None:
        """Add frames of these arms over other start states, lest the hand reveal the objects."""
        which = task_ids, self._rng.integers(self._starts.shape[1], size=len(obs))
        others, targets = self._randomised(self._starts[which]), self._start_obs[which]
        others[:, poses.ARM] = pose[:, poses.ARM]
        targets[:, :HAND_SIZE] = obs[:, :HAND_SIZE]
        self._frame_buffer.add(self._render(task_ids, others), task_ids, others, targets)

    def _randomised(self, pose: NDArray[Any]) -> Float32s:
        """Domain randomization of each frame's colours and light, unless the run's is stronger."""
        pose, rng = pose.astype(np.float32), self._rng
        pose[:, COLOUR] = np.maximum(pose[:, COLOUR], 0.15 * rng.random(len(pose)) ** 2)
        pose[:, LIGHTING] *= rng.uniform(0.88, 1.12, len(pose))
        pose[:, KEY] = rng.integers(2**24, size=len(pose))
        return pose

    def _augmented(self, frames: Any, task_ids: Ints, obs: NDArray[Any]) -> Batch:
        patterns = self._rng.integers(len(self._noise), size=len(obs))
        gains = self._rng.uniform(0.97, 1.03, (len(obs), 3)).astype(np.float32)
        return Batch(frames, obs.astype(np.float32), task_ids, patterns, gains)

    def _render(self, task_ids: Ints, pose: NDArray[Any]) -> NDArray[np.uint8]:
        frames = self._pool.draw(CAMERA, task_ids, pose.astype(np.float64))["rgb"]
        return estimator.patches(frames, *_SIZE)

    def _all_starts(self) -> tuple[Float32s, Floats]:
        """The pose and the observation for each task and goal."""
        settings = self._pool.settings
        goals: dict[str, Any] = {"goal_seed": settings.goal_seed, "num_goals": settings.num_goals}
        count = min(settings.num_goals, 2000)
        pool = make(settings.suite, count, goal_order="fixed", progress=False, **goals)
        with closing(pool):
            assert isinstance(pool, ArmPool)
            obs, shape = pool.reset()[0], (len(pool.tasks), count, -1)
            pose = pool.poses(np.arange(pool.num_envs)).astype(np.float32)
        return pose.reshape(shape), obs.reshape(shape)
