from contextlib import closing

import gymnasium
import numpy as np
import pytest
import toys

import handiwork
from handiwork import InputError


@pytest.fixture
def table():
    return toys.demonstrations("Line-v0", lambda obs: -obs / 4, 3)


def test_episodes_are_found_with_or_without_their_marks(tmp_path, table):
    np.savez(tmp_path / "marked.npz", **table)
    unmarked = table | {"timeouts": np.zeros((30, 1))}
    np.savez_compressed(tmp_path / "b.npz", **{k.title(): v for k, v in unmarked.items()})
    for name in "marked.npz", "b.npz":
        episodes = handiwork.load_demos(tmp_path / name)
        assert [len(episode.actions) for episode in episodes] == [10, 10, 10]
        np.testing.assert_array_equal(
            episodes[1].observations[1:], table["next_observations"][10:20]
        )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"actions": None}, "lacks actions"),
        ({"rewards": np.array([{"a": 1}] * 30)}, "rewards holds pickled objects"),
        ({"observations": np.full((30, 1), np.nan)}, "observations holds nan in row 0"),
        ({"terminals": np.zeros(29)}, "terminals has shape"),
        ({"seed": np.array(["one"] * 30)}, "seed must hold numbers"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, table, change, message):
    np.savez(tmp_path / "d.npz", **{k: v for k, v in (table | change).items() if v is not None})
    with pytest.raises(InputError, match=message):
        handiwork.load_demos(tmp_path / "d.npz")


def test_a_damaged_file_is_refused_or_reads_the_same(tmp_path, table):
    path, rng = tmp_path / "d.npz", np.random.default_rng(0)
    np.savez(path, **table)
    whole, actions = path.read_bytes(), table["actions"]
    for place in rng.integers(len(whole), size=150):
        for damaged in whole[:place], whole[:place] + rng.bytes(1) + whole[place + 1 :]:
            path.write_bytes(damaged)
            try:
                episodes = handiwork.load_demos(path)
            except InputError:
                continue
            np.testing.assert_array_equal(np.vstack([e.actions for e in episodes]), actions)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_walker_is_reset_exactly_from_its_seed_and_nearly_from_its_pose(tmp_path, threads):
    env, rng, poses = (
        gymnasium.make("Hopper-v5", max_episode_steps=30),
        np.random.default_rng(0),
        [],
    )

    def act(_):
        poses.append(env.unwrapped.state_vector())
        return rng.uniform(-0.1, 0.1, 3).astype("f4")

    table = toys.demonstrations(env, act, 1)
    qpos, qvel = np.hsplit(np.array(poses), 2)
    for seed, tolerance in (table["seed"], 0), (table["seed"] + 1, 1e-6):
        np.savez(tmp_path / "d.npz", **table | {"qpos": qpos, "qvel": qvel, "seed": seed})
        (episode,) = handiwork.load_demos(tmp_path / "d.npz")
        with closing(handiwork.make("Hopper-v5", envs_per_task=2, threads=threads)) as pool:
            pool.reset()
            episode.enter(pool, 20, env=1)
            saved = pool.snapshot()
            for _ in range(2):
                obs = pool.step(episode.actions[[20, 20]])[0]
                np.testing.assert_allclose(obs[1], episode.observations[21], 0, tolerance)
                pool.restore(saved)
