"""Which robot plays Meta-World's tasks, and how it is controlled.

A suite's name carries both, as in ``MT10@panda@pose``. So they reach every run's record, worker,
recording and score with the tasks, and nothing else has to pass them on.
"""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from handiwork.errors import InputError, check_choice
from handiwork.files import user_path

BUILT_IN = Path(__file__).parent / "metaworld" / "robots"  # a definition for each but the Sawyer
ROBOTS = ("sawyer", *sorted(file.stem for file in BUILT_IN.glob("*.toml")))
CONTROLS = ("position", "pose")

_SUFFIXES = re.compile(
    r"(?P<tasks>.*\.py(?:,[^@]*)?|[^@]*)(?:@(?P<robot>.+\.toml|(?!pose$)\w+))?(?P<pose>@pose)?",
    re.IGNORECASE,
)


class Arm(NamedTuple):
    robot: str = ROBOTS[0]  # a name, or the path of a definition
    control: str = CONTROLS[0]

    @property
    def pose(self) -> bool:
        return self.control == "pose"

    @property
    def action_size(self) -> int:
        return 7 if self.pose else 4

    @property
    def suffix(self) -> str:
        return f"@{self.robot}" * (self.robot != ROBOTS[0]) + "@pose" * self.pose

    @property
    def file(self) -> Path | None:
        """The robot's definition. The Sawyer needs none."""
        if self.robot not in ROBOTS:
            return Path(self.robot)
        return None if self.robot == ROBOTS[0] else BUILT_IN / f"{self.robot}.toml"

    def shown(self) -> "Arm":
        """As a policy or a score names it: with no folder."""
        return self._replace(robot=Path(self.robot).name)

    def check_same(self, ours: "Arm", whose: str) -> None:
        """``whose`` begins the message, as in "this policy learned"."""
        for name, theirs, own in zip(self._fields, self.shown(), ours.shown(), strict=True):
            if theirs != own:
                raise InputError(
                    f"{whose} with the {name} {theirs}, and would act wrongly with {own}; give "
                    f"--{name} {theirs}"
                )


@dataclass(frozen=True, kw_only=True)
class ArmFlags:
    robot: str | None = None
    """The robot arm: sawyer (the benchmark's), panda, or the FILE.toml that defines another."""
    control: str | None = None
    """Control mode: position (the benchmark's), or pose, whose 7 actions turn the wrist too."""


def split_arm(text: str) -> tuple[str, Arm]:
    """The tasks in a suite's name, and its arm, unchecked."""
    if "@" not in text or not (found := _SUFFIXES.fullmatch(text.strip())):
        return text, Arm()
    return found["tasks"], Arm(found["robot"] or ROBOTS[0], CONTROLS[bool(found["pose"])])


def checked_arm(robot: Any, control: Any) -> Arm:
    control = check_choice("control", control, CONTROLS)
    if not str(robot).strip().lower().endswith(".toml"):
        return Arm(check_choice("robot, if it is no FILE.toml,", robot, ROBOTS), control)
    if not os.path.isfile(path := user_path(str(robot).strip())):  # noqa: PTH113 (a long name)
        raise InputError(f"there is no robot's file at {path}; give its path, or one of {ROBOTS}")
    return Arm(os.path.abspath(path), control)  # noqa: PTH100 (a link keeps its name)
