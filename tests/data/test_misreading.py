"""Demonstrations and flags that must not pass for something else."""

import shutil
from contextlib import closing
from pathlib import Path

import gymnasium
import minari
import numpy as np
import pytest
import toys
from gymnasium.wrappers import RescaleAction

import handiwork
from handiwork import InputError
from handiwork.cli import main
from handiwork.data import sources
from handiwork.data.episodes import Demonstration

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ROOT = Path(__file__).parent.parent.parent
PENDULUM = gymnasium.spec("Pendulum-v1").entry_point
gymnasium.register("Moon-v0", PENDULUM, max_episode_steps=5, kwargs={"g": 1.6})
gymnasium.register("Leaper-v0", gymnasium.spec("Hopper-v5").entry_point, max_episode_steps=5)


def demos(flags, out):
    return main(["demos", *flags.split(), "--out", str(out)])


def learned(source, task):
    with closing(handiwork.make(task, threads=1)) as pool:
        return sources.to_learn_from(str(source), pool)


@pytest.fixture
def table():
    return toys.demonstrations("Line-v0", lambda obs: -obs / 4, 3)


@pytest.mark.parametrize("coarse", ["observations", "next_observations"])
def test_half_precision_splits_no_episode(tmp_path, table, coarse):
    np.savez(tmp_path / "d.npz", **table | {coarse: table[coarse].astype("f2")})
    episodes = handiwork.load_demos(tmp_path / "d.npz")
    assert [len(episode.actions) for episode in episodes] == [10, 10, 10]
    pool = handiwork.make("Line-v0")
    pool.reset()
    for episode in episodes:
        episode.enter(pool, 3)


def test_goals_in_another_precision_are_not_appended_twice(tmp_path, table):
    np.savez(tmp_path / "d.npz", **table, goals=table["observations"].astype("f4"))
    assert handiwork.load_demos(tmp_path / "d.npz")[0].observations.shape == (11, 1)


def test_actions_far_outside_the_bounds_are_refused(tmp_path, table):
    file, largest = tmp_path / "d.npz", np.abs(table["actions"]).max()
    np.savez(file, **table | {"actions": 1.01 * table["actions"] / largest})
    assert len(learned(file, "Line-v0")) == 3
    for factor in 2, 100:
        np.savez(file, **table | {"actions": factor * table["actions"] / largest})
        with pytest.raises(InputError, match=r"actions holds .* Line-v0 takes -1 to 1"):
            learned(file, "Line-v0")


def test_a_scripted_experts_unclipped_actions_are_not(tmp_path):
    table = {name: np.ones((2, 39)) for name in ("observations", "next_observations")}
    table |= {name: np.zeros(2) for name in ("terminals", "timeouts")}
    np.savez(tmp_path / "d.npz", **table, actions=[[9.0, -4, 0, 1]] * 2)
    assert learned(tmp_path / "d.npz", "reach")
    np.savez(tmp_path / "d.npz", **table, actions=[[9.0, -4, 0, 10]] * 2)
    with pytest.raises(InputError, match="actions holds 10 at step 0"):
        learned(tmp_path / "d.npz", "reach")


@pytest.fixture
def collect(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))

    def collected(wrap=lambda env: env, **arguments):
        env = gymnasium.make("Pendulum-v1", max_episode_steps=3, **arguments)
        env = minari.DataCollector(wrap(env))
        env.reset(seed=1)
        for _ in range(3):
            env.step(np.ones(1, "f4"))
        env.create_dataset("theirs-v0")
        return "minari:theirs-v0"

    return collected


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ({"wrap": lambda env: RescaleAction(env, -1.0, 1.0)}, r"actions from \[-1.\] to \[1.\]"),
        ({"wrap": gymnasium.wrappers.NormalizeObservation}, "the wrapper NormalizeObservation"),
        ({"g": 1.6}, "recorded with g=1.6, unlike Pendulum-v1"),
    ],
)
def test_a_dataset_of_a_changed_environment_is_refused(tmp_path, collect, how, message):
    source = collect(**how)
    with pytest.raises(InputError, match=message):
        handiwork.train(handiwork.BCConfig(demos=source), "Pendulum-v1", run_dir=tmp_path / "run")
    assert demos(f"--convert {source}", tmp_path / "copy") == 2
    assert len(handiwork.load_demos(source)) == 1


@pytest.mark.parametrize(
    ("how", "task", "other"),
    [
        ({"g": 10.0, "render_mode": None}, "Pendulum-v1", "Moon-v0"),
        ({}, "Pendulum-v1", "Moon-v0"),
        ({"g": 1.6}, "Moon-v0", "Pendulum-v1"),
    ],
)
def test_a_dataset_fits_the_id_that_has_its_arguments(collect, how, task, other):
    source = collect(**how)
    assert [episode.task for episode in learned(source, task)] == [task]
    with pytest.raises(InputError):
        learned(source, other)


def test_falls_are_failures_and_are_not_cloned(tmp_path, capsys):
    assert demos("--task Hopper-v5 --model-path random --episodes 5", tmp_path) == 0
    assert "5 marked as failed" in capsys.readouterr().out
    for source in tmp_path, ROOT / "tests/samples/demos-minari-hopper":
        with pytest.raises(InputError, match="every episode of Hopper-v5 is marked as failed"):
            learned(source, "Hopper-v5")


@pytest.mark.parametrize(
    ("task", "rewards", "fell"),
    [
        ("InvertedPendulum-v5", [0, 0, 0], True),
        ("Leaper-v0", [0, 0, 0], True),
        ("BipedalWalker-v3", [0.2, -0.1, -100], True),
        ("BipedalWalker-v3", [0.2, 0.3, 0.1], False),
        ("MountainCarContinuous-v0", [-0.1, -0.1, 99.9], False),
        ("Balance-v0", [1, 1, 1], True),
        ("Balance-v0", [1, 1, 0], True),
        ("Arrive-v0", [-1, -1, -1], False),
        ("Arrive-v0", [0, 0, 1], False),
        ("Unpaid-v0", [0, 0, 0], False),
    ],
)
def test_which_endings_are_falls(task, rewards, fell):
    arrays = {"observations": np.zeros((4, 1)), "actions": np.zeros((3, 1))}
    for terminated in True, False:
        episode = Demonstration(
            task=task, rewards=np.array(rewards), terminated=terminated, **arrays
        )
        assert episode.failed == (fell and terminated)


class Rare(toys.Line):
    """It speaks of success only when there is one."""

    def reset(self, *, seed=None, options=None):
        self.info = {"success": True} if seed == 42 + 10 else {}
        return super().reset(seed=seed)

    def step(self, action):
        return *super().step(action)[:4], self.info


gymnasium.register("Rare-v0", Rare, max_episode_steps=2)


def test_episodes_before_the_first_reported_success_have_failed(tmp_path):
    assert demos("--task Rare-v0 --model-path random --episodes 11", tmp_path) == 0
    assert [episode.failed for episode in handiwork.load_demos(tmp_path)] == [True] * 10 + [False]


CONVERT = f"demos --convert {ROOT}/tests/samples/demos-format-1"
RANDOM = "--model-path random --max-steps 2 --task"


@pytest.mark.parametrize(
    ("command", "flag"),
    [
        *(
            (CONVERT, flag)
            for flag in (
                *("--episodes 50", "--noise=0.1", "--seed 1", "--model-path expert"),
                *("--max_steps 5", "--steps-after-success 3", "--goal-seed 1", "--num-goals 2"),
            )
        ),
        (f"demos {RANDOM} Line-v0", "--seed 1"),
        (f"demos {RANDOM} Line-v0", "--steps-after-success 3"),
        (f"video {RANDOM} ur5-bowl", "--steps-after-success 3"),
        (f"video {RANDOM} Hopper-v5", "--shadows"),
        (f"video {RANDOM} Hopper-v5", "--camera overview"),
        (f"video {RANDOM} reach", "--columns 2"),
    ],
)
def test_a_flag_with_no_effect_is_refused(tmp_path, capsys, command, flag):
    assert main([*command.split(), *flag.split(), "--out", str(tmp_path / "out.gif")]) == 2
    name = flag.replace("=", " ").split()[0].replace("_", "-")
    assert f"leave {name} out" in capsys.readouterr().err and not list(tmp_path.iterdir())


def test_num_goals_counts_a_gymnasium_tasks_starts(tmp_path):
    assert demos(f"{RANDOM} Line-v0 --episodes 3 --num-goals 2", tmp_path) == 0
    first, second, third = (e.observations[0, 0] for e in handiwork.load_demos(tmp_path))
    assert first == third != second


@pytest.mark.parametrize("format_", ["handiwork", "minari"])
def test_no_folders_name_is_stored(tmp_path, monkeypatch, format_):
    (private := tmp_path / "private").mkdir()
    handiwork.load("zoo:hopper").save(private / "model.safetensors")
    xml = shutil.copy(Path(gymnasium.__file__).parent / "envs/mujoco/assets/hopper.xml", private)
    monkeypatch.setattr(gymnasium.spec("Hopper-v5"), "kwargs", {"xml_file": xml})
    for name, flags in {
        "model.safetensors": f"--task Hopper-v5 --model-path {private}/model.safetensors",
        "stack.py": f"--task {ROOT}/examples/stack.py --model-path random",
        "copy": f"--convert {shutil.copytree(CONVERT.split()[-1], private / 'copy')}",
    }.items():
        short = "" if name == "copy" else "--episodes 1 --max-steps 2"
        out = tmp_path / name[:4]
        assert demos(f"{flags} {short} --format {format_}", out) == 0
        stored = b"".join(file.read_bytes() for file in out.rglob("*") if file.is_file())
        assert name.encode() in stored and b"private" not in stored and b"examples" not in stored
