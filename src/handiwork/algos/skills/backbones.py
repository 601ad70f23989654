"""The network that holds all of a scene's cloned skills."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from handiwork.algos.skills.preprocessing import (
    ARM_FEATURES,
    LEVELS_PER_LOG,
    MAP_LAYERS,
    Lens,
    cell_offsets,
)
from handiwork.policy.layers import Layers, Shapes, shapes_of

BACKBONES = ("compact", "resnet18")
ARCHITECTURES = ("film", "skills", "flat")
OUTPUTS = 8  # for each horizon: logits for closing and opening, and six standardised velocities
_SPOTS, _SPOT_WIDTH = 4, 24
_SHARPNESS = 2.0
_HEAD_WIDTH = 64  # of a ResNet's blocks for one skill


@dataclass(frozen=True)
class SkillNetwork:
    """``film`` modulates one network by the skill, ``skills`` gives each a head, ``flat`` neither.

    ``compact`` is a perceptron over maps and the arm's state. ``resnet18`` sees images alone.
    """

    backbone: str
    architecture: str
    input_type: str
    widths: tuple[int, ...]  # of the layers, or of the ResNet's stages
    stack: int  # frames
    num_skills: int
    horizons: int

    @property
    def lens(self) -> Lens:
        return Lens("map" if self.backbone == "compact" else "image", self.input_type)

    def shapes(self) -> Shapes:
        return shapes_of(lambda net: self.outputs(net, *self.blank_inputs()))

    def blank_inputs(self) -> tuple[Any, ...]:
        percepts = np.zeros((1, self.stack, *self.lens.shape), np.uint8)
        return percepts, np.zeros((1, ARM_FEATURES), "f4"), np.zeros(1, int), np.zeros(1, bool)

    def outputs(self, net: Layers, percepts: Any, arms: Any, skills: Any, late: Any) -> Any:
        """Shape (n, horizons, `OUTPUTS`), for percepts (n, stack, ...) with the newest last."""
        pooled = self.features(net, percepts, arms, skills, late).mean(axis=(1, 2))
        heads = self.num_skills if self.architecture == "skills" else 1
        each = net.dense("out", pooled, heads * self.horizons * OUTPUTS)
        each = each.reshape(len(each), heads, self.horizons, OUTPUTS)
        return each[net.xp.arange(len(each)), skills % heads]

    def features(self, net: Layers, percepts: Any, arms: Any, skills: Any, late: Any) -> Any:
        """The last maps (n, side, side, channels). ``late`` marks a pour's way back."""
        xp = net.xp
        one_hots = xp.eye(self.num_skills, dtype=np.float32)[skills]
        cues = xp.concatenate([one_hots, late[:, None].astype(np.float32)], axis=1)
        film = cues if self.architecture == "film" else None
        if self.backbone == "compact":
            x = self._perceptron(net, percepts.astype(np.float32), arms, film)
        else:
            x = self._resnet(net, percepts.astype(np.float32) / 127.5 - 1, film)
        if self.architecture != "skills":
            return x
        return sum(
            one_hots[:, skill, None, None, None] * self._head(net, f"skill{skill}", x, cues[:, -1:])
            for skill in range(self.num_skills)
        )

    def _perceptron(self, net: Layers, maps: Any, arms: Any, film: Any) -> Any:
        count, stack, side, _, depth = maps.shape
        near = maps[:, :, side // 4 : -side // 4, side // 4 : -side // 4]
        # Older maps only show motion, and half the detail does for that.
        older = near[:, :-1].reshape(count, stack - 1, side // 4, 2, side // 4, 2, depth)
        parts = (
            near[:, -1] / 128,
            older.mean(axis=(3, 5)) / 128,
            3.0 * _spots(net, maps[:, -1], film),
        )
        x = net.xp.concatenate([part.reshape(count, -1) for part in parts], axis=1)
        for index, width in enumerate(self.widths):
            x = net.dense(f"layer{index}", x, width) + net.dense(f"arm{index}", 0.3 * arms, width)
            x = net.relu(x if film is None else net.film(f"film{index}", x, film))
        return x[:, None, None]

    def _resnet(self, net: Layers, images: Any, film: Any) -> Any:
        x = net.xp.concatenate([images[:, frame] for frame in range(self.stack)], axis=3)
        x = net.max_pool(net.relu(net.norm("stem/norm", net.conv("stem", x, self.widths[0], 7, 2))))
        for stage, width in enumerate(self.widths):
            x = _block(net, f"stage{stage}/a", x, width, 2 if stage else 1, film)
            x = _block(net, f"stage{stage}/b", x, width, 1, film)
        return x

    def _head(self, net: Layers, name: str, x: Any, late: Any) -> Any:
        for part in "ab":
            if self.backbone == "compact":
                x = net.dense(f"{name}/{part}", x, self.widths[-1])
                x = net.relu(net.film(f"{name}/{part}", x, late))
            else:
                x = _block(net, f"{name}/{part}", x, _HEAD_WIDTH, 1, late)
        return x


def _spots(net: Layers, maps: Any, film: Any) -> Any:
    """The directions and distances of a few things that the network picks out of a map.

    One detector scores every block of cells, and each spot is the centre of the surface that
    scores well. A perceptron over the whole map would have to meet each thing in each place.
    """
    xp, (count, side) = net.xp, maps.shape[:2]
    blocks, offsets = side // 2, cell_offsets().astype(np.float32)
    areas = xp.expm1(maps[..., :MAP_LAYERS] / LEVELS_PER_LOG)
    distances = np.abs(np.arange(blocks)[:, None] - np.arange(side) // 2)
    own, *wider = ((distances <= reach).astype(np.float32) for reach in range(3))

    def summed(rows: Any, columns: Any, planes: Any) -> Any:
        return (rows @ planes @ columns.T).reshape(count, -1, blocks**2).swapaxes(1, 2)

    areas = xp.moveaxis(areas, 3, 1)
    parts = [0.5 * xp.log1p(summed(each, each, areas)) for each in (own, *wider)]
    colours = xp.moveaxis(maps[..., MAP_LAYERS:], 3, 1)
    parts += [summed(own, own, colours) / 256] if maps.shape[3] > MAP_LAYERS else []
    # A block's size, for telling large things from small.
    sizes = np.log1p(np.abs(own @ offsets) / 0.06)
    sizes = np.stack(np.meshgrid(sizes, sizes, indexing="ij"), axis=-1).reshape(-1, 2)
    x = net.dense("spots/areas", xp.concatenate(parts, axis=2), _SPOT_WIDTH)
    x = net.relu(x + net.dense("spots/sizes", sizes, _SPOT_WIDTH))
    x = net.relu(net.dense("spots/mix", x, _SPOT_WIDTH))
    scores = net.dense(
        "spots/scores", x if film is None else net.film("spots/film", x, film), _SPOTS
    )
    weights = xp.exp(_SHARPNESS * (scores - scores.max(axis=1, keepdims=True)))
    low = areas[:, :2].sum(axis=1, keepdims=True) + 1e-4  # what stands on the table
    pairs = (own, own), (own * offsets, own), (own, own * offsets)
    moments = (
        xp.concatenate([summed(*pair, low) for pair in pairs], axis=2).swapaxes(1, 2) @ weights
    )
    spots = moments[:, 1:] / moments[:, :1]
    lengths = xp.sqrt((spots**2).sum(axis=1, keepdims=True) + 0.03**2)
    return xp.concatenate([spots / lengths, 0.5 * xp.log(lengths / 0.03)], axis=1)


def _block(net: Layers, name: str, x: Any, width: int, stride: int, film: Any) -> Any:
    """A basic residual block (He et al., arXiv 1512.03385)."""
    y = net.relu(net.norm(f"{name}/norm1", net.conv(f"{name}/conv1", x, width, 3, stride)))
    y = net.norm(f"{name}/norm2", net.conv(f"{name}/conv2", y, width, 3))
    if stride > 1 or x.shape[-1] != width:
        x = net.norm(f"{name}/norm0", net.conv(f"{name}/conv0", x, width, 1, stride))
    return net.relu(x + (y if film is None else net.film(f"{name}/film", y, film)))
