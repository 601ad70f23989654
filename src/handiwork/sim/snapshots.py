"""The state of a pool or of one environment, detached from it, and its file."""

import os
from dataclasses import dataclass, replace
from typing import Any

from handiwork.errors import InputError, check_choice
from handiwork.files import Arrays, load_arrays, new_file, save_arrays, user_path, with_tuples
from handiwork.settings import Location
from handiwork.sim.environment import FAMILIES
from handiwork.sim.spec import PHYSICS, PoolSpec
from handiwork.sim.suites import MAX_EPISODE_STEPS, Suite
from handiwork.sim.variation import Draws, Ranges

# A file's keys, each with the field that it holds.
_POOL = {
    key: key
    for key in (
        *("sim", "envs_per_task", "goal_seed", "num_goals", "max_episode_steps", "reward_version"),
        *("goal_order", "object_position", "goal_position", "end_on_success", "sparse_reward"),
        *("vary", "tremble", "action_space", "physics"),
    )
}
_SUITE = {
    key: key
    for key in ("name", "tasks", "shared_stream", "goal_seed_offset", "hides_goal", "files")
}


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
        suite = self.spec.suite
        header = {
            "pool": {key: getattr(self.spec, name) for key, name in _POOL.items()},
            "suite": {key: getattr(suite, name) for key, name in _SUITE.items()}
            | {"family": suite.spec.family},
            "random_state": self.random_state,
        }
        with new_file(user_path(Location().check("a snapshot's file", path))) as draft:
            save_arrays(draft, "snapshot", header, self.arrays)

    def with_physics(self, physics: str | None = None, *, vary: Any = None) -> "Snapshot":
        """The same state under other physics, as for planning with a wrong model.

        Args:
            physics: ``"fast"`` or ``"exact"``, for a pool that has it.
            vary: Values such as ``{"mass": 2}``, in place of those that the episode drew.
        """
        if self.spec.sim != "native":
            raise InputError(
                f"only a native pool's snapshot can take other physics, not a {self.spec.sim} one's"
            )
        spec = replace(
            self.spec, physics=check_choice("physics", physics or self.spec.physics, PHYSICS)
        )
        arrays = dict(self.arrays)
        if ranges := Ranges().check("vary", vary):
            draws = Draws(ranges, len(arrays["steps"]), spec.suite.arm.action_size)
            arrays = draws.state() | arrays
            arrays["drawn"] = draws.redrawn(arrays["drawn"])
        return Snapshot(spec, arrays, self.random_state)

    def check_fits(self, spec: PoolSpec) -> None:
        """Refuse a pool that was not made like the one that this is of."""
        self.check_physics(spec)
        own = self.spec
        if spec.max_episode_steps == MAX_EPISODE_STEPS:  # a pool with no limit takes any episode
            own = replace(own, max_episode_steps=MAX_EPISODE_STEPS)
        for field, ours in vars(spec).items():
            if (theirs := getattr(own, field)) != ours:
                if field == "suite":
                    field, theirs, ours = "suite or split", theirs.name, ours.name
                raise InputError(f"the snapshot has another {field}: {theirs}, against {ours} here")

    def check_physics(self, spec: PoolSpec) -> None:
        if (own := self.spec.physics) != spec.physics:
            raise InputError(
                f"the snapshot is from {own} physics, and its episodes would go on differently on "
                f'this pool\'s {spec.physics} physics; make the pool with physics="{own}", or '
                f'give snapshot.with_physics("{spec.physics}")'
            )

    def check_shapes(self, shapes: dict[str, tuple[int, ...]]) -> None:
        for name, shape in shapes.items():
            if name not in self.arrays or self.arrays[name].shape != shape:
                raise InputError(
                    f"the snapshot is of another scene, as it has no {name} of shape {shape}; has "
                    "the task's file changed?"
                )


Stored = Snapshot | str | os.PathLike[str]


def as_snapshot(saved: Stored) -> Snapshot:
    if isinstance(saved, Snapshot):
        return saved
    if not isinstance(saved, str | os.PathLike):
        raise InputError(f"give what snapshot() gave, or its file, not {type(saved).__name__}")
    header, arrays = load_arrays(user_path(saved), "snapshot")
    pool, suite = with_tuples(header["pool"]), with_tuples(header["suite"])
    tasks = Suite(
        **{name: suite[key] for key, name in _SUITE.items()}, spec=FAMILIES[suite["family"]]
    )
    spec = PoolSpec(tasks, **{name: pool[key] for key, name in _POOL.items()})
    return Snapshot(spec, arrays, header["random_state"])
