"""The scenes by name."""

from functools import cache

from handiwork.sim.ur5.bowl import Bowl, PerturbedBowl
from handiwork.sim.ur5.names import read_name
from handiwork.sim.ur5.pouring import Salad, SimplePour
from handiwork.sim.ur5.scene import Scene


@cache
def scene_of(task: str) -> Scene:
    name = read_name(task)
    if name.scene == "Bowl":
        return PerturbedBowl() if name.perturbed else Bowl()
    return SimplePour(name.drops) if name.scene == "SimplePour" else Salad(name.drops)
