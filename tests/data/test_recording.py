import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import handiwork
from handiwork import InputError
from handiwork.cli import main
from handiwork.data import folder

SAMPLE = Path(__file__).parent.parent / "samples" / "demos-format-1"


def record(out, flags):
    assert main(["demos", *flags.split(), "--out", str(out)]) == 0
    return handiwork.load_demos(out)


def test_the_stored_actions_repeat_each_episode_on_the_stock_simulator(demos_dir):
    episodes, expert = handiwork.load_demos(demos_dir), handiwork.load("expert")
    assert [(e.task, e.goal) for e in episodes[2:4]] == [("reach-v3", 2), ("push-v3", 0)]
    for episode in episodes:
        pool = handiwork.make(episode.task, sim="stock", goal_seed=episode.goal_seed)
        obs, _ = pool.reset(options={"goals": [episode.goal]})
        np.testing.assert_array_equal(obs[0], episode.observations[0])
        for step, action in enumerate(episode.actions):
            obs, reward, _, _, info = pool.step(action[None])
            np.testing.assert_allclose(obs[0], episode.observations[step + 1], atol=1e-9)
            assert reward[0] == pytest.approx(episode.rewards[step])
            assert info["success"][0] == episode.successes[step]
        assert len(episode.actions) == episode.successes.argmax() + 21
        noise = episode.actions - expert.act(episode.observations[:-1], episode.task)
        assert np.abs(episode.actions).max() <= 1 and 0.15 < noise.std() < 0.35


@pytest.mark.parametrize("stored", [False, True], ids=["fresh", "sample"])
def test_an_episode_can_be_entered_midway_in_any_pool_with_its_task(demos_dir, stored):
    episode = handiwork.load_demos(SAMPLE if stored else demos_dir)[-1]
    pool = handiwork.make("drawer-open,push", goal_seed=3, num_goals=1)
    before, _ = pool.reset()
    obs = episode.enter(pool, 30, env=0)
    np.testing.assert_array_equal(obs, [episode.observations[30], before[1]])
    for step in range(30, 40):
        obs, reward, *_ = pool.step(episode.actions[[step, step]])
        np.testing.assert_allclose(
            obs[0], episode.observations[step + 1], atol=stored * 1e-6, rtol=0
        )
        assert reward[0] == pytest.approx(episode.rewards[step], abs=1e-4)

    with pytest.raises(InputError, match="step must be"):
        episode.enter(pool, len(episode.actions))
    for flags, message in ({"task": "reach"}, "no push-v3"), ({"sim": "stock"}, "only a native"):
        other = handiwork.make(**{"task": "push"} | flags)
        other.reset()
        with pytest.raises(InputError, match=message):
            episode.enter(other)


def test_failures_are_marked_and_end_on_their_true_last_observation(tmp_path, capsys):
    (episode,) = record(tmp_path, "--task push --model-path random --episodes 1 --max-steps 30")
    assert episode.failed and "1 marked as failed" in capsys.readouterr().out
    assert episode.observations.shape == (31, 39)
    np.testing.assert_array_equal(episode.observations[30, 18:21], episode.observations[29, :3])


def test_a_gymnasium_task_is_recorded_in_its_own_units(tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "_BYTES_PER_PART", 500)
    episodes = record(tmp_path, "--task toys:Exit-v0 --model-path random --episodes 12 --noise 1")
    assert len(episodes) == 12 and len(list(tmp_path.glob("episodes-*"))) > 1
    for episode in episodes:
        assert episode.terminated == (episode.actions[-1, 0] > 11)
        assert np.abs(episode.actions - 11).max() <= 1 and episode.rows is None


def test_nothing_is_overwritten_or_left_half_written(tmp_path, capsys):
    flags = ["demos", "--model-path", "random", "--out"]
    assert main([*flags, f"{tmp_path}/new", "--task", "toys:Exit-raises-v0"]) == 1
    assert not list(tmp_path.iterdir())
    (tmp_path / "notes").write_text("mine")
    for out in tmp_path, tmp_path / "notes":
        assert main([*flags, str(out), "--task", "push"]) == 2
    assert "not empty" in capsys.readouterr().err and (tmp_path / "notes").read_text() == "mine"


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("episodes-1.safetensors", lambda b: b[:-9], "damaged"),
        ("demos.json", lambda b: b[:20], "demos.json is damaged"),
        ("demos.json", lambda b: json.dumps(json.loads(b) | {"parts": 2}).encode(), "episodes-2"),
        ("demos.json", lambda b: json.dumps(json.loads(b) | {"parts": 0}).encode(), "no episodes"),
        ("demos.json", lambda b: b'{"format_version": 3}', "upgrade handiwork"),
    ],
)
def test_a_damaged_folder_is_refused(tmp_path, name, change, message):
    file = shutil.copytree(SAMPLE, tmp_path / "demos") / name
    file.write_bytes(change(file.read_bytes()))
    with pytest.raises(InputError, match=message):
        handiwork.load_demos(file.parent)
