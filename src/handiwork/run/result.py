"""What a finished run gives."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from handiwork.evaluation.scores import Evaluation, score_line
from handiwork.policy.interface import Policy
from handiwork.run.folder import as_columns, read_metrics
from handiwork.run.job import Job
from handiwork.sim.pool import Floats


@dataclass(frozen=True)
class Run:
    """A finished run. It can be given wherever its folder can."""

    run_dir: Path
    policy: Policy
    env_steps: int
    seconds: float  # over all its starts, scoring included
    score: Evaluation | None
    held_out: Evaluation | None = None  # on an ML suite
    unseen: Evaluation | None = None  # on goals that it never trained on
    usual_physics: Evaluation | None = None  # where it trained, and is scored, with ``vary``
    # After fine-tuning on new tasks: the starting policy's tasks, "before" and "after".
    earlier_tasks: dict[str, Evaluation] | None = None
    average_success: float | None = None  # this and the rest are those of a sequence
    forgetting: float | None = None
    forward_transfer: float | None = None
    sequence: dict[str, Any] | None = None

    @classmethod
    def of(cls, run_dir: Path, policy: Policy, result: Mapping[str, Any]) -> Self:
        return cls(run_dir, policy, *(result.get(name) for name in list(cls.__annotations__)[2:]))  # type: ignore[arg-type]

    def __fspath__(self) -> str:
        return str(self.run_dir)

    def __repr__(self) -> str:
        score = f", {score_line(self.score)}" if self.score else ""
        return f"<run in {self.run_dir}: {self.env_steps:,} steps{score}>"

    @property
    def metrics(self) -> dict[str, Floats]:
        """An array for each key of ``metrics.jsonl``, with NaN where a line lacks it."""
        return as_columns(list(read_metrics(self.run_dir)))


def new_result(job: Job, policy: Policy, env_steps: int, seconds: float) -> dict[str, Any]:
    """What every ``result.json`` has, before scoring."""
    shown = job.record.shown()
    return {name: shown[name] for name in ("algorithm", "task", "seed")} | {
        "taught": policy.taught,
        "protocol": job.run.protocol,
        "physics": job.run.physics,
        "env_steps": env_steps,
        "training_seconds": seconds,
        "score": None,
    }
