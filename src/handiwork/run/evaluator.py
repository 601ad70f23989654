"""`AgentEvaluator`: an evaluation behind the calls that Kinitro's users know."""

import logging
import os
from pathlib import Path
from typing import Any

from handiwork.evaluation.protocol import play
from handiwork.evaluation.scores import Episodes
from handiwork.evaluation.trials import Trial
from handiwork.files import user_path
from handiwork.monitor.events import log_episodes
from handiwork.policy.loading import load_or_default
from handiwork.run.folder import new_path
from handiwork.run.settings import RunSettings
from handiwork.sim.suites import OFFICIAL_GOAL_SEED, OFFICIAL_GOALS, Suite, find_suite

DEFAULT_TASK = "reach-v3"


class AgentEvaluator:
    """Plays episodes on the stock simulator, as `handiwork.evaluate` does.

    Args:
        task_name: A task, a list of tasks, a suite or a Gymnasium id.
        render_mode: ``"human"`` opens a window; ``"rgb_array"`` and None draw nothing.
        max_episodes: Episodes per task, each on the next goal.
        max_steps_per_episode: By default the official limit.
        seed: The benchmark's seed, which decides what the goals are; by default 42.
        use_tensorboard: Write an event file to ``log_dir``.
        log_dir: By default a new folder under ``runs/``.
        model_path: Anything that `handiwork.load` takes; by default ``zoo:mt50``.
    """

    def __init__(
        self,
        task_name: str = DEFAULT_TASK,
        render_mode: str | None = None,
        max_episodes: int = OFFICIAL_GOALS,
        max_steps_per_episode: int | None = None,
        seed: int | None = None,
        use_tensorboard: bool = True,
        log_dir: str | os.PathLike[str] | None = None,
        model_path: str | os.PathLike[str] | None = None,
    ) -> None:
        self.task_name = find_suite(task_name).name
        self.render_mode = render_mode
        self.max_episodes = max_episodes
        self.max_steps_per_episode = max_steps_per_episode
        self.seed = OFFICIAL_GOAL_SEED if seed is None else seed
        self.use_tensorboard = use_tensorboard
        self.log_dir = log_dir
        self.policy = load_or_default(model_path)

    def run_evaluation(self) -> dict[str, Any]:
        trial = Trial.checked(
            self.task_name,
            episodes=self.max_episodes,
            max_steps=self.max_steps_per_episode,
            goal_seed=self.seed,
            sim="stock",
        )
        episodes = play(self.policy, trial, self.render_mode)
        if self.use_tensorboard:
            log_evaluation(episodes, log_folder(trial.suite, self.log_dir))
        returns, lengths = episodes.returns.ravel(), episodes.lengths.ravel()
        return {
            "task": self.task_name,
            "episodes": len(returns),
            "avg_reward": float(returns.mean()),
            "std_reward": float(returns.std()),
            "avg_length": float(lengths.mean()),
            "std_length": float(lengths.std()),
            "success_rate": episodes.evaluation()["success_rate"],
            "episode_rewards": returns.tolist(),
            "episode_lengths": lengths.astype(int).tolist(),
        }


def log_folder(suite: Suite, log_dir: str | os.PathLike[str] | None) -> Path:
    return user_path(log_dir or new_path(RunSettings.data_dir, "eval", suite, None))


def log_evaluation(episodes: Episodes, folder: Path) -> None:
    """Write TensorBoard's events. A folder that cannot be written does not cost the result."""
    log = logging.getLogger(__name__)
    try:
        log_episodes(folder, episodes)
    except OSError as error:
        log.warning("cannot write TensorBoard's events to %s: %s", folder, error.strerror)
    else:
        log.info("TensorBoard's events are in %s", folder)
