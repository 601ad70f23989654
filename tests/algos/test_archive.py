import signal

import numpy as np
import pytest
import toys

import handiwork
from handiwork.algos.ppo.archive import GuidedArchive, StateArchive
from handiwork.learn.collector import Collector, Endings, Step


def test_a_saved_state_goes_on_bit_for_bit_in_another_environment():
    pool, expert = handiwork.make("push", 2, max_episode_steps=100), handiwork.load("expert")
    obs, _ = pool.reset(options={"goals": [3, 4]})
    for _ in range(40):
        obs = pool.step(expert.act(obs, "push"))[0]
    obs = pool.set_states(np.array([1]), pool.get_states(np.array([0])), 5)
    assert pool.goals.tolist() == [3, 3]
    for step in range(5):
        obs, rewards, _, truncated, info = pool.step(expert.act(obs, "push"))
        np.testing.assert_array_equal(*info.get("final_obs", obs))
        assert rewards[0] == rewards[1] and truncated.tolist() == [False, step == 4]


def test_rare_levels_of_reward_are_returned_to_more_often():
    pool = handiwork.make("reach,push", 2000)
    collector, everyone = Collector(pool), Endings(np.ones(4000, bool), None, None, None)
    pool.reset(options={"goals": np.where(np.arange(4000) < 6, 1, 0)})
    archive = StateArchive(pool, 10)
    # Of reach's environments, 6 find a high reward on goal 1, and 1,590 a low one on goal 0.
    archive.visit(np.arange(1596), 5.0 * pool.goals, np.zeros(4000, bool))
    archive.commit()
    archive.plan(np.array([0.8, 0.8]))
    archive.start_episodes(collector, everyone)
    moved = collector.state()["resumed"]
    assert moved[:2000].mean() == pytest.approx(0.8, abs=0.03) and not moved[2000:].any()
    assert pool.goals[moved].mean() == pytest.approx((1 / 4) / (1 / 4 + 1 / 40), abs=0.025)
    assert not archive.has_plan.any()  # a plan serves once


def test_episodes_from_archived_states_are_short_and_count_towards_no_success_rate():
    collector = Collector(handiwork.make("reach", 8, num_goals=1, max_episode_steps=80))
    archive = StateArchive(collector.pool, 20)
    expert, start = handiwork.load("expert"), collector.pool.reset()[0]
    collector.collect(lambda obs, _: expert.act(obs, "reach"), 79, wrappers=[archive])
    archive.commit()
    archive.plan(np.ones(1))
    rollout = collector.collect(lambda obs, _: np.zeros((8, 4), "f4"), 22, wrappers=[archive])
    assert np.flatnonzero(rollout.truncated.any(axis=1)).tolist() == [0, 20]
    assert (rollout.obs[1] != start).any(axis=1).all()
    np.testing.assert_array_equal(rollout.obs[21], start)
    assert [episode.length for episode in collector.recent[0]] == [80] * 8


def guided_cells(task, steps):
    """What an expert's first episode leaves in a guided archive, after the 21 cells of reward."""
    collector = Collector(handiwork.make(task, 1, num_goals=1))
    archive, expert = GuidedArchive(collector, 20), handiwork.load("expert")
    rollout = collector.collect(lambda obs, _: expert.act(obs, task), steps, wrappers=[archive])
    archive.commit()
    stored = archive.state()
    cells = np.repeat(np.arange(stored["added"].size), np.minimum(stored["added"][0], 8))
    pool, first = collector.pool, np.array([0])
    found = [
        (cell - 21, pool.set_states(first, state[None], 5)[0])
        for cell, state in zip(cells, stored["kept"], strict=True)
        if cell >= 21
    ]
    return found, rollout


def test_the_three_states_before_a_first_success_are_archived():
    found, rollout = guided_cells("reach", 80)
    pool, successes = handiwork.make("reach", 1, num_goals=1), []
    pool.reset()
    for actions in rollout.actions:
        successes.append(pool.step(np.clip(actions, -1, 1))[4]["success"][0])
    winning = successes.index(1)
    assert 3 < winning < 70
    assert [cell for cell, _ in found] == [0, 1, 2]
    for back, obs in found:
        np.testing.assert_array_equal(obs, rollout.obs[winning - back, 0])


def test_each_height_of_an_object_in_the_hand_has_a_cell():
    found, _ = guided_cells("pick-place", 100)
    held = [(cell - 3, obs) for cell, obs in found if cell >= 3]
    assert len({level for level, _ in held}) > 5
    for level, obs in held:
        assert np.linalg.norm(obs[:3] - [0, 0, 0.03] - obs[4:7]) < 0.03
        assert level == min(np.ceil((obs[6] - 0.032) / 0.012).clip(0), 14)


def test_a_success_does_not_archive_the_states_of_the_episode_before():
    collector = Collector(handiwork.make("reach", 2))
    archive, going = GuidedArchive(collector, 20), np.ones(2, bool)
    step = Step(None, None, None, np.zeros(2), ~going, None)
    for _ in range(3):
        archive.after_action(step, going)
    archive.start_episodes(collector, Endings(np.array([True, False]), None, None, None))
    archive.after_action(step, going)
    archive.after_action(step._replace(successes=going), going)
    assert archive.visits[0, 21:24].tolist() == [2, 1, 1]


def test_an_archive_of_reward_levels_alone_is_restored_whole_into_a_guided_one():
    collector = Collector(handiwork.make("reach,push", 2))
    plain, guided = StateArchive(collector.pool, 20), GuidedArchive(collector, 20)
    plain.visit(np.arange(4), np.array([0.0, 5.0, 1.0, 9.5]), np.zeros(4, bool))
    plain.commit()
    guided.restore(plain.state())
    np.testing.assert_array_equal(guided.visits, np.pad(plain.visits, [(0, 0), (0, 18)]))
    np.testing.assert_array_equal(guided.state()["kept"], plain.state()["kept"])


@pytest.mark.parametrize("stop", [200, 400])
def test_a_run_resumes_bit_for_bit_as_guidance_begins_and_after(tmp_path, monkeypatch, stop):
    monkeypatch.setattr("handiwork.algos.ppo.learner.STUCK_AFTER", 200)
    config = toys.TINY["ppo"]
    settings, plan, cells = {"task": "push", "steps": 600, "resume": True}, StateArchive.plan, []
    monkeypatch.setattr(
        StateArchive, "plan", lambda own, p: (cells.append(own.visits.size), plan(own, p))
    )
    toys.train(tmp_path / "whole", config, **settings)
    assert (cells[0], cells[-1]) == (21, 39)
    toys.stop_at(monkeypatch, stop, signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        toys.train(tmp_path / "parts", config, **settings)
    toys.train(tmp_path / "parts", config, **settings)
    assert toys.outcome(tmp_path / "parts") == toys.outcome(tmp_path / "whole")
