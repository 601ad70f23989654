"""An ONNX graph that `export` wrote, as a policy that ONNX Runtime runs."""

import copy
import json
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from handiwork.errors import InputError
from handiwork.extras import require
from handiwork.policy.interface import Carry, ImageObservation, Images, Policy, as_numbers
from handiwork.sim import abilities
from handiwork.sim.actions import Actions
from handiwork.sim.arms import Arm
from handiwork.sim.cameras import Camera
from handiwork.sim.pool import Floats, Ints, Pool
from handiwork.wire import HAND_SIZE, IMAGE_KEY, IMAGE_SIZE, STATE_KEY

MAX_BYTES = 2**30


class GraphPolicy(Policy):
    def __init__(self, path: Path) -> None:
        require("onnx", "running an ONNX graph")
        import onnxruntime

        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over {MAX_BYTES:,} bytes")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        try:  # given bytes and no path, a graph can read no file beside it
            session = onnxruntime.InferenceSession(
                path.read_bytes(), options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # its exceptions share no other base
            raise InputError(f"{path} is not a whole ONNX graph: {error}") from None
        self._session, notes = session, session.get_modelmeta().custom_metadata_map
        self._inputs = {one.name: one.shape for one in session.get_inputs()}
        try:
            self.tasks = tuple(map(str, json.loads(notes["tasks"])))
            self._sizes = int(self._inputs["obs"][1]), int(session.get_outputs()[0].shape[1])
            learned = json.loads(notes.get("learned", "{}"))
            self.taught, self.hides_goal = learned.get("taught"), learned.get("hides_goal")
            self.arm = Arm(**learned["arm"]) if "arm" in learned else None
        except (LookupError, ValueError, TypeError, AttributeError):
            raise InputError(
                f"{path} is not a graph that `handiwork export` wrote; run it in a function of "
                "yours, and give that as FILE.py:NAME"
            ) from None
        self._camera = Camera("corner", IMAGE_SIZE, mode="stock", shadows=True, upright=False)

    @property
    def observation_size(self) -> int:
        return self._sizes[0]

    @property
    def action_size(self) -> int:
        return self._sizes[1]

    @property
    def frames(self) -> str | None:
        return self._camera.mode if "image" in self._inputs else None

    def with_frames(self, mode: str) -> Self:
        if not self.frames:
            return self
        fitted = copy.copy(self)
        fitted._camera = replace(self._camera, mode=mode)
        return fitted

    def on(self, pool: Pool) -> Policy:
        return self if self.frames else super().on(pool)

    def observe(self, pool: Pool, obs: Floats, envs: Ints) -> Any:
        if not self.frames:
            return obs[envs]
        drawn = abilities.require(pool, abilities.HasCameras).frames(self._camera, envs)["rgb"]
        return ImageObservation(drawn[:, ::-1].transpose(0, 3, 1, 2), obs[envs, :HAND_SIZE])

    def read(self, observation: Any) -> tuple[Floats, Images | None]:
        if not self.frames:
            return super().read(observation)
        shape = (3, *IMAGE_SIZE)
        try:
            state, images = observation[STATE_KEY], np.asarray(observation[IMAGE_KEY])
        except (LookupError, TypeError):
            raise InputError(f"this graph takes the keys {IMAGE_KEY} and {STATE_KEY}") from None
        if images.dtype != np.uint8 or images.shape[-3:] != shape:
            raise InputError(f"{IMAGE_KEY} must be uint8 of shape {shape}, not {images.shape}")
        return as_numbers(state), images.reshape(-1, *shape)

    def blank_observation(self) -> Any:
        blank = {STATE_KEY: np.zeros(HAND_SIZE), IMAGE_KEY: np.zeros((3, *IMAGE_SIZE), np.uint8)}
        return blank if self.frames else super().blank_observation()

    def step(self, carry: Carry, obs: Any, task_ids: Ints) -> tuple[Carry, Actions]:
        given = {"image": obs.images, "obs": obs.hands} if self.frames else {"obs": obs}
        given |= {"task": task_ids.astype(np.int64)} if "task" in self._inputs else {}
        actions = np.empty((len(task_ids), self.action_size), np.float32)
        for row in range(len(actions)):  # so that no action depends on what is played beside it
            one = {name: np.ascontiguousarray(a[row : row + 1]) for name, a in given.items()}
            actions[row] = self._session.run(None, one)[0][0]
        return carry, actions
