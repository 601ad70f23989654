"""Worker processes."""

from contextlib import closing

import pytest

from handiwork.processes import Worker, WorkerDiedError

JOBS = """
def run(job):
    print("a library's chatter")
    return [job[0] * 10**5, 1 / job[1]]
"""


def test_a_worker_answers_and_says_why_it_died(tmp_path, monkeypatch):
    (tmp_path / "my_jobs.py").write_text(JOBS)
    monkeypatch.syspath_prepend(tmp_path)
    with closing(Worker("my_jobs:run")) as worker:
        assert worker.ask(["x", 2, "longer than a pipe" * 10**4]) == ["x" * 10**5, 0.5]
        with pytest.raises(WorkerDiedError, match="ZeroDivisionError: division by zero"):
            worker.ask(["x", 0])


def test_a_job_that_reads_standard_input_gets_none_of_the_requests(tmp_path, monkeypatch):
    (tmp_path / "reading.py").write_text("import os\ndef run(job):\n    return os.read(0, 9).hex()")
    monkeypatch.syspath_prepend(tmp_path)
    with closing(Worker("reading:run")) as worker:
        assert [worker.ask(1), worker.ask(2)] == ["", ""]
