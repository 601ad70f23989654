"""Teaching a policy to see. The eyes learn where things are, and DAgger runs on their guesses.

So the actor meets the errors that the eyes really make, and learns from far more steps than frames
could be afforded for. A frame is drawn once: to act on, and then to learn from.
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
_KEPT_SHARE = 0.5  # of the frames acted on; the next one is much the same


class CameraLearner(Learner):
    def __init__(
        self, config: CameraConfig, collector: Collector, seed: int, start: NetworkPolicy | None
    ) -> None:
        assert isinstance(collector.pool, ArmPool)
        self._config, self._pool = config, collector.pool
        self._dagger = DAgger(config, collector, seed, start, self._perceive)
        self._rng = rng = np.random.default_rng([seed, 2])
        self._starts, self._start_obs = self._all_starts()
        tasks, goals, pose_size = self._starts.shape
        task_ids, some = np.repeat(np.arange(tasks), 8), rng.integers(goals, size=8 * tasks)
        frames = self._draw(task_ids, self._starts[task_ids, some])
        obs = self._start_obs[task_ids, some]
        self._sight = estimator_update.initial_state(_SIZE, frames, obs, task_ids, rng)
        self._stains = jax.device_put(estimator_update.stains(_SIZE, rng))
        self._frame_buffer = FrameBuffer(config.album_size, pose_size, frames.shape[1:], self._draw)
        self._frame_buffer.add(frames, task_ids, self._starts[task_ids, some], obs)

    def policy(self) -> CameraPolicy:
        weights = jax.tree.map(np.array, self._sight.learned | self._sight.fixed)
        return CameraPolicy(self._dagger.policy(), CAMERA, weights)

    def iterate(self, progress: float) -> dict[str, float]:
        config, metrics = self._config, self._dagger.iterate(progress)
        draws = config.frames_per_step * config.rollout_steps * self._pool.num_envs
        warm = min(1.0, 0.05 + progress / 0.01)
        rate = np.float32(warm * config.eyes_rate_share * config.learning_rate_at(progress))
        errors = []
        for _ in range(math.ceil(draws / config.frame_batch_size)):
            batch = self._disturbed(*self._frame_buffer.sample(config.frame_batch_size, self._rng))
            jax.block_until_ready(self._sight)
            self._sight, distances = estimator_update.update(self._sight, self._stains, batch, rate)
            errors.append(distances)
        obj, goal = np.mean(jax.device_get(errors), axis=0).tolist()
        return metrics | {"losses/object_error": obj, "losses/goal_error": goal}

    def state(self) -> Tree:
        return {
            "dagger": self._dagger.state(),
            "estimator": to_stored(self._sight),
            "frames": self._frame_buffer.state(),
            "random": dict(self._rng.bit_generator.state),
        }

    def restore(self, state: Tree) -> None:
        self._dagger.restore(state["dagger"])
        self._sight = from_stored(self._sight, state["estimator"])
        self._frame_buffer.restore(state["frames"])
        self._rng.bit_generator.state = state["random"]

    def _perceive(self, obs: Floats, task_ids: Ints) -> Floats:
        rng, posed = self._rng, self._dressed(self._pool.poses(np.arange(len(obs))))
        frames = self._draw(task_ids, posed)
        batch = self._disturbed(frames, task_ids, obs)
        guesses = estimator_update.glance(
            self._sight.learned, self._sight.fixed, self._stains, batch
        )
        kept = rng.random(len(obs)) < _KEPT_SHARE
        self._frame_buffer.add(frames[kept], task_ids[kept], posed[kept], obs[kept])
        spliced = rng.random(len(obs)) < self._config.spliced_share
        self._splice(task_ids[spliced], posed[spliced], obs[spliced])
        return estimator.as_observations(obs[:, :HAND_SIZE], np.asarray(guesses))

    def _splice(self, task_ids: Ints, posed: Float32s, obs: Floats) -> None:
        """Show these arms over other starts. Otherwise the hand gives away where things are."""
        which = task_ids, self._rng.integers(self._starts.shape[1], size=len(obs))
        others, truths = self._dressed(self._starts[which]), self._start_obs[which]
        others[:, poses.ARM] = posed[:, poses.ARM]
        truths[:, :HAND_SIZE] = obs[:, :HAND_SIZE]
        self._frame_buffer.add(self._draw(task_ids, others), task_ids, others, truths)

    def _dressed(self, posed: NDArray[Any]) -> Float32s:
        """With other colours and light for each frame, unless the run varies them more itself."""
        posed, rng = posed.astype(np.float32), self._rng
        posed[:, COLOUR] = np.maximum(posed[:, COLOUR], 0.15 * rng.random(len(posed)) ** 2)
        posed[:, LIGHTING] *= rng.uniform(0.88, 1.12, len(posed))
        posed[:, KEY] = rng.integers(2**24, size=len(posed))
        return posed

    def _disturbed(self, frames: Any, task_ids: Ints, obs: NDArray[Any]) -> estimator_update.Batch:
        stains = self._rng.integers(len(self._stains), size=len(obs))
        gains = self._rng.uniform(0.97, 1.03, (len(obs), 3))
        return estimator_update.Batch(
            frames, obs.astype("f4"), task_ids, stains, gains.astype("f4")
        )

    def _draw(self, task_ids: Ints, posed: NDArray[Any]) -> NDArray[np.uint8]:
        frames = self._pool.draw(CAMERA, task_ids, posed.astype(np.float64))["rgb"]
        return estimator.patches(frames, *_SIZE)

    def _all_starts(self) -> tuple[Float32s, Floats]:
        """The pose and the observation for each task and goal."""
        spec = self._pool.settings
        options: dict[str, Any] = {"goal_seed": spec.goal_seed, "num_goals": spec.num_goals}
        count = min(spec.num_goals, 2000)
        with closing(
            make(spec.suite, count, goal_order="fixed", progress=False, **options)
        ) as pool:
            assert isinstance(pool, ArmPool)
            obs, shape = pool.reset()[0], (len(pool.tasks), count, -1)
            posed = pool.poses(np.arange(pool.num_envs)).astype(np.float32)
        return posed.reshape(shape), obs.reshape(shape)
