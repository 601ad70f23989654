"""A bad cache costs only time. Real processes, since compiled code is also cached in memory."""

import os
import subprocess
import sys

import numpy as np
import pytest

from handiwork.cache import cached

PROGRAM = """
import handiwork, numpy as np
pool = handiwork.make("push", num_goals=2)
pool.reset()
print([pool.step(np.ones((1, 4)))[1].item() for _ in range(5)])
"""


def start(cache):
    environment = os.environ | {"HANDIWORK_CACHE": str(cache)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", PROGRAM], env=environment, **pipes)


def finish(process):
    output, errors = process.communicate()
    assert process.returncode == 0, errors
    return output, errors


def files(cache):
    return {path: path.stat().st_mtime_ns for path in cache.rglob("*") if path.is_file()}


def test_filled_twice_at_once_then_warm_and_damaged(tmp_path):
    cache = tmp_path / "cache"
    (rewards, errors), (other, _) = map(finish, [start(cache), start(cache)])
    assert rewards == other and "Preparing" in errors

    filled = files(cache)
    assert finish(start(cache)) == (rewards, "")
    assert files(cache) == filled

    for path in filled:
        content = bytearray(path.read_bytes())
        content[len(content) * 3 // 4] ^= 0xFF
        path.write_bytes(content)
    assert finish(start(cache))[0] == rewards
    assert all(mtime != filled[path] for path, mtime in files(cache).items())


def test_an_unwritable_cache_is_passed_over(tmp_path):
    (tmp_path / "file").touch()  # permissions would not stop root
    assert cached(tmp_path / "file" / "entry", lambda: {"x": np.arange(2)})["x"].tolist() == [0, 1]


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-3], lambda b: b"\xff" * 64])
def test_a_damaged_entry_is_computed_again_and_mended(tmp_path, damage):
    path = tmp_path / "entry"
    cached(path, lambda: {"x": np.arange(3)})
    path.write_bytes(damage(path.read_bytes()))
    assert cached(path, lambda: {"x": np.arange(4)})["x"].tolist() == [0, 1, 2, 3]
    assert cached(path, lambda: pytest.fail("not mended"))["x"].tolist() == [0, 1, 2, 3]
