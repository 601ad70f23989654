import errno
import os

import numpy as np
import pytest
from toys import TINY, outcome, train

import handiwork
from handiwork import HandiworkError, InputError
from handiwork.run.checkpoints import Checkpoints
from handiwork.run.trees import load_tree, save_tree

EVERY = {"checkpoint_every": 1}


def names(run_dir):
    return sorted(path.name for path in (run_dir / "checkpoints").iterdir())


def test_it_keeps_the_newest_the_best_and_every_nth_across_restarts(tmp_path):
    policy = train(tmp_path / "source").policy
    for step, merit in enumerate([0.1, 0.9, 0.2, 0.3, 0.9, 0.4, 0.5, 0.6, 0.7, 0.8, 0.1], start=1):
        checkpoints = Checkpoints(tmp_path, keep_last=2, keep_every=4)
        assert checkpoints.load_newest({}) == ({"step": step - 1} if step > 1 else None)
        checkpoints.save(step, merit, policy, {"step": step})
    assert names(tmp_path) == ["10", "11", "4", "5", "8", "best"]
    assert (tmp_path / "checkpoints" / "best").resolve().name == "5"


def test_a_tree_comes_back_whole_from_several_files(tmp_path):
    big = np.random.default_rng(0).random(600_000)
    tree = {"a": {"0": big, "1": big[::-1], "none": big[:0]}, "n": np.int32(3), "seed": [2**100]}
    save_tree(tmp_path, "test", tree)
    assert len(list(tmp_path.glob("arrays-*"))) > 1
    np.testing.assert_equal(load_tree(tmp_path, "test"), (tree, 1))


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("arrays-0", lambda path: path.write_bytes(path.read_bytes()[:-9] + b"scribbles")),
        ("state", lambda path: path.write_bytes(path.read_bytes()[:100])),
        ("arrays-0", lambda path: path.unlink()),
        ("policy", lambda path: path.write_bytes(b"")),
    ],
)
def test_a_damaged_newest_checkpoint_gives_a_warning_and_the_one_before(
    tmp_path, caplog, name, damage
):
    before = outcome(train(tmp_path, TINY["sac"], **EVERY).run_dir)
    damage(tmp_path / "checkpoints" / "360" / f"{name}.safetensors")
    assert outcome(train(tmp_path, TINY["sac"], resume=True, **EVERY).run_dir) == before
    assert f"360/{name}" in caplog.text and caplog.text.strip().endswith("checkpoints/280")


def test_with_no_whole_checkpoint_nothing_is_touched(tmp_path):
    before = outcome(train(tmp_path).run_dir)
    (tmp_path / "checkpoints" / "360" / "state.safetensors").write_bytes(b"")
    with pytest.raises(InputError, match="no checkpoint is whole"):
        train(tmp_path, resume=True)
    assert outcome(tmp_path) == before and names(tmp_path) == ["360", "best"]


def test_a_named_checkpoint_loads_that_one_and_no_other(tmp_path):
    run = train(tmp_path, **EVERY)
    older, newest = (tmp_path / "checkpoints" / step for step in ("280", "360"))
    old, new, final = (
        policy.act(np.full(39, 0.2), "push")
        for policy in (handiwork.load(older), handiwork.load(newest), run.policy)
    )
    assert (old != final).any() and (new == final).all()
    (older / "policy.safetensors").write_bytes(b"?" * 100)
    with pytest.raises(InputError, match=r"280.*damaged"):
        handiwork.load(older)
    with pytest.raises(InputError, match="no model at"):
        handiwork.load(tmp_path / "checkpoints" / "300")


@pytest.mark.parametrize("room", range(12, 17))  # each of the third save's writes
def test_a_full_disk_stops_the_run_with_earlier_checkpoints_whole(tmp_path, monkeypatch, room):
    whole, writes = train(tmp_path / "whole", keep_last=1, **EVERY), iter(range(room))

    def fsync(descriptor):
        if next(writes, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(HandiworkError, match="No space left"):
        patch.setattr(os, "fsync", fsync)
        train(tmp_path / "full", keep_last=1, **EVERY)
    assert not list(tmp_path.rglob(".draft-*"))
    state = Checkpoints(tmp_path / "full", 1, None).load_newest({})
    assert state["collector"]["env_steps"] == (200 if room < 16 else 280)
    train(tmp_path / "full", resume=True, keep_last=1, **EVERY)
    assert outcome(tmp_path / "full") == outcome(whole.run_dir)


def test_without_links_the_best_policy_is_copied(tmp_path, monkeypatch):
    checkpoints = Checkpoints(tmp_path, keep_last=1, keep_every=None)
    checkpoints.save(1, 0.1, handiwork.load("zoo:mt10"), {})

    def refuse(*arguments, **options):
        raise OSError("a required privilege is not held")

    monkeypatch.setattr(type(tmp_path), "symlink_to", refuse)
    for step, merit, name in (2, 0.9, "zoo:hopper"), (3, 0.5, "zoo:mt10"):
        checkpoints.save(step, merit, handiwork.load(name), {})
        assert handiwork.load(tmp_path / "checkpoints" / "best").tasks == ("Hopper-v5",)
