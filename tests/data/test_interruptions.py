"""A recording that is cut off, or that meets another."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import toys  # noqa: F401 (registers its environments)

import handiwork
from handiwork import InputError
from handiwork.cli import main
from handiwork.evaluation.recording import Recorder
from handiwork.policy.trained import TrainedPolicy

FLAGS = "demos --task Line-v0 --model-path random --episodes 25 --noise 0.5"


def run(out, more=""):
    return main([*FLAGS.split(), *more.split(), "--out", str(out)])


def before_batches(monkeypatch, deed):
    """Call ``deed`` with each batch's first episode, and give the list of those."""
    record, firsts = Recorder._record, []

    def watched(self, pool, episodes, rng):
        firsts.append(int(episodes[0]))
        deed(firsts[-1])
        return record(self, pool, episodes, rng)

    monkeypatch.setattr(Recorder, "_record", watched)
    return firsts


def assert_same(one, other):
    np.testing.assert_equal(*([vars(e) for e in handiwork.load_demos(f)] for f in (one, other)))
    assert sorted(p.name for p in one.rglob("*")) == sorted(p.name for p in other.rglob("*"))


@pytest.mark.parametrize("format_", ["handiwork", "minari"])
def test_a_killed_recording_goes_on_to_the_same_result(tmp_path, monkeypatch, capsys, format_):
    whole, killed, flags = tmp_path / "whole", tmp_path / "killed", f"--format {format_}"
    whole.mkdir()
    # A copy made midway is what a kill leaves.
    firsts = before_batches(monkeypatch, lambda n: n == 20 and shutil.copytree(whole, killed))
    assert run(whole, flags) == 0
    with pytest.raises(InputError, match="is unfinished"):
        handiwork.load_demos(killed)
    assert run(killed, f"{flags} --goal-seed 3") == 2
    assert "goal_seed is 42 there and 3 here" in capsys.readouterr().err

    monkeypatch.undo()
    firsts = before_batches(monkeypatch, lambda n: None)
    assert run(killed, flags) == 0 and firsts == [20]
    assert_same(whole, killed)
    assert run(killed, flags) == 2 and not list(killed.glob(".*"))


def test_a_recording_cut_off_while_it_moves_its_files_goes_on(tmp_path, monkeypatch):
    rename = Path.rename

    def interrupted(self, target):
        if target.name == "demos.json":
            raise KeyboardInterrupt
        return rename(self, target)

    assert run(tmp_path / "whole") == 0
    monkeypatch.setattr(Path, "rename", interrupted)
    assert run(tmp_path / "cut") == 1
    monkeypatch.undo()
    assert run(tmp_path / "cut") == 0
    assert_same(tmp_path / "whole", tmp_path / "cut")


def test_a_changed_model_cannot_finish_a_recording(tmp_path, monkeypatch, capsys):
    def interrupt(first):
        if first:
            raise KeyboardInterrupt

    policy, model = handiwork.load("zoo:hopper"), tmp_path / "model.safetensors"
    flags = f"--task Hopper-v5 --max-steps 2 --model-path {model}"
    command = ["demos", *flags.split(), "--out", str(tmp_path / "out")]
    policy.save(model)
    before_batches(monkeypatch, interrupt)
    assert main(command) == 1
    arrays = policy.arrays() | {"bias_0": policy.arrays()["bias_0"] + 1}
    monkeypatch.setattr(type(policy), "arrays", lambda _: arrays)
    TrainedPolicy.save(policy, model)
    assert main(command) == 2 and "the model's digest" in capsys.readouterr().err


def test_a_second_writer_is_refused_before_it_records(tmp_path, monkeypatch, capsys):
    out, statuses = tmp_path / "out", []
    firsts = before_batches(monkeypatch, lambda _: len(firsts) == 1 and statuses.append(run(out)))
    assert run(out) == 0 and statuses == [2] and firsts == [0, 10, 20]
    assert "still going" in capsys.readouterr().err


def test_a_leftover_draft_blocks_nothing_and_a_users_files_stay(tmp_path):
    (tmp_path / "a/.draft-1").mkdir(parents=True)
    assert run(tmp_path / "a") == 0
    (tmp_path / "a/unfinished").mkdir()
    (notes := tmp_path / "b/unfinished/notes").parent.mkdir(parents=True)
    notes.touch()
    assert run(tmp_path / "a", "--seed 1") == run(tmp_path / "b") == 2 and notes.exists()
    assert json.loads((tmp_path / "a/demos.json").read_text())["source"]["seed"] == 0
