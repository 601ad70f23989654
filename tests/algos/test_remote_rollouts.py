"""PPO's rollouts on real Dask workers."""

from dataclasses import replace

import numpy as np
import pytest
import toys

import handiwork
from handiwork import InputError, cluster
from handiwork.algos.ppo import remote
from handiwork.learn.exploration import Shoves
from handiwork.learn.footholds import Footholds
from handiwork.learn.rollouts import Collector
from handiwork.run.journal import Journal


def collector():
    made = Collector(handiwork.make("reach,push", 3, num_goals=1, max_episode_steps=70))
    made.action_repeat, made.reward, made.steps_after_success = 3, "compressed", 5
    made.footholds = Footholds(made.pool, 20)
    return made


def test_workers_collect_what_one_pool_would_and_may_die(dask, tmp_path, monkeypatch):
    workers = dask.add_workers(2)
    # With no noise, no shoves and one goal, the random streams play no part.
    policy = handiwork.load("zoo:mt10").for_tasks(("reach-v3", "push-v3"))
    policy = replace(policy, log_std=np.full_like(policy.log_std, -80.0))
    here, there = collector(), collector()
    shoves = Shoves(6, 4, np.random.default_rng(0))
    with cluster.joined(dask.address) as joined:
        for _ in range(2):
            ours = here.collect(policy.mean, 15, policy.squash)
            theirs, shoved = remote.collect(joined, there, shoves, np.zeros(2), policy, 15)
            for name in ours._fields:  # BLAS rounds a part of a batch differently
                np.testing.assert_allclose(getattr(theirs, name), getattr(ours, name), atol=2e-2)
            assert shoved.shape == (15, 6) and not shoved.any()
    assert there.env_steps == here.env_steps == 540
    assert list(map(len, there.recent)) == list(map(len, here.recent)) > [2, 2]
    assert there.success_rates().tolist() == here.success_rates().tolist()
    assert there.footholds.visits.sum() == here.footholds.visits.sum()
    there.footholds.settle()
    there.footholds.plan(np.ones(2))
    assert there.footholds.has_plan.all()

    first, second = (toys.train(tmp_path / n, scheduler=dask.address).run_dir for n in "ab")
    assert toys.outcome(first) == toys.outcome(second)
    assert toys.outcome(first) != toys.outcome(toys.train(tmp_path / "alone").run_dir)

    log = Journal.log
    monkeypatch.setattr(Journal, "log", lambda *all: (workers[0].kill(), log(*all)))
    assert toys.train(first, steps=600, resume=True, scheduler=dask.address).env_steps >= 600
    assert workers[0].wait() < 0


@pytest.mark.parametrize(
    "settings", [{"config": toys.TINY["sac"]}, {"sim": "stock"}, {"task": "Pendulum-v1"}]
)
def test_other_runs_refuse_a_scheduler(tmp_path, settings):
    with pytest.raises(InputError, match="PPO's rollouts on the native simulator only"):
        toys.train(tmp_path, scheduler="127.0.0.1:1", **settings)
