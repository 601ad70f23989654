"""The learner of SAC and TD3: it explores, fills the replay buffer, and feeds an agent batches."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from handiwork.files import Tree
from handiwork.learn.actor_critic import Agent, Batch, Schedule, equal_calls, means_of
from handiwork.learn.algorithm import Learner
from handiwork.learn.allocation import shares
from handiwork.learn.collector import Collector
from handiwork.learn.explorer import Explorer
from handiwork.learn.off_policy_config import OffPolicyConfig
from handiwork.learn.policy_reuse import PolicyReuse
from handiwork.learn.replay import Replay, reward_scales
from handiwork.learn.stored_transitions import StoredTransitions
from handiwork.policy.encoder import Float32s
from handiwork.policy.network import NetworkPolicy
from handiwork.sim.actions import unit_actions
from handiwork.sim.pool import Floats, Ints


class OffPolicyLearner(Learner):
    def __init__(
        self,
        config: OffPolicyConfig,
        collector: Collector,
        seed: int,
        start: NetworkPolicy | None,
        make_agent: Callable[[int, int, int, np.random.Generator], Agent],
        demos: StoredTransitions | None = None,
        kind: type[NetworkPolicy] = NetworkPolicy,
    ) -> None:
        """With ``demos``, half of each batch comes from them."""
        assert config.gamma is not None and config.n_step
        self._demos, self._kind = demos, kind
        self._config, self._collector, self._repeat = config, collector, config.action_repeat or 1
        self._gamma = config.gamma**self._repeat
        self._explorer = explorer = Explorer(config, collector, seed, start, config.shaping)
        self._rng = explorer.rng
        tasks, actions = explorer.num_tasks, explorer.action_size
        self.agent = make_agent(explorer.encoder.size, actions, tasks, self._rng)
        first = explorer.warm_up  # whose actions were not held
        first = first.since(len(first.obs)) if self._repeat > 1 else first
        self._replay = Replay(config.buffer_size, tasks, config.n_step, self._gamma, first)
        self._log_std = np.zeros((tasks, actions), np.float32)  # typical, in the last rollout
        envs = collector.pool.num_envs
        self._reuse = PolicyReuse(envs, tasks, self._rng) if config.reuse_chance else None
        if explorer.start:
            self.agent.start_from(explorer.start.layers, explorer.start.log_std.mean(axis=0))

    def policy(self) -> NetworkPolicy:
        policy = self._explorer.policy(self.agent.actor(), self._log_std.copy(), squash=True)
        return self._kind.of(replace(policy, taught=True) if self._demos else policy)

    def iterate(self, progress: float) -> dict[str, float]:
        config, explorer = self._config, self._explorer
        warming = explorer.start is not None and config.warms_critic(progress)
        started = self._collector.env_steps >= config.learning_starts
        act = self._act_as_start if warming else self._act if started else self._act_at_random
        if self._reuse:
            self._reuse.probabilities = (config.reuse_chance or 0.0) * (1.0 - explorer.solved())
        actions, more = config.rollout_steps // self._repeat, [self._reuse] if self._reuse else []
        rollout, _ = explorer.explore(act, actions, False, self._repeat, *more)
        self._replay.add(rollout)
        explorer.adapt(rollout)
        if self._collector.env_steps < config.learning_starts or not self._replay.sizes.all():
            return {}
        rate = config.learning_rate_at(progress)
        assert config.actor_rate_share
        share = config.actor_rate_share if explorer.start else 1.0
        schedule = Schedule(
            *map(np.float32, (share * rate, rate, config.cloning_at(progress), not warming))
        )
        # JAX returns at once, so each call's batches are drawn while the previous call runs.
        calls = equal_calls(config.round_updates, config.batch_size)
        return means_of([self.agent.learn(self._batches(updates), schedule) for updates in calls])

    def state(self) -> Tree:
        return {
            "learned": self.agent.state(),
            "explorer": self._explorer.state(),
            "replay": self._replay.state(),
            "log_std": self._log_std,
        } | ({"reuse": self._reuse.state()} if self._reuse else {})

    def restore(self, state: Tree) -> None:
        self.agent.restore(state["learned"])
        self._explorer.restore(state["explorer"])
        self._replay.restore(state["replay"])
        self._log_std[:] = state["log_std"]
        if self._reuse:
            self._reuse.restore(state["reuse"])

    def _act(self, obs: Floats, task_ids: Ints) -> Float32s:
        task_ids = self._reuse.acting(task_ids) if self._reuse else task_ids
        inputs = self._explorer.encoder(obs, task_ids)
        actions, self._log_std[task_ids] = self.agent.explore(inputs, task_ids)
        return actions

    def _act_at_random(self, obs: Floats, task_ids: Ints) -> Float32s:
        return self._rng.uniform(-1, 1, (len(obs), self._explorer.action_size)).astype(np.float32)

    def _act_as_start(self, obs: Floats, task_ids: Ints) -> Float32s:
        """The starting policy may clip where the actor squashes, until cloning closes the gap."""
        start = self._explorer.start
        assert start
        return unit_actions(start.sample(None, obs, task_ids, self._rng)[1], start.action_bounds)

    def _batches(self, updates: int) -> Batch:
        config, encoder = self._config, self._explorer.encoder
        share = 1.0 if config.equal_rows else config.solved_batch_fraction or config.solved_share
        assert share
        counts = shares(config.batch_size, self._explorer.solved(), share)
        task_ids = np.tile(np.repeat(np.arange(len(counts)), counts), (updates, 1))
        drawn = self._replay.sample(task_ids, self._rng)
        if self._demos:
            for ours, theirs in zip(
                drawn, self._demos.sample(task_ids[:, ::2], self._rng), strict=True
            ):
                ours[:, ::2] = theirs
        inputs, start = encoder(drawn.obs, task_ids), self._explorer.start
        if (anchors := self._explorer.anchors(inputs, task_ids)) and start:
            actions = np.tanh(anchors.outputs) if start.squash else anchors.outputs.clip(-1.0, 1.0)
            anchors = anchors._replace(outputs=actions)
        return Batch(
            inputs=inputs,
            task_ids=task_ids.astype(np.int32),
            actions=drawn.actions,
            rewards=drawn.rewards * self._reward_scales()[task_ids],
            discounts=drawn.discounts,
            next_inputs=encoder(drawn.next_obs, task_ids),
            anchors=anchors,
        )

    def _reward_scales(self) -> Float32s:
        config, sizes = self._config, (self._demos or self._replay).reward_sizes()
        if not config.scale_rewards:
            return np.ones(len(sizes), np.float32)
        return reward_scales(sizes, config.n_step or 1, self._gamma)
