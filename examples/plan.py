"""Solve a task with no learning, by trying actions out first: python examples/plan.py push

The cross-entropy method draws action sequences, plays them all from the present moment, and draws
again around the best. The pool's own episode waits meanwhile.
"""

import sys

import numpy as np

import handiwork

KNOTS, HOLD = 4, 5  # a plan is four actions, each held for five steps
SEQUENCES, ELITE, ROUNDS = 40, 6, 2


def scores(rollouts):
    """The task's reward, with a pull where that is flat: hand to object, and object to goal."""
    obs = rollouts.observations
    hand, obj, goal = obs[..., 0:3], obs[..., 4:7], obs[..., 36:39]
    gaps = np.linalg.norm(hand - obj, axis=-1) + 4 * np.linalg.norm(obj - goal, axis=-1)
    return (rollouts.rewards - 10 * gaps + 10 * rollouts.successes).sum(axis=1)


def improve(pool, plan, rng):
    spread = np.full_like(plan, 0.7)
    for _ in range(ROUNDS):
        tried = np.clip(plan + spread * rng.standard_normal((SEQUENCES, *plan.shape)), -1, 1)
        tried[0] = plan
        rollouts = pool.rollout(np.repeat(tried, HOLD, axis=1))
        elite = tried[np.argsort(-scores(rollouts))[:ELITE]]
        plan, spread = elite.mean(axis=0), elite.std(axis=0) + 0.05
    return elite[0]


def solve(task, goal=0, seed=0):
    """The steps that it took, or None if the episode ran out."""
    pool, rng = handiwork.make(task), np.random.default_rng(seed)
    pool.reset(options={"goals": [goal]})
    plan = np.zeros((KNOTS, 4))
    for step in range(500):
        if step % HOLD == 0:
            plan = improve(pool, plan, rng)
            action, plan = plan[:1], np.vstack([plan[1:], plan[-1:]])
        if pool.step(action)[-1]["success"][0]:
            return step + 1
    return None


if __name__ == "__main__":
    steps = solve(sys.argv[1] if sys.argv[1:] else "push")
    print(f"Solved in {steps} steps" if steps else "Not solved")
