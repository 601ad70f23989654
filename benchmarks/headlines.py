"""Rebuild the README's figures from the records; ``--check`` only compares."""

import statistics
from collections.abc import Iterable

from pages.cells import PAGE, fill, mean_speeds, percent, read, scaled_seconds, table


def listed(values: Iterable[str]) -> str:
    *first, last = values
    return f"{', '.join(first)} and {last}" if first else last


def trained(name: str) -> str:
    runs = read(name)["runs"]
    scaled = map(scaled_seconds, runs)
    scores = listed(percent(run["training_goals"]) for run in runs)
    return f"{scores}, in {minutes(scaled)} scaled ({minutes(r['seconds'] for r in runs)} as run)"


def minutes(seconds: Iterable[float]) -> str:
    low, *_, high = sorted(own / 60 for own in seconds)
    return f"{low:.2g} to {high:.2g} minutes"


def race() -> str:
    """A peer that passed may have been able to at any time since the check before."""
    records = read("race")["tasks"].values()
    ours = [statistics.median(run["seconds"] for run in own["ours"]) for own in records]
    ratio = min(
        (peer["seconds"] - peer["passed"] * peer["seconds_between_checks"]) / seconds
        for own, seconds in zip(records, ours, strict=True)
        for peer in own["peers"].values()
    )
    times = listed(f"{seconds:.0f} s" for seconds in ours)
    return f"{times}; Stable-Baselines3 and SBX need at least {ratio:.0f} times as long"


def simulator() -> str:
    stock, exact, fast = mean_speeds(list(read("physics")["tasks"].values()))
    return f"{exact / stock:.1f} times stock when exact, and {fast / stock:.1f} with fast physics"


def main() -> None:
    sequences = [r for r in read("continual")["runs"] if r["method"] == "rehearsal"]
    rows = {
        "MT50 from scratch with PPO, by seed": trained("ppo-MT50"),
        "MT10 from scratch with PPO, by seed": trained("ppo-MT10"),
        f"Time to 90% on {listed(read('race')['tasks'])}": race(),
        "MT50 taught by the scripted experts with DAgger, by seed": trained("dagger-MT50"),
        "Continual World's ten tasks in sequence, on their v3 forms, by seed": listed(
            percent(run["score"]) for run in sequences if "sequence" in run
        ),
        "`zoo:mt50`, taught, on goals it never saw": percent(read("zoo-mt50")["scores"][0]),
        "`zoo:mt10-camera`, taught, from stock frames on goals it never saw": percent(
            read("seeing")
        ),
        "Simulator speed on one thread, over the 50 tasks": simulator(),
    }
    fill(PAGE.parents[1] / "README.md", {"headlines": table(("Measure", "Figure"), rows.items())})


if __name__ == "__main__":
    main()
