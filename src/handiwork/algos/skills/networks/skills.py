"""The network that holds all of a scene's cloned skills."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from handiwork.algos.skills.vision.augmentation import Bytes
from handiwork.algos.skills.vision.occupancy import CELL_OFFSETS, LAYERS, LEVELS_PER_LOG
from handiwork.algos.skills.vision.preprocessing import ARM_FEATURES, Preprocessor, arm_features
from handiwork.files import Arrays
from handiwork.policy.encoder import Float32s
from handiwork.policy.layers import Layers, Shapes, shapes_of
from handiwork.policy.trained import check_shapes
from handiwork.sim.actions import Actions
from handiwork.sim.pool import Floats, Ints
from handiwork.sim.ur5.scene import Mask

BACKBONES = {"compact": "map", "resnet18": "image"}  # with the kind of frame that each sees
ARCHITECTURES = ("film", "skills", "flat")
OUTPUTS = 8  # for each horizon: logits for closing and opening, and six standardised velocities
_KEYPOINTS, _DETECTOR_WIDTH = 4, 24
_SHARPNESS = 2.0
_HEAD_WIDTH = 64  # of a ResNet's blocks for one skill


@dataclass(frozen=True)
class SkillNetwork:
    """``film`` modulates one network by the skill, ``skills`` gives each a head, ``flat`` neither.

    ``compact`` is an MLP over occupancy maps and the arm's state. ``resnet18`` sees images alone.
    """

    backbone: str
    architecture: str
    input_type: str
    widths: tuple[int, ...]  # of the layers, or of the ResNet's stages
    stack: int  # frames
    num_skills: int
    horizons: int

    @property
    def preprocessor(self) -> Preprocessor:
        return Preprocessor(BACKBONES[self.backbone], self.input_type)

    def shapes(self) -> Shapes:
        return shapes_of(lambda net: self.outputs(net, *self.blank_inputs()))

    def blank_inputs(self) -> tuple[Any, ...]:
        frames = np.zeros((1, self.stack, *self.preprocessor.shape), np.uint8)
        return frames, np.zeros((1, ARM_FEATURES), "f4"), np.zeros(1, int), np.zeros(1, bool)

    def outputs(self, net: Layers, frames: Any, arms: Any, skills: Any, late: Any) -> Any:
        """Shape (n, horizons, `OUTPUTS`), for frames (n, stack, ...) with the newest last."""
        pooled = self.features(net, frames, arms, skills, late).mean(axis=(1, 2))
        heads = self.num_skills if self.architecture == "skills" else 1
        each = net.dense("out", pooled, heads * self.horizons * OUTPUTS)
        each = each.reshape(len(each), heads, self.horizons, OUTPUTS)
        return each[net.xp.arange(len(each)), skills % heads]

    def features(self, net: Layers, frames: Any, arms: Any, skills: Any, late: Any) -> Any:
        """The last feature maps (n, side, side, channels). ``late`` marks a pour's way back."""
        xp = net.xp
        one_hots = xp.eye(self.num_skills, dtype=np.float32)[skills]
        conditions = xp.concatenate([one_hots, late[:, None].astype(np.float32)], axis=1)
        film = conditions if self.architecture == "film" else None
        if self.backbone == "compact":
            x = self._mlp(net, frames.astype(np.float32), arms, film)
        else:
            x = self._resnet(net, frames.astype(np.float32) / 127.5 - 1, film)
        if self.architecture != "skills":
            return x
        return sum(
            one_hots[:, skill, None, None, None]
            * self._head(net, f"skill{skill}", x, conditions[:, -1:])
            for skill in range(self.num_skills)
        )

    def _mlp(self, net: Layers, maps: Any, arms: Any, film: Any) -> Any:
        count, stack, side, _, depth = maps.shape
        near = maps[:, :, side // 4 : -side // 4, side // 4 : -side // 4]
        # Older maps only show motion, and half the detail does for that.
        older = near[:, :-1].reshape(count, stack - 1, side // 4, 2, side // 4, 2, depth)
        keypoints = _keypoints(net, maps[:, -1], film)
        parts = near[:, -1] / 128, older.mean(axis=(3, 5)) / 128, 3.0 * keypoints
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


@dataclass(frozen=True, eq=False)
class ClonedSkills:
    """Trained skills. They see frames and the arm's own state, and nothing else of the scene."""

    network: SkillNetwork
    weights: Arrays
    velocities: Float32s  # the demonstrations' mean and std, (2, 6)

    def act(self, frames: Bytes, arms: Floats, skills: Ints, late: Mask) -> Actions:
        net = Layers(np, self.weights)
        now = self.network.outputs(net, frames, arm_features(arms), skills, late)[:, 0]
        moves = np.clip(self.velocities[0] + self.velocities[1] * now[:, 2:], -1.0, 1.0)
        return np.column_stack([np.where(now[:, 1] > now[:, 0], 1, -1), moves]).astype(np.float32)

    def features(self, frames: Bytes, arms: Floats) -> Float32s:
        """The network's last feature maps under each skill, joined along their channels."""
        net, own, count = Layers(np, self.weights), arm_features(arms), len(arms)
        each = (
            self.network.features(net, frames, own, np.full(count, skill), np.zeros(count, bool))
            for skill in range(self.network.num_skills)
        )
        return np.concatenate(list(each), axis=3)

    def header(self) -> dict[str, Any]:
        network = self.network
        return {
            "backbone": network.backbone,
            "architecture": network.architecture,
            "input_type": network.input_type,
            "widths": network.widths,
            "stack": network.stack,
            "num_skills": network.num_skills,
            "horizons": network.horizons,
        }

    def arrays(self) -> Arrays:
        return self.weights | {"velocities": self.velocities}

    @classmethod
    def from_stored(cls, header: dict[str, Any], arrays: Arrays) -> Self:
        kinds = header["backbone"], header["architecture"], header["input_type"]
        sizes = header["stack"], header["num_skills"], header["horizons"]
        network = SkillNetwork(*kinds, tuple(header["widths"]), *sizes)
        check_shapes(arrays, network.shapes() | {"velocities": (2, 6)})
        velocities = arrays.pop("velocities")
        return cls(network, arrays, velocities)


def _keypoints(net: Layers, maps: Any, film: Any) -> Any:
    """Spatial soft-argmax: the directions and distances of a few learned keypoints in a map.

    One detector scores every block of cells, and each keypoint is the centre of the surface that
    scores well. An MLP over the whole map would have to meet each object in each place.
    """
    xp, (count, side) = net.xp, maps.shape[:2]
    blocks, offsets = side // 2, CELL_OFFSETS.astype(np.float32)
    areas = xp.expm1(maps[..., :LAYERS] / LEVELS_PER_LOG)
    distances = np.abs(np.arange(blocks)[:, None] - np.arange(side) // 2)
    own, *wider = ((distances <= reach).astype(np.float32) for reach in range(3))

    def summed(rows: Any, columns: Any, planes: Any) -> Any:
        return (rows @ planes @ columns.T).reshape(count, -1, blocks**2).swapaxes(1, 2)

    areas = xp.moveaxis(areas, 3, 1)
    parts = [0.5 * xp.log1p(summed(each, each, areas)) for each in (own, *wider)]
    colours = xp.moveaxis(maps[..., LAYERS:], 3, 1)
    parts += [summed(own, own, colours) / 256] if maps.shape[3] > LAYERS else []
    # A block's size, for telling large things from small.
    sizes = np.log1p(np.abs(own @ offsets) / 0.06)
    sizes = np.stack(np.meshgrid(sizes, sizes, indexing="ij"), axis=-1).reshape(-1, 2)
    x = net.dense("spots/areas", xp.concatenate(parts, axis=2), _DETECTOR_WIDTH)
    x = net.relu(x + net.dense("spots/sizes", sizes, _DETECTOR_WIDTH))
    x = net.relu(net.dense("spots/mix", x, _DETECTOR_WIDTH))
    x = x if film is None else net.film("spots/film", x, film)
    scores = net.dense("spots/scores", x, _KEYPOINTS)
    weights = xp.exp(_SHARPNESS * (scores - scores.max(axis=1, keepdims=True)))
    low = areas[:, :2].sum(axis=1, keepdims=True) + 1e-4  # what stands on the table
    pairs = (own, own), (own * offsets, own), (own, own * offsets)
    sums = xp.concatenate([summed(*pair, low) for pair in pairs], axis=2)
    moments = sums.swapaxes(1, 2) @ weights
    points = moments[:, 1:] / moments[:, :1]
    lengths = xp.sqrt((points**2).sum(axis=1, keepdims=True) + 0.03**2)
    return xp.concatenate([points / lengths, 0.5 * xp.log(lengths / 0.03)], axis=1)


def _block(net: Layers, name: str, x: Any, width: int, stride: int, film: Any) -> Any:
    """A basic residual block (He et al., arXiv 1512.03385)."""
    y = net.relu(net.norm(f"{name}/norm1", net.conv(f"{name}/conv1", x, width, 3, stride)))
    y = net.norm(f"{name}/norm2", net.conv(f"{name}/conv2", y, width, 3))
    if stride > 1 or x.shape[-1] != width:
        x = net.norm(f"{name}/norm0", net.conv(f"{name}/conv0", x, width, 1, stride))
    return net.relu(x + (y if film is None else net.film(f"{name}/film", y, film)))
