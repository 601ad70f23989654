import json
import shutil
import signal
import tomllib
from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import toys
from safetensors.numpy import load_file
from tiny import BC, HYPE, HYPER

import handiwork
from handiwork import InputError
from handiwork.cli import main
from handiwork.data import sources
from handiwork.reports import imitation, runs
from handiwork.run import config_files
from handiwork.sim.pool import Pool

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def homing(tmp_path_factory):
    """An expert who walks to 1, in a world that pays for walking to -1."""
    path = tmp_path_factory.mktemp("homing") / "demos.npz"
    np.savez(path, **toys.demonstrations("Line-v0", lambda obs: np.clip(2 - 2 * obs, -1, 1), 30))
    return str(path)


def train(run_dir, config, demos, **settings):
    defaults = {"task": "Line-v0", "steps": 500, "num_goals": 50, "threads": 1}
    return toys.train(run_dir, replace(config, demos=demos), **defaults | settings)


@pytest.mark.parametrize(
    "config",
    [HYPE, HYPER, replace(HYPE, inner="TD3"), replace(HYPE, inner="own_learner:DDPG")],
    ids=["hype", "hyper", "td3", "own learner"],
)
def test_it_goes_where_the_expert_goes_and_not_where_the_reward_is(
    tmp_path, monkeypatch, homing, config
):
    monkeypatch.syspath_prepend(ROOT / "examples")
    policy = handiwork.load(train(tmp_path, config, homing, steps=2500).run_dir)
    assert policy.taught
    places = np.array([[-1.5], [0.0], [1.8]])
    for _ in range(8):
        places += 0.5 * policy.act(places)
    np.testing.assert_allclose(places, 1.0, atol=0.2)
    reward = handiwork.load_reward(tmp_path)
    shown, other = reward([[1.0], [-1.0]], [[0.0], [-1.0]])
    assert shown > other
    assert reward([1.0], [0.0]) == pytest.approx(shown, abs=1e-6)


def test_a_fresh_policy_learns_from_the_learned_reward_and_is_scored_on_the_tasks(tmp_path, homing):
    folder = train(tmp_path / "hype", HYPE, homing, steps=2500).run_dir
    reward, pool = handiwork.load_reward(folder), handiwork.make("Line-v0", 3, reward=folder)
    obs, actions = pool.reset()[0], np.array([[0.5], [-1.0], [0.0]])
    np.testing.assert_allclose(pool.step(actions)[1], reward(obs, actions), atol=1e-6)
    config = handiwork.PPOConfig(reward=folder, hidden_sizes=(16,), gamma=0.7, learning_rate=3e-3)
    config = replace(config, envs_per_task=8, rollout_steps=20)
    run = toys.train(tmp_path / "ppo", config, task="Line-v0", steps=6000, threads=1, score=True)
    places = np.array([[-1.5], [0.0], [1.8]])
    for _ in range(8):
        places += 0.5 * run.policy.act(places)
    np.testing.assert_allclose(places, 1.0, atol=0.35)
    assert run.policy.taught and run.score["mean_return"] < 0  # the task pays for going to -1
    with pytest.raises(InputError, match="learned on Line-v0, not on push-v3"):
        handiwork.make("push", reward=folder)
    with pytest.raises(InputError, match="or give the folder of a hype or hyper run"):
        handiwork.PPOConfig(reward="dnese")


def test_any_function_can_pay_the_steps_and_the_rollouts_of_a_pool():
    pool = handiwork.make("reach", reward=lambda obs, actions, tasks: obs[:, 2] + actions[:, 0])
    height, plan = pool.reset()[0][0, 2], np.tile([0.5, 0, 1, 0], (1, 3, 1))
    planned = pool.rollout(plan).rewards[0]
    assert planned[0] == height + 0.5
    np.testing.assert_array_equal([pool.step(plan[:, 0])[1][0] for _ in range(3)], planned)
    (pool := handiwork.make("reach", reward=lambda *_: [1, 2])).reset()
    with pytest.raises(InputError, match="reward must give 1 finite numbers"):
        pool.step(plan[:, 0])


@pytest.mark.parametrize("config", [HYPE, HYPER], ids=["hype", "hyper"])
def test_scrambled_rewards_change_nothing(tmp_path, monkeypatch, homing, config):
    train(tmp_path / "true", config, homing)
    rng, step = np.random.default_rng(0), Pool.step

    def scrambled(self, actions):
        obs, rewards, *rest = step(self, actions)
        return obs, rng.normal(0, 100, len(rewards)), *rest

    monkeypatch.setattr(Pool, "step", scrambled)
    table = dict(np.load(homing))
    np.savez(tmp_path / "demos.npz", **table | {"rewards": rng.permutation(table["rewards"]) * -7})
    train(tmp_path / "scrambled", config, str(tmp_path / "demos.npz"))
    for name in "policy", "reward":
        files = (tmp_path / run / f"{name}.safetensors" for run in ("true", "scrambled"))
        np.testing.assert_equal(*map(load_file, files))
    true, false = (toys.metrics(tmp_path / run)[-1] for run in ("true", "scrambled"))
    for seen in "charts/mean_episodic_return", "charts/expert_return":
        assert true[seen] != false[seen]


@pytest.mark.parametrize(
    ("config", "task"),
    [
        (replace(HYPE, baseline="hype_filter", episode_steps=30, averaging=True), "reach,push"),
        (replace(HYPE, inner="TD3"), "Line-v0"),
    ],
    ids=["resets", "td3"],
)
def test_a_stopped_run_resumes_bit_for_bit(tmp_path, monkeypatch, homing, demos_dir, config, task):
    demos = homing if task == "Line-v0" else str(demos_dir)
    settings = {"task": task, "steps": 700, "resume": True}
    train(tmp_path / "whole", config, demos, **settings)
    toys.stop_at(monkeypatch, 450, signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "parts", config, demos, **settings)
    train(tmp_path / "parts", config, demos, **settings)
    assert toys.outcome(tmp_path / "parts") == toys.outcome(tmp_path / "whole")


@pytest.mark.parametrize("config", [BC, HYPE], ids=["bc", "hype"])
def test_a_run_that_learned_from_falls_resumes_on_them(tmp_path, monkeypatch, homing, config):
    table = dict(np.load(homing))
    table["terminals"][9], table["rewards"][9] = True, -100.0
    np.savez(demos := str(tmp_path / "d.npz"), **table)
    assert handiwork.load_demos(demos)[0].failed
    with monkeypatch.context() as patch:
        patch.setattr("handiwork.data.episodes.ends_in_a_fall", lambda *_: False)
        steps = train(tmp_path / "run", config, demos, steps=60).env_steps
    assert train(tmp_path / "run", config, demos, steps=steps + 1, resume=True).env_steps > steps


def test_moving_the_whole_scene_changes_neither_action_nor_reward(tmp_path, demos_dir):
    train(tmp_path, HYPE, str(demos_dir), task="push")
    policy, reward = handiwork.load(tmp_path), handiwork.load_reward(tmp_path)
    obs = next(e for e in handiwork.load_demos(demos_dir) if e.task == "push-v3").observations
    along, up, actions = obs.copy(), obs.copy(), policy.act(obs)
    along[:, [0, 4, 18, 22, 36]] += 0.1
    up[:, [2, 6, 20, 24, 38]] += 0.1
    np.testing.assert_allclose(policy.act(along), actions, atol=1e-5)
    np.testing.assert_allclose(reward(along, actions), reward(obs, actions), atol=1e-5)
    assert np.abs(policy.act(up) - actions).max() > 1e-3


def test_the_report_plots_the_methods_below_the_expert(tmp_path, homing):
    for name in "mm", "bc":
        train(tmp_path / name, replace(HYPE, baseline=name, bc_init_steps=20), homing, steps=100)
    assert toys.metrics(tmp_path / "mm")[-1]["charts/expert_share"] == 0

    groups = runs.find_groups([str(tmp_path / "mm"), str(tmp_path / "bc")])
    ((title, svg),) = imitation.plots(groups)
    assert title == "Methods against real steps on Line-v0"
    assert all(text in svg.decode() for text in (": mm", ": bc", "expert", "Real steps"))


def test_resuming_with_other_demonstrations_is_refused(tmp_path, homing):
    demos = shutil.copy(homing, tmp_path / "demos.npz")
    train(tmp_path / "run", HYPE, str(demos), steps=1)
    table = dict(np.load(demos))
    np.savez(demos, **table | {"actions": -table["actions"]})
    with pytest.raises(InputError, match="has changed since the run began"):
        train(tmp_path / "run", HYPE, str(demos), steps=900, resume=True)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--task Pendulum-v1", "is of another environment"),
        ("--demo-steps 1000", "too few steps of Line-v0: 300, and demo_steps is 1,000"),
        (
            "overrides.sampling_schedule=[[0.2,0.2,3e5],[0.2,1e6]]",
            "expert_share, segment 2 [0.2, 1000000.0]",
        ),
        ("--inner ppo", "inner must be sac, td3, or MODULE:CLASS"),
        ("--inner toys:Line", "lacks the methods update, act"),
        ("overrides.discriminator.rl=1", "(is it overrides.discriminator.lr?)"),
        ("wandb=maybe", "wandb must be true or false"),
    ],
)
def test_bad_settings_are_named_before_anything_is_written(
    tmp_path, capsys, homing, flags, message
):
    task = [] if "--task" in flags else ["--task", "Line-v0"]
    line = ["train", "hype", *task, "--demos", homing, "--run-dir", tmp_path / "run"]
    assert main([*map(str, line), *flags.split()]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_resets_without_stored_states_say_what_to_record(tmp_path, homing):
    np.savez(tmp_path / "bare.npz", **{k: v for k, v in np.load(homing).items() if k != "seed"})
    with pytest.raises(InputError, match=r"needs stored states.*reset seed, or qpos and qvel"):
        train(tmp_path / "run", replace(HYPE, baseline="filter"), str(tmp_path / "bare.npz"))


SHRUNK = (
    "demo_steps=50 hidden_sizes=8 discriminator_sizes=8 batch_size=8 discriminator_batch_size=8 "
    "discriminator_every=20 discriminator_episodes=1 episode_steps=20 learning_starts=20 "
    "buffer_size=1000 bc_init_steps=4 threads=1"
)
SHRUNK_MODELS = (
    " model_sizes=8 num_models=2 num_elites=1 imagined_per_step=1 patience=1 model_every=40 "
    "model_batch_size=8 rollout_steps=20"
)


def shrunk_flags(tmp_path, task, models):
    env = gymnasium.make(f"gymnasium_robotics:{task}", max_episode_steps=30)
    np.savez(tmp_path / "d.npz", **toys.demonstrations(env, lambda _: 0 * env.action_space.low, 2))
    settings = SHRUNK + SHRUNK_MODELS * models
    flags = f"--{settings.replace(' ', ' --').replace('=', ' ').replace('_', '-')}".split()
    flags += ["--demos", str(tmp_path / "d.npz"), "--run-dir", str(tmp_path / "run")]
    return [*flags, "--no-score", "--no-tensorboard", "--resume", "--eval-every", "None"]


@pytest.mark.parametrize(("task", "seen"), [("Ant-v5", 27), ("AntMaze_UMaze-v4", 31)])
def test_an_ants_policy_takes_whole_observations_and_heeds_the_chosen_part(tmp_path, task, seen):
    assert (
        main(
            [
                "train",
                "hype",
                "--task",
                task,
                "--steps",
                "200",
                *shrunk_flags(tmp_path, task, False),
            ]
        )
        == 0
    )
    policy, obs = (
        handiwork.load(tmp_path / "run"),
        sources.load_demos(tmp_path / "d.npz")[0].observations[0],
    )
    heeded = (policy.act(obs + np.eye(len(obs))) != policy.act(obs + 0 * np.eye(len(obs)))).any(
        axis=1
    )
    assert np.flatnonzero(heeded).tolist() == list(range(seen))
    assert policy.encoder.features == ("goal-offset-1" if "Maze" in task else "raw")


@pytest.mark.parametrize(
    ("words", "task", "expected"),
    [
        (
            "overrides=model_free_hopper discriminator.weight_decay=1e-4",
            "Hopper-v5",
            {"discriminator_decay": 1e-4},
        ),
        ("algorithm=hyper overrides=model_based_humanoid", "Humanoid-v5", {"observed": 45}),
        ("algorithm=hyper overrides=model_based_antmaze_play", "AntMaze_Large-v4", {}),
        ("algorithm=bc_reg overrides=model_free_ant", "Ant-v5", {"bc_weight": 1.0}),
    ],
)
def test_the_authors_lines_train_save_and_resume(tmp_path, words, task, expected):
    flags = shrunk_flags(tmp_path, task, "hyper" in words)
    for steps in 200, 300:
        more = f"overrides.total_env_steps={steps} overrides.discriminator.lr=1e-4 log_frequency=1"
        assert main(["train", *words.split(), *more.split(), *flags]) == 0
        assert toys.metrics(tmp_path / "run")[-1]["env_steps"] >= steps
    assert any("losses/cost_gap" in line for line in toys.metrics(tmp_path / "run"))
    saved = tomllib.loads((tmp_path / "run" / "config.toml").read_text())
    assert (saved["task"], saved["seed"]) == (task, 1)
    assert saved[saved["algorithm"]].items() >= (expected | {"discriminator_rate": 1e-4}).items()
    (episode, _) = sources.load_demos(tmp_path / "d.npz")
    actions = handiwork.load(tmp_path / "run").act(episode.observations)
    assert np.isfinite(handiwork.load_reward(tmp_path / "run")(episode.observations, actions)).all()


@pytest.mark.parametrize(
    "preset",  # those that the test above leaves out
    [
        *(
            f"model_free_{name}"
            for name in ("walker", "humanoid", "antmaze_diverse", "antmaze_play")
        ),
        *(f"model_based_{name}" for name in ("walker", "hopper", "ant", "antmaze_diverse")),
    ],
)
def test_each_published_preset_trains_its_discriminator(tmp_path, preset):
    algorithm = "hyper" if "based" in preset else "hype"
    task = config_files.read_preset(preset, algorithm)["task"]
    flags = shrunk_flags(tmp_path, task, algorithm == "hyper")
    assert main(["train", algorithm, "--preset", preset, "--steps", "150", *flags]) == 0
    assert np.isfinite(toys.metrics(tmp_path / "run")[-1]["losses/cost_gap"])
    assert handiwork.load(tmp_path / "run").tasks == (task,)


@pytest.mark.parametrize(("version", "scale"), [(1, (0.0, 1.0)), (2, (0.5, 2.0))])
def test_a_stored_reward_still_loads(version, scale):
    sample = ROOT / "tests" / "samples" / f"reward-format-{version}"
    known, reward = json.loads((sample / "values.json").read_text()), handiwork.load_reward(sample)
    np.testing.assert_allclose(reward(known["obs"], known["actions"]), known["rewards"], atol=1e-5)
    bounded = np.exp(np.minimum((np.array(known["rewards"]) - scale[0]) / scale[1], 0))
    np.testing.assert_allclose(reward.normalised()(known["obs"], known["actions"]), bounded, 1e-4)
    with pytest.raises(InputError, match=r"actions must be finite numbers of shape \(1,\)"):
        reward([0.0], [0.0, 1.0])
    with pytest.raises(InputError, match="there is no reward at"):
        handiwork.load_reward(sample.parent)
