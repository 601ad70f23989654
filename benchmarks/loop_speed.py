"""Where PPO's time goes, on one core and on two (on Linux), as input to a model for more cores."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

ROUNDS = 20
MODELS = {"MT10": "zoo:mt10", "MT50": "zoo:mt50-scratch"}


def parts(task: str) -> dict[str, float]:
    """Microseconds per environment step, for a policy that has learned the tasks."""
    import jax

    import handiwork
    from handiwork.algos.ppo import learner as ppo
    from handiwork.learn.collector import Collector, one_blas_thread
    from handiwork.sim.suites import find_suite

    config = handiwork.PPOConfig(reuse_every=0).resolved(find_suite(task))
    pool = handiwork.make(task, config.envs_per_task, max_episode_steps=150, physics="fast")
    collector, seconds = Collector(pool), {"simulator": 0.0, "update": 0.0}

    def timed(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            started = time.perf_counter()
            result = function(*arguments)
            if name == "update":
                jax.block_until_ready(result)
            seconds[name] += time.perf_counter() - started
            return result

        return call

    pool._steppers.run, ppo.update = (
        timed("simulator", pool._steppers.run),
        timed("update", ppo.update),
    )
    with one_blas_thread():
        learner = config.learner(collector, 0, None)
        trained = handiwork.load(MODELS[task]).for_tasks(pool.tasks)
        learner.policy = lambda: trained  # for its contacts
        for _ in range(8):
            learner.iterate(0.5)
        seconds.update(simulator=0.0, update=0.0)
        started, before = time.perf_counter(), collector.env_steps
        for _ in range(ROUNDS):
            learner.iterate(0.5)
        seconds["python"] = time.perf_counter() - started - sum(seconds.values())
    steps = collector.env_steps - before
    return {name: round(1e6 * s / steps, 2) for name, s in seconds.items()} | {
        "envs": pool.num_envs
    }


def waking() -> float:
    """Microseconds that each further thread adds to a step, measured with nothing to do."""
    from handiwork.sim.threads import Threads

    threads, started = Threads(16, "idle"), time.perf_counter()
    for _ in range(1000):
        threads.run(abs, 16)
    return round(1e6 * (time.perf_counter() - started) / 1000 / 15, 1)


def on_cores(task: str, count: int) -> dict[str, float]:
    cores = sorted(os.sched_getaffinity(0))[:count]
    command = [sys.executable, __file__, task]
    return json.loads(
        subprocess.check_output(command, preexec_fn=lambda: os.sched_setaffinity(0, cores))
    )


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(json.dumps(parts(sys.argv[1])))
    else:
        from records import provenance, save

        record = provenance() | {"waking_microseconds": waking()}
        record["microseconds"] = {task: {n: on_cores(task, n) for n in (1, 2)} for task in MODELS}
        save("loop-speed", record)
        print(record["waking_microseconds"], record["microseconds"])
