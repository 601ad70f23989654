"""The pieces that Meta-World's v2 rewards are made of (Yu et al., arXiv 1910.10897)."""

import math
import operator
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload

from handiwork.sim.jit import OPTIONS, compilable
from handiwork.sim.metaworld.frame import Frame, Outcome, Vec

SOLVED = 10.0  # the highest reward

Weights = tuple[float, float, float]


@compilable
def outcome(
    reward: float,
    success: float,
    near_object: float,
    grasp_success: float,
    grasp_reward: float,
    in_place_reward: float,
    obj_to_target: float,
) -> Outcome:
    """An `Outcome`, with booleans in the three flags turned into numbers."""
    return Outcome(
        reward,
        1.0 * success,
        1.0 * near_object,
        1.0 * grasp_success,
        grasp_reward,
        in_place_reward,
        obj_to_target,
    )


@compilable
def shifted(point: Vec, x: float, y: float, z: float) -> Vec:
    return Vec(point.x + x, point.y + y, point.z + z)


@compilable
def weighted_distance(a: Vec, b: Vec, weights: Weights) -> float:
    x, y, z = (a.x - b.x) * weights[0], (a.y - b.y) * weights[1], (a.z - b.z) * weights[2]
    return math.sqrt(x * x + y * y + z * z)


@compilable
def distance(a: Vec, b: Vec) -> float:
    return weighted_distance(a, b, (1.0, 1.0, 1.0))


@compilable
def ground_distance(a: Vec, b: Vec) -> float:
    return weighted_distance(a, b, (1.0, 1.0, 0.0))


@compilable
def scored(f: Frame, reward: float, success: bool) -> Outcome:
    """The outcome of a task that defines only these two."""
    at_obj = distance(f.obj, f.tcp) <= 0.03
    return outcome(reward, success, at_obj, f.touching, 0.0, 0.0, distance(f.obj, f.target))


@compilable
def within(value: float, low: float, high: float, margin: float) -> float:
    """1 between ``low`` and ``high``, 0.1 at ``margin`` outside them, then a long tail."""
    if low <= value <= high:
        return 1.0
    if margin == 0.0:
        return 0.0
    excess = 3.0 * ((low - value if value < low else value - high) / margin)
    return 1.0 / (excess * excess + 1.0)


@compilable
def near(gap: float, radius: float, margin: float) -> float:
    return within(gap, 0.0, radius, margin)


@compilable
def near_gaussian(gap: float, radius: float, margin: float) -> float:
    """Like `near`, but falling off as a Gaussian."""
    if gap <= radius:
        return 1.0
    if margin == 0.0:
        return 0.0
    excess = (gap - radius) / margin * math.sqrt(-2.0 * math.log(0.1))
    return math.exp(-0.5 * (excess * excess))


@compilable
def arrival(f: Frame, radius: float) -> tuple[float, float]:
    """The object's distance from the target, and how near that is compared with its start."""
    gap = distance(f.obj, f.target)
    return gap, near(gap, radius, distance(f.obj_start, f.target))


@compilable
def both(a: float, b: float) -> float:
    """The Hamacher product, a soft "and" of two scores."""
    either = a + b - a * b
    return a * b / either if either > 0.0 else 0.0


@compilable
def funnel(radius: float, mouth: float, slope: float, rim: float) -> float:
    """The height of a floor that drops to the table within ``mouth`` of its centre."""
    return slope * math.log(radius - mouth) + rim if radius > mouth else 0.0


@compilable
def above(height: float, floor: float, margin: float) -> float:
    return 1.0 if height >= floor else near(floor - height, 0.01, margin)


@compilable
def upright(f: Frame, w: float, z: float, margin: float) -> float:
    """1 when the object's quaternion is (w, 0, 0, z), falling to 0 at ``margin`` from it."""
    q = f.quat
    error = math.sqrt((q[0] - w) ** 2 + q[1] ** 2 + q[2] ** 2 + (q[3] - z) ** 2)
    return max(1.0 - error / margin, 0.0)


@compilable
def lifted(f: Frame, height: float) -> bool:
    return f.obj.z - height > f.obj_start.z


@compilable
def gripped(f: Frame) -> bool:
    return f.touching and f.opening > 0.0


class Mixed(NamedTuple):
    """A number that may be a float32.

    A stock reward drops to float32 from the point where the gripper action enters it, which
    happens on some steps only. Sums and products of a `Mixed` round where NumPy's would; without
    that, rewards would differ from the stock ones by up to 1e-6.
    """

    value: float
    single: bool

    def __add__(self, other: float) -> "Mixed":  # type: ignore[override]
        return Mixed(rounded(self.value + rounded(other, self.single), self.single), self.single)

    def __mul__(self, other: float) -> "Mixed":  # type: ignore[override]
        return Mixed(rounded(self.value * rounded(other, self.single), self.single), self.single)


def _compile_operator(operation: Any, method: Any) -> None:
    @overload(operation, jit_options=OPTIONS, strict=False)
    def choose(self: Any, other: Any) -> Any:
        ours = getattr(self, "instance_class", None) is Mixed
        return method if ours and isinstance(other, types.Float) else None


_compile_operator(operator.add, Mixed.__add__)
_compile_operator(operator.mul, Mixed.__mul__)


@compilable
def rounded(value: float, single: bool) -> float:
    return float(np.float64(np.float32(value))) if single else value


@compilable
def both_mixed(a: Mixed, b: float) -> Mixed:
    """`both`, at the precision of ``a``."""
    product = (a * b).value
    either = (a + b + -product).value
    return Mixed(rounded(product / either, a.single) if either > 0.0 else 0.0, a.single)


@compilable
def effort(f: Frame, enough: float) -> Mixed:
    """How hard the fingers are told to close, from 0 at no effort to 1 at ``enough``."""
    limit = rounded(enough, True)
    if 0.0 < f.grip <= limit:
        return Mixed(rounded(f.grip / limit, True), True)
    return Mixed(1.0 if f.grip > 0.0 else 0.0, False)


@compilable
def closing(f: Frame) -> float:
    """The gripper action mapped from [-1, 1] to [0, 1]."""
    return rounded(min(max(f.grip, -1.0), 1.0) + 1.0, True) / 2.0
