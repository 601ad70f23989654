"""The settings of HyPE and HyPER."""

import math
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain
from pkgutil import resolve_name
from typing import Annotated, Any, ClassVar, Self

from handiwork.algos.inverse.expert import Expert
from handiwork.algos.inverse.schedules import LengthSchedule, ShareSchedule
from handiwork.data.sources import Demos
from handiwork.errors import InputError
from handiwork.learn.algorithm import Learner, Needs
from handiwork.learn.collector import MAX_ROLLOUT, Collector
from handiwork.learn.off_policy_config import ActorCriticConfig
from handiwork.policy.network import NetworkPolicy
from handiwork.settings import Between, OneOf, Positive, Whole, Widths
from handiwork.sim.pool import Pool
from handiwork.sim.suites import Suite, is_maze
from handiwork.user_modules import import_named

_INNER_METHODS = ("update", "act", "actor", "take_actor", "restart_optimisers", "state", "restore")
_FOR_SAC = "target_every initial_temperature tune_temperature target_entropy total_entropy"
_FOR_TD3 = "q_weight exploration_noise policy_noise noise_clip actor_decay critic_decay critic_clip"
_FOR_REWARD = f"""
    bc_weight learning_starts rollout_updates averaging round_decay decay_horizon anneal
    restart_optimisers optimistic gamma tau num_critics critic_layer_norm actor_every
    discriminator_sizes num_discriminators discriminator_rate discriminator_every
    discriminator_steps discriminator_batch_size discriminator_episodes discriminator_window
    probe_share probe_noise relabel_share
    hold_endings discriminator_restarts discriminator_decay gradient_penalty cost_slope
    cost_clip reward_form absorbing ending_cost buffer_size {_FOR_SAC} {_FOR_TD3}
"""
_TABLES = {  # of defaults, by the start of a task's name
    "Ant-": ("many_joints", "ant"),
    "Humanoid-": ("many_joints", "humanoid"),
    "AntMaze": ("maze",),
    "AntMaze_UMaze": ("small_maze",),
}
BASELINES = ("hype", "mm", "filter", "hype_filter", "bc_reg", "bc")
MAX_IMAGINED = 50_000_000


@dataclass(frozen=True, kw_only=True)
class InverseConfig(ActorCriticConfig):
    structure: ClassVar[tuple[str, ...]] = (
        *ActorCriticConfig.structure,
        *("demo_steps", "observed", "inner", "buffer_size", "num_critics", "critic_layer_norm"),
        *("discriminator_sizes", "num_discriminators", "hide_places", "averaging"),
    )
    needs: ClassVar[Needs] = {
        "hide_places": ("--inputs offsets", lambda s: s.inputs == "offsets"),
        "decay_horizon": ("--round-decay", lambda s: s.round_decay),
        _FOR_SAC: ("--inner sac", lambda s: s.inner.strip().lower() != "td3"),
        _FOR_TD3: ("--inner td3", lambda s: s.inner.strip().lower() != "sac"),
        "target_entropy total_entropy": ("--tune-temperature", lambda s: s.tune_temperature),
        "target_entropy": ("a run with no --total-entropy", lambda s: s.total_entropy is None),
        "noise_clip": ("a --policy-noise above 0", lambda s: s.policy_noise),
        "discriminator_window": (
            "--discriminator-episodes 0",
            lambda s: not s.discriminator_episodes,
        ),
        "cost_slope": ("a --gradient-penalty above 0", lambda s: s.gradient_penalty),
    }

    demos: Demos = None
    """Demonstrations: a folder from `handiwork demos` or Minari, minari:ID, or an .npz file."""
    demo_steps: Annotated[int | None, Whole(1, 10**9)] = None
    """Demonstration steps to use for each task; fewer are refused. By default, all of them."""
    keep_failed: bool = False
    """Also learn from the demonstrations that are marked as failed."""
    observed: Annotated[int | None, Whole(0, 100_000)] = None
    """Truncate a Gymnasium observation to this many leading values, or with 0 keep all. By default,
    Ant's and Humanoid's end after the velocities."""
    hide_places: bool = True
    """Translation invariance: with --inputs offsets, hide absolute positions on the table."""
    expert_share: Annotated[str | None, ShareSchedule()] = None
    """Expert fraction of each minibatch, or a schedule of [first, last, last update] segments."""
    reset_chance: Annotated[float | None, Between(0.0, 1.0)] = None
    """Probability that an episode resets to a demonstration's state: 0, except in FILTER."""
    bc_weight: Annotated[float | None, Between(0.0, 1e6)] = None
    """Weight of the behavioural cloning loss: the actor's squared error on expert actions."""
    bc_init_steps: Annotated[int | None, Whole(0, 10**9)] = None
    """Behavioural cloning updates that pretrain the actor."""
    learning_starts: Annotated[int, Whole(0, 10**9)] = 0
    """Environment steps before the first RL update; the first episodes are random anyway."""
    rollout_updates: Annotated[int, Whole(0, 100_000)] = 64
    """Gradient updates after each rollout."""
    batch_size: Annotated[int | None, Whole(1, 100_000)] = None
    """Minibatch size: transitions per gradient update."""
    averaging: bool = False
    """Save an exponential moving average (EMA) of the actor's weights as the policy."""

    inner: str | None = None
    """RL algorithm for the learned reward: sac, td3 (the default in mazes) or MODULE:CLASS."""
    round_decay: bool = False
    """Decay the policy's learning rate to zero from each discriminator round to the next."""
    decay_horizon: Annotated[int | None, Whole(1, 10**9)] = None
    """With --round-decay: the number of updates after which the learning rate reaches zero."""
    restart_optimisers: bool = False
    """Reset the Adam moments of the actor and the critics at each discriminator round."""
    optimistic: bool = False
    """Use Optimistic Adam for the actor, the critics and the discriminator."""
    gamma: Annotated[float | None, Between(0.0, 0.9999)] = None
    """Discount factor: 0.97, or 0.85 for Ant."""
    target_every: Annotated[int, Whole(1, 1000)] = 1
    """SAC: critic updates per target network update."""
    initial_temperature: Annotated[float, Positive(1e6)] = 0.001
    """SAC: initial entropy coefficient (alpha)."""
    tune_temperature: bool = True
    """SAC: tune the entropy coefficient automatically, towards the target entropy."""
    target_entropy: Annotated[float | None, Between(-20.0, math.log(2.0))] = None
    """SAC: target entropy per action dimension."""
    total_entropy: Annotated[float | None, Between(-1e4, 1e4)] = None
    """SAC: target entropy summed over the action dimensions, instead of --target-entropy."""
    q_weight: Annotated[float | None, Between(0.0, 1e6)] = None
    """TD3: weight of the normalised Q value in the actor's loss (TD3+BC's alpha): 2.5, or in
    a maze 0.1."""
    exploration_noise: Annotated[float, Between(0.0, 10.0)] = 0.1
    """TD3: standard deviation of the Gaussian exploration noise."""
    policy_noise: Annotated[float, Between(0.0, 10.0)] = 0.2
    """TD3: standard deviation of the noise for target policy smoothing."""
    noise_clip: Annotated[float, Between(0.0, 10.0)] = 0.5
    """TD3: limit on the size of the noise for target policy smoothing."""
    actor_decay: Annotated[float, Between(0.0, 1.0)] = 0.0
    """TD3: weight decay of the actor."""
    critic_decay: Annotated[float, Between(0.0, 1.0)] = 0.0
    """TD3: weight decay of the critics."""
    critic_clip: Annotated[float | None, Positive()] = None
    """TD3: gradient clipping, as the largest norm of the critics' gradient."""

    discriminator_sizes: Annotated[tuple[int, ...], Widths()] = (128, 128)
    """Hidden layer widths of the discriminator, the network that learns the cost."""
    num_discriminators: Annotated[int, Whole(1, 50)] = 1
    """Discriminator ensemble size. The cost is the lowest of the members' outputs."""
    discriminator_rate: Annotated[float | None, Positive()] = None
    """The discriminator's initial learning rate."""
    discriminator_every: Annotated[int, Whole(1, 10**9)] = 64
    """Policy updates between rounds of discriminator updates."""
    discriminator_steps: Annotated[int | None, Whole(1, 10_000)] = None
    """Discriminator updates per round: by default 1 on Meta-World and 4 or 8 elsewhere."""
    discriminator_batch_size: Annotated[int, Whole(1, 100_000)] = 256
    """Discriminator minibatch size: this many expert samples, and as many policy samples."""
    discriminator_episodes: Annotated[int, Whole(0, 100)] = 0
    """Fresh episodes per task for each discriminator round, which --steps does not count."""
    discriminator_window: Annotated[int, Whole(1, 10**9)] = 1_000_000
    """Without fresh episodes, the discriminator samples this many latest steps of each task."""
    probe_share: Annotated[float | None, Between(0.0, 1.0)] = None
    """Fraction of the discriminator's policy samples that are policy actions in expert states."""
    relabel_share: Annotated[float | None, Between(0.0, 1.0)] = None
    """Fraction of a minibatch's expert transitions whose action is replaced by the policy's."""
    probe_noise: Annotated[float | None, Between(0.0, 1.0)] = None
    """Standard deviation of the noise that is added to the policy's actions in expert states."""
    hold_endings: bool = True
    """For the discriminator, pad a truncated demonstration by repeating its last steps."""
    discriminator_restarts: bool = False
    """Reset the discriminator's Adam each round, and divide its learning rate by the rounds."""
    discriminator_decay: Annotated[float, Between(0.0, 1.0)] = 0.0
    """Weight decay of the discriminator."""
    gradient_penalty: Annotated[float, Between(0.0, 1e6)] = 10.0
    """Weight of the gradient penalty, which holds the cost's gradient norm near --cost-slope."""
    cost_slope: Annotated[float | None, Between(0.0, 1e6)] = None
    """Target gradient norm of the gradient penalty: 0 on Meta-World and 0.4 elsewhere."""
    cost_clip: Annotated[float | None, Positive()] = None
    """Clip the learned cost to plus or minus this value."""
    reward_form: Annotated[str | None, OneOf(("raw", "scaled", "bounded"))] = None
    """Reward normalisation: raw (minus the cost), scaled, or bounded (Meta-World's default)."""
    absorbing: bool = True
    """Absorbing states: a termination repeats its last reward for ever, so it gains nothing."""
    ending_cost: Annotated[float | None, Between(0.0, 1e6)] = None
    """Termination penalty, which applies only if no demonstration ends in a termination."""

    def defaults(self, suite: Suite, start: NetworkPolicy | None) -> dict[str, Any]:
        if self.demos is None:
            raise InputError(f"{self.name} needs --demos; `handiwork demos` records them")
        tables = "all", "metaworld" if suite.spec.sawyer else "gymnasium"
        own = (names for start, names in _TABLES.items() if suite.tasks[0].startswith(start))
        values = HyPEConfig.tuned(*tables, *chain(*own))
        td3 = (self.inner or values["inner"]).strip().lower() == "td3"
        envs_per_task = math.ceil(values.pop("num_envs") / len(suite.tasks))
        return values | {"envs_per_task": envs_per_task, "bc_weight": float(td3 and self.hybrid)}

    def resolved(self, suite: Suite, start: NetworkPolicy | None = None) -> Self:
        if self.observed and is_maze(suite):
            raise InputError(f"observed would hide the goal of {suite.name}; leave it out")
        if self.observed and suite.spec.sawyer:
            raise InputError(f"observed is for Gymnasium environments, not for {suite.name}")
        config = super().resolved(suite, start)
        config.check_room_for_tasks("batch_size", "buffer_size", "discriminator_batch_size")
        if (steps := config.round_steps) > MAX_ROLLOUT:
            raise InputError(
                f"tasks * envs_per_task * rollout_steps is {steps:,}; the most is {MAX_ROLLOUT:,}"
            )
        return config

    @property
    def batch(self) -> int:
        assert self.batch_size
        return self.batch_size

    @property
    def kept(self) -> int | None:
        """Where a slice of an observation ends."""
        return self.observed or None

    @property
    def hybrid(self) -> bool:
        """Whether minibatches ever hold expert transitions."""
        return self.expert_share != "0.0"

    def network_of(self, start: NetworkPolicy) -> dict[str, Any]:
        raise InputError(
            f"{self.name} cannot start from a policy; record it with `handiwork demos`, and give "
            "--bc-init-steps"
        )

    def default_tremble(self, suite: Suite) -> float:
        return 0.0 if is_maze(suite) else 0.025 if suite.tasks[0].startswith("Humanoid") else 0.01

    def check(self, pool: Pool) -> None:
        if self.observed and self.observed > pool.sizes[0]:
            raise InputError(
                f"observed is {self.observed}, and {pool.tasks[0]} has {pool.sizes[0]} values"
            )
        self.own_inner_learner()
        expert = self.expert(pool)
        if self.reset_chance:
            with closing(pool.sibling(1, 0)) as spare:
                expert.check_resets(spare)

    def expert(self, pool: Pool) -> Expert:
        assert self.demos
        return Expert(self.demos, pool, self.keep_failed, self.demo_steps, self.kept)

    def own_inner_learner(self) -> Any:
        """The user's class that ``inner`` names, or None for sac and td3."""
        assert self.inner is not None
        if (name := self.inner.strip()).lower() in ("sac", "td3"):
            return None
        choices = "inner must be sac, td3, or MODULE:CLASS for a module of yours"
        if ":" not in name:
            raise InputError(f"{choices}, not {self.inner!r}")
        try:
            import_named(name.partition(":")[0])
            kind = resolve_name(name)
        except (ImportError, AttributeError, TypeError, ValueError) as error:
            raise InputError(f"{choices}; {self.inner} gives: {error}") from None
        if missing := [method for method in _INNER_METHODS if not hasattr(kind, method)]:
            raise InputError(f"the inner learner {name} lacks the methods {', '.join(missing)}")
        return kind

    def rate_at(self, progress: float, since_round: float) -> float:
        horizon = self.decay_horizon or self.discriminator_every
        left = max(1.0 - since_round / horizon, 0.0) if self.round_decay else 1.0
        return left * self.learning_rate_at(progress)


@dataclass(frozen=True, kw_only=True)
class HyPEConfig(InverseConfig):
    """Model-free inverse RL: the policy trains on a mix of expert transitions and its own."""

    name: ClassVar[str] = "hype"
    example: ClassVar[str] = "--task Hopper-v5 --demos DIR"
    structure: ClassVar[tuple[str, ...]] = (*InverseConfig.structure, "baseline")
    needs: ClassVar[Needs] = {
        "expert_share": ("--baseline hype or hype_filter", lambda s: s.baseline.startswith("hype")),
        _FOR_REWARD: ("a --baseline other than bc", lambda s: s.baseline != "bc"),
    }

    baseline: Annotated[str, OneOf(BASELINES)] = "hype"
    """The method: hype or hype_filter; or, with no expert data in RL, mm, filter, bc_reg or bc."""

    def defaults(self, suite: Suite, start: NetworkPolicy | None) -> dict[str, Any]:
        values = super().defaults(suite, start)
        if self.baseline.endswith("filter"):
            values["reset_chance"] = 1.0 if is_maze(suite) else 0.5
        if self.baseline == "bc_reg":
            values["bc_weight"] = 0.5 if suite.tasks[0].startswith(("Humanoid", "Walker")) else 1.0
        return values | ({"bc_init_steps": 300_000} if self.baseline == "bc" else {})

    def resolved(self, suite: Suite, start: NetworkPolicy | None = None) -> Self:
        if self.hybrid and not self.baseline.startswith("hype"):  # a preset's share is HyPE's
            return replace(self, expert_share="0.0").resolved(suite, start)
        config = super().resolved(suite, start)
        return replace(config, rollout_updates=0) if self.baseline == "bc" else config

    def default_steps(self, suite: Suite) -> int:
        return 200_000 * len(suite.tasks)

    def learner(self, collector: Collector, seed: int, start: NetworkPolicy | None) -> Learner:
        from handiwork.algos.inverse.hype import HyPE  # loads JAX

        return HyPE(self, collector, seed)


@dataclass(frozen=True, kw_only=True)
class HyPERConfig(InverseConfig):
    """Model-based inverse RL: the policy trains on model rollouts, some from expert states."""

    name: ClassVar[str] = "hyper"
    example: ClassVar[str] = "--task Hopper-v5 --demos DIR"
    structure: ClassVar[tuple[str, ...]] = (
        *InverseConfig.structure,
        *("num_models", "num_elites", "model_sizes", "model_every", "imagined_per_step"),
        *("imagined_lengths", "epoch_steps", "kept_epochs"),
    )
    needs: ClassVar[Needs] = {"backward": ("--expert-starts above 0", lambda s: s.expert_starts)}

    rollout_updates: Annotated[int, Whole(0, 100_000)] = 192
    """Gradient updates after each rollout."""
    batch_size: Annotated[int | None, Whole(1, 100_000)] = 128
    """Minibatch size: transitions per gradient update."""
    explore: bool = True
    """Sample actions in the real environment. If off, act greedily once learning has started."""
    num_models: Annotated[int, Whole(1, 50)] = 2
    """Size of the ensemble of dynamics models."""
    num_elites: Annotated[int, Whole(1, 50)] = 2
    """Elite models: this many with the lowest validation error make the model rollouts."""
    model_sizes: Annotated[tuple[int, ...], Widths()] = (128, 128, 128)
    """Hidden layer widths of each dynamics model."""
    model_rate: Annotated[float, Positive()] = 2e-3
    """Learning rate of the dynamics models."""
    model_rate_horizon: Annotated[int | None, Whole(1, 10**9)] = None
    """Cosine decay of the dynamics models' learning rate to 1e-9, over this many updates."""
    model_decay: Annotated[float, Between(0.0, 1.0)] = 0.0
    """Weight decay of the dynamics models."""
    model_beta: Annotated[float, Between(0.0, 1.0)] = 1.0
    """Beta-NLL: weigh a model's errors by their variance to this power, so impacts are fitted."""
    model_batch_size: Annotated[int, Whole(1, 100_000)] = 256
    """Minibatch size of each dynamics model."""
    model_clip: Annotated[float | None, Positive()] = None
    """Clip the mean change that a dynamics model predicts to plus or minus this value."""
    model_every: Annotated[int, Whole(1, 10**9)] = 1000
    """Real steps between refitting the dynamics models and making new model rollouts."""
    patience: Annotated[int, Whole(1, 1000)] = 10
    """Early stopping: a model fit ends after this many epochs in a row that gain under 1%."""
    fit_updates: Annotated[int | None, Whole(1, 10**9)] = 200
    """Approximate limit on the updates in one fit of the dynamics models. None sets no limit."""
    validation_share: Annotated[float, Between(0.01, 0.5)] = 0.05
    """Fraction of the transitions that is held out to validate the dynamics models."""
    pretrain_updates: Annotated[int, Whole(0, 10**9)] = 6000
    """Pretrain the dynamics models on the demonstrations for at most this many updates."""
    imagined_per_step: Annotated[int, Whole(1, 100_000)] = 20
    """Model rollouts per real step."""
    imagined_lengths: Annotated[tuple[int, ...], LengthSchedule()] = (0, 1, 1, 1)
    """Model rollout length, as A B C D: from epoch A to epoch B it goes from C to D."""
    epoch_steps: Annotated[int, Whole(1, 10**9)] = 1000
    """Real steps in an epoch of --imagined-lengths and --kept-epochs."""
    kept_epochs: Annotated[int, Whole(1, 1000)] = 2
    """Epochs for which the replay buffer of model rollouts keeps a transition."""
    expert_starts: Annotated[float, Between(0.0, 1.0)] = 0.25
    """Probability that a round of model rollouts starts from expert states, not the policy's."""
    backward: bool = False
    """Backward curriculum: expert start states move from the demonstrations' ends to starts."""
    real_share: Annotated[float, Between(0.0, 1.0)] = 0.6
    """Fraction of a minibatch's non-expert transitions that are real, not from the models."""

    def resolved(self, suite: Suite, start: NetworkPolicy | None = None) -> Self:
        if self.num_elites > self.num_models:
            raise InputError(f"num_elites must be at most num_models, which is {self.num_models}")
        if (most := self.kept_imagined(max(self.imagined_lengths[2:]))) > MAX_IMAGINED:
            raise InputError(
                f"imagined_per_step * their length * epoch_steps * kept_epochs is {most:,}; the "
                f"most is {MAX_IMAGINED:,}"
            )
        return super().resolved(suite, start)

    def kept_imagined(self, length: int) -> int:
        steps = max(self.epoch_steps * self.kept_epochs, self.model_every)
        return self.imagined_per_step * length * steps

    def default_steps(self, suite: Suite) -> int:
        return 100_000 * len(suite.tasks)

    def learner(self, collector: Collector, seed: int, start: NetworkPolicy | None) -> Learner:
        from handiwork.algos.inverse.hyper import HyPER  # loads JAX

        return HyPER(self, collector, seed)
