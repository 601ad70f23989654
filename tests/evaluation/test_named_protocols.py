"""Protocols' files, what a function is shown under them, prompts and tiers."""

import json
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import handiwork
from handiwork import InputError
from handiwork.cli.tables import print_scores
from handiwork.data.prompts import find_prompts, own_prompt
from handiwork.evaluation.protocols import Protocol, load_protocol
from handiwork.evaluation.scores import Episodes
from handiwork.evaluation.tiers import TIER_OF
from handiwork.evaluation.trials import Trial
from handiwork.sim.cameras.stock_frames import StockFrames
from handiwork.sim.suites import ALL_TASKS

SAMPLES = Path(__file__).parents[1] / "samples"


@pytest.fixture
def shots(monkeypatch):
    """What was drawn, with no OpenGL."""
    drawn = []

    def draw(self, shot):
        drawn.append(shot)
        return np.full(self.camera.shape, 7, np.uint8)

    monkeypatch.setattr(StockFrames, "_draw", draw)
    return drawn


def test_the_official_file_holds_the_defaults_and_a_stored_file_is_read():
    assert load_protocol("Official") == Protocol()
    own = load_protocol(SAMPLES / "protocol-format-1.toml")
    assert (own.name, own.max_steps, own.camera.shape) == (
        "protocol-format-1.toml",
        40,
        (64, 64, 3),
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "sets nothing"),
        ("max_step = 5", "is it max_steps"),
        ("settling_steps = 15", "max_steps can be 485"),
        ('goals = "new"', "ordered, sampled, fresh"),
        ('camera = "corner2"', "must be a table"),
        ("[camera]\ncrop = [400, 0, 100, 100]", "must hold a part"),
        ("format_version = 2", "upgrade handiwork"),
        ("a = " + "[" * 5000, "not valid TOML"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_protocol_file_is_refused(tmp_path, text, message):
    (tmp_path / "own.toml").write_text(text)
    with pytest.raises(InputError, match=f"own.toml.*{message}"):
        load_protocol(tmp_path / "own.toml")


def test_sampled_goals_are_those_of_the_benchmarks_vector_environment():
    trial, rng = Trial.checked("push", protocol="evo1"), np.random.default_rng(4042)
    assert trial.goals.tolist() == [rng.choice(50) for _ in range(10)]
    assert trial.suite.shared_stream == ALL_TASKS
    assert Trial.checked("push", protocol="evo1", episodes=900).distinct_goals == 50


def test_a_function_gets_the_protocols_batches_and_frames_only_when_asked(shots):
    batches = []

    def policy(batch):
        batches.append(batch)
        return np.zeros((len(batch["env"]), 8, 4))

    options = {"protocol": "rlinf", "episodes": 2, "max_steps": 11}
    score = handiwork.evaluate(policy, "reach,push", prompts={"reach": "a", "push": "b"}, **options)
    assert [batch["env"].tolist() for batch in batches] == [[0, 1], [2, 3]] * 3  # 5 actions each
    assert [batch["first"].all() for batch in batches] == [True] * 2 + [False] * 4
    assert (batches[1]["prompt"], batches[1]["state"].shape) == (["b", "b"], (2, 4))
    assert batches[0]["image"].shape == (2, 480, 480, 3) and len(shots) == 12
    assert (score["protocol"], score["prompts"]) == ("rlinf", "given")
    assert score["overrides"] == {"episodes": 2, "max_steps": 11}
    with closing(
        Trial.checked("reach", protocol="lerobot", sim="stock").pool("reach-v3", 0)
    ) as pool:
        pool.reset(options={"goals": [0]})
        settled = [pool.step(np.zeros((1, 4)))[0] for _ in range(15)][-1]
    np.testing.assert_array_equal(batches[0]["state"][0], settled[0, :4])


def test_the_score_depends_on_neither_the_batch_size_nor_the_simulator(shots, tmp_path):
    (file := tmp_path / "own.toml").write_text(
        'episodes = 5\nmax_steps = 35\nsettling_steps = 2\ngoals = "fresh"\n[camera]\nsize = 8'
    )

    def reach(batch):
        towards = 9 * (batch["state"][:, 36:] - batch["state"][:, :3])
        return np.pad(towards, ((0, 0), (0, 1)))[:, None].repeat(3, axis=1)

    first, *others = (
        handiwork.evaluate(reach, "reach", protocol=file, batch_size=size, sim=sim)["tasks"]
        for size, sim in ((1, "native"), (2, "native"), (5, "stock"))
    )
    assert 0 < first["reach-v3"]["success_rate"] < 1
    assert first == others[0]
    assert first["reach-v3"]["mean_return"] == pytest.approx(others[1]["reach-v3"]["mean_return"])


def test_a_built_in_policy_plays_the_protocols_episodes(shots):
    score = handiwork.evaluate("zoo:mt50", "reach", protocol="lerobot", sim="native")
    assert (score["success_rate"], score["episodes"], score["goal_seed"]) == (1.0, 10, 1000)
    assert not shots and "overrides" not in score


def test_tiers_weigh_the_same(capsys):
    wins = np.array([[TIER_OF[task] == "easy"] * 10 for task in ALL_TASKS], float)
    score = Episodes(Trial.checked("MT50", protocol="lerobot"), wins, wins, wins, True).evaluation()
    assert score["success_rate"] == 28 / 50
    assert score["tiers"] == {"easy": 1, "medium": 0, "hard": 0, "very_hard": 0, "mean": 0.25}
    assert score["tier_intervals"]["very_hard"] == pytest.approx([0, 0.0711], abs=1e-4)
    assert score["tier_intervals"]["mean"] == pytest.approx([0.2467, 0.2746], abs=1e-4)
    print_scores(score)
    printed = " ".join(capsys.readouterr().out.split())
    assert "Mean of tiers 25.0% 24.7-27.5" in printed and "Protocol: lerobot" in printed


def test_prompts_come_from_the_projects_files_or_are_ours(tmp_path, monkeypatch, caplog):
    tasks = ("push-v3", "reach-v3")
    assert len(set(map(own_prompt, ALL_TASKS))) == 50
    assert find_prompts(tasks, SAMPLES / "prompts-format-1.json", "evo1")[1]["push-v3"] == "Push it"
    lines = "".join(json.dumps({"task_index": i, "task": f"do {i}"}) + "\n" for i in range(50))
    (tmp_path / "tasks.jsonl").write_text(lines)
    assert find_prompts(tasks, tmp_path / "tasks.jsonl", "evo1")[1]["reach-v3"] == "do 43"
    assert not caplog.text
    assert find_prompts(tasks, None, "evo1").source == "handiwork" and "tasks.jsonl" in caplog.text
    (folder := tmp_path / "lerobot" / "envs").mkdir(parents=True)
    (folder.parent / "__init__.py").write_text("raise SystemExit")
    (folder / "metaworld_config.json").write_text('{"TASK_DESCRIPTIONS": {"push-v3": "Theirs"}}')
    monkeypatch.syspath_prepend(tmp_path)
    assert find_prompts(tasks[:1], None, "lerobot") == ("lerobot", {"push-v3": "Theirs"})


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("p.json", '{"reach": "a"}', "none for push-v3"),
        ("p.json", '{"push": "a", "push-v3": "b"}', "two prompts for push-v3"),
        ("p.json", '{"push": 3}', "must be a sentence"),
        ("p.json", '{"psh": "a"}', "unknown task"),
        ("p.jsonl", '{"task": "a"}\n' * 49, "49 lines cannot be MT50's"),
        ("p.jsonl", '{"task": "a"}\n{', "line 2 is not valid JSON"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_prompts_are_refused(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        find_prompts(["push-v3"], tmp_path / name, "handiwork")
