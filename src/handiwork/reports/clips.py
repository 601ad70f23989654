"""Videos of one success and one failure of a run's policy."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from handiwork.errors import HandiworkError
from handiwork.evaluation.adaptation import adapts
from handiwork.evaluation.protocol import play
from handiwork.evaluation.recording import Recorder
from handiwork.evaluation.trials import Trial
from handiwork.policy.loading import POLICY_FILE, load
from handiwork.reports.runs import StoredRun
from handiwork.run.own_tasks import own_tasks
from handiwork.sim.suites import ALL_TASKS, OFFICIAL_GOAL_SEED
from handiwork.sim.ur5.names import is_ur5
from handiwork.videos import encoding, grid
from handiwork.videos.renderer import Renderer, VideoSettings

_META_GOALS = 5
_VIDEO = VideoSettings(size=320, steps_per_frame=3)


class Shot(NamedTuple):
    caption: str
    webp: bytes | None = None


def shots(run: StoredRun, renderer: Renderer) -> list[Shot]:
    """Whatever goes wrong becomes a caption, since the rest of the report still holds."""
    if not (run.path / POLICY_FILE).exists():
        return [Shot("No clips: this run has saved no policy yet.")]
    try:
        return _shots(run, renderer)
    except HandiworkError as error:
        return [Shot(f"No clips: {str(error).replace(str(run.path), run.name)}.")]


def _shots(run: StoredRun, renderer: Renderer) -> list[Shot]:
    policy = load(run.path)
    # Naming a Gymnasium environment can import a module, which reading a run must not do.
    ours = all(task in ALL_TASKS or is_ur5(task) for task in policy.tasks)
    if not ours or not (task := own_tasks(policy, run.path)):
        return [Shot("Reports film Meta-World and the UR5 only; handiwork video films this one.")]
    goal_seed = run.settings.get("goal_seed", OFFICIAL_GOAL_SEED)
    trial = Trial.checked(task, goal_seed=goal_seed, split="train", curve=False)
    trial = replace(trial, frames=policy.frames)  # as in the video
    if adapts(policy):  # which takes ten more episodes on each goal
        trial = replace(trial, episodes=_META_GOALS)
    # The worst tasks first: a failure is found soonest there, and a success says most.
    order = sorted(trial.suite.tasks, key=lambda t: run.last(f"charts/{t}_success_rate") or 0.0)
    found: dict[bool, tuple[str, int]] = {}
    for name in order:
        successes = play(policy, trial.only(name)).successes.reshape(trial.episodes, -1)[:, 0]
        for outcome in True, False:
            if len(goals := np.flatnonzero(successes == outcome)):
                found.setdefault(outcome, (name, int(goals[0])))
        if len(found) == 2:
            break
    recorder = Recorder(policy, trial)
    with renderer.render([recorder.one(*pair) for pair in found.values()], _VIDEO) as clips:
        encoded = (encoding.as_webp(grid.frames([clip], 1)) for clip in clips)
        webps = dict(zip(found, encoded, strict=True))
    episodes = trial.episodes * len(order)
    return [
        Shot("{}: {}, goal {}".format(word.title(), *found[outcome]), webps[outcome])
        if outcome in found
        else Shot(f"No {word} in {episodes:,} episodes on goal seed {goal_seed}.")
        for outcome, word in ((True, "success"), (False, "failure"))
    ]
