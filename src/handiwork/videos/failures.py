"""Videos of an evaluation's failed episodes, which play again from their kept actions."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from handiwork.evaluation.playing import Outcome
from handiwork.evaluation.recording import Recorder
from handiwork.evaluation.trials import Trial
from handiwork.files import new_file
from handiwork.policy.interface import Carry, Policy
from handiwork.progress import Progress
from handiwork.sim.actions import Actions
from handiwork.sim.pool import Ints, Pool
from handiwork.videos import encoding, grid
from handiwork.videos.renderer import Renderer, VideoSettings

_SETTINGS = VideoSettings(size=256, steps_per_frame=4)  # about real time
_AT_ONCE = 32  # clips, whose frames wait on the disk


class _Replay(Policy):
    needs_task = False

    def __init__(self, outcome: Outcome) -> None:
        self._actions = np.array(outcome.actions, np.float32)

    def on(self, pool: Pool) -> Policy:
        return self

    def task_id(self, task: str | None) -> int:
        return 0

    def initial_carry(self, episodes: int) -> Carry:
        return 0

    def step(self, carry: Carry, obs: Any, task_ids: Ints) -> tuple[Carry, Actions]:
        return carry + 1, self._actions[None, min(carry, len(self._actions) - 1)]


def film_failures(trial: Trial, outcomes: Iterable[Outcome], folder: Path, progress: bool) -> None:
    """Write ``TASK-EPISODE.mp4`` for each."""
    failed = [outcome for outcome in outcomes if outcome.success is False]
    whole = [outcome for outcome in failed if len(outcome.actions) == outcome.length]
    log, renderer = logging.getLogger(__name__), Renderer(progress=False)
    if len(whole) < len(failed):
        log.warning("failures from before --videos, not filmed: %d", len(failed) - len(whole))
    native = replace(trial, sim="native", frames=None)  # which keeps its states
    with Progress("Filming the failed episodes", progress and bool(whole)) as bar:
        for start in range(0, len(whole), _AT_ONCE):
            part = whole[start : start + _AT_ONCE]
            episodes = [Recorder(_Replay(own), native).one(own.task, own.episode) for own in part]
            with renderer.render(episodes, _SETTINGS) as clips:
                for own, clip in zip(part, clips, strict=True):
                    with new_file(folder / f"{Path(own.task).name}-{own.episode}.mp4") as draft:
                        encoding.write(draft, grid.frames([clip], 1), grid.sample([clip]))
            bar.update((start + len(part)) / len(whole), f"{start + len(part)}/{len(whole)}")
    log.info("videos of failed episodes: %d, in %s", len(whole), folder)
