"""A vision-based policy: a state estimator for each camera, and an actor on the estimated state."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from handiwork.errors import InputError, check_integer
from handiwork.files import Arrays, grouped, under
from handiwork.policy.interface import Carry, ImageObservation
from handiwork.policy.network import NetworkPolicy
from handiwork.policy.trained import UnknownArchitectureError, check_shapes
from handiwork.policy.vision import estimator
from handiwork.policy.vision.base import VisionPolicy, from_evaluator
from handiwork.policy.vision.views import restored_camera, stored_camera
from handiwork.sim.actions import Actions
from handiwork.sim.arms import Arm
from handiwork.sim.cameras import Camera
from handiwork.sim.pool import Floats, Ints, Pool

MAX_FRAME_SKIP = 50
_ESTIMATOR = "patches-1"  # a changed network needs a new name beside this one
_STORED = ("camera", "estimator"), ("second_camera", "second_estimator")  # in header and arrays


class Estimator(NamedTuple):
    camera: Camera
    weights: Arrays

    def predict(self, images: Any, hands: Any, one_hots: Any) -> Any:
        pixels = estimator.patches(images, *self.camera.window[2:]).astype(np.float32)
        predicted = estimator.predict(np, self.weights, pixels, hands.astype(np.float32), one_hots)
        return predicted.astype(np.float64)


class _Recollection(NamedTuple):
    """The carry of a policy that skips frames."""

    steps: int
    predicted: Any = None  # from the last frame
    hands: Any = None  # as they were then


@dataclass(frozen=True, eq=False, repr=False)
class CameraPolicy(VisionPolicy):
    kind: ClassVar[str] = "camera"

    actor: NetworkPolicy
    estimators: tuple[Estimator, ...]
    frame_skip: int = 1  # steps from one frame that it looks at to the next
    card: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in "tasks", "hides_goal", "taught":
            object.__setattr__(self, name, getattr(self.actor, name))

    def __repr__(self) -> str:
        return f"<camera policy for {', '.join(self.tasks)}>"

    @property
    def action_size(self) -> int:
        return self.actor.action_size

    @property
    def cameras(self) -> tuple[Camera, ...]:
        return tuple(one.camera for one in self.estimators)

    def with_cameras(self, cameras: tuple[Camera, ...]) -> Self:
        weights = {one.camera.name: one.weights for one in self.estimators}
        chosen = tuple(Estimator(camera, weights[camera.name]) for camera in cameras)
        return replace(self, estimators=chosen).with_arm(self.arm or Arm())

    def on(self, pool: Pool) -> Self:
        self.actor.on(pool)
        return self

    def initial_carry(self, episodes: int) -> Carry:
        return _Recollection(0) if self.frame_skip > 1 else None

    def estimate(self, seen: ImageObservation, task_ids: Ints) -> Floats:
        """The estimated observations, which the actor is given."""
        return estimator.as_observations(seen.hands, self._predict(seen, task_ids))

    def step(self, carry: Carry, obs: ImageObservation, task_ids: Ints) -> tuple[Carry, Actions]:
        carry, estimated = self._perceive(carry, obs, task_ids)
        return carry, self.actor.step(None, estimated, task_ids)[1]

    def sample(
        self, carry: Carry, obs: ImageObservation, task_ids: Ints, rng: np.random.Generator
    ) -> tuple[Carry, Actions]:
        carry, estimated = self._perceive(carry, obs, task_ids)
        return carry, self.actor.sample(None, estimated, task_ids, rng)[1]

    def _predict(self, seen: ImageObservation, task_ids: Ints) -> Floats:
        images, one_hots = np.asarray(seen.images), np.eye(len(self.tasks), dtype="f4")[task_ids]
        own = next(one for one in self.estimators if one.camera.window[2:] == images.shape[1:3])
        return own.predict(images, seen.hands, one_hots)

    def _perceive(self, carry: Carry, seen: ImageObservation, ids: Ints) -> tuple[Carry, Floats]:
        if carry is None:
            return None, self.estimate(seen, ids)
        if carry.steps % self.frame_skip == 0:
            carry = _Recollection(carry.steps, self._predict(seen, ids), seen.hands.copy())
        estimated = estimator.as_observations(seen.hands, carry.predicted, carry.hands)
        return carry._replace(steps=carry.steps + 1), estimated

    def trace_actions(self, obs: Any, one_hots: Any, images: Any) -> Any:
        """`step`, for the ONNX export."""
        if self.frame_skip > 1:
            raise InputError("a graph has no memory, and this policy has one; export a .tar.gz")
        (own,) = self.for_kinitro().estimators
        windows = own.camera.reduced(from_evaluator(images.astype(np.float32)))
        estimated = estimator.as_observations(obs, own.predict(windows, obs, one_hots))
        return self.actor.trace_actions(estimated, one_hots)

    def header(self) -> dict[str, Any]:
        pairs = zip(_STORED, self.cameras, strict=False)
        own = {"estimator": _ESTIMATOR, "frame_skip": self.frame_skip, "card": self.card}
        return self.actor.header() | own | {key: stored_camera(one) for (key, _), one in pairs}

    def arrays(self) -> Arrays:
        pairs = zip(_STORED, self.estimators, strict=False)
        return self.actor.arrays() | grouped({group: one.weights for (_, group), one in pairs})

    @classmethod
    def from_stored(cls, header: dict[str, Any], arrays: Arrays) -> Self:
        if header["estimator"] != _ESTIMATOR:
            raise UnknownArchitectureError
        actor = NetworkPolicy.from_stored(header, {n: a for n, a in arrays.items() if "/" not in n})
        estimators = []
        for key, group in _STORED[: 1 + (_STORED[1][0] in header)]:
            camera, weights = restored_camera(header[key]), under(group, arrays)
            width = np.size(weights.get("first_bias", ()))
            check_shapes(weights, estimator.shapes(camera.window[2:], len(actor.tasks), width))
            estimators.append(Estimator(camera, weights))
        skip = check_integer("frame_skip", header.get("frame_skip", 1), 1, MAX_FRAME_SKIP)
        return cls(actor, tuple(estimators), skip, header["card"])
