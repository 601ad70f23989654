"""Collect PPO's rollouts on Dask workers, in an equal part for each."""

from typing import Any

import numpy as np

from handiwork.algos.ppo.archive import Candidates, GuidedArchive, StateArchive
from handiwork.algos.ppo.bonus import SuccessBonus
from handiwork.files import Arrays, grouped, under
from handiwork.learn import remote
from handiwork.learn.collector import Collector, Mask, Rollout
from handiwork.learn.exploration import RandomMoves
from handiwork.learn.explorer import episode_rules
from handiwork.policy.network import NetworkPolicy


def collect(
    collector: Collector,
    policy: NetworkPolicy,
    moves: RandomMoves,
    archive: StateArchive | None,
    options: dict[str, Any],
) -> tuple[Rollout, Mask]:
    """``options`` has ``steps``, ``repeat``, ``bonuses``, and ``rules`` for `episode_rules`."""
    envs = collector.pool.settings.envs_per_task

    def sizes(workers: int) -> list[int]:
        return [len(part) for part in np.array_split(range(envs), min(workers, envs))]

    options = options | {"longest": moves.longest}
    shared: Arrays = {"probabilities": moves.probabilities}
    if archive:
        options["archive"] = archive.episode_steps, isinstance(archive, GuidedArchive)
        shared["visits"] = archive.visits
    per_env = _per_env(moves, archive)
    replies = remote.collect(_collect_part, collector, policy, options, per_env, shared, sizes)
    _restore(moves, archive, remote.whole(replies, "own"))
    if archive:
        archive.visits += sum(reply["visits"] - archive.visits for reply in replies)
        archive.candidates.append(Candidates(**remote.whole(replies, "candidates")))
    played = remote.whole(replies, "played", axis=1)
    overridden = played.pop("overridden")
    return Rollout(**played), overridden


def _collect_part(
    collector: Collector,
    policy: NetworkPolicy,
    options: dict[str, Any],
    arrays: Arrays,
    rng: np.random.Generator,
) -> Arrays:
    moves, archive = RandomMoves(collector.pool.num_envs, options["longest"], rng), None
    moves.probabilities = arrays["probabilities"]
    wrappers = [moves, *episode_rules(collector, *options["rules"])]
    wrappers.append(SuccessBonus(np.array(options["bonuses"])))
    if "archive" in options:
        steps, guided = options["archive"]
        archive = GuidedArchive(collector, steps) if guided else StateArchive(collector.pool, steps)
        wrappers.append(archive)
        archive.visits[:] = arrays["visits"]
    _restore(moves, archive, under("own", arrays))
    rollout = collector.collect(
        lambda obs, task_ids: policy.noisy(obs, task_ids, rng),
        options["steps"],
        policy.squash,
        repeat=options["repeat"],
        wrappers=wrappers,
    )
    played = rollout._asdict() | {"overridden": moves.take_history()}
    reply = _per_env(moves, archive) | grouped({"played": played})
    if archive:
        candidates = Candidates(*map(np.concatenate, zip(*archive.candidates, strict=True)))
        reply |= {"visits": archive.visits} | grouped({"candidates": candidates._asdict()})
    return reply


def _per_env(moves: RandomMoves, archive: StateArchive | None) -> Arrays:
    plans = {"planned": archive.planned, "has_plan": archive.has_plan} if archive else {}
    return grouped({"own": moves.state() | plans})


def _restore(moves: RandomMoves, archive: StateArchive | None, own: Arrays) -> None:
    moves.restore(own)
    if archive:
        archive.planned[:], archive.has_plan[:] = own["planned"], own["has_plan"]
