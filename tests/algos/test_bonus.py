import numpy as np

import handiwork
from handiwork.algos.ppo.bonus import SuccessBonus, bonuses
from handiwork.algos.ppo.guidance import guiding_rewards
from handiwork.learn.collector import Collector, Rollout


def test_the_bonus_comes_late_and_fades_as_a_task_is_learned():
    rates = np.array([0.0, 0.3, 0.6, 1.0])
    assert bonuses(10.0, rates, 0.29).tolist() == [0, 0, 0, 0]
    assert bonuses(10.0, rates, 0.3).tolist() == [10, 5, 0, 0]


def test_it_is_paid_for_each_step_of_success_on_its_own_task():
    expert, paid = handiwork.load("expert"), []
    for extra in [0.0, 0.0], [0.0, 100.0]:
        pool = handiwork.make(["push-v3", "reach-v3"], num_goals=2, seed=0)
        ids = np.array([expert.task_id(task) for task in pool.tasks])
        rollout = Collector(pool).collect(
            lambda obs, tasks, ids=ids: expert.step(None, obs, ids[tasks])[1],
            90,
            wrappers=[SuccessBonus(np.array(extra))],
        )
        paid.append(rollout.rewards)
    more = (paid[1] - paid[0]).round(3)
    assert set(more[:, 0]) == {0} and more[0, 1] == 0 and more[-1, 1] == 100


def test_guidance_pays_a_stuck_task_for_nearing_and_raising_the_object():
    before, after = np.zeros((2, 1, 3, 39))
    before[..., 6], after[..., 6] = [0.02, 0.14, 0.02], [0.03, 0.2, 0.03]
    after[..., 2] = after[..., 6] + 0.03  # the fingers are at the object
    after[0, 1, 0] = 0.08
    rollout = Rollout(before, np.array([[0, 0, 1]]), None, None, after, None, None)
    paid = guiding_rewards(rollout, np.array([1.0, 0.0]), 3)
    np.testing.assert_allclose(paid, [[3 + 5, 3 / np.e + 5, 0]])
