"""PPO's settings."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self

from handiwork.errors import InputError
from handiwork.learn.algorithm import Learner, Needs, passed
from handiwork.learn.collector import MAX_ROLLOUT, Collector
from handiwork.learn.online import MANY_TASKS, RewardConfig, taught_all
from handiwork.learn.vision.settings import CAMERA_NAME, GOALS, Vision, check_has_cameras
from handiwork.policy.network import NetworkPolicy
from handiwork.policy.vision.views import VIEWS
from handiwork.settings import Between, Positive, Whole
from handiwork.sim.pool import Pool
from handiwork.sim.suites import EPISODE_STEPS, Suite


@dataclass(frozen=True, kw_only=True)
class PPOConfig(RewardConfig):
    """Proximal policy optimisation, with defaults tuned for wall-clock time."""

    name: ClassVar[str] = "ppo"
    discrete: ClassVar[bool] = True
    varied_budget: ClassVar[int] = 2
    structure: ClassVar[tuple[str, ...]] = (
        *RewardConfig.structure,
        "squash",
        "action_repeat",
        "camera",
    )
    needs: ClassVar[Needs] = {
        "repeat_until": ("an --action-repeat above 1", lambda s: s.action_repeat > 1),
        "foothold_chance": ("--sim native", lambda s: s.sim == "native" or not s.foothold_chance),
        "foothold_steps": (
            "a --foothold-chance above 0, and --sim native",
            lambda s: s.foothold_chance and s.sim == "native",
        ),
        "reuse_every": (
            "several Meta-World tasks, and --sim native",
            lambda s: (len(s.suite.tasks) > 1 and s.sim == "native") or not s.reuse_every,
        ),
        "success_bonus guidance": (
            "a Meta-World task",
            lambda s: s.suite.spec.sawyer or not (s.success_bonus or s.guidance),
        ),
        "one_hot_scale": ("several tasks", lambda s: len(s.suite.tasks) > 1),
        "steps_after_success": (
            "a Meta-World task, and a --reward other than success",
            lambda s: not s.suite.spec.terminates and s.reward != "success",
        ),
        "initial_log_std": (
            "a run with no --model-path, or a --noise-fade above 0",
            lambda s: not s.model_path or s.noise_fade,
        ),
    }
    official: ClassVar[dict[str, tuple[Any, ...]]] = {
        "foothold_chance": (0.0,),
        "reuse_every": (0,),
        "steps_after_success": (EPISODE_STEPS,),
        "success_bonus": (0.0,),
        "guidance": (0.0,),
        "camera": (None,),
    }

    camera: Annotated[str | None, CAMERA_NAME] = None
    """Learn from pixels: the actor gets this camera's frames and the hand's state, while the
    critic sees the whole state. corner is a Kinitro evaluator's, and lerobot that protocol's."""
    rollout_steps: Annotated[int | None, Whole(1, 100_000)] = None
    """Rollout length: steps per environment between updates. 50, or 24 past 25 tasks."""
    action_repeat: Annotated[int | None, Whole(1, 50)] = None
    """Action repeat: steps that each action is held for in training. 3 on Meta-World from
    scratch."""
    repeat_until: Annotated[float | None, Between(0.0, 1.0)] = None
    """Action repeat ends after this fraction of training, since scoring acts at every step."""
    foothold_chance: Annotated[float | None, Between(0.0, 0.95)] = None
    """Resets to archived states, as in Go-Explore: the probability that an episode of an unsolved
    task starts from a rarely visited state."""
    foothold_steps: Annotated[int, Whole(1, EPISODE_STEPS)] = 60
    """Length of an episode that starts from an archived state (see --foothold-chance)."""
    reuse_every: Annotated[int | None, Whole(0, 10**9)] = None
    """Policy reuse: steps per task between trials in which failing tasks try the solved tasks'
    policies, and take over a better one. 0 turns it off."""
    steps_after_success: Annotated[int | None, Whole(0, EPISODE_STEPS)] = None
    """Truncate a Meta-World episode this many steps after its first success. 20 from scratch."""
    success_bonus: Annotated[float | None, Between(0.0, 1000.0)] = None
    """Extra reward for each step of success, on a task that still fails after 30% of training."""
    guidance: Annotated[float | None, Between(0.0, 100.0)] = None
    """Reward shaping for a task that still fails after 200,000 steps: the weight of a reward for
    nearing and raising the object. Random moves, a larger success bonus and more kinds of archived
    states begin then too. 1 on a single task."""
    one_hot_scale: Annotated[float | None, Between(1.0, 100.0)] = None
    """Learn as if the task's one-hot were this much larger, so that tasks part ways sooner."""
    optimism: Annotated[float | None, Between(0.0, 100.0)] = None
    """Extra weight on large advantages: on the part above one standard deviation."""
    bounds_penalty: Annotated[float | None, Between(0.0, 100.0)] = None
    """Action bounds loss: the weight of a penalty on mean actions outside [-1, 1]."""
    squash: bool = False
    """Tanh squashing: pass actions through tanh, instead of clipping them."""
    initial_log_std: Annotated[float, Between(-10.0, 2.0)] = -0.3
    """Initial log standard deviation (log std) of the policy's Gaussian noise."""
    noise_fade: Annotated[float | None, Between(0.0, 10.0)] = None
    """Noise annealing: lower the cap on the policy's log std by this much over the second half of
    training. 0 sets no cap."""
    gae_lambda: Annotated[float, Between(0.0, 1.0)] = 0.92
    """Lambda of generalised advantage estimation (GAE). Lower gives less variance and more bias."""
    num_epochs: Annotated[int | None, Whole(1, 1000)] = None
    """Epochs: passes over each rollout in an update."""
    num_gradient_steps: Annotated[int | None, Whole(1, 100_000)] = None
    """Minibatches per epoch. 8, or 12 past 25 tasks."""
    clip_range: Annotated[float, Positive()] = 0.2
    """PPO's clip range (epsilon): how far the probability ratio may move from 1 and still gain."""
    value_clip: Annotated[float | None, Positive()] = 1.0
    """Value clipping range, in standard deviations of a task's returns. None turns it off."""
    target_kl: Annotated[float | None, Positive()] = 0.2
    """Early stopping: end an update once a minibatch's KL divergence passes this, or None."""
    entropy_coefficient: Annotated[float | None, Between(0.0, 10.0)] = None
    """Weight of the entropy bonus."""
    max_grad_norm: Annotated[float, Positive()] = 1.0
    """Gradient clipping: the largest norm, for the actor and the critic separately."""

    def defaults(self, suite: Suite, start: NetworkPolicy | None) -> dict[str, Any]:
        tasks = len(suite.tasks)
        if self.camera:
            check_has_cameras(suite)
        if not suite.spec.sawyer:
            return self.tuned("gymnasium")
        tables, fewest_envs = ["metaworld", *["one_task"] * (tasks == 1)], 6
        if taught_all(start, suite):
            tables, fewest_envs = ["gymnasium", "fine_tuning"], 4
        elif tasks > MANY_TASKS:
            tables.append("many_tasks")
        tables += ["learned_reward"] * bool(self.reward_file)
        return self.tuned(*tables) | {"envs_per_task": max(fewest_envs, math.ceil(64 / tasks))}

    def resolved(self, suite: Suite, start: NetworkPolicy | None = None) -> Self:
        if not suite.spec.snapshots and self.foothold_chance:
            raise InputError(f"foothold_chance must be 0 for {suite.name}, which has no snapshots")
        config = super().resolved(suite, start)
        assert config.envs_per_task and config.num_gradient_steps
        envs = len(suite.tasks) * config.envs_per_task
        if (steps := envs * config.decisions * config.repeat) > MAX_ROLLOUT:
            raise InputError(
                f"tasks * envs_per_task * rollout_steps is {steps:,}; the most is {MAX_ROLLOUT:,}"
            )
        if (batch := envs * config.decisions) < config.num_gradient_steps:
            raise InputError(
                f"tasks * envs_per_task * rollout_steps / action_repeat is {batch:,}; it must be "
                f"at least num_gradient_steps ({config.num_gradient_steps:,})"
            )
        return config

    def for_official(self, suite: Suite) -> Self:
        envs = {"envs_per_task": math.ceil(10 / len(suite.tasks))}
        tuned = self.with_defaults(self.tuned("official") | envs)
        return super(PPOConfig, tuned).for_official(suite)

    def official_steps(self, suite: Suite) -> int:
        return 500_000 + 450_000 * len(suite.tasks)

    def for_transfer(self, suite: Suite) -> Self:
        own = self.tuned("transfer") if suite.spec.sawyer else {}
        return super().for_transfer(suite).with_defaults(own)

    def for_variation(self) -> Self:
        return self.with_defaults(self.tuned("variation"))

    def check(self, pool: Pool) -> None:
        noisy = self.squash or self.noise_fade or self.initial_log_std != PPOConfig.initial_log_std
        if pool.choices and (noisy or self.bounds_penalty):
            raise InputError(
                f"{pool.tasks[0]} has discrete actions; leave out squash, initial_log_std, "
                "noise_fade and bounds_penalty"
            )

    @property
    def sees(self) -> bool:
        return self.camera is not None

    @property
    def default_goals(self) -> int:  # type: ignore[override]
        return GOALS if self.sees else RewardConfig.default_goals

    @property
    def vision(self) -> Vision | None:
        """PPO's learning rate is half DAgger's, and the estimator's stays the same."""
        return Vision((VIEWS[self.camera],), rate_share=1.5) if self.camera else None

    def memory_needed(self) -> int:
        return self.vision.memory() if self.vision else 0

    def highest_log_std_at(self, progress: float) -> float:
        """A cap: a policy can rely on its noise to finish, and then stall when scored without."""
        if not self.noise_fade or progress < 0.5:
            return math.inf
        return self.initial_log_std - self.noise_fade * (2.0 * progress - 1.0)

    def reuse_due(self, before: int, env_steps: int) -> bool:
        return passed((self.reuse_every or 0) * (self.num_tasks or 1), before, env_steps)

    def repeat_at(self, progress: float) -> int:
        assert self.repeat_until is not None
        return self.repeat if progress < self.repeat_until else 1

    @property
    def repeat(self) -> int:
        return self.action_repeat or 1

    @property
    def decisions(self) -> int:
        """The actions that each environment takes between updates."""
        assert self.rollout_steps
        return math.ceil(self.rollout_steps / self.repeat)

    def default_steps(self, suite: Suite) -> int:
        tasks = len(suite.tasks)
        return max(300_000, 120_000 * tasks, 4000 * tasks**2) if suite.spec.sawyer else 1_000_000

    def spreads(self, suite: Suite) -> bool:
        return suite.spec.snapshots and not (self.reward_file or self.camera)

    def learner(self, collector: Collector, seed: int, start: NetworkPolicy | None) -> Learner:
        from handiwork.algos.ppo.learner import PPO  # loads JAX

        return PPO(self, collector, seed, start)

    def network_of(self, start: NetworkPolicy) -> dict[str, Any]:
        if start.heads > 1:
            raise InputError("PPO cannot start from a policy with a head per task; use sac")
        return super().network_of(start) | {"squash": start.squash}
