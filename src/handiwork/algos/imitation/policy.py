"""A visuomotor policy: from one frame and the hand's state to a chunk of actions.

The state estimator's network predicts waypoints of the hand, which demonstrations label for free.
The head is given the offsets to them. It gives the chunk itself, or the velocity of a flow from
noise to the chunk (Lipman et al., arXiv 2210.02747). ``xp`` is NumPy or ``jax.numpy``.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from handiwork.algos.imitation import backbone
from handiwork.errors import InputError, check_choice, check_integer
from handiwork.files import Arrays, grouped, under
from handiwork.policy.interface import Carry, ImageObservation, Policy
from handiwork.policy.layers import Layers, Shapes, dense, mlp, relu
from handiwork.policy.trained import UnknownArchitectureError, check_shapes
from handiwork.policy.vision import estimator
from handiwork.policy.vision.base import VisionPolicy
from handiwork.policy.vision.views import restored_camera, stored_camera
from handiwork.sim.actions import Actions
from handiwork.sim.arms import Arm
from handiwork.sim.cameras import Camera
from handiwork.sim.pool import Ints, Pool
from handiwork.wire import HAND_SIZE

HEADS = ("regression", "flow")
MAX_CHUNK = 100
WAYPOINTS = 3
_NETWORK = "waypoints-1"  # a changed network needs a new name beside this one
_CODE = 32  # values that the head gets from the frame, beside the waypoints
_FLOW_STEPS = 8


class Network(NamedTuple):
    window: tuple[int, ...]
    tasks: int
    widths: tuple[int, ...]  # of the head
    chunk_size: int
    action_size: int
    head: str
    pretrained: bool  # it takes a backbone's features in place of patches
    wide: int = 256  # the layers before the waypoints

    @property
    def outputs(self) -> int:
        return self.chunk_size * self.action_size

    def shapes(self) -> Shapes:
        given = backbone.FEATURES if self.pretrained else None
        shapes = estimator.shapes(self.window, self.tasks, self.wide, 3 * WAYPOINTS, given)
        inputs = HAND_SIZE + 6 * WAYPOINTS + _CODE + self.tasks
        sizes = (inputs + (self.outputs + 1) * (self.head == "flow"), *self.widths, self.outputs)
        layers = {f"head{index}": shape for index, shape in enumerate(pairwise(sizes))}
        for name, shape in (layers | {"code": (*shapes["second_bias"], _CODE)}).items():
            shapes |= {f"{name}_kernel": shape, f"{name}_bias": shape[1:]}
        return shapes

    def context(self, xp: Any, w: Mapping[str, Any], seen: Any, hands: Any, tasks: Any) -> Any:
        """The head's inputs (n, 1, size), and the waypoints (n, 9). ``tasks`` are one-hots."""
        cells = seen - w["frame_mean"] if self.pretrained else estimator.embedded(xp, w, seen)
        # Without the hand, from which it could guess the waypoints of a demonstration alone.
        hidden = estimator.hidden(xp, w, cells, w["hand_mean"] + 0 * hands, tasks)
        waypoints = estimator.own_outputs(xp, w, hidden, tasks)
        offsets = waypoints - xp.tile(hands[:, :3], WAYPOINTS)
        hand = (hands - w["hand_mean"]) * estimator.HAND_SCALE
        known = xp.concatenate([hand, 10 * offsets, xp.tanh(25 * offsets), tasks], axis=1)
        code = dense(hidden, w["code_kernel"], w["code_bias"])
        return xp.concatenate([known[:, None], code], axis=2), waypoints

    def output(self, xp: Any, w: Mapping[str, Any], *inputs: Any) -> Any:
        """After the context, a flow takes its noisy chunk and its time. All are (n, 1, size)."""
        layers = [(w[f"head{i}_kernel"], w[f"head{i}_bias"]) for i in range(len(self.widths) + 1)]
        return mlp(layers, xp.concatenate(inputs, axis=2), partial(relu, xp=xp))


class _Plan(NamedTuple):
    actions: Any  # (n, those that are left, action size)


@dataclass(frozen=True, eq=False, repr=False)
class VisuomotorPolicy(VisionPolicy):
    kind: ClassVar[str] = "visuomotor"

    tasks: tuple[str, ...]
    view: Camera
    network: Network
    weights: Arrays
    backbone: Arrays
    hides_goal: bool = False
    card: dict[str, Any] = field(default_factory=dict)
    taught = True

    def __repr__(self) -> str:
        return f"<visuomotor policy for {', '.join(self.tasks)}>"

    @property
    def action_size(self) -> int:
        return self.network.action_size

    @property
    def cameras(self) -> tuple[Camera, ...]:
        return (self.view,)

    def with_cameras(self, cameras: tuple[Camera, ...]) -> Self:
        return replace(self, view=cameras[0]).with_arm(self.arm or Arm())

    def on(self, pool: Pool) -> Policy:
        if not (suite := pool.settings.suite).spec.cameras or pool.sizes[1] != self.action_size:
            raise InputError(f"this policy did not learn with the arm and camera of {suite.name}")
        return self

    def initial_carry(self, episodes: int) -> Carry:
        return _Plan(np.zeros((episodes, 0, self.action_size), np.float32))

    def step(self, carry: Carry, obs: ImageObservation, task_ids: Ints) -> tuple[Carry, Actions]:
        return self._next(carry, obs, task_ids, None)

    def sample(
        self, carry: Carry, obs: ImageObservation, task_ids: Ints, rng: np.random.Generator
    ) -> tuple[Carry, Actions]:
        return self._next(carry, obs, task_ids, rng)

    def _next(self, plan: Carry, obs: ImageObservation, task_ids: Ints, rng: Any) -> Any:
        left = plan.actions if plan.actions.shape[1] else self.chunks(obs, task_ids, rng)
        return _Plan(left[:, 1:]), left[:, 0]

    def chunks(
        self, obs: ImageObservation, task_ids: Ints, rng: np.random.Generator | None = None
    ) -> Actions:
        """Actions (n, chunk size, action size). With no ``rng``, a flow starts from zero."""
        network, images = self.network, np.asarray(obs.images, np.float32)
        if network.pretrained:
            seen = backbone.features(Layers(np, self.backbone), images)
        else:
            seen = estimator.patches(images, *network.window)
        tasks = np.eye(network.tasks, dtype=np.float32)[task_ids]
        context = network.context(np, self.weights, seen, obs.hands.astype(np.float32), tasks)[0]
        output = partial(network.output, np, self.weights, context)
        if network.head == "flow":
            shape = len(tasks), 1, network.outputs
            chunk = rng.standard_normal(shape, np.float32) if rng else np.zeros(shape, np.float32)
            for step in range(_FLOW_STEPS):
                time = np.full((len(tasks), 1, 1), step / _FLOW_STEPS, np.float32)
                chunk = chunk + output(chunk, time) / _FLOW_STEPS
        else:
            chunk = output()
        return chunk.reshape(len(tasks), network.chunk_size, network.action_size).clip(-1, 1)

    def header(self) -> dict[str, Any]:
        network = self.network
        own = {"tasks": self.tasks, "hides_goal": self.hides_goal, "network": _NETWORK}
        own |= {"hidden_sizes": network.widths, "chunk_size": network.chunk_size}
        own |= {"action_size": network.action_size, "head": network.head}
        return own | {"camera": stored_camera(self.view), "card": self.card}

    def arrays(self) -> Arrays:
        return grouped({"network": self.weights, "backbone": self.backbone})

    @classmethod
    def from_stored(cls, header: dict[str, Any], arrays: Arrays) -> Self:
        if header["network"] != _NETWORK:
            raise UnknownArchitectureError
        tasks, camera = tuple(header["tasks"]), restored_camera(header["camera"])
        weights, pretrained = under("network", arrays), under("backbone", arrays)
        network = Network(
            *(camera.window[2:], len(tasks), tuple(header["hidden_sizes"])),
            check_integer("chunk_size", header["chunk_size"], 1, MAX_CHUNK),
            *(header["action_size"], check_choice("head", header["head"], HEADS), bool(pretrained)),
            np.size(weights["first_bias"]),
        )
        check_shapes(weights, network.shapes())
        check_shapes(pretrained, backbone.shapes() if pretrained else {})
        return cls(
            tasks, camera, network, weights, pretrained, header["hides_goal"], header["card"]
        )
