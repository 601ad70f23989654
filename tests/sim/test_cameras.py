"""Fast frames against geometry and against stock ones, and stock ones against Meta-World's own."""

import os
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

import handiwork
from handiwork import Camera, InputError

EVERY = ("rgb", "depth", "segmentation")
DOWN = Camera(
    position=(0.05, 0.75, 0.5), look_at=(0.05, 0.75, 0), fovy=60, size=200, channels=EVERY
)
STOCK = """
import sys, metaworld, numpy as np
benchmark = metaworld.MT1("push-v3", seed=42)
env = benchmark.train_classes["push-v3"](render_mode="rgb_array", camera_name="corner")
env.set_task(benchmark.train_tasks[1])
env.reset()
for _ in range(5):
    env.step(np.array([1, 0.5, -1, 1], np.float32))
np.save(sys.argv[1], env.render())
"""


def moved(task="push", envs=1, **options):
    pool = handiwork.make(task, envs, **{"num_goals": 2, "goal_order": "fixed"} | options)
    pool.reset()
    for _ in range(5):
        obs, *_ = pool.step(np.tile([1, 0.5, -1, 1], (pool.num_envs, 1)))
    return pool, obs


def test_stock_frames_are_meta_worlds_own_to_the_pixel(tmp_path):
    camera, file = Camera("corner", 480, mode="stock", upright=False), tmp_path / "frame.npy"
    with closing(moved(envs=2, sim="stock")[0]) as stock, closing(moved("push,reach", 2)[0]) as two:
        ours = [pool.frames(camera, [1])["rgb"][0] for pool in (stock, two)]
        two.frames(replace(camera, size=32, markers=False))  # another scene, size and option
        ours.append(two.frames(camera, 1)["rgb"][0])
        (back_end,) = two._cameras._stock._back_ends.names
    variables = os.environ | {"MUJOCO_GL": back_end}
    subprocess.run([sys.executable, "-c", STOCK, file], env=variables, check=True)
    np.testing.assert_array_equal(ours, [np.load(file)] * 3)


def test_fast_frames_are_close_to_stock_ones():
    vary = {"size": 1.4, "colour": 0.3, "lighting": 0.8}
    cameras = [Camera(name, 64, EVERY, samples=2) for name in ("corner", "corner2", "gripperPOV")]
    cameras.append(replace(DOWN, size=(48, 64), samples=2, crop=(4, 8, 40, 50)))
    with closing(moved("push,door-open", vary=vary)[0]) as pool:
        for camera in cameras:
            fast = pool.frames(replace(camera, shadows=True))
            stock = pool.frames(replace(camera, mode="stock"))
            assert np.abs(fast["rgb"] - stock["rgb"].astype(int)).mean() < 10, camera
            assert (fast["segmentation"] == stock["segmentation"]).mean() > 0.97, camera
            assert (np.abs(fast["depth"] - stock["depth"]) < 0.01).mean() > 0.93, camera


@pytest.mark.parametrize("size", [1.0, 1.5])
def test_depth_and_segmentation_put_the_puck_where_it_is(size):
    pool = handiwork.make("push", object_position=(0.09, 0.69), num_goals=1, vary={"size": size})
    pool.reset()
    frames, names = pool.frames(DOWN), pool.segment_names()
    puck = frames["segmentation"][0] == names.index("obj")
    top = puck & np.isclose(frames["depth"][0], depth := 0.5 - 0.04 * size, atol=1e-3)
    scale = 100 / np.tan(np.radians(30)) / depth  # pixels to the metre, up there
    np.testing.assert_allclose(
        np.argwhere(top).mean(0), 99.5 + scale * np.array([0.06, 0.04]), 0.01
    )
    assert top.sum() == pytest.approx(np.pi * (0.02 * size * scale) ** 2, rel=0.1)
    assert frames["depth"][0, 20, 180] == pytest.approx(0.5, abs=1e-5)
    assert names[frames["segmentation"][0, 20, 180]] == "scenery"


@pytest.mark.parametrize("mode", ["fast", "stock"])
def test_a_hidden_goal_is_hidden_in_pixels_and_in_that_pool_alone(mode):
    camera = Camera("corner", 96, EVERY, mode)
    place = {"object_position": (0, 0.6)}
    with (
        closing(moved("pick-place", 2, hide_goal=True, **place)[0]) as hidden,
        closing(moved("pick-place", 2, **place)[0]) as shown,
    ):
        for pool, own in (shown, camera), (hidden, camera), (shown, replace(camera, markers=False)):
            differ = [(a != b).any() for a, b in pool.frames(own).values()]
            assert differ == [pool is shown and own.markers] * 3


def test_a_pool_with_a_camera_observes_frames_and_ends_on_the_right_one():
    camera = Camera("topview", (24, 32), "depth,RGB")
    pool = handiwork.make("ML1:reach", 2, num_goals=1, camera=camera, max_episode_steps=9)
    first, _ = pool.reset()
    for _ in range(9):
        obs, *_, info = pool.step(np.ones((2, 4)))
    assert obs in pool.observation_space and obs.keys() == {"observation", "rgb", "depth"}
    assert (obs["rgb"] == first["rgb"]).all()
    assert (final := info["final_obs"][1]) in pool.single_observation_space
    assert (final["rgb"] != obs["rgb"][1]).any()
    np.testing.assert_array_equal(pool.render(), obs["rgb"])


def test_a_frame_depends_on_neither_threads_nor_its_neighbours_nor_a_crop():
    (one, _), (many, _) = moved(threads=1), moved("door-open,push", 20, threads=3)
    camera = Camera("corner2", 60, EVERY, shadows=True)
    for channel, frames in many.frames(camera).items():
        np.testing.assert_array_equal(frames[[20, 38]], [one.frames(camera)[channel][0]] * 2)
    part = one.frames(replace(camera, crop=(10, 20, 30, 25)))["segmentation"]
    np.testing.assert_array_equal(part, one.frames(camera)["segmentation"][:, 10:40, 20:45])


def test_a_goal_image_shows_the_puck_on_its_goal_and_changes_nothing():
    pool = handiwork.make("push", 2, goal_position=(0.05, 0.85), num_goals=2, hide_goal=True)
    pool.reset()
    before = pool.rows()
    camera = replace(DOWN, position=(0.05, 1.05, 0.15), look_at=(0.05, 0.85, 0.02))
    images, label = handiwork.goal_images(pool, camera), pool.segment_names().index("obj")
    assert images["solved"].all() and (pool.rows() == before).all()
    for depth, labels in zip(images["depth"], images["segmentation"], strict=True):
        assert np.median(depth[labels == label]) == pytest.approx(0.24, abs=0.06)
    now = pool.frames(camera)
    assert now["depth"][now["segmentation"] == label].min() > 0.3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": 5000}, "size must be a whole number from 8 to 2,048"),
        ({"size": 1024, "samples": 4}, "size times samples is 4,096"),
        ({"name": "side"}, "overview, corner"),
        ({"channels": ["heat"]}, "rgb, depth, segmentation"),
        ({"crop": (80, 0, 10, 10)}, "must hold a part"),
        ({"look_at": (0, 0, 0)}, "needs a position"),
        ({"position": (1, 1, 1), "look_at": (1, 1, 1)}, "must differ"),
    ],
)
def test_bad_cameras_are_named(options, message):
    with pytest.raises(InputError, match=message):
        Camera(**options)


def test_too_many_pixels_are_refused_before_any_is_drawn():
    with pytest.raises(InputError, match="100 frames of size 2048 by 2048"):
        handiwork.make("push", 100, camera=Camera(size=2048))
    with pytest.raises(InputError, match="smaller size"):
        moved(envs=100)[0].frames(Camera(size=2048))


@pytest.mark.parametrize("name", ["texture", "light_direction", "camera_pose"])
def test_visual_randomization_changes_both_modes_alike_and_each_episode_anew(name):
    camera = Camera("corner4", 48, samples=2, shadows=True)
    frames = {}
    for vary in None, f"{name}={0.1 if name == 'camera_pose' else 0.6}":
        with closing(handiwork.make("push", 2, num_goals=1, vary=vary, seed=3)) as pool:
            obs, _ = pool.reset()
            both = (pool.frames(replace(camera, mode=mode))["rgb"] for mode in ("fast", "stock"))
            frames[bool(vary)] = np.array(list(both), float)
            np.testing.assert_array_equal(obs[0], obs[1])
    fast, stock = frames[True] - frames[False]
    assert np.corrcoef(fast.ravel(), stock.ravel())[0, 1] > 0.6
    assert np.abs(fast[0] - fast[1]).mean() > 1


def test_a_camera_pool_draws_each_frame_once(monkeypatch):
    pool = handiwork.make("push", 3, num_goals=2, camera=Camera(size=16), max_episode_steps=2)
    pool.reset()
    drawn, draw = [], pool.draw
    monkeypatch.setattr(pool, "draw", lambda *a: drawn.append(len(a[2])) or draw(*a))
    pool.step(np.ones((3, 4)))
    pool.reset(options={"reset_mask": np.array([False, True, True])})
    obs, *_, info = pool.step(np.ones((3, 4)))
    assert drawn == [3, 2, 3, 1]
    np.testing.assert_array_equal(obs["rgb"], pool.frames()["rgb"])
    assert (info["final_obs"][0]["rgb"] != obs["rgb"][0]).any()
