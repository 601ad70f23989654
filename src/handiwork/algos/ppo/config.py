"""PPO's settings."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self

from handiwork.algos.interface import Learner
from handiwork.algos.online import RewardConfig, taught_all
from handiwork.errors import InputError
from handiwork.learn.rollouts import MAX_ROLLOUT, Collector
from handiwork.policy.network import NetworkPolicy
from handiwork.settings import Between, Positive, Whole
from handiwork.sim.suites import Suite


@dataclass(frozen=True, kw_only=True)
class PPOConfig(RewardConfig):
    """Proximal policy optimisation, with defaults tuned for wall-clock time."""

    name: ClassVar[str] = "ppo"
    structure: ClassVar[tuple[str, ...]] = (*RewardConfig.structure, "squash")

    rollout_steps: Annotated[int, Whole(1, 100_000)] = 50
    """Steps per environment between updates."""
    squash: bool = False
    """Pass actions through tanh, instead of clipping them."""
    initial_log_std: Annotated[float, Between(-10.0, 2.0)] = -0.3
    """Log of the exploration noise's deviation at the start."""
    gae_lambda: Annotated[float, Between(0.0, 1.0)] = 0.92
    """Decay of the advantage trace."""
    num_epochs: Annotated[int, Whole(1, 1000)] = 4
    """Passes over each rollout."""
    num_gradient_steps: Annotated[int, Whole(1, 100_000)] = 8
    """Minibatches per epoch."""
    clip_range: Annotated[float, Positive()] = 0.2
    """How far the probability ratio may move before it earns nothing more."""
    value_clip: Annotated[float | None, Positive()] = 1.0
    """The same for values, in deviations of a task's returns. None turns it off."""
    target_kl: Annotated[float | None, Positive()] = 0.1
    """End an update once a minibatch's KL divergence passes this. None turns it off."""
    entropy_coefficient: Annotated[float, Between(0.0, 10.0)] = 0.005
    """Weight of the entropy bonus."""
    max_grad_norm: Annotated[float, Positive()] = 1.0
    """Limit on the gradient's norm, for the actor and the critic separately."""

    def defaults(self, suite: Suite, start: NetworkPolicy | None) -> dict[str, Any]:
        tasks = len(suite.tasks)
        values = {
            "reward": "dense",
            "envs_per_task": 32 if suite.gymnasium else max(4, math.ceil(64 / tasks)),
            # It is other tasks' habits that lead into dead ends. Alone, shoves only slow learning.
            "shove_chance": 0.015 if tasks > 1 else 0.0,
        }
        if taught_all(start, suite):
            values |= {"reward": "success", "shove_chance": 0.0, "episode_steps": 250}
        return values

    def resolved(self, suite: Suite, start: NetworkPolicy | None = None) -> Self:
        config = super().resolved(suite, start)
        assert config.envs_per_task is not None
        batch = len(suite.tasks) * config.envs_per_task * self.rollout_steps
        if not self.num_gradient_steps <= batch <= MAX_ROLLOUT:
            raise InputError(
                f"tasks * envs_per_task * rollout_steps is {batch:,}; it must be from "
                f"num_gradient_steps ({self.num_gradient_steps:,}) to {MAX_ROLLOUT:,}"
            )
        return config

    def default_steps(self, suite: Suite) -> int:
        return 1_000_000 if suite.gymnasium else 120_000 + 168_000 * len(suite.tasks)

    def learner(self, collector: Collector, seed: int, start: NetworkPolicy | None) -> Learner:
        from handiwork.algos.ppo.learner import PPO  # loads JAX

        return PPO(self, collector, seed, start)

    def network_of(self, start: NetworkPolicy) -> dict[str, Any]:
        if start.heads > 1:
            raise InputError("PPO cannot start from a policy with a head per task; use sac")
        return super().network_of(start) | {"squash": start.squash}
