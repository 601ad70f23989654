"""PPO's learner: collect a rollout with the current policy, and feed it to the update."""

import jax
import numpy as np
from numpy.typing import NDArray

from handiwork.algos.ppo import remote
from handiwork.algos.ppo.archive import GuidedArchive, StateArchive
from handiwork.algos.ppo.bonus import SuccessBonus, bonuses, unlearned
from handiwork.algos.ppo.config import PPOConfig
from handiwork.algos.ppo.guidance import STUCK_AFTER, guiding_rewards
from handiwork.algos.ppo.policy import CategoricalPolicy
from handiwork.algos.ppo.reuse import FAILING, better_tasks
from handiwork.algos.ppo.update import Batch, Schedule, first_kernels, initial_state, update
from handiwork.files import Tree
from handiwork.learn.algorithm import Learner
from handiwork.learn.collector import Collector, Mask, Rollout
from handiwork.learn.explorer import Explorer
from handiwork.learn.networks import dense_layers, dense_params
from handiwork.learn.stored import from_stored, to_stored
from handiwork.learn.vision.perception import Perception
from handiwork.policy.encoder import Float32s
from handiwork.policy.network import NetworkPolicy
from handiwork.policy.trained import TrainedPolicy
from handiwork.sim.abilities import Resumable
from handiwork.sim.pool import Floats, Ints

_EXPLORE_UNTIL = 0.8  # of the budget; later, too little is left to learn something new
_MOVES_WHEN_STUCK = 0.015  # a probability per step
_MORE_BONUS_WHEN_STUCK = 5.0  # times the usual one
_MOST_DECAY = 0.4  # of a failing task's log std


class PPO(Learner):
    def __init__(
        self, config: PPOConfig, collector: Collector, seed: int, start: NetworkPolicy | None
    ) -> None:
        self._config = config
        rules = config.shaping, config.steps_after_success
        self._explorer = explorer = Explorer(config, collector, seed, start, *rules)
        self._rng, self._collector, pool = explorer.rng, collector, collector.pool
        self._perception = Perception(config.vision, pool, seed) if config.vision else None
        resets = config.foothold_chance and isinstance(pool, Resumable)
        self._archive = StateArchive(pool, config.foothold_steps) if resets else None
        sizes = explorer.encoder.size, pool.choices or explorer.action_size, explorer.num_tasks
        self.learned = initial_state(config, *sizes, self._rng)
        if start := explorer.start:
            log_std = np.where(explorer.known[:, None], start.log_std, config.initial_log_std)
            self.learned.params.update(actor=dense_params(start.layers), log_std=log_std)

    def policy(self) -> TrainedPolicy:
        return self._perception.policy(self._actor()) if self._perception else self._actor()

    def _actor(self) -> NetworkPolicy:
        params = self.learned.params
        layers, log_std = dense_layers(params["actor"]), np.array(params["log_std"])
        policy = self._explorer.policy(layers, log_std, self._config.squash)
        return CategoricalPolicy.of(policy) if self._collector.pool.choices else policy

    def iterate(self, progress: float) -> dict[str, float]:
        config = self._config
        self._limit_noise(progress)
        self._widen_archive()
        before = self._collector.env_steps
        stuck = self._stuck(progress)
        self._explorer.least_move_chance = _MOVES_WHEN_STUCK * stuck
        rollout, overridden, estimated = self._explore(progress, stuck)
        if config.guidance and stuck.any():
            more = config.guidance * guiding_rewards(rollout, stuck, config.repeat_at(progress))
            rollout = rollout._replace(rewards=rollout.rewards + more)
        if overridden.all():  # only in a tiny rollout
            return {}
        batch, minibatches = (
            self._encode(rollout, overridden, estimated),
            self._minibatches(overridden),
        )
        schedule = self._schedule(progress)
        self.learned, metrics = update(config, self.learned, batch, minibatches, schedule)
        if self._perception:
            rate = config.learning_rate_at(progress)
            metrics |= self._perception.learn(config.decisions, rate, progress)
        self._explorer.adapt(rollout)
        due = config.reuse_due(before, self._collector.env_steps) and progress < _EXPLORE_UNTIL
        if due and isinstance(self._collector.pool, Resumable):
            self._reuse(config.repeat_at(progress))
        return {name: float(value) for name, value in jax.device_get(metrics).items()}

    def state(self) -> Tree:
        state = {"learned": to_stored(self.learned), "explorer": self._explorer.state()}
        state |= {"perception": self._perception.state()} if self._perception else {}
        return state | ({"archive": self._archive.state()} if self._archive else {})

    def restore(self, state: Tree) -> None:
        self.learned = from_stored(self.learned, state["learned"])
        self._explorer.restore(state["explorer"])
        if self._perception:
            self._perception.restore(state["perception"])
        self._widen_archive()
        if self._archive and "archive" in state:
            self._archive.restore(state["archive"])

    def _stuck(self, progress: float) -> Floats:
        """From 0 to 1: how much guidance each task gets."""
        guided = self._guidance_began() and progress < _EXPLORE_UNTIL
        return guided * unlearned(self._explorer.success_rates())

    def _guidance_began(self) -> bool:
        late = self._collector.env_steps >= STUCK_AFTER * self._explorer.num_tasks
        return bool(self._config.guidance) and late

    def _widen_archive(self) -> None:
        """Only with guidance, since the further cells would slow the easier tasks."""
        if type(plain := self._archive) is StateArchive and self._guidance_began():
            self._archive = GuidedArchive(self._collector, plain.episode_steps)
            self._archive.restore(plain.state())

    def _limit_noise(self, progress: float) -> None:
        config, params = self._config, self.learned.params
        log_std = np.asarray(params["log_std"])
        limited = np.minimum(log_std, np.float32(config.highest_log_std_at(progress)))
        if config.noise_fade and progress < _EXPLORE_UNTIL:  # a task on a plateau needs its noise
            failing = self._explorer.success_rates() < FAILING
            limited[failing] = np.maximum(log_std[failing], config.initial_log_std - _MOST_DECAY)
        params["log_std"] = limited

    def _reuse(self, repeat: int) -> None:
        """A task is a row of each network's first layer, and a row of standard deviations."""
        shaping = self._config.shaping
        found = better_tasks(self._collector, self._actor(), shaping, repeat, self._rng)
        if not found:
            return
        params, tasks = jax.tree.map(np.array, self.learned.params), self._explorer.num_tasks
        for rows in params["log_std"], *(kernel[-tasks:] for kernel in first_kernels(params)):
            rows[list(found)] = rows[list(found.values())]
        self.learned = self.learned._replace(params=params)

    def _schedule(self, progress: float) -> Schedule:
        config, fraction = self._config, 1.0
        if self._explorer.start:
            assert config.actor_rate_share
            fraction = 0.0 if config.warms_critic(progress) else config.actor_rate_share
        rate = config.learning_rate_at(progress)
        schedule = fraction * rate, rate, config.cloning_at(progress), config.repeat_at(progress)
        return Schedule(*map(np.float32, schedule))

    def _explore(self, progress: float, stuck: Floats) -> tuple[Rollout, Mask, list[Floats]]:
        """Also give the actions that were random moves, and what a camera's actor was given."""
        config, collector, explorer = self._config, self._collector, self._explorer
        policy, archive, repeat = self._actor(), self._archive, config.repeat_at(progress)
        extra = bonuses(config.success_bonus or 0.0, explorer.success_rates(), progress)
        extra *= 1.0 + _MORE_BONUS_WHEN_STUCK * stuck
        estimated: list[Floats] = []

        def act(obs: Floats, task_ids: Ints) -> Float32s:
            if self._perception:
                estimated.append(obs := self._perception.estimate(obs, task_ids))
            return policy.noisy(obs, task_ids, self._rng)

        if archive:
            assert config.foothold_chance
            archive.plan(config.foothold_chance * (1.0 - collector.success_rates()))
        if collector.cluster:
            explorer.plan_moves(repeat)
            options = {"steps": config.decisions, "repeat": repeat, "rules": explorer.rules}
            options["bonuses"] = extra.tolist()
            found = remote.collect(collector, policy, explorer.moves, archive, options)
        else:
            more = *[SuccessBonus(extra)] * bool(config.success_bonus), *filter(None, [archive])
            found = explorer.explore(act, config.decisions, policy.squash, repeat, *more)
        if archive:
            archive.commit()
        return *found, estimated

    def _minibatches(self, overridden: Mask) -> NDArray[np.int32]:
        """Shuffled indices of the policy's own steps, repeated to keep the compiled shape."""
        config = self._config
        assert config.num_epochs and config.num_gradient_steps
        own = np.flatnonzero(~overridden)
        count = config.num_epochs * config.num_gradient_steps
        size = overridden.size // config.num_gradient_steps
        passes = [self._rng.permutation(own) for _ in range(config.num_epochs + 1)]
        return np.resize(np.concatenate(passes), (count, size)).astype(np.int32)

    def _encode(self, rollout: Rollout, overridden: Mask, estimated: list[Floats]) -> Batch:
        inputs = self._explorer.encoder(rollout.obs, rollout.task_ids)
        seen = self._explorer.encoder(np.array(estimated), rollout.task_ids) if estimated else None
        return Batch(
            inputs=inputs,
            next_inputs=self._explorer.encoder(rollout.next_obs, rollout.task_ids),
            task_ids=rollout.task_ids.astype(np.int32),
            actions=rollout.actions.astype(
                np.int32 if self._collector.pool.choices else np.float32
            ),
            rewards=rollout.rewards.astype(np.float32),
            terminated=rollout.terminated,
            truncated=rollout.truncated,
            overridden=overridden,
            anchors=self._explorer.anchors(inputs, rollout.task_ids),
            actor_inputs=seen,
        )
