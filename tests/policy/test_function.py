"""A user's function as a model."""

import shutil
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from tiny import DAGGER

import handiwork
from handiwork import HandiworkError, InputError
from handiwork.cli import main
from handiwork.run.digests import file_digests

SAMPLES = Path(__file__).parents[1] / "samples"
REACH = """
def policy(batch):
    state = batch["state"]
    return [[*(5 * (row[36:39] - row[:3])), 0] for row in state]

class Planner:
    def act(self, batch):
        return policy(batch)

planner, number = Planner(), 3
"""


def score(policy, task="reach", **settings):
    return handiwork.evaluate(policy, task, **{"sim": "native", "episodes": 3} | settings)


class Tensor:
    """As a PyTorch tensor that needs gradients, NumPy cannot read it."""

    def __init__(self, values):
        self.tolist = self.detach = lambda: values

    def __array__(self, *_, **__):
        raise RuntimeError


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", list(sys.path))
    (tmp_path / "mine.py").write_text(REACH)
    return tmp_path


def test_a_function_scores_as_the_policy_that_it_calls():
    zoo = handiwork.load("zoo:mt10")

    def policy(batch):
        assert batch.keys() == {"state", "task", "prompt", "env", "first"}
        return zoo.act(batch["state"], batch["task"])

    assert score(policy, "reach,push") == score(zoo, "reach,push")


def test_each_way_to_name_it(folder):
    (folder / "my_package").mkdir()
    shutil.copy("mine.py", "my_package/inner.py")
    names = "mine.py:policy", f"{folder}/mine.py:planner", "my_package.inner:planner.act"
    scores = [score(name) for name in names]
    assert (
        scores[0]["tasks"]["reach-v3"]["success_rate"] == 1 and scores[0] == scores[1] == scores[2]
    )


def test_chunks_are_played_in_turn_and_only_episodes_under_way_are_asked():
    batches, expert = [], handiwork.load("expert")

    def policy(batch):
        batches.append(batch)
        return np.repeat(expert.act(batch["state"], batch["task"])[:, None], 2, axis=1)

    held = {}

    def one_by_one(batch):
        for env, first, state in zip(batch["env"], batch["first"], batch["state"], strict=True):
            if first or not held[env]:
                held[env] = [expert.act(state, "reach")] * 2
        return [held[env].pop() for env in batch["env"]]

    assert score(policy) == score(one_by_one)
    assert batches[0]["first"].all() and not any(batch["first"].any() for batch in batches[1:])
    assert batches[0]["env"].tolist() == [0, 1, 2] and len(batches[-1]["env"]) < 3
    goals = batches[0]["state"][:, 36:]
    assert all((batch["state"][:, 36:] == goals[batch["env"]]).all() for batch in batches)


def test_act_plays_a_chunk_within_the_bounds_until_reset():
    policy = handiwork.load(lambda batch: [[[step - 0.5, 0, 0, 0] for step in range(3)]])
    played = [policy.act(np.zeros(39))[0] for _ in range(4)]
    policy.reset()
    assert [*played, policy.act(np.zeros(39))[0]] == [-0.5, 0.5, 1.0, -0.5, -0.5]


@pytest.mark.parametrize("answer", [Tensor([[1, 0, 0, 0]]), [Tensor([1.0, 0, 0, 0])]])
def test_tensors_are_actions(answer):
    assert handiwork.load(lambda batch: answer).act(np.zeros(39)).tolist() == [1, 0, 0, 0]


def test_a_networks_activation_is_not_its_method_act():
    class Network:
        act = np.tanh

        def __call__(self, batch):
            return self.act(batch["state"][:, :4])

    assert not handiwork.load(Network()).act(np.zeros(39)).any()


def test_it_takes_a_gymnasium_environments_sizes():
    def policy(batch):
        assert batch["state"].shape[1] == 3 and set(batch["task"]) == {"Pendulum-v1"}
        return np.full((len(batch["env"]), 1), 9)

    assert score(policy, "Pendulum-v1", max_steps=2)["tasks"]
    agent = handiwork.RLAgent(model_path=policy, task="Pendulum-v1")
    assert agent.act(np.zeros(3)).tolist() == [2]


def test_a_suite_that_hides_the_task_hides_it_from_a_function():
    told = set()

    def policy(batch):
        told.update(batch["task"], batch["prompt"])
        return np.zeros((1, 4))

    with closing(handiwork.make("reach")) as pool:
        pool.settings = replace(pool.settings, suite=replace(pool.settings.suite, name="ML10"))
        handiwork.load(policy).on(pool).act(np.zeros(39))
    assert told == {""}


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (np.zeros(4), r"shape \(3, 4\) or \(3, chunk, 4\).* shape \(4,\) on reach-v3 at step 1"),
        (np.zeros((3, 0, 4)), r"gave shape \(3, 0, 4\)"),
        (np.zeros((3, 2, 7)), r"gave shape \(3, 2, 7\)"),
        (None, "gave None"),
        ((np.zeros((3, 4)), None), "a tuple whose parts"),
        ([["1"] * 4] * 3, "a list whose parts"),
        ({"actions": 1}, "the keys actions"),
        (np.full((3, 4), np.nan), "NaN or infinity on reach-v3 at step 1"),
        (np.full((3, 4), 1e300), "NaN or infinity"),
    ],
)
def test_a_bad_answer_gets_one_message(answer, message):
    with pytest.raises(InputError, match=message):
        score(lambda batch: answer)


def test_a_failure_shows_the_users_own_traceback_the_task_and_the_step(folder, capsys):
    source = "def policy(batch):\n    return [[[0] * 4] * 6] if batch['first'][0] else 1 / 0\n"
    (folder / "bad.py").write_text(source)
    line = "eval --task reach --episodes 1 --sim native --no-tensorboard --log-level error"
    assert main([*line.split(), "--model-path", "bad.py:policy"]) == 1
    first, *rest = capsys.readouterr().err.strip().splitlines()[-6:]
    assert first == "handiwork: bad.py:policy failed on reach-v3 at step 7:"
    assert 'bad.py", line 2' in rest[1] and rest[-1].startswith("ZeroDivisionError")
    with pytest.raises(HandiworkError, match="protocol with a camera") as caught:
        score(lambda batch: batch["image"])
    assert isinstance(caught.value.__cause__, KeyError)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("mine.py", "as in mine.py:policy"),
        ("mine.py:polcy", "has no polcy; .*: policy, planner"),
        ("mine.py:Planner", "is a class"),
        ("mine.py:number", "give a function"),
        ("other.py:policy", "no file at other.py"),
        ("no_such.module:policy", "no module no_such"),
        ("broken.py:policy", r'(?s)broken.py", line 1.*No module named .absent'),
        ("broken:policy", r'(?s)broken.py", line 1.*No module named .absent'),
    ],
)
def test_a_bad_name_gets_one_message(folder, model, message):
    (folder / "broken.py").write_text("import absent")
    with pytest.raises(InputError, match=message):
        handiwork.load(model)


def test_no_stored_file_runs_code(folder):
    (folder / "trap.py").write_text("open('ran', 'w')\ndef policy(batch): ...")
    run = shutil.copytree(SAMPLES / "released-runs" / "dagger", folder / "run")
    config = (run / "config.toml").read_text()
    (run / "config.toml").write_text(config.replace('"expert"', '"trap.py:policy"'))
    assert main(["report", "run", "--no-clips", "--out", "page.html"]) == 0
    handiwork.load(shutil.copytree(run, folder / "named" / "trap.py:policy"))
    for model in Path("trap.py:policy"), "trap.py":
        with pytest.raises(InputError):
            handiwork.load(model)
    assert main(["export", "--model-path", "trap.py:policy", "--out", "a.onnx"]) == 2
    before = file_digests(replace(DAGGER, teacher="trap.py:policy"), None)
    (folder / "trap.py").write_text("open('ran', 'w')")
    assert before != file_digests(replace(DAGGER, teacher="trap.py:policy"), None)
    assert not (folder / "ran").exists()
