"""An inner learner for inverse RL, from outside the package: DDPG.

PYTHONPATH=examples handiwork train hype --task Hopper-v5 --demos DIR --inner own_learner:DDPG
"""

from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax.serialization import from_state_dict, to_state_dict

ADAM = optax.scale_by_adam()


def network(sizes, rng):
    return [
        (rng.normal(0, rows**-0.5, (rows, columns)).astype("f4"), np.zeros(columns, "f4"))
        for rows, columns in pairwise(sizes)
    ]


def apply(layers, x):
    for kernel, bias in layers[:-1]:
        x = jax.nn.relu(x @ kernel + bias)
    return x @ layers[-1][0] + layers[-1][1]


def loss(online, target, batch):
    def value(critic, inputs, actions):
        return apply(critic, jnp.hstack([inputs, actions]))[:, 0]

    def best_value(actor, critic, inputs):
        return value(critic, inputs, jnp.tanh(apply(actor, inputs)))

    targets = batch.rewards + batch.discounts * best_value(*target, batch.next_inputs)
    errors = value(online[1], batch.inputs, batch.actions) - targets
    return (errors**2).mean() - best_value(online[0], target[1], batch.inputs).mean()


@jax.jit
def learn(state, batches, rate):
    def step(state, batch):
        online, target, moments = state
        value, gradients = jax.value_and_grad(loss)(online, target, batch)
        directions, moments = ADAM.update(gradients, moments)
        online = jax.tree.map(lambda weight, move: weight - rate * move, online, directions)
        return (online, optax.incremental_update(online, target, 0.02), moments), value

    return jax.lax.scan(step, state, batches)


class DDPG:
    def __init__(self, config, inputs, actions, rng):
        self.rng = rng
        self.online = self.target = (
            network((inputs, *config.hidden_sizes, actions), rng),
            network((inputs + actions, *config.hidden_sizes, 1), rng),
        )
        self.restart_optimisers()

    def update(self, batches, rate):
        state, losses = jax.device_get(
            learn((self.online, self.target, self.moments), batches, rate)
        )
        self.online, self.target, self.moments = state
        return {"losses/ddpg_loss": float(losses.mean())}

    def act(self, inputs):
        best = np.tanh(apply(self.actor(), inputs))
        return np.clip(self.rng.normal(best, 0.2), -1, 1).astype("f4")

    def actor(self):
        return self.online[0]

    def take_actor(self, layers):
        self.online = self.target = layers, self.online[1]

    def restart_optimisers(self):
        self.moments = ADAM.init(self.online)

    def state(self):
        return to_state_dict(jax.device_get((self.online, self.target, self.moments)))

    def restore(self, state):
        like = self.online, self.target, self.moments
        self.online, self.target, self.moments = from_state_dict(like, state)
