"""SAC's settings."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self

from handiwork.errors import InputError
from handiwork.learn.algorithm import Learner, Needs
from handiwork.learn.collector import MAX_ROLLOUT, Collector
from handiwork.learn.online import RewardConfig, taught_all
from handiwork.policy.network import NetworkPolicy
from handiwork.settings import Between, Positive, Whole
from handiwork.sim.suites import Suite


@dataclass(frozen=True, kw_only=True)
class SACConfig(RewardConfig):
    """Soft actor-critic, with defaults tuned for wall-clock time."""

    name: ClassVar[str] = "sac"
    structure: ClassVar[tuple[str, ...]] = (
        *RewardConfig.structure,
        *("num_critics", "multi_head", "buffer_size", "n_step", "gamma", "scale_rewards"),
    )
    needs: ClassVar[Needs] = {
        "multi_head": ("several tasks", lambda s: len(s.suite.tasks) > 1),
    }

    learning_rate: Annotated[float, Positive()] = 1e-3
    """Adam's step size at the start."""
    rollout_steps: Annotated[int, Whole(1, 100_000)] = 32
    """Steps per environment between rounds of updates."""
    steps_per_update: Annotated[float | None, Between(0.01, 1e6)] = None
    """Environment steps for each gradient update. The default depends on the tasks."""
    learning_starts: Annotated[int, Whole(0, 10**9)] = 0
    """Steps of random actions before the first update; the first episodes are random anyway."""
    batch_size: Annotated[int, Whole(1, 100_000)] = 256
    """Transitions in an update, over all tasks."""
    buffer_size: Annotated[int, Whole(1, 10**9)] = 1_000_000
    """Transitions that the replay holds, in equal parts for the tasks."""
    n_step: Annotated[int, Whole(1, 50)] = 3
    """Rewards summed before a target bootstraps."""
    num_critics: Annotated[int, Whole(1, 50)] = 2
    """Q networks in the ensemble. Targets and the actor use the lowest of their values."""
    multi_head: bool = False
    """Give the actor and each critic an output layer for every task."""
    tau: Annotated[float, Positive(1.0)] = 0.02
    """How far the target critics move towards the critics at each update."""
    actor_every: Annotated[int, Whole(1, 1000)] = 2
    """Critic updates for each update of the actor and the temperatures."""
    initial_temperature: Annotated[float | None, Positive(1e6)] = None
    """The entropy's first weight, which each task then tunes: 0.01, or less when taught."""
    target_entropy: Annotated[float | None, Between(-20.0, math.log(2.0))] = None
    """The entropy to aim at, per action dimension: -0.5, or -1.5 when taught."""
    scale_rewards: bool = True
    """Scale each task's rewards so that its values are of order one."""

    def defaults(self, suite: Suite, start: NetworkPolicy | None) -> dict[str, Any]:
        values = {
            "reward": "dense",
            "gamma": 0.99 if not suite.spec.sawyer else 0.97,
            "envs_per_task": max(4, math.ceil(32 / len(suite.tasks))),
            "shove_chance": 0.015,
            "solved_share": 0.2,
            "steps_per_update": 16.0,
            "initial_temperature": 0.01,
            "target_entropy": -0.5,
        }
        if not suite.spec.sawyer:
            values |= {"envs_per_task": 4, "shove_chance": 0.0, "steps_per_update": 2.0}
        if taught_all(start, suite):  # the usual exploration would undo what it was taught
            values |= {"shove_chance": 0.0, "initial_temperature": 1e-3, "target_entropy": -1.5}
        if self.reward == "success":  # a bonus at every step would pay for stalling
            values |= {"initial_temperature": 1e-5}
        return values

    def resolved(self, suite: Suite, start: NetworkPolicy | None = None) -> Self:
        config = super().resolved(suite, start)
        for name in ("batch_size", "buffer_size"):
            if getattr(self, name) < len(suite.tasks):
                raise InputError(f"{name} must be at least the {len(suite.tasks)} tasks")
        if not config.round_steps / MAX_ROLLOUT <= 1 <= config.round_updates:
            raise InputError(
                f"tasks * envs_per_task * rollout_steps is {config.round_steps:,}; it must be "
                f"from steps_per_update ({config.steps_per_update:g}) to {MAX_ROLLOUT:,}"
            )
        return config

    @property
    def round_steps(self) -> int:
        assert self.num_tasks and self.envs_per_task
        return self.num_tasks * self.envs_per_task * self.rollout_steps

    @property
    def round_updates(self) -> int:
        assert self.steps_per_update
        return int(self.round_steps / self.steps_per_update + 1e-9)

    @property
    def heads(self) -> int:
        assert self.num_tasks
        return self.num_tasks if self.multi_head else 1

    def default_steps(self, suite: Suite) -> int:
        return 200_000 if not suite.spec.sawyer else 260_000 + 40_000 * len(suite.tasks)

    def learner(self, collector: Collector, seed: int, start: NetworkPolicy | None) -> Learner:
        from handiwork.algos.sac.learner import SAC  # loads JAX

        return SAC(self, collector, seed, start)

    def network_of(self, start: NetworkPolicy) -> dict[str, Any]:
        return super().network_of(start) | {"multi_head": start.heads > 1}
