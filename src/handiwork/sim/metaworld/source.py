"""All that a scene is built from: a task, and the arm that plays it."""

from dataclasses import dataclass
from functools import cached_property

from handiwork.sim.arms import split_arm
from handiwork.sim.metaworld.extra_values import ExtraValues
from handiwork.sim.metaworld.own.definition import Definition, read_definition
from handiwork.sim.metaworld.robots import Robot, read_robot
from handiwork.sim.suites import OBSERVATION_SIZE, Suite, is_own


@dataclass(frozen=True)
class Source:
    name: str  # as `Suite.source` gives it
    task: str  # its name in Meta-World, or a user's file
    own: Definition | None  # that file, as it was read
    robot: Robot | None  # in place of the Sawyer
    pose: bool  # the wrist turns

    @property
    def key(self) -> str:
        """Stands for its model and its starts in the cache. The control mode changes neither."""
        return self.task + (f"-{self.robot.digest}" if self.robot else "")

    @cached_property
    def extras(self) -> ExtraValues:
        return self.own.extras(self.pose) if self.own else ExtraValues(self.pose)


def read_source(name: str | Source) -> Source:
    if isinstance(name, Source):
        return name
    task, arm = split_arm(name)
    own = read_definition(task) if is_own(task) else None
    return Source(name, task, own, read_robot(arm.file) if arm.file else None, arm.pose)


def observation_size(suite: Suite) -> int:
    """One size serves all of a suite's tasks, also where it is narrowed to one of them."""
    own = [read_definition(file).extras(suite.arm.pose) for file in suite.files]
    return OBSERVATION_SIZE + max(len(one.shown) for one in (ExtraValues(suite.arm.pose), *own))
