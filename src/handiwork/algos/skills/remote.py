"""Collect a master's choices on Dask workers."""

from typing import Any

import numpy as np

from handiwork.algos.skills.decisions import Decisions
from handiwork.algos.skills.master_config import MasterConfig
from handiwork.algos.skills.policy import SkillPolicy
from handiwork.files import Arrays, grouped, under
from handiwork.learn import remote
from handiwork.learn.collector import Collector


def collect(
    config: MasterConfig, collector: Collector, decisions: Decisions, policy: SkillPolicy
) -> Arrays:
    """As `Decisions.collect`, with a job for each ``dask_batch_size`` environments."""
    envs = collector.pool.num_envs
    size = config.dask_batch_size or -(-envs // 2)
    sizes = [min(size, envs - first) for first in range(0, envs, size)]
    options = {"decisions": config.decisions, "augmentation": config.augmentation}
    own = grouped({"own": decisions.state()})
    replies = remote.collect(_collect_part, collector, policy, options, own, {}, lambda _: sizes)
    decisions.restore(remote.whole(replies, "own"))
    if config.render:
        collector.pool.show()
    return remote.whole(replies, "found")


def _collect_part(
    collector: Collector,
    policy: SkillPolicy,
    options: dict[str, Any],
    arrays: Arrays,
    rng: np.random.Generator,
) -> Arrays:
    (decisions := Decisions(collector, policy)).restore(under("own", arrays))
    count = collector.pool.num_envs * options["decisions"]
    found = decisions.collect(policy, count, options["augmentation"], rng, shown=False)
    return grouped({"own": decisions.state(), "found": found})
