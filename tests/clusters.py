"""A real Dask scheduler and workers, each a process on loopback with a folder of its own."""

import json
import os
import subprocess
import sys
import time

import psutil

_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def trainers(process):
    """The processes in which a worker, or a driver with a local cluster, is training."""
    found = []
    for child in psutil.Process(process.pid).children():
        try:
            found += [child] * (":_train" in " ".join(child.cmdline()))
        except psutil.NoSuchProcess:
            continue
    return found


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Processes:
    def __init__(self, folder):
        self._folder, self._started = folder, []
        file = folder / "scheduler.json"
        self.scheduler = self._start("scheduler", ["--port", "0", "--scheduler-file", str(file)])
        wait_for(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def add_workers(self, count, **environment):
        flags = [self.address, "--no-nanny", "--nthreads", "1", "--memory-limit", "0"]
        workers = [self._start("worker", flags, environment) for _ in range(count)]
        for worker in workers:
            wait_for(lambda log=worker.log: "Registered to" in log.read_text())
        return workers

    def close(self):
        for process in self._started:
            process.kill()
            process.wait()

    def _start(self, kind, flags, environment=()):
        home = self._folder / f"{kind}-{len(self._started)}"
        home.mkdir()
        with (home / "log").open("w") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", f"distributed.cli.dask_{kind}", *flags, *_LOOPBACK],
                cwd=home,
                env=os.environ | {"TMPDIR": str(home)} | dict(environment),
                stderr=log,
            )
        process.log = home / "log"
        self._started.append(process)
        return process
