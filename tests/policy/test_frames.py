"""Frames as users give them to a camera policy: read rightly, or refused with the reason."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

import handiwork
from handiwork import Camera, InputError
from handiwork.evaluation.protocols import load_protocol
from handiwork.policy.vision.recognition import likenesses, recognised, resized
from handiwork.policy.vision.views import VIEWS
from handiwork.sim.metaworld.arm_pool import ArmPool

FIXED = "overview", "corner", "corner2", "corner3", "corner4", "topview"


@pytest.fixture(scope="module")
def pool():
    pool = handiwork.make("push", num_goals=2)
    pool.reset()
    for _ in range(12):
        pool.step(np.array([[0.5, 0.3, -0.6, 1.0]]))
    return pool


@pytest.fixture(scope="module")
def policy():
    return handiwork.load("zoo:mt10-camera")


def whole(pool, name="corner", size=480, **more):
    return pool.frames(Camera(name, size, shadows=True, **more))["rgb"][0]


def test_resizing_takes_the_mean_over_each_pixel():
    row = np.array([0, 30, 60], np.uint8)[None, None, :, None].repeat(3, axis=3)
    np.testing.assert_allclose(resized(row, 1, 2)[0, 0, :, 0], [10, 50], rtol=1e-6)
    np.testing.assert_allclose(resized(row, 2, 6)[0, 1, :, 0], [0, 0, 30, 30, 60, 60], rtol=1e-6)


def test_every_layout_and_size_shows_the_same_window(pool, policy):
    wanted, hand, frame = pool.frames(policy.camera)["rgb"], np.zeros(4), whole(pool)
    for key, state, image, tolerance in [
        ("pixels", "agent_pos", frame, 0),
        ("observation.image", "observation.state", frame, 0),
        ("observation.image", "observation.state", frame[:, ::-1].transpose(2, 0, 1), 0),
        ("rgb", "observation", whole(pool, size=224, samples=2), 2),
        ("pixels", "agent_pos", whole(pool, size=128, samples=3), 4),
    ]:
        images = policy.read({key: image, state: hand})[1]
        assert np.abs(images - wanted.astype(float)).mean() <= tolerance


def test_another_camera_or_orientation_is_named(pool, policy):
    frame = whole(pool)
    for image, message in [
        (whole(pool, "corner4"), "looks like corner4's"),
        (whole(pool, "topview", 84), "looks like topview's"),
        (frame[::-1, ::-1], "corner's, upside down"),
        (frame[:, ::-1], "corner's, mirrored"),
        (frame[:360], "not 360 by 480"),
        (frame[:16, :16], "from 32 to"),
        (frame / 255, "must be uint8"),
    ]:
        with pytest.raises(InputError, match=message):
            policy.act({"pixels": image, "agent_pos": np.zeros(4)}, "push")


def test_each_fixed_camera_is_recognised_and_none_is_mistaken_under_randomization():
    strong = {"colour": 1, "texture": 0.5, "camera_pose": 0.1, "lighting": (0.5, 1.5)}
    for vary in None, strong:
        pool = handiwork.make("door-open,push", 3, num_goals=2, vary=vary, seed=1)
        pool.reset()
        for name in FIXED:
            for frame in pool.frames(Camera(name, 64, shadows=True))["rgb"]:
                assert recognised(likenesses(frame), (name,) if vary else ()) == (name, "")


def test_the_lerobot_view_is_that_protocols_frame(pool):
    with closing(pool.sibling(1, 0)) as own:
        own.reset()
        frame = own.frames(load_protocol("lerobot").camera.drawn)["rgb"]
        window = own.frames(replace(VIEWS["lerobot"], mode="stock"))["rgb"]
    np.testing.assert_array_equal(window, VIEWS["lerobot"].reduced(frame))
    assert recognised(likenesses(frame[0])) == ("corner4", "")


def test_a_policy_with_two_cameras_reads_either_and_skips_frames(pool, monkeypatch, tmp_path):
    policy, hand = handiwork.load("zoo:mt50-camera"), pool.observations()[0, :4]
    for name in "corner4", "corner":
        given = {"pixels": whole(pool, name), "agent_pos": hand}
        seen, task_ids = policy.checked(hand, "push", policy.read(given)[1])
        puck = policy.estimate(seen, task_ids)[0, 4:7]
        np.testing.assert_allclose(puck, pool.observations()[0, 4:7], atol=0.03)
        policy.reset()
        action, blank = policy.act(given, "push"), np.zeros((64, 64, 3), np.uint8)
        np.testing.assert_array_equal(policy.act(given | {"pixels": blank}, "push"), action)
    drawn, draw = [], ArmPool.draw
    monkeypatch.setattr(ArmPool, "draw", lambda *a: drawn.append(len(a[3])) or draw(*a))
    handiwork.evaluate(policy, "push", episodes=2, max_steps=11, sim="native", frames="fast")
    assert drawn == [2] * 3
    with pytest.raises(InputError, match="has no memory"):
        handiwork.export(policy, tmp_path / "a.onnx")
    assert handiwork.load(handiwork.export(policy, tmp_path / "a.tar.gz")).camera.name == "corner"
    with pytest.raises(InputError, match="Kinitro sends frames of the camera corner"):
        handiwork.export(policy.with_cameras(policy.cameras[:1]), tmp_path / "b.tar.gz")
