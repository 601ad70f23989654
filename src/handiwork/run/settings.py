"""The settings of a run that are not its algorithm's."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Annotated, Any, ClassVar, Self

from handiwork.errors import MAX_SEED, InputError
from handiwork.learn.algorithm import AlgoConfig
from handiwork.policy.loading import ModelLocation
from handiwork.policy.network import NetworkPolicy
from handiwork.settings import Between, Location, OneOf, Positive, Settings, Whole
from handiwork.sim.factory import MAX_GOALS, MAX_THREADS, SIMULATORS, has_fast_physics
from handiwork.sim.spec import PHYSICS
from handiwork.sim.suites import OFFICIAL_GOAL_SEED, OFFICIAL_GOALS, SEQUENCES, Suite
from handiwork.sim.variation import Ranges
from handiwork.user_modules import defined_at

MAX_STEPS = 10**12
EXACT_FRACTION = 0.05
_NOT_OFFICIAL = ("model_path", "vary", "eval_vary", "tremble", "scheduler", "sequence")
_STEPS_IN_SEQUENCE = 950_000  # with the episodes that store its states, a task stays under 1M


@dataclass(frozen=True, kw_only=True)
class RunSettings(Settings):
    """What to train on, for how long, and what to keep."""

    # What a resumed run cannot change.
    structure: ClassVar[tuple[str, ...]] = (
        "protocol",
        "sequence",
        "seed",
        "goal_seed",
        "num_goals",
        "sim",
        "physics",
        "reward_version",
        "vary",
        "eval_vary",
        "tremble",
    )
    # Where and how one start of a run happens. These are left out of its `config.toml`.
    local: ClassVar[tuple[str, ...]] = (
        *("run_dir", "data_dir", "resume", "overwrite", "threads", "device", "scheduler"),
        *("tensorboard", "tensorboard_port", "wandb_project"),
    )

    seed: Annotated[int, Whole(0, MAX_SEED)] = 0
    """Random seed. The same seed and steps give the same run."""
    steps: Annotated[int | None, Whole(1, MAX_STEPS)] = None
    """Environment steps over all tasks, such as 2e6. With no budget, the algorithm picks one."""
    minutes: Annotated[float | None, Positive()] = None
    """Wall-clock limit on training. Schedules then follow the clock."""
    protocol: Annotated[str | None, OneOf(("official",))] = None
    """official: train under the benchmark's published rules, which the loop then enforces."""
    until: Annotated[float | None, Positive(1.0)] = None
    """Early stopping: end training once an evaluation on exact physics has this success rate."""
    run_dir: Annotated[str | None, Location()] = None
    """The run's folder; by default a new one under data_dir."""
    resume: bool = False
    """Go on from the folder's newest checkpoint, or from the beginning if it has none."""
    overwrite: bool = False
    """Replace the run that --run-dir holds, unless it is still going."""
    model_path: Annotated[str | None, ModelLocation()] = None
    """Fine-tune this policy: a policy file, a run or checkpoint folder, or zoo:NAME."""
    sequence: bool = False
    """Continual learning: train on the tasks one after another. The budget is then each task's."""
    continual: Annotated[str | None, OneOf(("rehearsal", "ewc", "none"))] = None
    """Against forgetting, in a sequence or in fine-tuning on new tasks: rehearsal (the default),
    ewc (elastic weight consolidation) or none (plain fine-tuning)."""
    goal_seed: Annotated[int | None, Whole(0, MAX_SEED)] = None
    """The benchmark's seed, which decides what the goals are: 42, or --seed with --fixed-goal."""
    fixed_goal: bool = False
    """Train and score on one goal for each task."""
    num_goals: Annotated[int | None, Whole(1, MAX_GOALS)] = None
    """Training goals per task: 50, or 400 for a camera policy."""
    vary: Annotated[tuple[str, ...], Ranges()] = ()
    """Domain randomization, in training and scoring, such as mass=0.5:2 action-delay=0:3."""
    eval_vary: Annotated[tuple[str, ...], Ranges()] = ()
    """Domain randomization in evaluations and in the final score, in place of that of --vary."""
    tremble: Annotated[float | None, Between(0.0, 1.0)] = None
    """Probability of a random action per step, in scoring too: 0, or about 0.01 for inverse RL."""
    sim: Annotated[str, OneOf(SIMULATORS)] = "native"
    """The simulator to train on: native or stock."""
    physics: Annotated[str | None, OneOf(PHYSICS)] = None
    """Meta-World's physics in training: fast (the default) or exact. Scores are always exact."""
    exact_fraction: Annotated[float | None, Between(0.0, 1.0)] = None
    """With fast physics, the fraction of the budget that ends the run on exact physics: 0.05."""
    reward_version: Annotated[str, OneOf(("v1", "v2"))] = "v2"
    """Meta-World's reward functions: v2, or the older v1, which need the stock simulator."""
    score: bool = True
    """Score the final policy: on its goals on the stock simulator, and on unseen goals."""
    eval_every: Annotated[int | None, Whole(1, MAX_STEPS)] = None
    """Steps between evaluations during training. They then pick the best checkpoint."""
    eval_episodes: Annotated[int, Whole(1, 10_000)] = 10
    """Episodes per task in each evaluation during training (see --eval-every)."""
    log_every: Annotated[int, Whole(1, MAX_STEPS)] = 1000
    """Steps between lines of metrics."""
    checkpoint_every: Annotated[int | None, Whole(1, MAX_STEPS)] = None
    """Steps between checkpoints. By default there is one a minute."""
    keep_last: Annotated[int, Whole(1, 10_000)] = 3
    """How many of the newest checkpoints to keep, beside the best."""
    keep_every: Annotated[int | None, Whole(1, 10**9)] = None
    """Keep every n-th checkpoint, beside the newest and the best."""
    data_dir: Annotated[str, Location()] = "runs"
    """Where run folders go when run_dir is not given."""
    threads: Annotated[int | None, Whole(1, MAX_THREADS)] = None
    """Cores for the simulator and for scoring; by default all, and 1 in a sweep."""
    scheduler: str | None = None
    """Use the Dask cluster at this address: for PPO's rollouts, or for a sweep's runs."""
    device: str = "auto"
    """Where the learner runs: auto, cpu, gpu, or gpu:N."""
    tensorboard: bool = False
    """Serve TensorBoard on 127.0.0.1 while training. Event files are written either way."""
    tensorboard_port: Annotated[int, Whole(0, 65535)] = 6006
    """TensorBoard's port. If it is taken, the next free one is used."""
    wandb_project: str | None = None
    """Log to this Weights & Biases project."""

    def resolved(
        self, config: AlgoConfig, suite: Suite, stored: Mapping[str, Any] | None = None
    ) -> Self:
        """These settings with their defaults. A resumed run keeps its ``stored`` physics."""
        stored = stored or {}
        if self.overwrite and (self.resume or not self.run_dir):
            raise InputError("overwrite needs the run to replace, as run_dir, and no resume")
        if self.protocol:
            self._check_official(suite)
        can_be_fast = not self.protocol and self.sim == "native" and has_fast_physics(suite)
        physics = self.physics or stored.get("physics") or ("fast" if can_be_fast else "exact")
        if self.physics == "fast" and not can_be_fast:
            raise InputError(
                "physics must be exact here: fast physics is for Meta-World's tasks on the native "
                "simulator, and for a task's file that sets FAST_SUBSTEPS"
            )
        fractions = self.exact_fraction, stored.get("exact_fraction"), EXACT_FRACTION
        fraction = next(one for one in fractions if one is not None)
        unlimited = self.steps is None and self.minutes is None
        if unlimited and not config.default_steps(suite):
            raise InputError(
                f"{defined_at(config.default_steps)}: default_steps() must give a number"
            )
        if self.fixed_goal and (self.num_goals not in (None, 1) or not suite.spec.fixed_goals):
            raise InputError("fixed_goal is for Meta-World's tasks, and takes no other num_goals")
        steps = (config.official_steps if self.protocol else config.default_steps)(suite)
        steps *= config.varied_budget if self.vary and self.model_path else 1
        goal_seed = self.seed if self.fixed_goal else OFFICIAL_GOAL_SEED
        run = self
        if config.sees and (self.in_sequence(suite) or self.continual):
            raise InputError("continual learning gives a state policy; train on all tasks at once")
        if self.in_sequence(suite):
            run, steps = self._for_sequence(suite, unlimited), _STEPS_IN_SEQUENCE
        return replace(
            run,
            steps=steps if unlimited else self.steps,
            goal_seed=goal_seed if self.goal_seed is None else self.goal_seed,
            num_goals=1 if self.fixed_goal else self.num_goals or config.default_goals,
            tremble=config.default_tremble(suite) if self.tremble is None else self.tremble,
            physics=physics,
            exact_fraction=fraction if physics == "fast" else None,
        )

    def in_sequence(self, suite: Suite) -> bool:
        return self.sequence or bool(suite.sequence)

    def _for_sequence(self, suite: Suite, unlimited: bool) -> Self:
        if not suite.spec.sawyer or suite.hides_goal or len(suite.sequence or suite.tasks) < 2:
            raise InputError(
                f"a sequence needs two or more of Meta-World's tasks or your own, not {suite.name}"
            )
        until = self.until or (1.0 if unlimited else None)
        return replace(self, sequence=True, until=until, continual=self.continual or "rehearsal")

    def keeping(self, start: Any, suite: Suite) -> Self:
        """A run that adds tasks to a policy keeps the policy's own, unless it is told how to."""
        if type(start) is not NetworkPolicy or set(suite.tasks) <= set(start.tasks):
            return self
        return replace(self, continual=self.continual or "rehearsal")

    def _check_official(self, suite: Suite) -> None:
        if not suite.spec.sawyer or suite.hides_goal or suite.arm.suffix or suite.sequence:
            raise InputError(
                f"the official protocol is for Meta-World's tasks and MT suites, not {suite.name}"
            )
        broken = {name: getattr(self, name) for name in _NOT_OFFICIAL}
        broken |= {
            "physics": self.physics == "fast",
            "num_goals": (self.num_goals or 0) > OFFICIAL_GOALS,
        }
        for name in filter(broken.get, broken):
            raise InputError(
                f"the official protocol does not allow {name} {getattr(self, name)}; leave it out"
            )

    def fitted(self, config: AlgoConfig, suite: Suite, start: Any) -> AlgoConfig:
        """``config`` with every default that depends on this run."""
        if self.protocol:
            return config.for_official(suite).resolved(suite, start)
        if self.in_sequence(suite):
            limit = {"episode_steps": suite.episode_steps} if suite.title in SEQUENCES else {}
            config = config.for_transfer(suite).with_defaults(limit)
            suite = suite.only(suite.tasks[0])
        elif start is not None and set(start.tasks).isdisjoint(suite.tasks):
            config = config.for_transfer(suite)
        varied = start is not None and self.vary
        return (config.for_variation() if varied else config).resolved(suite, start)

    def beside(self, config: AlgoConfig, suite: Suite) -> SimpleNamespace:
        """All of a run's settings by name, with its ``config`` and its ``suite``."""
        return SimpleNamespace(**vars(self) | vars(config) | {"config": config, "suite": suite})

    @property
    def scored_vary(self) -> tuple[str, ...]:
        return self.eval_vary or self.vary

    @property
    def scored_goals(self) -> dict[str, int]:
        """Keywords of `evaluate` for the score on the training goals."""
        alike = {} if self.scored_vary or self.tremble else {"episodes": 1}
        return {"num_goals": 1, **alike} if self.fixed_goal else {}

    def stops_at(self, success_rate: float | None) -> bool:
        return self.until is not None and success_rate is not None and success_rate >= self.until

    def physics_at(self, progress: float) -> str:
        return (
            "fast"
            if self.physics == "fast" and progress < 1.0 - (self.exact_fraction or 0.0)
            else "exact"
        )
