"""SAC's effects: exploring, filling the replay, and feeding batches to the update."""

import jax
import numpy as np

from handiwork.algos.sac.config import SACConfig
from handiwork.files import Tree
from handiwork.learn.algorithm import Learner
from handiwork.learn.allocation import shares
from handiwork.learn.collector import Collector, Rollout
from handiwork.learn.explorer import Explorer
from handiwork.learn.networks import dense_layers, dense_params
from handiwork.learn.replay import Replay
from handiwork.learn.sac import LOG_STD_RANGE, Batch, Recipe, Schedule, initial_state, update
from handiwork.learn.stored import from_stored, to_stored
from handiwork.policy.encoder import Float32s
from handiwork.policy.network import NetworkPolicy, forward
from handiwork.sim.actions import unit_actions
from handiwork.sim.pool import Floats, Ints

_TRANSITIONS_PER_CALL = 16_384  # of the compiled update; more would only cost memory


class SAC(Learner):
    def __init__(
        self, config: SACConfig, collector: Collector, seed: int, start: NetworkPolicy | None
    ) -> None:
        self._config, self._recipe = config, Recipe.of(config)
        assert config.gamma is not None
        self._collector, self._gamma = collector, config.gamma
        self._explorer = explorer = Explorer(config, collector, seed, start, config.reward)
        self._rng = explorer.rng
        tasks, actions = explorer.num_tasks, explorer.action_size
        self.learned = initial_state(self._recipe, explorer.encoder.size, actions, tasks, self._rng)
        self.replay = Replay(
            config.buffer_size, tasks, config.n_step, config.gamma, explorer.warm_up
        )
        self._log_std = np.zeros((tasks, actions), np.float32)  # typical, in the last rollout
        if explorer.start:
            self._start_from(explorer.start)
        most = max(_TRANSITIONS_PER_CALL // config.batch_size, 1)
        self._per_call = max(n for n in range(1, most + 1) if config.round_updates % n == 0)

    def policy(self) -> NetworkPolicy:
        *hidden, last = dense_layers(self.learned.acting["actor"])
        kernel, bias = (self._halves(a)[..., 0, :].reshape(*a.shape[:-1], -1) for a in last)
        return self._explorer.policy([*hidden, (kernel, bias)], self._log_std.copy(), squash=True)

    def iterate(self, progress: float) -> dict[str, float]:
        config = self._config
        warming = self._explorer.start is not None and progress < config.critic_warmup
        rollout = self._explore(warming)
        self.replay.add(rollout)
        self._explorer.adapt(rollout)
        if self._collector.env_steps < config.learning_starts or not self.replay.sizes.all():
            return {}
        rate = config.learning_rate_at(progress)
        share = config.actor_rate_share if self._explorer.start else 1.0
        schedule = Schedule(
            *map(np.float32, (share * rate, rate, config.cloning_at(progress), not warming))
        )
        calls = []
        for _ in range(config.round_updates // self._per_call):
            batches = self._batches()  # drawn while the previous call runs
            jax.block_until_ready(self.learned)
            self.learned, metrics = update(self._recipe, self.learned, batches, schedule)
            calls.append(metrics)
        calls = jax.device_get(calls)
        totals = {name: np.sum([call[name] for call in calls], axis=0) for name in calls[0]}
        return {name: float(total / count) for name, (total, count) in totals.items() if count}

    def state(self) -> Tree:
        return {
            "learned": to_stored(self.learned),
            "explorer": self._explorer.state(),
            "replay": self.replay.state(),
            "log_std": self._log_std,
        }

    def restore(self, state: Tree) -> None:
        self.learned = from_stored(self.learned, state["learned"])
        self._explorer.restore(state["explorer"])
        self.replay.restore(state["replay"])
        self._log_std[:] = state["log_std"]

    def _halves(self, array: Float32s) -> Float32s:
        """A view of the actor's last kernel or bias as (..., heads, mean or log-std, actions)."""
        return array.reshape(*array.shape[:-1], self._config.heads, 2, -1)

    def _start_from(self, start: NetworkPolicy) -> None:
        kernel, bias = dense_layers(self.learned.acting["actor"])[-1]
        for ours, theirs in zip((kernel, bias), start.layers[-1], strict=True):
            self._halves(ours)[..., 0, :] = theirs.reshape(*theirs.shape[:-1], start.heads, -1)
        self._halves(bias)[:, 1] = start.log_std.mean(axis=0)
        self.learned.acting["actor"] = dense_params([*start.layers[:-1], (kernel, bias)])

    def _explore(self, warming: bool) -> Rollout:
        config, rng, encoder = self._config, self._rng, self._explorer.encoder
        layers = dense_layers(self.learned.acting["actor"])

        def at_random(obs: Floats, task_ids: Ints) -> Float32s:
            return rng.uniform(-1, 1, (len(obs), self._explorer.action_size)).astype(np.float32)

        def act(obs: Floats, task_ids: Ints) -> Float32s:
            outputs = forward(layers, encoder(obs, task_ids), task_ids, config.heads)
            means, log_std = np.split(outputs, 2, axis=-1)
            self._log_std[task_ids] = log_std = log_std.clip(*LOG_STD_RANGE)
            return np.tanh(means + np.exp(log_std) * rng.standard_normal(means.shape, np.float32))

        if warming and (start := self._explorer.start):
            # That policy may clip where this actor squashes, until cloning has closed the gap.
            def as_taught(obs: Floats, task_ids: Ints) -> Float32s:
                return unit_actions(start.sample(None, obs, task_ids, rng)[1], start.action_bounds)

            return self._explorer.explore(as_taught, config.rollout_steps)[0]
        started = self._collector.env_steps >= config.learning_starts
        return self._explorer.explore(act if started else at_random, config.rollout_steps)[0]

    def _batches(self) -> Batch:
        config, encoder = self._config, self._explorer.encoder
        assert config.solved_share
        counts = shares(config.batch_size, self._collector.success_rates(), config.solved_share)
        task_ids = np.tile(np.repeat(np.arange(len(counts)), counts), (self._per_call, 1))
        drawn = self.replay.sample(task_ids, self._rng)
        noise, next_noise = self._rng.standard_normal((2, *drawn.actions.shape), np.float32)
        inputs, start = encoder(drawn.obs, task_ids), self._explorer.start
        if start and (anchors := self._explorer.anchors(inputs, task_ids)):
            actions = np.tanh(anchors.outputs) if start.squash else anchors.outputs.clip(-1.0, 1.0)
            anchors = anchors._replace(outputs=actions)
        return Batch(
            inputs=inputs,
            task_ids=task_ids.astype(np.int32),
            actions=drawn.actions,
            rewards=drawn.rewards * self._reward_scales()[task_ids],
            discounts=drawn.discounts,
            next_inputs=encoder(drawn.next_obs, task_ids),
            noise=noise,
            next_noise=next_noise,
            anchors=anchors if start else None,
        )

    def _reward_scales(self) -> Float32s:
        """For each task, the factor that makes a steady reward of typical size worth 1."""
        config, sizes = self._config, self.replay.reward_sizes()
        if not config.scale_rewards:
            return np.ones(len(sizes), np.float32)
        share = max(1.0 - self._gamma**config.n_step, 1e-3)
        return (share / np.where(sizes > 1e-8, sizes, 1.0)).astype(np.float32)
