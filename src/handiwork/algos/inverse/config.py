"""The settings of HyPE and HyPER."""

import math
from contextlib import closing
from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import Annotated, Any, ClassVar, Self

from handiwork.algos.inverse.expert import Expert
from handiwork.algos.inverse.schedules import Ramp, Segments
from handiwork.errors import InputError
from handiwork.learn.algorithm import Learner, Needs, NetworkConfig
from handiwork.learn.collector import MAX_ROLLOUT, Collector
from handiwork.policy.network import NetworkPolicy
from handiwork.settings import Between, Location, OneOf, Positive, Whole, Widths
from handiwork.sim.pool import Pool
from handiwork.sim.suites import Suite
from handiwork.user_modules import import_named

_INNER = {
    "sac": "handiwork.algos.inverse.inner_sac:InnerSAC",
    "td3": "handiwork.algos.inverse.inner_td3:InnerTD3",
}
_INNER_METHODS = ("update", "act", "actor", "take_actor", "restart_optimisers", "state", "restore")
_FOR_SAC = "target_every initial_temperature tune_temperature target_entropy total_entropy"
_FOR_TD3 = "q_weight exploration_noise policy_noise noise_clip actor_decay critic_decay critic_clip"
_FOR_REWARD = f"""
    bc_weight learning_starts rollout_updates averaging round_decay decay_horizon anneal
    restart_optimisers optimistic gamma tau num_critics critic_layer_norm actor_every
    discriminator_sizes num_discriminators discriminator_rate discriminator_every
    discriminator_steps discriminator_batch_size discriminator_episodes discriminator_window
    probe_share hold_endings discriminator_restarts discriminator_decay gradient_penalty cost_slope
    cost_clip reward_form absorbing ending_cost buffer_size {_FOR_SAC} {_FOR_TD3}
"""
BASELINES = ("hype", "mm", "filter", "hype_filter", "bc_reg", "bc")
MAX_IMAGINED = 50_000_000
# Defaults for Gymnasium, tuned on 70,000 steps of a gait, and for Meta-World, on ten episodes.
_TUNED: dict[str, tuple[Any, Any]] = {
    "envs_per_task": (4, 8),  # over all tasks
    "batch_size": (256, 128),
    "learning_rate": (2e-3, 1e-3),
    "target_entropy": (-2.0, -1.5),
    "expert_share": ("0.5", "0.25"),
    "probe_share": (0.8, 0.25),
    "discriminator_rate": (3e-4, 1e-3),
    "discriminator_steps": (4, 1),
    "cost_slope": (0.4, 0.0),
    "reward_form": ("scaled", "bounded"),
}


def is_maze(suite: Suite) -> bool:
    return suite.tasks[0].startswith("AntMaze")


@dataclass(frozen=True, kw_only=True)
class InverseConfig(NetworkConfig):
    structure: ClassVar[tuple[str, ...]] = (
        *NetworkConfig.structure,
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

    demos: Annotated[str | None, Location()] = None
    """A folder that `handiwork demos` wrote, a Minari dataset's, minari:ID or an .npz file."""
    demo_steps: Annotated[int | None, Whole(1, 10**9)] = None
    """Use this many steps of each task's demonstrations, and refuse fewer. By default, all."""
    keep_failed: bool = False
    """Also use the episodes that are marked as failed."""
    observed: Annotated[int | None, Whole(1, 100_000)] = None
    """Learn from only this many leading values of a Gymnasium observation."""
    hide_places: bool = True
    """With offsets as inputs, hide from all networks where on the table things are."""
    expert_share: Annotated[str | None, Segments()] = None
    """The expert's share of each batch, or segments of [first share, last share, last update]."""
    reset_chance: Annotated[float | None, Between(0.0, 1.0)] = None
    """Chance that a real episode starts from a moment of a demonstration: 0, but for FILTER."""
    bc_weight: Annotated[float | None, Between(0.0, 1e6)] = None
    """Weight of the actor's squared error on expert pairs."""
    bc_init_steps: Annotated[int | None, Whole(0, 10**9)] = None
    """Updates of plain cloning before any other."""
    learning_starts: Annotated[int, Whole(0, 10**9)] = 0
    """Steps before the first update from reward; the first episodes are random anyway."""
    rollout_steps: Annotated[int, Whole(1, 100_000)] = 32
    """Steps per environment between rounds of updates."""
    rollout_updates: Annotated[int, Whole(0, 100_000)] = 64
    """Updates after each rollout."""
    batch_size: Annotated[int | None, Whole(1, 100_000)] = None
    """Transitions in an update."""
    buffer_size: Annotated[int, Whole(1, 10**9)] = 1_000_000
    """Real transitions that the replay holds."""
    averaging: bool = False
    """Keep a moving average of the actor's weights as the policy."""

    inner: str | None = None
    """What maximises the learned reward: sac, td3 (the default in mazes) or MODULE:CLASS."""
    learning_rate: Annotated[float | None, Positive()] = None
    """Its step size at the start."""
    round_decay: bool = False
    """Lower that to zero from each discriminator round to the next."""
    decay_horizon: Annotated[int | None, Whole(1, 10**9)] = None
    """With --round-decay: reach zero after this many updates instead."""
    restart_optimisers: bool = False
    """Clear its optimisers' moments at each discriminator round."""
    optimistic: bool = False
    """Use Optimistic Adam, for the discriminator too."""
    gamma: Annotated[float, Between(0.0, 0.9999)] = 0.97
    """Discount."""
    tau: Annotated[float, Positive(1.0)] = 0.02
    """How far the target networks move at each of their updates."""
    num_critics: Annotated[int, Whole(1, 50)] = 2
    """Q networks. Targets use the lowest of their values."""
    critic_layer_norm: bool = True
    """Normalise the critics' hidden layers."""
    actor_every: Annotated[int, Whole(1, 1000)] = 2
    """Critic updates for each of the actor."""
    target_every: Annotated[int, Whole(1, 1000)] = 1
    """SAC: critic updates for each of the targets."""
    initial_temperature: Annotated[float, Positive(1e6)] = 0.001
    """SAC: the entropy's first weight."""
    tune_temperature: bool = True
    """SAC: adjust that weight towards the target entropy."""
    target_entropy: Annotated[float | None, Between(-20.0, math.log(2.0))] = None
    """SAC: the entropy to aim at, per action dimension."""
    total_entropy: Annotated[float | None, Between(-1e4, 1e4)] = None
    """SAC: that entropy over all dimensions, in its place."""
    q_weight: Annotated[float, Between(0.0, 1e6)] = 2.5
    """TD3: weight of the normalised value in the actor's loss; TD3+BC's alpha."""
    exploration_noise: Annotated[float, Between(0.0, 10.0)] = 0.1
    """TD3: deviation of the noise that it acts with."""
    policy_noise: Annotated[float, Between(0.0, 10.0)] = 0.2
    """TD3: deviation of the noise on the targets' actions."""
    noise_clip: Annotated[float, Between(0.0, 10.0)] = 0.5
    """TD3: limit on that noise."""
    actor_decay: Annotated[float, Between(0.0, 1.0)] = 0.0
    """TD3: the actor's weight decay."""
    critic_decay: Annotated[float, Between(0.0, 1.0)] = 0.0
    """TD3: the critics' weight decay."""
    critic_clip: Annotated[float | None, Positive()] = None
    """TD3: limit on the norm of the critics' gradient."""

    discriminator_sizes: Annotated[tuple[int, ...], Widths()] = (128, 128)
    """The widths of the network that learns the cost."""
    num_discriminators: Annotated[int, Whole(1, 50)] = 1
    """The cost is the lowest of this many networks' outputs."""
    discriminator_rate: Annotated[float | None, Positive()] = None
    """Their step size at the start."""
    discriminator_every: Annotated[int, Whole(1, 10**9)] = 64
    """Policy updates between discriminator rounds."""
    discriminator_steps: Annotated[int | None, Whole(1, 10_000)] = None
    """Updates in a round: by default 1 in Meta-World, and otherwise 4."""
    discriminator_batch_size: Annotated[int, Whole(1, 100_000)] = 256
    """Pairs from each side in an update."""
    discriminator_episodes: Annotated[int, Whole(0, 100)] = 0
    """Play this many more episodes per task for each round, outside the budget."""
    discriminator_window: Annotated[int, Whole(1, 10**9)] = 1_000_000
    """With none of those: the learner's side is each task's last steps, up to this many."""
    probe_share: Annotated[float | None, Between(0.0, 1.0)] = None
    """The share of that side that is the learner's actions in the expert's states."""
    hold_endings: bool = True
    """For the discriminator, a demonstration that was cut short stays at its end."""
    discriminator_restarts: bool = False
    """Give each round a new optimiser, at the rate divided by the rounds so far."""
    discriminator_decay: Annotated[float, Between(0.0, 1.0)] = 0.0
    """Weight decay."""
    gradient_penalty: Annotated[float, Between(0.0, 1e6)] = 10.0
    """Weight of the loss that holds the cost's slope near the next setting."""
    cost_slope: Annotated[float | None, Between(0.0, 1e6)] = None
    """By default 0.4. At 0, as in Meta-World, it is steep only where the two sides differ."""
    cost_clip: Annotated[float | None, Positive()] = None
    """Limit on the size of the cost."""
    reward_form: Annotated[str | None, OneOf(("raw", "scaled", "bounded"))] = None
    """Minus the cost: raw; centred and scaled; or, as in Meta-World, also bounded."""
    absorbing: bool = True
    """Value an episode's end as its last reward for ever, so that ending is no gain in itself."""
    ending_cost: Annotated[float, Between(0.0, 1e6)] = 6.0
    """Taken from the value of an episode's end, unless a demonstration has one."""

    def defaults(self, suite: Suite, start: NetworkPolicy | None) -> dict[str, Any]:
        if self.demos is None:
            raise InputError(f"{self.name} needs --demos; `handiwork demos` records them")
        td3 = self.inner.strip().lower() == "td3" if self.inner else is_maze(suite)
        tuned = {name: pair[suite.spec.sawyer] for name, pair in _TUNED.items()}
        return tuned | {
            "envs_per_task": math.ceil(tuned["envs_per_task"] / len(suite.tasks)),
            "hidden_sizes": (128, 128),
            "inner": "td3" if is_maze(suite) else "sac",
            "bc_weight": float(td3 and self.hybrid),
            "bc_init_steps": 10_000 if is_maze(suite) else 0,
            "reset_chance": 0.0,
        }

    def resolved(self, suite: Suite, start: NetworkPolicy | None = None) -> Self:
        if self.observed and suite.spec.sawyer:
            raise InputError(f"observed is for Gymnasium environments, not for {suite.name}")
        config = super().resolved(suite, start)
        for name in ("batch_size", "buffer_size", "discriminator_batch_size"):
            if getattr(config, name) < len(suite.tasks):
                raise InputError(f"{name} must be at least the {len(suite.tasks)} tasks")
        assert config.envs_per_task
        if (steps := len(suite.tasks) * config.envs_per_task * self.rollout_steps) > MAX_ROLLOUT:
            raise InputError(
                f"tasks * envs_per_task * rollout_steps is {steps:,}; the most is {MAX_ROLLOUT:,}"
            )
        return config

    @property
    def batch(self) -> int:
        assert self.batch_size
        return self.batch_size

    @property
    def hybrid(self) -> bool:
        """Whether batches ever hold the expert's steps."""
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
        self.inner_class()
        expert = self.expert(pool)
        if self.reset_chance:
            with closing(pool.sibling(1, 0)) as spare:
                expert.check_resets(spare)

    def expert(self, pool: Pool) -> Expert:
        assert self.demos
        return Expert(self.demos, pool, self.keep_failed, self.demo_steps, self.observed)

    def inner_class(self) -> Any:
        assert self.inner is not None
        choices = "inner must be sac, td3, or MODULE:CLASS for a module of yours"
        name = _INNER.get(self.inner.strip().lower(), self.inner.strip())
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
    """Inverse RL whose learner trains on a mix of the expert's steps and its own."""

    name: ClassVar[str] = "hype"
    example: ClassVar[str] = "--task Hopper-v5 --demos DIR"
    structure: ClassVar[tuple[str, ...]] = (*InverseConfig.structure, "baseline")
    needs: ClassVar[Needs] = {
        "expert_share": ("--baseline hype or hype_filter", lambda s: s.baseline.startswith("hype")),
        _FOR_REWARD: ("a --baseline other than bc", lambda s: s.baseline != "bc"),
    }

    baseline: Annotated[str, OneOf(BASELINES)] = "hype"
    """hype or hype_filter; or with no expert share, mm, filter, bc_reg or bc."""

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
    """Inverse RL inside learned dynamics, with imagined episodes that start at expert states."""

    name: ClassVar[str] = "hyper"
    example: ClassVar[str] = "--task Hopper-v5 --demos DIR"
    structure: ClassVar[tuple[str, ...]] = (
        *InverseConfig.structure,
        *("num_models", "num_elites", "model_sizes", "model_every", "imagined_per_step"),
        *("imagined_lengths", "epoch_steps", "kept_epochs"),
    )
    needs: ClassVar[Needs] = {
        "backward": ("--expert-starts above 0", lambda s: s.expert_starts),
    }

    rollout_updates: Annotated[int, Whole(0, 100_000)] = 192
    """Updates after each rollout."""
    batch_size: Annotated[int | None, Whole(1, 100_000)] = 128
    """Transitions in an update."""
    explore: bool = True
    """Sample real actions. If not, they are the actor's best once learning has started."""
    num_models: Annotated[int, Whole(1, 50)] = 2
    """Dynamics models in the ensemble."""
    num_elites: Annotated[int, Whole(1, 50)] = 2
    """Those of them with the least error imagine."""
    model_sizes: Annotated[tuple[int, ...], Widths()] = (128, 128, 128)
    """Their layers' widths."""
    model_rate: Annotated[float, Positive()] = 2e-3
    """Their step size."""
    model_rate_horizon: Annotated[int | None, Whole(1, 10**9)] = None
    """Lower that along a cosine to 1e-9, over this many batches."""
    model_decay: Annotated[float, Between(0.0, 1.0)] = 0.0
    """Their weight decay."""
    model_beta: Annotated[float, Between(0.0, 1.0)] = 1.0
    """Weigh each error by its variance to this power, so that impacts are fitted, not excused."""
    model_batch_size: Annotated[int, Whole(1, 100_000)] = 256
    """Transitions for each model in an update."""
    model_clip: Annotated[float | None, Positive()] = None
    """Limit on the size of a predicted mean change."""
    model_every: Annotated[int, Whole(1, 10**9)] = 1000
    """Real steps between fitting the models and imagining anew."""
    patience: Annotated[int, Whole(1, 1000)] = 10
    """A fit ends after this many epochs in a row that gain under 1% in validation."""
    fit_updates: Annotated[int | None, Whole(1, 10**9)] = 200
    """It also ends after about this many updates. None sets no limit."""
    validation_share: Annotated[float, Between(0.01, 0.5)] = 0.05
    """The share of the transitions that is held out."""
    pretrain_updates: Annotated[int, Whole(0, 10**9)] = 6000
    """First fit the models on the demonstrations alone, for at most this many updates."""
    imagined_per_step: Annotated[int, Whole(1, 100_000)] = 20
    """Imagined rollouts for each real step."""
    imagined_lengths: Annotated[tuple[int, ...], Ramp()] = (0, 1, 1, 1)
    """A B C D: from epoch A to epoch B, their length goes from C to D."""
    epoch_steps: Annotated[int, Whole(1, 10**9)] = 1000
    """Real steps in such an epoch."""
    kept_epochs: Annotated[int, Whole(1, 1000)] = 2
    """Epochs for which imagined steps are kept."""
    expert_starts: Annotated[float, Between(0.0, 1.0)] = 0.25
    """Chance that a batch of rollouts starts from the expert's states, not the learner's."""
    backward: bool = False
    """Take those from the demonstrations' ends at first, and move towards their starts."""
    real_share: Annotated[float, Between(0.0, 1.0)] = 0.6
    """The share of the learner's side of a batch that is real, not imagined."""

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
