"""Rebuild the tables of the docs from the records; ``--check`` only compares."""

import json
import re
import statistics
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ablation import VARIANTS

from handiwork.evaluation.intervals import binomial_interval
from handiwork.evaluation.scores import percentages
from handiwork.sim.metaworld.steppers import useful_threads

RESULTS = Path(__file__).resolve().parent / "results"
PAGE = RESULTS.parent.parent / "docs" / "results.md"
USUAL_STOCK_SPEED = 3000  # steps a second, to which times are scaled


def read(name: str) -> Any:
    return json.loads((RESULTS / f"{name}.json").read_text())


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def percent(score: Any) -> str:
    return f"{score['success_rate']:.1%}"


def scaled_seconds(run: Any) -> float:
    return run["seconds"] * run["stock_steps_per_second"] / USUAL_STOCK_SPEED


def mean_speeds(tasks: list[Any]) -> tuple[float, ...]:
    """Steps a second over these tasks: of the stock simulator, and of exact and fast physics."""
    return tuple(
        statistics.harmonic_mean(task["steps_per_second"][kind] for task in tasks)
        for kind in ("stock", "exact", "fast")
    )


def runs_of(algorithm: str) -> list[tuple[str, Any]]:
    records = (read(path.stem) for path in sorted(RESULTS.glob(f"{algorithm}-*.json"), key=str))
    return [
        (record["task"] + (f", `{record['flags']}`" if "flags" in record else ""), run)
        for record in records
        for run in record["runs"]
    ]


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


def by_seed(scores: Iterable[Any], task: str) -> str:
    return " / ".join(f"{100 * score['tasks'][task]:.0f}" for score in scores)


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


def race() -> str:
    rows = []
    for task, record in read("race")["tasks"].items():
        times, steps = ([run[key] for run in record["ours"]] for key in ("seconds", "env_steps"))
        shown = " / ".join(map(str, times)) + " s", " / ".join(f"{count:,}" for count in steps)
        rows.append((task, "handiwork PPO", *shown, ""))
        for name, peer in record["peers"].items():
            took, ratio = f"{peer['seconds']:.0f} s", peer["seconds"] / statistics.median(times)
            if not peer["passed"]:
                took = f"stopped at {took}, with {peer['success_rate']:.0%}"
            last = (peer["seconds"] - peer["seconds_between_checks"]) / statistics.median(times)
            slower = f"{last:.0f} to {ratio:.0f}" if peer["passed"] else f"over {ratio:.0f}"
            rows.append((task, name, took, f"{peer['env_steps']:,}", slower))
    return table(("Task", "Learner", "Time to 90%", "Steps", "÷ our median"), rows)


def branching() -> str:
    record = read("branching")
    snapshots, speeds = record["snapshots"], record["rollout_steps_per_second"]
    step, restore = (snapshots["microseconds"][name] for name in ("step", "restore"))
    rows = [
        ("The largest snapshot's file, of 50 tasks", f"{snapshots['largest_file_bytes']:,} bytes"),
        ("A pickled pool, per environment", f"{snapshots['pickled_bytes_per_env']:,} bytes"),
        ("Restoring one environment", f"{restore:.0f} µs, or {restore / step:.2f} of a step"),
    ]
    rows += [
        (
            f"Rollouts on {name}",
            f"{speed:,} steps/s, {speed / speeds['bare physics']:.0%} of bare physics on one",
        )
        for name, speed in speeds.items()
        if name != "bare physics"
    ]
    for task, planned in record["planner"].items():
        steps = list(filter(None, planned["steps_by_goal"]))
        solved = f"{len(steps)} of {len(planned['steps_by_goal'])} goals"
        each = f"{statistics.median(steps):.0f} steps and {planned['seconds_per_episode']} s each"
        rows.append((f"The planner on {task}", f"{solved}, in about {each}"))
    return table(("Measure", "Figure"), rows)


def with_interval(score: Any, goals: int) -> str:
    low, high = binomial_interval(score["success_rate"], goals)
    return f"{percent(score)} ({low:.0%} to {high:.0%})"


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


def cameras() -> str:
    speeds = read("cameras")["frames_per_second"]
    rows = [(n, f"{s:,}", f"{s / speeds['stock render()']:.0f}") for n, s in speeds.items()]
    return table(("Renderer", "Frames/s", "÷ stock"), rows)


def seeing() -> str:
    record, stock = read("zoo-mt10-camera"), read("seeing")
    fast, (run,) = record["scores"][1], record["runs"]
    rows = [(t, f"{rate:.0%}", f"{fast['tasks'][t]:.0%}") for t, rate in stock["tasks"].items()]
    mean = with_interval(stock, stock["episodes_per_task"] * len(stock["tasks"]))
    rows.append((f"All, after {run['seconds'] / 60:.0f} minutes of training", mean, percent(fast)))
    return table(("Task", "Over V2, stock frames, 10 goals", "Fast frames, 50 goals"), rows)


def loop() -> str:
    parts = "simulator", "update", "python"
    rows = [
        (task, cores, *(each[p] for p in parts), f"{1e6 / sum(each[p] for p in parts):,.0f}")
        for task, by_cores in read("loop-speed")["microseconds"].items()
        for cores, each in by_cores.items()
    ]
    return table(("Tasks", "Cores", "Simulator", "Update", "The rest", "Steps/s"), rows)


def cores() -> str:
    record, counts = read("loop-speed"), (2, 4, 8, 16, 64)

    def speed(one: Any, two: Any, count: int) -> str:
        threads = min(count, useful_threads(one["envs"], fast=True))
        waking = record["waking_microseconds"] * (threads - 1) / one["envs"]
        microseconds = one["simulator"] / threads + waking + two["update"] + two["python"]
        return f"{round(1e6 / microseconds, -2):,.0f}"

    rows = [
        (task, *(speed(each["1"], each["2"], count) for count in counts))
        for task, each in record["microseconds"].items()
    ]
    return table(("Modelled steps/s", *(f"{count} cores" for count in counts)), rows)


def physics() -> str:
    tasks = read("physics")["tasks"]

    def row(name: str, substeps: object, these: list[Any]) -> tuple[object, ...]:
        stock, exact, fast = mean_speeds(these)
        rates = (
            " / ".join(
                f"{100 * statistics.mean(task['success'][model][kind] for task in these):.3g}"
                for kind in ("exact", "fast")
            )
            for model in these[0]["success"]
        )
        return name, substeps, f"{fast:,.0f}", f"{exact / stock:.1f}", f"{fast / stock:.1f}", *rates

    rows = [row("All 50", "", list(tasks.values()))]
    rows += [
        row(name, task["substeps"], [task])
        for name, task in tasks.items()
        if any(abs(rates["exact"] - rates["fast"]) > 0.03 for rates in task["success"].values())
    ]
    speeds = "Fast, steps/s", "Exact ÷ stock", "Fast ÷ stock"
    return table(("Task", "Substeps", *speeds, "Expert", "`zoo:mt50`"), rows)


def sweep() -> str:
    seconds = read("clusters")["sweep"]["seconds_by_workers"]
    rows = [
        (count, f"{s['whole']} s", f"{seconds['1']['whole'] / s['whole']:.2f}", f"{s['run']} s")
        for count, s in seconds.items()
    ]
    return table(("Workers", "Time", "Speed-up", "A run, without its start"), rows)


def rounds() -> str:
    names = ("rollout_here", "rollout_on_workers", "update")
    rows = [
        (task, f"{r['env_steps']:,}", *(f"{r[n]:,} ms" for n in names), f"{r['megabytes']} MB")
        for task, r in read("clusters")["round_milliseconds"].items()
    ]
    header = ("Tasks", "Steps", "Rollout, two threads", "Rollout, two workers", "Update", "Traffic")
    return table(header, rows)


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


def zoo() -> str:
    rows = []
    for name, file in (
        ("`zoo:mt10`", "zoo-mt10"),
        ("`zoo:mt10-camera`, with fast frames", "zoo-mt10-camera"),
        ("`zoo:mt50`", "zoo-mt50"),
        ("`zoo:mt50-scratch`", "zoo-mt50-scratch"),
        ("`expert`", "experts"),
    ):
        for score in read(file)["scores"]:
            worst = min(score["tasks"], key=score["tasks"].get)
            lowest = f"{worst}, {score['tasks'][worst]:.0%}" if score["tasks"][worst] < 1 else ""
            goals = f"{score['goal_seed']}" + " (trained on)" * score.get("goals_trained_on", False)
            rows.append((name, len(score["tasks"]), goals, percent(score), lowest))
    return table(("Policy", "Tasks", "Goal seed", "Success", "Worst task"), rows)


def beside_experts() -> str:
    def mean(file: str, task: str) -> float:
        return statistics.mean(score["tasks"][task] for score in read(file)["scores"])

    rates = {
        task: (mean("experts", task), mean("zoo-mt50", task))
        for task in read("experts")["scores"][0]["tasks"]
    }
    rows = [
        (task, *(f"{rate:.0%}" for rate in pair))
        for task, pair in sorted(rates.items(), key=lambda item: item[1])
        if min(pair) < 0.985
    ]
    return table(("Task", "Scripted expert", "`zoo:mt50`"), rows)


def teaching() -> str:
    record = read("teaching")
    rows = [
        (
            name,
            *(f"{rate:.0%}" for rate in stage["unseen_goals"]["tasks"].values()),
            percent(stage["unseen_goals"]),
        )
        for name, stage in record["stages"].items()
    ]
    return table(("Policy", *record["task"].split(","), "Mean"), rows)


def walkers() -> str:
    rows = [
        (f"`zoo:{name}`", *("{mean_return:,.0f} ± {std_return:,.0f}".format(**s) for s in scores))
        for name in ("hopper", "walker2d")
        for scores in [read(f"zoo-{name}")["scores"]]
    ]
    return table(("Policy", "Return ± standard deviation", "With 1% random actions"), rows)


def inverse(*tasks: str) -> str:
    rows = []
    for task in tasks:
        record = read(f"inverse-{task}")
        expert = record["demonstrations"].get("expert")
        measure = "success_rate" if expert is None or expert["success_rate"] else "mean_return"
        form = "{:.0%}" if measure == "success_rate" else "{:,.0f}"
        if expert:
            rows.append((task, "the expert", "", form.format(expert[measure]), "", ""))
        for method in ("hype", "td3+bc", "mm", "hyper", "hype at half", "bc"):
            if not (runs := [run for run in record["runs"] if run["method"] == method]):
                continue
            scores = [run["score"][measure] for run in runs]
            mean = statistics.mean(scores) / (expert[measure] if measure == "mean_return" else 1)
            steps = "0" if method == "bc" else f"{round(runs[0]['env_steps'], -3):,}"
            minutes = f"{max(run['seconds'] for run in runs) / 60:.1f}"
            shown = " / ".join(map(form.format, scores))
            rows.append((task, method, steps, shown, f"{mean:.0%}", minutes))
    return table(("Task", "Method", "Real steps", "By seed", "Mean", "Longest, minutes"), rows)


def inverse_costs() -> str:
    rows = [
        (f"`{name}`", f"{each['env_steps']:,}", each["hours"])
        for name, each in read("inverse-costs")["presets"].items()
    ]
    return table(("Preset", "Steps", "Hours on one core, at least"), rows)


def skills() -> str:
    record, studies = read("skills"), {}
    rows = [
        (f"{scene}, scripts in the reference order", "", percent(score), "")
        for scene, score in record["scripts"].items()
    ]
    for run in record["runs"]:
        studies.setdefault(run["study"], []).append(run["stages"])
    for study, runs in studies.items():
        if len(stages := runs[0]) > 1:
            rows.append((f"{study}: the clones in the reference order", *_staged([stages[:1]])))
        rows.append((study, *_staged(runs)))
    return table(("Policy", "Steps", "Success by seed", "Minutes"), rows)


def _staged(runs: list[Any]) -> tuple[str, str, str]:
    return (
        f"{round(sum(stage['env_steps'] for stage in runs[0]), -3):,}",
        " / ".join(percent(stages[-1]["score"]) for stages in runs),
        " / ".join(f"{sum(s['seconds'] for s in stages) / 60:.1f}" for stages in runs),
    )


def meta() -> str:
    studies: dict[str, list[Any]] = {}
    for run in read("meta")["runs"]:
        studies.setdefault(run["study"], []).append(run)
    rows = [
        (
            *study.split(),
            f"{round(runs[0]['env_steps'], -3):,}",
            *(
                " / ".join(percent(run[side]) for run in runs if side in run)
                for side in ("training", "held_out")
            ),
            " / ".join(f"{run['seconds'] / 60:.1f}" for run in runs),
        )
        for study, runs in studies.items()
    ]
    header = "Suite", "Method", "Steps", "Training tasks", "Held out", "Minutes"
    return table(header, rows)


def adapting() -> str:
    counts = 0, 1, 2, 5, 10
    rows = [
        (
            run["study"],
            *(
                f"{curve['success_rate'][n]:.0%}, {curve['mean_length'][n]:.0f} steps"
                for n in counts
            ),
        )
        for run in read("meta")["runs"]
        if (curve := run.get("curve"))
    ]
    return table(("After this many episodes", *counts), rows)


def ml10() -> str:
    runs = [run for run in read("meta")["runs"] if run["study"].startswith("ML10")]
    rows = [
        (task + note, *(f"{100 * run[side]['tasks'][task]['success_rate']:.0f}" for run in runs))
        for side, note in (("training", ""), ("held_out", ", held out"))
        for task in runs[0][side]["tasks"]
    ]
    return table(
        ("Task", *(f"{run['study'].split()[1]}, seed {run['seed']}" for run in runs)), rows
    )


def using() -> str:
    record = read("using")
    rows = [(f"`{line}`", f"{seconds} s") for line, seconds in record["seconds"].items()]
    rows += [
        ("Tasks whose native and stock scores differ", len(record["tasks_scored_differently"])),
        ("`import handiwork`, `load` and the first `act`", f"{record['seconds_to_first_act']} s"),
        ("A later `act`, median", f"{record['microseconds_per_act']} µs"),
    ]
    return table(("Measure", "Figure"), rows)


def functions() -> str:
    record = read("functions")
    names = {"built_in": "As a built-in policy", "function": "Through a function"}
    rows = [
        (
            label,
            f"{statistics.median(record['seconds'][name]):.1f} s",
            f"{record['success_rates'][name]:.1%}",
            f"{record['slower_by']:+.1%}" * (name == "function"),
        )
        for name, label in names.items()
    ]
    scored = f"`zoo:mt50` on MT50, {record['episodes']} episodes a task"
    return table((scored, "Median time", "Success", "Time against built-in"), rows)


def serving() -> str:
    record = read("serving")
    rows = [
        (
            f"Median `act` round trip, {version}",
            f"{each['ours']} µs, {each['ours'] / each['idle']:.2f} times the idle server's",
        )
        for version, each in record["round_trip_microseconds"].items()
    ]
    crowd, sizes = record["crowd"], record["crowd"]["server_megabytes_by_stage"]
    rows += [
        ("First `act` after the ready line", f"{max(record['first_call_milliseconds'])} ms"),
        (
            f"{crowd['clients']} clients, {crowd['calls']:,} calls",
            f"{crowd['wrong_replies']} wrong replies; 99% within {crowd['milliseconds']['99%']} ms",
        ),
        ("The server's memory after each fifth of those", f"{', '.join(map(str, sizes))} MB"),
    ]
    return table(("Measure", "Figure"), rows)


def garage() -> str:
    speeds = read("garage-speed")["steps_per_second"]
    rows = [(name, speed, f"{speeds['handiwork'] / speed:.2f}") for name, speed in speeds.items()]
    return table(("SAC", "Steps/s", "Ours ÷ this"), rows)


def overheads() -> str:
    shares = [run["bookkeeping_seconds"] / run["seconds"] for _, run in runs_of("sac")]
    record = read("replay-memory")
    rows = [("Checkpoints and logging, of a run", f"{min(shares):.1%} to {max(shares):.1%}")]
    rows += [
        (f"Memory after {int(steps):,} steps", f"{peak - record['megabytes_with_1000']} MB")
        for steps, peak in record["megabytes_by_step"].items()
        if int(steps) % 500_000 == 0
    ]
    return table(("Measure", "Figure"), rows)


def outside() -> str:
    record = read("outside-learner")
    returns = (f"{record['mean_return'][when]:.0f}" for when in ("before", "after"))
    row = (f"`{record['env']}`", f"{record['env_steps']:,}", *returns)
    return table(("Environment", "Steps", "Return before", "Return after"), [row])


def simulator() -> str:
    speeds = read("simulator")["steps_per_second"]
    bases = ("stock", "bare physics", "native, 1 thread", "EnvPool, 2 threads")
    rows = [
        (name, f"{speed:,}", *(f"{speed / speeds[base]:.2f}" for base in bases))
        for name, speed in speeds.items()
    ]
    return table(("Simulator", "Steps/s", *(f"÷ {base}" for base in bases)), rows)


def startup() -> str:
    times = read("startup")["seconds"]
    rows = [(task, f"{each['empty']} s", f"{each['warm']} s") for task, each in times.items()]
    return table(("Tasks", "Empty cache", "Warm cache"), rows)


def memory() -> str:
    sizes = read("startup")["mt50_megabytes"]
    return table(("MT50 pool", "Peak memory"), [(name, f"{mb:,} MB") for name, mb in sizes.items()])


def growth() -> str:
    units = ("size", ""), ("seconds", " s"), ("megabytes", " MB")
    rows = [
        (name, *(" → ".join(f"{s[key]:,}" for s in job["sizes"]) + unit for key, unit in units))
        for name, job in read("growth")["jobs"].items()
    ]
    return table(("Job", "Size", "Processor time", "Peak memory"), rows)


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


def lerobot_agreement() -> str:
    record, rows = read("lerobot-agreement"), []
    for name, count in record["compared"].items():
        found = record["differences"][name]
        equal = count - sum(each["count"] for each in found.values())
        tasks = ", ".join(f"{task} ({each['most']:.2g})" for task, each in found.items())
        rows.append((name.capitalize(), f"{equal:,} of {count:,}", tasks))
    return table(("Compared", "Exactly equal", "Tasks that differ, with the largest gap"), rows)


def lerobot_speed() -> str:
    rows = []
    for job in filter(lambda job: (RESULTS / f"lerobot-{job}.json").exists(), ("eval", "demos")):
        record = read(f"lerobot-{job}")
        ours, theirs = record["ours"]["seconds"], record["theirs"]["seconds"]
        peaks = record.get(
            "megabytes_by_episodes", {record["episodes"]: record["ours"]["megabytes"]}
        )
        memory = ", ".join(f"{size:,} MB at {count} episodes" for count, size in peaks.items())
        size = f"{record['tasks']}, {record['episodes']}"
        rows.append((f"`{job}`", size, f"{ours} s", f"{theirs} s", f"{theirs / ours:.1f}", memory))
    header = ("Job", "Tasks, and episodes of each", "Ours", "LeRobot", "Ratio", "Our peak memory")
    return table(header, rows)


def protocols() -> str:
    rows: dict[str, dict[str, str]] = {}
    for score in read("protocols")["scores"]:
        cell = "{} ({})".format(
            *percentages(score["tiers"]["mean"], score["tier_intervals"]["mean"])
        )
        name = re.sub(r"^[^,]+", r"`\g<0>`", score["model"])
        rows.setdefault(name, {})[f"`{score['protocol']}`"] = cell
    header = ("Policy", *next(iter(rows.values())))
    return table(header, [(name, *row.values()) for name, row in rows.items()])


def rates(runs: Iterable[Any], key: str) -> str:
    return " / ".join(f"{100 * run[key]:.0f}" for run in runs)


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


def main() -> None:
    algorithms = "sac", "ppo", "td3", "trpo", "dagger"
    tables = {algorithm: training(algorithm) for algorithm in algorithms}
    builders = mt10, zoo, beside_experts, teaching, using, serving, garage, overheads, outside
    builders += mt50, loop, cores, physics, functions, sweep, rounds, race, ablation
    builders += branching, robustness, cameras, seeing, walkers, inverse_costs
    builders += lerobot_agreement, lerobot_speed, offline, rlpd, delay, everyday
    builders += panda, arms, continual, one_more_task
    builders += discount, examples, skills, meta, adapting, ml10, growth
    tables["inverse_walking"] = inverse("Hopper-v5", "Walker2d-v5", "Ant-v5")
    tables["inverse_reaching"] = inverse(
        "assembly-v3", "basketball-v3", "pick-place-v3", "AntMaze_UMaze-v4"
    )
    tables |= {build.__name__: build() for build in (*builders, simulator, startup, memory)}
    fill(PAGE, tables | {"protocols": protocols()})
    fill(PAGE.with_name("own-policy.md"), {"protocols": protocols()})


def fill(page: Path, tables: dict[str, str]) -> None:
    text = rebuilt = page.read_text(encoding="utf-8")
    for name, content in tables.items():
        marker = f"<!-- {name} -->\n"
        rebuilt, found = re.subn(rf"{marker}(\|.*\n)*", marker + content, rebuilt)
        if found != 1:
            sys.exit(f"{page.name} needs one {marker}")
    if "--check" not in sys.argv:
        page.write_text(rebuilt, encoding="utf-8")
    elif rebuilt != text:
        sys.exit(f"{page.name} is out of date; run {sys.argv[0]}")


if __name__ == "__main__":
    main()
