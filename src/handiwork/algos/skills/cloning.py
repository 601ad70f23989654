"""Cloning a scene's skills into one network.

Demonstrations keep poses and no frames. Those are drawn as they are needed, so that many views
of many episodes take little memory.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax.serialization import from_state_dict, to_state_dict

from handiwork.algos.interface import Learner
from handiwork.algos.skills import demonstrations
from handiwork.algos.skills.config import SkillsConfig
from handiwork.files import Arrays, Tree
from handiwork.learn.optimisers import descend, fresh_adam
from handiwork.learn.rollouts import Collector
from handiwork.learn.skills.backbones import SkillNetwork
from handiwork.learn.skills.layers import Layers, initial_weights
from handiwork.learn.skills.lens import arm_features
from handiwork.policy.hierarchy.parts import ClonedSkills
from handiwork.policy.hierarchy.policy import SkillPolicy
from handiwork.sim.pool import Ints
from handiwork.sim.ur5.pool import UR5Pool

_VELOCITY_WEIGHT = 0.9
_MOMENT_RATE = 0.1
_CLIP_STEPS = 8  # in a row, which share frames
_CLIPS_AT_ONCE = 16  # small enough for the processor's cache
_VALIDATION_EVERY = 10  # rounds
_ANY_VIEW = 2**31


class Batch(NamedTuple):
    percepts: Any
    arms: Any
    skills: Any
    late: Any
    opens: Any  # (n, horizons)
    velocities: Any  # (n, horizons, 6), standardised


def loss(network: SkillNetwork, weights: Any, batch: Batch, moments: Any = None) -> jax.Array:
    outputs = network.outputs(Layers(jnp, weights, moments), *batch[:4])
    moving = ((outputs[..., 2:] - batch.velocities) ** 2).mean(axis=-1)
    gripping = optax.softmax_cross_entropy_with_integer_labels(outputs[..., :2], batch.opens)
    return (_VELOCITY_WEIGHT * moving + (1 - _VELOCITY_WEIGHT) * gripping).sum(axis=1).mean()


_held_out_loss = jax.jit(loss, static_argnums=0)


@partial(jax.jit, static_argnums=0, donate_argnums=1)
def update(network: SkillNetwork, learned: Any, batch: Batch, rate: Any) -> tuple[Any, jax.Array]:
    def with_moments(weights: Any) -> tuple[jax.Array, Any]:
        moments: dict[str, Any] = {}
        return loss(network, weights, batch, moments), moments

    (value, moments), gradients = jax.value_and_grad(with_moments, has_aux=True)(learned["weights"])
    weights, adam = descend(learned["weights"], learned["adam"], gradients, rate)
    weights |= {n: weights[n] + _MOMENT_RATE * (new - weights[n]) for n, new in moments.items()}
    return {"weights": weights, "adam": adam}, value


class Cloning(Learner):
    """It records first. The budget counts recorded steps, then those drawn to learn from."""

    def __init__(self, config: SkillsConfig, collector: Collector, seed: int) -> None:
        assert isinstance(collector.pool, UR5Pool) and config.input_type
        self._config, self._collector, self._pool = config, collector, collector.pool
        self._rng = np.random.default_rng([seed, 1])
        self._network = SkillNetwork(
            *(config.backbone, config.architecture, config.input_type, config.widths, config.stack),
            *(len(self._pool.scene.skills), len(config.horizons)),
        )
        weights = initial_weights(self._network.shapes(), self._rng, gain=2**0.5)
        self._learned = {"weights": weights, "adam": fresh_adam(weights)}
        self._steps: Arrays = {}  # of all demonstrations, end to end
        self._lengths: list[int] = []
        self._velocities = np.zeros((2, 6), np.float32)
        self._rounds = 0

    def policy(self) -> SkillPolicy:
        weights = {name: np.array(array) for name, array in self._learned["weights"].items()}
        skills = ClonedSkills(self._network, weights, self._velocities)
        return SkillPolicy(self._pool.tasks[0], None, skills, self._pool.scene.timescales)

    def iterate(self, done: float) -> dict[str, float]:
        config = self._config
        if len(self._lengths) < config.episodes:
            self._record()
            return {"metrics/demonstrations": len(self._lengths)}
        # The last episodes are held out.
        edge = sum(
            self._lengths[: config.episodes - int(config.episodes * config.validation_share)]
        )
        count = config.batch_size * config.round_batches
        batch_of, rate = self._draw(0, edge, count), np.float32(config.learning_rate_at(done))
        values = []
        for _ in range(config.passes):
            for chosen in self._rng.permutation(count).reshape(config.round_batches, -1):
                self._learned, value = update(self._network, self._learned, batch_of(chosen), rate)
                values.append(value)
        metrics = {"losses/cloning_loss": float(np.mean(jax.device_get(values)))}
        if edge < sum(self._lengths) and not self._rounds % _VALIDATION_EVERY:
            batch = self._draw(edge, sum(self._lengths), config.batch_size)(
                slice(config.batch_size)
            )
            value = _held_out_loss(self._network, self._learned["weights"], batch)
            metrics["losses/held_out_loss"] = float(value)
        self._rounds += 1
        self._collector.env_steps += count
        return metrics

    def state(self) -> Tree:
        return {
            "learned": to_state_dict(jax.tree.map(np.array, self._learned)),
            "steps": self._steps,
            "lengths": self._lengths,
            "velocities": self._velocities,
            "rounds": self._rounds,
            "random": dict(self._rng.bit_generator.state),
        }

    def restore(self, state: Tree) -> None:
        self._learned = from_state_dict(self._learned, state["learned"])
        self._steps, self._lengths = state["steps"], state["lengths"]
        self._velocities, self._rounds = state["velocities"], state["rounds"]
        self._rng.bit_generator.state = state["random"]

    def _record(self) -> None:
        config = self._config
        count = min(self._pool.num_envs, config.episodes - len(self._lengths))
        episodes = demonstrations.record(config, self._pool, count, self._rng)
        for episode in episodes:
            self._lengths.append(length := len(episode["skills"]))
            self._collector.env_steps += length
            episode["actions"] = demonstrations.targets(config, episode)
            episode["age"] = np.arange(length, dtype=np.int32)
        parts = [self._steps, *episodes] if self._steps else episodes
        self._steps = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        moves = self._steps["actions"][:, 0, 1:]
        self._velocities = np.array([moves.mean(axis=0), moves.std(axis=0)])

    def _draw(self, first: int, end: int, count: int) -> Any:
        """Draw at least ``count`` of those steps. Return what makes a `Batch` of some of them."""
        config, steps, rng, lens = self._config, self._steps, self._rng, self._network.lens
        clips, length = -(-count // _CLIP_STEPS), _CLIP_STEPS + config.stack - 1
        # A clip may run on into the next episode, so that every step is drawn as often.
        offsets = rng.integers(end - first, size=(clips, 1)) + np.arange(length)
        shown = first + offsets % (end - first)
        views = np.repeat(rng.integers(config.views or _ANY_VIEW, size=(clips, 1)), length, axis=1)
        camera, parts = lens.camera(config.augmentation), []
        for start in range(0, clips, _CLIPS_AT_ONCE):
            at, view = (array[start : start + _CLIPS_AT_ONCE].ravel() for array in (shown, views))
            rows = {name: steps[name][at] for name in ("qpos", "scales", "seed")}
            frames = self._pool.draw(camera, rows, view)
            parts.append(lens.take(frames, steps["arms"][at], config.augmentation, rng, length))
        percepts, shown = np.concatenate(parts), shown.ravel()
        newest = np.arange(len(shown)).reshape(clips, length)[:, config.stack - 1 :].ravel()
        mean, std = self._velocities

        def batch_of(chosen: Ints) -> Batch:
            at = shown[newest[chosen]]
            back = np.minimum(np.arange(config.stack)[::-1], steps["age"][at, None])
            actions = steps["actions"][at]
            return Batch(
                percepts[newest[chosen, None] - back],
                arm_features(steps["arms"][at]),
                steps["skills"][at].astype(np.int32),
                steps["late"][at],
                (actions[..., 0] > 0).astype(np.int32),
                (actions[..., 1:] - mean) / np.maximum(std, 1e-6),
            )

        return batch_of
