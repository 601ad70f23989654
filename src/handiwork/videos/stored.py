"""Stored episodes, made ready for a video."""

from dataclasses import replace

import numpy as np

from handiwork.data import sources
from handiwork.data.episodes import Demonstration
from handiwork.errors import InputError
from handiwork.evaluation.trials import Trial
from handiwork.sim.arms import split_arm
from handiwork.sim.gymnasium.registry import registered_ids
from handiwork.sim.suites import ALL_TASKS, HELD_OUT, SUITES, Suite, find_suite
from handiwork.sim.ur5.names import is_ur5
from handiwork.videos.failures import in_turn, replayed


def stored_episodes(
    source: str, task: str | None, most: int | None, failures: bool, usual: int
) -> list[Demonstration]:
    """Each task's in turn: ``most`` in all, or else the ``usual`` number, or one for each task."""
    suite = None if task is None else find_suite(task)
    by_task: dict[str, list[Demonstration]] = {}
    for number, episode in enumerate(sources.read(source)):
        if episode.task is None and not (suite and len(suite.tasks) == 1):
            raise InputError(f"{source}, episode {number}: task is not stated; give it as --task")
        name = episode.task or suite.tasks[0]  # type: ignore[union-attr]
        if suite is None or name in suite.tasks:
            own = by_task.setdefault(name, [])
            if len(own) < (most or usual) and (episode.failed or not failures):
                caption = (f"episode {number}",) * len(episode.actions)
                own.append(replace(episode, task=name, captions=caption))
    if not by_task:
        raise InputError(f"{source} has no episode of {task}")
    chosen = in_turn(by_task.values(), most or max(usual, len(by_task)))
    return [_drawable(source, episode, suite) for episode in chosen]


def _drawable(source: str, episode: Demonstration, named: Suite | None) -> Demonstration:
    """Naming a user's task runs its code, so that name never comes from the data."""
    task = str(episode.task)
    if not (named or task in (*ALL_TASKS, *registered_ids()) or is_ur5(task)):
        raise InputError(f"{source} shows {task}; give --task with its file or its module")
    title, arm = split_arm(episode.suite or "")
    suite = named or find_suite(task)
    if suite.arm.suffix:
        arm.check_same(suite.arm, f"{source} was recorded")
    suite = find_suite(suite, **arm._asdict()) if arm.suffix and not suite.arm.suffix else suite
    if episode.rows is not None or (not suite.spec.sawyer and episode.seed is not None):
        return replace(episode, suite=suite.name)
    if suite.spec.sawyer and episode.goal is not None and episode.goal_seed is not None:
        whole = title in SUITES and task not in HELD_OUT.get(title, ())
        goals = {"episodes": episode.goal + 1, "num_goals": episode.goal + 1}
        start = title + suite.arm.suffix if whole else suite.source(task)
        trial = Trial.checked(start, split="train", goal_seed=episode.goal_seed, **goals)  # type: ignore[arg-type]
        again = replayed(trial, task, episode.goal, episode.actions)
        if np.allclose(again.observations[:, :18], episode.observations[:, :18], atol=1e-3):
            return replace(again, captions=episode.captions)
    raise InputError(
        f"{source} has neither the simulator's states nor starts from which {task} repeats, so it "
        "cannot be drawn; record with `handiwork demos`, in its own format"
    )
