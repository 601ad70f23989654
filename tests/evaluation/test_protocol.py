import os
import sys

import metaworld
import numpy as np
import pytest
from metaworld.policies import ENV_POLICY_MAP
from scipy.stats import binomtest

import handiwork
from handiwork import InputError, registry
from handiwork.evaluation.intervals import binomial_interval
from handiwork.policy.baselines import ExpertPolicy


class LeftOnly(ExpertPolicy):
    """Solves the goals on the left and stands still for the others."""

    def step(self, carry, obs, task_ids):
        return carry, super().step(carry, obs, task_ids)[1] * (obs[:, 36:37] < 0)


@pytest.fixture(scope="module")
def plain_loop():
    benchmark = metaworld.MT1("reach-v3", seed=5)
    env, expert = benchmark.train_classes["reach-v3"](), ENV_POLICY_MAP["reach-v3"]()
    successes, returns = [], []
    for task in benchmark.train_tasks[:13]:
        env.set_task(task)
        obs, total = env.reset()[0], 0.0
        for _ in range(500):
            action = np.clip(expert.get_action(obs), -1, 1) * (obs[36] < 0)
            obs, reward, _, _, info = env.step(action.astype("f4"))
            total += reward
            if info["success"]:
                break
        successes.append(info["success"])
        returns.append(total)
    assert 0 < sum(successes) < 13
    return successes, returns


@pytest.mark.filterwarnings("ignore:Constant")
@pytest.mark.parametrize("sim", ["native", "stock"])
def test_scores_equal_a_plain_loop_over_the_benchmark(sim, plain_loop):
    successes, returns = plain_loop
    result = handiwork.evaluate(LeftOnly(), "reach", episodes=13, goal_seed=5, sim=sim)
    score = result["tasks"]["reach-v3"]
    assert result["success_rate"] == score["success_rate"] == np.mean(successes)
    assert score["mean_return"] == pytest.approx(np.mean(returns))
    assert score["episodes"] == 13


def test_repeating_goals_changes_neither_score_nor_interval():
    once, thrice = (
        handiwork.evaluate(LeftOnly(), "reach", episodes=n, num_goals=4, goal_seed=5, sim="native")
        for n in (4, 12)
    )
    assert 0 < once["success_rate"] == thrice["success_rate"] < 1
    assert once["interval"] == thrice["interval"] and thrice["episodes"] == 12


def test_an_ml_suite_is_scored_on_its_held_out_tasks():
    result = handiwork.evaluate("random", "ML45", episodes=1, sim="native")
    assert list(result["tasks"])[:2] == ["bin-picking-v3", "box-close-v3"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ((None, np.zeros(4)), r"finite actions of shape \(2, 4\), not shape \(4,\)"),
        ((None, np.full((2, 4), np.nan)), "finite actions .* not NaN or infinity"),
        ((None, "left"), "finite actions .* not a str"),
        (np.zeros((2, 4)), "a pair, the carry and the actions"),
    ],
)
def test_bad_actions_are_reported_with_the_users_line(given, message):
    class Faulty(ExpertPolicy):
        def step(self, carry, obs, task_ids):
            return given

    place = f"test_protocol.py, line {Faulty.step.__code__.co_firstlineno}"
    with pytest.raises(InputError, match=rf"{place}: step\(\) must return {message}"):
        handiwork.evaluate(Faulty(), "reach", episodes=2, sim="native")


STILL = """
import os
import numpy as np
from handiwork import InputError
from handiwork.policy.trained import TrainedPolicy

class Still(TrainedPolicy):
    kind, tasks = "still", ("reach-v3", "push-v3")
    header = arrays = lambda self: {}
    from_stored = classmethod(lambda cls, header, arrays: cls())

    def task_id(self, task):
        return 0

    def on(self, pool):
        raise InputError(f"process {os.getpid()}")

    step = None

class Heir(Still):
    pass
"""


def test_workers_score_only_a_kind_that_they_can_import(tmp_path, monkeypatch):
    def process(policy):
        with pytest.raises(InputError, match=r"^process \d+$") as error:
            handiwork.evaluate(policy, "reach,push", episodes=1, num_goals=1, threads=2)
        return int(str(error.value).split()[1])

    monkeypatch.setattr("handiwork.evaluation.protocol._EPISODES_PER_PROCESS", 1)
    monkeypatch.setattr(registry, "policy_kinds", dict(registry.policy_kinds))
    exec(STILL, notebook := {"__name__": "__main__"})
    assert process(notebook["Still"]()) == os.getpid()
    (tmp_path / "still_kind.py").write_text(STILL)
    monkeypatch.syspath_prepend(tmp_path)
    module = __import__("still_kind")
    assert process(module.Still()) != os.getpid()
    assert process(module.Heir()) == os.getpid()  # its file would load as a Still
    del sys.modules["still_kind"]


@pytest.mark.parametrize(("successes", "trials"), [(0, 50), (1, 3), (43, 50), (500, 500)])
def test_intervals_equal_scipys(successes, trials):
    expected = binomtest(successes, trials).proportion_ci(method="exact")
    assert binomial_interval(successes / trials, trials) == pytest.approx(list(expected), abs=1e-11)


@pytest.mark.parametrize("settings", [{"episodes": 0}, {"episodes": 10**9}, {"sim": "real"}])
def test_bad_settings_are_named(settings):
    with pytest.raises(InputError, match=f"{next(iter(settings))} must be"):
        handiwork.evaluate("random", "reach", **settings)
