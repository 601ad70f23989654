import numpy as np

import handiwork
from handiwork.learn.collector import Collector, Episode
from handiwork.sim.suites import find_suite

TASKS = "drawer-close-v3", "pick-place-v3", "push-v3", "window-open-v3"


def test_a_failing_task_takes_over_the_policy_that_solves_it_and_the_pool_is_left_alone():
    start = handiwork.load("zoo:mt10").for_tasks(TASKS)
    start.layers[0][0][-3] = 20.0  # pick-place is lost, though this network does it for any one-hot
    config = handiwork.PPOConfig(envs_per_task=8, episode_steps=100)
    pool = handiwork.make(TASKS, 8, num_goals=2, max_episode_steps=100, physics="fast")
    collector = Collector(pool)
    learner = config.resolved(find_suite(TASKS), start).learner(collector, 0, start)
    for task, recent in enumerate(collector.recent):
        recent.append(Episode(float(task != 1), 0.0, 1.0, 0.0))
    before, steps, old = pool.snapshot().arrays, collector.env_steps, learner.policy()

    learner._reuse(repeat=3)

    new = learner.policy().layers[0][0][-4:]
    np.testing.assert_array_equal(new[[0, 2, 3]], old.layers[0][0][-4:][[0, 2, 3]])
    assert (new[[0, 2, 3]] == new[1]).all(axis=1).sum() == 1
    assert collector.env_steps - steps == 99 * (3 + 3 * 5)  # each solved task, then the finalists
    for name, array in pool.snapshot().arrays.items():
        np.testing.assert_array_equal(array, before[name])

    learner._reuse(repeat=3)  # none is better than its own now
    np.testing.assert_array_equal(learner.policy().layers[0][0][-4:], new)
