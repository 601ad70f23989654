"""Where a run's metrics go: ``metrics.jsonl``, TensorBoard's event file and perhaps W&B."""

import math
import time
from collections.abc import Mapping

import numpy as np

from handiwork.learn.collector import Collector
from handiwork.learn.stages import WITHOUT_OBJECT
from handiwork.monitor.events import EventLog
from handiwork.monitor.wandb import WandbLog
from handiwork.run.folder import RunFolder

STEPS_TO_SUCCESS = "charts/mean_steps_to_success"
BY_TASK = ("return", "near_object", "grasped", "distance_to_target")


class MetricsLogger:
    """Rebuilds the event file from the record, so a resumed run's curves never double back."""

    def __init__(self, folder: RunFolder, seconds: float, wandb: WandbLog | None) -> None:
        self._folder, self._wandb = folder, wandb
        events_dir = folder.path / "tensorboard"
        for stale in events_dir.glob("events.out.tfevents.*"):
            stale.unlink()
        self._events = EventLog(events_dir)
        began = time.time() - seconds
        for line in folder.metrics():
            self._events.log(int(line.pop("env_steps")), line, when=began + line.pop("seconds"))

    def log(self, env_steps: int, seconds: float, metrics: Mapping[str, float]) -> None:
        self._folder.log({"env_steps": env_steps, "seconds": round(seconds, 3), **metrics})
        self.show(env_steps, metrics)

    def show(self, env_steps: int, metrics: Mapping[str, float]) -> None:
        """Log to the views alone."""
        self._events.log(env_steps, metrics)
        if self._wandb:
            self._wandb.log(env_steps, metrics)

    def close(self) -> None:
        self._events.close()
        if self._wandb:
            self._wandb.close()


def episode_metrics(collector: Collector, by_task: bool = True) -> dict[str, float]:
    """Means over recent training episodes, for the tasks that have finished one.

    Each task's success is always there, and with ``by_task`` its return and stages too.
    """
    means = {
        task: np.mean(recent, axis=0).tolist()
        for task, recent in zip(collector.pool.tasks, collector.recent, strict=True)
        if recent
    }
    if not means:
        return {}
    success, total_reward, length, *_ = np.mean(list(means.values()), axis=0).tolist()
    metrics = {"charts/mean_episodic_return": total_reward, "charts/mean_episodic_length": length}
    if collector.pool.reports_success:
        metrics["charts/mean_success_rate"] = success
        metrics |= {f"charts/{task}_success_rate": mean[0] for task, mean in means.items()}
    for task, mean in means.items() if by_task else ():
        own = dict(zip(BY_TASK, (mean[1], *mean[4:]), strict=True))
        if task in WITHOUT_OBJECT:
            del own["near_object"], own["grasped"]
        metrics |= {f"tasks/{task}_{n}": round(v, 4) for n, v in own.items() if math.isfinite(v)}
    if collector.diverged:
        metrics["charts/diverged_episodes"] = collector.diverged
    steps = [e.steps_to_success for last in collector.recent for e in last if e.steps_to_success]
    if steps and collector.ends_at_success:
        metrics[STEPS_TO_SUCCESS] = float(np.mean(steps))
    return metrics
