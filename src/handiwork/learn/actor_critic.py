"""What SAC and TD3 share: their batches, their Q networks, and the object that holds the state."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from handiwork.files import Tree
from handiwork.learn.explorer import Anchors
from handiwork.learn.networks import (
    Mlp,
    Params,
    dense_layers,
    in_order,
    initial_mixture,
    initial_params,
)
from handiwork.learn.stored import from_stored, to_stored
from handiwork.policy.encoder import Float32s
from handiwork.policy.layers import mixture_shapes, orthogonal_mixture
from handiwork.policy.network import Layers
from handiwork.sim.pool import Ints

Metrics = dict[str, jax.Array]
_State = TypeVar("_State")

_TRANSITIONS_PER_CALL = 16_384  # of a compiled update; more would only cost memory


@dataclass(frozen=True, kw_only=True)
class BaseRecipe:
    """The hyperparameters that are compiled into an update."""

    widths: tuple[int, ...]
    initialisation: str
    critic_layer_norm: bool
    num_critics: int
    tau: float
    actor_every: int
    heads: int = 1
    optimistic: bool = False
    experts: int = 0  # of an orthogonal mixture, which has a head for each task


class Batch(NamedTuple):
    """Transitions as the networks see them, of shape (batch, ...)."""

    inputs: Any
    task_ids: Any
    actions: Any
    rewards: Any
    discounts: Any
    next_inputs: Any
    noise: Any = None  # standard normal, shaped like the actions; `Agent.learn` draws it
    next_noise: Any = None
    anchors: Anchors | None = None  # when fine-tuning: the starting policy's actions
    pairs: tuple[Any, Any] | None = None  # other inputs, and an expert's actions on them
    subset: Any = None  # (2,): the critics of an ensemble that this batch consults
    order: Any = None  # (tasks,): with PCGrad, that in which gradients are projected


class Schedule(NamedTuple):
    """The hyperparameters that change during training."""

    actor_rate: Any
    critic_rate: Any
    cloning_weight: Any = 0.0
    critic_trusted: Any = 1.0  # 0 during the critic's warm-up, when the actor only clones


def initial_networks(
    recipe: BaseRecipe, inputs: int, actions: int, outputs: int, rng: np.random.Generator
) -> tuple[Params, tuple[Params, ...]]:
    """An actor with that many ``outputs`` for each head, and the critics."""
    if recipe.experts:

        def mixture(more: int, size: int) -> Params:
            sizes = inputs + more - recipe.heads, recipe.heads, recipe.experts, recipe.widths
            shapes = mixture_shapes(*sizes, recipe.heads * size)
            return initial_mixture(shapes, recipe.initialisation, rng)

        return mixture(0, outputs), tuple(mixture(actions, 1) for _ in range(recipe.num_critics))
    draw = partial(initial_params, last_gain=0.01, scheme=recipe.initialisation, rng=rng)
    actor = draw(Mlp(recipe.widths, recipe.heads * outputs), inputs)
    critic = Mlp(recipe.widths, recipe.heads)
    return actor, tuple(draw(critic, inputs + actions) for _ in range(recipe.num_critics))


def own_head(
    recipe: BaseRecipe, params: Params, inputs: Any, task_ids: Any, size: int, norm: bool = False
) -> jax.Array:
    """A network's ``size`` outputs for each row, from the head of that row's task."""
    if recipe.experts:
        outputs: jax.Array = orthogonal_mixture(in_order(params), inputs, jnp)
    else:
        outputs = Mlp(recipe.widths, recipe.heads * size, norm).apply(params, inputs)
    if recipe.heads == 1:
        return outputs
    heads = outputs.reshape(len(outputs), recipe.heads, -1)
    return (heads * jax.nn.one_hot(task_ids, recipe.heads)[..., None]).sum(axis=1)


def q_values(
    recipe: BaseRecipe, critics: tuple[Params, ...], inputs: Any, task_ids: Any, actions: Any
) -> jax.Array:
    """Shape (critics, batch). On a CPU, separate networks run faster than one under ``vmap``."""
    parts = [actions, inputs] if recipe.experts else [inputs, actions]
    joined, norm = jnp.concatenate(parts, axis=-1), recipe.critic_layer_norm
    return jnp.stack([own_head(recipe, q, joined, task_ids, 1, norm)[:, 0] for q in critics])


def critic_loss(
    recipe: BaseRecipe, critics: tuple[Params, ...], batch: Batch, targets: jax.Array
) -> tuple[jax.Array, Metrics]:
    values = q_values(recipe, critics, batch.inputs, batch.task_ids, batch.actions)
    loss = ((values - targets) ** 2).mean()
    return loss, {"losses/qf_loss": loss, "losses/qf_values": values.mean()}


def with_cloning(loss: Any, best_actions: Any, batch: Batch, schedule: Schedule) -> jax.Array:
    """An actor's loss plus its behavioural cloning terms. ``best_actions`` takes inputs."""
    if anchors := batch.anchors:
        errors = ((best_actions(batch.inputs) - anchors.outputs) ** 2).sum(axis=-1)
        cloning = (anchors.known * errors).mean()
        loss = schedule.critic_trusted * loss + schedule.cloning_weight * cloning
    if batch.pairs:
        inputs, wanted = batch.pairs
        loss += schedule.cloning_weight * ((best_actions(inputs) - wanted) ** 2).mean()
    return loss


def counted(metrics: Metrics) -> Metrics:
    """Each metric as a sum and a count, because the actor skips some updates."""
    return {name: jnp.array([value, 1.0]) for name, value in metrics.items()}


def scan_updates(
    step: Callable[[_State, Batch], tuple[_State, Metrics]], state: _State, batches: Batch
) -> tuple[_State, Metrics]:
    """Take a step on each batch, and add up the `counted` metrics."""
    state, metrics = jax.lax.scan(step, state, batches)
    return state, {name: pairs.sum(axis=0) for name, pairs in metrics.items()}


def means_of(calls: list[Metrics]) -> dict[str, float]:
    """The means of `counted` metrics, without those that no update measured."""
    calls = jax.device_get(calls)
    totals = {name: np.sum([call[name] for call in calls], axis=0) for name in calls[0]}
    return {name: float(total / count) for name, (total, count) in totals.items() if count}


def equal_calls(updates: int, batch_size: int) -> list[int]:
    """Split that many updates into calls of equal size, so that one compiled shape serves."""
    most = max(_TRANSITIONS_PER_CALL // batch_size, 1)
    size = max(n for n in range(1, most + 1) if updates % n == 0)
    return [size] * (updates // size)


class Agent(ABC):
    """Holds an algorithm's networks and optimisers in ``learned``. It acts in NumPy."""

    learned: Any
    _copied: tuple[Params, Layers] = ({}, [])

    @abstractmethod
    def learn(self, batches: Batch, schedule: Schedule) -> Metrics:
        """Take a gradient step on each batch of shape (updates, batch, ...). See `counted`."""

    @abstractmethod
    def explore(self, inputs: Float32s, task_ids: Ints | None = None) -> tuple[Float32s, Any]:
        """Exploring actions within ±1, and the log std of their noise."""

    @abstractmethod
    def actor(self) -> Layers:
        """A network, the tanh of whose output is the best action."""

    @abstractmethod
    def start_from(self, layers: Layers, log_std: Float32s) -> None:
        """Fine-tune an `actor` that explored with this log std for each action."""

    def state(self) -> Tree:
        return to_stored(self.learned)

    def restore(self, state: Tree) -> None:
        self.learned = from_stored(self.learned, state)

    def _layers(self, actor: Params) -> Layers:
        """The actor in NumPy, copied once after each change."""
        if actor is not self._copied[0]:
            self._copied = actor, dense_layers(actor)
        return self._copied[1]
