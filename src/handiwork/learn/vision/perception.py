"""Concurrent state estimation: a network learns positions from frames while an actor uses it.

So the actor meets the estimator's real errors, and learns from far more steps than frames could be
rendered for. A frame is rendered once: to act on, and then to learn from.
"""

import math
from contextlib import closing
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from handiwork.files import Tree
from handiwork.learn.stored import from_stored, to_stored
from handiwork.learn.vision.augmentation import Augmentation
from handiwork.learn.vision.estimator_update import Batch, initial_state, predict_augmented, update
from handiwork.learn.vision.frame_buffer import FrameBuffer
from handiwork.learn.vision.settings import Vision
from handiwork.policy.encoder import Float32s
from handiwork.policy.network import NetworkPolicy
from handiwork.policy.vision import estimator
from handiwork.policy.vision.camera import CameraPolicy, Estimator
from handiwork.sim.cameras import Camera
from handiwork.sim.factory import make
from handiwork.sim.metaworld import poses
from handiwork.sim.metaworld.arm_pool import ArmPool
from handiwork.sim.pool import Floats, Ints, Pool
from handiwork.sim.variation import COLOUR, KEY, LIGHTING
from handiwork.wire import HAND_SIZE

_KEPT_FRACTION = 0.5  # of frames that are a step apart, since the next one is much the same
_FIRST_FRAMES = 8  # of each task, for the estimator's means


class Perception:
    """Stands between a pool and an actor. Each environment is seen through one of the cameras."""

    def __init__(self, vision: Vision, pool: Pool, seed: int) -> None:
        assert isinstance(pool, ArmPool)
        self._vision, self._pool, self._rng = vision, pool, np.random.default_rng([seed, 2])
        starts, self._steps = _all_starts(pool), 0
        self._learners = [
            _EstimatorLearner(vision, camera, envs, pool, starts, self._rng)
            for camera, envs in zip(vision.cameras, vision.envs(pool.num_envs), strict=True)
        ]
        self._predicted = np.zeros((pool.num_envs, len(estimator.PREDICTED)))
        self._hands = np.zeros((pool.num_envs, HAND_SIZE))

    def estimate(self, obs: Floats, task_ids: Ints) -> Floats:
        """What the actor is given. Call it once before each action."""
        if self._steps % self._vision.frame_skip == 0:
            fresh = np.ones(len(obs), bool)
            for learner in self._learners:
                self._predicted[learner.envs] = learner.look(obs, task_ids)
        else:  # all look together, so an episode that began since has the truth until then
            fresh = self._pool.episode_steps == 0
            self._predicted[fresh] = obs[fresh][:, estimator.PREDICTED]
        self._hands[fresh], self._steps = obs[fresh, :HAND_SIZE], self._steps + 1
        return estimator.as_observations(obs[:, :HAND_SIZE], self._predicted, self._hands)

    def learn(self, actions: int, rate: float, progress: float) -> dict[str, float]:
        """After that many actions in each environment. ``rate`` is the actor's learning rate."""
        rate *= self._vision.rate_share * min(1.0, 0.05 + progress / 0.01)
        obj, goal = [learner.learn(actions, rate) for learner in self._learners][0]  # noqa: RUF015
        return {"losses/object_error": obj, "losses/goal_error": goal}

    def policy(self, actor: NetworkPolicy) -> CameraPolicy:
        estimators = tuple(learner.estimator() for learner in self._learners)
        return CameraPolicy(actor, estimators, self._vision.frame_skip)

    def state(self) -> Tree:
        first, *more = (learner.state() for learner in self._learners)
        held = {"steps": self._steps, "predicted": self._predicted, "hands": self._hands}
        own = {"random": dict(self._rng.bit_generator.state)}
        own |= {"held": held} if self._vision.frame_skip > 1 else {}
        return first | own | ({"second": more[0]} if more else {})

    def restore(self, state: Tree) -> None:
        for learner, own in zip(self._learners, (state, state.get("second")), strict=False):
            learner.restore(own)
        self._rng.bit_generator.state = state["random"]
        if self._vision.frame_skip > 1:
            held = state["held"]
            self._steps, self._predicted[:] = held["steps"], held["predicted"]
            self._hands[:] = held["hands"]


class _EstimatorLearner:
    def __init__(
        self,
        vision: Vision,
        camera: Camera,
        envs: Ints,
        pool: ArmPool,
        starts: tuple[Float32s, Floats],
        rng: np.random.Generator,
    ) -> None:
        self._vision, self._camera, self.envs, self._pool = vision, camera, envs, pool
        self._rng, (self._starts, self._start_obs) = rng, starts
        tasks, goals, pose_size = self._starts.shape
        task_ids = np.repeat(np.arange(tasks), _FIRST_FRAMES)
        which = task_ids, rng.integers(goals, size=len(task_ids))
        frames, obs = self._render(task_ids, self._starts[which]), self._start_obs[which]
        size = camera.window[2:]
        means = frames, obs[:, :HAND_SIZE], obs[:, estimator.PREDICTED], task_ids
        self._learned = initial_state(estimator.shapes(size, tasks), size, *means, rng)
        self._augmentation = Augmentation(size, rng)
        capacity = math.ceil(vision.capacity * len(envs) / pool.num_envs)
        self._buffer = FrameBuffer(capacity, pose_size, frames.shape[1:], self._render)
        self._buffer.add(frames, task_ids, self._starts[which], obs)

    def look(self, obs: Floats, task_ids: Ints) -> Any:
        """Predict for its environments, given all observations, and keep frames to learn from."""
        rng, obs, task_ids = self._rng, obs[self.envs], task_ids[self.envs]
        pose = self._randomised(self._pool.poses(self.envs))
        frames = self._render(task_ids, pose)
        batch = self._augmented(frames, task_ids, obs)
        predicted = predict_augmented(self._learned, self._augmentation.noise, batch)
        kept = rng.random(len(obs)) < _KEPT_FRACTION * self._vision.frame_skip
        self._buffer.add(frames[kept], task_ids[kept], pose[kept], obs[kept])
        spliced = rng.random(len(obs)) < self._vision.spliced_share
        self._splice(task_ids[spliced], pose[spliced], obs[spliced])
        return predicted

    def learn(self, actions: int, rate: float) -> list[float]:
        """Give the mean errors of the object and the goal, in metres."""
        vision, noise, errors = self._vision, self._augmentation.noise, []
        for _ in range(math.ceil(vision.replay_ratio * actions * len(self.envs) / vision.batch)):
            batch = self._augmented(*self._buffer.sample(vision.batch, self._rng))
            jax.block_until_ready(self._learned)
            self._learned, distances = update(self._learned, noise, batch, np.float32(rate))
            errors.append(distances)
        return np.mean(jax.device_get(errors), axis=0).tolist()

    def estimator(self) -> Estimator:
        weights = jax.tree.map(np.array, self._learned.learned | self._learned.fixed)
        return Estimator(self._camera, weights)

    def state(self) -> Tree:
        return {"estimator": to_stored(self._learned), "frames": self._buffer.state()}

    def restore(self, state: Any) -> None:
        self._learned = from_stored(self._learned, state["estimator"])
        self._buffer.restore(state["frames"])

    def _splice(self, task_ids: Ints, pose: Float32s, obs: Floats) -> None:
        """Add frames of these arms over other start states, lest the hand reveal the objects."""
        which = task_ids, self._rng.integers(self._starts.shape[1], size=len(obs))
        others, targets = self._randomised(self._starts[which]), self._start_obs[which]
        others[:, poses.ARM] = pose[:, poses.ARM]
        targets[:, :HAND_SIZE] = obs[:, :HAND_SIZE]
        self._buffer.add(self._render(task_ids, others), task_ids, others, targets)

    def _randomised(self, pose: NDArray[Any]) -> Float32s:
        """Domain randomization of each frame's colours and light, unless the run's is stronger."""
        pose, rng = pose.astype(np.float32), self._rng
        pose[:, COLOUR] = np.maximum(pose[:, COLOUR], 0.15 * rng.random(len(pose)) ** 2)
        pose[:, LIGHTING] *= rng.uniform(0.88, 1.12, len(pose))
        pose[:, KEY] = rng.integers(2**24, size=len(pose))
        return pose

    def _augmented(self, frames: Any, task_ids: Ints, obs: NDArray[Any]) -> Batch:
        jitter = self._augmentation.draw(len(obs), self._rng)
        return Batch(frames, obs.astype(np.float32), task_ids, jitter)

    def _render(self, task_ids: Ints, pose: NDArray[Any]) -> NDArray[np.uint8]:
        frames = self._pool.draw(self._camera, task_ids, pose.astype(np.float64))["rgb"]
        return estimator.patches(frames, *self._camera.window[2:])


def _all_starts(like: ArmPool) -> tuple[Float32s, Floats]:
    """The pose and the observation for each task and goal."""
    settings = like.settings
    goals: dict[str, Any] = {"goal_seed": settings.goal_seed, "num_goals": settings.num_goals}
    count = min(settings.num_goals, 2000)
    with closing(make(settings.suite, count, goal_order="fixed", progress=False, **goals)) as pool:
        assert isinstance(pool, ArmPool)
        obs, shape = pool.reset()[0], (len(pool.tasks), count, -1)
        pose = pool.poses(np.arange(pool.num_envs)).astype(np.float32)
    return pose.reshape(shape), obs.reshape(shape)
