"""The four difficulty tiers into which imitation and VLA papers divide MT50."""

from handiwork.sim.suites import ALL_TASKS

_HARDER = {
    "medium": """basketball bin-picking box-close coffee-pull coffee-push hammer peg-insert-side
        push-wall soccer sweep sweep-into""",
    "hard": "assembly hand-insert pick-out-of-hole pick-place push push-back",
    "very_hard": "shelf-place disassemble stick-pull stick-push pick-place-wall",
}
TIERS = ("easy", *_HARDER)
TIER_OF = dict.fromkeys(ALL_TASKS, "easy") | {
    f"{name}-v3": tier for tier, names in _HARDER.items() for name in names.split()
}


def tier_title(tier: str) -> str:
    return "Mean of tiers" if tier == "mean" else tier.replace("_", " ").capitalize()
