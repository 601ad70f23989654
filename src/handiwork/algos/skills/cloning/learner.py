"""Behaviour cloning of a scene's skills: the loss, the update and the learner."""

from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from handiwork.algos.skills.cloning import demonstrations
from handiwork.algos.skills.cloning.frame_buffer import FrameBuffer
from handiwork.algos.skills.config import SkillsConfig
from handiwork.algos.skills.networks.skills import ClonedSkills, SkillNetwork
from handiwork.algos.skills.policy import SkillPolicy
from handiwork.algos.skills.vision.augmentation import Bytes
from handiwork.algos.skills.vision.preprocessing import arm_features
from handiwork.files import Arrays, Tree
from handiwork.learn.algorithm import Learner
from handiwork.learn.collector import Collector
from handiwork.learn.optimisers import descend, fresh_adam
from handiwork.learn.stored import from_stored, to_stored
from handiwork.policy.layers import Layers, initial_weights
from handiwork.sim.pool import Ints
from handiwork.sim.ur5.pool import UR5Pool

_VELOCITY_WEIGHT = 0.9
_MOMENT_RATE = 0.1  # of batch normalisation's running statistics
_VALIDATION_EVERY = 10  # rounds


class Batch(NamedTuple):
    frames: Any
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
    """It records first. The budget counts recorded steps, then those rendered to learn from."""

    def __init__(self, config: SkillsConfig, collector: Collector, seed: int) -> None:
        assert isinstance(collector.pool, UR5Pool) and config.input_type
        self._config, self._collector, self._pool = config, collector, collector.pool
        self._seed, self._rng = seed, np.random.default_rng([seed, 1])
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

    def iterate(self, progress: float) -> dict[str, float]:
        config = self._config
        if len(self._lengths) < config.episodes:
            self._record()
            return {"metrics/demonstrations": len(self._lengths)}
        (buffer := self._frame_buffer).render_round(self._rounds)
        self._rounds += 1
        rate, values = np.float32(config.learning_rate_at(progress)), []
        for _ in range(config.passes * config.round_batches):
            batch = self._batch(*buffer.sample(config.batch_size, self._rng))
            self._learned, value = update(self._network, self._learned, batch, rate)
            values.append(value)
        metrics = {"losses/cloning_loss": float(np.mean(jax.device_get(values)))}
        if self._rounds % _VALIDATION_EVERY == 1 and (held_out := buffer.held_out(self._rng)):
            value = _held_out_loss(self._network, self._learned["weights"], self._batch(*held_out))
            metrics["losses/held_out_loss"] = float(value)
        self._collector.env_steps += config.batch_size * config.round_batches
        return metrics

    def state(self) -> Tree:
        return {
            "learned": to_stored(self._learned),
            "steps": self._steps,
            "lengths": self._lengths,
            "velocities": self._velocities,
            "rounds": self._rounds,
            "random": dict(self._rng.bit_generator.state),
        }

    def restore(self, state: Tree) -> None:
        self._learned = from_stored(self._learned, state["learned"])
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

    @cached_property
    def _frame_buffer(self) -> FrameBuffer:
        return FrameBuffer(self._config, self._pool, self._steps, self._seed)

    def _batch(self, frames: Bytes, at: Ints) -> Batch:
        steps, (mean, std) = self._steps, self._velocities
        actions = steps["actions"][at]
        return Batch(
            frames,
            arm_features(steps["arms"][at]),
            steps["skills"][at].astype(np.int32),
            steps["late"][at],
            (actions[..., 0] > 0).astype(np.int32),
            (actions[..., 1:] - mean) / np.maximum(std, 1e-6),
        )
