"""Fast physics, with exact physics as the oracle."""

import copy
from pathlib import Path

import numpy as np
import pytest

import handiwork
from handiwork import HandiworkError, InputError
from handiwork.learn.collector import Collector
from handiwork.sim.metaworld import rows
from handiwork.sim.metaworld.fast import plan
from handiwork.sim.metaworld.steppers import useful_threads
from handiwork.sim.suites import ALL_TASKS

SAMPLES = Path(__file__).parents[1] / "samples"
# Boxes, a cylinder, capsules, meshes, free and sliding joints, and joints at their limits.
TASKS = ["pick-place-v3", "peg-insert-side-v3", "drawer-open-v3", "door-open-v3"]
# What Meta-World's scenes lack: friction in a joint, priorities, a gap, and condim 1 and 6.
ODD = '''
SCENE = """
<body name="ball" pos="0 0.6 0.04"><freejoint/>
  <geom type="sphere" size="0.03" condim="6" priority="1" friction="0.3 0.02 0.01"/></body>
<body name="slab" pos="0.1 0.6 0.02"><joint type="slide" axis="1 0 0" frictionloss="2"/>
  <geom type="box" size="0.02 0.1 0.019" condim="1" margin="0.002" gap="0.001" solmix="3"
        solref="0.03 0.8"/></body>
"""
OBJECTS = "ball", "slab"
def start(rng): return {"ball": (0.05, 0.6, 0.03)}
def reward(frame): return 0.0
def success(frame): return False
'''


def make(task, physics, envs=2, **options):
    return handiwork.make(task, envs, num_goals=2, physics=physics, goal_order="cycle", **options)


def expert(pool):
    policy = handiwork.load("expert")
    ids = np.array([policy.task_id(task) for task in pool.tasks])[pool.task_ids]
    return lambda obs: policy.step(None, obs, ids)[1]


def one_step_errors(pool, act, steps):
    """From each state of an exact episode: how far a fast step ends from the exact one."""
    obs, errors = pool.reset()[0], []
    for _ in range(steps):
        saved, actions = pool.snapshot(), act(obs)
        pool.use_physics("fast")
        fast = pool.step(actions)[0]
        pool.use_physics("exact")
        pool.restore(saved)
        obs = pool.step(actions)[0]
        errors.append(np.abs(fast - obs)[:, [0, 1, 2, 4, 5, 6, 11, 12, 13]].max(axis=1))
    return np.array(errors), obs


@pytest.mark.parametrize(
    "vary", [None, {"friction": (0.4, 0.4), "mass": (2, 2), "damping": (2, 2)}]
)
def test_with_the_exact_time_step_it_finds_mujocos_contacts_and_forces(monkeypatch, vary):
    monkeypatch.setitem(plan.choices(), "substeps", dict.fromkeys(TASKS, 5))
    pool = make(TASKS, "exact", vary=vary)
    errors, _ = one_step_errors(pool, expert(pool), 90)
    assert errors.max() > 0  # it is another computation
    assert np.median(errors, axis=0).max() < (1e-4 if vary else 2e-5)  # metres
    assert errors.max() < 5e-4


def test_a_users_scene_with_other_kinds_of_constraint(tmp_path):
    (file := tmp_path / "odd.py").write_text(ODD + "FAST_SUBSTEPS = 5\n")
    pool = make(str(file), "exact", 1)
    errors, obs = one_step_errors(pool, lambda o: [[o[0, 2] < 0.08, 0, -1, 1]], 50)
    assert obs[0, 11] > 0.13  # the hand has pushed the ball, and the ball the slab
    assert 0 < np.median(errors) < 2e-5 and errors.max() < 1e-3


def test_the_experts_succeed_whatever_the_threads_and_a_snapshot_goes_on_alike():
    pools = [make(TASKS, "fast", threads=threads) for threads in (1, 3)]
    (obs, _), act, solved = [pool.reset()[0] for pool in pools], expert(pools[0]), False
    for step in range(130):
        if step == 50:
            pools.append(copy.deepcopy(pools[0]))
        results = [pool.step(act(obs)) for pool in pools]
        obs, *_, info = results[0]
        for other in results[1:]:
            np.testing.assert_array_equal(other[0], obs)
        solved |= info["success"] > 0
        assert not info["diverged"].any()
    assert solved.all()
    assert info["grasp_success"][0] == 1  # which reads the contact forces


def test_every_task_has_its_choice():
    assert plan.choices()["substeps"].keys() == set(ALL_TASKS)


def test_a_task_with_no_safe_choice_and_a_users_task_run_exact(tmp_path, monkeypatch):
    monkeypatch.setitem(plan.choices(), "substeps", {"push-v3": 2})
    (file := tmp_path / "odd.py").write_text(ODD)
    ends = []
    for physics in "fast", "exact":
        pool = make(["push-v3", "reach-v3", str(file)], physics, 1)
        pool.reset()
        ends.append([pool.step(np.full((3, 4), -0.7))[0] for _ in range(20)][-1])
    assert (ends[0] == ends[1]).all(axis=1).tolist() == [False, True, True]


@pytest.mark.parametrize("value", ["True", "0", "6", "'fast'", "2.5"])
def test_a_bad_opt_in_is_named_with_its_line(tmp_path, value):
    (file := tmp_path / "odd.py").write_text(f"FAST_SUBSTEPS = {value}\n{ODD}")
    with pytest.raises(InputError, match=r"line 1: FAST_SUBSTEPS must be a whole number from 1 to"):
        make(str(file), "fast")


@pytest.mark.parametrize("speed", [1e7, np.nan])
def test_a_diverged_episode_is_ended_and_counted(speed):
    pool, still = make("push-v3", "fast"), np.zeros((2, 4), np.float32)
    collector = Collector(pool)
    before = collector.collect(lambda *_: still, 3).next_obs[-1]
    pool._rows[1, rows.QPOS + 16 + 9] = speed  # the puck's, after the 16 positions
    with pytest.raises(HandiworkError, match="diverged in sequence 0, on fast physics"):
        pool.rollout(np.zeros((1, 2, 4)), 1)
    rollout = collector.collect(lambda *_: still, 2)
    assert rollout.truncated.tolist() == [[False, True], [False, False]]
    assert not rollout.terminated.any() and collector.diverged == 1
    np.testing.assert_array_equal(rollout.next_obs[0, 1, :18], before[1, :18])
    assert np.isfinite(rollout.next_obs).all() and np.isfinite(rollout.rewards).all()


@pytest.mark.parametrize(("one", "other"), [("fast", "exact"), ("exact", "fast")])
def test_a_snapshot_is_refused_by_the_other_physics(tmp_path, one, other):
    pool, another = make("push-v3", one), make("push-v3", other)
    pool.reset(), another.reset()
    pool.snapshot(0).save(file := tmp_path / "one.safetensors")
    pool.restore(file)
    for saved in pool.snapshot(), file:
        with pytest.raises(InputError, match=f'from {one} physics.*physics="{one}"'):
            another.restore(saved)
    with pytest.raises(InputError, match=f"from {one} physics"):
        another.rollout(np.zeros((1, 1, 4)), file)


def test_a_stored_fast_snapshot_goes_on():
    folder = SAMPLES / "snapshot-format-3"
    reached = make("push-v3", "fast").rollout(np.ones((1, 5, 4)), folder / "fast.safetensors")
    expected = np.loadtxt(folder / "fast-after-5-steps.txt")
    np.testing.assert_allclose(reached.observations[0, -1, :7], expected, atol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "push", "physics": "quick"}, "physics must be one of exact, fast"),
        ({"task": "push", "physics": "fast", "sim": "stock"}, "with sim stock it must be exact"),
        ({"task": "Pendulum-v1", "physics": "fast"}, "physics is for Meta-World"),
    ],
)
def test_where_there_is_no_fast_physics(options, message):
    with pytest.raises(InputError, match=message):
        handiwork.make(**options)


def test_no_more_threads_are_woken_than_repay_it():
    assert [useful_threads(steps, fast=True) for steps in (1, 70, 300)] == [1, 9, 18]
    assert useful_threads(300, fast=False) == 35
