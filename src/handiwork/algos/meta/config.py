"""The settings of RL², MAML and PEARL."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Self

from handiwork.algos.meta.recurrent_network import MEMORIES
from handiwork.algos.meta.trials import Trials
from handiwork.errors import InputError
from handiwork.learn.algorithm import Learner, Needs, NetworkConfig
from handiwork.learn.collector import MAX_ROLLOUT, Collector
from handiwork.policy.network import NetworkPolicy
from handiwork.settings import Between, OneOf, Positive, Whole, Widths
from handiwork.sim.suites import Suite

_MAX_BATCH = 10_000
_TRIALS_IN_A_SCORE = 100


@dataclass(frozen=True, kw_only=True)
class MetaConfig(NetworkConfig):
    example: ClassVar[str] = "--task ML1:reach"
    adapts: ClassVar[bool] = True
    structure: ClassVar[tuple[str, ...]] = (
        *NetworkConfig.structure,
        *("meta_batch", "trial_episodes", "action_repeat", "reward"),
    )
    needs: ClassVar[Needs] = {
        "least_meta_batch": (
            "a run with no --meta-batch or --envs-per-task",
            lambda s: 0 <= s.meta_batch - s.least_meta_batch < s.num_tasks,
        ),
    }

    meta_batch: Annotated[int | None, Whole(1, _MAX_BATCH)] = None
    """Trials at once, each on its own goal. It must be a multiple of the number of tasks."""
    least_meta_batch: Annotated[int, Whole(1, _MAX_BATCH)] = 100
    """Without meta_batch, the first multiple of the number of tasks from here is taken."""
    trial_episodes: Annotated[int, Whole(1, 100)] = 3
    """Episodes on one goal."""
    action_repeat: Annotated[int, Whole(1, 50)] = 3
    """Steps that each action is held for, in training and when scored."""
    reward: Annotated[str, OneOf(("dense", "compressed"))] = "compressed"
    """dense, the task's own; or compressed, its log and a bonus for the full reward."""
    gamma: Annotated[float, Between(0.0, 0.9999)] = 0.98
    """Discount, per step."""

    @property
    def together(self) -> int:
        """How many environments a trial takes."""
        return 1

    @property
    def episode_decisions(self) -> int:
        assert self.episode_steps
        return self.episode_steps // self.action_repeat

    @property
    def kept_decisions(self) -> int:
        """For each environment, at most."""
        return self.episode_decisions

    def resolved(self, suite: Suite, start: NetworkPolicy | None = None) -> Self:
        if not suite.hides_goal:
            task = suite.tasks[0] if suite.spec.sawyer and not suite.files else "push-v3"
            raise InputError(
                f"{self.name} learns to adapt to hidden goals, and {suite.name} is no ML suite; "
                f"use ML1:{task}, ML10 or ML45, or train ppo or sac on it"
            )
        if start:
            raise InputError(f"{self.name} cannot start from a policy; leave model_path out")
        tasks = len(suite.tasks)
        each = self._trials_per_task(suite)
        config = replace(self, meta_batch=each * tasks, envs_per_task=each * self.together)
        config = NetworkConfig.resolved(config, suite, start)
        assert config.episode_steps
        if config.episode_steps % self.action_repeat:
            raise InputError(
                f"episode_steps ({config.episode_steps}) must be a multiple of action_repeat "
                f"({self.action_repeat})"
            )
        if (kept := each * tasks * self.together * config.kept_decisions) > MAX_ROLLOUT:
            raise InputError(
                f"a meta_batch of {each * tasks:,} would keep {kept:,} decisions; lower it, "
                f"since the most is {MAX_ROLLOUT:,}"
            )
        return config

    def whole_holds(self, steps: int) -> int:
        return steps - steps % self.action_repeat

    def scored_episodes(self, suite: Suite) -> int:
        return min(math.ceil(_TRIALS_IN_A_SCORE / len(suite.tasks)), suite.official_trials)

    def trials(self, collector: Collector) -> Trials:
        return Trials(collector, self.action_repeat)

    def _trials_per_task(self, suite: Suite) -> int:
        tasks, batch, envs = len(suite.tasks), self.meta_batch, self.envs_per_task
        if batch and batch % tasks:
            above = math.ceil(batch / tasks) * tasks
            raise InputError(
                f"meta_batch is {batch}, which does not divide among the {tasks} tasks of "
                f"{suite.name}; use {above} or another multiple of {tasks}"
            )
        if batch or not envs:
            each = math.ceil((batch or self.least_meta_batch) / tasks)
        else:
            each = max(envs // self.together, 1)
        if envs not in (None, each * self.together):
            raise InputError(
                f"envs_per_task is {envs}, and this meta-batch takes {each * self.together}; "
                "leave envs_per_task out"
            )
        return each


@dataclass(frozen=True, kw_only=True)
class RL2Config(MetaConfig):
    """RL²: recurrent PPO, whose memory lasts across the episodes of a trial."""

    name: ClassVar[str] = "rl2"
    structure: ClassVar[tuple[str, ...]] = (*MetaConfig.structure, "memory", "cells")
    needs: ClassVar[Needs] = {
        "cells": ("a --memory other than none", lambda s: s.memory != "none"),
    }

    memory: Annotated[str, OneOf(MEMORIES)] = "clues"
    """gru; clues, a GRU and two summaries of the rewards; or none, a policy that cannot adapt."""
    search: bool = False
    """Adapt by also trying mirrored views, and repeat the best episode. It helps on new tasks."""
    cells: Annotated[int, Whole(1, 2048)] = 32
    """The GRU's size."""
    chunk_decisions: Annotated[int, Whole(1, 5000)] = 16
    """Decisions that a gradient flows back through."""
    rollout_chunks: Annotated[int, Whole(1, 1000)] = 1
    """Chunks per environment between updates."""
    trial_returns: bool = False
    """Sum rewards across a trial's episodes, and do not bootstrap at the end of each."""
    gae_lambda: Annotated[float, Between(0.0, 1.0)] = 0.92
    """Decay of the advantage trace, per step."""
    num_epochs: Annotated[int, Whole(1, 1000)] = 4
    """Passes over each rollout."""
    num_gradient_steps: Annotated[int, Whole(1, 10_000)] = 4
    """Minibatches per epoch, at most."""
    clip_range: Annotated[float, Positive()] = 0.2
    """How far the probability ratio may move before it earns nothing more."""
    entropy_coefficient: Annotated[float, Between(0.0, 10.0)] = 0.01
    """Weight of the entropy bonus."""
    optimism: Annotated[float, Between(0.0, 100.0)] = 2.0
    """Extra weight on the part of an advantage above one deviation."""
    bounds_penalty: Annotated[float, Between(0.0, 100.0)] = 0.01
    """Weight of a loss that keeps mean actions within the bounds, where noise still counts."""
    initial_log_std: Annotated[float, Between(-10.0, 2.0)] = -0.3
    """Log of the exploration noise's deviation at the start."""
    calm_share: Annotated[float, Between(0.0, 1.0)] = 0.5
    """The share of episodes whose noise fades over the budget, so that it also acts without."""
    shove_chance: Annotated[float | None, Between(0.0, 0.1)] = None
    """Chance that a shove replaces a decision, in a trial that has not had the full reward."""
    max_grad_norm: Annotated[float, Positive()] = 1.0
    """Limit on the gradient's norm, for the actor and the critic separately."""

    @property
    def kept_decisions(self) -> int:
        return self.chunk_decisions * self.rollout_chunks

    def defaults(self, suite: Suite, start: NetworkPolicy | None) -> dict[str, Any]:
        if self.search and self.memory == "none":
            raise InputError("search adapts, and a memory of none must not; leave one of them out")
        values = {"learning_rate": 1e-3, "episode_steps": self.whole_holds(150)}
        if len(suite.tasks) == 1:
            return values | {"hidden_sizes": (128, 128), "shove_chance": 0.0}
        return values | {"shove_chance": 0.015}

    def default_steps(self, suite: Suite) -> int:
        return 400_000 if len(suite.tasks) == 1 else 2_300_000 + 20_000 * len(suite.tasks)

    def learner(self, collector: Collector, seed: int, start: NetworkPolicy | None) -> Learner:
        from handiwork.algos.meta.rl2 import RL2  # loads JAX

        return RL2(self, self.trials(collector), seed, collector.pool.tasks)


@dataclass(frozen=True, kw_only=True)
class MAMLConfig(MetaConfig):
    """MAML: weights that one policy gradient adapts, found by TRPO through that step."""

    name: ClassVar[str] = "maml"
    needs: ClassVar[Needs] = {
        "initialisation": ("another algorithm", lambda s: False),
    }

    least_meta_batch: Annotated[int, Whole(1, _MAX_BATCH)] = 10
    """Without meta_batch, the first multiple of the number of tasks from here is taken."""
    trial_episodes: Annotated[int, Whole(1, 100)] = 10
    """Episodes on one goal before the inner step, and again after it."""
    action_repeat: Annotated[int, Whole(1, 50)] = 5
    """Steps that each action is held for, in training and when scored."""
    gamma: Annotated[float, Between(0.0, 0.9999)] = 0.95
    """Discount, per step."""
    inner_rate: Annotated[float, Positive(100.0)] = 0.1
    """The inner step's size."""
    initial_log_std: Annotated[float, Between(-10.0, 2.0)] = -0.5
    """Log of the exploration noise's deviation at the start."""
    max_kl: Annotated[float, Positive(10.0)] = 0.05
    """The outer step's limit on the adapted policies' KL divergence. It anneals like a rate."""
    conjugate_steps: Annotated[int, Whole(1, 1000)] = 10
    """Iterations of conjugate gradients."""
    damping: Annotated[float, Positive(100.0)] = 0.1
    """Added to the Fisher matrix's diagonal."""
    backtracks: Annotated[int, Whole(1, 100)] = 15
    """Tries of the line search."""
    backtrack_ratio: Annotated[float, Positive(0.99)] = 0.8
    """By how much each try shortens the step."""

    @property
    def together(self) -> int:
        return self.trial_episodes

    def defaults(self, suite: Suite, start: NetworkPolicy | None) -> dict[str, Any]:
        if self.learning_rate:
            raise InputError("maml has no learning_rate; set inner_rate, or max_kl")
        steps = self.whole_holds(75 if len(suite.tasks) == 1 else 100)
        return {"hidden_sizes": (64, 64), "episode_steps": steps}

    def default_steps(self, suite: Suite) -> int:
        return 750_000 if len(suite.tasks) == 1 else 1_500_000

    def learner(self, collector: Collector, seed: int, start: NetworkPolicy | None) -> Learner:
        from handiwork.algos.meta.maml import MAML  # loads JAX

        return MAML(self, self.trials(collector), seed, collector.pool.tasks)


@dataclass(frozen=True, kw_only=True)
class PEARLConfig(MetaConfig):
    """PEARL: SAC, given a latent task that an encoder infers from recent transitions."""

    name: ClassVar[str] = "pearl"
    structure: ClassVar[tuple[str, ...]] = (
        *MetaConfig.structure,
        *("latent_size", "context_sizes", "buffer_decisions", "critic_layer_norm"),
    )

    least_meta_batch: Annotated[int, Whole(1, _MAX_BATCH)] = 50
    """Without meta_batch, the first multiple of the number of tasks from here is taken."""
    gamma: Annotated[float, Between(0.0, 0.9999)] = 0.93
    """Discount, per step."""
    latent_size: Annotated[int, Whole(1, 256)] = 5
    """The latent's size."""
    context_sizes: Annotated[tuple[int, ...], Widths()] = (64, 64)
    """The encoder's layer widths."""
    context_batch: Annotated[int, Whole(1, 1024)] = 64
    """Transitions from a goal's latest trial that give its belief in an update."""
    goals_per_update: Annotated[int, Whole(1, 256)] = 16
    """How many of the meta-batch's goals an update takes."""
    batch_per_goal: Annotated[int, Whole(1, 1024)] = 16
    """Transitions of each for the critics, from all that are kept."""
    buffer_decisions: Annotated[int, Whole(1, MAX_ROLLOUT)] = 5000
    """Decisions that are kept for each goal."""
    steps_per_update: Annotated[float, Between(0.01, 1e6)] = 20.0
    """Environment steps for each gradient update."""
    kl_weight: Annotated[float, Between(0.0, 1e3)] = 1e-4
    """Weight of the belief's KL divergence from the unit prior."""
    tau: Annotated[float, Positive(1.0)] = 0.02
    """How far the target critics move towards the critics at each update."""
    critic_layer_norm: bool = True
    """Normalise the critics' hidden layers."""
    initial_temperature: Annotated[float, Positive(1e6)] = 0.02
    """The entropy's first weight, which is then tuned."""
    target_entropy: Annotated[float, Between(-20.0, math.log(2.0))] = 0.0
    """The entropy to aim at, per action dimension."""

    @property
    def kept_decisions(self) -> int:
        return self.buffer_decisions

    def defaults(self, suite: Suite, start: NetworkPolicy | None) -> dict[str, Any]:
        steps = self.whole_holds(75 if len(suite.tasks) == 1 else 150)
        return {"learning_rate": 1e-3, "hidden_sizes": (128, 128), "episode_steps": steps}

    def default_steps(self, suite: Suite) -> int:
        return 350_000 if len(suite.tasks) == 1 else 600_000

    def learner(self, collector: Collector, seed: int, start: NetworkPolicy | None) -> Learner:
        from handiwork.algos.meta.pearl import PEARL  # loads JAX

        return PEARL(self, self.trials(collector), seed, collector.pool.tasks)
