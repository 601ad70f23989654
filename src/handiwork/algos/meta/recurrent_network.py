"""RL²'s network, and what it remembers of a trial."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from handiwork.algos.meta import reward_summaries
from handiwork.algos.meta.inputs import Held, Mask, Senses
from handiwork.files import Arrays
from handiwork.policy.encoder import Float32s
from handiwork.policy.layers import Layers, Shapes, shapes_of
from handiwork.sim.pool import Floats
from handiwork.sim.suites import ACTION_SIZE

MEMORIES = ("clues", "gru", "none")
_FEEDBACK = ACTION_SIZE + 2  # the last action, its reward, and whether an episode has just ended


@dataclass(frozen=True)
class RecurrentNetwork:
    """Layers, then a GRU. With a ``memory`` of none it has no GRU and is never told a reward."""

    senses: int  # how many inputs an observation gives
    widths: tuple[int, ...]
    cells: int
    memory: str

    @property
    def size(self) -> int:
        return self.senses + {"clues": _FEEDBACK + reward_summaries.SIZE, "gru": _FEEDBACK}.get(
            self.memory, 0
        )

    def shapes(self) -> Shapes:
        blanks = np.zeros((1, self.size)), np.zeros((1, self.cells))
        return shapes_of(lambda net: self.step(net, *blanks)) | {"log_std": (ACTION_SIZE,)}

    def step(self, net: Layers, inputs: Any, hidden: Any) -> tuple[Any, Any]:
        """Mean actions, and the next hidden state."""
        codes = self.encode(net, inputs)
        hidden = self.recur(net, self.drive(net, codes), hidden)
        return self.means(net, codes, hidden), hidden

    def encode(self, net: Layers, inputs: Any) -> Any:
        return net.perceptron("encoder", inputs, self.widths)

    def drive(self, net: Layers, codes: Any) -> Any:
        """The inputs' part of the gates, which needs no loop over time."""
        return net.dense("gru/inputs", codes, 3 * self.cells)

    def recur(self, net: Layers, drive: Any, hidden: Any) -> Any:
        """A gated recurrent unit (Cho et al., arXiv 1406.1078)."""
        xp, edge = net.xp, 2 * self.cells
        own = net.dense("gru/hidden", hidden, 3 * self.cells)
        gates = 0.5 + 0.5 * xp.tanh(0.5 * (drive + own)[..., :edge])
        reset, keep = gates[..., : self.cells], gates[..., self.cells :]
        return keep * hidden + (1 - keep) * xp.tanh(drive[..., edge:] + reset * own[..., edge:])

    def means(self, net: Layers, codes: Any, hidden: Any) -> Any:
        parts = [hidden] if self.memory == "gru" else [codes, hidden]
        return net.dense("out", net.xp.concatenate(parts, axis=-1), ACTION_SIZE)


class Memory:
    """A row for each trial. It outlasts episodes, and only `forget` clears it."""

    def __init__(self, network: RecurrentNetwork, senses: Senses, count: int) -> None:
        self._network, self._senses = network, senses
        self.arrays: Arrays = reward_summaries.blank(count) | {
            "hidden": np.zeros((count, network.cells), np.float32),
            "feedback": np.zeros((count, _FEEDBACK), np.float32),
        }

    def inputs(self, obs: Floats) -> Float32s:
        parts: list[Any] = [self._senses.inputs(obs)]
        if self._network.memory != "none":
            parts.append(self.arrays["feedback"])
        if self._network.memory == "clues":
            parts.append(reward_summaries.features(self.arrays, obs))
        return np.hstack(parts, dtype=np.float32)

    def take(self, held: Held, hidden: Float32s) -> None:
        self.arrays["hidden"][:] = hidden
        actions = np.clip(held.actions, -1.0, 1.0)
        self.arrays["feedback"][:] = np.column_stack(
            [actions, self._senses.paid(held.rewards), np.zeros(len(actions))]
        )
        if self._network.memory == "clues":
            reward_summaries.take(self.arrays, held.next_obs, held.rewards[:, -1])

    def end_episodes(self, ended: Mask) -> None:
        self.arrays["feedback"][ended, -1] = 1.0
        reward_summaries.end_episodes(self.arrays, ended)

    def forget(self, trials: Mask) -> None:
        for array in self.arrays.values():
            array[trials] = 0
