"""Worker processes."""

from contextlib import closing

import pytest

from handiwork import user_modules
from handiwork.processes import Worker, WorkerDiedError

JOBS = """
import sys

def run(job):
    print("a library's chatter")
    return [job[0] * 10**5, "my_plugin" in sys.modules, 1 / job[1]]
"""


def test_a_worker_imports_plugins_first_and_says_why_it_died(tmp_path, monkeypatch):
    (tmp_path / "my_plugin.py").touch()
    (tmp_path / "my_jobs.py").write_text(JOBS)
    monkeypatch.syspath_prepend(tmp_path)
    user_modules.plugins.append("my_plugin")
    try:
        worker = Worker("my_jobs:run")
    finally:
        user_modules.plugins.remove("my_plugin")
    with closing(worker):
        assert worker.ask(["x", 2, "longer than a pipe" * 10**4]) == ["x" * 10**5, True, 0.5]
        with pytest.raises(WorkerDiedError, match="ZeroDivisionError: division by zero"):
            worker.ask(["x", 0])
