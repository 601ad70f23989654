"""Collect a master's choices, here or on Dask workers. Each environment chooses in its time."""

from typing import Any

import numpy as np
from numpy.random import Generator

from handiwork.algos.skills.master_config import MasterConfig
from handiwork.algos.skills.policy import Observation, SkillPolicy
from handiwork.files import Arrays, Tree, grouped, under
from handiwork.learn import remote
from handiwork.learn.collector import Collector
from handiwork.policy.encoder import Float32s
from handiwork.sim.abilities import HasWindow, require
from handiwork.sim.pool import Floats, Ints

MOST_PER_STEP = 2  # choices that one step can complete in one environment


class DecisionCollector:
    """A choice is open until the next one, or until its episode terminates.

    One that the time limit cuts off is dropped: the choice before it bootstraps from a state in
    which the master does choose, and the middle of a skill is not such a state.
    """

    def __init__(self, collector: Collector, policy: SkillPolicy) -> None:
        assert policy.master
        self._collector, envs = collector, collector.pool.num_envs
        self._carry, self._fresh = policy.initial_carry(envs), policy.initial_carry(1)
        self._open = {
            "inputs": np.zeros((envs, policy.master.network.size), np.float32),
            "skills": np.full(envs, -1),  # -1 for none
            "log_probs": np.zeros(envs, np.float32),
            "rewards": np.zeros(envs, np.float32),
            "goals": np.zeros(envs, np.int64),
        }

    def collect(
        self, policy: SkillPolicy, count: int, augmentation: str, rng: Generator, show: bool = False
    ) -> Arrays:
        """At least ``count`` complete choices, by environment and then in order.

        ``linked`` says that the next one in the arrays followed it in its episode.
        """
        pool, carry, own, master = self._collector.pool, self._carry, self._open, policy.master
        assert master
        parts: list[Arrays] = []

        def close(envs: Ints, next_inputs: Float32s, terminated: bool) -> None:
            begun = own["skills"][envs] >= 0
            part = {name: array[envs] for name, array in own.items()}
            part |= {"envs": envs, "next_inputs": next_inputs}
            part["terminated"] = np.full(len(envs), terminated)
            parts.append({name: array[begun] for name, array in part.items()})

        def act(obs: Floats, task_ids: Ints) -> Any:
            policy.push_frame(carry, seen := Observation(pool, obs, augmentation, rng))
            if len(envs := np.flatnonzero(carry["due"])):
                close(envs, inputs := policy.inputs(carry, seen, envs), terminated=False)
                log_probs = master.log_probs(inputs)
                skills = (log_probs + rng.gumbel(size=log_probs.shape)).argmax(axis=1)
                policy.start_skills(carry, envs, skills)
                own["inputs"][envs], own["skills"][envs], own["rewards"][envs] = inputs, skills, 0.0
                own["log_probs"][envs] = log_probs[np.arange(len(envs)), skills]
                own["goals"][envs] = pool.goals[envs]
            return policy.run_skills(carry, seen)

        while sum(len(part["envs"]) for part in parts) < count:
            step = self._collector.collect(act, 1)
            own["rewards"] += step.rewards[0]
            # A master that sees the time would learn nothing true from a dropped last choice.
            # Nor can an episode's only choice be dropped, or there might never be one to keep.
            counts = master.observes.timestep | (carry["clock"] >= pool.settings.max_episode_steps)
            final = step.terminated[0] | (step.truncated[0] & counts)
            if len(envs := np.flatnonzero(final)):
                close(envs, own["inputs"][envs], terminated=True)
            if (ended := step.terminated[0] | step.truncated[0]).any():
                own["skills"][ended] = -1
                for name, array in carry.items():
                    array[ended] = self._fresh[name]
            if show:
                require(pool, HasWindow).show()
        found = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        order = np.argsort(found["envs"], kind="stable")
        found = {name: array[order] for name, array in found.items()}
        same = (np.diff(found.pop("envs")) == 0) & (np.diff(found.pop("goals")) == 0)
        return found | {"linked": np.append(same, False)}

    def collect_remotely(self, policy: SkillPolicy, config: MasterConfig) -> Arrays:
        """As `collect`, with a job for each ``dask_batch_size`` environments."""
        collector, envs = self._collector, self._collector.pool.num_envs
        size = config.dask_batch_size or -(-envs // 2)
        sizes = [min(size, envs - first) for first in range(0, envs, size)]
        options = {"decisions": config.decisions, "augmentation": config.augmentation}
        own = grouped({"own": self.state()})
        replies = remote.collect(_work, collector, policy, options, own, {}, lambda _: sizes)
        self.restore(remote.whole(replies, "own"))
        if config.render:
            require(collector.pool, HasWindow).show()
        return remote.whole(replies, "found")

    def state(self) -> Arrays:
        """Each array has a row for each environment."""
        return grouped({"carry": self._carry, "open": self._open})

    def restore(self, arrays: Arrays) -> None:
        for group, own in ("carry", self._carry), ("open", self._open):
            for name, array in under(group, arrays).items():
                own[name][:] = array


def _work(
    collector: Collector, policy: SkillPolicy, options: Tree, arrays: Arrays, rng: Generator
) -> Arrays:
    (decisions := DecisionCollector(collector, policy)).restore(under("own", arrays))
    count = collector.pool.num_envs * options["decisions"]
    found = decisions.collect(policy, count, options["augmentation"], rng)
    return grouped({"own": decisions.state(), "found": found})
