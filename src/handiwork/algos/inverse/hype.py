"""HyPE: a policy and a discriminator train in turn, and the policy also replays expert data.

Without that data this is moment matching, and with resets to expert states it is FILTER. Nothing
here reads a true reward or a success: `_collect` drops them.
"""

from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

from handiwork.algos.inverse.averaging import averaged
from handiwork.algos.inverse.cloning import clone
from handiwork.algos.inverse.config import InverseConfig
from handiwork.algos.inverse.discriminator import Discriminator
from handiwork.algos.inverse.expert import Expert, ExpertResets, draw_rows
from handiwork.algos.inverse.inner import Batches, InnerLearner
from handiwork.algos.inverse.inner_agents import BUILT_IN
from handiwork.algos.inverse.schedules import share_at
from handiwork.errors import InputError
from handiwork.files import Tree
from handiwork.learn.actor_critic import equal_calls
from handiwork.learn.algorithm import Learner
from handiwork.learn.collector import Act, Collector, Rollout
from handiwork.learn.optimisers import fresh_adam
from handiwork.learn.replay import Replay, Transitions
from handiwork.learn.stored import from_stored, to_stored
from handiwork.policy.encoder import Encoder, Float32s
from handiwork.policy.network import Layers, NetworkPolicy
from handiwork.policy.reward import REWARD_FILE, LearnedReward
from handiwork.sim.actions import scale_actions
from handiwork.sim.pool import Floats, Ints

_CLONING_CALLS = 100  # in an iteration


def joined_batches(*groups: Transitions) -> Transitions:
    """Join parts of the same batches, each of shape (updates, batch, ...)."""
    return Transitions(*(np.concatenate(parts, axis=1) for parts in zip(*groups, strict=True)))


class HyPE(Learner):
    def __init__(self, config: InverseConfig, collector: Collector, seed: int) -> None:
        assert config.inputs and config.inner
        self._config, self._collector, self._pool = config, collector, collector.pool
        self._rng = rng = np.random.default_rng([seed, 1])
        expert = config.expert(self._pool)
        self._tasks = tasks = len(self._pool.tasks)
        self._warm_up = first = self._without_rewards(collector.warm_up(rng))
        self._replay = Replay(config.buffer_size, tasks, 1, 1.0, first)
        seen = np.vstack([expert.steps.obs, *first.obs])
        self._encoder = replace(Encoder.fit(config.inputs, seen, tasks), count=0)
        if config.hide_places and config.inputs == "offsets":
            self._encoder = self._encoder.without_places()
        inputs, actions = self._encoder.size, self._pool.sizes[1]
        self._discriminator = Discriminator(config, inputs + actions, rng)
        kind = config.own_inner_learner() or BUILT_IN[config.inner.strip().lower()]
        self._inner: InnerLearner = kind(config, inputs, actions, rng)
        self._use_demonstrations(expert)  # after the warm-up, whose episodes start as usual
        self._average = self._inner.actor()
        self._cloning_adam = fresh_adam(self._average)
        # Cloning updates, other updates, those since the last round, and steps outside the budget.
        self._counts = dict.fromkeys(("cloned", "updates", "since_round", "extra_steps"), 0)

    def _use_demonstrations(self, expert: Expert) -> None:
        self._expert = expert
        assert self._config.ending_cost is not None
        self._ending_cost = self._config.ending_cost * expert.steps.discounts.min()
        probability = self._config.reset_chance
        self._wrappers = [ExpertResets(expert, probability, self._rng)] if probability else []

    def iterate(self, progress: float) -> dict[str, float]:
        config, counts = self._config, self._counts
        assert config.bc_init_steps is not None
        metrics = self._add_experience(progress)
        if counts["cloned"] < config.bc_init_steps:
            metrics |= self._clone(config.bc_init_steps - counts["cloned"])
        elif self._started:
            for updates in equal_calls(config.rollout_updates, config.batch):
                metrics |= self._improve(updates, progress)
        metrics["charts/real_steps"] = self._collector.env_steps + counts["extra_steps"]
        if self._expert.mean_return:  # for the report's line
            metrics["charts/expert_return"] = self._expert.mean_return
        return metrics

    def policy(self) -> NetworkPolicy:
        layers = self._average if self._config.averaging else self._inner.actor()
        encoder, (layers,) = self._padded([layers])
        pool, log_std = self._pool, np.full((self._tasks, self._pool.sizes[1]), -2.0, np.float32)
        return NetworkPolicy(
            pool.tasks, encoder, layers, log_std, pool.action_bounds, True, pool.hides_goal, True
        )

    def save_extras(self, run_dir: Path) -> None:
        encoder, networks = self._padded(self._discriminator.networks())
        bounds, clip = self._pool.action_bounds, self._config.cost_clip
        cost, std = self._discriminator.mean_and_std.tolist()
        reward = LearnedReward(self._pool.tasks, encoder, networks, bounds, clip, -cost, std)
        reward.save(run_dir / REWARD_FILE)

    def state(self) -> Tree:
        return {
            "demos": self._expert.digest,
            "random": dict(self._rng.bit_generator.state),
            "counts": self._counts,
            "encoder": {"mean": self._encoder.mean, "std": self._encoder.std},
            "replay": self._replay.state(),
            "discriminator": self._discriminator.state(),
            "inner": self._inner.state(),
            "actor": to_stored((self._average, self._cloning_adam)),
        }

    def restore(self, state: Tree) -> None:
        if state["demos"] != self._expert.digest:  # perhaps it began with the failed ones too
            self._use_demonstrations(replace(self._config, keep_failed=True).expert(self._pool))
        if state["demos"] != self._expert.digest:
            raise InputError(
                f"cannot resume: {self._config.demos} does not hold the episodes that this run "
                "began with"
            )
        self._rng.bit_generator.state, self._counts = state["random"], state["counts"]
        encoder = state["encoder"]
        self._encoder = replace(self._encoder, mean=encoder["mean"], std=encoder["std"])
        self._replay.restore(state["replay"])
        self._discriminator.restore(state["discriminator"])
        self._inner.restore(state["inner"])
        like = self._average, self._cloning_adam
        self._average, self._cloning_adam = from_stored(like, state["actor"])

    @property
    def _started(self) -> bool:
        return self._collector.env_steps >= self._config.learning_starts

    def _add_experience(self, progress: float) -> dict[str, float]:
        self._collect(self._explore)
        return {}

    def _experience(self, task_ids: Ints) -> Transitions:
        """The part of a minibatch that is not the expert's."""
        return self._replay.sample(task_ids, self._rng)

    def _relabelled_pairs(self, task_ids: Ints) -> tuple[Float32s, Float32s]:
        """The policy's actions in expert states, which its own episodes reach only late."""
        inputs, _ = self._expert_pairs(task_ids)
        return inputs, self._probe(inputs)

    def _probe(self, inputs: Float32s) -> Float32s:
        actions = self._inner.act(np.concatenate(inputs)).reshape(*inputs.shape[:2], -1)
        if noise := self._config.probe_noise:
            actions = actions + noise * self._rng.standard_normal(actions.shape, np.float32)
        return actions.clip(-1.0, 1.0)

    def _collect(self, act: Act) -> Rollout:
        rollout = self._collector.collect(act, self._config.rollout_steps, wrappers=self._wrappers)
        rollout = self._without_rewards(rollout)
        self._replay.add(rollout)
        return rollout

    def _without_rewards(self, rollout: Rollout) -> Rollout:
        obs, next_obs = (a[..., : self._config.kept] for a in (rollout.obs, rollout.next_obs))
        return rollout._replace(obs=obs, next_obs=next_obs, rewards=np.zeros_like(rollout.rewards))

    def _inputs(self, obs: Floats, task_ids: Ints) -> Float32s:
        return self._encoder(obs[..., : self._config.kept], task_ids)

    def _explore(self, obs: Floats, task_ids: Ints) -> Float32s:
        return self._inner.act(self._inputs(obs, task_ids))

    def _task_ids(self, *shape: int) -> Ints:
        return self._rng.integers(self._tasks, size=shape)

    def _expert_pairs(self, task_ids: Ints) -> tuple[Float32s, Float32s]:
        steps = self._expert.sample(task_ids, self._rng)
        return self._encoder(steps.obs, task_ids), steps.actions

    def _clone(self, left: int) -> dict[str, float]:
        config, layers = self._config, self._inner.actor()
        assert config.bc_init_steps
        size = equal_calls(config.bc_init_steps, config.batch)[0]
        for _ in range(min(-(-left // size), _CLONING_CALLS)):
            pairs = self._expert_pairs(self._task_ids(size, config.batch))
            rate = np.float32(config.learning_rate)
            layers, self._cloning_adam, loss = clone(layers, self._cloning_adam, *pairs, rate)
            self._counts["cloned"] += size
        self._average = jax.device_get(layers)
        self._inner.take_actor(self._average)
        return {"losses/cloning_loss": float(loss)}

    def _improve(self, updates: int, progress: float) -> dict[str, float]:
        config, counts, metrics = self._config, self._counts, {}
        if counts["since_round"] >= config.discriminator_every:
            metrics = self._discriminator_round(progress)
            counts["since_round"] %= config.discriminator_every
        assert config.expert_share
        share = share_at(config.expert_share, counts["updates"])
        rate = config.rate_at(progress, counts["since_round"] + (updates - 1) / 2)
        metrics |= self._inner.update(self._batches(updates, share), rate)
        before = counts["updates"]
        counts["updates"] += updates
        counts["since_round"] += updates
        if config.averaging:
            self._average = averaged(self._average, self._inner.actor(), before, counts["updates"])
        return metrics | {"charts/expert_share": share}

    def _batches(self, updates: int, share: float) -> Batches:
        config, task_ids = self._config, self._task_ids(updates, self._config.batch)
        count = round(share * config.batch)
        expert = self._expert.sample(task_ids[:, :count], self._rng)
        steps = joined_batches(expert, self._experience(task_ids[:, count:]))
        inputs, gamma = self._encoder(steps.obs, task_ids), np.float32(config.gamma)
        if relabelled := round((config.relabel_share or 0.0) * count):
            steps.actions[:, :relabelled] = self._probe(inputs[:, :relabelled])
        rewards = self._discriminator.rewards(inputs, steps.actions)
        if config.absorbing:
            rewards = np.where(steps.discounts > 0, rewards, rewards / (1 - gamma))
        rewards = rewards - (1 - steps.discounts) * self._ending_cost
        cloning: Any = self._expert_pairs(task_ids) if config.bc_weight else (None, None)
        discounts, next_inputs = gamma * steps.discounts, self._encoder(steps.next_obs, task_ids)
        return Batches(inputs, steps.actions, rewards, discounts, next_inputs, *cloning)

    def _discriminator_round(self, progress: float) -> dict[str, float]:
        config = self._config
        assert config.discriminator_steps and config.probe_share is not None
        task_ids = self._task_ids(config.discriminator_steps, config.discriminator_batch_size)
        if config.discriminator_episodes:
            own = self._fresh_pairs(task_ids)
        else:
            steps = self._replay.sample_newest(task_ids, self._rng, config.discriminator_window)
            own = self._encoder(steps.obs, task_ids), steps.actions
        if count := round(config.probe_share * config.discriminator_batch_size):
            own[0][:, :count], own[1][:, :count] = self._relabelled_pairs(task_ids[:, :count])
        expert = self._expert_pairs(task_ids)
        if config.hold_endings:
            horizon = self._pool.settings.max_episode_steps
            steps = self._expert.sample_padded(task_ids[:, count:], horizon, self._rng)
            expert[0][:, count:] = self._encoder(steps.obs, task_ids[:, count:])
            expert[1][:, count:] = steps.actions
        if config.restart_optimisers:
            self._inner.restart_optimisers()
        return self._discriminator.round(np.dstack(expert), np.dstack(own), progress)

    def _fresh_pairs(self, task_ids: Ints) -> tuple[Float32s, Float32s]:
        """Play whole episodes on a pool of their own, and draw a step for each of ``task_ids``."""
        seed, history = int(self._rng.integers(2**31)), []
        with closing(self._pool.sibling(self._config.discriminator_episodes, seed)) as pool:
            obs, running = pool.reset()[0], np.ones(pool.num_envs, bool)
            while running.any():
                actions = self._explore(obs, pool.task_ids)
                history.append((pool.task_ids[running], obs[running], actions[running]))
                obs, _, ends, timeouts, _ = pool.step(scale_actions(actions, pool.action_bounds))
                running &= ~(ends | timeouts)
        owners, obs, actions = map(np.concatenate, zip(*history, strict=True))
        self._counts["extra_steps"] += len(owners)
        order = np.argsort(owners, kind="stable")
        rows = order[draw_rows(owners[order], task_ids, self._rng)]
        return self._inputs(obs[rows], task_ids), actions[rows]

    def _padded(self, networks: list[Layers]) -> tuple[Encoder, list[Layers]]:
        """The normaliser and networks for full observations, ignoring values past ``observed``."""
        encoder, used = self._encoder, len(self._encoder.mean)
        if not (rest := self._pool.sizes[0] - (self._config.observed or self._pool.sizes[0])):
            return encoder, networks
        mean, std = np.pad(encoder.mean, (0, rest)), np.pad(encoder.std, (0, rest), "maximum")
        return replace(encoder, mean=mean, std=std), [
            [(np.insert(kernel, [used] * rest, 0.0, axis=0), bias), *others]
            for (kernel, bias), *others in networks
        ]
