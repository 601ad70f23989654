"""The state of a pool or of one environment, detached from it, and its file."""

import os
from dataclasses import asdict, dataclass, replace
from typing import Any

from handiwork.errors import InputError
from handiwork.files import Arrays, load_arrays, new_file, save_arrays, user_path, with_tuples
from handiwork.settings import Location
from handiwork.sim.spec import PoolSpec
from handiwork.sim.suites import MAX_EPISODE_STEPS, Suite

FORMAT_VERSION = 2


@dataclass(frozen=True, eq=False, repr=False)
class Snapshot:
    """That of one environment has its one task in ``spec``, and no random stream."""

    spec: PoolSpec
    arrays: Arrays  # each with a row for each environment
    random_state: dict[str, Any] | None

    def __repr__(self) -> str:
        whose = "an environment" if self.random_state is None else "a pool"
        return f"<snapshot of {whose} of {', '.join(self.spec.suite.tasks)}>"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file that `Pool.restore` and `Pool.rollout` take in place of this snapshot."""
        header = {"spec": asdict(self.spec), "random_state": self.random_state}
        with new_file(user_path(Location().check("a snapshot's file", path))) as draft:
            save_arrays(draft, "snapshot", FORMAT_VERSION, header, self.arrays)

    def check_fits(self, spec: PoolSpec) -> None:
        """Refuse a pool that was not made like the one that this is of."""
        own = self.spec
        if spec.suite.episode_steps == MAX_EPISODE_STEPS:  # version 1 gave such a task a limit
            own = replace(own, suite=replace(own.suite, episode_steps=MAX_EPISODE_STEPS))
            if spec.max_episode_steps == MAX_EPISODE_STEPS:
                own = replace(own, max_episode_steps=MAX_EPISODE_STEPS)
        for field, ours in vars(spec).items():
            if (theirs := getattr(own, field)) != ours:
                if field == "suite":
                    field, theirs, ours = "suite or split", theirs.name, ours.name
                raise InputError(f"the snapshot has another {field}: {theirs}, against {ours} here")


Stored = Snapshot | str | os.PathLike[str]


def as_snapshot(saved: Stored) -> Snapshot:
    if isinstance(saved, Snapshot):
        return saved
    if not isinstance(saved, str | os.PathLike):
        raise InputError(f"give what snapshot() gave, or its file, not {type(saved).__name__}")
    header, arrays = load_arrays(user_path(saved), "snapshot", FORMAT_VERSION)
    spec = with_tuples(header["spec"])
    spec["suite"] = Suite(**with_tuples(spec["suite"]))
    return Snapshot(PoolSpec(**spec), arrays, header["random_state"])
