"""PPO's settings."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, Self

from handiwork.algos.interface import AlgoConfig, Learner
from handiwork.errors import InputError, check_integer, check_number
from handiwork.learn.rollouts import Collector
from handiwork.sim.suites import ALL_TASKS, EPISODE_STEPS

MAX_BATCH = 4_000_000  # steps in one rollout, at about 2 kB each


@dataclass(frozen=True, kw_only=True)
class PPOConfig(AlgoConfig):
    """Proximal policy optimisation, with defaults tuned for wall-clock time."""

    name: ClassVar[str] = "ppo"

    num_tasks: int | None = None
    """If given, it must equal the number of tasks trained on."""
    envs_per_task: int | None = None
    """Environments per task at the start. By default about 64 in all, and 4 or more per task."""
    episode_steps: int = 150
    """Length of a training episode. Scoring always allows 500 steps."""
    rollout_steps: int = 50
    """Steps per environment between updates."""
    solved_share: float = 0.2
    """A solved task's share of environments, relative to a failing one's. 1 shares equally."""
    shove_chance: float | None = None
    """Chance per step that a failing task's arm is shoved. By default 0.015, or 0 for one task."""
    shove_steps: int = 12
    """A shove lasts from half this many steps to this many."""
    hidden_sizes: tuple[int, ...] = (256, 256)
    """Layer widths of the actor, and of the critic."""
    initial_log_std: float = -0.3
    """Log of the exploration noise's deviation at the start."""
    gamma: float = 0.98
    """Discount."""
    gae_lambda: float = 0.92
    """Decay of the advantage trace."""
    num_epochs: int = 4
    """Passes over each rollout."""
    num_gradient_steps: int = 8
    """Minibatches per epoch."""
    learning_rate: float = 6e-4
    """Adam's step size at the start. It falls linearly to zero."""
    clip_range: float = 0.2
    """How far the probability ratio may move before it earns nothing more."""
    value_clip: float | None = 1.0
    """The same for values, in deviations of a task's returns. None turns it off."""
    target_kl: float | None = 0.1
    """End an update once a minibatch's KL divergence passes this. None turns it off."""
    entropy_coefficient: float = 0.005
    """Weight of the entropy bonus."""
    max_grad_norm: float = 1.0
    """Limit on the gradient's norm, for the actor and the critic separately."""

    def __post_init__(self) -> None:
        optional = ("num_tasks", "envs_per_task", "shove_chance", "value_clip", "target_kl")
        for name, value in vars(self).items():
            if value is None and name in optional:
                continue
            if name in _INTEGER_LIMITS:
                value = check_integer(name, value, 1, _INTEGER_LIMITS[name])
            elif name in _RANGES:
                value = check_number(name, value, *_RANGES[name])
            elif name in _POSITIVE_LIMITS:
                value = check_number(name, value, 0.0, _POSITIVE_LIMITS[name], above=True)
            object.__setattr__(self, name, value)
        if not isinstance(self.hidden_sizes, tuple | list) or not 1 <= len(self.hidden_sizes) <= 8:
            raise InputError(f"hidden_sizes must list 1 to 8 widths, not {self.hidden_sizes!r}")
        sizes = tuple(check_integer("hidden_sizes", size, 1, 8192) for size in self.hidden_sizes)
        object.__setattr__(self, "hidden_sizes", sizes)

    def resolved(self, num_tasks: int) -> Self:
        if self.num_tasks not in (None, num_tasks):
            raise InputError(f"num_tasks is {self.num_tasks}, but {num_tasks} were named")
        envs_per_task = self.envs_per_task or max(4, math.ceil(64 / num_tasks))
        batch = num_tasks * envs_per_task * self.rollout_steps
        if not self.num_gradient_steps <= batch <= MAX_BATCH:
            raise InputError(
                f"tasks * envs_per_task * rollout_steps is {batch:,}; it must be from "
                f"num_gradient_steps ({self.num_gradient_steps:,}) to {MAX_BATCH:,}"
            )
        shove_chance = self.shove_chance
        if shove_chance is None:
            # It is other tasks' habits that lead into dead ends. Alone, shoves only slow learning.
            shove_chance = 0.015 if num_tasks > 1 else 0.0
        return replace(
            self, num_tasks=num_tasks, envs_per_task=envs_per_task, shove_chance=shove_chance
        )

    def default_steps(self, num_tasks: int) -> int:
        return 120_000 + 168_000 * num_tasks

    def learner(self, collector: Collector, seed: int) -> Learner:
        from handiwork.algos.ppo.learner import PPO  # loads JAX

        return PPO(self, collector, seed)


_INTEGER_LIMITS = {
    "num_tasks": len(ALL_TASKS),
    "envs_per_task": 100_000,
    "episode_steps": EPISODE_STEPS,
    "rollout_steps": 100_000,
    "shove_steps": 50,
    "num_epochs": 1000,
    "num_gradient_steps": 100_000,
}
_RANGES = {
    "shove_chance": (0.0, 0.1),
    "initial_log_std": (-10.0, 2.0),
    "gamma": (0.0, 1.0),
    "gae_lambda": (0.0, 1.0),
    "entropy_coefficient": (0.0, 10.0),
}
_POSITIVE_LIMITS = {
    "solved_share": 1.0,
    "learning_rate": math.inf,
    "clip_range": math.inf,
    "value_clip": math.inf,
    "target_kl": math.inf,
    "max_grad_norm": math.inf,
}
