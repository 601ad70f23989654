"""What the parts of a scene count as in a segmentation, and their colours in a varied episode."""

from typing import Any, NamedTuple

import numpy as np

from handiwork.sim.pool import Floats, Ints
from handiwork.sim.variation import COLOUR, KEY, uniform

SKY, SCENERY, ARM, GRIPPER, MARKER = range(5)
_SCENERY = ("world", "tablelink", "RetainingWall")


class Segments(NamedTuple):
    names: list[str]
    of_bodies: Ints
    of_sites: Ints


def segments(model: Any) -> Segments:
    """After the five that all tasks have, there is one for each named body."""
    names = ["sky", "scenery", "arm", "gripper", "marker"]
    fixed = dict.fromkeys(_SCENERY, SCENERY) | {"base": ARM, "mocap": ARM, "right_hand": GRIPPER}
    labels = np.zeros(model.nbody, np.int64)
    for body in map(model.body, range(model.nbody)):
        labels[body.id] = fixed.get(body.name, labels[body.parentid[0]])
        if body.name and body.name not in fixed and labels[body.id] not in (ARM, GRIPPER):
            labels[body.id] = min(len(names), 255)
            names.append(body.name)
    carriers = labels[model.site_bodyid]
    return Segments(names, labels, np.where(np.isin(carriers, (ARM, GRIPPER)), carriers, MARKER))


def hidden_sites(of_sites: Ints, markers: bool, hide_goal: bool) -> Any:
    """Tasks mark their goals under many names, so a hidden goal takes all but the arm's."""
    return (not markers) | hide_goal & (of_sites == MARKER)


def recoloured(tints: Floats, labels: Ints, drawn: Floats) -> Floats:
    """Colours (shapes, 3) as episodes with ``drawn`` (n, 12) show them: shape (n, shapes, 3)."""
    share, keys = drawn[:, COLOUR, None, None], drawn[:, KEY, None, None]
    others = uniform(keys, COLOUR, labels[:, None], np.arange(3)) if share.any() else 0.0
    return tints + share * (others - tints)
