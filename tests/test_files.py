import errno
import os

import pytest

from handiwork import HandiworkError
from handiwork.files import new_file, new_folder, without_folders, write_atomically

NAMES = {
    "/home/ada/my tasks, old/stack.py": "stack.py",
    "push-v3,/home/ada/a.py,/srv/b.py": "push-v3,a.py,b.py",
    "C:\\Users\\ada\\runs\\mine": "mine",
    "~/runs/mine/": "mine",
    "/data/push-v3": "push-v3",
    "../ada/demos.npz": "demos.npz",
}


def test_shared_names_have_no_folders():
    assert {text: without_folders(text) for text in NAMES} == NAMES
    for name in "zoo:mt50", "minari:D4RL/door/human-v2", "ALE/Pong-v5", "my.envs:A-v0", "MT10", ".":
        assert without_folders(name) == name


def _file(path):
    with new_file(path) as draft:
        draft.write_bytes(b"new")


def _folder(path):
    with new_folder(path) as draft:
        (draft / "inside").write_bytes(b"new")


@pytest.mark.parametrize("write", [_file, _folder, lambda path: write_atomically(path, b"new")])
def test_a_disk_that_fills_at_the_last_moment_is_named_and_costs_nothing(
    tmp_path, monkeypatch, write
):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    kept = {} if write is _folder else {tmp_path / "out": b"old"}
    for path, content in kept.items():
        path.write_bytes(content)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(HandiworkError, match=r"cannot write .*/out: No space left"):
        write(tmp_path / "out")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == kept
