"""What the name of a UR5 environment means."""

import itertools
import re
from typing import NamedTuple

from handiwork.errors import InputError, check_integer

EPISODE_STEPS = {"Bowl": 600, "SimplePour": 500, "Salad": 1800}
ACTION_SPACES = ("tool_lin", "tool_lin_ori")
MAX_VIEWS = 20
_SCENES = {name.lower(): name for name in EPISODE_STEPS} | {"pour": "SimplePour"}
_SCENES["breakfast"] = "Salad"
_NAME = re.compile(
    rf"ur5(?:paris)?(aug)?(?:egl)?({'|'.join(_SCENES)})(nodrops)?(perturbed)?"
    r"(?:(?:(\d{1,3})?(rand))?(cam))?(?:env)?(?:v0)?"
)


class Name(NamedTuple):
    scene: str
    drops: bool
    views: int = 0  # of cameras; with none, observations are states
    randomised: bool = False
    perturbed: bool = False  # the cube is moved or dropped once in each episode

    def __str__(self) -> str:
        camera = f"{self.views}" * (self.views > 1) + "Rand" * self.randomised
        scene = self.title + "Perturbed" * self.perturbed
        return f"UR5-{scene}{camera}{'Cam' * bool(self.views)}Env-v0"

    @property
    def title(self) -> str:
        """What is on the table, whatever looks at it."""
        return self.scene + "NoDrops" * (self.scene != "Bowl" and not self.drops)

    def without_cameras(self) -> "Name":
        return self._replace(views=0, randomised=False)


def is_ur5(text: str) -> bool:
    return _plain(text).startswith("ur5") and not text.strip().lower().endswith(".py")


def read_name(text: str) -> Name:
    """``Paris`` and ``EGL`` change nothing here, and ``Aug`` randomises the view."""
    match = _NAME.fullmatch(_plain(text))
    if not match or (match[4] and match[2] != "bowl"):
        raise InputError(
            f"unknown UR5 scene {text!r}; choose from Bowl, BowlPerturbed, SimplePour, "
            "SimplePourNoDrops, Salad and SaladNoDrops, as in UR5-BowlEnv-v0, UR5-BowlCamEnv-v0 or "
            "UR5-BowlRandCamEnv-v0"
        )
    augmented, scene, dry, perturbed, count, randomised, camera = match.groups()
    views = check_integer("the number of views", int(count or 1), 1, MAX_VIEWS) if camera else 0
    drops = scene != "bowl" and not dry
    moving = bool(camera and (augmented or randomised))
    return Name(_SCENES[scene], drops, views, moving, bool(perturbed))


def usual_names() -> list[Name]:
    cameras = (0, False), (1, False), (1, True), (5, True)
    return [
        Name(scene, drops, *camera)
        for scene, drops, camera in itertools.product(EPISODE_STEPS, (True, False), cameras)
        if not (drops and scene == "Bowl")
    ] + [Name("Bowl", False, *camera, perturbed=True) for camera in cameras]


def lab_names(name: Name) -> list[str]:
    """How RLBC's command lines spell it."""
    if name.perturbed:
        return []
    if name.views == 1 and name.randomised:
        return [f"UR5-Paris-Aug{egl}-{name.title}CamEnv-v0" for egl in ("", "EGL")]
    return [] if name.views else [f"UR5-Paris-Aug-{name.title}Env-v0"]


def _plain(text: str) -> str:
    return re.sub(r"[-_\s]", "", text.lower()).removeprefix("handiwork/")
