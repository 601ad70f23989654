"""Sweeps on a real cluster, and what goes wrong there."""

import csv
import json
import socket
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace

import toys
from clusters import gone, trainers, wait_for

from handiwork.cli import main

TINY = "--envs-per-task 2 --episode-steps 10 --rollout-steps 20 --hidden-sizes 16 --num-goals 5"
RUN = "--task reach,push --steps 300 --log-every 1 --no-score"
SWEEP = f"sweep ppo {RUN} {TINY} --action-repeat 2 --repeat-until 1 --noise-fade 0".split()


@contextmanager
def driving(flags, **options):
    """The command in a process that is killed at the end."""
    with subprocess.Popen([sys.executable, "-m", "handiwork", *flags], **options) as driver:
        try:
            yield driver
        finally:
            driver.kill()


def finished(folder):
    return sorted(file.parent for file in folder.glob("[!.]*/result.json"))


def test_killed_workers_and_drivers_and_a_failing_run(dask, tmp_path, monkeypatch, capsys):
    # A relative name, which means nothing in a worker's folder.
    monkeypatch.chdir(tmp_path)
    toys.train(tmp_path / "=start")
    flags = [*SWEEP, "--scheduler", dask.address, "--run-dir", "study", "--seeds", "7"]
    flags += ["--grid", "model-path==start", "learning-rate=1e-3,1e30"]
    study, (first,) = tmp_path / "study", dask.add_workers(1)

    with driving(flags):
        (orphan,) = wait_for(lambda: trainers(first))
        first.kill()
        (second,) = dask.add_workers(1)
        assert gone(orphan)
        wait_for(lambda: trainers(second))
        assert main(flags) == 2
        assert "in use by a sweep that is still going" in capsys.readouterr().err
        (done,) = wait_for(lambda: finished(study))
        (unwanted,) = wait_for(lambda: trainers(second))
    wait_for(lambda: gone(unwanted))
    before = (done / "result.json").read_bytes()

    assert main(flags) == 1
    err = capsys.readouterr().err
    assert "1 of 2 runs are to do" in err and "1 of 2 runs failed" in err and "Traceback" not in err
    assert finished(study) == [done] and (done / "result.json").read_bytes() == before
    with (study / "results.csv").open(encoding="utf-8-sig", newline="") as file:
        good, bad = csv.DictReader(file)
    assert (good["run"], good["failure"], good["model_path"]) == (done.name, "", "'=start")
    assert "training diverged" in bad["failure"] and bad["learning_rate"] == "1e+30"

    config = replace(toys.TINY["ppo"], learning_rate=1e-3)
    alone = toys.train(tmp_path / "alone", config, seed=7, model_path="=start").run_dir
    assert toys.outcome(done) == toys.outcome(alone)
    assert (done / "config.toml").read_text() == (alone / "config.toml").read_text()
    assert json.loads(before)["best_checkpoint"] is None


def test_another_version_and_a_lost_scheduler(dask, tmp_path, capsys):
    flags = [*SWEEP, "--scheduler", dask.address, "--run-dir", str(tmp_path / "study")]
    metadata = tmp_path / "other" / "handiwork-0.0.7.dist-info" / "METADATA"
    metadata.parent.mkdir(parents=True)
    metadata.write_text("Name: handiwork\nVersion: 0.0.7\n")
    (worker,) = dask.add_workers(1, PYTHONPATH=str(tmp_path / "other"))
    for command in flags, ["train", "ppo", "--task", "reach", *flags[-4:]]:
        assert main(command) == 2
        assert "has handiwork 0.0.7, and this command" in capsys.readouterr().err
    assert not (tmp_path / "study").exists()

    worker.kill()
    wait_for(lambda: "Lost all workers" in dask.scheduler.log.read_text())
    with driving(flags, stderr=subprocess.PIPE, text=True) as driver:
        assert "has no workers; waiting for one" in driver.stderr.readline()
        wait_for((tmp_path / "study" / "sweep.toml").exists)
        dask.scheduler.kill()
        err = driver.communicate(timeout=60)[1]
    assert driver.returncode == 1 and "Traceback" not in err
    assert err.endswith(f"lost the connection to the scheduler at {dask.address}\n")


SENT_TOO_LATE = """
import sys, threading, psutil
from handiwork.cluster import joined
from handiwork.errors import HandiworkError

def lose_the_scheduler():
    submitted.wait()
    psutil.Process(int(sys.argv[2])).kill()
    cluster.client.scheduler_comm.comm.abort()

try:
    with joined(sys.argv[1]) as cluster:
        submitted = threading.Event()
        cluster.client.loop.add_callback(lose_the_scheduler)  # holds up the loop that sends jobs
        job = cluster.submit(int)
        submitted.set()
        cluster.ask(job.result)
except HandiworkError as error:
    sys.exit(str(error))
"""


def test_a_scheduler_lost_between_submitting_a_job_and_sending_it(dask):
    command = [sys.executable, "-c", SENT_TOO_LATE, dask.address, str(dask.scheduler.pid)]
    assert subprocess.run(command, capture_output=True, text=True).stderr.splitlines() == [
        f"the scheduler at {dask.address} has no workers; waiting for one",
        f"lost the connection to the scheduler at {dask.address}",
    ]


def test_an_address_with_no_scheduler(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("handiwork.cluster._CONNECT_SECONDS", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as silent, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        ports = [f"127.0.0.1:{each.getsockname()[1]}" for each in (silent, closed)]
        for address in (*ports, "pigeon://127.0.0.1:1", "127.0.0.1:port"):
            assert main([*SWEEP, "--scheduler", address, "--run-dir", str(tmp_path / "s")]) == 2
            (line,) = capsys.readouterr().err.splitlines()
            assert f"cannot reach a Dask scheduler at '{address}'" in line
    assert not (tmp_path / "s").exists()
