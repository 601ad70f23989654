"""The one interface through which anything acts."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from handiwork.errors import InputError
from handiwork.sim.actions import Actions, as_actions
from handiwork.sim.arms import Arm
from handiwork.sim.environment import SAWYER_SIZES
from handiwork.sim.gymnasium.spaces import flat
from handiwork.sim.pool import Floats, Ints, Pool
from handiwork.sim.suites import ALL_TASKS, find_suite, is_own
from handiwork.user_modules import defined_at

Carry = Any
Images = NDArray[Any]  # (n, height, width, 3), from 0 to 255

MAX_OBSERVATION = 1e9  # far beyond any scene, and far from overflowing a float32 network


class ImageObservation(NamedTuple):
    """All that a camera policy is given, in place of observations."""

    images: Images
    hands: Floats  # the first four values of each observation


class Feedback(NamedTuple):
    """What followed a step's actions. Only the rows where ``going`` is true mean anything."""

    going: NDArray[np.bool_]
    obs: Floats
    actions: Actions
    rewards: Floats
    next_obs: Floats
    ended: NDArray[np.bool_]  # it never gives away a success in Meta-World


class Policy(ABC):
    """Maps observations to actions on ``tasks``.

    A policy with a memory passes it from step to step as the carry.
    """

    tasks: tuple[str, ...]
    hides_goal: bool | None = None  # whether it learned with the goal's slot at zero, if it learned
    taught: bool | None = False  # whether it learned by imitation, if known
    side_by_side = True  # whether it can play several episodes at once
    arm: Arm | None = None  # that it learned with, if it learned

    def check_arm(self, arm: Arm) -> None:
        if self.arm:
            self.arm.check_same(arm, "this policy learned")

    @property
    def choices(self) -> int | None:
        """The number of actions, if they are discrete. `step` then gives a column of indices."""
        return None

    @property
    def needs_task(self) -> bool:
        """Whether it must be told which task it is on."""
        return len(self.tasks) > 1

    @property
    def observation_size(self) -> int:
        return SAWYER_SIZES[0]

    def on(self, pool: Pool) -> "Policy":
        """This policy, ready to act on ``pool``. Refuse a pool with other spaces."""
        if self.choices != pool.choices:
            kinds = (f"{n} discrete" if n else "continuous" for n in (self.choices, pool.choices))
            raise InputError(
                "this policy has {} actions, and {name} has {} ones".format(
                    *kinds, name=pool.settings.suite.name
                )
            )
        ours = self.observation_size, self.action_size
        if ours != pool.sizes:
            raise InputError(
                f"this policy has observation and action sizes {ours}, and "
                f"{pool.settings.suite.name} has {pool.sizes}"
            )
        return self

    @property
    def action_size(self) -> int:
        return SAWYER_SIZES[1]

    @property
    def frames(self) -> str | None:
        """The mode of the frames that it acts on, if it takes any."""
        return None

    @property
    def sees(self) -> bool:
        """Whether its observations hold images."""
        return self.frames is not None

    def with_frames(self, mode: str) -> "Policy":
        """This policy with ``"fast"`` or ``"stock"`` frames, if it takes any."""
        return self

    def observe(self, pool: Pool, obs: Floats, envs: Ints) -> Any:
        """What `step` takes for some of a pool's environments, given all their observations."""
        return obs[envs]

    def read(self, observation: Any) -> tuple[Floats, Images | None]:
        """The numbers and the images in what `act` is given."""
        if isinstance(observation, Mapping) and not set(self.tasks) & set(ALL_TASKS):
            observation = flat(observation)
        return as_numbers(observation), None

    def blank_observation(self) -> Any:
        """Something that `act` takes."""
        return np.zeros(self.observation_size)

    def initial_carry(self, episodes: int) -> Carry:
        """The carry at the start of that many parallel episodes."""
        return None

    @abstractmethod
    def step(self, carry: Carry, obs: Any, task_ids: Ints) -> tuple[Carry, Actions]:
        """Actions within their bounds, for checked observations and indices into ``tasks``."""

    def update_carry(self, carry: Carry, feedback: Feedback) -> Carry:
        """The carry once the policy has been told what followed its last actions."""
        return carry

    def captions(self, carry: Carry) -> list[str] | None:
        """For videos: what each episode did in the step that gave ``carry``."""
        return None

    def check_standalone(self) -> None:
        """Raise `InputError` if observations alone are not enough for it to act."""
        return

    def sample(
        self, carry: Carry, obs: Any, task_ids: Ints, rng: np.random.Generator
    ) -> tuple[Carry, Actions]:
        """As `step`, with the policy's exploration noise if it has any."""
        return self.step(carry, obs, task_ids)

    def reset(self) -> None:
        """Begin new episodes for `act`. Only a policy with a memory needs this."""
        vars(self).pop("_memory", None)

    def act(
        self,
        obs: ArrayLike | Mapping[str, ArrayLike],
        task: str | Sequence[str] | None = None,
        *,
        rng: np.random.Generator | int | None = None,
    ) -> Actions:
        """The action for one observation, or the actions for a batch.

        A policy with a memory keeps it from call to call, until `reset`.

        Args:
            obs: Shape (39,) or (n, 39); for a Gymnasium environment, its own size. A camera
                policy takes a dict with a frame.
            task: One name, or one for each observation. A single-task policy needs none.
            rng: A generator or a seed. If given, add the noise that the policy explored with.
        """
        self.check_standalone()
        array, images = self.read(obs)
        seen, task_ids = self.checked(array, task, images)
        if (memory := vars(self).get("_memory")) is None:
            memory = vars(self)["_memory"] = Memory()
        actions = memory.act(self, seen, task_ids, None if rng is None else _generator(rng))
        if self.choices:
            actions = actions[:, 0].astype(np.int64)
        return actions if array.ndim == 2 else actions[0]

    def save(self, path: str | Path) -> None:
        """Write a file that `handiwork.load` reads."""
        raise InputError("this policy has no weights to save; only a trained one has")

    def checked(
        self, array: Floats, task: str | Sequence[str] | None, images: Images | None = None
    ) -> tuple[Any, Ints]:
        """What `act` is given, as what `step` takes."""
        size = self.observation_size
        if array.ndim not in (1, 2) or array.shape[-1] != size:
            raise InputError(
                f"observations must have shape ({size},) or (n, {size}), without a one-hot, "
                f"not {array.shape}"
            )
        if not np.maximum.reduce(np.abs(array), None, initial=0.0) <= MAX_OBSERVATION:
            raise InputError("the observation holds NaN, or a value too large to be a position")
        batch = array.reshape(-1, size)
        if task is None or isinstance(task, str):
            task_ids = np.array([self.task_id(task)] * len(batch), np.int64)
        elif len(task) == len(batch):
            ids = {name: self.task_id(name) for name in dict.fromkeys(task)}
            task_ids = np.fromiter(map(ids.get, task), np.int64, len(task))
        else:
            raise InputError(f"got {len(task)} tasks for {len(batch)} observations")
        return batch if images is None else ImageObservation(images, batch), task_ids

    def task_name(self, task: str) -> str:
        """The proper name of a task that this policy can act on."""
        self.task_id(task)
        return task if task in self.tasks else _one_task(task)

    def task_id(self, task: str | None) -> int:
        """The index of ``task`` in ``tasks``. A task that this policy never learned is refused."""
        if task is None:
            if len(self.tasks) > 1:
                raise InputError(f"say which task to act on: {', '.join(self.tasks)}")
            return 0
        name = task if task in self.tasks else _one_task(task)
        if name not in self.tasks:
            raise InputError(
                f"this policy was not trained on {name}, only on {', '.join(self.tasks)}"
            )
        return self.tasks.index(name)


class Memory:
    """A policy's carry between the calls of someone who acts step by step."""

    def __init__(self) -> None:
        self._carry: Carry = None
        self._episodes: int | None = None

    def act(
        self, policy: Policy, obs: Any, task_ids: Ints, rng: np.random.Generator | None
    ) -> Actions:
        if self._episodes is None:
            self._carry, self._episodes = policy.initial_carry(len(task_ids)), len(task_ids)
        if self._episodes != len(task_ids) and remembers(self._carry):
            raise InputError(
                f"this policy remembers {self._episodes} episodes, and was given {len(task_ids)} "
                "observations; call reset() to begin others"
            )
        if rng is None:
            self._carry, actions = policy.step(self._carry, obs, task_ids)
        else:
            self._carry, actions = policy.sample(self._carry, obs, task_ids, rng)
        return actions


def remembers(carry: Carry) -> bool:
    """Whether a carry has a part for each episode. A random stream has none."""
    return carry is not None and not isinstance(carry, np.random.Generator)


def checked_actions(actions: Any, shape: tuple[int, ...], source: Callable[..., Any]) -> Actions:
    """The actions that the function ``source`` gave. An error names its file and line."""
    try:
        array = as_actions(actions, "actions must be numbers")
        if array.shape == shape and np.isfinite(array).all():
            return array
        fault = "NaN or infinity" if array.shape == shape else f"shape {array.shape}"
    except InputError:
        fault = f"a {type(actions).__name__}"
    raise returned_badly(source, f"finite actions of shape {shape}, not {fault}")


def returned_badly(source: Callable[..., Any], wanted: str) -> InputError:
    source = inspect.unwrap(source)
    return InputError(f"{defined_at(source)}: {source.__name__}() must return {wanted}")


def as_numbers(obs: ArrayLike) -> Floats:
    try:
        return np.asarray(obs, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"observations must be an array of numbers: {error}") from None


def _generator(rng: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError):
        raise InputError(
            f"rng must be a NumPy generator or a seed from 0 up, not {rng!r}"
        ) from None


def _one_task(text: str) -> str:
    if is_own(str(text)):
        return Path(str(text).strip()).name
    suite = find_suite(text)
    if len(suite.tasks) > 1:
        raise InputError(f"{suite.name} is several tasks; name one, such as {suite.tasks[0]}")
    return suite.tasks[0]
