"""MAML's network and its inner step, a policy gradient.

Backpropagation is written out, so that a policy adapts with NumPy alone and JAX differentiates
the very same step.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from handiwork.policy.layers import Layers, Shapes, shapes_of
from handiwork.sim.pool import Floats
from handiwork.sim.suites import ACTION_SIZE

Weights = Mapping[str, Any]


class Samples(NamedTuple):
    """A trial's decisions, end to end."""

    inputs: Any
    actions: Any
    advantages: Any
    log_probs: Any  # under the policy that drew them


@dataclass(frozen=True)
class GaussianNetwork:
    """A tanh network for the mean action, and a deviation that no state changes."""

    senses: int
    widths: tuple[int, ...]
    inner_rate: float
    gamma: float  # per decision

    def shapes(self) -> Shapes:
        shapes = shapes_of(lambda net: self._layers(net, np.zeros((1, self.senses))))
        return shapes | {"log_std": (ACTION_SIZE,)}

    def means(self, xp: Any, weights: Weights, inputs: Any) -> Any:
        return self._layers(Layers(xp, weights), inputs)[-1]

    def log_probs(self, xp: Any, weights: Weights, inputs: Any, actions: Any) -> Any:
        return log_densities(xp, self.means(xp, weights, inputs), weights["log_std"], actions)

    def adapted(self, xp: Any, weights: Weights, samples: Samples) -> dict[str, Any]:
        """One step up the mean of probability ratio times advantage.

        The ratio is 1 where it is taken, but its derivative credits the policy that explored.
        """
        *below, means = self._layers(Layers(xp, weights), samples.inputs)
        log_std = weights["log_std"]
        ratios = xp.exp(log_densities(xp, means, log_std, samples.actions) - samples.log_probs)
        shares = (ratios * samples.advantages)[:, None] / len(ratios)
        errors = (samples.actions - means) * xp.exp(-log_std)
        slopes = {"log_std": (shares * (errors**2 - 1)).sum(axis=0)}
        above = shares * errors * xp.exp(-log_std)
        for name, x in reversed(list(zip(self._names, below, strict=True))):
            slopes |= {f"{name}/kernel": x.T @ above, f"{name}/bias": above.sum(axis=0)}
            if name != self._names[0]:
                above = (above @ weights[f"{name}/kernel"].T) * (1 - x**2)
        return {name: weights[name] + self.inner_rate * slope for name, slope in slopes.items()}

    def advantages(self, inputs: list[Any], paid: list[Any]) -> Floats:
        """For some episodes of one trial: returns less a linear baseline, standardised."""
        times = np.concatenate([np.arange(len(each)) / len(each) for each in paid])[:, None]
        returns = np.concatenate([_discounted(each, self.gamma) for each in paid])
        seen = np.concatenate(inputs)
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
        return [*values, net.dense("out", values[-1], ACTION_SIZE)]


def log_densities(xp: Any, means: Any, log_std: Any, actions: Any) -> Any:
    """Of a Gaussian, less a constant that cancels in every ratio."""
    return (-0.5 * ((actions - means) * xp.exp(-log_std)) ** 2 - log_std).sum(axis=-1)


def _discounted(rewards: Any, gamma: float) -> Floats:
    returns = np.array(rewards, np.float64)
    for step in reversed(range(len(returns) - 1)):
        returns[step] += gamma * returns[step + 1]
    return returns
