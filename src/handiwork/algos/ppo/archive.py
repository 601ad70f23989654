"""Reset episodes to archived states, as in Go-Explore (Ecoffet et al., arXiv 2004.12919).

A grasp that luck brings once in a thousand episodes teaches little. Kept in the archive (a
"foothold" in the flags), that state starts many more, and what follows it is learned at once.
A state's cell in the archive is its level of reward, and rarer cells are returned to more often.
"""

from collections import deque
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from handiwork.algos.ppo.guidance import finger_distances
from handiwork.files import Tree
from handiwork.learn.collector import Collector, Endings, Mask, Step, Wrapper
from handiwork.sim.abilities import Resumable, require
from handiwork.sim.pool import Floats, Ints, Pool

# The cells' edges on Meta-World's reward, from 0 to 10. Success is a cell above them all.
_EDGES = np.array(
    [0.03, 0.1, 0.2, 0.35, 0.5, 0.75, 1, 1.4, 1.8, 2.3, *np.arange(3, 7.5, 0.7), 8, 9]
)
_CELLS = len(_EDGES) + 2
_KEPT = 8  # the newest states of each task and cell
_RARE = 30  # a cell with fewer visits archives every state, and others about this many in all
_DECAY = 0.99  # of the visit counts, after each rollout
_LEAD_UP = 3  # actions before a first success, whose starting states have a cell each
_HEIGHTS = np.arange(0.032, 0.2, 0.012)  # the edges of the cells for an object in the hand
_IN_HAND = 0.03  # metres from the fingers


class Candidates(NamedTuple):
    task_ids: Ints
    cells: Ints
    states: Floats


class StateArchive(Wrapper):
    """A rollout reads `visits` and `planned`, and adds to `visits` and `candidates`.

    So it needs nothing else of this object, and can take place on another machine.
    """

    def __init__(self, pool: Pool, episode_steps: int, cells: int = _CELLS) -> None:
        self._pool, self.episode_steps = pool, episode_steps
        self._simulator = require(pool, Resumable)
        shape, width = (len(pool.tasks), cells), self._simulator.get_states(np.arange(0)).shape[1]
        self.visits = np.zeros(shape)
        self.candidates: list[Candidates] = []
        self.planned = np.zeros((pool.num_envs, width))  # where each environment starts next,
        self.has_plan = np.zeros(pool.num_envs, bool)  # if not at the beginning
        self._added = np.zeros(shape, np.int64)
        self._kept = np.zeros((*shape, _KEPT, width))

    def plan(self, probabilities: Floats) -> None:
        """Before a rollout: draw a state for each environment, with its next task's probability."""
        rng, task_ids = self._pool.np_random, self._pool.assigned_tasks
        weights = np.cumsum((self._added > 0) / np.sqrt(self.visits + 10.0), axis=1)[task_ids]
        self.has_plan = (rng.random(len(task_ids)) < probabilities[task_ids]) & (weights[:, -1] > 0)
        weights, task_ids = weights[self.has_plan], task_ids[self.has_plan]
        cells = (weights > rng.random((len(weights), 1)) * weights[:, -1:]).argmax(axis=1)
        slots = rng.integers(np.minimum(self._added[task_ids, cells], _KEPT))
        self.planned[self.has_plan] = self._kept[task_ids, cells, slots]

    def visit(self, envs: Ints, rewards: Floats, successes: NDArray[np.bool_]) -> None:
        """Count the states that ``envs`` have just reached, and save the rare ones."""
        cells = np.where(successes[envs], _CELLS - 1, np.searchsorted(_EDGES, rewards[envs]))
        self._count(envs, cells)

    def _count(self, envs: Ints, cells: Ints, earlier: Floats | None = None) -> None:
        """``earlier`` has a state for each environment, to save in place of its present one."""
        task_ids = self._pool.task_ids[envs]
        np.add.at(self.visits, (task_ids, cells), 1.0)
        rare = self._pool.np_random.random(len(envs)) * self.visits[task_ids, cells] < _RARE
        states = self._simulator.get_states(envs[rare]) if earlier is None else earlier[envs[rare]]
        self.candidates.append(Candidates(task_ids[rare], cells[rare], states))

    def after_action(self, last: Step, unsolved: Mask) -> None:
        self.visit(np.flatnonzero(unsolved), last.task_rewards, last.successes)

    def start_episodes(self, collector: Collector, endings: Endings) -> None:
        moving = endings.ended & self.has_plan
        self.has_plan &= ~moving
        envs = np.flatnonzero(moving)
        self._simulator.set_states(envs, self.planned[envs], self.episode_steps)
        collector.note_resumed(moving)

    def commit(self) -> None:
        """After a rollout: archive the states that it saved."""
        for found in self.candidates:
            for task, cell, state in zip(*found, strict=True):
                self._kept[task, cell, self._added[task, cell] % _KEPT] = state
                self._added[task, cell] += 1
        self.candidates = []
        self.visits *= _DECAY

    def state(self) -> Tree:
        return {"visits": self.visits, "added": self._added, "kept": self._kept[self._filled()]}

    def restore(self, state: Tree) -> None:
        cells = np.s_[:, : state["added"].shape[1]]  # any further ones start empty
        self.visits[cells], self._added[cells] = state["visits"], state["added"]
        self._kept[self._filled()] = state["kept"]

    def _filled(self) -> NDArray[np.bool_]:
        return np.arange(_KEPT) < self._added[..., None]


class GuidedArchive(StateArchive):
    """Also has cells for two kinds of progress that the reward does not show.

    Disassemble pays the same however far the nut is up its peg, so each height of an object in the
    hand has a cell. Assembly pays less just before success than beside the peg, and a state that
    has succeeded does not teach the way there, so the states that led to it have cells too.
    """

    def __init__(self, collector: Collector, episode_steps: int) -> None:
        super().__init__(collector.pool, episode_steps, _CELLS + _LEAD_UP + len(_HEIGHTS) + 1)
        self._collector = collector
        # The newest first. They are dropped after a rollout, so that no checkpoint needs them.
        self._earlier: deque[Floats] = deque(maxlen=_LEAD_UP)
        self._actions = np.zeros(collector.pool.num_envs, int)  # of each episode

    def after_action(self, last: Step, unsolved: Mask) -> None:
        super().after_action(last, unsolved)
        for back, states in enumerate(self._earlier):
            envs = np.flatnonzero(unsolved & last.successes & (self._actions > back))
            self._count(envs, np.full(len(envs), _CELLS + back), states)
        self._earlier.appendleft(self._simulator.get_states(np.arange(len(unsolved))))
        self._actions += 1
        obs = np.asarray(self._collector.obs)
        envs = np.flatnonzero(unsolved & (finger_distances(obs) < _IN_HAND))
        self._count(envs, _CELLS + _LEAD_UP + np.searchsorted(_HEIGHTS, obs[envs, 6]))

    def start_episodes(self, collector: Collector, endings: Endings) -> None:
        super().start_episodes(collector, endings)
        self._actions[endings.ended] = 0

    def commit(self) -> None:
        super().commit()
        self._earlier.clear()
