"""Filmed demonstrations as training examples: a frame, the hand, waypoints and the next actions."""

import hashlib
from collections.abc import Callable, Sequence
from itertools import groupby, islice
from typing import Any, NamedTuple

import numpy as np

from handiwork.algos.imitation.frame_store import FrameStore
from handiwork.data.episodes import Demonstration
from handiwork.data.lerobot.frames import Frames
from handiwork.errors import InputError
from handiwork.policy.vision.recognition import likenesses, recognised
from handiwork.policy.vision.views import VIEWS
from handiwork.sim.actions import unit_actions
from handiwork.sim.cameras import Camera
from handiwork.sim.pool import Ints, Pool
from handiwork.wire import HAND_SIZE

_AT_ONCE = 32  # frames


class Examples(NamedTuple):
    frames: Any
    hands: Any
    task_ids: Any
    waypoints: Any
    chunks: Any  # (n, chunk size * action size)


def camera_of(frames: Frames, episode: int, source: str, stated: str | None) -> Camera:
    """The view of the camera that took an episode's first frame."""
    _, first = next(frames.of({episode}, 128))
    seen = recognised(likenesses(first), (VIEWS[stated].name,) if stated else ())
    if seen and not seen.way and seen.camera in VIEWS:
        if stated and VIEWS[stated].name != seen.camera:
            raise InputError(f"camera is {stated}, and the frames of {source} look like {seen}")
        return VIEWS[seen.camera]
    raise InputError(
        f"the frames of {source} look like {seen or 'those of no known camera'}; bc needs the "
        "whole, upright frames of one of Meta-World's, which --camera names. --no-images learns "
        "from its states"
    )


def waypoints(hands: Any, actions: Any) -> Any:
    """Where the fingers first change their command, where the hand ends, and halfway between."""
    changes = np.flatnonzero(np.abs(actions[:, -1] - actions[0, -1]) > 0.25)
    first, last = changes[0] if len(changes) else len(hands) // 3, len(hands) - 1
    return hands[[first, (first + last) // 2, last], :3].ravel()


class FilmedSteps:
    def __init__(
        self, episodes: Sequence[Demonstration], lengths: Sequence[int], pool: Pool, chunk_size: int
    ) -> None:
        cut = list(zip(episodes, lengths, strict=True))
        hands = [one.observations[:steps, :HAND_SIZE].astype(np.float32) for one, steps in cut]
        actions = [unit_actions(one.actions[:steps], pool.action_bounds) for one, steps in cut]
        self.hands, self._actions = np.concatenate(hands), np.concatenate(actions)
        self.task_ids = np.repeat([pool.tasks.index(one.task) for one in episodes], lengths)
        self.waypoints = np.repeat(list(map(waypoints, hands, actions)), lengths, axis=0)
        ends = np.cumsum(lengths)
        self._lasts, self._ahead = np.repeat(ends - 1, lengths), np.arange(chunk_size)
        spans = zip(episodes, (ends - lengths).tolist(), lengths, strict=True)
        self._spans: dict[Any, tuple[int, int]] = {
            one.index: (first, steps) for one, first, steps in spans
        }
        self.digest = hashlib.sha256(self._actions.tobytes()).hexdigest()
        self._store: FrameStore | None = None

    def decode(self, frames: Frames, camera: Camera, prepare: Callable[[Any], Any]) -> None:
        """Store what ``prepare`` makes of each batch of the camera's windows."""
        top, left, height, width = camera.window
        for episode, own in groupby(frames.of(self._spans, camera.size[0]), lambda pair: pair[0]):
            first, steps = self._spans[episode]
            windows = (frame[top : top + height, left : left + width] for _, frame in own)
            for start in range(0, steps, _AT_ONCE):
                count = min(_AT_ONCE, steps - start)
                if len(batch := list(islice(windows, count))) < count:
                    raise InputError(f"episode {episode} has fewer frames than steps")
                ready = prepare(np.array(batch))
                if self._store is None:
                    self._store = FrameStore(len(self.hands), ready.shape[1:], ready.dtype)
                self._store.write(first + start, ready)

    def at(self, steps: Ints) -> Examples:
        """A chunk that passes its episode's end repeats the last action."""
        assert self._store
        ahead = np.minimum(steps[:, None] + self._ahead, self._lasts[steps, None])
        own = self.hands[steps], self.task_ids[steps], self.waypoints[steps]
        return Examples(self._store.read(steps), *own, self._actions[ahead].reshape(len(steps), -1))

    def sample(self, count: int, rng: np.random.Generator) -> Examples:
        return self.at(rng.integers(len(self.hands), size=count))
