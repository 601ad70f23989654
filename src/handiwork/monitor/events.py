"""TensorBoard's event files."""

import os
import time
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

from handiwork.evaluation.scores import Episodes, Evaluation


class EventLog:
    """A new event file in ``folder``.

    TensorBoard's own writer works on a thread, which would hide a full disk.
    """

    def __init__(self, folder: Path) -> None:
        from tensorboard.compat.proto.event_pb2 import Event  # a slow import
        from tensorboard.summary.writer.record_writer import RecordWriter

        folder.mkdir(parents=True, exist_ok=True)
        self._event = Event
        path = folder / f"events.out.tfevents.{time.time_ns()}.{os.getpid()}"
        self._records = RecordWriter(path.open("xb", buffering=0))
        version = Event(wall_time=time.time(), file_version="brain.Event:2")
        self._records.write(version.SerializeToString())

    def log(self, step: int, scalars: Mapping[str, float], when: float | None = None) -> None:
        event = self._event(wall_time=when or time.time(), step=step)
        for tag, value in scalars.items():
            event.summary.value.add(tag=tag, simple_value=value)
        self._records.write(event.SerializeToString())

    def close(self) -> None:
        self._records.close()


def evaluation_scalars(evaluation: Evaluation) -> dict[str, float]:
    """An evaluation during training, or at its end."""
    scalars = {
        "charts/mean_evaluation_return": evaluation["mean_return"],
        "charts/std_evaluation_return": evaluation["std_return"],
        "charts/mean_evaluation_success_rate": evaluation["success_rate"],
        "charts/mean_evaluation_steps_to_success": evaluation.get("steps_to_success"),
    } | {
        f"evaluation/{task}_success_rate": s["success_rate"]
        for task, s in evaluation["tasks"].items()
    }
    return {tag: value for tag, value in scalars.items() if value is not None}


def log_episodes(folder: Path, episodes: Episodes) -> None:
    """Each episode of an evaluation, task after task, and their summary."""
    columns = {"Reward": episodes.returns.ravel(), "Length": episodes.lengths.ravel()}
    summary = {f"Summary/Avg{name}": values.mean() for name, values in columns.items()}
    summary |= {f"Summary/Std{name}": values.std() for name, values in columns.items()}
    if (rate := episodes.evaluation()["success_rate"]) is not None:
        columns["Success"], summary["Summary/SuccessRate"] = episodes.successes.ravel(), rate
    with closing(EventLog(folder)) as events:
        for index in range(episodes.returns.size):
            events.log(
                index, {f"Episode/{name}": column[index] for name, column in columns.items()}
            )
        events.log(0, summary)
