"""The settings that SAC and TD3 share, alone, offline and inside inverse RL."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self

from handiwork.errors import InputError
from handiwork.learn.algorithm import Needs, NetworkConfig
from handiwork.learn.collector import MAX_ROLLOUT
from handiwork.learn.online import RewardConfig, taught_all
from handiwork.policy.network import NetworkPolicy
from handiwork.settings import Between, Positive, Whole
from handiwork.sim.suites import Suite


@dataclass(frozen=True, kw_only=True)
class CriticsConfig(NetworkConfig):
    num_critics: Annotated[int, Whole(1, 50)] = 2
    """Number of Q networks. Targets use the lowest of their values (clipped double Q-learning)."""
    critic_layer_norm: bool = True
    """Layer normalisation in the critics' hidden layers."""
    tau: Annotated[float, Positive(1.0)] = 0.02
    """Polyak averaging rate: how far the target networks move at each of their updates."""
    actor_every: Annotated[int, Whole(1, 1000)] = 2
    """Policy delay: critic updates per actor update."""

    def base_recipe(self) -> dict[str, Any]:
        """The keywords that `actor_critic.BaseRecipe` requires."""
        return {
            "widths": self.widths,
            "initialisation": self.initialisation,
            "critic_layer_norm": self.critic_layer_norm,
            "num_critics": self.num_critics,
            "tau": self.tau,
            "actor_every": self.actor_every,
        }


@dataclass(frozen=True, kw_only=True)
class ActorCriticConfig(CriticsConfig):
    rollout_steps: Annotated[int, Whole(1, 100_000)] = 32
    """Rollout length: steps per environment between rounds of gradient updates."""
    buffer_size: Annotated[int, Whole(1, 10**9)] = 1_000_000
    """Replay buffer capacity in transitions, split equally between the tasks."""

    @property
    def round_steps(self) -> int:
        assert self.num_tasks and self.envs_per_task
        return self.num_tasks * self.envs_per_task * self.rollout_steps

    def check_room_for_tasks(self, *sizes: str) -> None:
        for name in sizes:
            if getattr(self, name) < self.num_tasks:
                raise InputError(f"{name} must be at least the {self.num_tasks} tasks")


@dataclass(frozen=True, kw_only=True)
class OffPolicyConfig(ActorCriticConfig, RewardConfig):
    """The base of SAC and TD3, when they learn from the environment's reward."""

    structure: ClassVar[tuple[str, ...]] = (
        *RewardConfig.structure,
        *("num_critics", "multi_head", "buffer_size", "n_step", "gamma", "scale_rewards"),
        *("action_repeat", "reuse_chance"),
    )
    needs: ClassVar[Needs] = {
        "multi_head solved_batch_fraction": ("several tasks", lambda s: len(s.suite.tasks) > 1),
        "reuse_chance": ("several tasks", lambda s: len(s.suite.tasks) > 1 or not s.reuse_chance),
    }

    learning_rate: Annotated[float, Positive()] = 1e-3
    """Adam's initial learning rate."""
    steps_per_update: Annotated[float | None, Between(0.01, 1e6)] = None
    """Environment steps per gradient update: 16 on Meta-World and 2 elsewhere."""
    learning_starts: Annotated[int, Whole(0, 10**9)] = 0
    """Steps of random actions before the first update; the first episodes are random anyway."""
    batch_size: Annotated[int, Whole(1, 100_000)] = 256
    """Minibatch size: transitions per gradient update, over all tasks."""
    solved_batch_fraction: Annotated[float | None, Positive(1.0)] = None
    """A solved task's rows in a minibatch, relative to an unsolved one's: by default as
    --solved-share. Under the official protocol, high rewards make a task count as solved."""
    n_step: Annotated[int | None, Whole(1, 50)] = None
    """N-step returns: the number of rewards that a target sums before it bootstraps. 3, or
    2 under the official protocol."""
    action_repeat: Annotated[int | None, Whole(1, 50)] = None
    """Action repeat: steps that each action is held for in training."""
    reuse_chance: Annotated[float | None, Between(0.0, 1.0)] = None
    """Policy reuse: the fraction of a failing task's steps in which another task's policy acts."""
    multi_head: bool = False
    """Multi-head networks: give the actor and each critic an output layer per task."""
    scale_rewards: bool = True
    """Reward scaling: scale each task's rewards so that its Q values are of order one."""

    def defaults(self, suite: Suite, start: NetworkPolicy | None) -> dict[str, Any]:
        values = self.tuned("metaworld" if suite.spec.sawyer else "gymnasium")
        values |= {"action_repeat": 1, "n_step": 3, "reuse_chance": 0.0}
        if suite.spec.sawyer:
            values["envs_per_task"] = max(4, math.ceil(32 / len(suite.tasks)))
        return values | (self.tuned("imitation") if taught_all(start, suite) else {})

    def for_official(self, suite: Suite) -> Self:
        envs = {"envs_per_task": max(2, math.ceil(40 / len(suite.tasks)))}
        tuned = self.with_defaults(self.tuned("official") | envs)
        return super(OffPolicyConfig, tuned).for_official(suite)

    def official_steps(self, suite: Suite) -> int:
        return 1_250_000 + 175_000 * len(suite.tasks) if len(suite.tasks) > 1 else 600_000

    def resolved(self, suite: Suite, start: NetworkPolicy | None = None) -> Self:
        config = super().resolved(suite, start)
        config.check_room_for_tasks("batch_size", "buffer_size")
        if config.rollout_steps % (config.action_repeat or 1):
            raise InputError(
                f"rollout_steps ({config.rollout_steps}) must be a multiple of action_repeat "
                f"({config.action_repeat})"
            )
        if not config.round_steps / MAX_ROLLOUT <= 1 <= config.round_updates:
            raise InputError(
                f"tasks * envs_per_task * rollout_steps is {config.round_steps:,}; it must be "
                f"from steps_per_update ({config.steps_per_update:g}) to {MAX_ROLLOUT:,}"
            )
        return config

    @property
    def round_updates(self) -> int:
        assert self.steps_per_update
        return int(self.round_steps / self.steps_per_update + 1e-9)

    @property
    def equal_rows(self) -> bool:
        """Whether a batch has equally many transitions of each task, solved or not."""
        return False

    @property
    def heads(self) -> int:
        assert self.num_tasks
        return self.num_tasks if self.multi_head else 1

    def network_of(self, start: NetworkPolicy) -> dict[str, Any]:
        return super().network_of(start) | {"multi_head": start.heads > 1}
