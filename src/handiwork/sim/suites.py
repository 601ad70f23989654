"""Meta-World's task names and suites, and what a user's ``TASKS`` text means."""

import difflib
import functools
import logging
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import gymnasium

from handiwork.errors import InputError, check_choice
from handiwork.files import user_path
from handiwork.sim.arms import Arm, checked_arm, split_arm
from handiwork.sim.environment import GYMNASIUM, METAWORLD, UR5, EnvironmentSpec
from handiwork.sim.gymnasium.registry import find_spec, is_ours, register_ours, registered_ids
from handiwork.sim.ur5 import names as ur5

OFFICIAL_GOALS = 50
OFFICIAL_GOAL_SEED = 42
EPISODE_STEPS = METAWORLD.longest_episode
MAX_EPISODE_STEPS = GYMNASIUM.longest_episode  # of a Gymnasium environment
_UNLIMITED_TRAINING_STEPS = 1000
OBSERVATION_SIZE = 39
ACTION_SIZE = 4
GOAL = slice(36, 39)  # in an observation


def _names(text: str) -> tuple[str, ...]:
    return tuple(f"{name}-v3" for name in text.split())


# Order matters twice over: it fixes the one-hot, and the order in which goals are drawn.
ALL_TASKS = _names("""
    assembly basketball bin-picking box-close button-press-topdown button-press-topdown-wall
    button-press button-press-wall coffee-button coffee-pull coffee-push dial-turn disassemble
    door-close door-lock door-open door-unlock hand-insert drawer-close drawer-open faucet-open
    faucet-close hammer handle-press-side handle-press handle-pull-side handle-pull lever-pull
    pick-place-wall pick-out-of-hole pick-place plate-slide plate-slide-side plate-slide-back
    plate-slide-back-side peg-insert-side peg-unplug-side soccer stick-push stick-pull push
    push-wall push-back reach reach-wall shelf-place sweep-into sweep window-open window-close
""")
_MT10 = _names("""
    reach push pick-place door-open drawer-open drawer-close button-press-topdown peg-insert-side
    window-open window-close
""")
_MT25 = _MT10 + _names("""
    coffee-pull pick-out-of-hole disassemble pick-place-wall basketball stick-pull
    button-press-wall faucet-open door-lock lever-pull sweep-into faucet-close coffee-button
    button-press-topdown-wall dial-turn
""")
_ML10 = _names("""
    reach push pick-place door-open drawer-close button-press-topdown peg-insert-side window-open
    sweep basketball
""")
_ML45 = _names("""
    assembly basketball button-press-topdown button-press-topdown-wall button-press
    button-press-wall coffee-button coffee-pull coffee-push dial-turn disassemble door-close
    door-open drawer-close drawer-open faucet-open faucet-close hammer handle-press-side
    handle-press handle-pull-side handle-pull lever-pull pick-place-wall pick-out-of-hole
    push-back pick-place plate-slide plate-slide-side plate-slide-back plate-slide-back-side
    peg-insert-side peg-unplug-side soccer stick-push stick-pull push-wall push reach-wall reach
    shelf-place sweep-into sweep window-open window-close
""")
SUITES = {"MT10": _MT10, "MT25": _MT25, "MT50": ALL_TASKS, "ML10": _ML10, "ML45": _ML45}
MULTI_TASK_SUITES = ("MT10", "MT25", "MT50")
ONE_HOT_ORDERS = {len(SUITES[name]): SUITES[name] for name in MULTI_TASK_SUITES}  # by length
# Continual World (Wołczyk et al., arXiv 2105.10919).
_CW10 = _names("""
    hammer push-wall faucet-close push-back stick-pull handle-press-side push shelf-place
    window-close peg-unplug-side
""")
SEQUENCES = {"CW10": _CW10, "CW20": 2 * _CW10}
SEQUENCE_EPISODE_STEPS = 200
HELD_OUT = {
    "ML10": _names("drawer-open door-close shelf-place sweep-into lever-pull"),
    "ML45": _names("bin-picking box-close hand-insert door-lock door-unlock"),
}


@dataclass(frozen=True)
class Suite:
    """Some tasks, and where their goals come from."""

    name: str
    tasks: tuple[str, ...]
    # The tasks that draw goals from one random stream, in order. Empty: a stream for each task.
    shared_stream: tuple[str, ...] = ()
    goal_seed_offset: int = 0
    hides_goal: bool = False
    spec: EnvironmentSpec = field(default=METAWORLD, compare=False)
    episode_steps: int = field(default=EPISODE_STEPS, compare=False)  # the official limit
    files: tuple[str, ...] = ()  # of the user's own tasks, each of which has its file's name
    fresh_goals: bool = False  # goal i is a reset after seeding with the goal seed plus i
    sequence: tuple[str, ...] = field(default=(), compare=False)  # if they are learned in turn

    @property
    def arm(self) -> Arm:
        return split_arm(self.name)[1]

    @property
    def title(self) -> str:
        """Its name without the arm."""
        return split_arm(self.name)[0]

    @property
    def training_steps(self) -> int:
        """Of an episode, by default. One that may never end is cut, so that starts are seen."""
        unlimited = self.episode_steps == MAX_EPISODE_STEPS
        return _UNLIMITED_TRAINING_STEPS if unlimited else self.episode_steps

    @property
    def hides_task(self) -> bool:
        return self.title in HELD_OUT

    @property
    def official_trials(self) -> int:
        """Goals that a meta-learner is scored on, for each task."""
        return 45 if self.title == "ML45" else 40

    def only(self, task: str) -> "Suite":
        """One task of this suite, with the goals it has here."""
        return replace(self, tasks=(task,))

    def source(self, task: str) -> str:
        """What defines one of the tasks: the user's file, or its name, and then any other arm."""
        return next((f for f in self.files if Path(f).name == task), task) + self.arm.suffix


def is_own(task: str) -> bool:
    """Whether this is a user's own task, or its file."""
    return task.strip().lower().endswith(".py")


def is_foreign(task: str) -> bool:
    """Whether a task is the user's own or a Gymnasium environment."""
    return is_own(task) or not find_suite(task).spec.sawyer


def register_tasks() -> None:
    """Let ``gymnasium.make("handiwork/push-v3")`` find each task, and the UR5 scenes too."""
    for task in *ALL_TASKS, *SUITES:
        if (name := f"handiwork/{task}") not in gymnasium.registry:
            register_ours(name, task, EPISODE_STEPS, single=task in ALL_TASKS)
    for scene in ur5.usual_names():
        for name in {str(scene), *ur5.lab_names(scene)} - gymnasium.registry.keys():
            register_ours(name, name, None)


def register(file: str | os.PathLike[str]) -> str:
    """Give your own task's file a Gymnasium id, and return it: ``handiwork/NAME-v0``."""
    if not is_own(str(file)):
        raise InputError(f"register takes a task's file, such as tasks/stack.py, not {file!r}")
    path = _own_file(str(file))
    name = "handiwork/" + re.sub(r"[^\w.-]", "-", Path(path).stem) + "-v0"
    if name not in gymnasium.registry:
        register_ours(name, path, EPISODE_STEPS)
    if (other := gymnasium.registry[name].kwargs.get("task")) != path:
        raise InputError(f"{name} stands for {other} already; rename one of the two files")
    return name


def find_suite(
    text: "str | Sequence[str] | Suite",
    split: str = "train",
    *,
    robot: object = None,
    control: object = None,
    sequence: bool = False,
) -> Suite:
    """Read a task, a list of tasks, a suite, ``MT1:TASK``, ``ML1:TASK`` or a Gymnasium id.

    ``robot`` and ``control`` replace those that the text names. A ``sequence`` may repeat a task.
    """
    if isinstance(text, Suite):
        return _with_arm(text, robot, control) if robot or control else text
    if isinstance(text, os.PathLike):
        text = str(text)
    if isinstance(text, list | tuple):
        text = ",".join(map(str, text))
    if not isinstance(text, str):
        raise InputError(f"name a task or a suite, such as push-v3 or MT10, not {text!r}")
    held_out = check_choice("split", split, ("train", "test")) == "test"
    text, arm = split_arm(text)
    suite = _with_arm(_parse(text, held_out, sequence), robot or arm.robot, control or arm.control)
    if held_out and not suite.hides_goal:
        raise InputError(f"{suite.name} has no test split; only ML1:TASK, ML10 and ML45 do")
    return suite


def on_arm(task: Any, robot: object, control: object) -> Any:
    """What names these tasks with that robot and control mode, if either is given."""
    if task is None or (robot is None and control is None):
        return task
    return find_suite(task, robot=robot, control=control, sequence=True).name


def _with_arm(suite: Suite, robot: object, control: object) -> Suite:
    arm = checked_arm(robot or suite.arm.robot, control or suite.arm.control)
    if arm.suffix and not suite.spec.sawyer:
        raise InputError(f"robot and control are for Meta-World's tasks, not for {suite.name}")
    return replace(suite, name=suite.title + arm.suffix)


def suite_of(tasks: tuple[str, ...], hides_goal: bool) -> str:
    """The text that names these training tasks: their suite's name if they make one up."""
    for name, own in SUITES.items():
        if own == tasks and (name in HELD_OUT) == hides_goal:
            return name
    return ("ML1:" if hides_goal else "") + ",".join(tasks)


def find_task(text: str) -> str:
    """The task that ``text`` names, whatever its case, with ``_`` for ``-`` or without ``-v3``."""
    if task := metaworld_task(text):
        return task
    stem = re.sub(r"-v\d+$", "", str(text).strip().lower().replace("_", "-"))
    names = (*registered_ids(), *ALL_TASKS, *SUITES)
    known = {re.sub(r"-v\d+$", "", name.lower()): name for name in names}
    nearest = difflib.get_close_matches(stem[:100], known, n=3, cutoff=0.4)
    hint = f"; the nearest names are {', '.join(known[n] for n in nearest)}" if nearest else ""
    raise InputError(f"unknown task {text!r}{hint}. `handiwork tasks` lists them all")


def metaworld_task(text: str) -> str | None:
    typed = str(text).strip().lower().replace("_", "-")
    name = typed.removeprefix("handiwork/").removesuffix("-goal-observable")
    task = re.sub(r"-v[23]$", "", name) + "-v3"
    if task not in ALL_TASKS:
        return None
    if name.endswith("-v2"):
        _note_old_name(typed, task)
    return task


@functools.cache  # once is enough
def _note_old_name(typed: str, task: str) -> None:
    logging.getLogger(__name__).warning("%s is a Meta-World v2 name; running %s", typed, task)


def _parse(text: str, held_out: bool, repeats: bool) -> Suite:
    if (registered := gymnasium.registry.get(text.strip())) and is_ours(registered):
        text = registered.kwargs.get("task", text) if registered.namespace == "handiwork" else text
    if is_own(text) and os.path.isfile(user_path(text.strip())):  # noqa: PTH113 (a long name)
        return _task_list([text])
    if any(map(is_own, parts := re.split("[,;]", text))):
        return _task_list([w for p in parts for w in ([p] if is_own(p) else p.split())], repeats)
    if ur5.is_ur5(text) and not find_spec(text):
        scene = ur5.read_name(text)
        steps = ur5.EPISODE_STEPS[scene.scene]
        spec = replace(UR5, without_images=str(scene.without_cameras()) if scene.views else None)
        return Suite(str(scene), (str(scene),), spec=spec, episode_steps=steps)
    head, colon, rest = text.partition(":")
    name = _suite_name(head)
    if name in SUITES and not colon:
        tasks = HELD_OUT.get(name, ()) if held_out else SUITES[name]
        return Suite(name, tasks, shared_stream=tasks, hides_goal=name in HELD_OUT)
    if name in SEQUENCES and not colon:
        return Suite(name, _CW10, episode_steps=SEQUENCE_EPISODE_STEPS, sequence=SEQUENCES[name])
    if name in ("MT1", "ML1"):
        if not rest.strip():
            raise InputError(f"{name} needs its task, as in {name}:push-v3")
        task = find_task(rest)
        if name == "MT1":
            return Suite(task, (task,))
        return Suite(f"ML1:{task}", (task,), goal_seed_offset=int(held_out), hides_goal=True)
    if not metaworld_task(text) and (found := find_spec(text)):
        steps = min(found.max_episode_steps or MAX_EPISODE_STEPS, MAX_EPISODE_STEPS)
        name = f"{head.strip()}:{found.id}" if colon else found.id
        return Suite(name, (found.id,), spec=GYMNASIUM, episode_steps=steps)
    return _task_list(re.findall(r"[^,;\s]+", text), repeats)


def _task_list(words: Sequence[str], repeats: bool = False) -> Suite:
    sources: dict[str, str] = {}
    order = []
    for word in words:
        if _suite_name(word) in SUITES | SEQUENCES or word in registered_ids() or ur5.is_ur5(word):
            raise InputError(f"a list holds only Meta-World tasks and files; give {word} alone")
        source = _own_file(word) if is_own(word) else find_task(word)
        if (task := Path(source).name) in sources and not (repeats and sources[task] == source):
            raise InputError(f"{task} is listed twice")
        sources[task] = source
        order.append(task)
    if not sources:
        raise InputError("no task given; name one, such as push-v3, or a suite, such as MT10")
    files = tuple(filter(is_own, sources.values()))
    name = ",".join(map(sources.__getitem__, order))
    return Suite(name, tuple(sources), files=files, sequence=tuple(order) * repeats)


def _own_file(word: str) -> str:
    if not os.path.isfile(path := user_path(word.strip())):  # noqa: PTH113 (a long name)
        raise InputError(f"there is no task's file at {path}; give the path of one that defines it")
    return os.path.abspath(path)  # noqa: PTH100 (a link keeps its name)


def _suite_name(text: str) -> str:
    return re.sub(r"[-_\s]", "", text).upper().removesuffix("V3")


def is_maze(suite: Suite) -> bool:
    return suite.tasks[0].startswith("AntMaze")
