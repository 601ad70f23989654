"""Train, score and serve Meta-World manipulation policies in minutes.

The names in ``__all__``, here and in `handiwork.tasks` and `handiwork.learners`, are the public
interface. The other modules are free to change.
"""

import os
import sys

# `python -m handiwork...` puts the working folder first on the path, where a file such as random.py
# would shadow a library. This runs before `__main__`, while `sys.argv[0]` is still "-m".
if sys.argv[:1] == ["-m"] and not sys.flags.safe_path:
    _started = sys.orig_argv[-len(sys.argv)].removeprefix("-m").partition(".")[0]
    if _started == __name__ and sys.path[0] == os.getcwd():  # noqa: PTH109 (pathlib imports more)
        del sys.path[0]

from importlib import import_module
from typing import TYPE_CHECKING, Any

from handiwork.errors import HandiworkError, InputError
from handiwork.sim.suites import register_tasks as _register_tasks

if TYPE_CHECKING:
    from handiwork.algos.imitation.config import BCConfig, CameraConfig, DAggerConfig
    from handiwork.algos.inverse.config import HyPEConfig, HyPERConfig
    from handiwork.algos.meta.config import MAMLConfig, PEARLConfig, RL2Config
    from handiwork.algos.offline.config import IQLConfig, TD3BCConfig
    from handiwork.algos.ppo.config import PPOConfig
    from handiwork.algos.sac.config import SACConfig
    from handiwork.algos.skills.config import SkillsConfig
    from handiwork.algos.skills.master_config import MasterConfig
    from handiwork.algos.td3.config import TD3Config
    from handiwork.algos.trpo.config import TRPOConfig
    from handiwork.data.episodes import Demonstration
    from handiwork.data.sources import load_demos
    from handiwork.evaluation.goal_images import goal_images
    from handiwork.exports.writing import export
    from handiwork.policy.adaptive import Agent, MetaPolicy
    from handiwork.policy.agent import RLAgent
    from handiwork.policy.loading import load
    from handiwork.policy.reward import load_reward
    from handiwork.reports.writing import report
    from handiwork.run.demos import record, save_demos
    from handiwork.run.evaluation import evaluate
    from handiwork.run.evaluator import AgentEvaluator
    from handiwork.run.training import train
    from handiwork.sim.cameras import Camera
    from handiwork.sim.factory import make
    from handiwork.sim.suites import register
    from handiwork.sweeps.study import sweep
    from handiwork.videos.recorder import video

__all__ = [
    "Agent",
    "AgentEvaluator",
    "BCConfig",
    "Camera",
    "CameraConfig",
    "DAggerConfig",
    "Demonstration",
    "HandiworkError",
    "HyPEConfig",
    "HyPERConfig",
    "IQLConfig",
    "InputError",
    "MAMLConfig",
    "MasterConfig",
    "MetaPolicy",
    "PEARLConfig",
    "PPOConfig",
    "RL2Config",
    "RLAgent",
    "SACConfig",
    "SkillsConfig",
    "TD3BCConfig",
    "TD3Config",
    "TRPOConfig",
    "evaluate",
    "export",
    "goal_images",
    "load",
    "load_demos",
    "load_reward",
    "make",
    "record",
    "register",
    "report",
    "save_demos",
    "sweep",
    "train",
    "video",
]

# Imported on first use, so that `import handiwork` stays quick.
_HOMES = {
    "Agent": "policy.adaptive",
    "AgentEvaluator": "run.evaluator",
    "BCConfig": "algos.imitation.config",
    "Camera": "sim.cameras",
    "CameraConfig": "algos.imitation.config",
    "DAggerConfig": "algos.imitation.config",
    "Demonstration": "data.episodes",
    "HyPEConfig": "algos.inverse.config",
    "HyPERConfig": "algos.inverse.config",
    "IQLConfig": "algos.offline.config",
    "MAMLConfig": "algos.meta.config",
    "MasterConfig": "algos.skills.master_config",
    "MetaPolicy": "policy.adaptive",
    "PEARLConfig": "algos.meta.config",
    "PPOConfig": "algos.ppo.config",
    "RL2Config": "algos.meta.config",
    "RLAgent": "policy.agent",
    "SACConfig": "algos.sac.config",
    "SkillsConfig": "algos.skills.config",
    "TD3BCConfig": "algos.offline.config",
    "TD3Config": "algos.td3.config",
    "TRPOConfig": "algos.trpo.config",
    "evaluate": "run.evaluation",
    "export": "exports.writing",
    "goal_images": "evaluation.goal_images",
    "load": "policy.loading",
    "load_demos": "data.sources",
    "load_reward": "policy.reward",
    "make": "sim.factory",
    "record": "run.demos",
    "register": "sim.suites",
    "report": "reports.writing",
    "save_demos": "run.demos",
    "sweep": "sweeps.study",
    "train": "run.training",
    "video": "videos.recorder",
}

_register_tasks()


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'handiwork' has no attribute {name!r}")
    return getattr(import_module(f"handiwork.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
