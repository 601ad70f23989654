"""Score zoo:mt50 on MT50 as a built-in policy, and through a user's function, in turn.

Both play the same episodes, by the official protocol on the native simulator. So the difference
in time is what calling a function costs.
"""

import argparse
import statistics
import time

from records import provenance, save, stock_speed

import handiwork


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=50)
    parser.add_argument("--rounds", type=int, default=3)
    flags = parser.parse_args()
    record = provenance() | {"stock_steps_per_second": stock_speed()}
    zoo = handiwork.load("zoo:mt50")
    policies = {"built_in": zoo, "function": lambda batch: zoo.act(batch["state"], batch["task"])}
    handiwork.evaluate(zoo, "MT50", sim="native", episodes=flags.episodes, max_steps=1)  # warms up
    seconds: dict[str, list[float]] = {name: [] for name in policies}
    scores = {}
    for number in range(flags.rounds):
        for name in sorted(policies, reverse=bool(number % 2)):
            started = time.perf_counter()
            score = handiwork.evaluate(
                policies[name], "MT50", sim="native", episodes=flags.episodes
            )
            seconds[name].append(round(time.perf_counter() - started, 2))
            scores[name] = score["success_rate"]
    built_in, function = map(statistics.median, seconds.values())
    figures = {"episodes": flags.episodes, "seconds": seconds, "success_rates": scores}
    figures["slower_by"] = round(function / built_in - 1, 3)
    save("functions", record | figures)
    print(figures)


if __name__ == "__main__":
    main()
