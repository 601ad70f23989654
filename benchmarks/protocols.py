"""Score two state policies on MT50 under each protocol, to show what the protocol alone does."""

from records import provenance, save

import handiwork
from handiwork.evaluation.protocols import NAMES

MODELS = ("zoo:mt50", "expert")
KEPT = ("success_rate", "interval", "episodes", "tiers", "tier_intervals")


def main() -> None:
    record, scores = provenance(), []
    for model in MODELS:
        for protocol in NAMES:
            score = handiwork.evaluate(model, "MT50", protocol=protocol, sim="native")
            rates = {task: own["success_rate"] for task, own in score["tasks"].items()}
            about = {"model": model, "protocol": protocol}
            failing = {task: rate for task, rate in rates.items() if rate < 1}
            scores.append(about | {key: score[key] for key in KEPT} | {"below_100": failing})
    save("protocols", record | {"scores": scores})


if __name__ == "__main__":
    main()
