"""Score Meta-World's scripted experts on MT50, on the goals that the zoo is scored on."""

from records import provenance, save
from training import UNSEEN_GOAL_SEED, summary

import handiwork
from handiwork.sim.suites import OFFICIAL_GOAL_SEED


def main() -> None:
    record, seeds = provenance(), (OFFICIAL_GOAL_SEED, UNSEEN_GOAL_SEED)
    scores = [summary(handiwork.evaluate("expert", "MT50", goal_seed=seed)) for seed in seeds]
    save("experts", record | {"scores": scores})


if __name__ == "__main__":
    main()
