"""A protocol's starts and frames against Meta-World's own, and frames that come out wrong."""

import os
import subprocess
import sys
from contextlib import closing
from zlib import crc32

import numpy as np
import pytest

from handiwork import HandiworkError
from handiwork.evaluation.trials import Trial
from handiwork.sim.cameras.opengl import StockRenderer
from handiwork.sim.cameras.stock_camera import resized

ACTION = [1, 0.5, -1, 1]
STOCK = f"""
import sys, numpy as np
from metaworld.env_dict import ALL_V3_ENVIRONMENTS
env = ALL_V3_ENVIRONMENTS["window-close-v3"](render_mode="rgb_array", camera_name="corner2")
env.model.cam_pos[2] = 0.75, 0.075, 0.7
env._set_task_called, env._freeze_rand_vec, env.seeded_rand_vec = True, False, True
env.seed(1001)
states, frames = [env.reset()[0]], [env.render()]
states += [env.step(np.array({ACTION}, np.float32))[0] for _ in range(3)][-1:]
np.savez(sys.argv[1], states=states, frames=[*frames, env.render()])
"""


def test_starts_and_frames_equal_those_of_a_seeded_stock_environment(tmp_path):
    """This task's reset displays its window where the state does not have it."""
    trial = Trial.checked("window-close", protocol="lerobot", episodes=2, sim="stock", threads=1)
    with closing(trial.pool("window-close-v3", False)) as pool:
        states, shots = [trial.begin(pool, np.array([1]))[0]], pool.shots(np.array([0]))
        states += [pool.step([ACTION])[0] for _ in range(3)][-1:]
        shots += pool.shots(np.array([0]))
    with closing(trial.stock_frames()) as frames:
        ours = frames.draw(shots[::-1])[::-1]
        variables = os.environ | {"MUJOCO_GL": frames._renderers[0]._back_ends.names[0]}
    subprocess.run([sys.executable, "-c", STOCK, tmp_path / "stock.npz"], env=variables, check=True)
    theirs = np.load(tmp_path / "stock.npz")
    np.testing.assert_array_equal(np.vstack(states)[:, :36], theirs["states"][:, :36])
    np.testing.assert_array_equal(ours, theirs["frames"][:, ::-1, ::-1])


@pytest.mark.parametrize("fault", ["blank", "partly black", "as noise"])
def test_a_spoiled_frame_is_refused(monkeypatch, fault):
    frame = np.full((1, 480, 480, 3), 90, np.uint8)
    if fault == "partly black":
        frame[:, 300:] = 0
    if fault == "as noise":
        frame = np.random.default_rng(0).integers(256, size=frame.shape, dtype=np.uint8)
    monkeypatch.setattr(StockRenderer, "draw", lambda *_, **__: {"rgb": frame})
    trial = Trial.checked("reach", protocol="lerobot", episodes=1, sim="stock")
    with closing(trial.pool("reach-v3", False)) as pool, closing(trial.stock_frames()) as frames:
        pool.reset()
        with pytest.raises(HandiworkError, match=f"reach-v3 came out {fault}"):
            frames.draw(pool.shots(np.array([0])))


def test_resizing_gives_opencvs_values():
    frame = (np.arange(3 * 320 * 320) ** 2 % 251).astype(np.uint8).reshape(320, 320, 3)
    assert crc32(resized(frame, 448).tobytes()) == 2635323826  # of cv2.resize, in OpenCV 4.14
