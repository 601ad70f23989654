"""Recording a policy's episodes. A meta-learner first adapts to each one's goal."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from handiwork.data.episodes import Demonstration, Rows
from handiwork.data.writing import Batch
from handiwork.errors import InputError
from handiwork.evaluation.adaptation import adapted_carry
from handiwork.evaluation.trials import Step, Trial, steps
from handiwork.policy.baselines import RandomPolicy
from handiwork.policy.interface import Policy
from handiwork.sim.abilities import HasArm, HasRows
from handiwork.sim.actions import Actions
from handiwork.sim.pool import Ints, Pool
from handiwork.sim.seeding import reset_seed

STEPS_AFTER_SUCCESS = 20


@dataclass(frozen=True)
class Recorder:
    """``noise`` is the standard deviation of Gaussian noise on actions that range over ±1."""

    policy: Policy
    trial: Trial
    steps_after_success: int | None = STEPS_AFTER_SUCCESS
    noise: float = 0.0
    seed: int = 0
    starts: int | None = None  # start states that a Gymnasium task's episodes share, if any

    def __post_init__(self) -> None:
        self.trial.admit(self.policy)

    def batches(self, after: Batch | None = None) -> Iterator[Batch]:
        """The trial's episodes, task by task. Those ``after`` a batch are as if it had gone on."""
        rng, played, done = np.random.default_rng(self.seed), 0, after.played if after else 0
        if after:
            rng.bit_generator.state = after.random_state
        for task in self.trial.suite.tasks:
            with closing(self.trial.pool(task, self.policy.side_by_side)) as pool:
                for episodes in self.trial.batches(pool.num_envs):
                    played += len(episodes)
                    if played > done:
                        goals = episodes % (self.starts or self.trial.episodes)
                        found = list(self._record(pool, goals, rng))
                        yield Batch(found, played, dict(rng.bit_generator.state))
                    elif isinstance(self.policy, RandomPolicy):
                        self.policy.initial_carry(pool.num_envs)  # passes over the batch's stream

    def one(self, task: str, goal: int) -> Demonstration:
        with closing(self.trial.pool(task, side_by_side=False)) as pool:
            return next(self._record(pool, np.array([goal]), np.random.default_rng(self.seed)))

    def _record(
        self, pool: Pool, episodes: Ints, rng: np.random.Generator
    ) -> Iterator[Demonstration]:
        (low, high), suite, goal_seed = pool.action_bounds, self.trial.suite, self.trial.goal_seed

        if self.noise and pool.choices:
            raise InputError(f"noise is for continuous actions, and {suite.name} has discrete ones")

        def disturb(actions: Actions) -> Actions:
            noise = self.noise * (high - low) / 2 * rng.standard_normal(actions.shape, np.float32)
            return np.clip(actions + noise, low, high)

        actor = self.trial.actor(self.policy, pool)
        carry = adapted_carry(actor, self.trial, pool, episodes)
        obs, going = self.trial.begin(pool, episodes)
        read_rows = pool.rows if isinstance(pool, HasRows) else lambda: None
        history, rows, goals = [], [read_rows()], pool.goals[going]
        shots = cast(Any, pool).shots(np.flatnonzero(going)) if suite.spec.sawyer else []
        drawn = pool.draws() if isinstance(pool, HasArm) else None
        # Otherwise a goal's seed and number would not tell where the episode started.
        usual = self.trial.protocol.goals == "ordered" and not self.trial.protocol.settling_steps
        for step in steps(actor, pool, obs, going, self.steps_after_success, disturb, carry=carry):
            history.append(step._replace(carry=[None] * pool.num_envs))  # it is not recorded
            rows.append(read_rows())
        played = Step(*map(np.array, zip(*history, strict=True)))
        for env, goal in enumerate(goals.tolist()):
            own = Step._make(array[played.going[:, env], env] for array in played)
            states = [row[env] for row in rows[: len(own.actions)] if row is not None]
            yield Demonstration(
                task=pool.tasks[0],
                observations=np.vstack([obs[env], own.next_obs]),
                actions=own.actions,
                rewards=own.rewards,
                successes=own.successes if pool.reports_success else None,
                terminated=bool(own.terminated[-1]),
                suite=suite.name,
                goal_seed=goal_seed if usual else None,
                goal=goal if usual else None,
                seed=None if suite.spec.fixed_goals else reset_seed(goal_seed, goal),
                rows=Rows.packed(np.array(states)) if states else None,
                drawn=None if drawn is None else drawn[env],
                captions=tuple(own.captions.tolist()),
                start=shots[env].start if shots else None,
            )
