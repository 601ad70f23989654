"""A user's function, or object with ``act``, as a policy. It takes a batch, and gives actions."""

import copy
import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from handiwork.data.prompts import own_prompt
from handiwork.errors import HandiworkError, InputError
from handiwork.policy.interface import Carry, Policy
from handiwork.sim.actions import UNIT_BOUNDS, Actions
from handiwork.sim.pool import Floats, Ints, Pool
from handiwork.sim.suites import ALL_TASKS, OBSERVATION_SIZE, is_foreign
from handiwork.user_modules import users_traceback

Batch = dict[str, Any]  # state, task, prompt, env, first, and with a camera image
UNNAMED = -1  # in place of a task's index


class FunctionError(HandiworkError):
    """The user's function raised. The message has its traceback."""


class _Observation(NamedTuple):
    states: Floats
    going: NDArray[np.bool_]  # the function is not asked about an episode that has ended


class _Chunks(NamedTuple):
    """The carry. Episodes that share one began together, so their chunks run out together."""

    step: int
    actions: Actions  # those still to play: (episodes, steps, action size)


class FunctionPolicy(Policy):
    """Calls the function whenever its last chunk of actions has been played."""

    tasks = ALL_TASKS
    needs_task = False
    taught = None
    bad_answer: type[HandiworkError] = InputError

    def __init__(self, function: Any, name: str | None = None) -> None:
        """``name`` is what messages call it."""
        self.name = name or getattr(function, "__name__", type(function).__name__)
        act = getattr(function, "act", None)
        # A network's `act` may be its activation layer, which is no method.
        acts = inspect.ismethod(act) or (act is not None and not callable(function))
        self._function: Callable[[Batch], Any] = function.act if acts else function
        if inspect.isclass(function):
            raise InputError(f"{self.name} is a class; give an object of it, or a function")
        if not callable(self._function):
            raise InputError(
                f"{self.name} is a {type(function).__name__}; give a function that takes a batch, "
                "or an object with such a method act"
            )
        self._bounds, self._observation_size = UNIT_BOUNDS, OBSERVATION_SIZE
        self._first_env, self._hides_task = 0, False
        self._complete: Callable[[Batch, Ints], Batch] = lambda batch, envs: batch
        self._actions_per_query: int | None = None

    @property
    def observation_size(self) -> int:
        return self._observation_size

    @property
    def action_size(self) -> int:
        return self._bounds.shape[1]

    def on(self, pool: Pool) -> Self:
        ready = copy.copy(self)
        ready.tasks, ready._hides_task = pool.tasks, pool.settings.suite.hides_task
        ready._bounds, ready._observation_size = pool.action_bounds, pool.sizes[0]
        return ready

    def numbered_from(self, env: int) -> Self:
        """A copy whose ``env`` ids start there, so that several callers can share the function."""
        numbered = copy.copy(self)
        numbered._first_env = env
        return numbered

    def through(self, complete: Callable[[Batch, Ints], Batch], actions: int | None) -> Self:
        """A copy whose batches pass through ``complete``, and whose chunks end at ``actions``."""
        fitted = copy.copy(self)
        fitted._complete, fitted._actions_per_query = complete, actions
        return fitted

    @staticmethod
    def asks_next(carry: _Chunks) -> bool:
        """Whether the step that takes this carry calls the function."""
        return not carry.actions.shape[1]

    def task_id(self, task: str | None) -> int:
        if task not in self.tasks and (task is None or is_foreign(task)):
            return 0 if task is None and len(self.tasks) == 1 else UNNAMED
        return super().task_id(task)

    def observe(self, pool: Pool, obs: Floats, envs: Ints) -> _Observation:
        return _Observation(obs[envs], ~pool.paused[envs])

    def initial_carry(self, episodes: int) -> Carry:
        return _Chunks(0, np.zeros((episodes, 0, self.action_size), np.float32))

    def step(self, carry: _Chunks, obs: Any, task_ids: Ints) -> tuple[Carry, Actions]:
        step, chunks = carry
        if not chunks.shape[1]:
            states, going = obs if isinstance(obs, _Observation) else (obs, np.ones(len(obs), bool))
            envs = going.nonzero()[0]
            answer = self._chunks(states, task_ids, envs, step)
            chunks = np.zeros((len(states), *answer.shape[1:]), np.float32)
            chunks[envs] = answer
        return _Chunks(step + 1, chunks[:, 1:]), chunks[:, 0]

    def _chunks(self, states: Floats, task_ids: Ints, envs: Ints, step: int) -> Actions:
        """What these environments play next. This runs at every step, so it is kept short."""
        count, ids = len(envs), task_ids.tolist()
        names = (*self.tasks, "")
        if ids.count(ids[0]) == len(ids):
            task = "" if self._hides_task else names[ids[0]]
            tasks, told, prompts = (
                [names[ids[0]]] * count,
                [task] * count,
                [own_prompt(task)] * count,
            )
        else:
            tasks = [names[ids[env]] for env in envs.tolist()]
            told = [""] * count if self._hides_task else tasks.copy()
            prompts = list(map(own_prompt, told))
        batch = {
            "state": states.take(envs, axis=0),
            "task": told,
            "prompt": prompts,
            "env": envs + self._first_env,
            "first": np.zeros(count, bool) if step else np.ones(count, bool),
        }
        answer = self._query(self._complete(batch, envs), tasks, [step] * count)
        low, high = self._bounds[0], self._bounds[1]
        return np.minimum(np.maximum(answer[:, : self._actions_per_query], low), high)

    def query(self, batch: Batch, steps: Sequence[int] | Ints | None = None) -> Actions:
        """The function's actions, of shape (n, chunk, action size): checked, but not clipped.

        ``steps`` are those that each episode has played, for a failure's message.
        """
        return self._query(batch, list(batch["task"]), steps)

    def _query(self, batch: Batch, tasks: list[str], steps: Any) -> Actions:
        try:
            answer = self._ask(batch)
        except _Raised as raised:
            error = raised.__cause__
            assert error
            text = f"{self.name} failed{_where(tasks, steps)}:\n{users_traceback(error)}"
            if isinstance(error, KeyError) and error.args == ("image",):
                text += "\nA batch has an image only under a protocol with a camera; see --protocol"
            raise FunctionError(text) from error
        except HandiworkError as error:
            raise type(error)(f"{self.name} failed{_where(tasks, steps)}: {error}") from None
        count, size = len(tasks), self.action_size
        if (array := as_array(answer)) is not None and size == 1 and array.ndim == 1:
            array = array[:, None]  # as discrete actions come
        if array is None:
            fault = _described(answer)
        elif array.shape not in ((count, size), (count, *array.shape[1:2], size)) or not array.size:
            fault = f"shape {array.shape}"
        elif np.isfinite(array).all():
            return array.reshape(count, -1, size)
        else:
            row = int(np.isfinite(array).reshape(count, -1).all(axis=1).argmin())
            where = _where(tasks[row : row + 1], None if steps is None else [steps[row]])
            raise self.bad_answer(f"{self.name} returned NaN or infinity{where}")
        raise self.bad_answer(
            f"{self.name} must return numbers of shape ({count}, {size}) or ({count}, chunk, "
            f"{size}), a row for each episode, but gave {fault}{_where(tasks, steps)}"
        )

    def _ask(self, batch: Batch) -> Any:
        try:
            return self._function(batch)
        except (Exception, SystemExit) as error:
            raise _Raised from error


class _Raised(Exception):
    """Its cause came out of the user's function."""


def as_array(answer: Any) -> Actions | None:
    """A float32 copy of an array, a tensor on any device, or lists of those. Else None."""
    if type(answer) is np.ndarray and answer.dtype == np.float32:
        return answer.copy()
    with suppress(TypeError, ValueError, RuntimeError), np.errstate(over="ignore"):
        if (array := np.asarray(_without_tensors(answer))).dtype.kind in "fiu":
            return array.astype(np.float32)
    return None


def _without_tensors(answer: Any) -> Any:
    if isinstance(answer, list | tuple):
        return [_without_tensors(part) for part in answer]
    # NumPy itself cannot read a tensor that is on a GPU, needs gradients or is bfloat16.
    return answer.tolist() if hasattr(answer, "detach") else answer


def _described(answer: Any) -> str:
    if isinstance(answer, Mapping):
        return f"a dict with the keys {', '.join(map(str, answer))[:200]}"
    if isinstance(answer, list | tuple | np.ndarray):
        return f"a {type(answer).__name__} whose parts are not numbers of one shape"
    return "None" if answer is None else f"a {type(answer).__name__}"


def _where(tasks: list[str], steps: Any) -> str:
    """Such as " on push-v3 at step 12". Steps count from 1."""
    names = [name for name in dict.fromkeys(tasks) if name]
    text = f" on {', '.join(names[:3])}" * bool(names)
    text += f" and {len(names) - 3} more" * (len(names) > 3)
    if steps is None:
        return text
    low, high = min(steps) + 1, max(steps) + 1
    return text + (f" at step {low}" if low == high else f" at steps {low} to {high}")
