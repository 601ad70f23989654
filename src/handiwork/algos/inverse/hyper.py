"""HyPER: HyPE whose policy trains on model rollouts (imagined steps), often from expert states.

Real steps only fit the models and the discriminator. The models also learn from the
demonstrations, so they are right where the expert goes before the policy ever gets there.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from handiwork.algos.inverse.config import HyPERConfig
from handiwork.algos.inverse.dynamics import Dynamics, Examples
from handiwork.algos.inverse.hype import HyPE, joined_batches
from handiwork.algos.inverse.schedules import length_at
from handiwork.algos.inverse.terminations import health_rule
from handiwork.files import Tree
from handiwork.learn.collector import Collector
from handiwork.learn.replay import Replay, Transitions
from handiwork.policy.encoder import Float32s
from handiwork.policy.network import forward
from handiwork.sim.pool import Floats, Ints
from handiwork.sim.suites import is_maze

_ROLLOUTS_PER_CALL = 2048
_POSITION_BINS = 50  # along each side of a maze
_FARTHEST = 1e6  # an imagined observation beyond this has diverged


class HyPER(HyPE):
    _config: HyPERConfig

    def __init__(self, config: HyPERConfig, collector: Collector, seed: int) -> None:
        super().__init__(config, collector, seed)
        steps, first = self._expert.steps, self._warm_up
        changes = np.vstack([steps.next_obs - steps.obs, *(first.next_obs - first.obs)])
        scale = np.maximum(changes.std(axis=0), 1e-6).astype(np.float32)
        pair_size = self._encoder.size + self._pool.sizes[1]
        self._dynamics = Dynamics(config, pair_size, scale, self._rng)
        self._healthy = health_rule(self._pool.settings.suite)
        capacity = max(config.kept_imagined(max(config.imagined_lengths[2:])), self._tasks)
        self._imagined = Replay(capacity, self._tasks, 1, 1.0, first.since(len(first.obs)))
        self._counts |= {"fits": 0, "fitted_at": 0}

    def state(self) -> Tree:
        own = {"dynamics": self._dynamics.state(), "imagined": self._imagined.state()}
        return super().state() | own

    def restore(self, state: Tree) -> None:
        super().restore(state)
        self._dynamics.restore(state["dynamics"])
        self._imagined.restore(state["imagined"])

    def _add_experience(self, progress: float) -> dict[str, float]:
        config, counts = self._config, self._counts
        self._collect(self._act_greedily if self._started and not config.explore else self._explore)
        steps = self._collector.env_steps
        due = steps // config.model_every > counts["fitted_at"] // config.model_every
        if not self._started or (counts["fits"] and not due):
            return {}
        if config.pretrain_updates and not counts["fits"]:
            self._pretrain()
        error = self._fit()
        # As many as there were real steps, should one rollout be longer than the interval.
        self._imagine(max(config.model_every, config.rollout_steps * self._pool.num_envs), progress)
        counts |= {"fits": counts["fits"] + 1, "fitted_at": steps}
        return {"losses/model_error": error, "charts/imagined_length": self._length}

    def _experience(self, task_ids: Ints) -> Transitions:
        kept = max(self._config.kept_imagined(self._length) // self._tasks, 1)
        count = round(self._config.real_share * task_ids.shape[1])
        real = self._replay.sample(task_ids[:, :count], self._rng)
        return joined_batches(
            real, self._imagined.sample_newest(task_ids[:, count:], self._rng, kept)
        )

    @property
    def _length(self) -> int:
        epoch = self._collector.env_steps // self._config.epoch_steps
        return length_at(self._config.imagined_lengths, epoch)

    def _act_greedily(self, obs: Floats, task_ids: Ints) -> Float32s:
        return np.tanh(forward(self._inner.actor(), self._inputs(obs, task_ids)))

    def _examples(self, steps: Transitions, task_ids: Ints) -> Callable[[Ints], Examples]:
        def of_rows(rows: Ints) -> Examples:
            obs = steps.obs[rows]
            pairs = np.concatenate([self._encoder(obs, task_ids[rows]), steps.actions[rows]], -1)
            changes = (steps.next_obs[rows] - obs) / self._dynamics.scale
            return Examples(pairs, changes, 1.0 - steps.discounts[rows])

        return of_rows

    def _pretrain(self) -> None:
        steps, share = self._expert.steps, self._config.validation_share
        held_out = _spaced(len(steps.obs), share)
        if is_maze(self._pool.settings.suite):
            held_out = held_out_by_position(steps.obs[:, :2], share)
        examples = self._examples(steps, self._expert.task_ids)
        self._dynamics.fit(examples, held_out, self._config.pretrain_updates)

    def _fit(self) -> float:
        """On the demonstrations, the real steps, and one more expert step for each of those."""
        expert, sizes, share = self._expert, self._replay.sizes, self._config.validation_share
        task_ids = np.repeat(np.arange(self._tasks), sizes)
        slots = np.concatenate([np.arange(size) for size in sizes])
        both = zip(expert.steps, self._replay.take(task_ids, slots), strict=True)
        steps = Transitions(*map(np.concatenate, both))
        examples = self._examples(steps, np.concatenate([expert.task_ids, task_ids]))
        held_out = np.concatenate([_spaced(size, share) for size in (len(expert.task_ids), *sizes)])
        again = self._rng.integers(len(expert.task_ids), size=len(slots))
        mixed = np.concatenate([np.arange(len(held_out)), again])
        most = self._config.fit_updates
        return self._dynamics.fit(lambda rows: examples(mixed[rows]), held_out[mixed], most)

    def _imagine(self, real_steps: int, progress: float) -> None:
        config, rng = self._config, self._rng
        from_expert = rng.random() < config.expert_starts
        count = config.imagined_per_step * real_steps
        calls = -(-count // _ROLLOUTS_PER_CALL)
        for _ in range(calls):
            task_ids = np.arange(max(-(-count // calls), self._tasks)) % self._tasks
            if not from_expert:
                obs = self._replay.sample(task_ids, rng).obs
            elif config.backward:
                obs = self._expert.states_between(
                    task_ids, 1 - progress, min(1.1 - progress, 1.0), rng
                )
            else:
                obs = self._expert.sample(task_ids, rng).obs
            self._roll_out(obs, task_ids)

    def _roll_out(self, obs: Float32s, task_ids: Ints) -> None:
        """Ended rows are carried along unused, so that one compiled shape serves."""
        running = np.ones(len(obs), bool)
        for _ in range(self._length):
            inputs = self._encoder(obs, task_ids)
            actions = self._inner.act(inputs)
            changes, ended = self._dynamics.imagine(np.hstack([inputs, actions]))
            stable = (np.abs(obs + changes) < _FARTHEST).all(axis=1)
            next_obs = np.where(stable[:, None], obs + changes, obs)
            ended = ~stable | (~self._healthy(next_obs) if self._healthy else ended)
            rewards = np.zeros(len(obs), np.float32)
            steps = Transitions(obs, actions, rewards, np.float32(1) - ended, next_obs)
            self._imagined.store(task_ids[running], Transitions(*(part[running] for part in steps)))
            running &= ~ended
            obs = np.where(running[:, None], next_obs, obs)


def _spaced(count: int, share: float) -> NDArray[np.bool_]:
    """That fraction of the rows. Each stays held out as more are added, so none is trained on."""
    return np.diff(np.floor(np.arange(count + 1) * share)) > 0


def held_out_by_position(positions: Float32s, share: float) -> NDArray[np.bool_]:
    """That share of the rows in each cell of a grid, so that every corridor is checked."""
    spans = np.maximum(np.ptp(positions, axis=0), 1e-9)
    cells = ((positions - positions.min(axis=0)) / spans * _POSITION_BINS).astype(np.int64)
    held_out = np.zeros(len(positions), bool)
    held_out[np.lexsort(cells.clip(0, _POSITION_BINS - 1).T)] = _spaced(len(positions), share)
    return held_out
