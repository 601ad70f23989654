"""Playing a trial's episodes, and giving each one's outcome as soon as it ends.

Where a function needs frames, several batches are under way. They take turns in a fixed order,
and the frames of the others are drawn while the function thinks about one.
"""

from collections import deque
from collections.abc import Callable, Generator, Mapping
from contextlib import ExitStack, closing
from typing import NamedTuple

import numpy as np

from handiwork.evaluation.queries import Queries
from handiwork.evaluation.trials import Trial, running_totals, steps
from handiwork.learn.stages import Stages
from handiwork.policy.function import FunctionPolicy
from handiwork.policy.interface import Policy
from handiwork.sim.abilities import HasArm, HasWindow, require
from handiwork.sim.actions import Actions
from handiwork.sim.cameras.stock_frames import SCENES_AT_ONCE, StockFrames
from handiwork.sim.pool import Ints, Pool


class Outcome(NamedTuple):
    task: str
    episode: int
    success: bool | None  # None where the environment has reported none
    total_reward: float
    length: int
    went_on: bool  # after a success, as a Gymnasium episode may
    actions: list[list[float]]  # the first ones, as many as were asked for
    # On Meta-World: where a failure stopped, the last distance to the target, and the goal.
    failure: str | None = None
    distance_to_target: float | None = None
    goal_position: list[float] | None = None


def play_episodes(
    policy: Policy,
    trial: Trial,
    episodes: Mapping[str, Ints],
    kept_actions: int = 0,
    shown: bool = False,
    under_way: Callable[[float], None] = lambda episodes: None,
) -> Generator[Outcome, None, None]:
    """``episodes`` has each task's. If ``shown``, they play in a window.

    Between frames, ``under_way`` is told how many episodes the unfinished ones add up to.
    """
    size = trial.side_by_side if policy.side_by_side else 1
    batches = deque(
        (task, own[start : start + size])
        for task, own in episodes.items()
        for start in range(0, len(own), size)
    )

    def lane() -> Generator[Outcome | float, None, None]:
        while batches:
            task = batches[0][0]
            with closing(trial.pool(task, policy.side_by_side)) as pool:
                while batches and batches[0][0] == task:
                    own = batches.popleft()[1]
                    yield from _play(policy, trial, pool, own, frames, kept_actions, shown)

    with ExitStack() as stack:
        if frames := trial.stock_frames() if isinstance(policy, FunctionPolicy) else None:
            stack.enter_context(closing(frames))
        count = SCENES_AT_ONCE if frames and policy.side_by_side and trial.batch_size != 1 else 1
        lanes = deque(stack.enter_context(closing(lane())) for _ in range(count))
        played = dict.fromkeys(lanes, 0.0)
        while lanes:
            for event in lanes[0]:
                if not isinstance(event, Outcome):
                    played[lanes[0]] = event
                    under_way(sum(map(played.__getitem__, lanes)))
                    lanes.rotate(-1)
                    break
                yield event
            else:
                lanes.popleft()


def _play(
    policy: Policy,
    trial: Trial,
    pool: Pool,
    episodes: Ints,
    frames: StockFrames | None,
    kept_actions: int,
    shown: bool,
) -> Generator[Outcome | float, None, None]:
    """Where it would wait for frames, it yields its share of ``under_way``."""
    task, history = pool.tasks[0], list[Actions]()
    ids = episodes + trial.suite.tasks.index(task) * trial.episodes
    queries = Queries(pool, trial.protocol, trial.prompts, frames, ids)
    actor = trial.actor(policy, pool, queries)
    obs, going = trial.begin(pool, episodes)
    stages = Stages(pool) if isinstance(pool, HasArm) else None
    if frames:
        queries.expect(going.nonzero()[0])
        yield 0.0
    for step, totals in running_totals(steps(actor, pool, obs, going, 0, stages=stages)):
        if shown:
            require(pool, HasWindow).show()
        if len(history) < kept_actions:
            history.append(step.actions)
        for env in (step.going & ~step.goes_on).nonzero()[0].tolist():
            wins, reward, length, after = totals[:, env].tolist()
            success = wins > 0 if pool.reports_success else None
            actions = [own[env].tolist() for own in history]
            ended = Outcome(
                task, int(episodes[env]), success, reward, int(length), after > 0, actions
            )
            yield _with_stages(ended, stages, pool, env) if stages else ended
        if frames and step.goes_on.any() and FunctionPolicy.asks_next(step.carry):
            queries.expect(np.flatnonzero(step.goes_on))
            yield float(totals[2, step.goes_on].sum()) / trial.max_steps


def _with_stages(outcome: Outcome, stages: Stages, pool: Pool, env: int) -> Outcome:
    return outcome._replace(
        failure=None if outcome.success else stages.failure(env, outcome.task),
        distance_to_target=round(stages.reached(env, outcome.task)[-1], 4),
        goal_position=require(pool, HasArm).last_positions()[env, 2].round(4).tolist(),
    )
