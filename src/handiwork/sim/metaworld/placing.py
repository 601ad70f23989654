"""Goal vectors that put a task's object or its goal where the user says.

The benchmark does not say how a task's vector relates to what is observed. A few resets show it:
each observed coordinate either never moves, or is one of the vector's plus a constant.
"""

from itertools import count
from types import SimpleNamespace

import numpy as np

from handiwork.errors import InputError
from handiwork.sim.metaworld.scenes import load_model
from handiwork.sim.metaworld.stock import draw_goal, new_env, new_goal_sampler, start_episode
from handiwork.sim.pool import Floats
from handiwork.sim.spec import PoolSpec

_PROBES = 8
_SLACK = 0.005  # metres: how far a position may be from one that the task fixes
_MAX_REJECTIONS = 20_000
_OBSERVED = {"object_position": 4, "goal_position": 36}


def placed_goals(spec: PoolSpec) -> Floats:
    """What the user leaves open is drawn as the benchmark draws it."""
    (task,) = spec.suite.tasks
    model = load_model(task)
    sampler = new_goal_sampler(task, model, np.random.RandomState(0))
    env = new_env(task, model=model)
    vectors = np.array([draw_goal(sampler) for _ in range(_PROBES)])
    observations = np.array([start_episode(env, vector) for vector in vectors])
    space = sampler._random_reset_space
    low, high = space.low.astype(np.float64), space.high.astype(np.float64)
    placed = np.zeros(len(low), bool)
    for name, first in _OBSERVED.items():
        for axis, wanted in enumerate(getattr(spec, name) or ()):
            seen = observations[:, first + axis]
            index = min(range(axis, len(low), 3), key=lambda i: np.ptp(seen - vectors[:, i]))
            moves = np.ptp(seen - vectors[:, index]) < np.ptp(seen) / 2
            offset = np.median(seen - vectors[:, index])
            least, most = (low[index] + offset, high[index] + offset) if moves else [seen[0]] * 2
            slack = 5e-4 if most > least else _SLACK  # the message rounds to millimetres
            if not least - slack <= wanted <= most + slack:
                allowed = f"from {least:.3f} to {most:.3f}" if most > least else f"{least:.3f}"
                tied = ", since the goal moves with the object" * bool(moves and placed[index])
                raise InputError(
                    f"{name} is out of reach: in {task}, its {'xyz'[axis]} must be {allowed}"
                    f"{tied}, not {wanted:g}"
                )
            if moves:
                low[index] = high[index] = np.clip(wanted - offset, low[index], high[index])
                placed[index] = True

    sampler._random_reset_space = SimpleNamespace(low=low, high=high)
    sampler.np_random = np.random.RandomState(spec.goal_seed + spec.suite.goal_seed_offset)
    draw = sampler._get_state_rand_vec

    def bounded_draw() -> Floats:
        """A task draws again for as long as its object and its goal are close."""
        if next(draws) > _MAX_REJECTIONS:
            given = " and ".join(name for name in _OBSERVED if getattr(spec, name))
            raise InputError(
                f"{task} starts its object well away from its goal, and with this {given} they "
                "are too close; move them further apart"
            )
        return draw()

    sampler._get_state_rand_vec, goals = bounded_draw, []
    for _ in range(spec.num_goals):
        draws = count()
        goals.append(draw_goal(sampler))
    return np.array(goals)
