"""What camera policies share: drawing their own frames, and reading those that they are given."""

import reprlib
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self, cast

import numpy as np

from handiwork.errors import InputError
from handiwork.files import Arrays
from handiwork.policy.interface import ImageObservation, Images, as_numbers
from handiwork.policy.trained import TrainedPolicy
from handiwork.policy.vision.recognition import likenesses, recognised, resized
from handiwork.policy.vision.views import KINITRO, LazyFrames
from handiwork.sim.cameras import MAX_SIDE, Camera
from handiwork.sim.pool import Floats, Ints, Pool
from handiwork.wire import HAND_SIZE, IMAGE_KEY, IMAGE_SIZE, STATE_KEY

# The keys of a frame and of the state beside it: V2's, a pool's, and LeRobot's environment's.
_KEYS = {IMAGE_KEY: STATE_KEY, "rgb": "observation", "pixels": "agent_pos"}
_SMALLEST = 32  # pixels a side


class VisionPolicy(TrainedPolicy):
    """``step`` takes the windows of one of its ``cameras``, which their shape tells apart."""

    @property
    @abstractmethod
    def cameras(self) -> tuple[Camera, ...]:
        """Those that it learned with. handiwork draws the first one's frames for it."""

    @abstractmethod
    def with_cameras(self, cameras: tuple[Camera, ...]) -> Self:
        """This policy with some of its cameras, in any order and mode."""

    @property
    def camera(self) -> Camera:
        return self.cameras[0]

    @property
    def observation_size(self) -> int:
        return HAND_SIZE

    @property
    def frames(self) -> str:
        return self.camera.mode

    def with_frames(self, mode: str) -> Self:
        return self.with_cameras(tuple(replace(camera, mode=mode) for camera in self.cameras))

    def for_kinitro(self) -> Self:
        """This policy with the one camera whose frames a V2 evaluator sends."""
        if not (own := tuple(camera for camera in self.cameras if camera.name == KINITRO)):
            raise InputError(
                f"Kinitro sends frames of the camera {KINITRO}, and this policy learned with "
                f"{self._named()}; `handiwork serve --wire openpi` serves it"
            )
        return self.with_cameras(own)

    def observe(self, pool: Pool, obs: Floats, envs: Ints) -> ImageObservation:
        frames = cast(Images, LazyFrames(pool, self.camera, envs))
        return ImageObservation(frames, obs[envs, :HAND_SIZE])

    def blank_observation(self) -> Arrays:
        return {STATE_KEY: np.zeros(HAND_SIZE), IMAGE_KEY: np.zeros((3, *IMAGE_SIZE), np.uint8)}

    def read(self, observation: Any) -> tuple[Floats, Images]:
        keys = list(observation) if isinstance(observation, Mapping) else []
        if not (key := next((k for k in _KEYS if k in keys and _KEYS[k] in keys), None)):
            wanted = "; ".join(f"{image} and {state}" for image, state in _KEYS.items())
            raise InputError(
                f"a camera policy takes the keys {wanted}; not "
                f"{reprlib.repr(keys) if keys else 'one array'}"
            )
        state = np.atleast_1d(as_numbers(observation[_KEYS[key]]))
        state = state[..., :HAND_SIZE] if key == "rgb" else state  # elsewhere a one-hot may follow
        images = _upright(key, np.asarray(observation[key]), state.shape[:-1])
        for camera in self.cameras if key == "rgb" else ():
            if camera.crop and images.shape[1:3] == camera.window[2:]:
                return state, images
        camera = self._camera_of(key, images)
        if images.shape[1:3] != tuple(camera.samples * side for side in camera.size):
            images, camera = resized(images, *camera.size), replace(camera, samples=1)
        return state, camera.reduced(images)

    def _camera_of(self, key: str, images: Images) -> Camera:
        """That which took these whole frames."""
        if (sides := images.shape[1:3])[0] != sides[1] or not _SMALLEST <= sides[0] <= MAX_SIDE:
            raise InputError(
                f"{key} must be a whole, square frame of {self._named()}, from {_SMALLEST} to "
                f"{MAX_SIDE:,} pixels a side, not {sides[0]} by {sides[1]}"
            )
        own = {camera.name: camera for camera in self.cameras}
        seen = {recognised(likenesses(image), tuple(own)) for image in images}
        for one in filter(None, seen):
            if one.way or one.camera not in own:
                raise InputError(
                    f"this policy learned with upright frames of {self._named()}, and {key} looks "
                    f"like {one}"
                )
        if len(seen) > 1:
            raise InputError(f"the frames in {key} are of several cameras; give one camera's")
        return own[one.camera] if seen else self.camera

    def _named(self) -> str:
        """LeRobot's users know corner4's place as that of their moved corner2."""
        names = (c.name + " (LeRobot's view)" * (c.name == "corner4") for c in self.cameras)
        return " and ".join(names)


def from_evaluator(images: Any) -> Any:
    """V2 flips the upside-down stock frame, which leaves it upright but mirrored."""
    return np.transpose(images, (0, 2, 3, 1))[:, :, ::-1]


def _upright(key: str, images: Any, batch: tuple[int, ...]) -> Images:
    """Of shape (n, height, width, 3). Only V2 sends channels first, as uint8."""
    layouts = "(3, height, width) or " * (key == IMAGE_KEY) + "(height, width, 3)"
    fits = images.dtype == np.uint8 and images.ndim == len(batch) + 3 and images.shape[:-3] == batch
    first = fits and key == IMAGE_KEY and images.shape[-3] == 3
    if not (first or (fits and images.shape[-1] == 3)):
        raise InputError(
            f"{key} must be uint8 of shape {layouts} for each state, not {images.dtype} of shape "
            f"{images.shape}"
        )
    images = images.reshape(int(np.prod(batch)), *images.shape[-3:])
    return from_evaluator(images) if first else images
