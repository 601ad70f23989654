"""What a pool is made from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from gymnasium.vector import AutoresetMode

from handiwork.sim.cameras import Camera
from handiwork.sim.suites import Suite

GOAL_ORDERS = ("resample", "cycle", "fixed")
PHYSICS = ("exact", "fast")

Reward = Callable[[Any, Any, list[str]], Any]  # of a batch of observations, actions and task names


@dataclass(frozen=True)
class PoolSpec:
    """Everything that decides how a pool behaves. Equal specs can exchange snapshots."""

    suite: Suite
    sim: str
    envs_per_task: int
    goal_seed: int
    num_goals: int
    max_episode_steps: int
    reward_version: str
    goal_order: str = GOAL_ORDERS[0]
    object_position: tuple[float, ...] | None = None
    goal_position: tuple[float, ...] | None = None
    end_on_success: bool = False
    sparse_reward: bool = False
    vary: tuple[str, ...] = ()  # as `variation.Ranges` gives them
    tremble: float = 0.0
    action_space: str | None = None  # of a UR5 scene, if not its own
    physics: str = PHYSICS[0]

    @property
    def goal_source(self) -> tuple[object, ...]:
        """Where two pools agree in this, a goal's index means the same in both."""
        suite, positions = self.suite, (self.object_position, self.goal_position)
        stream = "fresh" if suite.fresh_goals else suite.shared_stream
        return stream, self.goal_seed + suite.goal_seed_offset, *positions


@dataclass(frozen=True)
class View:
    """What a pool shows of its episodes. None of it changes how they go."""

    one_hot: bool = False
    hide_goal: bool = False
    goal_dict: bool = False
    camera: Camera | None = None
    autoreset_mode: AutoresetMode = AutoresetMode.SAME_STEP
    render_size: tuple[int, int] | None = None  # the height and width of what `render` gives
    reward: Reward | None = None  # paid in place of the task's own
