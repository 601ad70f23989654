"""The networks of RL², MAML and PEARL. Each runs in NumPy to act, and in JAX to learn."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from handiwork.algos.meta import reward_summaries
from handiwork.algos.meta.inputs import ACTION_DIM, FEEDBACK_SIZE, TREND_SIZE
from handiwork.policy.layers import Layers, Shapes, shapes_of
from handiwork.sim.pool import Floats

Weights = Mapping[str, Any]

_RATE_GAIN = 10.0  # so that the logarithm of an inner rate is learned faster than a weight


@dataclass(frozen=True)
class RecurrentNetwork:
    """RL²'s: an MLP, then a GRU. With a ``memory`` of none it has no GRU and sees no reward."""

    num_features: int  # that an observation gives
    widths: tuple[int, ...]
    cells: int
    memory: str

    @property
    def size(self) -> int:
        extra = {"clues": FEEDBACK_SIZE + reward_summaries.SIZE, "gru": FEEDBACK_SIZE, "none": 0}
        return self.num_features + extra[self.memory]

    def shapes(self) -> Shapes:
        zeros = np.zeros((1, self.size)), np.zeros((1, self.cells))
        return shapes_of(lambda net: self.step(net, *zeros)) | {"log_std": (ACTION_DIM,)}

    def step(self, net: Layers, inputs: Any, hidden: Any) -> tuple[Any, Any]:
        """Mean actions, and the next hidden state."""
        features = self.encode(net, inputs)
        hidden = self.recur(net, self.input_gates(net, features), hidden)
        return self.means(net, features, hidden), hidden

    def encode(self, net: Layers, inputs: Any) -> Any:
        return net.perceptron("encoder", inputs, self.widths)

    def input_gates(self, net: Layers, features: Any) -> Any:
        """The inputs' part of the gates, which needs no loop over time."""
        return net.dense("gru/inputs", features, 3 * self.cells)

    def recur(self, net: Layers, input_gates: Any, hidden: Any) -> Any:
        """A gated recurrent unit (Cho et al., arXiv 1406.1078)."""
        xp, edge = net.xp, 2 * self.cells
        own = net.dense("gru/hidden", hidden, 3 * self.cells)
        gates = 0.5 + 0.5 * xp.tanh(0.5 * (input_gates + own)[..., :edge])
        reset, keep = gates[..., : self.cells], gates[..., self.cells :]
        candidate = xp.tanh(input_gates[..., edge:] + reset * own[..., edge:])
        return keep * hidden + (1 - keep) * candidate

    def means(self, net: Layers, features: Any, hidden: Any) -> Any:
        parts = [hidden] if self.memory == "gru" else [features, hidden]
        return net.dense("out", net.xp.concatenate(parts, axis=-1), ACTION_DIM)


class Samples(NamedTuple):
    """A trial's decisions, end to end."""

    inputs: Any
    actions: Any
    advantages: Any
    log_probs: Any  # under the policy that drew them


@dataclass(frozen=True)
class GaussianNetwork:
    """MAML's: a tanh MLP for the mean action, and a std that is the same in every state.

    The inner step's backpropagation is written out, so that a policy adapts with NumPy alone and
    JAX differentiates the very same step.
    """

    num_features: int
    widths: tuple[int, ...]
    inner_rate: float
    gamma: float  # per decision
    baseline: str = "state"
    step_episodes: int = 0  # for each of several inner steps when it is used; 0 for one on all
    learns_rates: bool = False  # as in Meta-SGD: a rate for each bias and each row of a kernel

    def shapes(self) -> Shapes:
        shapes = shapes_of(lambda net: self._layers(net, np.zeros((1, self.num_features))))
        shapes |= {"log_std": (ACTION_DIM,)}
        rates = {f"{name}/rate": (rows, *[1] * len(rest)) for name, (rows, *rest) in shapes.items()}
        return shapes | rates if self.learns_rates else shapes

    def means(self, xp: Any, weights: Weights, inputs: Any) -> Any:
        return self._layers(Layers(xp, weights), inputs)[-1]

    def log_probs(self, xp: Any, weights: Weights, inputs: Any, actions: Any) -> Any:
        return log_densities(xp, self.means(xp, weights, inputs), weights["log_std"], actions)

    def adapted(
        self, xp: Any, weights: Weights, samples: Samples, share: float = 1.0
    ) -> dict[str, Any]:
        """One step up the mean of probability ratio times advantage.

        The ratio is 1 where it is taken, but its derivative credits the policy that explored.
        """
        *below, means = self._layers(Layers(xp, weights), samples.inputs)
        log_std = weights["log_std"]
        ratios = xp.exp(log_densities(xp, means, log_std, samples.actions) - samples.log_probs)
        scales = (ratios * samples.advantages)[:, None] / len(ratios)
        errors = (samples.actions - means) * xp.exp(-log_std)
        gradients = {"log_std": (scales * (errors**2 - 1)).sum(axis=0)}
        above = scales * errors * xp.exp(-log_std)
        for name, x in reversed(list(zip(self._names, below, strict=True))):
            gradients |= {f"{name}/kernel": x.T @ above, f"{name}/bias": above.sum(axis=0)}
            if name != self._names[0]:
                above = (above @ weights[f"{name}/kernel"].T) * (1 - x**2)
        if self.learns_rates:
            gradients = {
                name: xp.exp(_RATE_GAIN * weights[f"{name}/rate"]) * grad
                for name, grad in gradients.items()
            }
        rate = share * self.inner_rate
        return {
            **weights,
            **{name: weights[name] + rate * grad for name, grad in gradients.items()},
        }

    def advantages(self, inputs: list[Any], rewards: list[Any]) -> Floats:
        """For some episodes of one trial: returns less a linear baseline, standardised."""
        times = np.concatenate([np.arange(len(each)) / len(each) for each in rewards])[:, None]
        returns = np.concatenate([_discounted(each, self.gamma) for each in rewards])
        seen = np.concatenate(inputs)
        if self.baseline == "reward":  # what is left is mostly the action's own effect
            last = np.concatenate([np.append(0.0, each[:-1]) for each in rewards])[:, None]
            seen = np.hstack([100.0 * last, 10.0 * (times == 0)])
        features = np.hstack([seen, seen**2, 10.0 * times ** np.arange(4)])
        ridge = np.eye(features.shape[1])
        fit = np.linalg.solve(features.T @ features + ridge, features.T @ returns)
        errors = returns - features @ fit
        return (errors - errors.mean()) / (errors.std() + 1e-8)

    @property
    def _names(self) -> list[str]:
        return [*(f"layer{index}" for index in range(len(self.widths))), "out"]

    def _layers(self, net: Layers, inputs: Any) -> list[Any]:
        """Each layer's input, and then the means."""
        values = [inputs]
        for name, width in zip(self._names, self.widths, strict=False):
            values.append(net.xp.tanh(net.dense(name, values[-1], width)))
        return [*values, net.dense("out", values[-1], ACTION_DIM)]


@dataclass(frozen=True)
class LatentNetwork:
    """PEARL's: a context encoder, and an actor that is given the latent task."""

    num_features: int
    widths: tuple[int, ...]
    context_widths: tuple[int, ...]
    latent_size: int
    trends: bool = False

    @property
    def context_size(self) -> int:
        return self.num_features + ACTION_DIM + 1 + self.trends * TREND_SIZE

    def shapes(self) -> Shapes:
        inputs, latents = np.zeros((1, self.num_features)), np.zeros((1, self.latent_size))
        return self.encoder_shapes() | shapes_of(lambda net: self.actor(net, inputs, latents))

    def encoder_shapes(self) -> Shapes:
        context = np.zeros((1, 1, self.context_size))
        return shapes_of(lambda net: self.evidence(net, context))

    def evidence(self, net: Layers, context: Any) -> Any:
        """The product of each transition's Gaussian factor, for context (trials, n, size).

        Its natural parameters have shape (trials, 2, latent): the precision, and that times the
        mean. Those of more context simply add.
        """
        xp, features = net.xp, net.perceptron("context", context, self.context_widths)
        outputs = net.dense("context/last", features, 2 * self.latent_size)
        means, variances = xp.split(outputs, 2, axis=-1)
        precisions = 1.0 / (xp.logaddexp(variances, 0.0) + 1e-4)
        return xp.stack([precisions, precisions * means], axis=-2).sum(axis=-3)

    def actor(self, net: Layers, inputs: Any, latents: Any) -> list[Any]:
        """Mean actions before their tanh, and their log stds."""
        x = net.xp.concatenate([inputs, latents], axis=-1)
        outputs = net.dense("actor/out", net.perceptron("actor", x, self.widths), 2 * ACTION_DIM)
        return list(net.xp.split(outputs, 2, axis=-1))


def posterior(evidence: Any) -> tuple[Any, Any]:
    """The mean and std of the latent task: the unit Gaussian prior times the evidence."""
    precisions = 1.0 + evidence[..., 0, :]
    return evidence[..., 1, :] / precisions, precisions**-0.5


def log_densities(xp: Any, means: Any, log_std: Any, actions: Any) -> Any:
    """Of a Gaussian, less a constant that cancels in every ratio."""
    return (-0.5 * ((actions - means) * xp.exp(-log_std)) ** 2 - log_std).sum(axis=-1)


def _discounted(rewards: Any, gamma: float) -> Floats:
    returns = np.array(rewards, np.float64)
    for step in reversed(range(len(returns) - 1)):
        returns[step] += gamma * returns[step + 1]
    return returns
