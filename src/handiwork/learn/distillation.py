"""Distilling policies into one network that keeps its earlier tasks.

Rehearsal clones stored states of those tasks along with the new ones (Traoré et al., arXiv
1907.05855). Elastic weight consolidation, or EWC, stores none, and instead holds each weight by its
Fisher information, as in Progress & Compress (Schwarz et al., arXiv 1805.06370). Either way the
algorithm that learns the new task needs to know nothing of this.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from handiwork.learn.optimisers import descend, fresh_adam
from handiwork.policy.encoder import Float32s
from handiwork.policy.layers import mlp
from handiwork.policy.network import Layers, NetworkPolicy
from handiwork.sim.pool import Floats

_BATCH, _UPDATES_PER_CALL, _FISHER_ROWS = 256, 100, 256
_LEARNING_RATE = 1.5e-3
_EPOCHS, _MOST_UPDATES = 30, 12_000
_ACTIVATIONS = {"relu": jax.nn.relu, "tanh": jnp.tanh}


class Examples(NamedTuple):
    """States of one task, and what a policy did in them."""

    obs: Floats
    actions: Float32s


class _Form(NamedTuple):
    activation: str
    heads: int
    squash: bool


def distilled(
    student: NetworkPolicy,
    examples: Mapping[str, Examples],
    newest: Collection[str],
    rng: np.random.Generator,
    stiffness: Layers | None = None,
) -> NetworkPolicy:
    """A third of each batch at least is of the ``newest`` tasks, and all tasks weigh alike.

    ``stiffness`` is EWC's weight on each parameter's squared change.
    """
    rows = _rows(student, examples)
    older = len(examples) - len(newest)
    shares = [max(older / (2 * len(newest)), 1.0) if task in newest else 1.0 for task in examples]
    sizes = [len(own.obs) for own in examples.values()]
    weights = np.repeat(np.divide(shares, sizes), sizes)
    updates = min(_EPOCHS * sum(sizes) // _BATCH, _MOST_UPDATES)
    calls, state = 1 + updates // _UPDATES_PER_CALL, (student.layers, fresh_adam(student.layers))
    held = (student.layers, stiffness) if stiffness else None
    for call in range(calls):
        chosen = rng.choice(len(weights), (_UPDATES_PER_CALL, _BATCH), p=weights / weights.sum())
        batches, rate = [array[chosen] for array in rows], _LEARNING_RATE * (1 - call / calls)
        state = jax.block_until_ready(_update(_form(student), state, batches, held, rate))
    return replace(student, layers=jax.tree.map(np.array, state[0]))


def fisher_information(
    policy: NetworkPolicy, examples: Mapping[str, Examples], rng: np.random.Generator
) -> Layers:
    """Its diagonal, for unit Gaussian noise on the outputs, summed over the tasks."""
    inputs, task_ids, actions = _rows(policy, examples)
    chosen = rng.integers(len(inputs), size=_FISHER_ROWS)
    noise = rng.standard_normal(actions[chosen].shape, np.float32)
    squares = _squared_gradients(
        _form(policy), policy.layers, inputs[chosen], task_ids[chosen], noise
    )
    return jax.tree.map(lambda array: len(examples) * np.array(array), squares)


def _form(policy: NetworkPolicy) -> _Form:
    return _Form(policy.activation, policy.heads, policy.squash)


def _rows(policy: NetworkPolicy, examples: Mapping[str, Examples]) -> tuple[Any, Any, Any]:
    obs, actions = map(np.concatenate, zip(*examples.values(), strict=True))
    ids = [policy.tasks.index(task) for task in examples]
    task_ids = np.repeat(ids, [len(own.obs) for own in examples.values()])
    return policy.encoder(obs, task_ids), task_ids.astype(np.int32), actions


def _outputs(form: _Form, layers: Layers, inputs: Any, task_ids: Any) -> jax.Array:
    outputs = mlp(layers, inputs, _ACTIVATIONS[form.activation])
    heads = outputs.reshape(len(inputs), form.heads, -1)
    return heads[jnp.arange(len(inputs)), task_ids] if form.heads > 1 else outputs


@partial(jax.jit, static_argnums=0)
def _update(form: _Form, state: Any, batches: Any, held: Any, rate: Any) -> Any:
    def loss(layers: Layers, inputs: Any, task_ids: Any, actions: Any) -> jax.Array:
        outputs = _outputs(form, layers, inputs, task_ids)
        outputs = jnp.tanh(outputs) if form.squash else outputs
        past = (jnp.abs(actions) >= 1.0) & (outputs * actions > 1.0)  # which clipping undoes
        error = (jnp.where(past, 0.0, outputs - actions) ** 2).sum(axis=-1).mean()
        if held is None:
            return error
        costs = jax.tree.map(lambda now, old, k: (k * (now - old) ** 2).sum(), layers, *held)
        return error + sum(jax.tree.leaves(costs))

    def step(state: Any, batch: Any) -> tuple[Any, None]:
        return descend(state[0], state[1], jax.grad(loss)(state[0], *batch), rate, b2=0.99), None

    return jax.lax.scan(step, state, batches)[0]


@partial(jax.jit, static_argnums=0)
def _squared_gradients(form: _Form, layers: Layers, *rows: Any) -> Layers:
    def score(layers: Layers, inputs: Any, task_id: Any, noise: Any) -> jax.Array:
        return _outputs(form, layers, inputs[None], task_id[None])[0] @ noise

    each = jax.vmap(jax.grad(score), (None, 0, 0, 0))(layers, *rows)
    return jax.tree.map(lambda gradients: (gradients**2).mean(axis=0), each)
