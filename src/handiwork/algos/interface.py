"""What the training loop needs from an algorithm, and the settings that all algorithms have."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, NamedTuple, Protocol, Self

from handiwork.errors import InputError
from handiwork.files import Tree
from handiwork.learn.rollouts import Collector
from handiwork.policy.network import NetworkPolicy
from handiwork.policy.trained import TrainedPolicy
from handiwork.settings import OneOf, Positive, Settings, Whole, Widths
from handiwork.sim.factory import MAX_ENVS
from handiwork.sim.pool import Pool
from handiwork.sim.suites import ALL_TASKS, MAX_EPISODE_STEPS, OFFICIAL_GOALS, Suite

# For settings, named with spaces between them: what they need to have an effect, in words and as a
# test. That is given all the run's resolved settings as attributes, with `suite` and `config`.
Needs = dict[str, tuple[str, Callable[[Any], object]]]


class Learner(Protocol):
    def iterate(self, done: float) -> dict[str, float]:
        """Collect and learn once, with the fraction ``done`` of the budget spent; give metrics."""

    def policy(self) -> TrainedPolicy:
        """The policy as it stands."""

    def state(self) -> Tree:
        """Everything that later iterations depend on, apart from the collector."""

    def restore(self, state: Tree) -> None:
        """Take up what `state` gave."""

    def save_extras(self, run_dir: Path) -> None:
        """At each checkpoint: write whatever users get beside the policy."""
        return


class Cadence(NamedTuple):
    """Iterations between the loop's chores, beside the run's own intervals in steps."""

    evaluation: int | None = None
    offline: int | None = None  # keeping the policy, to be scored later
    checkpoint: int | None = None
    log: int | None = None
    eval_steps: int | None = None  # the length of an evaluation's episodes, if not the official one


@dataclass(frozen=True, kw_only=True)
class AlgoConfig(Settings, ABC):
    """The base of a frozen dataclass whose fields are an algorithm's flags."""

    name: ClassVar[str]
    example: ClassVar[str] = "--task push"  # flags, for its help
    takes_frames: ClassVar[bool] = False  # it can learn on a UR5 name with a camera
    adapts: ClassVar[bool] = False  # it needs no task id, and so can learn on ML10 and ML45
    default_task: ClassVar[str | None] = None
    default_goals: ClassVar[int] = OFFICIAL_GOALS  # to train on, for each task
    # By a run folder's format version: what runs up to it did in place of settings added later.
    former_settings: ClassVar[dict[int, dict[str, Any]]] = {}
    # A flag is refused where its need is not met. The tables of a class and its bases add up.
    needs: ClassVar[Needs] = {}
    # The settings that give the learner's state its shape or meaning, so a resumed run keeps them.
    structure: ClassVar[tuple[str, ...]] = (
        "envs_per_task",
        "episode_steps",
        "inputs",
        "hidden_sizes",
    )

    num_tasks: Annotated[int | None, Whole(1, len(ALL_TASKS))] = None
    """If given, it must equal the number of tasks trained on."""
    envs_per_task: Annotated[int | None, Whole(1, MAX_ENVS["native"])] = None
    """Environments per task at the start. The default depends on the tasks."""
    episode_steps: Annotated[int | None, Whole(1, MAX_EPISODE_STEPS)] = None
    """Length of a training episode: by default 150 to 250, or a Gymnasium environment's limit."""
    inputs: Annotated[str | None, OneOf(("offsets", "standardised", "raw"))] = None
    """What networks see: offsets (default for Meta-World), standardised (for the rest) or raw."""
    hidden_sizes: Annotated[tuple[int, ...] | None, Widths()] = None
    """Layer widths: those of --model-path, or else 256 twice (three times for bc and dagger)."""
    initialisation: Annotated[str, OneOf(("orthogonal", "he-uniform"))] = "orthogonal"
    """How hidden layers start: orthogonal or he-uniform."""
    learning_rate: Annotated[float | None, Positive()] = None
    """Adam's step size at the start."""
    anneal: bool = True
    """Lower the learning rate linearly to zero over the budget."""

    def resolved(self, suite: Suite, start: NetworkPolicy | None = None) -> Self:
        """This config with the defaults that depend on the tasks and the starting policy."""
        num_tasks = len(suite.tasks)
        if self.num_tasks not in (None, num_tasks):
            raise InputError(f"num_tasks is {self.num_tasks}, but {num_tasks} were named")
        if suite.hides_task and not self.adapts:
            raise InputError(
                f"{self.name} needs a task id, and {suite.name} gives none; train rl2, maml or "
                "pearl there, or use an MT suite"
            )
        if suite.gymnasium and self.inputs == "offsets":
            raise InputError(f"inputs for {suite.name} must be standardised or raw, not offsets")
        if suite.ur5 and suite.ur5.views and not self.takes_frames:
            raise InputError(f"{self.name} learns from states; use {suite.ur5.without_cameras()}")
        defaults: dict[str, Any] = {
            "num_tasks": num_tasks,
            "episode_steps": suite.training_steps if suite.gymnasium else 150,
            "inputs": "standardised" if suite.gymnasium else "offsets",
            "hidden_sizes": (256, 256),
        } | self.defaults(suite, start)
        network = self.network_of(start) if start else {}
        for name, theirs in network.items():
            if (ours := getattr(self, name)) not in (None, False, theirs):
                raise InputError(
                    f"the starting policy has {name} {theirs}, and this run {ours}; "
                    f"leave {name} out, or set it to match"
                )
        unset = {n: value for n, value in defaults.items() if getattr(self, n) is None}
        config = replace(self, **unset | network)
        Whole(1, suite.longest_episode).check("episode_steps", config.episode_steps)
        return config

    @property
    def widths(self) -> tuple[int, ...]:
        assert self.hidden_sizes
        return self.hidden_sizes

    def learning_rate_at(self, done: float) -> float:
        assert self.learning_rate
        return self.learning_rate * self.pace_at(done)

    def pace_at(self, done: float) -> float:
        return 1.0 - done if self.anneal else 1.0

    def network_of(self, start: NetworkPolicy) -> dict[str, Any]:
        """The settings that a starting policy fixes. Refuse one that this algorithm cannot take."""
        # The policy brings its own statistics, so standardised and raw are alike here.
        plain = "standardised" if self.inputs == "standardised" else "raw"
        inputs = plain if start.encoder.features == "raw" else "offsets"
        return {"hidden_sizes": start.hidden_sizes, "inputs": inputs}

    def default_tremble(self, suite: Suite) -> float:
        return 0.0

    def spreads(self, suite: Suite) -> bool:
        """Whether its learner can use `Collector.cluster` on these tasks."""
        return False

    def scored_episodes(self, suite: Suite) -> int | None:
        """For each training task in a run's final score, if not the official number."""
        return None

    def cadence(self) -> Cadence:
        return Cadence()

    def check(self, pool: Pool) -> None:
        """Refuse files that do not fit ``pool``, before the run writes anything."""

    @abstractmethod
    def defaults(self, suite: Suite, start: NetworkPolicy | None) -> dict[str, Any]:
        """Values for the fields left at None: at least ``envs_per_task``."""

    @abstractmethod
    def default_steps(self, suite: Suite) -> int:
        """The budget when the user gives none."""

    @abstractmethod
    def learner(self, collector: Collector, seed: int, start: NetworkPolicy | None) -> Learner:
        """Start learning with a resolved config, from scratch or from the policy ``start``."""
