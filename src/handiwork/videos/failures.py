"""Videos of an evaluation's failed episodes, which play again from their kept actions."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from handiwork.data.episodes import Demonstration
from handiwork.errors import InputError
from handiwork.evaluation.playing import Outcome
from handiwork.evaluation.protocol import Finished, play
from handiwork.evaluation.recording import Recorder
from handiwork.evaluation.trials import Trial
from handiwork.files import new_file
from handiwork.policy.interface import Carry, Policy
from handiwork.progress import Progress
from handiwork.sim.actions import Actions
from handiwork.sim.pool import Ints, Pool
from handiwork.videos import encoding, grid
from handiwork.videos.renderer import Renderer, VideoSettings

T = TypeVar("T")

_SETTINGS = VideoSettings(size=256, steps_per_frame=4)  # about real time
_AT_ONCE = 32  # clips, whose frames wait on the disk


class _Replay(Policy):
    needs_task = False

    def __init__(self, actions: Any) -> None:
        self._actions = np.array(actions, np.float32)

    def on(self, pool: Pool) -> Policy:
        return self

    def task_id(self, task: str | None) -> int:
        return 0

    def initial_carry(self, episodes: int) -> Carry:
        return 0

    def step(self, carry: Carry, obs: Any, task_ids: Ints) -> tuple[Carry, Actions]:
        return carry + 1, self._actions[None, min(carry, len(self._actions) - 1)]


def replayed(trial: Trial, task: str, episode: int, actions: Any) -> Demonstration:
    """One of the trial's episodes with these actions, and with the states that a video needs."""
    native = replace(trial, sim="native", frames=None, max_steps=len(actions))
    return Recorder(_Replay(actions), native, None).one(task, episode)


def failed_episodes(policy: Policy, trial: Trial, most: int, progress: bool) -> list[Demonstration]:
    """Score the policy, and give some of its failures: each task's in turn, the worst first."""
    played = play(policy, trial, progress=progress, finished=(kept := Finished(trial.max_steps)))
    if np.isnan(played.successes).all():
        raise InputError(f"{trial.suite.name} reports no success, so no episode is a failure")
    first = played.successes.reshape(len(trial.suite.tasks), trial.episodes, -1)[..., 0]
    failed = [
        [(trial.suite.tasks[t], int(n)) for n in np.flatnonzero(first[t] == 0)]
        for t in first.mean(axis=1).argsort(kind="stable")
    ]
    found = []
    for task, number in in_turn(failed, most):
        if outcome := kept.outcomes.get((task, number)):
            episode = replayed(trial, task, number, outcome.actions)
            found.append(replace(episode, captions=(outcome.failure or "",) * len(episode.actions)))
        else:  # a meta-learner's, which has to adapt again
            found.append(Recorder(policy, trial).one(task, number))
    return found


def in_turn(groups: Iterable[Sequence[T]], most: int) -> list[T]:
    """Each group's first, then each one's second, and so on."""
    return [one for rank in zip_longest(*groups) for one in rank if one is not None][:most]


def film_failures(trial: Trial, outcomes: Iterable[Outcome], folder: Path, progress: bool) -> None:
    """Write ``TASK-EPISODE.mp4`` for each."""
    failed = [outcome for outcome in outcomes if outcome.success is False]
    whole = [outcome for outcome in failed if len(outcome.actions) == outcome.length]
    log, renderer = logging.getLogger(__name__), Renderer(progress=False)
    if len(whole) < len(failed):
        log.warning("failures from before --videos, not filmed: %d", len(failed) - len(whole))
    with Progress("Filming the failed episodes", progress and bool(whole)) as bar:
        for start in range(0, len(whole), _AT_ONCE):
            part = whole[start : start + _AT_ONCE]
            episodes = [replayed(trial, own.task, own.episode, own.actions) for own in part]
            with renderer.render(episodes, _SETTINGS) as clips:
                for own, clip in zip(part, clips, strict=True):
                    with new_file(folder / f"{Path(own.task).name}-{own.episode}.mp4") as draft:
                        encoding.write(draft, grid.frames([clip], 1), grid.sample([clip]))
            bar.update((start + len(part)) / len(whole), f"{start + len(part)}/{len(whole)}")
    log.info("videos of failed episodes: %d, in %s", len(whole), folder)
