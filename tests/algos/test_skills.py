"""Cloning skills and training masters, from the command line to a video."""

import itertools
import json
import shlex
import signal
from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import toys
from PIL import Image
from tiny import MASTER, SKILLS

import handiwork
from handiwork import InputError, MasterConfig, SkillsConfig
from handiwork.algos.skills.master.rollouts import DecisionCollector
from handiwork.algos.skills.policy import Observation, SkillPolicy
from handiwork.cli import main
from handiwork.evaluation.recording import Recorder
from handiwork.evaluation.trials import Trial
from handiwork.files import load_arrays, save_arrays
from handiwork.learn.collector import Collector
from handiwork.reports import clips
from handiwork.run.config_files import read_stored

SAMPLE = Path(__file__).parents[1] / "samples" / "policy-format-4"
BOWL = "UR5-BowlRandCamEnv-v0"
QUIET = "--no-tensorboard --no-score"


@pytest.fixture(scope="module")
def skills(tmp_path_factory):
    return str(toys.train(tmp_path_factory.mktemp("skills"), SKILLS, task=BOWL, steps=200).run_dir)


def learner(config, task):
    pool = handiwork.make(task, config.envs_per_task, max_episode_steps=config.episode_steps)
    pool.hide_frames()
    collector = Collector(pool)
    return collector, config.resolved(pool.settings.suite).learner(collector, 0, None)


def shaken(policy):
    """With a master whose every weight counts."""
    rng = np.random.default_rng(0)
    weights = {n: rng.standard_normal(w.shape, "f4") for n, w in policy.master.weights.items()}
    return replace(policy, master=replace(policy.master, weights=weights))


def test_a_master_learns_the_order_from_one_reward(tmp_path):
    config = MasterConfig(envs_per_task=16, episode_steps=300)
    run = toys.train(tmp_path, config, task="ur5-bowl", steps=30_000)
    assert (
        handiwork.evaluate(run.policy, "ur5-bowl", episodes=10, max_steps=200)["success_rate"]
        >= 0.8
    )


def test_cloning_lowers_the_loss_on_held_out_episodes(tmp_path):
    config = SkillsConfig(episodes=20, episode_steps=20, batch_size=64, round_batches=4, passes=2)
    config = replace(config, hidden_sizes=(32,), validation_share=0.1, anneal=False)
    lines = toys.metrics(toys.train(tmp_path, config, task=BOWL, steps=400 + 21 * 256).run_dir)
    losses = [line["losses/held_out_loss"] for line in lines if "losses/held_out_loss" in line]
    assert len(losses) == 3 and losses[-1] < 0.8 * losses[0]


@pytest.mark.parametrize("cloned", [False, True])
def test_no_object_position_reaches_a_vision_master_or_a_cloned_skill(skills, cloned):
    collector, made = learner(replace(MASTER, checkpoint_path=skills if cloned else None), BOWL)
    policy, pool = shaken(made.policy()), collector.pool
    obs, (told, blind) = pool.observations(), (policy.initial_carry(3) for _ in "ab")
    for _ in range(3):
        hidden, envs = obs.copy(), np.arange(3)
        hidden[:, 7:] = np.nan
        _, actions = policy.step(told, Observation(pool, obs), envs)
        with np.errstate(invalid="ignore"):
            _, theirs = policy.step(blind, Observation(pool, hidden), envs)
        inputs = policy.inputs(told, Observation(pool, hidden), envs)
        np.testing.assert_array_equal(inputs, policy.inputs(told, Observation(pool, obs), envs))
        assert np.isfinite(inputs).all()
        assert np.array_equal(theirs, actions) == cloned  # scripts do read the state
        obs = pool.step(actions)[0]


def test_environments_choose_at_their_own_times_and_remember(skills):
    timescale = '{"0": 2, "1": 3, "2": 5, "3": 7}'
    config = replace(MASTER, checkpoint_path=skills, timescale=timescale, episode_steps=600)
    collector, made = learner(config, BOWL)
    decisions = DecisionCollector(collector, policy := made.policy())
    found = decisions.collect(policy, 18, "none", np.random.default_rng(0))
    by_env = np.split(np.arange(len(found["skills"])), np.flatnonzero(~found["linked"])[:-1] + 1)
    assert len(by_env) == 3
    for own, clock in zip(by_env, decisions.state()["carry/clock"], strict=True):
        chosen = found["skills"][own]
        # Every step of each environment went into a skill of its own: none waited.
        assert np.take([2, 3, 5, 7], chosen).sum() + clock == collector.env_steps / 3
        memory = found["inputs"][own, -16:-8].reshape(-1, 2, 4)
        assert not memory[0].any() and memory[1:, 0].argmax(axis=1).tolist() == chosen[:-1].tolist()
        assert found["inputs"][own[1], -8:].tolist() == np.eye(4)[chosen[0]].tolist() * 2
        np.testing.assert_array_equal(found["inputs"][own[1:]], found["next_inputs"][own[:-1]])


@pytest.mark.parametrize(("silence", "due"), [(False, [False, False]), (True, [True, False])])
def test_a_silent_skill_idles_one_step(skills, silence, due):
    policy = replace(handiwork.load(skills), checks_silence=silence)
    pool = handiwork.make("ur5-bowl", 2)
    obs, carry = Observation(pool, pool.reset()[0]), policy.initial_carry(2)
    policy.push_frame(carry, obs)
    policy.start_skills(
        carry, np.arange(2), np.array([0, 3])
    )  # grasping far from anything, and hovering
    assert (~policy.run_skills(carry, obs).any(axis=1)).tolist() == carry["due"].tolist() == due


def test_a_skill_that_outlasts_its_episode_still_counts():
    collector, made = learner(replace(MASTER, episode_steps=2), "ur5-bowl")
    found = DecisionCollector(collector, policy := made.policy()).collect(
        policy, 30, "none", np.random.default_rng(0)
    )
    assert collector.env_steps <= 60 and found["terminated"].any()


def test_repeating_a_script_idles_one_step():
    policy, pool = SkillPolicy("UR5-BowlEnv-v0"), handiwork.make("ur5-bowl", 2)
    obs, carry = Observation(pool, pool.reset()[0]), policy.initial_carry(2)
    for chosen in [3, 2], [3, 3]:
        policy.start_skills(carry, np.arange(2), np.array(chosen))
    assert policy.run_skills(carry, obs).any(axis=1).tolist() == [False, True]


@pytest.mark.parametrize("mode", ["vision", "cloned"])
def test_a_stopped_seeing_master_resumes_exactly(tmp_path, monkeypatch, skills, mode):
    config, task, steps = MASTER, BOWL, 330 if mode == "cloned" else 500
    if mode == "cloned":
        config = replace(config, checkpoint_path=skills, timescale=4, augmentation="cutout")
    whole = toys.train(tmp_path / "whole", config, task=task, steps=steps)
    toys.stop_at(monkeypatch, 150, signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        toys.train(tmp_path / "cut", config, task=task, steps=steps)
    assert toys.metrics(tmp_path / "cut")[-1]["env_steps"] < steps
    toys.train(tmp_path / "cut", config, task=task, steps=steps, resume=True)
    assert toys.outcome(tmp_path / "cut") == toys.outcome(whole.run_dir)


def test_the_published_presets_and_an_original_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cloning = f"""train skills --task UR5-Bowl5RandCamEnv-v0 --preset published --hidden-sizes 2 2
        --stack 2 --episodes 2 --episode-steps 8 --batch-size 2 --round-batches 1 --kept-rounds 1
        --steps 11 --eval-every None --augmentation kinect2_learned --input-type rgbd
        --run-dir bc {QUIET}"""
    line = f"""train master --preset published --env-name=UR5-Paris-AugEGL-BowlCamEnv-v0
        --max-length 6 --num-processes=2 --num-skills 4 --num_frames 24
        --num-master-steps-per-update 2 --mime-action-space tool_lin --hrlbc-setup
        --timescale '{{"0":1,"1":2,"2":1,"3":2}}' --checkpoint-path bc --action-memory 1
        --input-type rgbd --augmentation kinect2_learned --eval-offline --logdir logs --lr 1e-4
        --eps 1e-6 --ppo-epoch 2 --num-mini-batch 2 --clip-param 0.1 --gamma 0.9 --entropy-coef 0.1
        --value-loss-coef 0.5 --max-grad-norm 1 --use-gae --tau 0.8 --add-timestep --seed 3
        --device cpu --eval-interval 2
        --save-interval 1 --log-interval 1 --master-type conv --master-num-channels 4
        --master-conv-filters 3 --check-skills-silency {QUIET}"""
    assert main(shlex.split(cloning)) == main(shlex.split(line)) == 0
    wanted = {"task": BOWL, "learning_rate": 1e-4, "adam_epsilon": 1e-6, "gae_lambda": 0.8}
    wanted |= {"envs_per_task": 2, "episode_steps": 6, "hidden_sizes": [4, 4], "steps": 24}
    assert read_stored(Path("logs/config.toml")).items() >= wanted.items()
    policy, lines = handiwork.load("logs"), toys.metrics(Path("logs"))
    assert policy.timescales == (1, 2, 1, 2) and policy.master.network.maps == (28, 8)
    saved = sorted(int(path.stem) for path in Path("logs/offline").iterdir())
    assert saved == [line["env_steps"] for line in lines[1::2]] != []
    assert not any("evaluation" in key for key in lines[1])
    # The same folder again goes on, and now evaluates.
    longer = line.replace("frames 24", "frames 50").replace("--eval-offline", "--no-eval-offline")
    longer += " --num-eval-episodes 1 --eval-max-length-factor 1.5"
    assert main(shlex.split(longer)) == 0
    later = toys.metrics(Path("logs"))
    assert later[: len(lines)] == lines
    scored = ["charts/mean_evaluation_success_rate" in line for line in later]
    assert scored == [index >= len(lines) and index % 2 == 1 for index in range(len(later))]


@pytest.mark.parametrize(
    ("model", "task"), [("zoo:bowl", "UR5-BowlEnv-v0"), ("zoo:bowl-hrlbc", "UR5-BowlCamEnv-v0")]
)
def test_an_agent_solves_bowl_from_observations_alone(model, task):
    env = gymnasium.make(task)
    agent = handiwork.RLAgent(env.observation_space, env.action_space, model_path=model)
    (obs, info), ended = env.reset(options={"goal": 0}), False
    while not ended:
        obs, _, terminated, truncated, info = env.step(agent.act(obs))
        ended = terminated or truncated
    assert info["success"]
    with pytest.raises(InputError, match=r"has shape \(19,\)|takes a dict with observation, depth"):
        agent.act(np.zeros(7))


def test_an_agent_refuses_a_master_that_needs_both_frames_and_the_state():
    with pytest.raises(InputError, match="state for its scripted skills"):
        handiwork.RLAgent(model_path=learner(MASTER, BOWL)[1].policy())


_SEES, _CLONED = "--checkpoint-path SKILLS", "--checkpoint-path SKILLS --hrlbc-setup --timescale"
_TURNS = "--mime-action-space=tool_lin_ori"


@pytest.mark.parametrize(
    ("name", "flags", "sees", "timescale"),
    [
        ("Paris-Aug-Bowl", "--num-skills=4 --mime-action-space=tool_lin", False, None),
        ("Paris-AugEGL-BowlCam", f"--num-skills=4 {_SEES}", True, None),
        ("Paris-AugEGL-BowlCam", f"--num-skills=4 {_CLONED}=50", True, 50),
        ("SimplePourNoDrops", f"--num-skills=5 {_TURNS}", False, None),
        ("SimplePourNoDrops", f"--num-skills=5 {_TURNS} --action-memory=5", False, None),
        ("Paris-Aug-Salad", f"--num-skills=7 --max-length=2000 {_TURNS}", False, None),
        ("Paris-AugEGL-SaladCam", f"--num-skills=7 --max-length=2000 {_SEES}", True, None),
        ("Paris-AugEGL-SaladCam", f"--num-skills=7 --max-length=2000 {_CLONED}=80", True, 80),
    ],
)
def test_each_of_rlbcs_documented_lines_runs_in_its_own_mode(
    name, flags, sees, timescale, skills, tmp_path
):
    if "SaladCam" in name:
        skills = tmp_path / "salad"
        learner(SKILLS, "UR5-SaladRandCamEnv-v0")[1].policy().save(skills)
    line = f"""train master --env-name UR5-{name}Env-v0 --num-processes=2 --num-mini-batch=2
        --num-master-steps-per-update=1 {flags} --logdir={tmp_path / "logs"}
        --num-frames=1 {QUIET}"""
    assert main(line.replace("SKILLS", str(skills)).split()) == 0
    policy = handiwork.load(tmp_path / "logs")
    assert (policy.sees, policy.skills is not None) == (sees, sees)
    assert set(policy.timescales) == {timescale} - {None}
    assert (policy.master.observes.memory == 5) == ("memory" in flags)


def test_scripts_act_under_a_master_that_sees_cloned_features(skills, tmp_path):
    config = replace(MASTER, checkpoint_path=skills, hrlbc_setup=False)
    learner(config, BOWL)[1].policy().save(tmp_path / "new")
    for policy in map(
        handiwork.load,
        (tmp_path / "new", SAMPLE.with_name("policy-format-6") / "skills.safetensors"),
    ):
        assert policy.skills and repr(policy).startswith("<master over scripted skills")
        played = [
            Recorder(one, Trial.checked(BOWL, max_steps=4)).one(BOWL, 0).actions
            for one in (replace(policy, master=None), handiwork.load("expert"))
        ]
        np.testing.assert_array_equal(*played)
    assert len(Recorder(policy, Trial.checked(BOWL, max_steps=4)).one(BOWL, 0).captions) == 4


def test_dask_workers_collect_the_choices(dask, tmp_path, skills):
    dask.add_workers(2)
    config = replace(MASTER, checkpoint_path=skills, timescale=5, dask_batch_size=1)
    first, second = (
        toys.train(tmp_path / name, config, task=BOWL, steps=90, scheduler=dask.address).run_dir
        for name in "ab"
    )
    assert toys.outcome(first) == toys.outcome(second)
    # Two choices of five steps each in three environments, and the step that closes the second.
    assert [line["env_steps"] for line in toys.metrics(first)][:2] == [33, 63]
    assert toys.metrics(first)[-1]["charts/mean_episodic_length"] == 25


def test_eval_video_and_report_take_a_master(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(clips, "_VIDEO", replace(clips._VIDEO, size=160, steps_per_frame=20))
    run = toys.train(tmp_path / "run", MASTER, task="ur5-bowl", steps=20).run_dir
    handiwork.load("zoo:bowl").save(run / "policy.safetensors")
    assert (
        main(["eval", "--model-path", str(run), "--episodes", "2", "--json", "--no-tensorboard"])
        == 0
    )
    assert json.loads(capsys.readouterr().out)["tasks"]["UR5-BowlEnv-v0"]["success_rate"] == 1.0
    episode = Recorder(handiwork.load("expert"), Trial.checked("ur5-bowl")).one("UR5-BowlEnv-v0", 0)
    captions = [caption for caption, _ in itertools.groupby(episode.captions)]
    assert captions == ["go to the cube", "grasp", "lift", "go to the bowl"]
    flags = ["--model-path", str(run), "--size", "160", "--steps-per-frame", "20"]
    assert main(["video", *flags, "--out", str(tmp_path / "a.gif")]) == 0
    with Image.open(tmp_path / "a.gif") as gif:
        bars = set()
        for frame in range(gif.n_frames - 1):
            gif.seek(frame)
            bars.add(np.array(gif.convert("L"))[147:].tobytes())
    assert len(bars) >= 3
    assert main(["report", str(run), "--out", str(tmp_path / "a.html")]) == 0
    assert "Success: UR5-BowlEnv-v0, goal 0" in (tmp_path / "a.html").read_text()


def test_the_stored_sample_still_gives_its_actions():
    policy, wanted = handiwork.load(SAMPLE), json.loads((SAMPLE / "actions.json").read_text())
    episode = Recorder(policy, Trial.checked(BOWL, max_steps=len(wanted["actions"]))).one(BOWL, 0)
    assert list(episode.captions) == wanted["skills"]
    np.testing.assert_allclose(episode.actions, wanted["actions"], atol=0.02)


def test_weights_that_do_not_fit_are_refused(tmp_path):
    header, arrays = load_arrays(SAMPLE / "policy.safetensors", "policy")
    del arrays["skills/out/bias"]
    save_arrays(tmp_path / "p", "policy", header, arrays)
    with pytest.raises(InputError, match="is damaged: its weights do not fit"):
        handiwork.load(tmp_path / "p")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (
            "master --env-name UR5-SaladEnv-v0 --num-skills 4",
            "is 4, but Salad has 7 skills: 0 grasp",
        ),
        ("""master CLONED --timescale '{"0":5,"1":5,"3":5}'""", "timescale misses skill 2; Bowl"),
        ("master CLONED --timescale [1,2,3,4,5]", "timescale names skill 4"),
        ("master CLONED --timescale {0:", "timescale must be a number of steps, or JSON"),
        ("master CLONED --timescale 0", "timescale must be a whole number"),
        ("master CLONED --task ur5-salad-cam", "cloned for the scene Bowl, not Salad"),
        ("master CLONED --input-type rgbd", "cloned for a depth camera, not rgbd"),
        ("master CLONED --task ur5-bowl", "cloned skills need a camera"),
        ("master --checkpoint-path zoo:mt10", "holds no cloned skills"),
        ("master --hrlbc-setup", "hrlbc_setup is for cloned skills; give checkpoint_path"),
        ("master CLONED --no-hrlbc-setup --timescale 5", "give --hrlbc-setup too"),
        ("master --augmentation kinect", "must be one of none, kinect2_learned"),
        ("master --task ur5-pour --mime-action-space tool_lin", "needs tool_lin_ori"),
        ("master --num-mini-batch 500", "number of minibatches (500)"),
        ("master --render", "render needs a display"),
        ("master --task push", "master needs a UR5 scene"),
        ("master --model-path zoo:mt10", "cannot start from a policy"),
        ("skills --task ur5-bowl", "use UR5-BowlRandCamEnv-v0"),
        ("skills --task ur5-bowl-cam --horizons 5 10", "that begin with 1"),
        ("skills --task ur5-bowl-cam --backbone resnet18 --kept-rounds 999", "GB of frames"),
        ("ppo --task ur5-bowl-cam", "ppo learns from states; use UR5-BowlEnv-v0"),
        ("ppo --task ur5-bowl --model-path zoo:bowl", "is a policy of the kind skills"),
        ("dagger --task ur5-bowl", "labels lone steps, and expert has a memory"),
    ],
)
def test_bad_input_is_named_before_training(line, message, skills, tmp_path, capsys, monkeypatch):
    for name in "DISPLAY", "WAYLAND_DISPLAY":
        monkeypatch.delenv(name, raising=False)
    words = shlex.split(f"{line} {QUIET}".replace("CLONED", f"--checkpoint-path {skills}"))
    assert main(["train", *words, "--run-dir", str(tmp_path / "run")]) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "run").exists()


def test_skills_for_a_fixed_camera_are_refused_a_moving_one(skills, tmp_path):
    replace(handiwork.load(skills), task="UR5-BowlCamEnv-v0").save(tmp_path / "fixed")
    with pytest.raises(InputError, match="cloned for a fixed camera"):
        toys.train(tmp_path / "run", MasterConfig(checkpoint_path=tmp_path / "fixed"), task=BOWL)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("serve --model-path zoo:bowl-hrlbc --task push", "only on UR5-BowlRandCamEnv-v0"),
        ("export --model-path zoo:bowl --out a.onnx", "kind skills cannot be exported"),
        ("eval --model-path zoo:bowl --task ur5-salad", "only on UR5-BowlEnv-v0"),
        ("eval --model-path zoo:mt10 --task ur5-bowl", "was not trained on UR5-BowlEnv-v0"),
    ],
)
def test_other_uses_are_refused_with_the_reason(line, message, capsys):
    assert main(line.split()) == 2 and message in capsys.readouterr().err
