"""Collecting a master's choices on Dask workers, to which the run lends its episodes."""

import itertools
import json
from importlib.metadata import version
from typing import Any

import numpy as np
import safetensors.numpy
from threadpoolctl import threadpool_limits

from handiwork.algos.skills.decisions import Decisions
from handiwork.algos.skills.master_config import MasterConfig
from handiwork.cluster import check_version
from handiwork.errors import MAX_SEED
from handiwork.files import Arrays, grouped, under
from handiwork.learn import lending
from handiwork.learn.rollouts import Collector
from handiwork.policy.hierarchy.policy import SkillPolicy


def collect(
    config: MasterConfig, collector: Collector, decisions: Decisions, policy: SkillPolicy
) -> Arrays:
    """As `Decisions.collect`, with a job for each ``dask_batch_size`` environments."""
    cluster, pool = collector.cluster, collector.pool
    assert cluster and config.decisions
    spec, size = pool.settings, config.dask_batch_size or -(-pool.num_envs // 2)
    lent, weights = _per_env(collector, decisions), grouped({"policy": policy.arrays()})
    workers, jobs = itertools.cycle(sorted(cluster.wait_for_workers().items())), []
    for first, (address, threads) in zip(range(0, pool.num_envs, size), workers, strict=False):
        count = min(size, pool.num_envs - first)
        making = {"task": spec.suite.name, "envs_per_task": count, "threads": threads}
        making |= {n: getattr(spec, n) for n in ("goal_seed", "max_episode_steps", "tremble")}
        order = {
            "version": version("handiwork"),
            "pool": making,
            "policy": policy.header(),
            "count": count * config.decisions,
            "augmentation": config.augmentation,
            "seed": int(pool.np_random.integers(MAX_SEED)),
        }
        own = {name: array[first : first + size] for name, array in lent.items()}
        jobs.append((address, (json.dumps(order), lending.packed(weights | own))))
    replies = [safetensors.numpy.load(reply) for reply in cluster.gather(_collect_part, jobs)]
    whole = {name: np.concatenate([reply[name] for reply in replies]) for name in replies[0]}
    _take_over(collector, decisions, whole)
    collector.env_steps += int(whole["env_steps"].sum())
    lending.note_episodes(collector, whole["episodes"])
    if config.render:
        pool.show()
    return under("found", whole)


def _collect_part(text: str, content: bytes) -> bytes:
    """A worker's side."""
    order: dict[str, Any] = json.loads(text)
    arrays = safetensors.numpy.load(content)
    check_version("a worker", version("handiwork"), order["version"])
    policy = SkillPolicy.from_stored(order["policy"], under("policy", arrays), "a sent policy")
    rng = np.random.default_rng([order["seed"], 1])
    with lending.spare_pool(order["pool"]) as pool, threadpool_limits(1, user_api="blas"):
        pool.hide_frames()
        pool.reset(seed=order["seed"])
        decisions = Decisions(collector := Collector(pool), policy)
        _take_over(collector, decisions, arrays)
        found = decisions.collect(policy, order["count"], order["augmentation"], rng, shown=False)
        reply = _per_env(collector, decisions) | grouped({"found": found})
    reply["env_steps"] = np.array([collector.env_steps])
    return lending.packed(reply | {"episodes": lending.finished_episodes(collector)})


def _per_env(collector: Collector, decisions: Decisions) -> Arrays:
    return lending.per_env(collector) | decisions.state()


def _take_over(collector: Collector, decisions: Decisions, arrays: Arrays) -> None:
    lending.take_over(collector, arrays)
    decisions.restore(arrays)
