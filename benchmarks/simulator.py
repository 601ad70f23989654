"""Time the native simulator beside stock Meta-World, EnvPool and bare physics.

The contestants take turns of 25 steps, so a change in the machine's speed falls on all alike.
"""

import time

import numpy as np
from contestants import ENVS_PER_TASK, BarePhysics, EnvPool, Native, Stock
from records import provenance, save

from handiwork.sim.suites import EPISODE_STEPS

TURN = 25
EPISODES = 5


def main() -> None:
    record = provenance("envpool")
    contestants = {
        "stock": Stock(),
        "bare physics": BarePhysics(),
        "native, 1 thread": Native(1),
        "native, 2 threads": Native(2),
        "EnvPool, 1 thread": EnvPool(1),
        "EnvPool, 2 threads": EnvPool(2),
    }
    for contestant in contestants.values():
        contestant.run(TURN)  # compiles and warms up
    totals = {name: np.zeros((EPISODES, 2)) for name in contestants}
    for episode in range(EPISODES):
        for _ in range(EPISODE_STEPS // TURN):
            for name, contestant in contestants.items():
                started = time.perf_counter()
                steps = contestant.run(TURN)
                totals[name][episode] += steps, time.perf_counter() - started

    speeds = {name: round(t[:, 0].sum() / t[:, 1].sum()) for name, t in totals.items()}
    by_episode = {name: np.rint(t[:, 0] / t[:, 1]).tolist() for name, t in totals.items()}
    results = {"envs_per_task": ENVS_PER_TASK, "steps_per_second": speeds, "by_episode": by_episode}
    save("simulator", record | results)
    print(speeds)


if __name__ == "__main__":
    main()
