"""Demonstrations and snapshots of Gymnasium and UR5 tasks, in each stored format."""

import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import handiwork
from handiwork.algos.inverse.expert import Expert
from handiwork.data import sources

SAMPLES = Path(__file__).parent.parent / "samples"
DEMOS = {
    "demos-format-1-gymnasium": "Pendulum-v1",
    "demos-format-1-ur5": "UR5-BowlEnv-v0",
    "demos-minari-hopper": "Hopper-v5",
    "demos-format-2": "Pendulum-v1",
}


@pytest.mark.parametrize(("name", "task"), DEMOS.items())
@pytest.mark.parametrize("goal_seed", [7, 42])
def test_stored_episodes_replay(name, task, goal_seed):
    episode = handiwork.load_demos(SAMPLES / name)[1]
    assert (episode.task, episode.goal_seed, episode.goal) == (task, 7, 1)
    with closing(handiwork.make(task, goal_seed=goal_seed, threads=1)) as pool:
        pool.reset()
        episode.enter(pool, 4)
        pool.restore(pool.snapshot())
        for step in range(4, 8):
            obs = pool.step(episode.actions[None, step])[0]
            np.testing.assert_allclose(obs[0], episode.observations[step + 1], atol=1e-6)


@pytest.mark.parametrize(("name", "task"), list(DEMOS.items())[:2])
def test_stored_episodes_can_be_learned_from_and_reset_to(name, task):
    with closing(handiwork.make(task, threads=1)) as pool:
        expert = Expert(str(SAMPLES / name), pool, False, None, None)
        assert len(expert.episodes) == len(handiwork.load_demos(SAMPLES / name))
        expert.check_resets(pool)


@pytest.mark.parametrize(
    ("version", "name", "task"),
    [
        (1, "gymnasium", "Pendulum-v1"),
        (1, "ur5", "UR5-BowlEnv-v0"),
        (2, "gymnasium", "Pendulum-v1"),
    ],
)
def test_a_stored_snapshot_goes_on_as_it_did(version, name, task):
    folder = SAMPLES / f"snapshot-format-{version}"
    with closing(handiwork.make(task, 2, goal_seed=7, max_episode_steps=20, threads=1)) as pool:
        pool.restore(folder / f"{name}.safetensors")
        for _ in range(5):
            obs = pool.step(np.full(pool.action_space.shape, 0.3))[0]
            pool.restore(pool.snapshot())
    np.testing.assert_allclose(obs, np.loadtxt(folder / f"{name}-after-5-steps.txt"), atol=1e-6)


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("demos-format-1", ["demos.json", "episodes-1.safetensors"]),
        ("demos-minari-hopper", ["main_data.hdf5", "metadata.json"]),
    ],
)
def test_only_a_formats_own_files_are_listed(tmp_path, name, files):
    inside = sources.locate(copy := str(shutil.copytree(SAMPLES / name, tmp_path / name)))
    (inside / "1").mkdir()
    for stray in ".env", "notes.json", "1/.env":
        (inside / stray).write_text("mine")
    assert list(sources.files_of(copy).items()) == [(file, inside / file) for file in files]
    (tmp_path / "d.npz").touch()
    assert sources.files_of(str(tmp_path)) == {"d.npz": tmp_path / "d.npz"}
