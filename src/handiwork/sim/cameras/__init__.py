"""Pictures of episodes. This module describes a camera, and loads nothing that draws."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import NDArray

from handiwork.errors import InputError, check_choice, check_integer
from handiwork.settings import Between, OneOf, Point, Rule, Settings, Whole

# Ours first, then those in Meta-World's scenes.
CAMERAS = (
    *("overview", "corner", "corner2", "corner3", "corner4"),
    *("topview", "behindGripper", "gripperPOV"),
)
MODES = ("fast", "stock")
MAX_SIDE = 2048  # pixels drawn, samples included
MAX_PIXELS = 2**28  # of all the frames of one call
FARTHEST = 10.0  # metres: the depth of the sky, and of anything beyond

_CHANNELS: dict[str, tuple[type, tuple[int, ...], float]] = {
    "rgb": (np.uint8, (3,), 255),
    "depth": (np.float32, (), FARTHEST),
    "segmentation": (np.uint8, (), 255),
}
CHANNELS = tuple(_CHANNELS)
_OVERVIEW = (0.928, 0.01, 0.648), (0.0, 0.66, 0.12)
_TABLE = (0.0, 0.65, 0.1)


class _Sides(Rule):
    def check(self, name: str, value: Any) -> tuple[int, ...]:
        sides = value if isinstance(value, tuple | list) and len(value) == 2 else (value, value)
        return tuple(check_integer(f"a frame's {name}", side, 8, MAX_SIDE) for side in sides)


class _Window(Rule):
    def check(self, name: str, value: Any) -> tuple[int, ...]:
        if not isinstance(value, tuple | list) or len(value) != 4:
            raise InputError(f"{name} must be (top, left, height, width), not {value!r}")
        return tuple(check_integer(name, number, 0, MAX_SIDE) for number in value)


class _Channels(Rule):
    def check(self, name: str, value: Any) -> tuple[str, ...]:
        given = value if isinstance(value, tuple | list) and value else str(value).split(",")
        chosen = {check_choice("a channel", channel, CHANNELS) for channel in given}
        return tuple(channel for channel in _CHANNELS if channel in chosen)


@dataclass(frozen=True)
class Camera(Settings):
    """Where pictures are taken from, and how.

    Args:
        name: One of `CAMERAS`. It is passed over where ``position`` is given.
        size: The side of a frame, or its height and width.
        channels: Any of ``"rgb"``, ``"depth"`` and ``"segmentation"``.
        mode: ``"fast"`` needs no OpenGL. ``"stock"`` draws what Meta-World's ``render()`` does.
        position: A place of your own, in metres.
        look_at: What it looks at from there; by default the middle of the table.
        fovy: The vertical field of view, in degrees.
        markers: Draw the goal and the scene's other small markers.
        shadows: By default, only stock frames have them.
        upright: Turn the corner cameras, which Meta-World mounts upside down.
        samples: Draw this many times the size, and average, which smooths edges.
        crop: Keep the part (top, left, height, width) of the frame.
        moved_to: A new place for the named camera, which goes on facing the same way.
    """

    name: Annotated[str, OneOf(CAMERAS)] = "corner"
    size: Annotated[Any, _Sides()] = 84
    channels: Annotated[tuple[str, ...] | str, _Channels()] = ("rgb",)
    mode: Annotated[str, OneOf(MODES)] = "fast"
    position: Annotated[tuple[float, ...] | None, Point()] = None
    look_at: Annotated[tuple[float, ...] | None, Point()] = None
    fovy: Annotated[float | None, Between(1.0, 160.0)] = None
    markers: bool = True
    shadows: bool | None = None
    upright: bool = True
    samples: Annotated[int, Whole(1, 8)] = 1
    crop: Annotated[tuple[int, ...] | None, _Window()] = None
    moved_to: Annotated[tuple[float, ...] | None, Point()] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if (side := max(self.size) * self.samples) > MAX_SIDE:
            raise InputError(f"size times samples is {side:,}, and may be at most {MAX_SIDE:,}")
        top, left, height, width = self.window
        if not (0 < height <= self.size[0] - top and 0 < width <= self.size[1] - left):
            raise InputError(f"crop {self.crop} must hold a part of a frame of size {self.size}")
        if self.moved_to and (self.position or self.name in (CAMERAS[0], *CAMERAS[-2:])):
            raise InputError(f"moved_to is for {', '.join(CAMERAS[1:-2])}; give position instead")
        if self.look_at and not self.position:
            raise InputError("look_at needs a position to look from")
        if self.position == (self.look_at or _TABLE):
            raise InputError("a camera's position and look_at must differ")

    @property
    def window(self) -> tuple[int, ...]:
        return self.crop or (0, 0, *self.size)

    @property
    def turned(self) -> bool:
        return self.upright and not self.position and self.name.startswith("corner")

    @property
    def has_shadows(self) -> bool:
        return self.mode == "stock" if self.shadows is None else self.shadows

    def own_pose(self) -> tuple[NDArray[Any], NDArray[Any]] | None:
        """Its place, and its axes as columns (right, up, back), unless the scene has them."""
        if not self.position and self.name != "overview":
            return None
        place, aim = np.array(
            (self.position, self.look_at or _TABLE) if self.position else _OVERVIEW
        )
        back = (place - aim) / np.linalg.norm(place - aim)
        right = np.cross((0.0, 0.0, 1.0), back) if back[:2].any() else np.array([1.0, 0.0, 0.0])
        right /= np.linalg.norm(right)
        return place, np.column_stack([right, np.cross(back, right), back])

    def reduced(self, drawn: Any, channel: str = "rgb") -> Any:
        """Crop and shrink frames (n, height, width, ...) that were drawn with all their samples."""
        top, left, height, width = (self.samples * number for number in self.window)
        part, step = drawn[:, top : top + height, left : left + width], self.samples
        if channel != "rgb":  # an average of two objects is neither
            return part[:, step // 2 :: step, step // 2 :: step]
        if step == 1:
            return part
        blocks = np.reshape(part, (-1, height // step, step, width // step, step, 3))
        return np.floor(np.sum(blocks, axis=(2, 4)) / np.float32(step**2) + np.float32(0.5))

    def blank(self, count: int) -> dict[str, NDArray[Any]]:
        self.check_count(count)
        return {key: np.zeros((count, *box.shape), box.dtype) for key, box in self.spaces().items()}

    def spaces(self) -> dict[str, Box]:
        return {
            name: Box(0, highest, (*self.window[2:], *more), dtype)
            for name, (dtype, more, highest) in _CHANNELS.items()
            if name in self.channels
        }

    def check_count(self, frames: int) -> None:
        height, width = self.window[2:]
        if frames * height * width > MAX_PIXELS:
            raise InputError(
                f"{frames:,} frames of size {height} by {width} are over {MAX_PIXELS:,} pixels; "
                "use a smaller size or fewer environments"
            )


def as_camera(value: object) -> Camera:
    if not isinstance(value, Camera):
        raise InputError(f"camera must be a handiwork.Camera, not {value!r}")
    return value
