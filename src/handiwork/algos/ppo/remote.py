"""Collecting a rollout on Dask workers.

The run's own pool stays the only home of its episodes. For each rollout it lends them to the
workers, which step them in pools of their own and send them back. So any worker can take any part,
losing one costs only that part's time, and checkpoints are the same as without a cluster.
"""

import json
from importlib.metadata import version
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from handiwork.cluster import Cluster, check_version
from handiwork.errors import MAX_SEED
from handiwork.files import Arrays, grouped, under
from handiwork.learn import lending
from handiwork.learn.exploration import Shoves
from handiwork.learn.footholds import Finds, Footholds
from handiwork.learn.rollouts import Collector, Rollout
from handiwork.policy.network import NetworkPolicy
from handiwork.sim.pool import Floats

_POOL_SETTINGS = ("goal_seed", "num_goals", "max_episode_steps", "vary", "tremble")
_RULES = ("action_repeat", "reward", "steps_after_success", "retry_chance")


def collect(
    cluster: Cluster,
    collector: Collector,
    shoves: Shoves,
    chances: Floats,
    policy: NetworkPolicy,
    decisions: int,
) -> tuple[Rollout, NDArray[np.bool_]]:
    """As `Shoves.collect` with the policy's noisy actions, in an equal part for each worker."""
    pool, spec, footholds = collector.pool, collector.pool.settings, collector.footholds
    workers = sorted(cluster.wait_for_workers().items())[: spec.envs_per_task]
    shared = {f"policy/{name}": array for name, array in policy.arrays().items()}
    shared["chances"] = chances
    shared |= {"visits": footholds.visits} if footholds else {}
    lent = _per_env(collector, shoves)
    jobs = []
    for (address, threads), share in zip(
        workers, np.array_split(np.arange(spec.envs_per_task), len(workers)), strict=True
    ):
        envs = slice(share[0] * len(pool.tasks), (share[-1] + 1) * len(pool.tasks))
        making = {"task": spec.suite.name, "envs_per_task": len(share), "threads": threads}
        making |= {name: getattr(spec, name) for name in _POOL_SETTINGS}
        order = {
            "version": version("handiwork"),
            "pool": making,
            "policy": policy.header(),
            "rules": {name: getattr(collector, name) for name in _RULES},
            "shove_steps": shoves.longest,
            "foothold_steps": footholds and footholds.episode_steps,
            "decisions": decisions,
            "seed": int(pool.np_random.integers(MAX_SEED)),
        }
        arrays = shared | {name: array[envs] for name, array in lent.items()}
        jobs.append((address, (json.dumps(order), lending.packed(arrays))))
    replies = [safetensors.numpy.load(reply) for reply in cluster.gather(_collect_part, jobs)]

    def whole(name: str, axis: int = 0) -> NDArray[Any]:
        return np.concatenate([reply[name] for reply in replies], axis)

    _take_over(collector, shoves, {name: whole(name) for name in lent})
    collector.env_steps += decisions * collector.action_repeat * pool.num_envs
    lending.note_episodes(collector, whole("episodes"))
    if footholds:
        footholds.visits += sum(reply["visits"] - footholds.visits for reply in replies)
        footholds.finds.append(Finds(*(whole(f"finds/{name}") for name in Finds._fields)))
    return Rollout(*(whole(f"rollout/{name}", 1) for name in Rollout._fields)), whole("shoved", 1)


def _collect_part(text: str, content: bytes) -> bytes:
    """A worker's side."""
    order, arrays = json.loads(text), safetensors.numpy.load(content)
    check_version("a worker", version("handiwork"), order["version"])
    policy = NetworkPolicy.from_stored(order["policy"], under("policy", arrays), "a sent policy")
    rng = np.random.default_rng([order["seed"], 1])
    with lending.spare_pool(order["pool"]) as pool, threadpool_limits(1, user_api="blas"):
        pool.reset(seed=order["seed"])
        collector, shoves = Collector(pool), Shoves(pool.num_envs, order["shove_steps"], rng)
        vars(collector).update(order["rules"])
        if order["foothold_steps"]:
            collector.footholds = Footholds(pool, order["foothold_steps"])
            collector.footholds.visits[:] = arrays["visits"]
        _take_over(collector, shoves, arrays)
        rollout, shoved = shoves.collect(
            collector,
            lambda obs, task_ids: policy.noisy(obs, task_ids, rng),
            arrays["chances"],
            order["decisions"],
            policy.squash,
        )
        reply = _per_env(collector, shoves) | {"shoved": shoved}
    reply["episodes"] = lending.finished_episodes(collector)
    reply |= {f"rollout/{name}": array for name, array in rollout._asdict().items()}
    if footholds := collector.footholds:
        reply["visits"] = footholds.visits
        for name, parts in zip(Finds._fields, zip(*footholds.finds, strict=True), strict=True):
            reply[f"finds/{name}"] = np.concatenate(parts)
    return safetensors.numpy.save(reply)


def _per_env(collector: Collector, shoves: Shoves) -> Arrays:
    arrays = lending.per_env(collector) | grouped({"shoves": shoves.state()})
    if footholds := collector.footholds:
        arrays |= {"planned": footholds.planned, "has_plan": footholds.has_plan}
    return arrays


def _take_over(collector: Collector, shoves: Shoves, arrays: Arrays) -> None:
    lending.take_over(collector, arrays)
    shoves.restore(under("shoves", arrays))
    if footholds := collector.footholds:
        footholds.planned[:], footholds.has_plan[:] = arrays["planned"], arrays["has_plan"]
