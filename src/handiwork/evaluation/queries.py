"""What a user's function is shown under a protocol."""

from concurrent.futures import Future
from typing import Any, cast

import numpy as np

from handiwork.data.prompts import Prompts
from handiwork.evaluation.protocols import Protocol
from handiwork.policy.function import Batch
from handiwork.sim.cameras.stock_camera import Frame
from handiwork.sim.cameras.stock_frames import StockFrames
from handiwork.sim.pool import Ints, Pool
from handiwork.sim.suites import OBSERVATION_SIZE


class Queries:
    """Completes the batches of one Meta-World pool. ``ids`` replace its environments' numbers."""

    def __init__(
        self,
        pool: Pool,
        protocol: Protocol,
        prompts: Prompts | None,
        frames: StockFrames | None,
        ids: Ints | None = None,
    ) -> None:
        self._pool, self._frames, self._ids = cast(Any, pool), frames, ids
        whole = protocol.state_values == OBSERVATION_SIZE  # then with any that follow those
        self._state_values = None if whole else protocol.state_values
        self._sentences = prompts.sentences if prompts else {}
        self._drawing: list[Future[Frame]] = []

    def expect(self, envs: Ints) -> None:
        """Begin to draw the frames of the next query, which is about these environments."""
        if self._frames and not self._drawing:
            self._drawing = list(map(self._frames.submit, self._pool.shots(envs)))

    def complete(self, batch: Batch, envs: Ints) -> Batch:
        batch["state"] = np.ascontiguousarray(batch["state"][:, : self._state_values])
        if sentence := self._sentences.get(batch["task"][0]):
            batch["prompt"] = [sentence] * len(envs)
        if self._ids is not None:
            batch["env"] = self._ids[envs]
        if self._frames:
            self.expect(envs)
            drawing, self._drawing = self._drawing, []
            batch["image"] = np.array([frame.result() for frame in drawing])
        return batch
