"""The one training loop: it owns the budget, metrics, evaluations, checkpoints and stopping."""

import logging
import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from handiwork.errors import HandiworkError
from handiwork.evaluation.scores import Evaluation, score_line
from handiwork.learn.algorithm import Cadence, Learner, passed
from handiwork.learn.collector import Collector, one_blas_thread
from handiwork.monitor.events import evaluation_scalars
from handiwork.policy.trained import TrainedPolicy
from handiwork.progress import Progress
from handiwork.run.checked import check_metrics
from handiwork.run.checkpoints import Checkpoints
from handiwork.run.folder import RunFolder
from handiwork.run.forecast import Forecast
from handiwork.run.logger import MetricsLogger, episode_metrics
from handiwork.run.settings import RunSettings
from handiwork.run.signals import GRACE_SECONDS, Interrupted, StopRequest, stop_requests
from handiwork.sim.abilities import HasFastPhysics, require
from handiwork.sim.suites import OFFICIAL_GOALS

_SPEED_WINDOW = 5  # iterations
_SECONDS_BETWEEN_CHECKPOINTS = 60.0
_UNTIL_CHECKS = 20  # evaluations in a whole budget, at most
_FEW_TASKS = 3
_COMPILING = 5  # times the grace that a first round may take
# A checkpoint's merit is the first of these that is known.
_MERITS = (
    "charts/mean_evaluation_success_rate",
    "charts/mean_evaluation_return",
    "charts/mean_success_rate",
    "charts/mean_episodic_return",
)


@dataclass(frozen=True)
class Budget:
    """A run ends at whichever limit comes first, and its schedules follow that one."""

    steps: int | None
    minutes: float | None
    started: float  # on the monotonic clock, less the time that the run had before it resumed

    def seconds(self) -> float:
        return time.monotonic() - self.started

    def spent(self, env_steps: int) -> float:
        by_clock = self.seconds() / (60.0 * self.minutes) if self.minutes else 0.0
        return min(max(env_steps / self.steps if self.steps else 0.0, by_clock), 1.0)


@dataclass
class Loop:
    settings: RunSettings
    budget: Budget
    collector: Collector
    learner: Learner
    evaluate: Callable[[TrainedPolicy, int], Evaluation]  # with the episodes per task
    folder: RunFolder
    logger: MetricsLogger
    checkpoints: Checkpoints
    bar: Progress
    bookkeeping_seconds: float = 0.0  # spent on metrics and checkpoints
    cadence: Cadence = field(default_factory=Cadence)
    iterations: int = 0
    reached: float | None = None  # the success rate that ended the run early

    @property
    def evaluates(self) -> bool:
        return bool(self.settings.eval_every or self.cadence.evaluation)

    def policy(self) -> TrainedPolicy:
        return self.learner.policy().with_arm(self.collector.pool.settings.suite.arm)

    def run(self) -> None:
        """Train for one round or more, until the budget is spent. End on a checkpoint."""
        with stop_requests() as stop, one_blas_thread():
            try:
                self._train(stop)
            except Interrupted:
                saved = self.checkpoints.folders()
                where = f"step {int(saved[0].name):,}" if saved else "the beginning"
                self.bar.say(f"Stopped within a round; --resume goes on from {where}")

    def _train(self, stop: StopRequest) -> None:
        collector, budget, settings = self.collector, self.budget, self.settings
        cadence, forecast = self.cadence, Forecast()
        marks = deque([(collector.env_steps, budget.seconds())], maxlen=_SPEED_WINDOW + 1)
        saved_at, progress = budget.seconds(), budget.spent(collector.env_steps)
        while True:
            began, before_progress = budget.seconds(), progress
            if settings.physics == "fast":
                require(collector.pool, HasFastPhysics).use_physics(settings.physics_at(progress))
            collector.pool.take_metrics()  # those of this round alone count
            with stop.interruptible(GRACE_SECONDS):
                losses = self.learner.iterate(progress)
            losses = check_metrics(self.learner, losses, collector.env_steps - marks[-1][0])
            policy = self._sound_policy(losses)
            self.iterations += 1
            before, steps, seconds = marks[-1][0], collector.env_steps, budget.seconds()
            # A signal would cut the next such round short. The first one is slow from compiling.
            slow = seconds - began > GRACE_SECONDS * (1 if len(marks) > 1 else _COMPILING)
            marks.append((steps, seconds))
            speed = (steps - marks[0][0]) / (seconds - marks[0][1])
            progress = budget.spent(steps)
            if warning := forecast.warning(seconds, progress):
                logging.getLogger(__name__).warning(warning)

            saving = progress == 1.0 or passed(settings.checkpoint_every, before, steps)
            saving |= self._due(cadence.checkpoint)
            if settings.checkpoint_every is None and cadence.checkpoint is None:
                saving |= seconds - saved_at >= _SECONDS_BETWEEN_CHECKPOINTS
            scores = {}
            due = passed(settings.eval_every, before, steps) or self._due(cadence.evaluation)
            self.reached = None
            if due or (saving and settings.eval_every) or self._may_stop(before_progress, progress):
                with suppress(Interrupted), stop.interruptible(0):
                    scores = evaluation_scalars(score := self._assess(policy))
                    self.bar.say(f"Evaluation at step {steps:,}: {score_line(score)}")
            if self.reached is not None:
                self.bar.say(f"Reached {self.reached:.1%} at step {steps:,}")
                progress, saving = 1.0, True
            with self._bookkeeping():
                detail = self._wants_detail(before_progress, progress) or bool(scores)
                metrics = {"charts/SPS": speed} | episode_metrics(collector, detail)
                own = collector.pool.take_metrics().items()
                metrics |= {f"tasks/{name}": value for name, value in own if math.isfinite(value)}
                metrics |= losses | scores
                due = passed(settings.log_every, before, steps) and not cadence.log
                if scores or progress == 1.0 or due or self._due(cadence.log):
                    self.logger.log(steps, seconds, metrics)
                    self._show(progress, metrics)
                if self._due(cadence.offline):
                    self.folder.keep_policy(policy, steps)
                if (saving := saving or bool(stop)) or slow:
                    self._save(policy, metrics, brief=not saving)
                    saved_at = budget.seconds() if saving else saved_at
            if stop and (saving or slow):
                self.bar.say(f"Stopped and saved at step {steps:,}; --resume goes on from there")
                return
            if progress == 1.0:
                return

    def _wants_detail(self, before: float, progress: float) -> bool:
        """Many tasks' returns and stages would fill the record, so they get a line per percent."""
        steps, few = self.budget.steps, len(self.collector.pool.tasks) <= _FEW_TASKS
        before = min(before, progress - self.settings.log_every / steps) if steps else before
        return few or math.floor(100 * progress) > math.floor(100 * before)

    def _may_stop(self, before: float, progress: float) -> bool:
        """Whether ``until`` calls for an evaluation, in a run that has no others."""
        if not (until := self.settings.until) or self.evaluates or progress == 1.0:
            return False
        # Training episodes explore, so they succeed less often than evaluated ones.
        collector = self.collector
        near = collector.success_rates().mean() >= until / 2 or not any(collector.recent)
        return near and int(progress * _UNTIL_CHECKS) > int(before * _UNTIL_CHECKS)

    def _assess(self, policy: TrainedPolicy) -> Evaluation:
        """A few episodes can pass ``until`` by luck, so the official number has to confirm it."""
        settings = self.settings
        score = self.evaluate(policy, settings.eval_episodes)
        if settings.stops_at(score["success_rate"]) and settings.eval_episodes < OFFICIAL_GOALS:
            score = self.evaluate(policy, OFFICIAL_GOALS)
        if settings.stops_at(score["success_rate"]):
            self.reached = score["success_rate"]
        return score

    def _due(self, interval: int | None) -> bool:
        return passed(interval, self.iterations - 1, self.iterations)

    def _sound_policy(self, losses: dict[str, float]) -> TrainedPolicy:
        policy = self.policy()
        broken = [name for name, value in losses.items() if not math.isfinite(value)]
        if broken or not policy.is_finite():
            raise HandiworkError(
                f"training diverged at step {self.collector.env_steps:,}: non-finite "
                f"{broken[0] if broken else 'weights'}; try a lower learning rate"
            )
        return policy

    def _show(self, progress: float, metrics: dict[str, float]) -> None:
        pool = self.collector.pool
        note = f"{self.collector.env_steps:,} steps  {metrics['charts/SPS']:,.0f} steps/s"
        if "charts/mean_success_rate" in metrics:
            note += f"  success {metrics['charts/mean_success_rate']:.0%}"
        if "charts/mean_episodic_return" in metrics:
            note += f"  return {metrics['charts/mean_episodic_return']:,.1f}"
        rates = dict(zip(pool.tasks, self.collector.success_rates(), strict=True))
        known = pool.reports_success and any(self.collector.recent)
        self.bar.update(progress, note, rates if known and len(rates) > 1 else None)

    def _save(self, policy: TrainedPolicy, metrics: dict[str, float], brief: bool) -> None:
        # A stop skips the evaluation, and training episodes are no match for evaluated ones.
        known = _MERITS[:2] if self.settings.eval_every else _MERITS
        merit = next((metrics[name] for name in known if name in metrics), -math.inf)
        state = {
            "seconds": self.budget.seconds(),
            "bookkeeping_seconds": self.bookkeeping_seconds,
            "iterations": self.iterations,
            "reached": self.reached,
            "collector": self.collector.state(),
            "learner": self.learner.state(),
        }
        self.folder.sync_metrics()
        self.learner.save_extras(self.folder.path)  # first, or a finished run could lack them
        self.checkpoints.save(self.collector.env_steps, merit, policy, state, brief)
        self.folder.save_policy(policy)

    @contextmanager
    def _bookkeeping(self) -> Iterator[None]:
        started = time.monotonic()
        try:
            yield
        except OSError as error:
            raise HandiworkError(
                f"cannot write to {self.folder.path}: {error.strerror}. Earlier checkpoints are "
                "whole, and --resume goes on from the newest"
            ) from None
        self.bookkeeping_seconds += time.monotonic() - started
