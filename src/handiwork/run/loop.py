"""The one training loop: it owns the budget, the metrics and the progress display."""

import math
import time
from collections import deque
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from handiwork.algos.interface import Learner
from handiwork.errors import HandiworkError
from handiwork.learn.rollouts import Collector
from handiwork.progress import Progress
from handiwork.run.folder import RunFolder

_SPEED_WINDOW = 5  # updates


@dataclass(frozen=True)
class Budget:
    """A run ends at whichever limit comes first, and its schedules follow that one."""

    steps: int | None
    minutes: float | None
    started: float  # on the monotonic clock

    def seconds(self) -> float:
        return time.monotonic() - self.started

    def spent(self, env_steps: int) -> float:
        by_clock = self.seconds() / (60.0 * self.minutes) if self.minutes else 0.0
        return min(max(env_steps / self.steps if self.steps else 0.0, by_clock), 1.0)


def run_loop(
    learner: Learner, collector: Collector, budget: Budget, folder: RunFolder, bar: Progress
) -> None:
    """Train until the budget is spent. The last sound policy is saved however the loop ends."""
    policy = None
    marks = deque([(collector.env_steps, budget.seconds())], maxlen=_SPEED_WINDOW + 1)
    try:
        # Acting multiplies small matrices; idle BLAS threads would spin on the simulator's cores.
        with threadpool_limits(1, user_api="blas"):
            while policy is None or budget.spent(collector.env_steps) < 1.0:
                losses = learner.iterate(budget.spent(collector.env_steps))
                steps, seconds = collector.env_steps, budget.seconds()
                latest = learner.policy()
                broken = [name for name, value in losses.items() if not math.isfinite(value)]
                if broken or not latest.is_finite():
                    raise HandiworkError(
                        f"training diverged at step {steps:,}: non-finite "
                        f"{broken[0] if broken else 'weights'}; try a lower learning rate"
                    )
                policy = latest
                marks.append((steps, seconds))
                speed = (steps - marks[0][0]) / (seconds - marks[0][1])
                rates = dict(zip(collector.pool.tasks, collector.success_rates(), strict=True))
                counters = {"env_steps": steps, "seconds": round(seconds, 3), "charts/SPS": speed}
                folder.log(counters | _episode_metrics(collector) | losses)
                bar.update(budget.spent(steps), f"{steps:,} steps  {speed:,.0f} steps/s", rates)
    finally:
        if policy is not None:
            folder.save_policy(policy)


def _episode_metrics(collector: Collector) -> dict[str, float]:
    """Means over recent training episodes, for the tasks that have finished one."""
    means = {
        task: np.mean(recent, axis=0)
        for task, recent in zip(collector.pool.tasks, collector.recent, strict=True)
        if recent
    }
    if not means:
        return {}
    success, total_reward, length = np.mean(list(means.values()), axis=0)
    return {
        "charts/mean_success_rate": success,
        "charts/mean_episodic_return": total_reward,
        "charts/mean_episodic_length": length,
        **{f"charts/{task}_success_rate": mean[0] for task, mean in means.items()},
    }
