"""Time SAC at the ``garage`` settings beside Stable-Baselines3 and SBX.

The contestants take turns of 500 steps and 500 updates, once learning has started and compiled.
The peers step the stock simulator, as their users do.
"""

import time
from collections.abc import Callable

import gymnasium
import metaworld  # noqa: F401 (registers its environments)
import sbx
import stable_baselines3
from records import provenance, save

import handiwork
from handiwork.learn.collector import Collector, one_blas_thread
from handiwork.run import config_files
from handiwork.sim.suites import find_suite

TURNS = 10
SUITE = find_suite("basketball-v3")
RUN, CONFIG = config_files.build("sac", config_files.read_preset("garage", "sac"), SUITE)
CONFIG = CONFIG.resolved(SUITE)


def ours() -> Callable[[], object]:
    collector = Collector(handiwork.make(SUITE, num_goals=RUN.num_goals))
    learner = CONFIG.learner(collector, 0, None)

    def turn() -> None:
        with one_blas_thread():  # as the training loop does
            learner.iterate(0.0)

    while collector.env_steps < CONFIG.learning_starts:
        turn()
    return turn


def peer(kind: type) -> Callable[[], object]:
    model = kind(
        "MlpPolicy",
        gymnasium.make("Meta-World/MT1", env_name=SUITE.name, seed=0, disable_env_checker=True),
        learning_rate=CONFIG.learning_rate,
        buffer_size=CONFIG.buffer_size,
        learning_starts=CONFIG.learning_starts,
        batch_size=CONFIG.batch_size,
        tau=CONFIG.tau,
        gamma=CONFIG.gamma,
        train_freq=CONFIG.round_steps,
        gradient_steps=CONFIG.round_updates,
        policy_kwargs={"net_arch": list(CONFIG.hidden_sizes)},
        seed=0,
    )
    model.learn(CONFIG.learning_starts)
    return lambda: model.learn(CONFIG.round_steps, reset_num_timesteps=False)


def main() -> None:
    record = provenance("stable-baselines3", "sbx-rl", "torch")
    turns = {
        "handiwork": ours(),
        "SBX": peer(sbx.SAC),
        "Stable-Baselines3": peer(stable_baselines3.SAC),
    }
    seconds: dict[str, list[float]] = {name: [] for name in turns}
    for _ in range(2 + TURNS):
        for name, turn in turns.items():
            started = time.perf_counter()
            turn()
            seconds[name].append(round(time.perf_counter() - started, 3))
    timed = {name: times[2:] for name, times in seconds.items()}
    speeds = {name: round(TURNS * CONFIG.round_steps / sum(t), 1) for name, t in timed.items()}
    save("garage-speed", record | {"steps_per_second": speeds, "seconds_by_turn": timed})
    print(speeds)


if __name__ == "__main__":
    main()
