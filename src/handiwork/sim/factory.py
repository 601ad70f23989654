"""`make`, the way to get a pool."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import MISSING, fields
from typing import Any

from gymnasium.vector import AutoresetMode

from handiwork import registry
from handiwork.errors import MAX_SEED, InputError, check_choice, check_integer, check_number
from handiwork.settings import Point
from handiwork.sim.cameras import MAX_SIDE, Camera, as_camera
from handiwork.sim.pool import Pool
from handiwork.sim.spec import GOAL_ORDERS, PHYSICS, PoolSpec, Reward, View
from handiwork.sim.suites import OFFICIAL_GOAL_SEED, OFFICIAL_GOALS, Suite, find_suite
from handiwork.sim.ur5.names import ACTION_SPACES
from handiwork.sim.variation import Ranges

MAX_GOALS = 10_000
MAX_THREADS = 1024
GYMNASIUM_GOALS = 2**31  # each is a seed for `reset`
SIMULATORS = ("native", "stock")
# A native environment is a row of 3 kB; a stock one is a MuJoCo model of over 20 MB.
MAX_ENVS = {"native": 200_000, "stock": 1000, "gymnasium": 10_000, "ur5": 10_000}
_FOR_ALL = ("one_hot", "tremble", "autoreset_mode", "reward")  # the others are Meta-World's
_FOR_UR5 = ("tremble", "camera", "action_space", "autoreset_mode", "render_size", "reward")


def make(
    task: str | Sequence[str] | Suite,
    envs_per_task: int | None = None,
    *,
    num_envs: int | None = None,
    seed: int | None = 0,
    goal_seed: int = OFFICIAL_GOAL_SEED,
    num_goals: int = OFFICIAL_GOALS,
    split: str = "train",
    one_hot: bool = False,
    max_episode_steps: int | None = None,
    threads: int | None = None,
    sim: str = "native",
    reward_version: str = "v2",
    progress: bool = True,
    goal_order: str = GOAL_ORDERS[0],
    object_position: Sequence[float] | None = None,
    goal_position: Sequence[float] | None = None,
    hide_goal: bool | None = None,
    end_on_success: bool = False,
    sparse_reward: bool = False,
    goal_dict: bool = False,
    vary: Mapping[str, Any] | Sequence[str] | None = None,
    camera: Camera | None = None,
    tremble: float = 0.0,
    action_space: str | None = None,
    physics: str = "exact",
    autoreset_mode: AutoresetMode | str = AutoresetMode.SAME_STEP,
    render_mode: str | None = None,
    width: int | None = None,
    height: int | None = None,
    robot: str | os.PathLike[str] | None = None,
    control: str | None = None,
    reward: Reward | str | os.PathLike[str] | None = None,
) -> Pool:
    """Make a Gymnasium vector environment that is grouped by task.

    Args:
        task: A task, a task's file, a list of those, a suite such as ``"MT10"`` or
            ``"ML1:push-v3"``, a UR5 scene, or the id of a Gymnasium environment.
        envs_per_task: Environments for each task; by default one.
        num_envs: Environments in all, in place of ``envs_per_task``: a multiple of the tasks.
        seed: Seeds the choice of each episode's goal; None seeds it from the system.
        goal_seed: The benchmark's seed, which decides what the goals are.
        num_goals: Goals per task. The first 50 are always the official ones.
        split: ``"test"`` gives an ML suite's held-out side.
        one_hot: Append the task's one-hot to each observation.
        max_episode_steps: Truncate episodes here. For Meta-World, at most at the official 500.
        threads: Cores for the native simulator or Gymnasium environments; by default all.
        sim: ``"native"``, or ``"stock"`` for the ``metaworld`` package itself.
        reward_version: ``"v1"`` gives the older rewards, with ``sim="stock"``.
        progress: Show progress on standard error while empty caches are filled.
        goal_order: How an environment gets its next goal: ``"resample"``, ``"cycle"``, ``"fixed"``.
        object_position: Start the one task's object at this observed x, y and perhaps z.
        goal_position: The same for its goal. Given alone, the object's start still varies.
        hide_goal: Keep the goal out of observations and pictures; by default, on the ML suites.
        end_on_success: Terminate an episode at its first success.
        sparse_reward: Pay 1 for a step of success, and otherwise 0.
        goal_dict: For hindsight replay: dict observations, sparse rewards and ``compute_reward``.
        vary: Domain randomization: ranges such as ``{"mass": (0.5, 2), "action_delay": (0, 3)}``.
        camera: Give dict observations, with this camera's channels beside ``"observation"``.
        tremble: The probability that a uniformly random action replaces the one given.
        action_space: For a UR5 scene: ``"tool_lin"`` or ``"tool_lin_ori"``; by default its own.
        physics: ``"exact"`` is the stock simulator's. ``"fast"`` approximates it, for training.
        autoreset_mode: Gymnasium's ``AutoresetMode``, or ``"next_step"`` or ``"disabled"``.
        render_mode: ``"rgb_array"`` or None. ``render()`` works with either.
        width: Of the frames that ``render()`` gives. Observations stay as they are.
        height: The same. One of the two alone gives square frames.
        robot: ``"sawyer"``, ``"panda"``, or the ``.toml`` file that defines another.
        control: ``"position"``, or ``"pose"``, whose seven actions turn the wrist too.
        reward: Pay a learned reward in place of the task's: the folder of a ``hype`` or ``hyper``
            run, or any function of a batch of observations, actions and task names.
    """
    suite = find_suite(task, split, robot=robot, control=control)
    sim = check_choice("sim", sim, SIMULATORS)
    num_goals = check_integer("num_goals", num_goals, 1, MAX_GOALS)
    if not suite.spec.fixed_goals:
        sim, num_goals = suite.spec.family, GYMNASIUM_GOALS
    steps = suite.episode_steps if max_episode_steps is None else max_episode_steps
    spec = PoolSpec(
        suite=suite,
        sim=sim,
        envs_per_task=_per_task(envs_per_task, num_envs, len(suite.tasks), MAX_ENVS[sim]),
        goal_seed=check_integer("goal_seed", goal_seed, 0, MAX_SEED),
        num_goals=num_goals,
        max_episode_steps=check_integer("max_episode_steps", steps, 1, suite.spec.longest_episode),
        reward_version=check_choice("reward_version", reward_version, ("v1", "v2")),
        goal_order=check_choice("goal_order", goal_order, GOAL_ORDERS),
        object_position=_position("object_position", object_position, suite),
        goal_position=_position("goal_position", goal_position, suite),
        end_on_success=bool(end_on_success),
        sparse_reward=bool(sparse_reward or goal_dict),
        vary=Ranges().check("vary", vary),
        tremble=check_number("tremble", tremble, 0.0, 1.0),
        action_space=action_space and check_choice("action_space", action_space, ACTION_SPACES),
        physics=check_choice("physics", physics, PHYSICS),
    )
    hidden = suite.hides_goal if hide_goal is None else hide_goal
    mode, size = _autoreset_mode(autoreset_mode), _render_size(render_mode, height, width, suite)
    paid = reward if reward is None or callable(reward) else registry.learned_reward(reward)
    view = View(bool(one_hot), bool(hidden), bool(goal_dict), camera, mode, size, paid)
    _check_options(spec, view)
    if seed is not None:
        seed = check_integer("seed", seed, 0, MAX_SEED)
    threads = usable_cores() if threads is None else threads
    threads = check_integer("threads", threads, 1, MAX_THREADS)

    # Each simulator's imports take a second or so, and only one is needed.
    if sim == "ur5":
        from handiwork.sim.ur5.pool import UR5Pool

        return UR5Pool(spec, seed, view, threads)
    if sim == "gymnasium":
        from handiwork.sim.gymnasium.pool import GymnasiumPool

        return GymnasiumPool(spec, seed, view, threads)
    if sim == "stock":
        from handiwork.sim.metaworld.stock_pool import StockPool

        return StockPool(spec, seed, view, threads)
    if spec.reward_version != "v2":
        raise InputError("the native simulator has the v2 rewards; for v1, set sim to stock")
    from handiwork.sim.metaworld.native_pool import NativePool

    return NativePool(spec, seed, view, threads, progress)


def make_vector(task: str, num_envs: int, **options: Any) -> Pool:
    """What ``gymnasium.make_vec`` calls. As Gymnasium's own, it is unseeded and resets late."""
    usual: dict[str, Any] = {"seed": None, "autoreset_mode": AutoresetMode.NEXT_STEP}
    return make(task, num_envs=num_envs, **usual | options)


def _per_task(envs_per_task: int | None, num_envs: int | None, tasks: int, most: int) -> int:
    if num_envs is None:
        each = 1 if envs_per_task is None else envs_per_task
        return check_integer("envs_per_task", each, 1, most // tasks)
    if envs_per_task is not None:
        raise InputError("num_envs and envs_per_task both give the pool's size; leave one out")
    if (total := check_integer("num_envs", num_envs, 1, most)) % tasks:
        raise InputError(f"num_envs must be a multiple of the {tasks} tasks, not {total}")
    return total // tasks


def _autoreset_mode(value: Any) -> AutoresetMode:
    names = {mode.value.lower(): mode.name for mode in AutoresetMode}  # such as "NextStep"
    text = str(getattr(value, "name", value))
    choices = tuple(mode.name.lower() for mode in AutoresetMode)
    return AutoresetMode[
        check_choice("autoreset_mode", names.get(text.lower(), text), choices).upper()
    ]


def _render_size(mode: str | None, height: Any, width: Any, suite: Suite) -> tuple[int, int] | None:
    if mode is not None:
        check_choice("render_mode", mode, ["rgb_array"])
    sides = {"height": height, "width": width}
    given = [check_integer(n, side, 8, MAX_SIDE) for n, side in sides.items() if side is not None]
    if (mode or given) and not suite.spec.shadows:
        raise InputError(f"a pool draws no frames of {suite.name}; `handiwork video` films it")
    return (given[0], given[-1]) if given else None


def has_fast_physics(suite: Suite) -> bool:
    """Whether one of the tasks at least would run on it. A user's own task has to opt in."""
    if not suite.spec.sawyer or len(suite.files) < len(suite.tasks):
        return suite.spec.sawyer
    from handiwork.sim.metaworld.own.definition import read_definition

    return any(read_definition(file).fast_substeps for file in suite.files)


def _position(name: str, value: Any, suite: Suite) -> tuple[float, ...] | None:
    if value is None:
        return None
    if len(suite.tasks) > 1 or suite.files:
        raise InputError(f"{name} is for one of Meta-World's tasks, not for {suite.name}")
    return Point(shortest=2).check(name, value)


def _check_options(spec: PoolSpec, view: View) -> None:
    suite = spec.suite
    if spec.action_space is not None and spec.sim != "ur5":
        raise InputError(f"action_space is for the UR5 scenes, not for {suite.name}")
    if spec.sim not in SIMULATORS:
        allowed = _FOR_UR5 if spec.sim == "ur5" else _FOR_ALL
        for group in view, spec:
            for field in fields(group):
                unusual = getattr(group, field.name) != field.default
                if unusual and field.default is not MISSING and field.name not in allowed:
                    raise InputError(f"{field.name} is for Meta-World, not for {suite.name}")
    learned_on = getattr(view.reward, "tasks", suite.tasks)
    if other := [task for task in suite.tasks if task not in learned_on]:
        raise InputError(f"that reward was learned on {', '.join(learned_on)}, not on {other[0]}")
    if view.reward is not None and spec.sparse_reward:
        raise InputError("reward replaces the task's, so leave sparse_reward and goal_dict out")
    if spec.physics == "fast" and spec.sim == "stock":
        raise InputError("fast physics is the native simulator's; with sim stock it must be exact")
    if view.goal_dict and (len(suite.tasks) > 1 or view.hide_goal):
        raise InputError("goal_dict needs one task, with its goal shown")
    if view.camera is not None:
        as_camera(view.camera).check_count(len(suite.tasks) * spec.envs_per_task)


def usable_cores() -> int:
    """The cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
