"""Real frames from a real OpenGL back end, read back from the files."""

import os
import subprocess
import sys

import imageio_ffmpeg
import numpy as np
import pytest
from PIL import Image

import handiwork
from handiwork import HandiworkError
from handiwork.cli import main
from handiwork.evaluation.recording import Recorder
from handiwork.evaluation.trials import Trial
from handiwork.files import new_file
from handiwork.processes import WorkerDiedError
from handiwork.sim.cameras.opengl import BackEnds
from handiwork.videos import encoding
from handiwork.videos.grid import default_columns
from handiwork.videos.renderer import Renderer, VideoSettings

GREEN, RED, DARK = (21, 128, 61), (185, 28, 28), (24, 24, 27)


def record(out, flags):
    assert main(["video", *flags.split(), "--out", str(out)]) == 0


def first_and_last(path):
    with Image.open(path) as gif:
        first = np.array(gif.convert("RGB"), int)
        gif.seek(gif.n_frames - 1)
        return first, np.array(gif.convert("RGB"), int)


def test_a_grid_marks_each_outcome_when_it_is_known(tmp_path, capsys):
    flags = "--task reach,stick-pull --model-path expert --max-steps 70 --steps-per-frame 8"
    record(tmp_path / "a grid.GIF", f"{flags} --size 96")
    assert "1 of 2 succeeded" in capsys.readouterr().out
    first, last = first_and_last(tmp_path / "a grid.GIF")
    assert first.shape == (96, 192, 3)
    np.testing.assert_allclose(first[0, [10, 106]], [DARK, DARK], atol=12)
    np.testing.assert_allclose(last[0, [10, 106]], [GREEN, RED], atol=12)
    assert np.abs(first - last)[4:80, 4:92].max() > 100  # the arm has moved


def test_an_mp4_is_written_with_no_display_and_a_useless_preference(tmp_path):
    environment = {name: value for name, value in os.environ.items() if "DISPLAY" not in name}
    flags = "video --task push --size 64 --max-steps 20 --out=-x.mp4"
    subprocess.run(
        [sys.executable, "-m", "handiwork", *flags.split()],
        env=environment | {"MUJOCO_GL": "vulkan"},
        cwd=tmp_path,
        check=True,
    )
    about, *frames = imageio_ffmpeg.read_frames(str(tmp_path / "-x.mp4"))
    assert (about["size"], about["fps"], len(frames)) == ((64, 64), 25, 26)
    assert np.frombuffer(frames[0], np.uint8).std() > 20


def test_the_function_films_a_function_under_a_protocol(tmp_path, monkeypatch):
    def policy(batch):
        shapes.append((batch["state"].shape, batch["image"].shape))
        return np.ones((1, 2, 4))

    shapes, protocol = [], tmp_path / "small.toml"
    protocol.write_text('state_values = 4\n[camera]\nname = "corner2"\nsize = 32')
    monkeypatch.setenv("MUJOCO_GL", preferred := os.environ.get("MUJOCO_GL", "osmesa"))
    out = handiwork.video(
        policy, "push", tmp_path / "a.gif", protocol=protocol, size=32, max_steps=3
    )
    assert shapes == [((1, 4), (1, 32, 32, 3))] * 2 and first_and_last(out)[0].shape == (32, 32, 3)
    assert os.environ["MUJOCO_GL"] == preferred and callable(handiwork.video)
    with pytest.raises(handiwork.InputError, match="is it size"):
        handiwork.video(policy, "push", out, sise=32)


def pictures(task, goals, camera):
    recorder = Recorder(handiwork.load("expert"), Trial.checked(task, max_steps=1))
    episodes = [recorder.one(task, goal) for goal in goals]
    with Renderer().render(episodes, VideoSettings(camera, 200)) as clips:
        return [np.array(clip.frame(0), int) for clip in clips], episodes


def marker(picture):
    """The row and column of the blue goal's centre."""
    return np.argwhere(picture[..., 2] > picture[..., :2].max(axis=-1) + 80).mean(axis=0)


@pytest.mark.parametrize("camera", ["overview", "corner", "corner2", "corner4"])
def test_frames_are_upright(camera):
    (picture,), _ = pictures("pick-place-v3", [0], camera)
    sky = (np.ptp(picture, axis=-1) < 12) & (np.abs(picture[..., 0] - 128) < 8)
    assert np.argwhere(sky)[:, 0].mean() < 70


def test_the_goal_is_drawn_where_it_is_and_not_mirrored():
    # This camera stands behind the robot's right side, so +x is to the right and +z is up.
    frames, episodes = pictures("pick-place-v3", range(4), "corner4")
    goals = np.array([episode.observations[0, -3:] for episode in episodes])
    rows, columns = np.array([marker(frame) for frame in frames]).T
    assert np.corrcoef(goals[:, 2] - goals[:, 0] / 2, rows)[0, 1] < -0.9
    assert np.corrcoef(goals[:, 0] + goals[:, 1], columns)[0, 1] > 0.8


def test_a_gymnasium_environment_draws_itself(tmp_path):
    flags = "--task Hopper-v5 --model-path random --size 64 --max-steps 8 --steps-per-frame 7"
    record(tmp_path / "hop.gif", flags)
    first, last = first_and_last(tmp_path / "hop.gif")
    assert first.std() > 20 and (first != last).any()


def test_with_no_back_end_the_package_is_named():
    renderer = Renderer()
    renderer._back_ends.names = ["missing"]
    episode = Recorder(handiwork.load("random"), Trial.checked("reach")).one("reach-v3", 0)
    with (
        pytest.raises(HandiworkError, match="apt install libosmesa6"),
        renderer.render([episode], VideoSettings()),
    ):
        pass


def test_grids_are_wide_and_full():
    assert [default_columns(n) for n in (1, 2, 6, 10, 50)] == [1, 2, 3, 5, 10]


def test_a_job_that_crashes_is_not_blamed_on_opengl():
    def crash(variables):
        raise WorkerDiedError("the gears are stuck")

    back_ends = BackEnds("osmesa")
    with pytest.raises(WorkerDiedError, match=r"^a worker process died: the gears are stuck$"):
        back_ends.attempt(crash)


@pytest.mark.parametrize("frames", [3, 300])
def test_a_failure_of_ffmpeg_keeps_the_old_video(tmp_path, monkeypatch, frames):
    noise = np.random.default_rng(0).integers(256, size=(frames, 33, 33, 3), dtype="u1")

    def write():
        with new_file(out) as draft:
            encoding.write(draft, map(Image.fromarray, noise), None)

    out, limited = tmp_path / "x.mp4", tmp_path / "ffmpeg"
    write()
    good = out.read_bytes()
    # As on a disk that fills at the last block.
    limits = f"trap '' XFSZ; ulimit -f {(len(good) - 1) // 512}"
    limited.write_text(f'#!/bin/sh\n{limits}; exec "{imageio_ffmpeg.get_ffmpeg_exe()}" "$@"\n')
    limited.chmod(0o755)
    monkeypatch.setenv("IMAGEIO_FFMPEG_EXE", str(limited))
    with pytest.raises(HandiworkError, match=r"cannot write .*x\.mp4: FFmpeg failed: .*too large"):
        write()
    assert out.read_bytes() == good and len(list(tmp_path.iterdir())) == 2
