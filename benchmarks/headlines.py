"""Rebuild the README's figures from the records; ``--check`` only compares."""

from collections.abc import Iterable

from pages.cells import PAGE, fill, mean_speeds, percent, read, scaled_seconds, table
from pages.from_pixels import mean_of_tiers
from pages.from_reward import our_median, slower
from pages.published import official_runs, single_means


def listed(values: Iterable[str]) -> str:
    *first, last = values
    return f"{', '.join(first)} and {last}" if first else last


def trained(name: str) -> str:
    runs = read(name)["runs"]
    scaled = map(scaled_seconds, runs)
    scores = listed(percent(run["training_goals"]) for run in runs)
    return f"{scores}, in {minutes(scaled)} scaled ({minutes(r['seconds'] for r in runs)} as run)"


def published(study: str, record: str) -> str:
    runs = official_runs(study)
    scores = listed(percent(run["training_goals"]) for run in runs)
    steps = max(run["env_steps"] for run in runs) / 1e6
    return f"{scores} at {steps:.2g}M steps; the published record is {record}"


def minutes(seconds: Iterable[float]) -> str:
    low, *_, high = sorted(own / 60 for own in seconds)
    return f"{low:.2g} to {high:.2g} minutes"


def race() -> str:
    records = read("race")["tasks"].values()
    ratio = min(slower(peer, own)[0] for own in records for peer in own["peers"].values())
    times = listed(f"{our_median(own):.0f} s" for own in records)
    return f"{times}; Stable-Baselines3 and SBX need at least {ratio:.0f} times as long"


def tiers(study: str) -> str:
    return mean_of_tiers(read(f"vision-{study}")["stock"])


def simulator() -> str:
    stock, exact, fast = mean_speeds(list(read("physics")["tasks"].values()))
    return f"{exact / stock:.1f} times stock when exact, and {fast / stock:.1f} with fast physics"


def main() -> None:
    sequences = [r for r in read("continual")["runs"] if r["method"] == "rehearsal"]
    rows = {
        "MT50 by any means, from scratch with PPO, by seed": trained("ppo-MT50"),
        "MT10 by any means, from scratch with PPO, by seed": trained("ppo-MT10"),
        "MT10 under the published rules, with SAC, by seed": published("MT10", "97.2% at 20M"),
        "MT50 under the published rules, with SAC, by seed": published("MT50", "90.9% at 100M"),
        "One PPO policy for each of the 50 tasks, by any means": f"{single_means()[0]:.1%}",
        f"Time to 90% on {listed(read('race')['tasks'])}": race(),
        "MT50 taught by the scripted experts with DAgger, by seed": trained("dagger-MT50"),
        "Continual World's ten tasks in sequence, on their v3 forms, by seed": listed(
            percent(run["score"]) for run in sequences if "sequence" in run
        ),
        "`zoo:mt50`, taught, on goals it never saw": percent(read("zoo-mt50")["scores"][0]),
        "MT50 from one camera under `lerobot`, mean of the tiers": (
            f"{tiers('zoo')} for `zoo:mt50-camera`, which is taught from the state; "
            f"{tiers('bc')} from 50 demonstrations a task alone"
        ),
        "Simulator speed on one thread, over the 50 tasks": simulator(),
    }
    fill(PAGE.parents[1] / "README.md", {"headlines": table(("Measure", "Figure"), rows.items())})


if __name__ == "__main__":
    main()
