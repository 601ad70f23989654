"""PPO's settings."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self

from handiwork.errors import InputError
from handiwork.learn.algorithm import Learner, Needs
from handiwork.learn.collector import MAX_ROLLOUT, Collector
from handiwork.learn.online import RewardConfig, taught_all
from handiwork.policy.network import NetworkPolicy
from handiwork.settings import Between, Positive, Whole
from handiwork.sim.suites import EPISODE_STEPS, Suite

# The recipe for learning Meta-World from reward, and PPO without it.
_SEARCHING = {
    "gamma": 0.98,
    "reward": "compressed",
    "action_repeat": 3,
    "repeat_until": 0.8,
    "foothold_chance": 0.7,
    "steps_after_success": 20,
    "optimism": 2.0,
    "noise_fade": 1.2,
    "bounds_penalty": 0.01,
    "learning_rate": 1e-3,
    "num_epochs": 6,
    "entropy_coefficient": 0.01,
    "solved_share": 0.05,
}
_PLAIN = {
    "gamma": 0.98,
    "reward": "dense",
    "action_repeat": 1,
    "repeat_until": 0.8,
    "foothold_chance": 0.0,
    "steps_after_success": EPISODE_STEPS,
    "optimism": 0.0,
    "noise_fade": 0.0,
    "bounds_penalty": 0.0,
    "learning_rate": 6e-4,
    "num_epochs": 4,
    "entropy_coefficient": 0.005,
    "solved_share": 0.2,
}


@dataclass(frozen=True, kw_only=True)
class PPOConfig(RewardConfig):
    """Proximal policy optimisation, with defaults tuned for wall-clock time."""

    name: ClassVar[str] = "ppo"
    structure: ClassVar[tuple[str, ...]] = (*RewardConfig.structure, "squash", "action_repeat")
    needs: ClassVar[Needs] = {
        "repeat_until": ("an --action-repeat above 1", lambda s: s.action_repeat > 1),
        "foothold_chance": ("--sim native", lambda s: s.sim == "native" or not s.foothold_chance),
        "foothold_steps": (
            "a --foothold-chance above 0, and --sim native",
            lambda s: s.foothold_chance and s.sim == "native",
        ),
        "steps_after_success": (
            "a Meta-World task, and a --reward other than success",
            lambda s: not s.suite.spec.terminates and s.reward != "success",
        ),
        "initial_log_std": (
            "a run with no --model-path, or a --noise-fade above 0",
            lambda s: not s.model_path or s.noise_fade,
        ),
    }

    rollout_steps: Annotated[int, Whole(1, 100_000)] = 50
    """Steps per environment between updates."""
    action_repeat: Annotated[int | None, Whole(1, 50)] = None
    """Steps that each action is held for in training: 3 on Meta-World, unless taught."""
    repeat_until: Annotated[float | None, Between(0.0, 1.0)] = None
    """The share of the budget after which every step has its own action, as when scored."""
    foothold_chance: Annotated[float | None, Between(0.0, 0.95)] = None
    """Chance that a failing task's episode starts from a rare moment of an earlier one."""
    foothold_steps: Annotated[int, Whole(1, EPISODE_STEPS)] = 60
    """The length of such an episode."""
    steps_after_success: Annotated[int | None, Whole(0, EPISODE_STEPS)] = None
    """A Meta-World episode is cut off this long after its first success: 20, unless taught."""
    optimism: Annotated[float | None, Between(0.0, 100.0)] = None
    """Extra weight on the part of an advantage above one deviation."""
    bounds_penalty: Annotated[float | None, Between(0.0, 100.0)] = None
    """Weight of a loss that keeps mean actions within the bounds, where noise still counts."""
    squash: bool = False
    """Pass actions through tanh, instead of clipping them."""
    initial_log_std: Annotated[float, Between(-10.0, 2.0)] = -0.3
    """Log of the exploration noise's deviation at the start."""
    noise_fade: Annotated[float | None, Between(0.0, 10.0)] = None
    """How far a ceiling on that log falls in the budget's second half. 0 sets no ceiling."""
    gae_lambda: Annotated[float, Between(0.0, 1.0)] = 0.92
    """Decay of the advantage trace."""
    num_epochs: Annotated[int | None, Whole(1, 1000)] = None
    """Passes over each rollout."""
    num_gradient_steps: Annotated[int, Whole(1, 100_000)] = 8
    """Minibatches per epoch."""
    clip_range: Annotated[float, Positive()] = 0.2
    """How far the probability ratio may move before it earns nothing more."""
    value_clip: Annotated[float | None, Positive()] = 1.0
    """The same for values, in deviations of a task's returns. None turns it off."""
    target_kl: Annotated[float | None, Positive()] = 0.2
    """End an update once a minibatch's KL divergence passes this. None turns it off."""
    entropy_coefficient: Annotated[float | None, Between(0.0, 10.0)] = None
    """Weight of the entropy bonus."""
    max_grad_norm: Annotated[float, Positive()] = 1.0
    """Limit on the gradient's norm, for the actor and the critic separately."""

    def defaults(self, suite: Suite, start: NetworkPolicy | None) -> dict[str, Any]:
        tasks = len(suite.tasks)
        # It is other tasks' habits that lead into dead ends. Alone, shoves only slow learning.
        shoves = {"shove_chance": 0.015 if tasks > 1 else 0.0}
        if not suite.spec.sawyer:
            return _PLAIN | shoves | {"envs_per_task": 32, "gamma": 0.99}
        if taught_all(start, suite):
            own = {"reward": "success", "shove_chance": 0.0, "episode_steps": 250}
            return _PLAIN | own | {"envs_per_task": max(4, math.ceil(64 / tasks))}
        # The calm ending has been tuned and measured on small suites only.
        ending = {"repeat_until": 1.0, "noise_fade": 0.0} if tasks > 25 else {}
        return _SEARCHING | ending | shoves | {"envs_per_task": max(6, math.ceil(64 / tasks))}

    def resolved(self, suite: Suite, start: NetworkPolicy | None = None) -> Self:
        if not suite.spec.snapshots and self.foothold_chance:
            raise InputError(f"foothold_chance must be 0 for {suite.name}, which has no snapshots")
        config = super().resolved(suite, start)
        assert config.envs_per_task is not None
        envs = len(suite.tasks) * config.envs_per_task
        if (steps := envs * config.decisions * config.repeat) > MAX_ROLLOUT:
            raise InputError(
                f"tasks * envs_per_task * rollout_steps is {steps:,}; the most is {MAX_ROLLOUT:,}"
            )
        if (batch := envs * config.decisions) < self.num_gradient_steps:
            raise InputError(
                f"tasks * envs_per_task * rollout_steps / action_repeat is {batch:,}; it must be "
                f"at least num_gradient_steps ({self.num_gradient_steps:,})"
            )
        return config

    def highest_log_std_at(self, progress: float) -> float:
        """A policy can lean on its noise to shake itself free, and then stall when scored."""
        if not self.noise_fade or progress < 0.5:
            return math.inf
        return self.initial_log_std - self.noise_fade * (2.0 * progress - 1.0)

    def repeat_at(self, progress: float) -> int:
        assert self.repeat_until is not None
        return self.repeat if progress < self.repeat_until else 1

    @property
    def repeat(self) -> int:
        return self.action_repeat or 1

    @property
    def decisions(self) -> int:
        """Per environment between updates."""
        return math.ceil(self.rollout_steps / self.repeat)

    def default_steps(self, suite: Suite) -> int:
        return (
            1_000_000
            if not suite.spec.sawyer
            else max(300_000, 120_000 * len(suite.tasks), 4800 * len(suite.tasks) ** 2)
        )

    def spreads(self, suite: Suite) -> bool:
        return suite.spec.snapshots

    def learner(self, collector: Collector, seed: int, start: NetworkPolicy | None) -> Learner:
        from handiwork.algos.ppo.learner import PPO  # loads JAX

        return PPO(self, collector, seed, start)

    def network_of(self, start: NetworkPolicy) -> dict[str, Any]:
        if start.heads > 1:
            raise InputError("PPO cannot start from a policy with a head per task; use sac")
        return super().network_of(start) | {"squash": start.squash}
