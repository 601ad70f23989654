"""What the reward and the success test in a task's own file can use. All of it compiles."""

from handiwork.sim.jit import compilable
from handiwork.sim.metaworld.frame import Frame, Vec
from handiwork.sim.metaworld.grasping import plain_grasp
from handiwork.sim.metaworld.shaping import distance, ground_distance, near, shifted

__all__ = ["Frame", "Vec", "distance", "grasp", "ground_distance", "near", "rotated", "shifted"]


@compilable
def rotated(point: Vec, quat: tuple[float, float, float, float]) -> Vec:
    """A point or a direction, turned about the origin by a unit quaternion (w, x, y, z)."""
    w, x, y, z = quat
    a, b, c = y * point.z - z * point.y, z * point.x - x * point.z, x * point.y - y * point.x
    return shifted(
        point, 2 * (w * a + y * c - z * b), 2 * (w * b + z * a - x * c), 2 * (w * c + x * b - y * a)
    )


@compilable
def grasp(frame: Frame, radius: float) -> float:
    """From 0 to 1: half for fingers around the first object, and half for squeezing it there."""
    return plain_grasp(frame, radius, 0.05, 0.005).value
