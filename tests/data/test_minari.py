"""Exchange with the real Minari library, in both directions."""

import json

import gymnasium
import minari
import numpy as np
import pytest
from gymnasium.spaces import Box
from minari.data_collector import EpisodeBuffer

import handiwork
from handiwork import InputError
from handiwork.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(autouse=True)
def datasets(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))


@pytest.mark.parametrize(("task", "model"), [("push", "expert"), ("Pendulum-v1", "random")])
def test_minari_opens_what_we_write_and_replays_it(tmp_path, task, model):
    flags = f"demos --task {task} --model-path {model} --episodes 2 --goal-seed 5 --format minari"
    assert main([*flags.split(), "--out", str(tmp_path / "mine-v0")]) == 0
    assert list(minari.list_local_datasets()) == ["mine-v0"]
    dataset = minari.load_dataset("mine-v0")
    episode, (facts,) = dataset[1], dataset.storage.get_episode_metadata([1])
    assert dataset.total_steps == len(dataset[0]) + len(episode)
    assert episode.truncations.nonzero()[0].tolist() == [len(episode) - 1]
    env = dataset.recover_environment()
    played = [env.reset(seed=facts.get("seed"), options=facts.get("options"))[0]]
    played += [env.step(action)[0] for action in episode.actions]
    np.testing.assert_array_equal(played, episode.observations)


def test_a_round_trip_keeps_all_but_the_rows(tmp_path, demos_dir):
    there, back = str(tmp_path / "there"), str(tmp_path / "back")
    assert main(["demos", "--convert", str(demos_dir), "--format", "Minari", "--out", there]) == 0
    assert minari.MinariDataset(f"{there}/data").total_episodes == 6
    assert main(["demos", "--convert", there, "--out", back]) == 0
    for old, new in zip(*map(handiwork.load_demos, (demos_dir, back)), strict=True):
        np.testing.assert_equal(vars(old) | {"rows": None}, vars(new))


def test_we_read_what_minaris_collector_wrote():
    env = minari.DataCollector(gymnasium.make("Pendulum-v1"))
    obs = [env.reset(seed=1)[0]] + [env.step(np.ones(1, "f4"))[0] for _ in range(200)]
    env.create_dataset("swings/steady-v0")
    (episode,) = handiwork.load_demos("minari:swings/steady-v0")
    assert (episode.task, episode.failed, episode.terminated) == ("Pendulum-v1", False, False)
    np.testing.assert_array_equal(episode.observations, obs)


def foreign(*changes, env=None):
    fields = {
        "observations": np.ones((4, 39)),
        "actions": np.zeros((3, 4)),
        "rewards": np.zeros(3),
        "terminations": np.zeros(3, bool),
        "truncations": np.ones(3, bool),
    }
    buffers = [EpisodeBuffer(**fields | change) for change in changes]
    spaces = {"observation_space": Box(-9, 9, (39,)), "action_space": Box(-1, 1, (4,))}
    minari.create_dataset_from_buffers("theirs-v0", buffers, env, **spaces)
    return "minari:theirs-v0"


def poisoned(shape, step, value):
    array = np.ones(shape)
    array[step] = value
    return array


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ([], "holds no episodes"),
        (
            [{}, {"observations": np.ones((4, 49))}],
            r"episode 1 is of another environment: .*\(49, 4\).*\(39, 4\)",
        ),
        ([{"observations": np.ones((3, 39))}], r"episode 0: observations .*\(3, 39\).*\(4, 39\)"),
        ([{"actions": np.ones((3, 7))}], r"episode 0 is of another .*\(39, 7\).*\(39, 4\)"),
        ([{}, {"actions": poisoned((3, 4), 2, np.nan)}], "episode 1: actions holds nan at step 2"),
        ([{"rewards": poisoned(3, 1, np.inf)}], "episode 0: rewards holds inf at step 1"),
        ([{"infos": {"success": np.zeros(4)}}], "marked as failed; .* --keep-failed"),
        ([{"observations": np.zeros((4, 39))}], "hide the goal"),
    ],
)
def test_bad_demonstrations_are_refused_by_episode_and_field(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        handiwork.train(handiwork.BCConfig(demos=foreign(*changes)), "push", run_dir=tmp_path / "r")
    assert not (tmp_path / "r").exists()


@pytest.mark.parametrize(
    ("env", "task", "message"),
    [
        (
            "handiwork/reach-v3",
            "push",
            "no episode of push-v3; its task is reach-v3 from episode 0",
        ),
        (None, "push,reach", "episode 0: task is not stated"),
    ],
)
def test_demonstrations_of_another_task_are_refused(tmp_path, env, task, message):
    config = handiwork.BCConfig(demos=foreign({}, env=env))
    with pytest.raises(InputError, match=message):
        handiwork.train(config, task, run_dir=tmp_path / "run")


def test_a_dataset_cannot_make_us_run_its_code(tmp_path):
    source, file = foreign({}, env="Pendulum-v1"), tmp_path / "theirs-v0/data/metadata.json"
    metadata = json.loads(file.read_text())
    spec = {"entry_point": "os:mkdir", "kwargs": {"path": str(tmp_path / "ran")}}
    metadata["env_spec"] = json.dumps(json.loads(metadata["env_spec"]) | spec)
    del metadata["action_space"]
    file.write_text(json.dumps(metadata))
    with pytest.raises(InputError, match="must state"):
        handiwork.load_demos(source)
    assert not (tmp_path / "ran").exists()
