"""Continual learning: one network that gains tasks, whichever algorithm learns each of them."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from handiwork.evaluation.scores import Evaluation, without_episodes
from handiwork.evaluation.trials import Trial, steps
from handiwork.learn.distillation import Examples, distilled, fisher_information
from handiwork.learn.networks import Mlp, dense_layers, initial_params
from handiwork.policy.encoder import Encoder
from handiwork.policy.interface import Policy
from handiwork.policy.network import Layers, NetworkPolicy
from handiwork.policy.trained import TrainedPolicy
from handiwork.run.evaluation import evaluate
from handiwork.run.job import Job
from handiwork.run.settings import RunSettings
from handiwork.sim.actions import Actions
from handiwork.sim.suites import SEQUENCE_EPISODE_STEPS, Suite

_PASSES = 4  # over a task's goals, to store its states
_MOST_GOALS = 50
_MOST_NOISE = 0.5  # on the actions meanwhile, so that the states show how to recover (DART)
_STEPS_AFTER_SUCCESS = 3
_LEAST_STD = 0.2  # of the positions and quaternions, which another task may have far elsewhere
_EWC_WEIGHT = 1.0


class Memory:
    """The network so far, and what ``run.continual`` keeps of its tasks."""

    def __init__(self, run: RunSettings) -> None:
        self.policy: NetworkPolicy | None = None
        self.env_steps = 0  # played to store states
        self._run, self._rng = run, np.random.default_rng([run.seed, 2])
        self._examples: dict[str, Examples] = {}
        self._stiffness: Layers | None = None

    def begin_with(self, start: NetworkPolicy, suite: Suite, tasks: Sequence[str]) -> None:
        """``start`` plays those of the suite's tasks, to show what it is to keep."""
        self.policy = start.for_tasks(tuple(t for t in start.tasks if t in suite.tasks))
        if self._run.continual != "none":
            self._keep({task: self._played(start, suite, task) for task in tasks})

    def add(self, learned: TrainedPolicy, suite: Suite) -> NetworkPolicy:
        """Take in what ``learned`` does on the suite's tasks."""
        before = self.policy.tasks if self.policy else ()
        tasks = tuple(dict.fromkeys((*before, *suite.tasks)))
        if self._run.continual == "none" and type(learned) is NetworkPolicy:
            self.policy = _with_rows(learned.for_tasks(tasks), self.policy, learned.tasks)
        else:
            new = {task: self._played(learned, suite, task) for task in suite.tasks}
            student = (self.policy or self._fresh(learned, new)).for_tasks(tasks)
            if self._stiffness:  # nothing holds the new tasks' own weights
                self._stiffness = _padded(self._stiffness, student.layers)
            student = distilled(student, self._examples | new, new, self._rng, self._stiffness)
            self.policy = replace(student, taught=student.taught or bool(learned.taught), card={})
            self._keep(new)
        return self.policy.with_arm(suite.arm)

    def _keep(self, examples: dict[str, Examples]) -> None:
        if self._run.continual == "rehearsal":
            self._examples |= examples
        elif self._run.continual == "ewc" and self.policy and examples:
            more = fisher_information(self.policy, examples, self._rng)
            old = self._stiffness or jax.tree.map(np.zeros_like, more)
            self._stiffness = jax.tree.map(lambda a, b: a + _EWC_WEIGHT * b, old, more)

    def _played(self, policy: Policy, suite: Suite, task: str) -> Examples:
        """Those of the episodes that succeed, or of all if none does."""
        run, found = self._run, []
        goals = min(run.num_goals or _MOST_GOALS, _MOST_GOALS)
        how = {"goal_seed": run.goal_seed, "num_goals": goals, "threads": run.threads}
        how |= {"episodes": _PASSES * goals, "max_steps": SEQUENCE_EPISODE_STEPS}
        trial = Trial.checked(suite.name, split="train", vary=run.vary, **how)  # type: ignore[arg-type]
        with closing(trial.pool(task, policy.side_by_side)) as pool:
            actor = trial.actor(policy, pool)
            for episodes in trial.batches(pool.num_envs):
                found += self._episodes(actor, pool, *trial.begin(pool, episodes))
        kept = [one for one, solved in found if solved] or [one for one, _ in found]
        return Examples(*map(np.concatenate, zip(*kept, strict=True)))

    def _episodes(self, actor: Policy, pool: Any, obs: Any, going: Any) -> list[Any]:
        seen, wanted = [obs], []
        noise = self._rng.uniform(0.0, _MOST_NOISE, (len(obs), 1))

        def disturb(actions: Actions) -> Actions:
            wanted.append(actions)
            return np.clip(self._rng.normal(actions, noise), -1.0, 1.0).astype(np.float32)

        lengths, solved = np.zeros(len(obs), int), np.zeros(len(obs), bool)
        for step in steps(actor, pool, obs, going, _STEPS_AFTER_SUCCESS, disturb):
            seen.append(step.next_obs)
            lengths, solved = lengths + step.going, solved | step.successes
        self.env_steps += int(lengths.sum())
        states, actions = np.array(seen), np.array(wanted)
        return [
            (Examples(states[: lengths[env], env], actions[: lengths[env], env]), solved[env])
            for env in np.flatnonzero(going)
        ]

    def _fresh(self, learned: TrainedPolicy, examples: dict[str, Examples]) -> NetworkPolicy:
        """A network that the algorithm can go on from, if its own policy is one of ours."""
        obs, actions = map(np.concatenate, zip(*examples.values(), strict=True))
        ours = learned if type(learned) is NetworkPolicy else None
        raw = ours and ours.encoder.features == "raw"
        encoder = Encoder.fit("standardised" if raw else "offsets", obs, len(examples))
        encoder.std[:18] = np.maximum(encoder.std[:18], _LEAST_STD)
        network = Mlp(ours.hidden_sizes if ours else (256, 256), size := actions.shape[1])
        layers = dense_layers(initial_params(network, encoder.size, 0.01, "orthogonal", self._rng))
        noise, bounds = np.full((len(examples), size), -1, "f4"), np.outer([-1, 1], np.ones(size))
        fresh = NetworkPolicy(tuple(examples), encoder, layers, noise, bounds.astype("f4"))
        return replace(fresh, squash=ours.squash, activation=ours.activation) if ours else fresh


def keeping_earlier(
    job: Job, learned: TrainedPolicy
) -> tuple[NetworkPolicy, dict[str, Evaluation]]:
    """A policy for the earlier tasks too, and the scores on those before and after."""
    start, suite, earlier, run = job.start, job.suite, job.earlier, job.run
    assert isinstance(start, NetworkPolicy) and earlier
    (memory := Memory(run)).begin_with(
        start, earlier, [task for task in earlier.tasks if task not in suite.tasks]
    )
    policy, how = memory.add(learned, suite), {"goal_seed": run.goal_seed, "threads": run.threads}
    policies = {"before": start, "after": policy} if run.score else {}
    return policy, {
        name: without_episodes(evaluate(one, earlier.name, sim="native", **how))  # type: ignore[arg-type]
        for name, one in policies.items()
    }


def _with_rows(
    policy: NetworkPolicy, old: NetworkPolicy | None, learned: Sequence[str]
) -> NetworkPolicy:
    """Plain fine-tuning leaves the first layer's rows for the other tasks as they were."""
    kernel, features = policy.layers[0][0], len(policy.encoder.mean)
    for index, task in enumerate(old.tasks if old else ()):
        if old and task not in learned:
            kernel[features + index] = old.layers[0][0][features + index]
    return policy


def _padded(stiffness: Layers, layers: Layers) -> Layers:
    def padded(own: Any, like: Any) -> Any:
        return np.pad(own, [(0, more) for more in np.subtract(like.shape, own.shape)])

    return jax.tree.map(padded, stiffness, layers)
