"""PPO's rollouts on real Dask workers."""

from dataclasses import replace

import numpy as np
import pytest
import toys

import handiwork
from handiwork import InputError, cluster
from handiwork.algos.ppo import remote
from handiwork.algos.ppo.archive import GuidedArchive
from handiwork.algos.ppo.bonus import SuccessBonus
from handiwork.learn.collector import Collector
from handiwork.learn.exploration import RandomMoves
from handiwork.learn.explorer import episode_rules
from handiwork.run.logger import MetricsLogger


def collector():
    made = Collector(handiwork.make("reach,push", 3, num_goals=1, max_episode_steps=70))
    return made, GuidedArchive(made, 20)


def test_workers_collect_what_one_pool_would_and_may_die(dask, tmp_path, monkeypatch):
    workers = dask.add_workers(2)
    # With no noise, no random moves and one goal, the random streams play no part.
    policy = handiwork.load("zoo:mt10").for_tasks(("reach-v3", "push-v3"))
    policy = replace(policy, log_std=np.full_like(policy.log_std, -80.0))
    (here, near), (there, far) = collector(), collector()
    options = {"steps": 15, "repeat": 3, "rules": ("compressed", 5, 0.0), "bonuses": [3.0, 7.0]}
    wrappers = [*episode_rules(here, *options["rules"]), SuccessBonus(np.array([3.0, 7.0])), near]
    moves = RandomMoves(6, 4, np.random.default_rng(0))
    with cluster.joined(dask.address) as joined:
        there.cluster, moves.probabilities = joined, np.zeros(2)
        for _ in range(2):
            ours = here.collect(policy.mean, 15, policy.squash, repeat=3, wrappers=wrappers)
            theirs, overridden = remote.collect(there, policy, moves, far, options)
            for name in ours._fields:  # BLAS rounds a part of a batch differently
                np.testing.assert_allclose(getattr(theirs, name), getattr(ours, name), atol=2e-2)
            assert overridden.shape == (15, 6) and not overridden.any()
            assert far.visits.sum() == near.visits.sum()
            for archive in near, far:
                archive.commit()
                archive.visits[:] = archive.visits.round()  # whole counts add up exactly
    assert there.env_steps == here.env_steps == 540
    assert list(map(len, there.recent)) == list(map(len, here.recent)) > [2, 2]
    assert there.success_rates().tolist() == here.success_rates().tolist()
    assert far.visits[:, 21:].any()
    far.plan(np.ones(2))
    assert far.has_plan.all()

    first, second = (toys.train(tmp_path / n, scheduler=dask.address).run_dir for n in "ab")
    assert toys.outcome(first) == toys.outcome(second)
    assert toys.outcome(first) != toys.outcome(toys.train(tmp_path / "alone").run_dir)

    log = MetricsLogger.log
    monkeypatch.setattr(MetricsLogger, "log", lambda *all: (workers[0].kill(), log(*all)))
    assert toys.train(first, steps=600, resume=True, scheduler=dask.address).env_steps >= 600
    assert workers[0].wait() < 0


@pytest.mark.parametrize(
    "settings", [{"config": toys.TINY["sac"]}, {"sim": "stock"}, {"task": "Pendulum-v1"}]
)
def test_other_runs_refuse_a_scheduler(tmp_path, settings):
    with pytest.raises(InputError, match="PPO's rollouts on the native simulator only"):
        toys.train(tmp_path, scheduler="127.0.0.1:1", **settings)
