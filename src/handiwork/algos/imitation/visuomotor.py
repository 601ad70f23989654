"""Behaviour cloning from frames, with action chunks (Zhao et al., arXiv 2304.13705).

It learns from what a vision-language-action model does: frames, the hand's state, the task and the
actions. It takes no step in the simulator.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from handiwork.algos.imitation import backbone
from handiwork.algos.imitation.config import BCConfig
from handiwork.algos.imitation.filmed import Examples, FilmedSteps
from handiwork.algos.imitation.policy import Network, VisuomotorPolicy
from handiwork.errors import InputError
from handiwork.files import Arrays, Tree
from handiwork.learn.algorithm import Learner
from handiwork.learn.collector import Collector
from handiwork.learn.optimisers import descend
from handiwork.learn.stored import from_stored, to_stored
from handiwork.learn.vision.augmentation import Augmentation, augmented, shifted
from handiwork.learn.vision.estimator_update import State, initial_state
from handiwork.policy.layers import Layers
from handiwork.policy.vision import estimator

_ROUND_UPDATES = 50
_FIRST_FRAMES = 512  # for the mean frame
_WAYPOINT_WEIGHT = 0.3
_HAND_NOISE = np.array([0.003, 0.003, 0.003, 0.02], np.float32)  # so that it learns no time step


def loss(
    network: Network, delta: float, weights: Arrays, batch: Examples, key: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Also give the part of it that is about actions."""
    tasks = jax.nn.one_hot(batch.task_ids, network.tasks)
    context, waypoints = network.context(jnp, weights, batch.frames, batch.hands, tasks)
    chunks = batch.chunks[:, None]
    if network.head == "flow":
        first, second = jax.random.split(key)
        noise = jax.random.normal(first, chunks.shape)
        time = jax.random.uniform(second, (len(chunks), 1, 1))
        velocities = network.output(jnp, weights, context, noise + time * (chunks - noise), time)
        cloning = ((velocities - (chunks - noise)) ** 2).mean()
    else:
        outputs = network.output(jnp, weights, context)
        past = (jnp.abs(chunks) >= 1.0) & (outputs * chunks > 1.0)  # actions are clipped
        cloning = (
            optax.huber_loss(jnp.where(past, 0.0, outputs - chunks), delta=delta).mean() / delta
        )
    misses = jnp.sqrt(((waypoints - batch.waypoints) / estimator.OUTPUT_SCALE) ** 2 + 4e-4)
    return cloning + _WAYPOINT_WEIGHT * misses.sum(axis=1).mean() / 3, cloning


@partial(jax.jit, static_argnums=(0, 1))
def update(
    network: Network, delta: float, state: State, batch: Examples, noise: Any, seed: Any, rate: Any
) -> tuple[State, jax.Array]:
    """``noise`` is what `augmented` takes beside patches, or None for a backbone's features."""
    frames = augmented(batch.frames, *noise) if noise else batch.frames.astype(jnp.float32)

    def of(learned: Arrays) -> tuple[jax.Array, jax.Array]:
        weights, key = learned | state.fixed, jax.random.key(seed)
        return loss(network, delta, weights, batch._replace(frames=frames), key)

    gradients, cloning = jax.grad(of, has_aux=True)(state.learned)
    stepped = descend(state.learned, state.optimiser, gradients, rate, b2=0.99, max_norm=1.0)
    return State(*stepped, state.fixed), cloning


class VisuomotorBC(Learner):
    def __init__(self, config: BCConfig, collector: Collector, seed: int) -> None:
        assert config.chunk_size and config.head
        self._config, self._collector, pool = config, collector, collector.pool
        self._rng = rng = np.random.default_rng([seed, 1])
        episodes = config.episodes(pool)
        lengths = [episode.steps_until(config.steps_after_success) for episode in episodes]
        frames, self._camera = config.frames(episodes)
        self._backbone = backbone.load(config.backbone) if config.backbone else {}
        window, sizes = self._camera.window[2:], (config.chunk_size, pool.sizes[1])
        own = len(pool.tasks), config.widths, *sizes, config.head, bool(self._backbone)
        self._network, self._augmentation = Network(window, *own), Augmentation(window, rng)
        self._steps = steps = FilmedSteps(episodes, lengths, pool, config.chunk_size)
        steps.decode(frames, self._camera, self._features if self._backbone else lambda same: same)
        some = self._inputs(steps.sample(_FIRST_FRAMES, rng).frames)
        means = some, steps.hands, steps.waypoints, steps.task_ids
        self._learned = initial_state(self._network.shapes(), window, *means, rng)

    def policy(self) -> VisuomotorPolicy:
        pool = self._collector.pool
        weights = jax.tree.map(np.array, self._learned.learned | self._learned.fixed)
        network = self._camera, self._network, weights, self._backbone
        return VisuomotorPolicy(pool.tasks, *network, pool.hides_goal)

    def iterate(self, progress: float) -> dict[str, float]:
        config, rng, losses = self._config, self._rng, []
        rate = np.float32(min(1.0, 0.1 + progress / 0.01) * config.learning_rate_at(progress))
        for _ in range(_ROUND_UPDATES):
            batch, noise = self._steps.sample(config.batch, rng), None
            if not self._backbone:
                noise = self._augmentation.noise, self._augmentation.draw(config.batch, rng)
                batch = batch._replace(frames=shifted(batch.frames, config.random_shift, rng))
            hands = batch.hands + _HAND_NOISE * rng.standard_normal(batch.hands.shape, np.float32)
            batch = batch._replace(frames=self._inputs(batch.frames), hands=hands)
            fixed, seed = (self._network, config.huber_delta), np.int32(rng.integers(2**31))
            jax.block_until_ready(self._learned)
            self._learned, value = update(*fixed, self._learned, batch, noise, seed, rate)
            losses.append(value)
        self._collector.count(_ROUND_UPDATES * config.batch)
        return {"losses/cloning_loss": float(np.mean(jax.device_get(losses)))}

    def state(self) -> Tree:
        random = dict(self._rng.bit_generator.state)
        return {"student": to_stored(self._learned), "random": random, "demos": self._steps.digest}

    def restore(self, state: Tree) -> None:
        if state["demos"] != self._steps.digest:
            raise InputError(
                f"cannot resume: {self._config.demos} does not hold the episodes that this run "
                "began with"
            )
        self._learned = from_stored(self._learned, state["student"])
        self._rng.bit_generator.state = state["random"]

    def _inputs(self, stored: Any) -> Any:
        return stored if self._backbone else estimator.patches(stored, *self._network.window)

    def _features(self, windows: Any) -> Any:
        """The backbone is far slower than learning, so it sees each frame once, as it is."""
        frames = windows.astype(np.float32)
        return backbone.features(Layers(np, self._backbone), frames).astype(np.float16)
