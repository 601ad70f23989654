"""Learning from stored rewards, on toys whose best policies are known."""

from dataclasses import dataclass, replace
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import toys

import handiwork
from handiwork import InputError
from handiwork.algos.offline.iql import expectile_loss
from handiwork.learn import sac
from handiwork.learn.actor_critic import Batch
from handiwork.learn.stored_transitions import StoredTransitions
from handiwork.learners import AlgoConfig, Demos, Learner
from handiwork.sim.pool import Pool

SMALL = {"hidden_sizes": (32, 32), "batch_size": 64, "gamma": 0.5, "learning_rate": 3e-3}


@pytest.fixture(scope="module")
def wandering(tmp_path_factory):
    """Random actions on a line, whose mean is to stand still. The best go to -1."""
    rng, file = np.random.default_rng(0), tmp_path_factory.mktemp("line") / "line.npz"
    np.savez(file, **toys.demonstrations("Line-v0", lambda obs: rng.uniform(-1, 1, 1), 150))
    return handiwork.load_demos(file)


def train(folder, config, **settings):
    return toys.train(folder, config, **{"task": "Line-v0", "threads": 1} | settings)


@pytest.mark.parametrize("kind", [handiwork.IQLConfig, handiwork.TD3BCConfig])
def test_it_beats_its_data_and_never_steps_the_simulator(kind, wandering, tmp_path, monkeypatch):
    monkeypatch.setattr(Pool, "step", None)
    run = train(tmp_path, kind(demos=wandering, **SMALL), steps=80_000)
    assert run.policy.taught and run.env_steps == 83_200
    left, right = run.policy.act([[-2.0], [1.0]])[:, 0]
    assert left > 0.4 and right < -0.4


def test_sac_goes_on_from_an_offline_run_with_half_of_each_batch_stored(
    wandering, tmp_path, monkeypatch
):
    marked = [
        replace(episode, actions=np.full_like(episode.actions, 0.25)) for episode in wandering
    ]
    offline = train(tmp_path / "a", handiwork.IQLConfig(demos=wandering, **SMALL), steps=1)
    seen, learn = [], sac.SAC.learn
    monkeypatch.setattr(sac.SAC, "learn", lambda s, b, r: seen.append(b) or learn(s, b, r))
    config = handiwork.SACConfig(demos=marked, **SMALL)
    run = train(tmp_path / "b", config, steps=300, model_path=offline.policy)
    assert all(
        (batch.actions == 0.25).mean(axis=(1, 2)).tolist() == [0.5] * len(batch.actions)
        for batch in seen
    )
    assert seen and run.policy.taught
    assert (
        train(tmp_path / "b", replace(config, demos=marked), steps=500, resume=True).env_steps
        >= 500
    )


def test_an_ensembles_target_is_the_lower_of_the_two_drawn():
    recipe = sac.Recipe(
        widths=(2,),
        initialisation="orthogonal",
        critic_layer_norm=True,
        num_critics=4,
        tau=0.1,
        actor_every=1,
        initial_temperature=1e-12,
        target_entropy=0.0,
        ensemble=True,
    )
    state = sac.initial_state(recipe, 1, 1, 1, np.random.default_rng(0))
    for value, critic in zip((1, 7, 3, 5), state.targets, strict=True):
        critic["params"]["layer_1"]["kernel"][:], critic["params"]["layer_1"]["bias"][:] = 0, value
    zeros = np.zeros((1, 1), "f4")
    batch = Batch(
        zeros, np.zeros(1, int), zeros, 1.0, 0.5, zeros, zeros, zeros, subset=jnp.array([3, 1])
    )
    assert sac.critic_targets(recipe, state, batch) == pytest.approx(1 + 0.5 * 5)


def test_the_expectile_of_two_values_lies_that_far_between_them():
    slope = jax.grad(lambda value: expectile_loss(jnp.array([0.0, 10.0]) - value, 0.8))
    assert slope(8.0) == pytest.approx(0, abs=1e-5) and slope(7.0) < 0


@pytest.mark.parametrize(
    ("reward", "terminated", "wanted"),
    [
        ("dense", False, {(0, 2.0, 0.25, 2), (1, 4.0, 0.25, 3), (2, 4.0, 0.5, 3)}),
        ("dense", True, {(0, 2.0, 0.25, 2), (1, 4.0, 0.0, 3), (2, 4.0, 0.0, 3)}),
        ("success", False, {(0, 0.5, 0.0, 2), (1, 1.0, 0.0, 2)}),
    ],
)
def test_hand_worked_transitions(reward, terminated, wanted):
    episode = handiwork.Demonstration(
        task="Line-v0",
        observations=np.arange(4.0)[:, None],
        actions=np.zeros((3, 1)),
        rewards=np.array([1.0, 2.0, 4.0]),
        successes=np.array([False, True, True]),
        terminated=terminated,
    )
    stored = StoredTransitions([episode], handiwork.make("Line-v0", threads=1), reward, 2, 0.5)
    drawn = stored.sample(np.zeros(99, int), np.random.default_rng(0))
    assert (
        set(zip(drawn.obs[:, 0], drawn.rewards, drawn.discounts, drawn.next_obs[:, 0], strict=True))
        == wanted
    )


@pytest.mark.parametrize("kind", [handiwork.IQLConfig, handiwork.TD3BCConfig, handiwork.SACConfig])
def test_data_with_no_rewards_is_refused(kind, tmp_path):
    arrays = toys.demonstrations("Line-v0", np.sign, 2)
    del arrays["rewards"]
    np.savez(tmp_path / "bare.npz", **arrays)
    with pytest.raises(InputError, match=r"no rewards.* bc or hype"):
        train(tmp_path / "run", kind(demos=tmp_path / "bare.npz"))
    assert not (tmp_path / "run").exists()


@dataclass(frozen=True, kw_only=True)
class Counting(AlgoConfig):
    name: ClassVar[str] = "counting"
    demos: Demos = None
    counts: bool = True

    def defaults(self, suite, start):
        return {"envs_per_task": 1}

    def default_steps(self, suite):
        return 400

    def learner(self, collector, seed, start):
        episodes, counts = handiwork.load_demos(self.demos), self.counts

        class Own(Learner):
            def iterate(self, progress):
                if counts:
                    collector.count(len(episodes))
                return {"episodes": len(episodes)}

            def policy(self):
                return handiwork.load("zoo:mt10").for_tasks(("reach-v3",))

            def state(self):
                return {}

        return Own()


def test_an_outside_learner_can_be_offline(demos_dir, tmp_path):
    episodes = handiwork.load_demos(demos_dir)[:4]
    run = toys.train(tmp_path / "a", Counting(demos=episodes), task="reach", steps=10)
    assert run.metrics["env_steps"].tolist() == [4, 8, 12]
    with pytest.raises(InputError, match=r"collector\.count"):
        toys.train(tmp_path / "b", Counting(demos=episodes, counts=False), task="reach")
