"""The acting side of a learner: observation normalisation, exploration and task sampling."""

from typing import Any, NamedTuple

import numpy as np

from handiwork.errors import InputError
from handiwork.files import Tree
from handiwork.learn.allocation import allocate
from handiwork.learn.collector import Act, Collector, Mask, Rollout, Wrapper
from handiwork.learn.differences import fit_differences
from handiwork.learn.exploration import RandomMoves
from handiwork.learn.online import OnlineConfig
from handiwork.learn.reward_levels import RewardLevels
from handiwork.learn.wrappers import RetryFailures, ShapedReward, end_after_success
from handiwork.policy.encoder import Encoder, Float32s
from handiwork.policy.network import Layers, NetworkPolicy, forward
from handiwork.sim.pool import Floats, Ints


class Anchors(NamedTuple):
    """The targets of the behaviour cloning loss in fine-tuning: the starting policy's actions."""

    outputs: Any  # before clipping or squashing
    known: Any  # whether that policy learned the task


def episode_rules(
    collector: Collector, reward: str, steps_after_success: int | None, retry: float
) -> list[Wrapper]:
    """Wrappers for reward shaping, ending episodes after success, and retrying failed goals."""
    wrappers: list[Wrapper] = [ShapedReward(reward)]
    if reward != "success":
        wrappers += end_after_success(collector, steps_after_success)
    return wrappers + [RetryFailures(retry)] * bool(retry and collector.pool.reports_success)


class Explorer:
    """Building one plays random steps, `warm_up`, and fits the observation normaliser to them."""

    def __init__(
        self,
        config: OnlineConfig,
        collector: Collector,
        seed: int,
        start: NetworkPolicy | None,
        reward: str | None = None,
        steps_after_success: int | None = None,
    ) -> None:
        assert config.inputs is not None
        self._config = config
        self.collector = collector
        self.rng = np.random.default_rng([seed, 1])  # apart from the pool's stream
        self.rules = (reward := reward or "dense"), steps_after_success, config.retry_chance
        finding = config.inputs == "differences" and start is None
        found = fit_differences(collector, self.rng) if finding else None
        self.warm_up = collector.warm_up(self.rng, [ShapedReward(reward)])
        if start:  # random episodes would make it look unlearned
            for episodes in collector.recent:
                episodes.clear()
        tasks = collector.pool.tasks
        if reward == "success" and not collector.pool.reports_success:
            raise InputError(f"reward must be dense for {tasks[0]}, which reports no success")
        self.num_tasks = len(tasks)
        self.known = np.array([start is not None and task in start.tasks for task in tasks])
        self.start = start = start.for_tasks(tasks) if start else None
        self.action_size = self.warm_up.actions.shape[-1]
        seen = np.concatenate(self.warm_up.obs)
        found = start.encoder if start else found
        self.encoder = found or Encoder.fit(config.inputs, seen, self.num_tasks)
        self.moves = RandomMoves(collector.pool.num_envs, config.shove_steps, self.rng)
        self.least_move_chance = np.zeros(self.num_tasks)  # which a learner may raise
        blind = collector.pool.settings.suite.spec.sawyer and not collector.pool.reports_success
        self._levels = RewardLevels(self.num_tasks) if blind else None

    def success_rates(self) -> Floats:
        """Each task's in recent episodes, or zeros where the learner is told of no success."""
        told = self.collector.pool.reports_success
        return self.collector.success_rates() if told else np.zeros(self.num_tasks)

    def solved(self) -> Floats:
        """`success_rates`, or under the official protocol a guess at them from the rewards."""
        return self._levels.solved() if self._levels else self.success_rates()

    def plan_moves(self, repeat: int) -> None:
        """The more a task fails, the more random moves it gets."""
        assert self._config.shove_chance is not None
        probability = np.maximum(self._config.shove_chance, self.least_move_chance) * repeat
        self.moves.probabilities = probability * (1.0 - self.solved())

    def explore(
        self, act: Act, steps: int, squash: bool = False, repeat: int = 1, *more: Wrapper
    ) -> tuple[Rollout, Mask]:
        """Collect with ``act``. Return the rollout, and which of its actions were random moves."""
        self.plan_moves(repeat)
        wrappers = self.moves, *episode_rules(self.collector, *self.rules), *more
        rollout = self.collector.collect(act, steps, squash, repeat=repeat, wrappers=wrappers)
        if self._levels:
            self._levels.add(rollout, repeat)
        return rollout, self.moves.take_history()

    def adapt(self, rollout: Rollout) -> None:
        """Update the normaliser's statistics, and move environments to the tasks that fail."""
        self.encoder = self.encoder.updated(np.concatenate(rollout.obs))
        pool, rates = self.collector.pool, self.success_rates()
        assert self._config.solved_share
        pool.assign_tasks(allocate(pool.assigned_tasks, rates, self._config.solved_share))

    def anchors(self, inputs: Float32s, task_ids: Ints) -> Anchors | None:
        """What the starting policy, if there is one, does on these inputs."""
        if self.start is None:
            return None
        flat = inputs.reshape(-1, inputs.shape[-1])
        outputs = forward(self.start.layers, flat, task_ids.ravel(), self.start.heads)
        return Anchors(outputs.reshape(*task_ids.shape, -1), self.known[task_ids])

    def policy(self, layers: Layers, log_std: Float32s, squash: bool) -> NetworkPolicy:
        pool, taught = self.collector.pool, bool(self.start and self.start.taught)
        taught |= self._config.rests_on_demonstrations
        network = self.encoder, layers, log_std, pool.action_bounds, squash
        return NetworkPolicy(pool.tasks, *network, pool.hides_goal, taught)

    def state(self) -> Tree:
        return {
            "random": dict(self.rng.bit_generator.state),
            "encoder": self.encoder.state(),
            "random_moves": self.moves.state(),
        } | ({"reward_levels": self._levels.state()} if self._levels else {})

    def restore(self, state: Tree) -> None:
        self.rng.bit_generator.state = state["random"]
        self.encoder = Encoder.from_state(state["encoder"])
        self.moves.restore(state["random_moves"])
        if self._levels and "reward_levels" in state:
            self._levels.restore(state["reward_levels"])
