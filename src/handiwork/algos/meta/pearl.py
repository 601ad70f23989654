"""PEARL (Rakelly et al., arXiv 1903.08254), on our SAC.

Each environment has its own replay buffer. Unlike the paper's, the
posterior includes the unit prior, and SAC has no value network.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from handiwork.algos.meta.config import PEARLConfig
from handiwork.algos.meta.inputs import ACTION_DIM, Transition, is_full_reward
from handiwork.algos.meta.learner import MOVE_STEPS, MetaLearner, numbers
from handiwork.algos.meta.networks import LatentNetwork, posterior
from handiwork.files import Arrays
from handiwork.learn import actor_critic, sac
from handiwork.learn.collector import Collector
from handiwork.learn.exploration import RandomMoves
from handiwork.learn.networks import dense_layers
from handiwork.learn.optimisers import descend, fresh_adam
from handiwork.learn.sac import Recipe
from handiwork.learn.stored import stored_as
from handiwork.policy.encoder import Float32s
from handiwork.policy.layers import Layers, initial_weights, shapes_of
from handiwork.sim.pool import Ints

_DECODER = "decoder"  # whose weights are kept beside the encoder's, and left out of the policy
_DECISIONS_PER_ROUND = 10
_TRANSITIONS_PER_CALL = 16_384


@stored_as("sac encoder adam")
class State(NamedTuple):
    sac: sac.State
    encoder: Any
    adam: Any


class Batch(NamedTuple):
    context: Any  # (goals, context batch, size)
    noise: Any  # (goals, latent)
    plain: actor_critic.Batch  # goal after goal, with no latent in its inputs
    rewards: Any  # of those transitions, as context holds them


def _with_latents(batch: actor_critic.Batch, latents: jax.Array) -> actor_critic.Batch:
    each = jnp.repeat(latents, len(batch.inputs) // len(latents), axis=0)
    return batch._replace(
        inputs=jnp.hstack([batch.inputs, each]), next_inputs=jnp.hstack([batch.next_inputs, each])
    )


def _decoded(net: Layers, network: LatentNetwork, inputs: Any) -> Any:
    """The reward and any trend that the decoder expects, from next observations and latents."""
    features = net.perceptron(_DECODER, inputs, network.context_widths)
    return net.dense(f"{_DECODER}/last", features, 1 + network.trends)


@partial(jax.jit, static_argnums=(0, 1, 2))
def update(
    recipe: Recipe,
    network: LatentNetwork,
    config: PEARLConfig,
    state: State,
    batches: Batch,
    rate: Any,
) -> tuple[State, actor_critic.Metrics]:
    """Take a gradient step on each batch. The actor's loss never reaches the encoder."""

    def critic_loss(params: Any, old: sac.State, batch: Batch) -> tuple[jax.Array, Any]:
        critics, encoder = params
        mean, std = posterior(network.evidence(Layers(jnp, encoder), batch.context))
        joined = _with_latents(batch.plain, mean + std * batch.noise)
        fixed = jax.lax.stop_gradient(joined)
        error, metrics = actor_critic.critic_loss(
            recipe, critics, joined, sac.critic_targets(recipe, old, fixed)
        )
        kl = (0.5 * (mean**2 + std**2 - 1) - jnp.log(std)).sum(axis=1).mean()
        if config.reward_weight:
            expected = _decoded(Layers(jnp, encoder), network, joined.next_inputs)
            metrics["losses/reward_error"] = ((expected - batch.rewards) ** 2).mean()
            error += config.reward_weight * metrics["losses/reward_error"]
        return error + config.kl_weight * kl, (fixed, metrics | {"losses/belief_kl": kl})

    def step(state: State, batch: Batch) -> tuple[State, actor_critic.Metrics]:
        old = state.sac
        gradient = jax.grad(critic_loss, has_aux=True)
        grads, (joined, metrics) = gradient((old.critics, state.encoder), old, batch)
        critics, critic_adam = descend(old.critics, old.critic_adam, grads[0], rate)
        encoder, adam = descend(state.encoder, state.adam, grads[1], rate)
        gradient = jax.grad(partial(sac.acting_loss, recipe), has_aux=True)
        grads, more = gradient(old.acting, old.critics, joined, actor_critic.Schedule(rate, rate))
        acting, acting_adam = descend(old.acting, old.acting_adam, grads, rate)
        targets = optax.incremental_update(critics, old.targets, recipe.tau)
        new = sac.State(acting, critics, targets, acting_adam, critic_adam, old.updates + 1)
        return State(new, encoder, adam), metrics | more

    state, metrics = jax.lax.scan(step, state, batches)
    return state, jax.tree.map(jnp.mean, metrics)


class PEARL(MetaLearner):
    method = "pearl"

    def __init__(self, config: PEARLConfig, collector: Collector, seed: int) -> None:
        super().__init__(config, collector, seed)
        assert config.latent_size
        self._config, size, latent = config, self._preprocessor.encoder.size, config.latent_size
        self._recipe = Recipe(
            widths=config.widths,
            initialisation=config.initialisation,
            critic_layer_norm=config.critic_layer_norm,
            num_critics=2,
            tau=config.tau,
            actor_every=1,
            initial_temperature=config.initial_temperature,
            target_entropy=config.target_entropy,
        )
        self.network = LatentNetwork(
            size, config.widths, config.context_sizes, latent, config.reward_trends
        )
        shapes = self.network.encoder_shapes()
        if config.reward_weight:
            blank = np.zeros((1, size + latent))
            shapes |= shapes_of(lambda net: _decoded(net, self.network, blank))
        encoder = initial_weights(shapes, self._rng, gain=1.0)
        inner = sac.initial_state(self._recipe, size + latent, ACTION_DIM, 1, self._rng)
        self.train_state = State(inner, encoder, fresh_adam(encoder))
        replay = config.buffer_decisions, self._trials.count
        self.buffers = {
            "inputs": np.zeros((*replay, size), np.float32),
            "outcomes": np.zeros((*replay, self.network.context_size), np.float32),  # as context
            "rewards": np.zeros(replay, np.float32),
            "latents": np.zeros((self._trials.count, latent), np.float32),
            "decisions": np.zeros((), np.int64),
        }
        self._moves = RandomMoves(self._trials.count, MOVE_STEPS, self._rng)
        if config.shove_chance:
            self.buffers |= self._moves.state() | {"solved": np.zeros(self._trials.count, bool)}
        self._trials.assign_goals()

    def weights(self) -> Arrays:
        learned = self.train_state.encoder.items()
        weights = {name: np.array(a) for name, a in learned if not name.startswith(_DECODER)}
        *hidden, last = dense_layers(self.train_state.sac.acting["actor"])
        layers = {f"actor/layer{index}": layer for index, layer in enumerate(hidden)}
        for name, (kernel, bias) in (layers | {"actor/out": last}).items():
            weights |= {f"{name}/kernel": kernel, f"{name}/bias": bias}
        return weights

    def iterate(self, progress: float) -> dict[str, float]:
        config, net = self._config, Layers(np, self.weights())
        for _ in range(_DECISIONS_PER_ROUND):
            self._decide(net)
        steps = _DECISIONS_PER_ROUND * config.action_repeat * self._trials.count
        wanted = max(round(steps / config.steps_per_update), 1)
        each = config.goals_per_update * (config.batch_per_goal + config.context_batch)
        calls = -(-wanted // max(_TRANSITIONS_PER_CALL // each, 1))
        fixed = self._recipe, self.network, config
        for _ in range(calls):
            batches, rate = self._batches(wanted // calls), config.learning_rate_at(progress)
            jax.block_until_ready(self.train_state)
            self.train_state, metrics = update(*fixed, self.train_state, batches, np.float32(rate))
        return numbers(metrics)

    def _decide(self, net: Layers) -> None:
        """A trial's first episode samples a latent from the prior; later ones, the posterior."""
        config, buffers, rng = self._config, self.buffers, self._rng
        now, episode = int(buffers["decisions"]), config.episode_decisions
        if config.new_goals and now % config.trial_decisions == 0:
            self._trials.begin()
        if now % episode == 0:
            known = min(now % config.trial_decisions, config.buffer_decisions)
            context = buffers["outcomes"].take(np.arange(now - known, now), axis=0, mode="wrap")
            mean, std = posterior(self.network.evidence(net, context.swapaxes(0, 1)))
            buffers["latents"][:] = mean + std * rng.standard_normal(mean.shape)
        inputs = self._preprocessor.inputs(self._trials.obs)
        means, log_std = self.network.actor(net, inputs, buffers["latents"])
        noise = np.exp(log_std.clip(*sac.LOG_STD_RANGE)) * rng.standard_normal(means.shape, "f4")
        step, at = self._step(np.tanh(means + noise)), now % config.buffer_decisions
        buffers["inputs"][at] = inputs
        buffers["rewards"][at] = self._preprocessor.mean_reward(step.rewards)
        buffers["outcomes"][at] = self._preprocessor.context(step, config.reward_trends)
        buffers["decisions"] += 1

    def _step(self, actions: Float32s) -> Transition:
        config, buffers = self._config, self.buffers
        if not config.shove_chance:
            return self._trials.step(actions)
        buffers["solved"] &= buffers["decisions"] % config.trial_decisions > 0
        probabilities = ~buffers["solved"] * config.shove_chance
        step = self._trials.step(self._moves.apply(actions, probabilities, config.action_repeat))
        self._moves.take_history()
        buffers["solved"] |= is_full_reward(step.rewards).any(axis=1)
        return step

    def _times(self, count: int) -> tuple[Ints, Ints]:
        """The decisions that make each batch's context, and those for SAC."""
        config, rng, now = self._config, self._rng, int(self.buffers["decisions"])
        oldest, trial = max(now - config.buffer_decisions, 0), config.trial_decisions
        shape, episode = (count, config.goals_per_update), config.episode_decisions
        for_context, for_sac = (*shape, config.context_batch), (*shape, config.batch_per_goal)
        if not config.new_goals:
            recent = rng.integers(max(now - trial, oldest), now, for_context)
            return recent, rng.integers(oldest, now, for_sac)
        # Only a trial's transitions are known to share a goal. SAC gets one episode's, and context
        # comes from any others: a latent that knew how the episode went would excuse a failure.
        chosen = rng.integers(oldest, now, (*shape, 1))
        (first, end), (low, high) = (
            np.clip([chosen // span * span, chosen // span * span + span], oldest, now)
            for span in (trial, episode)
        )
        gap = (high - low) * (high - low < end - first)
        context = rng.integers(first, end - gap, for_context)
        return context + gap * (context >= low), rng.integers(low, high, for_sac)

    def _batches(self, count: int) -> Batch:
        config, buffers, rng = self._config, self.buffers, self._rng
        goals = config.goals_per_update
        envs = rng.integers(self._trials.count, size=(count, goals, 1))

        recent, drawn = ((times % config.buffer_decisions, envs) for times in self._times(count))
        inputs, outcomes, rewards = (
            buffers[name][drawn].reshape(count, goals * config.batch_per_goal, -1)
            for name in ("inputs", "outcomes", "rewards")
        )
        gamma, rewards = config.gamma**config.action_repeat, rewards[..., 0]
        noise, next_noise = rng.standard_normal((2, *rewards.shape, ACTION_DIM), np.float32)
        size = self.network.num_features
        plain = actor_critic.Batch(
            inputs=inputs,
            task_ids=np.zeros(rewards.shape, np.int32),
            actions=outcomes[..., size : size + ACTION_DIM],
            rewards=10.0 * (1.0 - gamma) * rewards,
            discounts=np.full(rewards.shape, gamma, np.float32),
            next_inputs=outcomes[..., :size],
            noise=noise,
            next_noise=next_noise,
        )
        latent_noise = rng.standard_normal((count, goals, self.network.latent_size), np.float32)
        return Batch(
            buffers["outcomes"][recent],
            latent_noise,
            plain,
            outcomes[..., size + ACTION_DIM :][..., :2],
        )
