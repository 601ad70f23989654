"""The settings of RL², MAML and PEARL."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Self

from handiwork.errors import InputError
from handiwork.learn.algorithm import Learner, Needs, NetworkConfig
from handiwork.learn.collector import MAX_ROLLOUT, Collector
from handiwork.policy.network import NetworkPolicy
from handiwork.settings import Between, OneOf, Positive, Whole, Widths
from handiwork.sim.suites import Suite

_MAX_BATCH = 10_000
_TRIALS_IN_A_SCORE = 100
_FOR_PPO = """
    initialisation unadapted_weight gae_lambda num_epochs num_gradient_steps clip_range
    entropy_coefficient optimism bounds_penalty
"""
_FOR_TRPO = "max_kl conjugate_steps damping backtracks backtrack_ratio"


@dataclass(frozen=True, kw_only=True)
class MetaConfig(NetworkConfig):
    example: ClassVar[str] = "--task ML1:reach"
    adapts: ClassVar[bool] = True
    structure: ClassVar[tuple[str, ...]] = (
        *NetworkConfig.structure,
        *("meta_batch", "trial_episodes", "action_repeat", "reward"),
        *("random_shift", "mirror_chance"),
    )
    needs: ClassVar[Needs] = {
        "least_meta_batch": (
            "a run with no --meta-batch or --envs-per-task",
            lambda s: 0 <= s.meta_batch - s.least_meta_batch < s.num_tasks,
        ),
    }

    meta_batch: Annotated[int | None, Whole(1, _MAX_BATCH)] = None
    """Meta-batch size: trials at once, each on its own goal. A multiple of the number of tasks."""
    least_meta_batch: Annotated[int, Whole(1, _MAX_BATCH)] = 100
    """Default meta-batch size, before it is rounded up to a multiple of the number of tasks."""
    trial_episodes: Annotated[int, Whole(1, 100)] = 3
    """Episodes per trial: how many are played on one goal."""
    action_repeat: Annotated[int, Whole(1, 50)] = 3
    """Action repeat (frame skip): steps per decision, in training and when scored."""
    reward: Annotated[str, OneOf(("dense", "compressed"))] = "compressed"
    """Reward shaping: dense is the task's own; compressed is its log, plus a bonus at its top."""
    gamma: Annotated[float, Between(0.0, 0.9999)] = 0.98
    """Discount factor, per environment step."""
    random_shift: Annotated[float, Between(0.0, 1.0)] = 0.02
    """Data augmentation: a training trial sees the table shifted by up to this many metres."""
    mirror_chance: Annotated[float, Between(0.0, 1.0)] = 0.0
    """Data augmentation: probability that a training trial is mirrored, for each of x and y."""

    @property
    def envs_per_trial(self) -> int:
        return 1

    @property
    def episode_decisions(self) -> int:
        assert self.episode_steps
        return self.episode_steps // self.action_repeat

    @property
    def trial_decisions(self) -> int:
        return self.trial_episodes * self.episode_decisions

    @property
    def stored_decisions(self) -> int:
        """The most decisions that are stored for each environment."""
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
        config = replace(self, meta_batch=each * tasks, envs_per_task=each * self.envs_per_trial)
        config = NetworkConfig.resolved(config, suite, start)
        assert config.episode_steps
        if config.episode_steps % self.action_repeat:
            raise InputError(
                f"episode_steps ({config.episode_steps}) must be a multiple of action_repeat "
                f"({self.action_repeat})"
            )
        if (stored := each * tasks * self.envs_per_trial * config.stored_decisions) > MAX_ROLLOUT:
            raise InputError(
                f"a meta_batch of {each * tasks:,} would keep {stored:,} decisions; lower it, "
                f"since the most is {MAX_ROLLOUT:,}"
            )
        return config

    def defaults(self, suite: Suite, start: NetworkPolicy | None) -> dict[str, Any]:
        values = self.tuned("metaworld", "one_task" if len(suite.tasks) == 1 else "many_tasks")
        values["episode_steps"] -= values["episode_steps"] % self.action_repeat
        return values

    def default_steps(self, suite: Suite) -> int:
        steps: dict[str, int] = self.tuned("steps")
        if len(suite.tasks) == 1:
            return steps["one_task"]
        return steps["many_tasks"] + steps.get("per_task", 0) * len(suite.tasks)

    def scored_episodes(self, suite: Suite) -> int:
        return min(math.ceil(_TRIALS_IN_A_SCORE / len(suite.tasks)), suite.official_trials)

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
            each = max(envs // self.envs_per_trial, 1)
        if envs not in (None, each * self.envs_per_trial):
            raise InputError(
                f"envs_per_task is {envs}, and this meta-batch takes {each * self.envs_per_trial}; "
                "leave envs_per_task out"
            )
        return each


@dataclass(frozen=True, kw_only=True)
class MetaPPOConfig(MetaConfig):
    """What RL² and MAML share, since both learn by PPO."""

    gae_lambda: Annotated[float, Between(0.0, 1.0)] = 0.92
    """Lambda of generalised advantage estimation (GAE), per environment step."""
    num_epochs: Annotated[int, Whole(1, 1000)] = 4
    """Epochs: passes over each rollout."""
    num_gradient_steps: Annotated[int, Whole(1, 10_000)] = 4
    """Minibatches per epoch, at most."""
    clip_range: Annotated[float, Positive()] = 0.2
    """PPO's clip range: how far from 1 the probability ratio still gets a gradient."""
    entropy_coefficient: Annotated[float, Between(0.0, 10.0)] = 0.01
    """Weight of the entropy bonus."""
    optimism: Annotated[float, Between(0.0, 100.0)] = 2.0
    """Extra weight on large advantages: on the part above one standard deviation."""
    bounds_penalty: Annotated[float, Between(0.0, 100.0)] = 0.01
    """Weight of the action bounds loss, which keeps mean actions where noise has an effect."""


@dataclass(frozen=True, kw_only=True)
class RL2Config(MetaPPOConfig):
    """RL²: recurrent PPO, whose memory lasts across the episodes of a trial."""

    name: ClassVar[str] = "rl2"
    structure: ClassVar[tuple[str, ...]] = (*MetaConfig.structure, "memory", "cells")
    needs: ClassVar[Needs] = {"cells": ("a --memory other than none", lambda s: s.memory != "none")}

    random_shift: Annotated[float, Between(0.0, 1.0)] = 0.0
    """Data augmentation: a training trial sees the table shifted by up to this many metres."""
    memory: Annotated[str, OneOf(("clues", "gru", "none"))] = "clues"
    """The policy's memory: gru; clues, a GRU with reward summaries; or none, which cannot adapt."""
    search: bool = False
    """Test-time search: try mirrored observations too, and repeat the best episode."""
    cells: Annotated[int, Whole(1, 2048)] = 32
    """Size of the GRU's hidden state."""
    chunk_decisions: Annotated[int, Whole(1, 5000)] = 16
    """Truncated backpropagation through time: decisions that a gradient flows back through."""
    rollout_chunks: Annotated[int, Whole(1, 1000)] = 1
    """Rollout length per environment, in chunks of --chunk-decisions."""
    trial_returns: bool = False
    """Compute returns over a whole trial, without bootstrapping at the end of each episode."""
    initial_log_std: Annotated[float, Between(-10.0, 2.0)] = -0.3
    """Initial log standard deviation of the policy's Gaussian exploration noise."""
    calm_share: Annotated[float, Between(0.0, 1.0)] = 0.5
    """Fraction of episodes whose exploration noise decays, so the policy also works without."""
    shove_chance: Annotated[float | None, Between(0.0, 0.1)] = None
    """Temporally extended exploration (εz-greedy): probability that a decision starts a random
    move, in a trial that has not had the full reward."""
    max_grad_norm: Annotated[float, Positive()] = 1.0
    """Gradient clipping: the largest norm, for the actor and the critic separately."""

    @property
    def stored_decisions(self) -> int:
        return self.chunk_decisions * self.rollout_chunks

    def defaults(self, suite: Suite, start: NetworkPolicy | None) -> dict[str, Any]:
        if self.search and self.memory == "none":
            raise InputError("search adapts, and a memory of none must not; leave one of them out")
        return super().defaults(suite, start)

    def learner(self, collector: Collector, seed: int, start: NetworkPolicy | None) -> Learner:
        from handiwork.algos.meta.rl2 import RL2  # loads JAX

        return RL2(self, collector, seed)


@dataclass(frozen=True, kw_only=True)
class MAMLConfig(MetaPPOConfig):
    """MAML: weights that a policy gradient adapts, found by PPO or TRPO through that step."""

    name: ClassVar[str] = "maml"
    structure: ClassVar[tuple[str, ...]] = (*MetaConfig.structure, "outer_step", "learn_rates")
    needs: ClassVar[Needs] = {
        _FOR_PPO: ("--outer-step ppo", lambda s: s.outer_step == "ppo"),
        _FOR_TRPO: ("--outer-step trpo", lambda s: s.outer_step == "trpo"),
    }

    least_meta_batch: Annotated[int, Whole(1, _MAX_BATCH)] = 20
    """Default meta-batch size, before it is rounded up to a multiple of the number of tasks."""
    trial_episodes: Annotated[int, Whole(1, 100)] = 3
    """Episodes on one goal before the inner gradient step, and again after it."""
    action_repeat: Annotated[int, Whole(1, 50)] = 5
    """Action repeat (frame skip): steps per decision, in training and when scored."""
    inner_rate: Annotated[float, Positive(100.0)] = 0.1
    """Inner-loop learning rate: the size of the adaptation step."""
    learn_rates: bool = True
    """Learn the inner step's rates too, as in Meta-SGD, starting from --inner-rate."""
    further_steps: bool = True
    """Once trained, take an inner step after each --trial-episodes episodes, not one on all."""
    inner_gamma: Annotated[float | None, Between(0.0, 0.9999)] = 0.85
    """Discount factor of the inner step's returns, and of TRPO's. None takes --gamma."""
    inner_baseline: Annotated[str, OneOf(("reward", "state"))] = "reward"
    """What the linear baseline of those returns is fitted to: the last reward, or the state."""
    initial_log_std: Annotated[float, Between(-10.0, 2.0)] = -0.5
    """Initial log standard deviation of the policy's Gaussian exploration noise."""
    outer_step: Annotated[str, OneOf(("ppo", "trpo"))] = "ppo"
    """The outer loop's optimiser: ppo with a critic, as in ProMP; or trpo, as published."""
    unadapted_weight: Annotated[float, Between(0.0, 100.0)] = 0.5
    """Weight of PPO's loss on the episodes from before the inner step."""
    num_epochs: Annotated[int, Whole(1, 1000)] = 6
    """Epochs: passes over each meta-batch."""
    num_gradient_steps: Annotated[int, Whole(1, 10_000)] = 5
    """Minibatches per epoch, at most."""
    max_kl: Annotated[float, Positive(10.0)] = 0.05
    """TRPO's trust region: the largest KL divergence of the adapted policies. It is annealed."""
    conjugate_steps: Annotated[int, Whole(1, 1000)] = 10
    """Conjugate gradient iterations in each TRPO step."""
    damping: Annotated[float, Positive(100.0)] = 0.1
    """Damping that TRPO adds to the diagonal of the Fisher matrix."""
    backtracks: Annotated[int, Whole(1, 100)] = 15
    """Most tries in TRPO's backtracking line search."""
    backtrack_ratio: Annotated[float, Positive(0.99)] = 0.8
    """Factor by which TRPO's line search shortens the step at each try."""

    @property
    def envs_per_trial(self) -> int:
        return self.trial_episodes

    def defaults(self, suite: Suite, start: NetworkPolicy | None) -> dict[str, Any]:
        values = super().defaults(suite, start)
        if self.outer_step == "trpo":
            del values["learning_rate"]
            if self.learning_rate:
                raise InputError("maml with trpo has no learning_rate; set inner_rate, or max_kl")
        return values

    def learner(self, collector: Collector, seed: int, start: NetworkPolicy | None) -> Learner:
        from handiwork.algos.meta.maml import MAML  # loads JAX

        return MAML(self, collector, seed)


@dataclass(frozen=True, kw_only=True)
class PEARLConfig(MetaConfig):
    """PEARL: SAC, given a latent task that an encoder infers from recent transitions."""

    name: ClassVar[str] = "pearl"
    structure: ClassVar[tuple[str, ...]] = (
        *MetaConfig.structure,
        *("latent_size", "context_sizes", "buffer_decisions", "critic_layer_norm"),
        *("new_goals", "reward_trends", "reward_weight", "shove_chance"),
    )

    least_meta_batch: Annotated[int, Whole(1, _MAX_BATCH)] = 50
    """Default meta-batch size, before it is rounded up to a multiple of the number of tasks."""
    trial_episodes: Annotated[int, Whole(1, 100)] = 4
    """Episodes per trial: how many are played on one goal."""
    action_repeat: Annotated[int, Whole(1, 50)] = 5
    """Action repeat (frame skip): steps per decision, in training and when scored."""
    gamma: Annotated[float, Between(0.0, 0.9999)] = 0.975
    """Discount factor, per environment step."""
    new_goals: bool = True
    """Draw a new goal for each trial. If off, each environment keeps one for the whole run."""
    reward_trends: bool = True
    """Add to the context how the reward changed while each action was repeated."""
    reward_weight: Annotated[float, Between(0.0, 1e3)] = 1.0
    """Weight of an auxiliary loss: a decoder predicts rewards from the latent, as in VariBAD."""
    shove_chance: Annotated[float | None, Between(0.0, 0.1)] = None
    """Temporally extended exploration (εz-greedy): probability that a decision starts a random
    move, in a trial that has not had the full reward."""
    latent_size: Annotated[int | None, Whole(1, 256)] = None
    """Size of the latent task variable: 5, or 8 for several tasks."""
    context_sizes: Annotated[tuple[int, ...], Widths()] = (64, 64)
    """Layer widths of the context encoder."""
    context_batch: Annotated[int, Whole(1, 1024)] = 48
    """Context batch size: transitions from one trial that the encoder is given."""
    goals_per_update: Annotated[int, Whole(1, 256)] = 16
    """Goals sampled from the meta-batch for each gradient update."""
    batch_per_goal: Annotated[int, Whole(1, 1024)] = 16
    """Batch size per goal: transitions drawn from its replay buffer for SAC's losses."""
    buffer_decisions: Annotated[int, Whole(1, MAX_ROLLOUT)] = 5000
    """Replay buffer size for each goal, in decisions."""
    steps_per_update: Annotated[float, Between(0.01, 1e6)] = 40.0
    """Environment steps per gradient update: the inverse of the update-to-data ratio."""
    kl_weight: Annotated[float, Between(0.0, 1e3)] = 1e-4
    """Weight of the KL divergence between the latent's posterior and its unit Gaussian prior."""
    tau: Annotated[float, Positive(1.0)] = 0.02
    """Polyak averaging rate: how far the target critics move to the critics in each update."""
    critic_layer_norm: bool = True
    """Layer normalisation in the critics' hidden layers."""
    initial_temperature: Annotated[float, Positive(1e6)] = 0.02
    """Initial entropy temperature (alpha), which is then tuned automatically."""
    target_entropy: Annotated[float, Between(-20.0, math.log(2.0))] = -0.25
    """Target entropy for tuning the temperature, per action dimension."""

    @property
    def stored_decisions(self) -> int:
        return self.buffer_decisions

    def learner(self, collector: Collector, seed: int, start: NetworkPolicy | None) -> Learner:
        from handiwork.algos.meta.pearl import PEARL  # loads JAX

        return PEARL(self, collector, seed)
