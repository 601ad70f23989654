"""What the training loop needs from an algorithm, and the settings that algorithms share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Protocol, Self

from handiwork.errors import InputError
from handiwork.files import Tree
from handiwork.learn.rollouts import Collector
from handiwork.policy.network import NetworkPolicy
from handiwork.settings import Between, OneOf, Positive, Settings, Whole, Widths
from handiwork.sim.suites import ALL_TASKS, MAX_EPISODE_STEPS, Suite


class Learner(Protocol):
    def iterate(self, done: float) -> dict[str, float]:
        """Collect and learn once, with the fraction ``done`` of the budget spent; give metrics."""

    def policy(self) -> NetworkPolicy:
        """The policy as it stands."""

    def state(self) -> Tree:
        """Everything that later iterations depend on, apart from the collector."""

    def restore(self, state: Tree) -> None:
        """Take up what `state` gave."""


@dataclass(frozen=True, kw_only=True)
class AlgoConfig(Settings, ABC):
    """The base of a frozen dataclass whose fields are an algorithm's flags."""

    name: ClassVar[str]
    # The settings that give the learner's state its shape or meaning, so a resumed run keeps them.
    structure: ClassVar[tuple[str, ...]] = (
        "envs_per_task",
        "episode_steps",
        "inputs",
        "hidden_sizes",
        "critic_layer_norm",
    )

    num_tasks: Annotated[int | None, Whole(1, len(ALL_TASKS))] = None
    """If given, it must equal the number of tasks trained on."""
    envs_per_task: Annotated[int | None, Whole(1, 100_000)] = None
    """Environments per task at the start. The default depends on the tasks."""
    episode_steps: Annotated[int | None, Whole(1, MAX_EPISODE_STEPS)] = None
    """Length of a training episode: by default 150, or a Gymnasium environment's own limit."""
    solved_share: Annotated[float, Positive(1.0)] = 0.2
    """A solved task's share of the data, relative to a failing one's. 1 shares equally."""
    shove_chance: Annotated[float | None, Between(0.0, 0.1)] = None
    """Chance per step that a failing task's arm is shoved. The default depends on the tasks."""
    shove_steps: Annotated[int, Whole(1, 50)] = 12
    """A shove lasts from half this many steps to this many."""
    inputs: Annotated[str | None, OneOf(("offsets", "standardised", "raw"))] = None
    """What networks see: offsets (default for Meta-World), standardised (for the rest) or raw."""
    hidden_sizes: Annotated[tuple[int, ...], Widths()] = (256, 256)
    """Layer widths of the actor, and of each critic."""
    critic_layer_norm: bool = True
    """Normalise the critic's hidden layers."""
    initialisation: Annotated[str, OneOf(("orthogonal", "he-uniform"))] = "orthogonal"
    """How hidden layers start: orthogonal or he-uniform."""
    gamma: Annotated[float, Between(0.0, 1.0)] = 0.98
    """Discount."""
    learning_rate: Annotated[float, Positive()] = 6e-4
    """Adam's step size at the start."""
    anneal: bool = True
    """Lower the learning rate linearly to zero over the budget."""

    def resolved(self, suite: Suite) -> Self:
        """This config with the defaults that depend on the tasks filled in."""
        num_tasks = len(suite.tasks)
        if self.num_tasks not in (None, num_tasks):
            raise InputError(f"num_tasks is {self.num_tasks}, but {num_tasks} were named")
        if suite.gymnasium and self.inputs == "offsets":
            raise InputError(f"inputs for {suite.name} must be standardised or raw, not offsets")
        if suite.gymnasium and self.shove_chance:
            raise InputError(f"shove_chance must be 0 for {suite.name}, which has no arm to shove")
        defaults: dict[str, Any] = {
            "num_tasks": num_tasks,
            "episode_steps": suite.episode_steps if suite.gymnasium else 150,
            "inputs": "standardised" if suite.gymnasium else "offsets",
        } | self.defaults(suite)
        unset = {name: value for name, value in defaults.items() if getattr(self, name) is None}
        config = replace(self, **unset)
        Whole(1, suite.longest_episode).check("episode_steps", config.episode_steps)
        return config

    def learning_rate_at(self, done: float) -> float:
        return self.learning_rate * (1.0 - done if self.anneal else 1.0)

    @abstractmethod
    def defaults(self, suite: Suite) -> dict[str, Any]:
        """Values for the fields left at None: at least ``envs_per_task`` and ``shove_chance``."""

    @abstractmethod
    def default_steps(self, suite: Suite) -> int:
        """The budget when the user gives none."""

    @abstractmethod
    def learner(self, collector: Collector, seed: int, start: NetworkPolicy | None) -> Learner:
        """Start learning with a resolved config, from scratch or from the policy ``start``."""

    def check_start(self, start: NetworkPolicy) -> None:
        """Refuse a policy whose network is not the one that this resolved config describes."""
        for name, (theirs, ours) in self._network_beside(start).items():
            if theirs != ours:
                raise InputError(
                    f"the starting policy has {name} {theirs}, and this run {ours}; "
                    f"set {name} to match"
                )

    def _network_beside(self, start: NetworkPolicy) -> dict[str, tuple[Any, Any]]:
        # The policy brings its own statistics, so standardised and raw are alike here.
        theirs = "raw" if start.encoder.features == "raw" else "offsets"
        return {
            "hidden_sizes": (start.hidden_sizes, self.hidden_sizes),
            "inputs": (
                theirs,
                theirs if self.inputs == "standardised" and theirs == "raw" else self.inputs,
            ),
        }
