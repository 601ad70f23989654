"""PPO's effects: exploring with the current policy, and feeding rollouts to the update."""

import jax
import numpy as np
from flax.serialization import from_state_dict, to_state_dict
from numpy.typing import NDArray

from handiwork.algos.explorer import Explorer
from handiwork.algos.interface import Learner
from handiwork.algos.ppo import remote
from handiwork.algos.ppo.config import PPOConfig
from handiwork.algos.ppo.update import Batch, Pace, initial_state, update
from handiwork.files import Tree
from handiwork.learn.footholds import Footholds
from handiwork.learn.inputs import Singles
from handiwork.learn.networks import dense_layers, dense_params
from handiwork.learn.rollouts import Collector, Rollout
from handiwork.policy.network import NetworkPolicy
from handiwork.sim.pool import Floats, Ints


class PPO(Learner):
    def __init__(
        self, config: PPOConfig, collector: Collector, seed: int, start: NetworkPolicy | None
    ) -> None:
        self._config = config
        self._explorer = explorer = Explorer(config, collector, seed, start)
        self._rng, self._collector, pool = explorer.rng, collector, collector.pool
        if not pool.settings.suite.gymnasium:
            collector.steps_after_success = config.steps_after_success
        if config.foothold_chance and pool.rows() is not None:
            collector.footholds = Footholds(pool, config.foothold_steps)
        sizes = explorer.encoder.size, explorer.action_size, explorer.num_tasks
        self.learned = initial_state(config, *sizes, self._rng)
        if start := explorer.start:
            self.learned.params.update(actor=dense_params(start.layers), log_std=start.log_std)

    def policy(self) -> NetworkPolicy:
        params = self.learned.params
        layers, log_std = dense_layers(params["actor"]), np.array(params["log_std"])
        return self._explorer.policy(layers, log_std, self._config.squash)

    def iterate(self, done: float) -> dict[str, float]:
        config = self._config
        params, ceiling = self.learned.params, np.float32(config.highest_log_std_at(done))
        params["log_std"] = np.minimum(np.asarray(params["log_std"]), ceiling)
        self._collector.action_repeat = config.repeat_at(done)
        rollout, shoved = self._explore()
        if shoved.all():  # only in a tiny rollout
            return {}
        batch, minibatches = self._encode(rollout, shoved), self._minibatches(shoved)
        self.learned, metrics = update(config, self.learned, batch, minibatches, self._pace(done))
        self._explorer.adapt(rollout)
        return {name: float(value) for name, value in jax.device_get(metrics).items()}

    def state(self) -> Tree:
        learned = to_state_dict(jax.device_get(self.learned))
        state = {"learned": learned, "explorer": self._explorer.state()}
        footholds = self._collector.footholds
        return state | ({"footholds": footholds.state()} if footholds else {})

    def restore(self, state: Tree) -> None:
        self.learned = from_state_dict(self.learned, state["learned"])
        self._explorer.restore(state["explorer"])
        if self._collector.footholds and "footholds" in state:
            self._collector.footholds.restore(state["footholds"])

    def _pace(self, done: float) -> Pace:
        config, share = self._config, 1.0
        if self._explorer.start:
            share = config.actor_rate_share * (done >= config.critic_warmup)
        rate = config.learning_rate_at(done)
        pace = share * rate, rate, config.cloning_at(done), config.repeat_at(done)
        return Pace(*map(np.float32, pace))

    def _explore(self) -> tuple[Rollout, NDArray[np.bool_]]:
        config, collector, explorer = self._config, self._collector, self._explorer
        policy, footholds = self.policy(), collector.footholds

        def act(obs: Floats, task_ids: Ints) -> Singles:
            return policy.noisy(obs, task_ids, self._rng)

        if footholds:
            assert config.foothold_chance
            footholds.plan(config.foothold_chance * (1.0 - collector.success_rates()))
        if collector.cluster:
            shoving = explorer.shoves, explorer.shove_chances()
            found = remote.collect(collector.cluster, collector, *shoving, policy, config.decisions)
        else:
            found = explorer.explore(act, config.decisions, policy.squash)
        if footholds:
            footholds.settle()
        return found

    def _minibatches(self, shoved: NDArray[np.bool_]) -> NDArray[np.int32]:
        """Shuffled indices of the policy's own steps, repeated to keep the compiled shape."""
        config = self._config
        assert config.num_epochs
        own = np.flatnonzero(~shoved)
        count = config.num_epochs * config.num_gradient_steps
        size = shoved.size // config.num_gradient_steps
        passes = [self._rng.permutation(own) for _ in range(config.num_epochs + 1)]
        return np.resize(np.concatenate(passes), (count, size)).astype(np.int32)

    def _encode(self, rollout: Rollout, shoved: NDArray[np.bool_]) -> Batch:
        inputs = self._explorer.encoder(rollout.obs, rollout.task_ids)
        return Batch(
            inputs=inputs,
            next_inputs=self._explorer.encoder(rollout.next_obs, rollout.task_ids),
            task_ids=rollout.task_ids.astype(np.int32),
            actions=rollout.actions,
            rewards=rollout.rewards.astype(np.float32),
            terminated=rollout.terminated,
            truncated=rollout.truncated,
            shoved=shoved,
            anchors=self._explorer.anchors(inputs, rollout.task_ids),
        )
