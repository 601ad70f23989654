"""Scoring a policy on a trial: deterministic actions, and success at any step."""

import logging
import sys
import tempfile
from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from handiwork import registry
from handiwork.data.prompts import PromptsLike, find_prompts
from handiwork.errors import InputError, check_choice
from handiwork.evaluation.adaptation import adapts, score_goals
from handiwork.evaluation.playing import Outcome, play_episodes
from handiwork.evaluation.protocols import Protocol, ProtocolLike, load_protocol
from handiwork.evaluation.scores import Episodes, Evaluation
from handiwork.evaluation.trials import Tasks, Trial
from handiwork.files import Arrays
from handiwork.policy.baselines import RandomPolicy
from handiwork.policy.function import FunctionPolicy
from handiwork.policy.interface import Policy
from handiwork.policy.loading import POLICY_FILE, load
from handiwork.processes import in_processes
from handiwork.progress import Progress
from handiwork.sim.abilities import HasWindow, require
from handiwork.sim.cameras import MODES
from handiwork.sim.display import check_display
from handiwork.sim.factory import usable_cores
from handiwork.sim.suites import OFFICIAL_GOALS, find_suite

_EPISODES_PER_PROCESS = 100  # fewer would not repay its start
_SLOWER = 10  # times, at least, is an episode with adaptation or stock frames
_MAX_PROCESSES = 16
_RENDER_MODES = ("human", "rgb_array")
_STOCK_FRAME_EPISODES = 10  # a frame takes a tenth of a second without a GPU
_FUNCTION_BATCH = 10  # where each episode costs a stock environment, or frames


class Finished:
    """The episodes that have ended. A subclass keeps them on the disk."""

    def __init__(self, kept_actions: int = 0) -> None:
        self.kept_actions = kept_actions  # of each episode
        self.outcomes: dict[tuple[str, int], Outcome] = {}

    def add(self, outcome: Outcome) -> None:
        self.outcomes[outcome.task, outcome.episode] = outcome


def trial_for(
    policy: Policy,
    task: Tasks,
    episodes: int | None = None,
    frames: str | None = None,
    protocol: ProtocolLike = "official",
    prompts: PromptsLike | None = None,
    **rest: Any,
) -> Trial:
    """As `Trial.checked`, with the defaults for this policy."""
    if (protocol := load_protocol(protocol)).official and episodes is None:
        episodes = find_suite(task).official_trials if adapts(policy) else OFFICIAL_GOALS
        if policy.frames and check_choice("frames", frames or "stock", MODES) == "stock":
            episodes = _STOCK_FRAME_EPISODES
    trial = Trial.checked(task, episodes=episodes, frames=frames, protocol=protocol, **rest)
    if protocol.goals == "fresh" and rest.get("num_goals") not in (None, OFFICIAL_GOALS):
        raise InputError(f"each episode of {protocol.name} has a fresh goal; leave num_goals out")
    if trial.batch_size and (trial.tremble or isinstance(policy, RandomPolicy) or adapts(policy)):
        raise InputError(
            "tremble, the random policy and meta-learners draw for a whole batch at once, so its "
            "size would change the score; leave batch_size out"
        )
    if isinstance(policy, FunctionPolicy):
        return _for_function(trial, prompts)
    if prompts is not None:
        raise InputError("prompts are for a function or a served model; this policy takes none")
    if not protocol.official:
        logging.getLogger(__name__).info(
            "this policy observes every step in its own way, so only the goals, step limit and "
            "settling steps of %s apply",
            protocol.name,
        )
    return trial


def _for_function(trial: Trial, prompts: PromptsLike | None) -> Trial:
    protocol, tasks = trial.protocol, trial.suite.tasks
    if trial.frames:
        raise InputError("a function's frames come from the protocol's camera; leave frames out")
    if not trial.suite.spec.sawyer:
        if prompts is not None:
            raise InputError(f"prompts are for Meta-World, not for {trial.suite.name}")
        return trial
    size = _FUNCTION_BATCH if trial.source == "stock" else None
    if protocol.camera:  # two batches at least, so that one is drawn while the other is asked about
        size = min(_FUNCTION_BATCH, (len(tasks) * trial.episodes + 1) // 2)
    found = find_prompts(tasks, prompts, protocol.prompts)
    return replace(trial, prompts=found, batch_size=trial.batch_size or size)


def score_sides(
    policy: Policy,
    trial: Trial,
    both: bool,
    render_mode: str | None = None,
    progress: bool = False,
    finished: Finished | None = None,
) -> tuple[Episodes, Evaluation]:
    """The episodes and their score. With ``both``, that has a meta-learner's training side too."""
    episodes = play(policy, trial, render_mode, progress, finished)
    evaluation = episodes.evaluation()
    if both and adapts(policy):
        training = play(policy, trial.training_side(), render_mode, progress)
        evaluation["training"] = training.evaluation()
    return episodes, evaluation


def play(
    policy: Policy,
    trial: Trial,
    render_mode: str | None = None,
    progress: bool = False,
    finished: Finished | None = None,
) -> Episodes:
    """Play what is not ``finished`` yet, and add it. ``render_mode="human"`` opens a window."""
    if shown := _wants_window(render_mode, trial.source):
        trial = replace(trial, batch_size=1) if trial.suite.spec.sawyer else trial
    if policy.frames and not trial.frames:
        trial = replace(trial, frames="stock")
    trial.admit(policy)
    finished = finished or Finished()
    with Progress(f"Scoring on the {trial.source} simulator", progress) as bar:
        if adapts(policy):
            found = _adapted(policy, trial, shown, bar)
        else:
            found = {"outcomes": _played(policy, trial, shown, bar, finished)}
    successes, returns, lengths, after_success = found["outcomes"].swapaxes(0, 1)
    ends = trial.source != "gymnasium" or bool((successes > 0).any() and not after_success.any())
    frames = policy.frames and (trial.frames or policy.frames)  # a served agent shows it only now
    curves = found["curve"][:, :3].mean(axis=3) if "curve" in found else None
    order = {task: number for number, task in enumerate(trial.suite.tasks)}
    each = sorted(finished.outcomes.values(), key=lambda own: (order[own.task], own.episode))
    return Episodes(replace(trial, frames=frames), successes, returns, lengths, ends, curves, each)


def _played(policy: Policy, trial: Trial, shown: bool, bar: Progress, finished: Finished) -> Any:
    """Of shape (tasks, 4, episodes): success, return, length, and whether it went on after."""
    tasks, numbers, done = trial.suite.tasks, range(trial.episodes), finished.outcomes
    left = {task: own for task in tasks if (own := [n for n in numbers if (task, n) not in done])}
    kept, total = finished.kept_actions, len(tasks) * trial.episodes
    reached = 0.0

    def report(under_way: float = 0.0) -> None:
        nonlocal reached
        reached = max(reached, (len(done) + under_way) / total)
        bar.update(reached, f"{len(done):,}/{total:,} episodes")

    if (processes := _processes(policy, trial, sum(map(len, left.values())), shown)) > 1:
        jobs = {task: {"numbers": own, "kept_actions": kept} for task, own in left.items()}
        results = _in_workers(policy, trial, jobs, processes)
        ending = (Outcome(*values) for _, own in results for values in own)
    else:
        episodes = {task: np.array(own) for task, own in left.items()}
        ending = play_episodes(policy, trial, episodes, kept, shown, report)
    with closing(ending):
        for outcome in ending:
            finished.add(outcome)
            if len(done) % trial.side_by_side == 0 or len(done) == total:  # a redraw is slow
                report()
    values = np.array([[done[task, n][2:6] for n in numbers] for task in tasks], float)
    for successes in values[:, :, 0]:
        if not np.isnan(successes).all():  # an environment may report only when it succeeds
            np.nan_to_num(successes, copy=False)
    return np.ascontiguousarray(values.swapaxes(1, 2))


def _adapted(policy: Policy, trial: Trial, shown: bool, bar: Progress) -> Arrays:
    """A meta-learner's outcomes as `_played` gives them, and any curve of them."""
    tasks = trial.suite.tasks
    results: dict[str, Any] = {}
    if (processes := _processes(policy, trial, len(tasks) * trial.episodes, shown)) > 1:
        with closing(
            _in_workers(policy, trial, {task: {} for task in tasks}, processes)
        ) as finished:
            for task, results[task] in finished:
                bar.update(len(results) / len(tasks), task)
    for task in [task for task in tasks if task not in results]:

        def report(done: float, task: str = task) -> None:
            bar.update((len(results) + done) / len(tasks), task)

        results[task] = _adapt_to_task(policy, trial, task, shown, report)
    return {name: np.array([results[task][name] for task in tasks]) for name in results[tasks[0]]}


def _adapt_to_task(
    policy: Policy,
    trial: Trial,
    task: str,
    shown: bool = False,
    report: Callable[[float], None] = lambda done: None,
) -> Arrays:
    with closing(trial.pool(task, policy.side_by_side)) as pool:
        actor, batches, parts = trial.actor(policy, pool), trial.batches(pool.num_envs), []
        after_step = require(pool, HasWindow).show if shown else lambda: None
        for episodes in batches:
            parts.append(score_goals(actor, trial, pool, episodes, after_step))
            report(len(parts) / len(batches))
    results = {name: np.concatenate([own[name] for own in parts], axis=-1) for name in parts[0]}
    if not pool.reports_success:
        results["outcomes"][0] = np.nan
    return results


def _wants_window(render_mode: str | None, sim: str) -> bool:
    if render_mode is None or check_choice("render_mode", render_mode, _RENDER_MODES) != "human":
        return False
    if sim == "gymnasium":
        raise InputError("render_mode human shows Meta-World and the UR5 scenes only")
    check_display("render_mode human")
    return True


def _workers_can_load(policy: Policy) -> bool:
    """Whether a new process gets this very class from the policy's file, by importing a module."""
    kind = type(policy)
    if kind not in registry.policy_kinds.values() or "<locals>" in kind.__qualname__:
        return False
    spec = getattr(sys.modules.get(kind.__module__), "__spec__", None)
    # A module that scores while it is being imported would do so again in each worker.
    if not spec or kind.__module__ == "__main__" or getattr(spec, "_initializing", False):
        return False
    package = kind.__module__.partition(".")[0]
    return any(finder.find_spec(package, None) for finder in sys.meta_path)


def _processes(policy: Policy, trial: Trial, episodes: int, shown: bool) -> int:
    """How many worker processes the episodes are worth."""
    if "stock" not in (trial.source, trial.frames) or shown or not _workers_can_load(policy):
        return 0
    each = _SLOWER if adapts(policy) or trial.frames == "stock" else 1
    worth = episodes * each // _EPISODES_PER_PROCESS
    return min(trial.threads or usable_cores(), len(trial.suite.tasks), worth, _MAX_PROCESSES)


def _in_workers(
    policy: Policy, trial: Trial, work: Mapping[str, Mapping[str, Any]], processes: int
) -> Generator[tuple[str, Any], None, None]:
    """Each task and what `_score_job` gives for its ``work``, as they finish."""
    with tempfile.TemporaryDirectory() as folder:
        policy.save(Path(folder, POLICY_FILE))
        settings = trial.settings() | {"protocol": asdict(trial.protocol)}
        shared = {"model": folder, "module": type(policy).__module__, "suite": trial.suite.name}
        jobs = [{**shared, **own, "settings": settings, "task": t} for t, own in work.items()]
        with closing(in_processes(f"{__name__}:_score_job", jobs, processes)) as finished:
            for index, result in finished:
                yield jobs[index]["task"], result


def _score_job(job: dict[str, Any]) -> Any:
    registry.load_plugin(job["module"])
    policy, task, settings = load(job["model"]), job["task"], job["settings"]
    settings["protocol"] = Protocol.from_values(settings["protocol"])
    trial = Trial.checked(job["suite"], **settings)
    if adapts(policy):
        return {name: a.tolist() for name, a in _adapt_to_task(policy, trial, task).items()}
    return list(play_episodes(policy, trial, {task: np.array(job["numbers"])}, job["kept_actions"]))
