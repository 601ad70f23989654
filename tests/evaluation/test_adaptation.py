"""The meta-learning protocol, seen from a user's own learner."""

import json
from pathlib import Path

import numpy as np
import pytest

import handiwork
from handiwork import InputError
from handiwork.cli import main
from handiwork.evaluation.protocol import trial_for
from handiwork.evaluation.recording import Recorder
from handiwork.evaluation.trials import Trial
from handiwork.policy.interface import Policy
from handiwork.sim.suites import HELD_OUT, SUITES

SAMPLES = Path(__file__).parents[1] / "samples" / "policy-format-5"
METHODS = ("rl2", "maml", "pearl")


class Spy(handiwork.MetaPolicy):
    """Notes, for each step, what its agent had been fed before and is given now."""

    def __init__(self):
        self.log = log = []

        class Noting(handiwork.Agent):
            fed = episodes = 0

            def act(self, obs, explore=False):
                log.append((self.fed, self.episodes, explore, obs))
                return np.zeros(4)

            def feed(self, obs, action, reward, next_obs, ended):
                self.fed, self.episodes = self.fed + 1, self.episodes + ended

        self.begin_trial = lambda seed=0: Noting()

    begin_trial = None


@pytest.mark.parametrize("sim", ["stock", "native"])
def test_ten_episodes_adapt_and_three_score_on_one_hidden_goal(sim):
    spy = Spy()
    result = handiwork.evaluate(
        spy, "ML1:push", episodes=1, max_steps=4, sim=sim, split="test", curve=False
    )
    fed, episodes, explore, obs = map(np.array, zip(*spy.log, strict=True))
    assert explore.tolist() == [True] * 40 + [False] * 12
    # Each scored episode starts from the agent as adaptation left it.
    assert fed.tolist() == [*range(40), *[40, 41, 42, 43] * 3]
    assert episodes.tolist() == [*np.repeat(range(10), 4), *[10] * 12]
    assert not obs[:, 36:].any() and len(np.unique(obs[::4], axis=0)) == 1
    pool = handiwork.make("ML1:push", 1, split="test", num_goals=1)
    np.testing.assert_allclose(obs[0], pool.reset()[0][0], atol=1e-9)
    assert (result["episodes"], result["split"]) == (3, "test") and "adaptation" not in result


def test_nothing_carries_from_one_goal_or_task_to_the_next():
    spy = Spy()
    result = handiwork.evaluate(spy, "ML10", episodes=2, max_steps=1, sim="native")
    assert tuple(result["tasks"]) == HELD_OUT["ML10"]
    assert tuple(result["training"]["tasks"]) == SUITES["ML10"]
    exploring = [fed for fed, _, explore, _ in spy.log if explore]
    assert exploring == np.repeat(range(10), 2).tolist() * 15


def test_the_official_number_of_goals_is_the_default():
    how = {"max_steps": 1, "sim": "native", "split": "test", "curve": False}
    assert handiwork.evaluate(Spy(), "ML1:reach", **how)["episodes"] == 3 * 40
    assert [trial_for(Spy(), suite).episodes for suite in ("ML10", "ML45")] == [40, 45]


def test_a_recording_is_the_first_episode_after_adapting():
    spy = Spy()
    episode = Recorder(spy, Trial.checked("ML1:reach", max_steps=3)).one("reach-v3", 0)
    assert len(episode.actions) == 3 and [fed for fed, *_ in spy.log] == list(range(33))


def test_a_users_learner_shows_its_gain_in_the_curve():
    scope = {}
    source = (Path(__file__).parents[2] / "docs" / "meta-rl.md").read_text()
    exec(source.split("```python\n")[2].split("\nresult =")[0], scope)
    result = handiwork.evaluate(
        scope["Climbing"](), "ML1:reach", episodes=4, max_steps=100, sim="native"
    )
    for side in result, result["training"]:
        rates, lengths = side["adaptation"].values()
        assert len(rates) == 11 and rates[0] == 0.0 and rates[-1] == side["success_rate"] >= 0.75
        assert lengths[0] == 100 > lengths[-1]


class Totals(Policy):
    """Adapts without agents: its carry is the number of episodes that it has explored."""

    tasks, adaptation_steps, deterministic = ("reach-v3",), 2, True

    def __init__(self):
        self.scored_after = []

    def trial_carry(self, seeds):
        return np.zeros(len(seeds), int)

    def sample(self, carry, obs, task_ids, rng):
        return carry, rng.uniform(-1, 1, (len(obs), 4))

    def step(self, carry, obs, task_ids):
        self.scored_after.append(carry.tolist())
        return carry, np.zeros((len(obs), 4))

    def update_carry(self, carry, feedback):
        return carry + feedback.ended


def test_any_policy_with_a_trial_carry_adapts():
    policy = Totals()
    handiwork.evaluate(policy, "ML1:reach", episodes=2, max_steps=3, sim="native", split="test")
    assert policy.scored_after == [[n, n] for n in range(11) for _ in range(3)]


def test_a_meta_policy_steps_like_any_other():
    policy, obs = handiwork.load(SAMPLES / "pearl.safetensors"), np.full((2, 39), 0.1)
    _, actions = policy.step(policy.initial_carry(2), obs, np.zeros(2, int))
    np.testing.assert_array_equal(actions, [policy.begin_trial().act(obs[0])] * 2)


def test_an_agents_bad_action_is_reported_with_its_line(monkeypatch):
    spy = Spy()
    monkeypatch.setattr(type(spy.begin_trial()), "act", lambda *_: np.zeros(3))
    with pytest.raises(InputError, match=r"test_adaptation.py, line \d+: .*\(4,\), not shape \(3,"):
        handiwork.evaluate(spy, "ML1:reach", episodes=1, sim="native")


@pytest.mark.parametrize("seed", range(4))
def test_training_and_held_out_goals_and_tasks_are_disjoint(seed):
    def goals(split):
        pool = handiwork.make("ML1:reach", 50, goal_seed=seed, split=split, hide_goal=False)
        return {row.tobytes() for row in pool.reset(options={"goals": np.arange(50)})[0][:, 36:]}

    train, test = goals("train"), goals("test")
    assert len(train) == len(test) == 50 and not train & test
    assert not any(set(SUITES[name]) & set(tasks) for name, tasks in HELD_OUT.items())


@pytest.mark.parametrize("method", METHODS)
def test_own_episodes_adapt_one_agent_and_no_other(method):
    policy = handiwork.load(SAMPLES / f"{method}.safetensors")
    episode = json.loads((SAMPLES / "actions.json").read_text())["episode"]
    obs, before = episode["observations"][0], {n: a.copy() for n, a in policy.arrays().items()}
    fresh = policy.begin_trial().act(obs)
    other = episode | {"rewards": episode["rewards"][::-1]}
    actions = [fresh, *(policy.adapt([each]).act(obs) for each in (episode, other))]
    assert len(np.unique(actions, axis=0)) == 3
    np.testing.assert_array_equal(policy.begin_trial().act(obs), fresh)
    assert all(np.array_equal(array, before[name]) for name, array in policy.arrays().items())


@pytest.mark.parametrize("method", METHODS)
def test_one_scored_episode_stands_for_three_of_ours(method, monkeypatch):
    policy = handiwork.load(SAMPLES / f"{method}.safetensors")
    how = {"episodes": 2, "max_steps": 8, "sim": "native", "split": "test", "curve": False}
    once = handiwork.evaluate(policy, "ML1:reach", **how)
    monkeypatch.setattr(type(policy), "deterministic", False)
    assert handiwork.evaluate(policy, "ML1:reach", **how) == once and once["std_return"] > 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rewards": None}, "this one lacks rewards"),
        ({"rewards": [1.0]}, "one more observation than actions and rewards, not 3, 2 and 1"),
        ({"rewards": [1.0, np.nan]}, "the reward holds NaN"),
        ({"observations": np.zeros((3, 49))}, r"one observation of shape \(39,\), not \(49,\)"),
    ],
)
def test_a_bad_episode_is_named(change, message):
    episode = {"observations": np.zeros((3, 39)), "actions": np.zeros((2, 4)), "rewards": [0, 0]}
    with pytest.raises(InputError, match=message):
        handiwork.load(SAMPLES / "rl2.safetensors").adapt([episode | change])


def test_eval_prints_the_held_out_side_with_the_training_side_in_it(capsys):
    flags = f"--model-path {SAMPLES}/pearl.safetensors --episodes 1 --max-steps 4 --no-tensorboard"
    assert main(["eval", *flags.split(), "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["suite"], result["split"]) == ("ML1:reach-v3", "test")
    assert len(result["training"]["tasks"]["reach-v3"]["adaptation"]["success_rate"]) == 11
    assert main(["eval", *flags.split()]) == 0
    assert capsys.readouterr().out.count("Percent after 0 to 10 adaptation episodes: 0 0") == 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("eval --task ML10 --model-path zoo:mt50", "needs a task id, and ML10 gives none"),
        ("eval --task ML45 --model-path expert", "needs a task id"),
        ("eval --task MT10 --model-path META", "only the ML suites hide it"),
        ("eval --task Hopper-v5 --model-path META", "acts on Meta-World's ML suites"),
        ("serve --model-path META", "needs rewards to adapt"),
        ("export --model-path META --out a.onnx", "needs rewards to adapt"),
    ],
)
def test_other_uses_are_refused_with_the_reason(line, message, capsys):
    assert main(line.replace("META", f"{SAMPLES}/rl2.safetensors").split()) == 2
    assert message in capsys.readouterr().err
