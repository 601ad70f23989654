"""Time PPO's iterations on MT50 beside the simulator alone, on the same states and actions."""

import time
from typing import Any

from records import provenance, save
from threadpoolctl import threadpool_limits

import handiwork
from handiwork.learn.collector import Collector
from handiwork.sim.factory import usable_cores
from handiwork.sim.suites import find_suite

SUITE = find_suite("MT50")
ROUNDS = 6


def measure(model: str | None, progress: float) -> dict[str, float]:
    start: Any = model and handiwork.load(model)
    config = handiwork.PPOConfig().resolved(SUITE, start)
    pool = handiwork.make(SUITE, config.envs_per_task, max_episode_steps=config.episode_steps)
    learner, step, played = config.learner(Collector(pool), 0, start), pool.step, []

    def recording(actions: Any) -> Any:
        played.append((pool.snapshot(), actions))
        return step(actions)

    pool.step = recording
    training = alone = busy = steps = 0.0
    with threadpool_limits(1, user_api="blas"):  # as the training loop does
        for _ in range(2):
            learner.iterate(progress)
        for _ in range(ROUNDS):
            played.clear()
            started, used = time.perf_counter(), time.process_time()
            learner.iterate(progress)
            training += time.perf_counter() - started
            busy += time.process_time() - used
            steps += len(played) * pool.num_envs
            after = pool.snapshot()
            for snapshot, actions in played:
                pool.restore(snapshot)
                started = time.perf_counter()
                step(actions)
                alone += time.perf_counter() - started
            pool.restore(after)
    return {
        "training": round(steps / training),
        "simulator": round(steps / alone),
        "cores_busy": round(busy / training / usable_cores(), 3),
    }


if __name__ == "__main__":
    record = provenance()
    stages = {"untrained": measure(None, 0.0), "trained": measure("zoo:mt50-scratch", 0.5)}
    save("loop-speed", record | {"steps_per_second": stages})
    print(stages)
