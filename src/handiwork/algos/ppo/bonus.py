"""An extra reward for success, on the tasks that are stuck just short of it.

Assembly pays 7 of 10 for holding the ring beside the peg's tip, and less on the way from there to
success, so PPO hovers. A large bonus gets it across. Paid from the start and on every task, that
bonus drowns the dense reward, so it comes late and fades as the task is learned.
"""

import numpy as np

from handiwork.learn.collector import Step, Wrapper
from handiwork.policy.encoder import Float32s
from handiwork.sim.pool import Floats, Ints

_FROM = 0.3  # of the budget
_LEARNED = 0.6  # the success rate at which it has faded to nothing


def bonuses(most: float, success_rates: Floats, progress: float) -> Floats:
    """By task."""
    return most * (progress >= _FROM) * unlearned(success_rates)


def unlearned(success_rates: Floats) -> Floats:
    return np.maximum(1.0 - success_rates / _LEARNED, 0.0)


class SuccessBonus(Wrapper):
    def __init__(self, by_task: Floats) -> None:
        self._by_task = self._by_env = by_task

    def actions(self, actions: Float32s, task_ids: Ints, repeat: int) -> Float32s:
        self._by_env = self._by_task[task_ids]
        return actions

    def step(self, step: Step) -> Step:
        return step._replace(rewards=step.rewards + self._by_env * step.successes)
