"""PEARL's networks, and its belief about the task."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from handiwork.algos.meta.inputs import Held, Senses
from handiwork.policy.encoder import Float32s
from handiwork.policy.layers import Layers, Shapes, shapes_of
from handiwork.sim.suites import ACTION_SIZE


@dataclass(frozen=True)
class LatentNetwork:
    senses: int
    widths: tuple[int, ...]
    context_widths: tuple[int, ...]
    latent: int

    def shapes(self) -> Shapes:
        inputs, latents = np.zeros((1, self.senses)), np.zeros((1, self.latent))
        return self.encoder_shapes() | shapes_of(lambda net: self.actor(net, inputs, latents))

    def encoder_shapes(self) -> Shapes:
        context = np.zeros((1, 1, self.senses + ACTION_SIZE + 1))
        return shapes_of(lambda net: self.evidence(net, context))

    def evidence(self, net: Layers, context: Any) -> Any:
        """The product of each transition's Gaussian factor, for context (trials, n, size).

        It is given as (trials, 2, latent): the precision, and that times the mean. More context
        then simply adds.
        """
        xp, codes = net.xp, net.perceptron("context", context, self.context_widths)
        means, spreads = xp.split(net.dense("context/last", codes, 2 * self.latent), 2, axis=-1)
        precisions = 1.0 / (xp.logaddexp(spreads, 0.0) + 1e-4)
        return xp.stack([precisions, precisions * means], axis=-2).sum(axis=-3)

    def actor(self, net: Layers, inputs: Any, latents: Any) -> list[Any]:
        """Mean actions before their tanh, and the logarithms of their deviations."""
        x = net.xp.concatenate([inputs, latents], axis=-1)
        outputs = net.dense("actor/out", net.perceptron("actor", x, self.widths), 2 * ACTION_SIZE)
        return list(net.xp.split(outputs, 2, axis=-1))


def belief(evidence: Any) -> tuple[Any, Any]:
    """The mean and deviation of the unit prior times the evidence."""
    precisions = 1.0 + evidence[..., 0, :]
    return evidence[..., 1, :] / precisions, precisions**-0.5


def transitions(senses: Senses, held: Held) -> Float32s:
    """Context, with a row for each episode: where an action led, the action, and its reward."""
    parts = senses.inputs(held.next_obs), held.actions, 4.0 * senses.paid(held.rewards) - 2.0
    return np.column_stack(parts).astype(np.float32)
