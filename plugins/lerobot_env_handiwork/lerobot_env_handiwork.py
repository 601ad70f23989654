"""``lerobot-eval --env.type=handiwork``: LeRobot's evaluation on handiwork's simulator."""

import sys
from dataclasses import dataclass
from functools import partial
from typing import Any

from lerobot.envs.configs import EnvConfig
from lerobot.sim.integrations.utils import canonical_observation

__all__ = ["HandiworkEnvConfig", "canonical_observation", "sim_settings", "vector_env_fns"]

# LeRobot looks for a simulator's functions only among the modules of this package of its own.
sys.modules["lerobot.sim.integrations.handiwork"] = sys.modules[__name__]


@EnvConfig.register_subclass("handiwork")
@dataclass
class HandiworkEnvConfig(EnvConfig):
    # Difficulty tiers, tasks or suites such as MT10, with commas between them.
    task: str = "easy,medium,hard,very_hard"
    fps: int = 80
    # The camera, state values, step limit and starts: lerobot, evo1, rlinf or FILE.toml.
    protocol: str = "lerobot"
    # The tasks' sentences: a JSON file or a dataset's folder. By default, LeRobot's own.
    prompts: str | None = None
    # Draw a frame only this often. For a policy that reads one frame for each chunk of actions,
    # give its n_action_steps.
    actions_per_query: int = 1

    def sim_settings(self) -> dict[str, Any]:
        options = {n: getattr(self, n) for n in ("protocol", "prompts", "actions_per_query")}
        return {"type": "handiwork", "task": self.task, "kwargs": options}


# Every LeRobot command imports this module, so the simulator is imported where it is used.
def vector_env_fns(
    task: str, n_envs: int, protocol: str, prompts: str | None, actions_per_query: int
) -> dict[str, dict[int, Any]]:
    """Tiers number their tasks as LeRobot's own Meta-World environment does."""
    from lerobot.sim.integrations.metaworld import DIFFICULTY_TO_TASKS

    from handiwork import InputError
    from handiwork.data.prompts import find_prompts
    from handiwork.evaluation.protocols import load_protocol
    from handiwork.evaluation.vector_env import ProtocolVectorEnv
    from handiwork.sim.suites import find_suite

    if (followed := load_protocol(protocol)).camera is None:
        raise InputError(f"lerobot-eval needs frames, and the protocol {protocol} has no camera")
    groups = {}
    for group in map(str.strip, task.split(",")):
        suite = find_suite(DIFFICULTY_TO_TASKS.get(group) or group.removeprefix("metaworld-"))
        if suite.hides_goal or not suite.spec.sawyer:
            raise InputError(f"give tiers, Meta-World tasks or an MT suite, and not {group}")
        sentences = find_prompts(suite.tasks, prompts, followed.prompts).sentences
        groups[group] = {
            number: partial(
                ProtocolVectorEnv, suite.source(name), n_envs, followed, sentence, actions_per_query
            )
            for number, (name, sentence) in enumerate(sentences.items())
        }
    return groups


def sim_settings(task: str, protocol: str, **options: Any) -> dict[str, Any]:
    from lerobot.sim.integrations import metaworld

    from handiwork.evaluation.protocols import load_protocol

    settings = metaworld.sim_settings(task)
    if load_protocol(protocol).state_values != len(settings["state_names"]):
        del settings["state_names"]
    return settings
