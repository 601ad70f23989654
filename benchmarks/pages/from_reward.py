"""The tables of policies that learned from reward."""

import statistics
from typing import Any

from ablation import VARIANTS

from pages.cells import by_seed, percent, rates, read, runs_of, scaled_seconds, table, with_interval


def training(algorithm: str) -> str:
    rows = [
        (
            task,
            run["seed"],
            f"{run['env_steps']:,}",
            f"{run['seconds']:.0f} s",
            percent(run["training_goals"]),
            percent(run["unseen_goals"]),
            f"{run['stock_steps_per_second']:,}",
            f"{scaled_seconds(run):.0f} s",
        )
        for task, run in runs_of(algorithm)
    ]
    header = ("Tasks", "Seed", "Steps", "Time", "Training goals", "Unseen goals", "Stock steps/s")
    return table((*header, "Scaled time"), rows)


def mt50() -> str:
    runs = read("ppo-MT50")["runs"]
    trained, unseen = ([run[goals] for run in runs] for goals in ("training_goals", "unseen_goals"))
    tasks = sorted(trained[0]["tasks"], key=lambda task: sum(s["tasks"][task] for s in trained))
    rows = [(task, by_seed(trained, task), by_seed(unseen, task)) for task in tasks[:10]]
    return table(("Task", "Training goals", "Unseen goals"), rows)


def ablation() -> str:
    rows, tasks = [], []
    names = {flags: name for name, flags in VARIANTS.items()}
    for variant in read("ablation")["variants"].values():
        name = names[variant["flags"]]
        scores = [run["training_goals"] for run in variant["runs"]]
        tasks, flags = list(scores[0]["tasks"]), variant["flags"] and f"`{variant['flags']}`"
        mean = statistics.mean(score["success_rate"] for score in scores)
        rows.append((name, flags, *(by_seed(scores, task) for task in tasks), f"{mean:.1%}"))
    return table(("Variant", "Flags", *tasks, "Mean"), rows)


def our_median(record: Any) -> float:
    return statistics.median(run["seconds"] for run in record["ours"])


def slower(peer: Any, record: Any) -> tuple[float, float]:
    """How many times our median a peer took, from and to: it may have passed between checks."""
    earliest = peer["seconds"] - peer["passed"] * peer["seconds_between_checks"]
    return earliest / our_median(record), peer["seconds"] / our_median(record)


def race() -> str:
    rows = []
    for task, record in read("race")["tasks"].items():
        times, steps = ([run[key] for run in record["ours"]] for key in ("seconds", "env_steps"))
        shown = " / ".join(map(str, times)) + " s", " / ".join(f"{count:,}" for count in steps)
        rows.append((task, "handiwork PPO", *shown, ""))
        for name, peer in record["peers"].items():
            took, (low, high) = f"{peer['seconds']:.0f} s", slower(peer, record)
            if not peer["passed"]:
                took = f"stopped at {took}, with {peer['success_rate']:.0%}"
            ratio = f"{low:.0f} to {high:.0f}" if peer["passed"] else f"over {high:.0f}"
            rows.append((task, name, took, f"{peer['env_steps']:,}", ratio))
    return table(("Task", "Learner", "Time to 90%", "Steps", "÷ our median"), rows)


def mt10() -> str:
    columns = {
        f"{algorithm.upper()}, {goals} goals": [run[f"{goals}_goals"] for run in runs]
        for algorithm in ("sac", "ppo")
        for runs in [read(f"{algorithm}-MT10")["runs"]]
        for goals in ("training", "unseen")
    }
    rows = [
        [task, *(by_seed(scores, task) for scores in columns.values())]
        for task in next(iter(columns.values()))[0]["tasks"]
    ]
    return table(("Task", *columns), rows)


def robustness() -> str:
    rows = [
        (
            "with" if run["varied"] else "without",
            run["seed"],
            with_interval(run["scored_with"], 50),
            with_interval(run["scored_without"], 50),
        )
        for run in read("robustness")["runs"]
    ]
    return table(("Trained", "Seed", "Scored with", "Scored without"), rows)


def outside() -> str:
    record = read("outside-learner")
    returns = (f"{record['mean_return'][when]:.0f}" for when in ("before", "after"))
    row = (f"`{record['env']}`", f"{record['env_steps']:,}", *returns)
    return table(("Environment", "Steps", "Return before", "Return after"), [row])


def discount() -> str:
    pairs: dict[tuple[Any, ...], list[str]] = {}
    for run in read("discount")["runs"]:
        key = run["task"], run["algorithm"], run["seed"]
        pairs.setdefault(key, []).append(f"{run['return']:,.0f}")
    rows = [(*key, *returns) for key, returns in sorted(pairs.items())]
    return table(("Task", "Algorithm", "Seed", "Meta-World's discount", "0.99"), rows)


def examples() -> str:
    runs = sorted(read("examples")["runs"], key=lambda run: (run["task"], run["algorithm"]))
    rows = [
        (
            *(run[key] for key in ("task", "algorithm", "seed")),
            percent(run),
            "" if run["unseen"] is None else f"{run['unseen']:.1%}",
            f"{run['mean_return']:.0f}" * (run["sim"] == "gymnasium"),
        )
        for run in runs
    ]
    return table(("Task", "Learner", "Seed", "Success", "Unseen goals", "Return"), rows)


def offline() -> str:
    runs, rows = read("offline")["runs"], []
    tasks = list(dict.fromkeys(run["task"] for run in runs))
    for method in dict.fromkeys(run["method"] for run in runs):
        own = [run for run in runs if run["method"] == method]
        each = ([run for run in own if run["task"] == task] for task in tasks)
        cells = (f"{rates(one, 'score')} ({rates(one, 'unseen')})" for one in each)
        rows.append((method, *cells, f"{max(run['seconds'] for run in own):.0f} s"))
    return table(("Method", *tasks, "Longest run"), rows)


def rlpd() -> str:
    rows = [
        (
            *(run["task"], f"`{run['method']}`", run["seed"], f"{run['steps']:,}"),
            *(f"{run['score']:.0%}", f"{run['unseen']:.0%}", f"{run['seconds']:.0f} s"),
        )
        for run in sorted(read("rlpd")["runs"], key=lambda run: (run["task"], run["method"]))
    ]
    return table(
        ("Task", "Method", "Seed", "Steps", "Training goals", "Unseen goals", "Time"), rows
    )


def delay() -> str:
    record = read("delay")
    named = {"`zoo:mt50`": record["before"]}
    named |= {f"Fine-tuned, seed {run['seed']}": run for run in record["runs"]}
    rows = [(name, f"{own['none']:.0%}", f"{own['six']:.0%}") for name, own in named.items()]
    return table(("Policy", "No delay", "A delay of 6"), rows)


def everyday() -> str:
    returns = " / ".join(f"{run['mean_return']:.0f}" for run in read("cartpole")["runs"])
    logged, page = read("logging"), read("report")
    stages, metrics = (logged["spent"][name] / logged["seconds"] for name in ("stages", "metrics"))
    rows = [
        ("PPO's return on CartPole-v1 after 200,000 steps, by seed", returns),
        ("Part of an MT10 run that goes to following stages", f"{stages:.1%}"),
        ("Part that goes to computing and writing all metrics", f"{metrics:.1%}"),
        ("A page about 100 runs of MT50, without clips", f"{page['seconds']:.0f} s"),
    ]
    return table(("Measure", "Figure"), rows)


def panda() -> str:
    record = read("arms-panda")
    worst = sorted(record["experts"]["tasks"].items(), key=lambda pair: pair[1])
    low = ", ".join(f"{task} {rate:.0%}" for task, rate in worst if rate < 0.7)
    rows = [
        ("The scripted experts on MT50, with the Panda", percent(record["experts"])),
        ("Their tasks under 70%", low),
    ]
    for name, run in read("arms-taught")["stages"].items():
        scores = f"{percent(run['training_goals'])}, and {percent(run['unseen_goals'])} unseen"
        rows.append((f"Taught by them with {name}, seed {run['seed']}", scores))
    for name, title in ("panda", "The Panda's"), ("pose", "Pose control's"):
        speeds = record["steps_per_second"].values()
        ratios = " / ".join(f"{own[name] / own['sawyer']:.0%}" for own in speeds)
        rows.append((f"{title} speed against the default's, on exact / fast physics", ratios))
    return table(("Measure", "Figure"), rows)


def arms() -> str:
    runs = sorted(read("arms-training")["runs"], key=lambda run: (run["task"], run["seed"]))
    rows = [
        (
            *(f"`{run['task']}`", run["seed"], f"{run['env_steps']:,}", f"{run['seconds']:.0f} s"),
            *(percent(run["training_goals"]), percent(run["unseen_goals"])),
        )
        for run in runs
    ]
    return table(("Tasks", "Seed", "Steps", "Time", "Training goals", "Unseen goals"), rows)


def continual() -> str:
    runs = [run for run in read("continual")["runs"] if "sequence" in run]
    rows = [
        (
            *(f"`{run['method']}`", run["seed"], f"{run['env_steps']:,}"),
            *(f"{run['average_success']:.1%}", percent(run["unseen"]), f"{run['forgetting']:.1%}"),
            f"{run['forward_transfer']:.2f}",
            f"{run['training_seconds'] / 60:.1f} / {run['seconds'] / 60:.1f}",
        )
        for run in sorted(runs, key=lambda run: (run["method"], run["seed"]))
    ]
    header = "Method", "Seed", "Steps", "Average success", "Unseen goals", "Forgetting"
    return table((*header, "Forward transfer", "Minutes: the sequence / in all"), rows)


def one_more_task() -> str:
    rows = [
        (run["seed"], *(percent(run[name]) for name in ("score", "before", "after")))
        for run in read("continual")["runs"]
        if "before" in run
    ]
    return table(("Seed", "hammer", "MT10 before", "MT10 after"), rows)
