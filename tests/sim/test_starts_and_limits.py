"""Gymnasium and UR5 tasks: where episodes start, how long they last, and what actions span."""

import tracemalloc
from contextlib import closing
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import toys  # noqa: F401 (registers its environments)
from gymnasium.spaces import Box

import handiwork
from handiwork import InputError
from handiwork.errors import MAX_SEED
from handiwork.evaluation.recording import Recorder
from handiwork.evaluation.trials import Trial
from handiwork.learn.collector import Collector

SAMPLES = Path(__file__).parent.parent / "samples"


class Late(gymnasium.Env):
    """It shows its seed and its step, and succeeds at step 1,500."""

    observation_space = Box(0.0, np.inf, (2,), np.float64)

    def __init__(self, bound=1.0, dtype="f4"):
        self.action_space = Box(0.0, np.full(1, bound, dtype), dtype=np.dtype(dtype))

    def reset(self, *, seed=None, options=None):
        self.state = np.array([seed, 0.0])
        return self.state, {}

    def step(self, action):
        self.state = self.state + np.array([0, 1])
        over = self.state[1] == 1500
        return self.state, 0.0, over, False, {"success": over}


gymnasium.register("Late-v0", Late)


def starts(task, goal_seed, goals):
    with closing(handiwork.make(task, len(goals), goal_seed=goal_seed, threads=1)) as pool:
        return pool.reset(options={"goals": goals})[0]


@pytest.mark.parametrize("task", ["Line-v0", "UR5-BowlEnv-v0"])
def test_goal_seeds_share_no_starts(task):
    found = np.vstack([starts(task, seed, range(50)) for seed in (7, 42, 43)])
    assert len(np.unique(found, axis=0)) == 150


def test_reset_seeds_are_far_apart_and_fit_32_bits():
    assert starts("Late-v0", 42, [0, 49])[:, 0].tolist() == [42, 91]
    seeds = [*range(200), 2024, 2**31, 2**31 + 42, MAX_SEED]
    first, last = np.array([starts("Late-v0", seed, [0, 2**31 - 1])[:, 0] for seed in seeds]).T
    assert np.diff(np.sort(first)).min() > 100_000  # the most episodes in a score
    assert first.min() >= 0 and last.max() < 2**32


def test_an_environment_with_no_time_limit_is_played_to_its_end():
    random = handiwork.load("random")
    assert handiwork.evaluate(random, "Late-v0", episodes=2)["success_rate"] == 1
    episode = Recorder(random, Trial.checked("Late-v0")).one("Late-v0", 0)
    assert len(episode.actions) == 1500 and not episode.failed
    pool, other = (handiwork.make("Late-v0") for _ in range(2))
    pool.reset()
    short = pool.snapshot()
    episode.enter(pool, 1499)
    other.restore(pool.snapshot())
    assert other.step([[0.5]])[2].all()
    assert other.restore(short)[0, 1] == 0


def test_a_far_limit_takes_no_memory():
    tracemalloc.start()
    pool = handiwork.make("Late-v0", 100, max_episode_steps=100_000, threads=1)
    pool.reset()
    pool.step(np.zeros((100, 1)))
    pool.snapshot()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4e6


def test_a_version_1_snapshot_of_a_task_with_no_time_limit_goes_on():
    pool = handiwork.make("Late-v0", goal_seed=7)
    obs = pool.restore(SAMPLES / "snapshot-format-1" / "unlimited.safetensors")
    assert obs.tolist() == [[10, 2]] and pool.step([[0.5]])[0].tolist() == [[10, 3]]


@pytest.mark.parametrize(
    ("bound", "dtype"), [*((np.finfo(t).max, t) for t in ("f2", "f4", "f8")), (1e20, "f4")]
)
def test_huge_action_bounds_are_refused(monkeypatch, bound, dtype):
    monkeypatch.setattr(gymnasium.spec("Late-v0"), "kwargs", {"bound": bound, "dtype": dtype})
    with pytest.raises(InputError, match="needs real actions within finite bounds"):
        handiwork.make("Late-v0")


def test_a_start_from_another_goal_seed_is_not_retried():
    collector = Collector(handiwork.make("Exit-v0", goal_seed=7))
    collector.retry_chance = 0.99
    collector.pool.replay(0, 1, np.zeros((0, 1), "f4"))
    collector.collect(lambda *_: -np.ones((1, 1), "f4"), 5)
    assert collector.pool.goals[0] >= 0
