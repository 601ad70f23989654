"""The UR5 scenes: the arm against MuJoCo and its maker's figures, the rules, and the pool."""

import copy
import itertools
from contextlib import closing

import gymnasium
import mujoco
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scipy.spatial.transform import Rotation

import handiwork
from handiwork import Camera, InputError
from handiwork.algos.skills.policy import SkillPolicy
from handiwork.evaluation.trials import steps
from handiwork.sim.suites import find_suite
from handiwork.sim.ur5 import kinematics, rows, scripts
from handiwork.sim.ur5.model import base_model
from handiwork.sim.ur5.pool import FIRST_TRAINING_GOAL
from handiwork.sim.ur5.scenes import scene_of

SCENES = {"Bowl": 19, "SimplePour": 31, "SimplePourNoDrops": 16, "Salad": 70, "SaladNoDrops": 52}


def play(name, order, envs=3, limit=None):
    """The scripts in this order. Gives each step, and the rows before it."""
    policy = SkillPolicy(name)
    vars(policy)["scene"] = copy.copy(policy.scene)
    policy.scene.order = order or policy.scene.order
    with closing(handiwork.make(name, envs, max_episode_steps=limit)) as pool:
        obs, _ = pool.reset(options={"goals": np.arange(envs)})
        history, before = [], pool.rows()
        for step in steps(policy, pool, obs, np.ones(envs, bool), None):
            history.append((step, rows.as_rows(pool.scene, before)))
            before = pool.rows()
    return history


def test_the_kinematics_are_mujocos_and_the_makers():
    model, rng = base_model(scene_of("ur5-bowl")), np.random.default_rng(0)
    data, joints = mujoco.MjData(model), rng.uniform(-3, 3, (5, 6))
    chain = kinematics.frames(joints)
    for angles, tool, jacobian in zip(
        joints, chain[:, 6], kinematics.jacobians(chain), strict=True
    ):
        data.qpos[:6] = angles
        mujoco.mj_forward(model, data)
        theirs = np.zeros((2, 3, model.nv))
        mujoco.mj_jacSite(model, data, *theirs, model.site("tool").id)
        np.testing.assert_allclose(tool[:3, 3], data.site("tool").xpos, atol=1e-9)
        np.testing.assert_allclose(tool[:3, :3].ravel(), data.site("tool").xmat, atol=1e-9)
        np.testing.assert_allclose(jacobian, theirs.reshape(6, -1)[:, :6], atol=1e-9)
    # With all joints at zero, a UR5's flange is at (-817.25, -191.45, -5.491) mm from its base.
    stretched = kinematics.frames(np.zeros((1, 6)))[0, 6]
    flange = stretched[:3, 3] - kinematics.TOOL_LENGTH * stretched[:3, 2]
    np.testing.assert_allclose(flange, (0.81725, 0.19145, -0.005491), atol=1e-9)
    vectors = rng.normal(size=(5, 3))
    np.testing.assert_allclose(
        kinematics.rotations(vectors), Rotation.from_rotvec(vectors).as_matrix()
    )


@pytest.mark.parametrize("scene", SCENES)
def test_the_reference_order_solves_it_within_the_arms_limits(scene):
    history = play(name := f"UR5-{scene}Env-v0", None)
    rewards = np.array([step.going * step.rewards for step, _ in history])
    assert (rewards.sum(axis=0) == 10).all() and set(rewards.ravel()) == {0, 10}
    assert history[0][0].next_obs.shape == (3, SCENES[scene])
    assert all((step.terminated == step.successes)[step.going].all() for step, _ in history)
    velocities = np.array([step.next_obs[0, 3:6] for step, _ in history if step.going[0]])
    speeds, limit = np.linalg.norm(velocities, axis=1), scene_of(name).speed
    assert 0.97 * limit < speeds.max() < 1.1 * limit
    np.testing.assert_allclose(speeds[:5], limit * np.arange(1, 6) / 10, rtol=0.15)  # a ramp of 1 s
    assert np.abs(np.diff(speeds)).max() < 0.5 * limit  # it brakes three times as hard


def test_a_cube_is_held_by_contact_and_falls_when_let_go():
    pool, policy = handiwork.make("ur5-bowl", 2), SkillPolicy("UR5-BowlEnv-v0")
    vars(policy)["scene"] = copy.copy(policy.scene)
    policy.scene.order = 3, 0, 1
    start, _ = pool.reset(options={"goals": [0, 1]})
    *_, held = itertools.islice(steps(policy, pool, start, np.ones(2, bool), None), 130)
    assert (held.next_obs[:, 9] > 0.12).all()
    for _ in range(15):
        obs = pool.step([[1.0, 0.0, 0.0, 0.0]] * 2)[0]
    np.testing.assert_allclose(obs[:, 9], start[:, 9], atol=0.003)
    assert base_model(scene_of("ur5-bowl")).neq == 1  # which couples the fingers


def test_a_perturbed_cube_is_moved_or_dropped_once_and_a_second_try_succeeds():
    history = play("UR5-BowlPerturbedEnv-v0", (3, 0, 1, 3, 0, 1, 2), envs=2)
    cubes = np.array([step.next_obs[:, 7:10] for step, _ in history])
    jumps = np.linalg.norm(np.diff(cubes[..., :2], axis=0), axis=2)
    going = np.array([step.going for step, _ in history[1:]])
    moves = [np.flatnonzero(going[:, env] & (jumps[:, env] > 0.03))[0] for env in (0, 1)]
    np.testing.assert_allclose(jumps[moves, [0, 1]], (0.15, 0.08), atol=0.01)
    assert cubes[moves[0], 0, 2] < 0.04 < 0.08 < cubes[moves[1], 1, 2]
    assert (cubes[np.add(moves, 1), [0, 1], 2] < 0.04).all()
    assert sum(step.going * step.rewards for step, _ in history).tolist() == [10, 10]


@pytest.mark.parametrize("scene", ["SimplePour", "SimplePourNoDrops"])
def test_pouring_beside_the_bowl_fails(scene):
    history = play(f"ur5-{scene}", (0, 1, 2, 4), envs=3)
    lengths = sum(step.going.astype(int) for step, _ in history)
    ended = [history[length - 1][0] for length in lengths]
    assert not any(step.successes[env] for env, step in enumerate(ended))
    assert all(step.terminated[env] for env, step in enumerate(ended))


def test_one_container_is_no_salad():
    history = play("ur5-salad", (6, 0, 1, 2, 3, 4), envs=2, limit=330)
    assert not any(step.rewards.any() or step.terminated.any() for step, _ in history)
    world = rows.world(scene_of("ur5-salad"), history[-1][1])
    assert (world.notes[:, 0] == 0).all() and (world.notes[:, 1] > 0).all()


def test_bowls_rule_and_preconditions_by_hand():
    scene = scene_of("ur5-bowl")
    world = rows.world(scene, rows.start(scene, np.zeros(4, int)))
    world.places[:, 0], world.scales[:, 1] = (0.5, 0.0, 0.03), 0.04
    world.places[:, 1] = [(0.539, 0, 0.03), (0.541, 0, 0.03), (0.5, 0, 0.2), (0.5, 0, -0.011)]
    assert scene.judge(world)[0].tolist() == [True, False, True, False]
    world.tool[:] = [(0.509, 0, 0.1), (0.52, 0, 0.1), (0.4, 0, 0.1), (0.4, 0, 0.1)]
    ready = [
        scripts.follow(scene, scene.observe(world), np.full(4, skill), np.zeros(4)).ready.tolist()
        for skill in range(4)
    ]
    assert ready == [[True, False, False, False]] * 2 + [[True] * 4, [True, True, False, True]]


def test_pressing_into_the_table_ends_the_episode(monkeypatch):
    pool = handiwork.make("ur5-bowl")
    monkeypatch.setattr(pool.scene, "workspace", pool.scene.workspace - [(0, 0, 0.5), (0, 0, 0)])
    pool.reset(options={"goals": [0]})
    for _ in range(60):
        _, rewards, terminated, _, info = pool.step([[-1, 0, 0, -1]])
        if terminated[0]:
            break
    assert info["failure"][0] and not rewards[0] and info["final_obs"][0, 2] < 0.1


def test_layouts_keep_to_their_ranges_and_training_avoids_the_scored_ones():
    scene = scene_of("ur5-bowl")
    world = rows.world(scene, started := rows.start(scene, np.arange(300)))
    np.testing.assert_allclose(world.tool, started["place"], atol=1e-6)
    assert (np.abs(world.places[..., :2] - (0.525, 0)) <= (0.225, 0.25)).all()
    assert 0.04 <= world.scales[:, 1].min() < 0.041 < 0.064 < world.scales[:, 1].max() <= 0.065
    pool = handiwork.make("ur5-bowl", 50)
    pool.reset()
    assert pool.goals.min() >= FIRST_TRAINING_GOAL


def test_threads_neighbours_snapshots_and_copies_change_nothing(tmp_path):
    actions = np.random.default_rng(0).uniform(-1, 1, (12, 3, 7))
    one, many = handiwork.make("ur5-salad", threads=1), handiwork.make("ur5-salad", 3, threads=2)
    one.reset(options={"goals": [5]})
    many.reset(options={"goals": [9, 7, 5]})
    for action in actions[:6]:
        np.testing.assert_array_equal(one.step(action[2:])[0][0], many.step(action)[0][2])
    many.snapshot().save(tmp_path / "saved")
    fresh, copied = handiwork.make("ur5-salad", 3, seed=8), copy.deepcopy(many)
    fresh.restore(tmp_path / "saved")
    for action in actions[6:]:
        wanted = many.step(action)[0]
        np.testing.assert_array_equal(fresh.step(action)[0], wanted)
        np.testing.assert_array_equal(copied.step(action)[0], wanted)


def test_both_action_spaces():
    assert handiwork.make("ur5-pour", action_space="tool_lin").single_action_space.shape == (4,)
    pool = handiwork.make("ur5-bowl", action_space="Tool-Lin-Ori")
    before, _ = pool.reset(options={"goals": [0]})
    for _ in range(20):
        after = pool.step([[0, 0, 0, 0, 0, 0, 1]])[0]
    turn = rows.world(pool.scene, rows.as_rows(pool.scene, pool.rows())).turn[0]
    swing = Rotation.from_matrix(turn @ pool.scene.upright.T).as_rotvec()
    np.testing.assert_allclose(swing, (0, 0, 0.5 * (0.55 + 1.0)), atol=0.01)  # a ramp, then 1 s
    np.testing.assert_allclose(after[0, :3], before[0, :3], atol=0.002)


@pytest.mark.filterwarnings("ignore:.*infinity")
@pytest.mark.parametrize("name", ["UR5-SimplePourNoDropsEnv-v0", "UR5-Paris-AugEGL-BowlCamEnv-v0"])
def test_they_are_gymnasium_environments(name):
    with closing(gymnasium.make(name, render_mode="rgb_array")) as env:
        check_env(env.unwrapped)


def test_a_camera_sees_the_cube_where_it_is_and_gives_no_place():
    states, _ = handiwork.make("ur5-bowl", 2).reset(options={"goals": [0, 1]})
    pool = handiwork.make("UR5-Bowl5RandCamEnv-v0", 2)
    obs, _ = pool.reset(options={"goals": [0, 1]})
    assert obs in pool.observation_space and obs["rgb"].shape == (2, 5, 240, 240, 3)
    np.testing.assert_array_equal(obs["observation"], states[:, :7])
    eyes = obs["eye"].reshape(10, 12)
    assert len(np.unique(eyes[:, 10])) == 10
    assert (np.abs(np.linalg.norm(eyes[:, 9:], axis=1) - 1.62) < 0.14).all()
    shown = np.flatnonzero((obs["segmentation"][0] == 6).any(axis=(1, 2)))  # the arm may hide it
    assert len(shown) >= 3
    for view in shown:
        row, column = np.nonzero(obs["segmentation"][0, view] == 6)
        rays = np.array([column - 119.5, 119.5 - row, np.full(len(row), -120 * 3**0.5)])
        points = eyes[view, :9].reshape(3, 3) @ (
            rays / -rays[2] * obs["depth"][0, view, row, column]
        )
        assert np.abs(points.T + eyes[view, 9:] - states[0, 7:10]).max() < 0.034
    fixed = handiwork.make("ur5-bowl-cam", 2, camera=Camera(size=32, channels="depth")).reset()[0]
    assert fixed.keys() == {"observation", "depth", "eye"} and fixed["depth"].shape == (2, 32, 32)
    np.testing.assert_allclose(fixed["eye"][:, 9:], [[1.4304, 0, 0.7605]] * 2, atol=1e-4)


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("UR5-Paris-AugEGL-BowlCamEnv-v0", "UR5-BowlRandCamEnv-v0"),
        ("UR5-Paris-Aug-SaladEnv-v0", "UR5-SaladEnv-v0"),
        ("ur5_bowl5randcamenv_v0", "UR5-Bowl5RandCamEnv-v0"),
        (" ur5-simple-pour-no-drops ", "UR5-SimplePourNoDropsEnv-v0"),
        ("ur5 bowl perturbed randcam", "UR5-BowlPerturbedRandCamEnv-v0"),
        ("UR5-BreakfastCam", "UR5-SaladCamEnv-v0"),
    ],
)
def test_names(typed, name):
    assert find_suite(typed).name == name


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("UR5-SoupEnv-v0", {}, "choose from Bowl, BowlPerturbed, SimplePour"),
        ("UR5-SaladPerturbedEnv-v0", {}, "choose from Bowl, BowlPerturbed"),
        ("UR5-Bowl99RandCamEnv-v0", {}, "number of views must be"),
        ("push,UR5-BowlEnv-v0", {}, "give UR5-BowlEnv-v0 alone"),
        ("ur5-bowl,ur5-salad", {}, "unknown UR5 scene"),
        ("ur5-bowl", {"action_space": "joints"}, "tool_lin, tool_lin_ori"),
        ("push", {"action_space": "tool_lin"}, "for the UR5 scenes"),
        ("ur5-bowl", {"vary": ["mass=2"]}, "vary is for Meta-World"),
        ("ur5-bowl", {"camera": Camera()}, "for frames, UR5-BowlCamEnv-v0"),
        ("ur5-bowl-cam", {"camera": Camera(mode="stock")}, "places its own cameras"),
        ("ur5-bowl", {"envs_per_task": 10**6}, "to 10,000"),
    ],
)
def test_bad_input(task, options, message):
    with pytest.raises(InputError, match=message):
        handiwork.make(task, **options)
