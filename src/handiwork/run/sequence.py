"""Tasks in sequence, measured as in Continual World (Wołczyk et al., arXiv 2105.10919).

Each task is a run of its own, in the folder ``sequence``. Resuming finds the finished ones, and
repeats only what came between them.

With rehearsal, a new task is learned from scratch, as in Reset & Distill (Ahn et al., arXiv
2403.05066). Started from the network so far, PPO is often slower.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from handiwork.evaluation.scores import without_episodes
from handiwork.policy.loading import load
from handiwork.policy.network import NetworkPolicy
from handiwork.policy.trained import TrainedPolicy
from handiwork.run import resuming
from handiwork.run.continual import Memory
from handiwork.run.evaluation import evaluate
from handiwork.run.folder import read_metrics, read_result
from handiwork.run.job import Job, prepare
from handiwork.run.own_tasks import remember_task
from handiwork.run.record import Record
from handiwork.run.result import Run, new_result
from handiwork.run.scoring import UNSEEN_GOAL_SEED
from handiwork.sim.arms import split_arm
from handiwork.sim.pool import Floats
from handiwork.sim.suites import SEQUENCES, find_suite

_CURVE = "charts/mean_success_rate"


def train_in_sequence(job: Job, train: Callable[[Job], Run], started: float) -> Run:
    """``train`` carries out the job of one task."""
    folder = job.folder
    with folder.claim():
        if (result := read_result(folder.path)) and (result["score"] or not job.run.score):
            stored = Record.read(folder.config_file).checked(job.suite, job.record)
            resuming.check_nothing_changes(folder.path, stored, job.record, result["env_steps"])
        else:
            job.begin(0, spent=False, taught=bool(job.start and job.start.taught))
            remember_task(job.suite)
            folder.save_result(result := _Sequence(job, train, started).run())
    return Run.of(folder.path, load(folder.path), result)


def forgetting(successes: Floats, tasks: Sequence[int]) -> float:
    """The mean loss of success from the end of a task's own turn to the end of all.

    ``successes`` has a row for each turn and a column for each task; ``tasks`` are the turns'.
    """
    return float((successes[np.arange(len(tasks)), tasks] - successes[-1, tasks]).mean())


def area(steps: Floats, rates: Floats, budget: float, after: float) -> float:
    """The mean of a learning curve over the budget. One that stops early goes on at ``after``."""
    points = (np.arange(1000) + 0.5) * budget / 1000
    return float(np.interp(points, np.append(0, steps), np.append(0, rates), right=after).mean())


def forward_transfer(own: float, alone: float) -> float:
    """Of what a curve's area lacks when the task is learned alone, the part that is gained."""
    return (own - alone) / (1.0 - alone)


class _Sequence:
    def __init__(self, job: Job, train: Callable[[Job], Run], started: float) -> None:
        self._job, self._train, self._started = job, train, started
        self._order, self._memory = job.suite.sequence or job.suite.tasks, Memory(job.run)
        self._folder = job.folder.path / "sequence"
        self._alone: dict[str, Run] = {}  # by task: a run from scratch
        self._earlier_seconds = 0.0  # of the runs that an earlier start made

    def run(self) -> dict[str, Any]:
        job, memory, suite = self._job, self._memory, self._job.suite
        if isinstance(job.start, NetworkPolicy) and job.earlier:
            memory.begin_with(job.start, job.earlier, job.earlier.tasks)
        successes = np.full((len(self._order), len(suite.tasks)), np.nan)
        turns, start = list[Run](), job.run.model_path
        for number, task in enumerate(self._order):
            new = memory.policy and task not in memory.policy.tasks
            start = None if number and new and job.run.continual == "rehearsal" else start
            steps = sum(turn.env_steps for turn in turns) + memory.env_steps
            turns.append(turn := self._one(f"{number + 1}-{task}", task, start))
            self._copy_metrics(turn, steps)
            policy = memory.add(cast(TrainedPolicy, turn.policy), find_suite(suite.source(task)))
            job.folder.save_policy(policy)
            policy.save(kept := turn.run_dir / "all-tasks.safetensors")
            start = str(kept) if type(turn.policy) is NetworkPolicy else None
            if job.run.score:
                seen = self._score(policy, self._order[: number + 1], sim="native")["tasks"]
                for name, score in seen.items():
                    successes[number, suite.tasks.index(name)] = score["success_rate"]
        steps = sum(turn.env_steps for turn in turns) + memory.env_steps
        result = new_result(job, policy, steps, self._seconds())
        if job.run.score:
            result |= self._figures(policy, successes, turns)
        return result | {"seconds": self._seconds()}

    def _one(self, name: str, task: str, start: str | None) -> Run:
        job, began = self._job, time.monotonic()
        settings = {"run_dir": str(self._folder / name), "model_path": start, "score": False}
        settings |= {"resume": True, "overwrite": False, "sequence": False, "continual": None}
        run = replace(job.run, **settings, tensorboard=False, wandb_project=None)  # type: ignore[arg-type]
        suite = find_suite(job.suite.source(task))
        turn = self._train(prepare(suite, run, job.config, keep=False))
        self._earlier_seconds += max(turn.seconds - (time.monotonic() - began), 0.0)
        if start is None:
            self._alone.setdefault(task, turn)
        return turn

    def _seconds(self) -> float:
        return time.monotonic() - self._started + self._earlier_seconds

    def _copy_metrics(self, turn: Run, steps: int) -> None:
        before = self._seconds() - turn.seconds
        for line in read_metrics(turn.run_dir):
            later = {"env_steps": steps + line["env_steps"], "seconds": before + line["seconds"]}
            self._job.folder.log(line | later)

    def _score(self, policy: NetworkPolicy, tasks: Sequence[str], **more: Any) -> Any:
        suite, run = self._job.suite, self._job.run
        sources = [split_arm(suite.source(task))[0] for task in dict.fromkeys(tasks)]
        whole = suite.title in SEQUENCES and len(sources) == len(suite.tasks)
        how = {"max_steps": suite.episode_steps, "goal_seed": run.goal_seed, "threads": run.threads}
        how |= {"vary": run.scored_vary, "tremble": run.tremble, **more}  # type: ignore[dict-item]
        how |= {} if "goal_seed" in more else run.scored_goals
        text = suite.name if whole else ",".join(sources) + suite.arm.suffix
        return without_episodes(evaluate(policy, text, **how))  # type: ignore[arg-type]

    def _figures(
        self, policy: NetworkPolicy, successes: Floats, turns: list[Run]
    ) -> dict[str, Any]:
        order, tasks, run = self._order, self._job.suite.tasks, self._job.run
        score = self._score(policy, tasks) | {"goals": "training"}
        unseen = self._score(policy, tasks, sim="native", goal_seed=UNSEEN_GOAL_SEED)
        alone = {t: self._alone.get(t) or self._one(f"alone-{t}", t, None) for t in tasks}
        budget = run.steps or max(one.env_steps for one in (*turns, *alone.values()))
        transfers = [
            forward_transfer(
                *(_area(one.run_dir, budget, run.until) for one in (turn, alone[task]))
            )
            for task, turn in zip(order, turns, strict=True)
        ]
        rows = [[None if np.isnan(rate) else rate for rate in row] for row in successes.tolist()]
        return {
            "score": score,
            "unseen": unseen | {"goals": "unseen"},
            "average_success": float(np.mean([score["tasks"][t]["success_rate"] for t in order])),
            "forgetting": forgetting(successes, list(map(tasks.index, order))),
            "forward_transfer": float(np.mean(transfers)),
            "sequence": {
                "order": order,
                "tasks": tasks,
                "env_steps": [turn.env_steps for turn in turns],
                "success": rows,
                "forward_transfer": transfers,
            },
        }


def _area(run_dir: Path, budget: float, until: float | None) -> float:
    lines: list[Mapping[str, float]] = [one for one in read_metrics(run_dir) if _CURVE in one]
    steps, rates = (np.array([line[key] for line in lines]) for key in ("env_steps", _CURVE))
    reached = (one.get("charts/mean_evaluation_success_rate", 0.0) for one in lines[-1:])
    stopped = until is not None and max(reached, default=0.0) >= until
    return area(steps, rates, budget, until if stopped and until else rates[-1:].sum())
