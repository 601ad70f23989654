"""LeRobot datasets, out and in. tests/test_with_lerobot.py hands them to LeRobot itself."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import handiwork
from handiwork import InputError, ffmpeg
from handiwork.cli import main
from handiwork.data import lerobot, sources
from handiwork.data.episodes import Demonstration
from handiwork.data.lerobot import stats, writing
from handiwork.data.prompts import find_prompts
from handiwork.evaluation.trials import Trial
from handiwork.sim.cameras.stock_frames import StockFrames
from handiwork.sim.suites import ALL_TASKS

SAMPLES = Path(__file__).parents[1] / "samples"
THEIRS = SAMPLES / "demos-by-lerobot"  # by LeRobot 0.7.1, with lerobot/metaworld_mt50's columns
TABLE, EPISODES = "data/chunk-000/file-000.parquet", "meta/episodes/chunk-000/file-000.parquet"
VIDEO = "videos/observation.images.top/chunk-000/file-000.mp4"
SHORT = {"format": "lerobot", "keep_failed": True, "max_steps": 3}


@pytest.fixture
def shots(monkeypatch):
    """What frames are drawn from, in order. Each frame is a grey that depends on its pose."""
    taken, submit = [], StockFrames.submit
    monkeypatch.setattr(StockFrames, "_draw", lambda _, shot: np.full((16, 16, 3), grey(shot)))
    monkeypatch.setattr(
        StockFrames, "submit", lambda s, shot: taken.append(shot) or submit(s, shot)
    )
    return taken


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(THEIRS, tmp_path / "copy")


def grey(shot):
    return np.uint8(shot.pose.sum() * 1e4 % 200 + 20)


def edit_info(folder, **values):
    path = folder / lerobot.INFO_FILE
    path.write_text(json.dumps(json.loads(path.read_text()) | values))


def without(folder, name):
    features = json.loads((folder / lerobot.INFO_FILE).read_text())["features"]
    edit_info(folder, features={key: f for key, f in features.items() if key != name})


def replace_column(folder, name, values):
    table = pq.read_table(folder / TABLE).drop_columns(name)
    pq.write_table(table.append_column(name, pa.array(values)), folder / TABLE)


def test_each_row_has_what_the_protocol_shows_before_its_action(tmp_path, shots):
    out = handiwork.record("expert", "push", tmp_path / "out", episodes=2, **SHORT)
    table = pq.read_table(out / TABLE).to_pydict()
    trial = Trial.checked("push", protocol="lerobot", episodes=2, goal_seed=42)
    with closing(trial.pool("push-v3", True)) as pool:
        obs = trial.begin(pool, np.arange(2))[0]
        for step in range(3):
            np.testing.assert_array_equal(
                table["observation.state"][step::3], np.float32(obs[:, :4])
            )
            np.testing.assert_equal(shots[step::3], pool.shots(np.arange(2)))
            obs = pool.step(table["action"][step::3])[0]
    about, *frames = imageio_ffmpeg.read_frames(str(next(out.rglob("*.mp4"))))
    np.testing.assert_allclose([frame[0] for frame in frames], list(map(grey, shots)), atol=3)
    second = pq.read_table(out / EPISODES).to_pylist()[1]
    assert about["fps"] * second["videos/observation.image/from_timestamp"] == 3
    inputs = [name for name in table if name.startswith("observation")]
    assert inputs == ["observation.state"], "a policy would learn to need any other"


def test_a_function_is_recorded_on_the_protocols_batches(tmp_path, shots):
    def policy(batch):
        seen.append((batch["state"].shape, batch["image"].shape, batch["prompt"]))
        return np.zeros((1, 20, 4))

    seen, prompts = [], tmp_path / "prompts.json"
    prompts.write_text('{"reach": "Go"}')
    settings = {"episodes": 1, "max_steps": 6, "protocol": "rlinf", "prompts": prompts}
    (episode,) = handiwork.load_demos(handiwork.record(policy, "reach", tmp_path / "x", **settings))
    assert seen == [((1, 4), (1, 16, 16, 3), ["Go"])] * 2
    assert len(episode.actions) == 6 and episode.goal is None


def test_converting_and_reading_keep_the_episodes(demos_dir, tmp_path, shots, capsys):
    flags = ["--convert", str(demos_dir), "--format", "lerobot", "--out", str(tmp_path / "out")]
    assert main(["demos", *flags]) == 0 and "6 episodes (0 failed ones" in capsys.readouterr().out
    episodes = handiwork.load_demos(demos_dir)
    for one, other in zip(episodes, handiwork.load_demos(tmp_path / "out"), strict=True):
        assert one.task == other.task and (one.successes == other.successes).all()
        np.testing.assert_array_equal(one.actions, other.actions)
        np.testing.assert_array_equal(np.float32(one.observations), other.observations)
    actions = np.vstack([episode.actions for episode in episodes]).astype(float)
    written = json.loads((tmp_path / "out/meta/stats.json").read_text())["action"]
    for name in "min", "max", "mean", "std":
        np.testing.assert_allclose(written[name], getattr(actions, name)(axis=0))
    flags = ["--convert", str(THEIRS), "--format", "lerobot", "--out", str(tmp_path / "x")]
    assert main(["demos", *flags]) == 2 and "without frames" in capsys.readouterr().err
    assert main(["demos", *flags, "--protocol", "official"]) == 0


def test_all_50_tasks_keep_distinct_labels_whatever_the_prompts(tmp_path):
    arrays = {"observations": np.ones((2, 39)), "actions": np.ones((1, 4)), "rewards": np.ones(1)}
    episodes = [Demonstration(task=task, **arrays) for task in ALL_TASKS]
    view = writing.View(4, dict.fromkeys(ALL_TASKS, "=Go"), None)
    writing.write(tmp_path, [writing.Part(episodes, tmp_path, None)], view, {})
    prompts = find_prompts(ALL_TASKS, tmp_path, "lerobot").sentences
    assert len(set(prompts.values())) == 50 and prompts["push-v3"] == "=Go (push-v3)"
    (tmp_path / lerobot.NOTES_FILE).unlink()  # as LeRobot's editing tools do
    assert tuple(episode.task for episode in handiwork.load_demos(tmp_path)) == ALL_TASKS


def test_an_interrupted_recording_draws_only_the_rest(tmp_path, shots, monkeypatch):
    def interrupted(self, shot):
        if len(shots) > 30:
            raise KeyboardInterrupt
        return draw(self, shot)

    draw, out = StockFrames._draw, tmp_path / "out"
    monkeypatch.setattr(StockFrames, "_draw", interrupted)
    with pytest.raises(KeyboardInterrupt):
        handiwork.record("expert", "reach", out, episodes=11, **SHORT)
    with pytest.raises(InputError, match="protocol is lerobot there and rlinf here"):
        handiwork.record("expert", "reach", out, episodes=11, protocol="rlinf", **SHORT)
    shots.clear()
    handiwork.record("expert", "reach", out, episodes=11, **SHORT)
    assert len(shots) == 3 and len(handiwork.load_demos(out)) == 11
    assert sorted(entry.name for entry in out.iterdir()) == sorted(lerobot.FOLDERS)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--task reach --max-steps 2 --episodes 1", "every episode failed; pass --keep-failed"),
        ("--task Pendulum-v1", "is for Meta-World, not Pendulum-v1"),
        ("--task Pendulum-v1 --protocol official --model-path random", "is for Meta-World"),
        ("--task reach --num-goals 3", "leave --num-goals out"),
    ],
)
def test_refusals_leave_nothing(tmp_path, capsys, flags, message):
    assert main(["demos", "--format", "lerobot", *flags.split(), "--out", str(tmp_path / "x")]) == 2
    assert message in capsys.readouterr().err and not list(tmp_path.iterdir())


def test_the_stored_sample_opens():
    (episode,) = handiwork.load_demos(SAMPLES / "demos-lerobot-1")
    assert episode.task == "push-v3" and episode.observations.shape == (4, 39) and episode.failed


def test_task_id_parts_the_tasks_that_share_a_label():
    back, push = handiwork.load_demos(THEIRS)
    assert (back.task, push.task) == ("push-back-v3", "push-v3") and not push.failed
    np.testing.assert_allclose(push.observations[:, 38], [0.38, 0.381, 0.382, 0.383], rtol=1e-6)
    np.testing.assert_allclose(push.actions[:, 0], [0, 0.1, 0.2], rtol=1e-6)
    assert {TABLE, VIDEO} < sources.files_of(str(THEIRS)).keys()


def test_labels_that_name_no_task_are_not_guessed_at(copy):
    edit_info(copy, robot_type="other")  # whose task_id could mean anything
    with closing(handiwork.make("push", num_goals=1)) as pool:
        assert [episode.task for episode in sources.read(copy, pool)] == ["push-v3"] * 2
        replace_column(copy, "task_index", [0] * 4 + [1] * 4)
        pq.write_table(pa.table({"task_index": [0, 1], "x": ["A", "B"]}), copy / lerobot.TASKS_FILE)
        with pytest.raises(InputError, match=r"name them in meta/handiwork\.json"):
            list(sources.read(copy, pool))
        (copy / lerobot.NOTES_FILE).write_text('{"labels": {"Push": "B"}}')
        assert [episode.observations[0, 0] for episode in sources.read(copy, pool)] == [
            np.float32(0.38)
        ]
        without(copy, "observation.environment_state")
        with pytest.raises(InputError, match="has 4 state values and no observation"):
            list(sources.read(copy, pool))


def halve(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def first_rows(path, count):
    pq.write_table(pq.read_table(path).slice(0, count), path)


def five_frames(path):
    ffmpeg.write_mp4(path, iter(np.zeros((5, 16, 16, 3), np.uint8)), 80, ())


FAULTS = {
    "mp4 is missing": lambda d: (d / VIDEO).unlink(),
    "mp4 has 0 readable frames, and episode 0 ends at frame 4": lambda d: halve(d / VIDEO),
    "mp4 has 5 readable frames": lambda d: five_frames(d / VIDEO),
    "file-000.parquet is missing": lambda d: (d / TABLE).unlink(),
    "file-000.parquet is damaged": lambda d: halve(d / TABLE),
    "parquet has 6 rows, and should have 8": lambda d: first_rows(d / TABLE, 6),
    "episodes has 0 episodes": lambda d: (d / EPISODES).unlink(),
    "episodes has 1 episodes, and should have 2": lambda d: first_rows(d / EPISODES, 1),
    "tasks.parquet is missing": lambda d: (d / lerobot.TASKS_FILE).unlink(),
    "info.json is missing": lambda d: (d / lerobot.INFO_FILE).unlink(),
    "info.json is damaged": lambda d: halve(d / lerobot.INFO_FILE),
    "of version v2.1": lambda d: edit_info(d, codebase_version="v2.1"),
    "video_path must be like": lambda d: edit_info(d, video_path="videos/../../x.mp4"),
    "needs the columns action": lambda d: without(d, "action"),
    "rows of action differ": lambda d: replace_column(d, "action", [[0.0]] * 7 + [None]),
    "action must hold a number": lambda d: replace_column(d, "action", ["up"] * 8),
    "actions holds nan": lambda d: replace_column(d, "action", [[np.nan] * 4] * 8),
    "nearest is 'Slide it'": lambda d: (d / lerobot.NOTES_FILE).write_text(
        '{"labels": {"a": "S"}}'
    ),
    "upgrade handiwork": lambda d: (d / lerobot.NOTES_FILE).write_text('{"format_version": 2}'),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_missing_short_or_damaged_file_is_named(copy, message):
    FAULTS[message](copy)
    with pytest.raises(InputError, match=message):
        handiwork.load_demos(copy)


def test_the_statistics_of_frames_have_lerobots_shape():
    frames = stats.of_frames(np.full((2, 4, 4, 3), (0, 51, 255), np.uint8))
    both = stats.merged(frames, frames)
    assert both["count"] == [4] and both["q50"] == [[[0.0]], [[0.2]], [[1.0]]]
