"""Which episodes a video of failures or of demonstrations shows."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import handiwork
from handiwork import InputError
from handiwork.cli import main
from handiwork.videos.renderer import Renderer


@pytest.fixture
def filmed(monkeypatch):
    episodes, render = [], Renderer.render

    def noting(self, own, settings):
        episodes[:] = own
        return render(self, own, replace(settings, steps_per_frame=100))

    monkeypatch.setattr(Renderer, "render", noting)
    return episodes


def test_failures_are_those_of_the_score_with_the_worst_task_first(tmp_path, filmed, capsys):
    how = {"max_steps": 40, "vary": {"action_delay": (0, 2)}}
    score = handiwork.evaluate("expert", "reach,push", sim="native", **how)
    failed = [own for own in score["per_episode"] if not own["success"]]
    assert (
        0
        == score["tasks"]["push-v3"]["success_rate"]
        < score["tasks"]["reach-v3"]["success_rate"]
        < 1
    )
    out = handiwork.video(
        "expert", "reach,push", tmp_path / "a.gif", failures=True, episodes=3, size=32, **how
    )
    wanted = [failed[-50], failed[0], failed[-49]]
    assert [(e.task, e.goal, e.captions[0]) for e in filmed] == [
        (w["task"], w["goal"], w["failure"]) for w in wanted
    ]
    assert [e.rewards.sum() for e in filmed] == pytest.approx([own["return"] for own in wanted])
    assert Image.open(out).size == (96, 32)
    assert (
        main(f"video --task reach --model-path expert --failures --out {tmp_path}/b.gif".split())
        == 0
    )
    assert "No episode failed" in capsys.readouterr().out and list(tmp_path.iterdir()) == [out]


def test_demonstrations_replay_from_their_states_or_their_actions(tmp_path, filmed, demos_dir):
    stored = handiwork.load_demos(demos_dir)
    line = f"video --demos {demos_dir} --episodes 3 --size 32 --out {tmp_path}/a.gif".split()
    assert main(line) == 0 and [e.captions[0] for e in filmed] == [
        "episode 0",
        "episode 3",
        "episode 1",
    ]
    assert main([*line, "--goal", "1"]) == 2
    handiwork.video([replace(stored[4], rows=None)], None, tmp_path / "b.gif", size=32)
    np.testing.assert_array_equal(filmed[0].rows.values, stored[4].rows.values)
    with pytest.raises(InputError, match="cannot be drawn"):
        handiwork.video([replace(stored[4], rows=None, goal=2)], None, tmp_path / "c.gif")
    with pytest.raises(InputError, match="give --task with its file"):
        handiwork.video([replace(stored[4], task="this:Zen-v0")], None, tmp_path / "c.gif")
