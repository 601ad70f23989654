"""A bad cache costs only time. Real processes, since compiled code is also cached in memory."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import handiwork
from handiwork.cache import cached

PROGRAM = """
import handiwork, numpy as np
pool = handiwork.make("push", num_goals=2)
pool.reset()
print([pool.step(np.ones((1, 4)))[1].item() for _ in range(5)])
"""


def start(cache, **variables):
    environment = os.environ | variables | {"HANDIWORK_CACHE": str(cache)}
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
    assert finish(start(cache, NUMBA_DISABLE_JIT="1"))[0] == rewards  # which compiles even so
    assert all(mtime != filled[path] for path, mtime in files(cache).items())


EDITING = """
import ctypes, numba
from handiwork.sim import answer, jit
with open(answer.__file__, "w") as file:
    file.write("def answer(): return 22")
print(ctypes.CFUNCTYPE(ctypes.c_int64)(jit.compile_to_c(answer.answer, numba.int64()))())
"""


def test_an_edit_after_import_does_not_keep_the_old_code(tmp_path):
    skipped = shutil.ignore_patterns("*.safetensors")
    shutil.copytree(Path(handiwork.__file__).parent, tmp_path / "handiwork", ignore=skipped)
    (tmp_path / "handiwork" / "sim" / "answer.py").write_text("def answer(): return 1")
    how = {"cwd": tmp_path, "env": os.environ | {"HANDIWORK_CACHE": str(tmp_path / "cache")}}
    answers = [subprocess.check_output([sys.executable, "-c", EDITING], **how) for _ in range(2)]
    assert list(map(int, answers)) == [1, 22]


def test_jax_entries_that_are_not_whole_make_way(tmp_path, monkeypatch):
    from jax._src.compilation_cache import compress_executable
    from jax._src.lru_cache import LRUCache

    from handiwork.learn import devices

    config = SimpleNamespace(jax_compilation_cache_dir=None, update=lambda *setting: None)
    monkeypatch.setattr(devices, "jax", SimpleNamespace(config=config))
    monkeypatch.setenv("HANDIWORK_CACHE", str(tmp_path))
    store, content = LRUCache(str(tmp_path / "jax"), max_size=10**6), compress_executable(b"code")
    names = "whole", "cut", "unstamped"
    for name in names:
        store.put(name, content)
    devices.keep_compiled_code()
    (tmp_path / "jax" / "cut-cache").write_bytes(content[:-3])
    (tmp_path / "jax" / "unstamped-atime").unlink()
    devices.keep_compiled_code()
    assert store.get("whole") == content
    for name in *names, "new":
        store.put(name, content)
        assert store.get(name) == content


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
