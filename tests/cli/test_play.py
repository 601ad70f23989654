"""Windows and the keyboard, under a virtual display."""

import os
import subprocess
import sys
import time

import numpy as np
import pytest

import handiwork
from handiwork.cli import main

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Xvfb and xdotool")


@pytest.fixture
def display():
    line = ["Xvfb", "-displayfd", "1", "-screen", "0", "800x600x24", "-nolisten", "tcp"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as server:
        yield os.environ | {"DISPLAY": f":{server.stdout.readline().strip()}"}
        server.terminate()


def xdotool(display, line):
    subprocess.run(["xdotool", *line.split()], env=display, check=True, timeout=300)


@linux
def test_keys_drive_the_arm_and_the_episode_is_recorded(display, tmp_path):
    line = [sys.executable, "-m", "handiwork", "play", "--task", "reach", "--out", tmp_path / "d"]
    with subprocess.Popen(line, env=display, stdout=subprocess.PIPE, text=True) as game:
        try:
            xdotool(display, "search --sync --onlyvisible --name ^handiwork$ windowfocus --sync")
            time.sleep(1)
            xdotool(display, "keydown d sleep 1 keyup d key space sleep 1 key Return")
            assert game.stdout.readline().startswith("Episode 1 failed")
            xdotool(display, "key Escape")
            assert game.wait(60) == 0
        finally:
            game.kill()
    (episode,) = handiwork.load_demos(tmp_path / "d")
    assert episode.actions[:, 0].max() > 0 and not episode.actions[:, 1:3].any()
    assert episode.actions[-1, 3] == 1
    pool = handiwork.make("reach")
    pool.reset()
    episode.enter(pool)
    again = [pool.step(action[None])[0][0] for action in episode.actions]
    np.testing.assert_array_equal(again, episode.observations[1:])


@linux
def test_a_single_environment_shows_its_steps(display):
    script = """
import gymnasium, handiwork, subprocess
env = gymnasium.make("handiwork/reach-v3", render_mode="human", num_goals=1)
env.reset()
env.step(env.action_space.sample())
assert env.render() is None
subprocess.run(["xdotool", "search", "--onlyvisible", "--name", "^handiwork$"], check=True)
env.close()
"""
    subprocess.run([sys.executable, "-c", script], env=display, check=True, timeout=300)


@linux
def test_without_a_display_it_says_what_is_missing(monkeypatch, capsys):
    for name in "DISPLAY", "WAYLAND_DISPLAY":
        monkeypatch.delenv(name, raising=False)
    assert main(["play", "--task", "push"]) == 2
    assert "neither DISPLAY nor WAYLAND_DISPLAY is set" in capsys.readouterr().err
