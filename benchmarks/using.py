"""Time what users do with the zoo: score it, film it, load it and act. Caches are warm."""

import json
import statistics
import subprocess
import sys
import tempfile
import time

from records import HANDIWORK, provenance, save, stock_speed

ACT = """
import json, time
started = time.perf_counter()
import handiwork, numpy as np
policy, obs = handiwork.load("zoo:mt50"), np.full(39, 0.2)
policy.act(obs, task="push-v3")
times = [time.perf_counter()]
for _ in range(10_000):
    policy.act(obs, task="push-v3")
    times.append(time.perf_counter())
print(json.dumps([times[0] - started, np.median(np.diff(times))]))
"""


def timed(line: str, folder: str) -> tuple[float, str]:
    started = time.perf_counter()
    output = subprocess.check_output([*HANDIWORK, *line.split()], cwd=folder, text=True)
    return round(time.perf_counter() - started, 1), output


def main() -> None:
    record = provenance() | {"stock_steps_per_second": stock_speed()}
    native, film = "eval --task MT50 --sim native --json", "video --task pick-place --out a.gif"
    with tempfile.TemporaryDirectory() as folder:
        for warming in (native, film):
            timed(warming, folder)
        lines = (native, "eval --task MT50 --json", film)
        lines += (f"{film} --model-path random", "video --task MT50 --out a.gif")
        runs = {f"handiwork {line}": timed(line, folder) for line in lines}
    ours, stock = (json.loads(runs[f"handiwork {line}"][1])["tasks"] for line in lines[:2])
    differing = [t for t in stock if ours[t]["success_rate"] != stock[t]["success_rate"]]
    acts = [json.loads(subprocess.check_output([sys.executable, "-c", ACT])) for _ in range(3)]
    first, later = map(statistics.median, zip(*acts, strict=True))
    figures = {
        "seconds": {line: seconds for line, (seconds, _) in runs.items()},
        "tasks_scored_differently": differing,
        "seconds_to_first_act": round(first, 2),
        "microseconds_per_act": round(later * 1e6),
    }
    save("using", record | figures)
    print(figures)


if __name__ == "__main__":
    main()
