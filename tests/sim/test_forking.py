"""A pool that was made before a fork."""

import multiprocessing
import signal

import numpy as np
import pytest

import handiwork
from handiwork import Camera, InputError

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


def in_child(function):
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("push", {"num_goals": 5, "camera": Camera(size=16)}),
        ("push", {"num_goals": 5, "sim": "stock"}),
        ("UR5-BowlCamEnv-v0", {"camera": Camera(size=16)}),
        ("Pendulum-v1", {"threads": 1}),
    ],
)
def test_it_goes_on_alike_in_both(task, options):
    pool = handiwork.make(task, 2, **{"threads": 2} | options)
    pool.reset()
    saved, actions = pool.snapshot(), pool.action_space.sample()
    expected = pool.step(actions)
    pool.restore(saved)

    def go_on():
        np.testing.assert_equal(pool.step(actions), expected)
        pool.close()

    in_child(go_on)
    go_on()


def test_worker_processes_stay_the_parents():
    pool = handiwork.make("Pendulum-v1", 2, threads=2)
    pool.reset()

    def refused():
        with pytest.raises(InputError, match="made before a fork"):
            pool.step(np.zeros((2, 1)))
        pool.close()

    in_child(refused)
    pool.step(np.zeros((2, 1)))
    child = multiprocessing.get_context("fork").Process(target=signal.pause, daemon=True)
    child.start()
    pool.close()
    child.kill()
    assert pool._workers[0]._process.returncode == 0  # it ended by itself, and was not killed
