"""TRPO's settings."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self

from handiwork.errors import InputError
from handiwork.learn.algorithm import Learner, Needs
from handiwork.learn.collector import MAX_ROLLOUT, Collector
from handiwork.learn.online import OnlineConfig
from handiwork.policy.network import ACTIVATIONS, NetworkPolicy
from handiwork.settings import Between, OneOf, Positive, Whole
from handiwork.sim.suites import Suite


@dataclass(frozen=True, kw_only=True)
class TRPOConfig(OnlineConfig):
    """Trust region policy optimisation: a baseline, which is slower to learn than PPO."""

    name: ClassVar[str] = "trpo"
    common: ClassVar[str] = f"{OnlineConfig.common} max_kl"
    structure: ClassVar[tuple[str, ...]] = (*OnlineConfig.structure, "activation", "reward")
    needs: ClassVar[Needs] = {
        "backtrack_ratio": ("--backtracks above 1", lambda s: s.backtracks > 1)
    }
    official: ClassVar[dict[str, tuple[Any, ...]]] = {"reward": ("log", "dense")}

    learning_rate: Annotated[float, Positive()] = 1e-3
    """Adam's initial learning rate, for the critic."""
    activation: Annotated[str | None, OneOf(tuple(ACTIVATIONS))] = None
    """Activation function of the hidden layers: relu or tanh."""
    reward: Annotated[str | None, OneOf(("dense", "log"))] = None
    """Reward: dense (the task's own) or log (its logarithm)."""
    gamma: Annotated[float | None, Between(0.0, 1.0)] = None
    """Discount factor: 0.99, or 0.98 on Meta-World."""
    gae_lambda: Annotated[float, Between(0.0, 1.0)] = 0.92
    """Lambda of generalised advantage estimation (GAE). Lower gives less variance and more bias."""
    rollout_steps: Annotated[int | None, Whole(1, 100_000)] = None
    """Rollout length: steps per environment between updates."""
    max_kl: Annotated[float, Positive()] = 0.03
    """Trust region: the most that the mean KL divergence may be in one update. It anneals too."""
    damping: Annotated[float, Between(0.0, 100.0)] = 0.1
    """Damping: this multiple of the identity is added to the Fisher matrix."""
    conjugate_steps: Annotated[int, Whole(1, 1000)] = 10
    """Conjugate gradient iterations that find the natural gradient."""
    backtracks: Annotated[int, Whole(1, 100)] = 15
    """Line search: the most step sizes to try."""
    backtrack_ratio: Annotated[float, Positive(1.0)] = 0.8
    """Line search: each step size relative to the one before."""
    entropy_coefficient: Annotated[float, Between(0.0, 10.0)] = 0.0
    """Maximum entropy RL: the weight of an action's negative log-probability in its reward."""
    min_std: Annotated[float, Positive(1.0)] = 0.2
    """Lowest standard deviation of the policy's Gaussian noise, which starts at 1."""
    max_std: Annotated[float, Between(1.0, 100.0)] = 1.5
    """Highest standard deviation of the policy's Gaussian noise."""
    standardise_advantages: bool = True
    """Advantage normalisation: standardise them for each task and rollout."""
    num_epochs: Annotated[int, Whole(1, 1000)] = 4
    """Epochs: the critic's passes over each rollout, in minibatches of 256."""

    def defaults(self, suite: Suite, start: NetworkPolicy | None) -> dict[str, Any]:
        tables = "gymnasium", *["metaworld"] * suite.spec.sawyer
        return self.tuned(*tables) | {"envs_per_task": max(4, math.ceil(40 / len(suite.tasks)))}

    def for_official(self, suite: Suite) -> Self:
        return super().for_official(suite).with_defaults(self.tuned("official"))

    def resolved(self, suite: Suite, start: NetworkPolicy | None = None) -> Self:
        if not suite.spec.sawyer and self.reward == "log":
            raise InputError(f"reward must be dense for {suite.name}, not log")
        config = super().resolved(suite, start)
        assert config.envs_per_task and config.rollout_steps
        if (steps := len(suite.tasks) * config.envs_per_task * config.rollout_steps) > MAX_ROLLOUT:
            raise InputError(
                f"tasks * envs_per_task * rollout_steps is {steps:,}; the most is {MAX_ROLLOUT:,}"
            )
        return config

    def network_of(self, start: NetworkPolicy) -> dict[str, Any]:
        if start.heads > 1 or start.squash:
            raise InputError("TRPO cannot start from a policy with tanh squashing or several heads")
        return self.layers_of(start) | {"activation": start.activation}

    def default_steps(self, suite: Suite) -> int:
        return 600_000 + 400_000 * len(suite.tasks)

    def learner(self, collector: Collector, seed: int, start: NetworkPolicy | None) -> Learner:
        from handiwork.algos.trpo.learner import TRPO  # loads JAX

        return TRPO(self, collector, seed, start)
