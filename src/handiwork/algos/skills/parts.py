"""The learned parts of a hierarchy: cloned skills, and a master."""

import math
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

from handiwork.algos.skills.augmentation import Bytes
from handiwork.algos.skills.backbones import SkillNetwork
from handiwork.algos.skills.heads import MasterNetwork
from handiwork.algos.skills.preprocessing import ARM_FEATURES, Lens, arm_features
from handiwork.files import Arrays, with_tuples
from handiwork.policy.encoder import Float32s
from handiwork.policy.layers import Layers
from handiwork.policy.trained import check_shapes
from handiwork.sim.actions import Actions
from handiwork.sim.pool import Floats, Ints
from handiwork.sim.ur5.scene import Mask

_STATE_CLIP = 10.0  # deviations


@dataclass(frozen=True, eq=False)
class ClonedSkills:
    """They are given percepts and the arm's own state, and nothing else of the scene."""

    network: SkillNetwork
    weights: Arrays
    velocities: Float32s  # the demonstrations' mean and deviation, (2, 6)

    def act(self, percepts: Bytes, arms: Floats, skills: Ints, late: Mask) -> Actions:
        net = Layers(np, self.weights)
        now = self.network.outputs(net, percepts, arm_features(arms), skills, late)[:, 0]
        moves = np.clip(self.velocities[0] + self.velocities[1] * now[:, 2:], -1.0, 1.0)
        return np.column_stack([np.where(now[:, 1] > now[:, 0], 1, -1), moves]).astype(np.float32)

    def features(self, percepts: Bytes, arms: Floats) -> Float32s:
        """The network's last maps under each skill, joined along their channels."""
        net, own, count = Layers(np, self.weights), arm_features(arms), len(arms)
        each = (
            self.network.features(net, percepts, own, np.full(count, skill), np.zeros(count, bool))
            for skill in range(self.network.num_skills)
        )
        return np.concatenate(list(each), axis=3)

    def arrays(self) -> Arrays:
        return self.weights | {"velocities": self.velocities}

    @classmethod
    def from_stored(cls, header: dict[str, Any], arrays: Arrays) -> Self:
        network, velocities = SkillNetwork(**with_tuples(header)), arrays.pop("velocities")
        check_shapes(arrays | {"": velocities}, network.shapes() | {"": (2, 6)})
        return cls(network, arrays, velocities)


@dataclass(frozen=True)
class Senses:
    """What a master is given."""

    lens: Lens | None  # with none, the state
    memory: int  # how many of its last choices
    recency: bool  # whether each skill has run, and how many have since
    timestep: bool

    def others(self, num_skills: int) -> int:
        per_skill = self.memory + 2 * self.recency
        return ARM_FEATURES * bool(self.lens) + per_skill * num_skills + self.timestep


@dataclass(frozen=True, eq=False)
class Master:
    senses: Senses
    network: MasterNetwork
    weights: Arrays
    moments: Floats  # the mean and deviation of each state value, (2, size); empty for vision

    def normalised(self, inputs: Float32s) -> Float32s:
        (mean, std), inputs = self.moments, inputs.copy()
        state = inputs[:, : len(mean)]
        state[:] = np.clip((state - mean) / std, -_STATE_CLIP, _STATE_CLIP)
        return inputs

    def log_probs(self, inputs: Float32s) -> Float32s:
        logits = self.network.logits(Layers(np, self.weights), self.normalised(inputs))
        return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)

    def header(self) -> dict[str, Any]:
        return {"senses": asdict(self.senses), "network": asdict(self.network)}

    def arrays(self) -> Arrays:
        return self.weights | {"moments": self.moments}

    @classmethod
    def from_stored(cls, header: dict[str, Any], arrays: Arrays) -> Self:
        lens = header["senses"]["lens"]
        senses = Senses(**header["senses"] | {"lens": lens and Lens(**lens)})
        network, moments = MasterNetwork(**with_tuples(header["network"])), arrays.pop("moments")
        state_size = 0 if lens else math.prod(network.maps)
        check_shapes(arrays | {"": moments}, network.shapes() | {"": (2, state_size)})
        return cls(senses, network, arrays, moments)
