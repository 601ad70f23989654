import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from tiny import DAGGER
from toys import TINY, metrics, outcome, train

import handiwork
from handiwork import BCConfig, DAggerConfig, InputError
from handiwork.algos.imitation.cloning import loss
from handiwork.algos.imitation.dataset import LabelledDataset
from handiwork.cli import main
from handiwork.learn.networks import dense_params
from handiwork.policy.encoder import Encoder
from handiwork.policy.network import NetworkPolicy


def success(policy, task):
    return handiwork.evaluate(policy, task, episodes=20, goal_seed=9, sim="native")["success_rate"]


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    config = DAggerConfig(hidden_sizes=(64, 64), batch_size=128, envs_per_task=8)
    return train(tmp_path_factory.mktemp("taught"), config, task="push", steps=3e4, num_goals=50)


def test_dagger_learns_a_real_task_and_says_it_was_taught(taught):
    assert success(taught.policy, "push") >= 0.9
    assert json.loads((taught.run_dir / "result.json").read_text())["taught"]
    acts = [line["charts/teacher_acts"] for line in metrics(taught.run_dir)]
    assert (acts[0], acts[-1]) == (1, 0)


def test_bc_learns_a_real_task_from_the_command_line(tmp_path):
    demos, run_dir = str(tmp_path / "demos"), str(tmp_path / "run")
    assert main(["demos", "--task", "push", "--noise", "0.3", "--out", demos]) == 0
    flags = "train bc --task push --steps 5e5 --hidden-sizes 64 64 --no-score --no-tensorboard"
    assert main([*flags.split(), "--demos", demos, "--run-dir", run_dir]) == 0
    assert success(run_dir, "push") >= 0.85 and handiwork.load(run_dir).taught


@pytest.mark.parametrize("config", [handiwork.PPOConfig(), handiwork.SACConfig()], ids=list(TINY))
def test_reward_learning_goes_on_from_a_taught_policy_without_a_dip(tmp_path, taught, config):
    watched = {"eval_every": 4000, "eval_episodes": 10, "num_goals": 50}
    run = train(tmp_path, config, task="push", steps=3e4, model_path=taught.run_dir, **watched)
    scores = [line.get("charts/mean_evaluation_success_rate", 1) for line in metrics(tmp_path)]
    assert min(scores) >= 0.8 and run.policy.taught
    assert not np.array_equal(run.policy.layers[0][0], taught.policy.layers[0][0])


def test_ppos_actor_waits_for_its_critic(tmp_path, taught):
    config = replace(TINY["ppo"], hidden_sizes=None, critic_warmup=1.0)
    run = train(tmp_path, config, task="push", model_path=taught.run_dir)
    np.testing.assert_equal(run.policy.layers, taught.policy.layers)


def test_the_cloning_loss_holds_ppo_back_and_fades(tmp_path, taught):
    def drift(weight):
        config = replace(TINY["ppo"], hidden_sizes=None, reward="dense", cloning_weight=weight)
        run = train(
            tmp_path / str(weight), config, task="push", steps=2000, model_path=taught.run_dir
        )
        obs = handiwork.make("push", 5, num_goals=5).reset()[0]
        ids = np.zeros(5, int)
        return np.abs(run.policy.mean(obs, ids) - taught.policy.mean(obs, ids)).mean()

    assert drift(1000) < drift(0) / 3
    config = handiwork.PPOConfig(critic_warmup=0.2, cloning_weight=3)
    assert [config.cloning_at(progress) for progress in (0, 0.2, 0.6, 1)] == pytest.approx(
        [3, 3, 1.5, 0]
    )


@pytest.mark.parametrize("algorithm", TINY)
def test_a_taught_run_resumes_bit_for_bit(tmp_path, taught, algorithm):
    start = shutil.copy(taught.run_dir / "policy.safetensors", tmp_path / "start")
    config, settings = replace(TINY[algorithm], hidden_sizes=None), {"model_path": start}
    settings |= {"steps": 2400, "checkpoint_every": 1, "keep_last": 100, "resume": True}
    whole = outcome(train(tmp_path / "run", config, **settings).run_dir)
    saved = sorted((tmp_path / "run/checkpoints").glob("[0-9]*"), key=lambda path: int(path.name))
    for later in saved[len(saved) // 2 :]:
        shutil.rmtree(later)
    start.unlink()
    assert outcome(train(tmp_path / "run", config, **settings).run_dir) == whole


def test_any_model_can_teach_a_gymnasium_task(tmp_path):
    pool = handiwork.make("toys:Exit-v0")
    encoder, log_std = Encoder("raw", np.zeros(1), np.ones(1), 1), np.zeros((1, 1), "f4")
    layers = [(np.ones((2, 1), "f4"), np.zeros(1, "f4")), (np.float32([[0.01]]), np.float32([0.6]))]
    teacher = NetworkPolicy(pool.tasks, encoder, layers, log_std, pool.action_bounds, squash=True)
    teacher.save(tmp_path / "teacher")
    config = replace(DAGGER, teacher=tmp_path / "teacher", episode_steps=5)
    run = train(tmp_path / "run", config, task="toys:Exit-v0", steps=2000)
    obs = [[1.25], [6.0]]
    np.testing.assert_allclose(run.policy.act(obs), teacher.act(obs), atol=0.02)


@pytest.mark.parametrize(
    ("config", "task", "message"),
    [
        (BCConfig(), "push", "needs --demos"),
        (BCConfig(demos="nowhere"), "push", "no demonstrations at nowhere"),
        (DAGGER, "ML1:push", "acts with the goal shown"),
        (DAGGER, "Pendulum-v1", "not trained on Pendulum-v1"),
        (replace(DAGGER, teacher="zoo:mt10"), "soccer", "only on reach-v3, push-v3"),
    ],
)
def test_a_teacher_that_does_not_fit_is_refused(tmp_path, config, task, message):
    with pytest.raises(InputError, match=message):
        train(tmp_path / "run", config, task=task)
    assert not (tmp_path / "run").exists()


def test_hand_worked_loss():
    outputs = np.array([0.55, 1.0, 3.0, -3.0], "f4")
    params = dense_params([(np.zeros((1, 1)), np.zeros(1)), (np.zeros((1, 4)), outputs)])
    labels = np.array([[0.5, 0.0, 1.0, 1.0]])
    value = loss(BCConfig(hidden_sizes=(1,)), params, np.zeros((1, 1)), labels)
    # Quadratic; linear; past its bound, which is free; and past the wrong bound.
    assert value == pytest.approx((0.05**2 / 2 + 0.095 + 0 + 0.395) / 4)


def test_the_dataset_forgets_the_oldest_and_can_favour_the_newest():
    dataset, rng = LabelledDataset(100, 1, 1), np.random.default_rng(0)
    for part in np.arange(130.0).reshape(2, -1, 1):
        dataset.add(part, np.zeros(65, int), -part)
    obs, _, actions = dataset.sample((5000,), rng)
    assert set(obs.ravel()) == set(range(30, 130)) and (actions == -obs).all()
    assert (dataset.sample((5000,), rng, 0.5)[0] >= 120).mean() == pytest.approx(0.55, abs=0.03)
