"""Training RL², MAML and PEARL."""

import json
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest
import toys
from gymnasium.spaces import Box
from tiny import META

import handiwork
from handiwork import InputError, MAMLConfig, PEARLConfig, RL2Config
from handiwork.algos.meta import maml, reward_summaries, rl2
from handiwork.algos.meta.inputs import Preprocessor, Transition
from handiwork.algos.meta.networks import GaussianNetwork, Samples, posterior
from handiwork.cli import main
from handiwork.files import load_arrays, save_arrays
from handiwork.learn.algorithm import Cadence
from handiwork.learn.collector import Collector
from handiwork.policy.encoder import Encoder
from handiwork.run import config_files
from handiwork.sim.pool import Pool
from handiwork.sim.spec import PoolSpec, View
from handiwork.sim.suites import HELD_OUT, Suite, find_suite

SAMPLES = Path(__file__).parents[1] / "samples" / "policy-format-5"
QUIET = ["--no-tensorboard", "--no-score"]


class Lever(Pool):
    """Nothing is observed. An even goal pays for pushing left, and an odd one for pushing right.

    Of the full reward, a policy that cannot adapt earns half, and one that has adapted earns all.
    """

    def __init__(self, envs):
        suite = Suite("toy", ("lever",), hides_goal=True)
        spaces = Box(-np.inf, np.inf, (39,)), Box(-1.0, 1.0, (4,))
        super().__init__(PoolSpec(suite, "toy", envs, 0, 2, 4, "v2"), 0, View(), 1, spaces)

    def _start(self, envs):
        return np.zeros((len(envs), 39))

    def _advance(self, actions):
        outcomes = np.zeros((self.num_envs, 7))
        outcomes[:, 0] = lever(actions[:, 0], self._goals)
        return np.zeros((self.num_envs, 39)), outcomes


def lever(push, goal):
    return 5.0 + 5.0 * push * (2 * goal - 1)


def share_of_reward(policy, episodes):
    """Of a first action after that many adaptation episodes, over both goals."""
    obs, paid = np.zeros(39), []
    for seed in range(8):
        agent, goal = policy.begin_trial(seed), seed % 2
        for step in range(4 * episodes):
            action = agent.act(obs, explore=True)
            agent.feed(obs, action, lever(action[0], goal), obs, step % 4 == 3)
        paid.append(lever(agent.act(obs)[0], goal) / 10)
    return np.mean(paid)


_TOY = {"episode_steps": 4, "action_repeat": 1, "inputs": "raw", "reward": "dense", "gamma": 0.3}
_TOY |= {"hidden_sizes": (32,), "meta_batch": 16}


@pytest.mark.parametrize(
    ("config", "iterations", "best"),
    [
        (RL2Config(**_TOY, memory="gru", cells=8, learning_rate=5e-3, trial_returns=True), 80, 1.0),
        (RL2Config(**_TOY, memory="none"), 10, 0.5),
        (MAMLConfig(**_TOY, learning_rate=3e-3), 20, 1.0),
        (MAMLConfig(**_TOY, outer_step="trpo", inner_baseline="state", trial_episodes=10), 40, 1.0),
        (PEARLConfig(**_TOY, steps_per_update=4, goals_per_update=4, learning_rate=3e-3), 45, 1.0),
    ],
    ids=["rl2", "no memory", "maml", "maml by trpo", "pearl"],
)
def test_adapting_finds_the_known_optimum(config, iterations, best):
    learner, _ = toys.learn(config, Lever(16 * config.envs_per_trial), iterations)
    assert share_of_reward(learner.policy(), 0) == pytest.approx(0.5)
    assert share_of_reward(learner.policy(), 10) == pytest.approx(best, abs=0.1)


def _trials(network, weights, rng, shape=(2, 6)):
    inputs, actions = rng.standard_normal((*shape, 3)), rng.standard_normal((*shape, 4))
    log_probs = network.log_probs(np, weights, inputs, actions)
    return Samples(inputs, actions, rng.standard_normal(shape), log_probs)


@pytest.fixture
def problem():
    rng, network = np.random.default_rng(0), GaussianNetwork(3, (5, 4), 0.2, 0.9)
    weights = {name: 0.3 * rng.standard_normal(shape) for name, shape in network.shapes().items()}
    with jax.enable_x64():
        yield network, weights, _trials(network, weights, rng), _trials(network, weights, rng)


def test_the_inner_step_is_the_policy_gradient(problem):
    network, weights, before, _ = problem
    own = Samples(*(array[0] for array in before))
    grads = jax.grad(lambda w: (network.log_probs(jax.numpy, w, *own[:2]) * own.advantages).mean())
    adapted = network.adapted(np, weights, own)
    for name, grad in jax.jit(grads)(weights).items():
        np.testing.assert_allclose(adapted[name], weights[name] + 0.2 * grad, atol=1e-12)


def test_the_outer_gradient_agrees_with_finite_differences(problem):
    network, weights, before, after = problem
    gain = jax.jit(lambda w: maml.objective(network, w, before, after))
    grads, rng = jax.jit(jax.grad(gain))(weights), np.random.default_rng(1)
    for name, array in weights.items():
        way = 1e-6 * rng.standard_normal(array.shape)
        rise = gain(weights | {name: array + way}) - gain(weights | {name: array - way})
        assert float((grads[name] * way).sum()) == pytest.approx(float(rise) / 2, rel=1e-5)


def test_an_outer_step_gains_within_its_kl_limit(problem):
    network, weights, before, after = problem
    moved, metrics = maml.update(MAMLConfig(), network, weights, before, after, 0.01)
    assert 0.002 < metrics["losses/approx_kl"] <= 0.01
    gain = jax.jit(lambda w: maml.objective(network, w, before, after))
    assert gain(moved) > gain(weights)


def test_the_posterior_is_a_product_of_gaussians():
    # N(0, 1) N(2, 1) N(4, 1/2): precisions 1 + 1 + 2, and a mean of (2 + 8) / 4.
    mean, std = posterior(np.array([[1.0 + 2.0], [2.0 + 8.0]]))
    assert (mean.item(), std.item()) == (2.5, 0.5)


def test_reward_summaries_point_up_the_reward_and_back_to_its_peak():
    sums, rng, obs = reward_summaries.zeros(1), np.random.default_rng(0), np.zeros((1, 39))
    for _ in range(30):
        obs[0, :3] = rng.uniform(-0.1, 0.1, 3)
        reward_summaries.update(sums, obs, np.exp(5.0 * obs[:, 1]) - 0.01)
    np.testing.assert_allclose(reward_summaries.gradients(sums)[0], 0.1 * np.eye(7)[1], atol=0.002)
    obs[0, :3] = 0.0, 0.0, 0.5
    reward_summaries.update(sums, obs, np.array([10.0]))
    reward_summaries.end_episodes(sums, np.array([True]))
    features = reward_summaries.features(sums, np.zeros((1, 39)))[0]
    assert not features[:7].any()
    np.testing.assert_allclose(features[7:10], (0.0, 0.0, 1.5), atol=0.01)


def _learner(config, task="ML1:reach"):
    config = config.resolved(suite := find_suite(task))
    pool = handiwork.make(suite, config.envs_per_task, max_episode_steps=6, num_goals=5, seed=0)
    return config.learner(Collector(pool), 0, None), pool


def test_rl2_remembers_across_episodes_and_forgets_between_trials(monkeypatch):
    learner, _ = _learner(replace(META["rl2"], chunk_decisions=12, rollout_chunks=1))
    actor = learner.train_state.params["actor"]
    actor["out/kernel"] += 1.0
    batches = []
    monkeypatch.setattr(rl2, "update", lambda c, n, s, batch, *_: (s, batches.append(batch) or {}))
    learner.iterate(0.0)
    (batch,) = batches
    blank = ~batch.hidden.any(axis=2)
    assert blank[0].all() and np.array_equal(blank[1:], batch.forgets[:-1])
    assert batch.forgets.sum(axis=0).tolist() == [2, 2]  # in four episodes each
    means = rl2.replayed(learner.network, actor, batch)
    replayed = rl2.log_densities(np, np.array(means), actor["log_std"], batch.actions)
    np.testing.assert_allclose(replayed, batch.log_probs, atol=1e-3)


@pytest.mark.parametrize(("method", "steps"), [("rl2", 12), ("maml", 12), ("pearl", 12)])
def test_a_goal_stays_fixed_within_a_trial(method, steps):
    learner, pool = _learner(META[method])
    goals, step = [], pool.step
    pool.step = lambda actions: goals.append(pool.goals) or step(actions)
    while len(goals) < 72:
        learner.iterate(0.0)
    first = method == "rl2"  # whose first trials are cut short
    trials = np.array(goals)[: len(goals) // steps * steps]
    for env, own in enumerate(trials.T):
        changes = np.flatnonzero(np.diff(own)) + 1
        assert len(set(changes % steps)) <= 1 and (first or not (changes % steps).any()), env
    assert len(np.unique(trials[:, 0])) > 1
    assert method != "maml" or np.array_equal(trials[:, 0], trials[:, 1])


def test_pearls_context_is_from_the_same_trial_and_never_from_sacs_episode():
    learner, _ = _learner(META["pearl"])  # with 3 decisions in an episode, and 16 in its buffer
    learner.buffers["decisions"] += 42
    context, drawn = learner._times(200)
    assert context.min() == drawn.min() == 42 - 16 and context.max() == drawn.max() == 41
    assert (context // 6 == drawn[..., :1] // 6).all() and not np.ptp(drawn // 3, axis=2).any()
    assert (context // 3 != drawn[..., :1] // 3).all()


def test_an_augmented_trial_is_a_consistent_world():
    config = replace(META["rl2"], meta_batch=16, mirror_chance=0.5, random_shift=0.1)
    learner, pool = _learner(config, "ML1:push")
    trials, true = learner._trials, pool.observations()
    seen, signs = trials.obs, trials.augmentation.arrays["signs"]
    assert len(np.unique(signs, axis=0)) == 4 and not seen[:, 11:18].any()
    np.testing.assert_allclose((seen[:, 4:6] - seen[:, :2]) * signs, true[:, 4:6] - true[:, :2])
    assert 0.05 < np.abs(seen[:, 5] - true[:, 5]).max() <= 0.1
    step = trials.step(np.tile(np.float32([1, -1, 0, 0]), (16, 1)))
    assert (np.sign(step.next_obs[:, :2] - step.obs[:, :2]) == (1, -1)).all()


def test_a_rewards_trend_points_to_where_it_rises():
    preprocessor, obs = (
        Preprocessor(Encoder.fit("raw", np.zeros((1, 39)), 1), "dense", 2),
        np.zeros((1, 39)),
    )
    step = Transition(obs, np.zeros((1, 4)), np.array([[9.0, 0.1]]), obs + np.eye(39)[1], [False])
    np.testing.assert_allclose(preprocessor.context(step, True)[0, -7:], (-1, 0, -2, 0, 0, 0, 0))


@pytest.mark.parametrize("method", META)
def test_no_goal_task_id_or_info_reaches_a_learner(method, monkeypatch):
    def trained():
        learner, pool = _learner(META[method])
        for _ in range(3):
            learner.iterate(0.0)
        return learner.weights(), type(pool)

    (plain, kind), rng, info = trained(), np.random.default_rng(0), Pool._info
    monkeypatch.setattr(Pool, "_info", lambda s, values, m: info(s, rng.random(values.shape), m))
    monkeypatch.setattr(Pool, "task_ids", property(lambda s: np.full(s.num_envs, -1)))
    measured = kind._measured
    monkeypatch.setattr(kind, "_measured", lambda s: measured(s) + np.pad(rng.random(3), (36, 0)))
    for name, array in trained()[0].items():
        np.testing.assert_array_equal(array, plain[name])


def test_training_builds_nothing_of_the_held_out_side(tmp_path, monkeypatch):
    suites, start = [], Pool.__init__
    monkeypatch.setattr(
        Pool, "__init__", lambda s, spec, *more: suites.append(spec.suite) or start(s, spec, *more)
    )
    config = replace(META["rl2"], meta_batch=None, least_meta_batch=1)
    monkeypatch.setattr(RL2Config, "cadence", lambda s: Cadence(1, eval_steps=2))
    run = toys.train(tmp_path, config, task="ML10", steps=100, eval_episodes=1, num_goals=2)
    assert "charts/mean_evaluation_success_rate" in toys.metrics(tmp_path)[-1]
    built = {task for suite in suites for task in suite.tasks}
    assert built == set(run.policy.tasks) and not built & set(HELD_OUT["ML10"])


@pytest.mark.parametrize("method", META)
@pytest.mark.parametrize(("suite", "tasks"), [("ML1:push", 1), ("ML10", 10), ("ML45", 45)])
def test_defaults_and_published_settings_fit_every_suite(method, suite, tasks):
    suite = find_suite(suite)
    for values in {}, config_files.read_preset("published", method):
        config = config_files.build(method, values, suite)[1].resolved(suite)
        assert config.meta_batch % tasks == 0 and config.resolved(suite) == config
    assert method == "pearl" or config.meta_batch == max(20, tasks)


def test_a_run_ends_with_both_scores_and_its_report_plots_them(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("handiwork.sim.suites.Suite.official_trials", 1)
    monkeypatch.setattr("handiwork.evaluation.adaptation.ADAPTATION_EPISODES", 1)
    flags = "--task ML1:reach --steps 50 --meta-batch 2 --episode-steps 6 --hidden-sizes 4 --search"
    run, page = tmp_path / "run", tmp_path / "a.html"
    assert main(["train", "rl2", *flags.split(), "--run-dir", str(run), "--no-tensorboard"]) == 0
    out, result = capsys.readouterr().out, json.loads((run / "result.json").read_text())
    assert out.index("Training side of ML1:reach-v3") < out.index("Held-out side")
    assert handiwork.load(run).search
    assert (result["score"]["split"], result["held_out"]["split"]) == ("train", "test")
    assert main(["report", str(run), "--out", str(page), "--no-clips"]) == 0
    for text in "Success against adaptation episodes on ML1", "held out 0.0%":
        assert text in page.read_text()


@pytest.mark.parametrize("method", META)
def test_the_stored_samples_still_give_their_actions(method):
    wanted = json.loads((SAMPLES / "actions.json").read_text())
    agent = handiwork.load(SAMPLES / f"{method}.safetensors").adapt([wanted["episode"]])
    action = agent.act(wanted["episode"]["observations"][0])
    np.testing.assert_allclose(action, wanted[method], atol=1e-4)


def test_weights_that_do_not_fit_are_refused(tmp_path):
    header, arrays = load_arrays(SAMPLES / "maml.safetensors", "policy")
    save_arrays(tmp_path / "p", "policy", header, arrays | {"out/bias": np.zeros(5)})
    with pytest.raises(InputError, match="is damaged: its weights do not fit"):
        handiwork.load(tmp_path / "p")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("rl2 --task MT10", "MT10 is no ML suite; use ML1:reach-v3, ML10 or ML45"),
        ("maml --task Hopper-v5", "use ML1:push-v3"),
        ("pearl --task soccer", "use ML1:soccer-v3"),
        ("ppo --task ML10", "ppo needs a task id, and ML10 gives none; train rl2"),
        ("maml --task ML45 --meta-batch 20", "45 tasks of ML45; use 45 or another multiple"),
        ("rl2 --task ML10 --meta-batch 20 --envs-per-task 3", "this meta-batch takes 2"),
        ("rl2 --task ML10 --episode-steps 100", "must be a multiple of action_repeat (3)"),
        ("pearl --task ML10 --meta-batch 10000", "would keep 50,000,000 decisions"),
        ("rl2 --task ML10 --search --memory none", "leave one of them out"),
        ("maml --task ML10 --outer-step trpo --learning-rate 0.1", "set inner_rate"),
        ("rl2 --task ML10 --model-path zoo:mt10", "cannot start from a policy"),
        (f"sac --task push --model-path {SAMPLES}/rl2.safetensors", "of the kind meta; give"),
    ],
)
def test_bad_input_says_what_to_change(line, message, tmp_path, capsys):
    assert main(["train", *line.split(), *QUIET, "--run-dir", str(tmp_path / "run")]) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "run").exists()
