"""What the training loop needs from an algorithm, and the settings that all algorithms have."""

import sys
import tomllib
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Annotated, Any, ClassVar, NamedTuple, Protocol, Self

from handiwork import registry
from handiwork.errors import InputError
from handiwork.files import Tree
from handiwork.learn.collector import Collector
from handiwork.policy.network import NetworkPolicy
from handiwork.policy.trained import TrainedPolicy
from handiwork.settings import OneOf, Positive, Settings, Whole, Widths
from handiwork.sim.cameras import Camera
from handiwork.sim.factory import MAX_ENVS
from handiwork.sim.pool import Pool
from handiwork.sim.spec import Reward
from handiwork.sim.suites import (
    ALL_TASKS,
    EPISODE_STEPS,
    MAX_EPISODE_STEPS,
    OFFICIAL_GOALS,
    Suite,
    is_maze,
)
from handiwork.user_modules import defined_at

_INPUTS = ("offsets", "differences", "standardised", "raw", "goal-offset")

# For settings, named with spaces between them: what they need to have an effect, in words and as a
# test. That is given all the run's resolved settings as attributes, with `suite` and `config`.
Needs = dict[str, tuple[str, Callable[[Any], object]]]


class Learner(Protocol):
    def iterate(self, progress: float) -> dict[str, float]:
        """Collect and learn once, with that fraction of the budget spent. Return metrics."""

    def policy(self) -> TrainedPolicy:
        """The policy as it stands."""

    def state(self) -> Tree:
        """Everything that later iterations depend on, apart from the collector."""

    def restore(self, state: Tree) -> None:
        """Take up what `state` gave."""

    def save_extras(self, run_dir: Path) -> None:
        """At each checkpoint: write whatever users get beside the policy."""
        return


def passed(interval: int | None, before: int, now: int) -> bool:
    """Whether a multiple of ``interval`` lies in ``(before, now]``."""
    return bool(interval and now // interval > before // interval)


class Cadence(NamedTuple):
    """Iterations between the loop's periodic jobs, beside the run's own intervals in steps."""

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
    discrete: ClassVar[bool] = False  # it can learn discrete actions too
    varied_budget: ClassVar[int] = 1  # times its default steps, to fine-tune under variation
    # The flags that its help begins with.
    common: ClassVar[str] = "task steps seed run_dir resume model_path eval_every learning_rate"
    default_task: ClassVar[str | None] = None
    default_goals: ClassVar[int] = OFFICIAL_GOALS  # to train on, for each task
    starts_from: ClassVar[type[TrainedPolicy]] = NetworkPolicy  # the kind that --model-path takes
    # A flag is refused where its need is not met. The tables of a class and its bases add up.
    needs: ClassVar[Needs] = {}
    # The values that the official protocol allows, its default first. These tables add up too.
    official: ClassVar[dict[str, tuple[Any, ...]]] = {
        "episode_steps": (EPISODE_STEPS,),
        "inputs": ("standardised", "raw", "differences"),
    }
    # The settings that give the learner's state its shape or meaning, so a resumed run keeps them.
    structure: ClassVar[tuple[str, ...]] = ("envs_per_task", "episode_steps", "inputs")

    num_tasks: Annotated[int | None, Whole(1, len(ALL_TASKS))] = None
    """The number of tasks, as a check: if given, it must equal the number trained on."""
    envs_per_task: Annotated[int | None, Whole(1, MAX_ENVS["native"])] = None
    """Environments per task at the start. The default depends on the tasks."""
    episode_steps: Annotated[int | None, Whole(1, MAX_EPISODE_STEPS)] = None
    """Length of a training episode: by default 150 to 250, or a Gymnasium environment's limit."""
    inputs: Annotated[str | None, OneOf(_INPUTS)] = None
    """Input features: offsets (relative positions; Meta-World's default), differences (those that
    the learner finds to predict its reward), standardised, raw, or in an AntMaze
    goal-offset (with the way to the goal)."""
    learning_rate: Annotated[float | None, Positive()] = None
    """Adam's learning rate at the start."""
    anneal: bool = True
    """Lower the learning rate linearly to zero over the budget."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        registry.note_algorithm(cls)

    @classmethod
    def presets(cls) -> Path:
        """The folder of its presets: ``presets/NAME`` beside the module that names it."""
        owner = cls._named_bases()[0]
        module = getattr(sys.modules.get(owner.__module__), "__file__", None) or "."
        return Path(module).parent / "presets" / cls.name

    @classmethod
    def tuned(cls, *tables: str) -> dict[str, Any]:
        """These tables under ``[defaults]`` in its ``fast.toml``. Later ones win."""
        files = (base.presets() / "fast.toml" for base in cls._named_bases())
        stored = next(filter(None, map(_read_defaults, files)))
        return {name: value for table in tables for name, value in stored[table].items()}

    @classmethod
    def unmet_need(cls, name: str, run: Any, more: Needs | None = None) -> str | None:
        """What the setting lacks to have an effect in ``run``, which is as `Needs` describes."""
        tables = [more or {}, *(vars(base).get("needs", {}) for base in cls.__mro__)]
        needs = (need for table in tables for key, need in table.items() if name in key.split())
        return next((what for what, met in needs if not met(run)), None)

    @classmethod
    def _named_bases(cls) -> list[Any]:
        return [base for base in cls.__mro__ if "name" in vars(base)]

    def _base_defaults(self) -> dict[str, Any]:
        return {}

    def resolved(self, suite: Suite, start: Any = None) -> Self:
        """This config with the defaults that depend on the tasks and the starting policy."""
        num_tasks = len(suite.tasks)
        if self.num_tasks not in (None, num_tasks):
            raise InputError(f"num_tasks is {self.num_tasks}, but {num_tasks} were named")
        if suite.hides_task and not self.adapts:
            raise InputError(
                f"{self.name} needs a task id, and {suite.name} gives none; train rl2, maml or "
                "pearl there, or use an MT suite"
            )
        if self.inputs == "goal-offset" and not is_maze(suite):
            raise InputError(f"inputs goal-offset are for an AntMaze, not for {suite.name}")
        if not suite.spec.sawyer and self.inputs == "offsets":
            raise InputError(f"inputs for {suite.name} must be standardised or raw, not offsets")
        if (plain := suite.spec.without_images) and not self.takes_frames:
            raise InputError(f"{self.name} learns from states; use {plain}")
        defaults: dict[str, Any] = {
            "num_tasks": num_tasks,
            "episode_steps": suite.training_steps if suite.spec.terminates else 150,
            "inputs": "standardised" if not suite.spec.sawyer else "offsets",
        }
        defaults |= self._base_defaults() | self.defaults(suite, start)
        network = self.network_of(start) if start else {}
        for name, theirs in network.items():
            if (ours := getattr(self, name)) not in (None, False, theirs):
                raise InputError(
                    f"the starting policy has {name} {theirs}, and this run {ours}; "
                    f"leave {name} out, or set it to match"
                )
        config = replace(self.with_defaults(defaults), **network)
        if config.envs_per_task is None:
            raise InputError(
                f"{defined_at(type(self).defaults)}: defaults() must give envs_per_task"
            )
        Whole(1, suite.spec.longest_episode).check("episode_steps", config.episode_steps)
        return config

    def for_variation(self) -> Self:
        """Before `resolved`: this config, for fine-tuning under domain randomization."""
        return self

    def for_transfer(self, suite: Suite) -> Self:
        """Before `resolved`: this config, in a sequence or where all tasks are new to the start."""
        return self

    def for_official(self, suite: Suite) -> Self:
        """Before `resolved`: this config under the official protocol, whose rules it must keep."""
        tables = (vars(base).get("official", {}) for base in type(self).__mro__)
        allowed = {name: values for table in tables for name, values in table.items()}
        allowed |= {name: (None,) for name in ("demos", "teacher") if hasattr(self, name)}
        config = self.with_defaults({name: values[0] for name, values in allowed.items()})
        for name, values in allowed.items():
            if (value := getattr(config, name)) not in values:
                wanted = " or ".join(map(str, values))
                advice = "it learns from reward alone" if values == (None,) else f"use {wanted}"
                raise InputError(f"the official protocol does not allow {name} {value}; {advice}")
        return config

    def with_defaults(self, values: dict[str, Any]) -> Self:
        """With these values for the fields that are None."""
        return replace(self, **{n: v for n, v in values.items() if getattr(self, n) is None})

    def learning_rate_at(self, progress: float) -> float:
        if self.learning_rate is None:
            raise InputError(
                f"{defined_at(type(self).defaults)}: defaults() must give learning_rate"
            )
        return self.learning_rate * self.decay_at(progress)

    def decay_at(self, progress: float) -> float:
        return 1.0 - progress if self.anneal else 1.0

    def network_of(self, start: Any) -> dict[str, Any]:
        """The settings that a starting policy fixes. Refuse one that this algorithm cannot take."""
        return {}

    def observed_camera(self) -> Camera | None:
        """If given, observations are dicts with this camera's channels beside ``"observation"``."""
        return None

    @property
    def sees(self) -> bool:
        """Whether it gives a policy that acts on frames, which no state policy can stand for."""
        return False

    def memory_needed(self) -> int:
        """The bytes that its buffers grow to. Unless that is 0, a run first says what it needs."""
        return 0

    def official_steps(self, suite: Suite) -> int:
        """The default budget under the official protocol."""
        return self.default_steps(suite)

    def learned_reward(self) -> Reward | None:
        """If given, training episodes pay this in place of the task's reward."""
        return None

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
    def defaults(self, suite: Suite, start: Any) -> dict[str, Any]:
        """Values for the fields left at None: at least ``envs_per_task``."""

    @abstractmethod
    def default_steps(self, suite: Suite) -> int:
        """The budget when the user gives none."""

    @abstractmethod
    def learner(self, collector: Collector, seed: int, start: Any) -> Learner:
        """Start learning with a resolved config, from scratch or from the policy ``start``."""


@dataclass(frozen=True, kw_only=True)
class NetworkConfig(AlgoConfig):
    """The base of an algorithm that trains our ReLU network, with that network's flags."""

    structure: ClassVar[tuple[str, ...]] = (*AlgoConfig.structure, "hidden_sizes")
    common: ClassVar[str] = f"{AlgoConfig.common} hidden_sizes"

    hidden_sizes: Annotated[tuple[int, ...] | None, Widths()] = None
    """Hidden layer widths. With --model-path, they are those of that policy."""
    initialisation: Annotated[str, OneOf(("orthogonal", "he-uniform"))] = "orthogonal"
    """Weight initialisation of the hidden layers: orthogonal or he-uniform."""

    @property
    def widths(self) -> tuple[int, ...]:
        assert self.hidden_sizes
        return self.hidden_sizes

    def network_of(self, start: NetworkPolicy) -> dict[str, Any]:
        """The settings that a starting policy fixes. Refuse one that this algorithm cannot take."""
        if start.activation != "relu":
            raise InputError(
                f"{self.name} cannot start from a {start.activation} network; use trpo"
            )
        return self.layers_of(start)

    def layers_of(self, start: NetworkPolicy) -> dict[str, Any]:
        if start.layers[0][0].ndim > 2:
            raise InputError("a mixture of experts cannot be fine-tuned; --resume goes on with it")
        # The policy brings its own statistics, so standardised and raw are alike here.
        plain = "standardised" if self.inputs == "standardised" else "raw"
        encoder = start.encoder
        plain = "goal-offset" if encoder.features == "goal-offset-1" else plain
        inputs = "offsets" if encoder.hand_made else "differences" if encoder.pairs else plain
        return {"hidden_sizes": start.hidden_sizes, "inputs": inputs}

    def _base_defaults(self) -> dict[str, Any]:
        return {"hidden_sizes": (256, 256)}


@cache
def _read_defaults(file: Path) -> dict[str, dict[str, Any]]:
    return tomllib.loads(file.read_text("utf-8")).get("defaults", {}) if file.exists() else {}
