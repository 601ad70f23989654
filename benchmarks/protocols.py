"""Score three state policies on MT50 under each protocol, to show what the protocol alone does."""

from typing import Any

from records import provenance, save

import handiwork
from handiwork.evaluation.protocols import NAMES
from handiwork.policy.interface import Policy

KEPT = ("success_rate", "interval", "episodes", "tiers", "tier_intervals")


class Slowed(Policy):
    """A policy whose hand moves at a third of its speed, as a hesitant model's does."""

    def __init__(self, policy: Policy) -> None:
        self.policy, self.tasks = policy, policy.tasks

    def step(self, carry: Any, obs: Any, task_ids: Any) -> Any:
        carry, actions = self.policy.step(carry, obs, task_ids)
        return carry, actions / (3, 3, 3, 1)


def main() -> None:
    record, scores = provenance(), []
    zoo = handiwork.load("zoo:mt50")
    policies = {"zoo:mt50": zoo, "expert": "expert", "zoo:mt50, slowed to a third": Slowed(zoo)}
    for model, policy in policies.items():
        for protocol in NAMES:
            score = handiwork.evaluate(policy, "MT50", protocol=protocol, sim="native")
            rates = {task: own["success_rate"] for task, own in score["tasks"].items()}
            about = {"model": model, "protocol": protocol}
            failing = {task: rate for task, rate in rates.items() if rate < 1}
            scores.append(about | {key: score[key] for key in KEPT} | {"below_100": failing})
    save("protocols", record | {"scores": scores})


if __name__ == "__main__":
    main()
