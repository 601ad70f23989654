"""Laying clips out side by side, each labelled and marked with its outcome."""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from PIL import Image, ImageDraw, ImageFont

from handiwork.videos.renderer import Clip

_LAST_FRAME_HELD = 15
_INK, _PAPER = (255, 255, 255), (24, 24, 27)
_COLOURS = {True: (21, 128, 61), False: (185, 28, 28), None: _PAPER}
# A tick or a cross, so that the outcome does not rest on colour alone.
_MARKS = {
    True: [[(0.2, 0.55), (0.4, 0.75), (0.8, 0.25)]],
    False: [[(0.25, 0.25), (0.75, 0.75)], [(0.25, 0.75), (0.75, 0.25)]],
    None: [],
}


def default_columns(clips: int) -> int:
    """About twice as wide as high, and with no gaps if that is near."""
    ideal = math.sqrt(2 * clips)
    return min(range(1, clips + 1), key=lambda columns: abs(columns - ideal) + -clips % columns / 2)


def frames(clips: Sequence[Clip], columns: int) -> Iterator[Image.Image]:
    """A clip that has ended stays on its last frame."""
    size = clips[0].size
    sheet = Image.new("RGB", (columns * size, math.ceil(len(clips) / columns) * size), _PAPER)
    for index in range(max(len(clip.steps) for clip in clips) + _LAST_FRAME_HELD):
        for number, clip in enumerate(clips):
            if index < len(clip.steps):
                row, column = divmod(number, columns)
                sheet.paste(_tile(clip, index), (column * size, row * size))
        yield sheet.copy()


def sample(clips: Sequence[Clip]) -> Image.Image:
    """A small picture with the colours that `frames` will show."""
    tiles = [_tile(clip, index) for clip in clips for index in (0, len(clip.steps) - 1)]
    side = min(clips[0].size, round(400 / math.sqrt(len(tiles))))
    strip = Image.new("RGB", (side * len(tiles), side))
    for number, tile in enumerate(tiles):
        strip.paste(tile.resize((side, side), Image.Resampling.NEAREST), (number * side, 0))
    return strip


def _tile(clip: Clip, index: int) -> Image.Image:
    image, outcome, size = clip.frame(index), clip.outcome(index), clip.size
    draw, bar = ImageDraw.Draw(image), max(14, size // 14)
    top, name = size - bar, str(clip.episode.task).removesuffix("-v3")
    draw.rectangle((0, top, size, size), fill=_COLOURS[outcome])
    draw.rectangle((0, 0, size - 1, size - 1), outline=_COLOURS[outcome], width=max(1, size // 96))
    if clip.episode.captions and (caption := clip.episode.captions[clip.steps[index]]):
        name = f"{name.removeprefix('UR5-').removesuffix('Env-v0')}: {caption}"
    font = _fitting_font(name, 0.7 * bar, size - 1.4 * bar)
    draw.text((0.3 * bar, top + bar / 2), name, _INK, font, anchor="lm")
    for stroke in _MARKS[outcome]:
        points = [(size - bar * (1.1 - x), top + bar * y) for x, y in stroke]
        draw.line(points, _INK, max(2, bar // 8), joint="curve")
    return image


@cache
def _fitting_font(text: str, height: float, width: float) -> Any:
    needed = ImageFont.load_default(height).getlength(text)
    return ImageFont.load_default(height * min(1.0, width / needed))
