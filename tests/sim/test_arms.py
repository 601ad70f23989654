"""Other robots, and the turning wrist."""

import json
import math

import numpy as np
import pytest
import toys

import handiwork
from handiwork import InputError
from handiwork.cli import main
from handiwork.sim.suites import find_suite
from handiwork.tasks import Vec, rotated

# Three hinges reach a point, and three more at the wrist hold the hand's direction.
ROBOT = """model = '''
<inertial_/>
'''
flange = "link5"
home = [0, 0.3, 1.6, 0, 1.2, 0]
position = [0, 0.1, 0]
quaternion = [1, 0, 0, 1]
"""
LINKS = zip([0.2, 0.1, 0.5, 0.5, 0.05, 0.05], "zyyzyz", strict=True)
CHAIN = "".join(
    f'<body name="link{n}" pos="0 0 {length}"><geom size="0.03" mass="1"/>'
    f'<joint axis="0 {int(axis == "y")} {int(axis == "z")}"/>'
    for n, (length, axis) in enumerate(LINKS)
)
ROBOT = ROBOT.replace("<inertial_/>", CHAIN + "</body>" * 6)


def played(actions, task="push", **options):
    pool = handiwork.make(task, num_goals=1, threads=1, **options)
    first = pool.reset()[0][0]
    steps = [pool.step(action[None].astype("f4")) for action in actions]
    return np.array([first, *(s[0][0] for s in steps)]), np.array([s[1][0] for s in steps])


@pytest.mark.parametrize("robot", ["sawyer", "panda"])
def test_a_turning_wrist_is_the_same_on_both_simulators(robot):
    actions = np.random.default_rng(0).uniform(-1, 1, (60, 7)) - [0, 0, 0.4, 0, 0, 0.4, 0]
    ours, stock = (played(actions, robot=robot, control="pose", sim=s) for s in ("native", "stock"))
    assert ours[0].shape == (61, 43)
    for own, theirs in zip(ours, stock, strict=True):
        np.testing.assert_allclose(own, theirs, rtol=0, atol=1e-9)


def test_zero_rotation_is_position_control():
    actions = np.random.default_rng(0).uniform(-1, 1, (60, 4))
    usual = played(actions)
    obs, rewards = played(np.insert(actions, [3, 3, 3], 0.0, axis=1), control="pose")
    np.testing.assert_equal((obs[:, :39], rewards), usual)


@pytest.mark.parametrize("physics", ["exact", "fast"])
@pytest.mark.parametrize("axis", range(3))
def test_ten_steps_turn_the_hand_by_half_a_radian(axis, physics):
    actions = np.zeros((80, 7))
    actions[:10, 3 + axis] = 1.0
    still, obs = (played(own, control="pose", physics=physics)[0] for own in (0 * actions, actions))
    w, x, y, z = still[-1, 39:]
    start = Vec(*np.eye(3)[axis - 2])  # a direction across the axis, as the unturned hand holds it
    turned = rotated(rotated(start, (w, -x, -y, -z)), tuple(obs[-1, 39:]))
    expected = math.cos(0.5) * np.eye(3)[axis - 2] + math.sin(0.5) * np.eye(3)[axis - 1]
    np.testing.assert_allclose(turned, expected, atol=0.03)


def test_a_snapshot_keeps_the_wrist():
    pool, turning = handiwork.make("push@pose", num_goals=1), np.full((1, 7), 0.5)
    pool.reset()
    pool.step(turning)
    saved, expected = pool.snapshot(), pool.step(turning)[0]
    pool.restore(saved)
    np.testing.assert_array_equal(pool.step(turning)[0], expected)


@pytest.mark.parametrize("task", ["coffee-button", "door-lock", "window-close"])
def test_the_panda_comes_to_its_start_without_moving_anything(task):
    sawyer, panda = (played([], task, robot=robot)[0][0] for robot in ("sawyer", "panda"))
    np.testing.assert_allclose(panda[4:18], sawyer[4:18], atol=1e-3)
    np.testing.assert_allclose(panda[:3], sawyer[:3], atol=0.015)


@pytest.fixture
def robot(tmp_path):
    (file := tmp_path / "six.toml").write_text(ROBOT)
    return file


def test_the_expert_picks_and_places_with_the_panda_and_with_a_users_arm(robot):
    for arm, name in ("panda", "panda"), (robot, "six.toml"):
        score = handiwork.evaluate("expert", "pick-place", robot=arm, episodes=2, sim="native")
        assert (score["success_rate"], score["robot"]) == (1.0, name)
        assert score["suite"] == f"pick-place-v3@{name}"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"link5"\nhome', '"wrist"\nhome', "flange must be one of link0, link1"),
        ("1.2, 0]", "1.2]", "home must be a list of 6 numbers"),
        ("position", "place", "place"),
        ('size="0.03"', 'sise="0.03"', "line 1: .*sise"),
        ("home =", "home", "cannot read the robot"),
    ],
)
def test_a_fault_in_a_robot_is_named(robot, old, new, message):
    robot.write_text(ROBOT.replace(old, new))
    with pytest.raises(InputError, match=message) as caught:
        handiwork.make("reach", robot=robot, num_goals=1)
    assert "six.toml" in str(caught.value)


def test_names_and_flags_say_the_same():
    assert find_suite("mt10@Panda@POSE") == find_suite("MT10", robot="panda", control="pose")
    assert find_suite("push@panda", robot="sawyer").name == "push-v3"
    for text, arm, message in (
        ("push", {"robot": "ur10"}, "sawyer, panda"),
        ("push", {"control": "torque"}, "position, pose"),
        ("Pendulum-v1", {"robot": "panda"}, "for Meta-World's tasks"),
    ):
        with pytest.raises(InputError, match=message):
            find_suite(text, **arm)


def test_every_command_takes_an_arm_and_refuses_the_policy_of_another(
    tmp_path, monkeypatch, capsys
):
    def run(line, status=0):
        assert main(line.split()) == status
        return capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    toys.train("run", task="push", robot="panda", control="pose", num_goals=1)
    arm, short = "--task push --robot panda --control pose", "--max-steps 3 --episodes 1"
    scored = json.loads(run(f"eval --model-path run {short} --json --sim native").out)
    assert (scored["robot"], scored["control"]) == ("panda", "pose")
    run(f"demos {arm} {short} --num-goals 1 --out demos")
    assert handiwork.load_demos("demos")[0].actions.shape == (3, 7)
    run("video --demos demos --size 32 --out a.gif")
    quick = "--steps 1 --no-score --no-tensorboard --num-goals 1"
    run(f"train bc {arm} --demos demos --keep-failed {quick}")
    for line, advice in {
        f"eval --model-path run --task push --control pose {short}": "--robot panda",
        f"eval --model-path run --task push --robot panda {short}": "--control pose",
        f"eval --model-path zoo:mt10 --task push --robot panda {short}": "--robot sawyer",
        f"train ppo --model-path run --task push {quick}": "--robot panda",
        f"train dagger --teacher zoo:mt10 {arm} {quick}": "--robot sawyer",
        f"train bc --demos demos --task push@pose {quick}": "--robot panda",
        f"train ppo {arm} --protocol official": "the official protocol is for",
    }.items():
        assert advice in run(line, 2).err
