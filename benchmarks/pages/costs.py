"""The tables of speed, memory and agreement."""

import statistics
from typing import Any

from handiwork.sim.metaworld.steppers import useful_threads
from pages.cells import RESULTS, mean_speeds, read, runs_of, table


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


def cameras() -> str:
    speeds = read("cameras")["frames_per_second"]
    rows = [(n, f"{s:,}", f"{s / speeds['stock render()']:.0f}") for n, s in speeds.items()]
    return table(("Renderer", "Frames/s", "÷ stock"), rows)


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
