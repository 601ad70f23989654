"""A vision-based policy: a state estimator, and an actor that acts on the estimated state."""

import reprlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from handiwork.algos.imitation import estimator
from handiwork.errors import InputError
from handiwork.files import Arrays, under
from handiwork.policy.interface import Carry, ImageObservation, Images, as_numbers
from handiwork.policy.network import NetworkPolicy
from handiwork.policy.trained import TrainedPolicy, UnknownArchitectureError, check_shapes
from handiwork.sim.abilities import HasCameras, require
from handiwork.sim.actions import Actions
from handiwork.sim.cameras import Camera
from handiwork.sim.pool import Floats, Ints, Pool
from handiwork.wire import HAND_SIZE, IMAGE_KEY, IMAGE_SIZE, STATE_KEY

_ESTIMATOR = "patches-1"  # a changed network needs a new name beside this one
_CAMERA_KEYS = (  # as files have them
    *("name", "size", "channels", "mode", "position", "look_at", "fovy"),
    *("markers", "shadows", "upright", "samples", "crop"),
)


@dataclass(frozen=True, eq=False, repr=False)
class CameraPolicy(TrainedPolicy):
    kind: ClassVar[str] = "camera"

    actor: NetworkPolicy
    camera: Camera
    weights: Arrays  # of the state estimator
    card: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in "tasks", "hides_goal", "taught":
            object.__setattr__(self, name, getattr(self.actor, name))

    def __repr__(self) -> str:
        return f"<camera policy for {', '.join(self.tasks)}>"

    @property
    def observation_size(self) -> int:
        return HAND_SIZE

    @property
    def frames(self) -> str:
        return self.camera.mode

    def with_frames(self, mode: str) -> Self:
        return replace(self, camera=replace(self.camera, mode=mode))

    def on(self, pool: Pool) -> Self:
        self.actor.on(pool)
        return self

    def observe(self, pool: Pool, obs: Floats, envs: Ints) -> ImageObservation:
        frames = require(pool, HasCameras).frames(self.camera, envs)
        return ImageObservation(frames["rgb"], obs[envs, :HAND_SIZE])

    def read(self, observation: Any) -> tuple[Floats, Images]:
        """From a V2 evaluator's entries, or from a pool that was made with `camera`."""
        keys = list(observation) if isinstance(observation, Mapping) else []
        shape: tuple[int, ...]
        if {IMAGE_KEY, STATE_KEY} <= set(keys):
            state, key, shape = as_numbers(observation[STATE_KEY]), IMAGE_KEY, (3, *IMAGE_SIZE)
        elif {"rgb", "observation"} <= set(keys):
            state = np.atleast_1d(as_numbers(observation["observation"]))[..., :HAND_SIZE]
            key, shape = "rgb", (*self.camera.window[2:], 3)
        else:
            raise InputError(
                f"a camera policy takes the keys {IMAGE_KEY} and {STATE_KEY}, or those of a pool "
                f"with its camera, not {reprlib.repr(keys) if keys else 'one array'}"
            )
        images = np.asarray(observation[key])
        if images.dtype != np.uint8 or images.shape != (*state.shape[:-1], *shape):
            raise InputError(
                f"{key} must be uint8 of shape {(*state.shape[:-1], *shape)}, not {images.dtype} "
                f"of shape {images.shape}"
            )
        images = images.reshape(-1, *shape)
        return state, self.from_evaluator(images) if key == IMAGE_KEY else images

    def blank_observation(self) -> Arrays:
        return {STATE_KEY: np.zeros(HAND_SIZE), IMAGE_KEY: np.zeros((3, *IMAGE_SIZE), np.uint8)}

    def from_evaluator(self, images: Any) -> Any:
        """V2 flips the upside-down stock frame, which leaves it upright but mirrored."""
        return self.camera.reduced(np.transpose(images, (0, 2, 3, 1))[:, :, ::-1])

    def estimate(self, seen: ImageObservation, task_ids: Ints) -> Floats:
        """The estimated observations, which the actor is given."""
        return self._estimate(*seen, np.eye(len(self.tasks), dtype=np.float32)[task_ids])

    def _estimate(self, images: Any, hands: Any, one_hots: Any) -> Any:
        pixels = estimator.patches(images, *self.camera.window[2:]).astype(np.float32)
        predicted = estimator.predict(np, self.weights, pixels, hands.astype(np.float32), one_hots)
        return estimator.as_observations(hands, predicted.astype(np.float64))

    def trace_actions(self, obs: Any, one_hots: Any, images: Any) -> Any:
        """`step`, for the ONNX export."""
        images = self.from_evaluator(images.astype(np.float32))
        return self.actor.trace_actions(self._estimate(images, obs, one_hots), one_hots)

    def step(self, carry: Carry, obs: ImageObservation, task_ids: Ints) -> tuple[Carry, Actions]:
        return self.actor.step(carry, self.estimate(obs, task_ids), task_ids)

    def sample(
        self, carry: Carry, obs: ImageObservation, task_ids: Ints, rng: np.random.Generator
    ) -> tuple[Carry, Actions]:
        return self.actor.sample(carry, self.estimate(obs, task_ids), task_ids, rng)

    def header(self) -> dict[str, Any]:
        camera = {key: getattr(self.camera, key) for key in _CAMERA_KEYS}
        return self.actor.header() | {"estimator": _ESTIMATOR, "camera": camera, "card": self.card}

    def arrays(self) -> Arrays:
        return self.actor.arrays() | {f"estimator/{name}": a for name, a in self.weights.items()}

    @classmethod
    def from_stored(cls, header: dict[str, Any], arrays: Arrays) -> Self:
        if header["estimator"] != _ESTIMATOR:
            raise UnknownArchitectureError
        weights = under("estimator", arrays)
        camera = Camera(**{key: header["camera"][key] for key in _CAMERA_KEYS})
        actor = NetworkPolicy.from_stored(header, {n: a for n, a in arrays.items() if "/" not in n})
        width = np.size(weights.get("first_bias", ()))
        check_shapes(weights, estimator.shapes(camera.window[2:], len(actor.tasks), width))
        return cls(actor, camera, weights, header["card"])
