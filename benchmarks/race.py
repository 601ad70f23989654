"""Time to 90% on one task: `handiwork train ppo`, and Stable-Baselines3's and SBX's PPO and SAC.

Each contestant has the machine to itself and a fresh process, whose start counts. The clock stands
still while a policy is scored. The peers have their default settings and one stock environment.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path
from typing import Any

import tyro
from records import HANDIWORK, provenance, save, stock_speed

import handiwork
from handiwork.policy.interface import Policy
from handiwork.sim.suites import OFFICIAL_GOAL_SEED

GOAL = 0.9
PATIENCE = 40  # a peer is stopped at this many times our median
CHECKS = 10  # of a peer's policy, within that time
PEERS = {
    "Stable-Baselines3 PPO": "stable_baselines3:PPO",
    "SBX PPO": "sbx:PPO",
    "SBX SAC": "sbx:SAC",
    "Stable-Baselines3 SAC": "stable_baselines3:SAC",
}


def passes(policy: Any, task: str) -> bool:
    """On the stock simulator. The two quick checks before it can only rule a pass out."""

    def rate(**options: Any) -> float:
        return handiwork.evaluate(policy, task, **options)["success_rate"] or 0.0

    return rate(sim="native", episodes=10) >= 0.5 and rate(sim="native") >= GOAL and rate() >= GOAL


def ours(task: str, seed: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as run_dir:
        flags = f"--seed {seed} --checkpoint-every 6000 --keep-last 100 --no-score --no-tensorboard"
        started = time.time()
        command = [*HANDIWORK, "train", "ppo", "--task", task, *flags.split(), "--run-dir", run_dir]
        subprocess.run(command, check=True)
        saved = sorted(Path(run_dir, "checkpoints").glob("[0-9]*"), key=lambda path: int(path.name))
        first = next(folder for folder in saved if passes(folder, task))
        seconds = round(first.stat().st_mtime - started, 1)
    return {"seed": seed, "seconds": seconds, "env_steps": int(first.name)}


class Peer(Policy):
    def __init__(self, model: Any, task: str) -> None:
        self.model, self.tasks, self.hides_goal = model, (task,), False

    def step(self, carry: Any, obs: Any, task_ids: Any) -> Any:
        return carry, self.model.predict(obs, deterministic=True)[0]


def peer(name: str, task: str, limit: float, started: float) -> None:
    """Print how far it got."""
    import gymnasium
    import metaworld  # noqa: F401 (registers its environments)

    module, kind = PEERS[name].split(":")
    env = gymnasium.make(
        "Meta-World/MT1", env_name=task, seed=OFFICIAL_GOAL_SEED, disable_env_checker=True
    )
    model = getattr(import_module(module), kind)("MlpPolicy", env, seed=41)
    policy, checked, seconds, passed = Peer(model, task), 0, 0.0, False

    def going(*_: Any) -> bool:
        nonlocal started, checked, seconds, passed
        if (seconds := time.time() - started) >= limit * (checked + 1) / CHECKS:
            checked, passed = checked + 1, passes(policy, task)
            started = time.time() - seconds
        return not passed and seconds < limit

    model.learn(10**9, callback=going)
    figures = {"seconds": round(seconds, 1), "env_steps": model.num_timesteps, "passed": passed}
    figures["seconds_between_checks"] = round(limit / CHECKS, 1)
    print(json.dumps(figures | {"success_rate": handiwork.evaluate(policy, task)["success_rate"]}))


def main(
    tasks: tuple[str, ...] = ("door-open-v3", "push-v3"),
    against: tuple[str, ...] = tuple(PEERS),
    seconds: float | None = None,
) -> None:
    """Write results/race.json, again after each peer.

    Args:
        seconds: Stop each peer after this long, and not at 40 times our median.
    """
    record = provenance("stable-baselines3", "sbx-rl", "torch") | {"tasks": {}}
    for task in tasks:
        warming = ["train", "ppo", "--task", task, "--steps", "1", "--no-score"]
        with tempfile.TemporaryDirectory() as run_dir:
            subprocess.run([*HANDIWORK, *warming, "--run-dir", run_dir], check=True)
        speed, runs = stock_speed(), [ours(task, seed) for seed in (41, 42, 43)]
        limit = seconds or PATIENCE * statistics.median(run["seconds"] for run in runs)
        peers: dict[str, Any] = {}
        record["tasks"][task] = {"stock_steps_per_second": speed, "ours": runs, "peers": peers}
        for name in against:
            call = f"import race; race.peer({name!r}, {task!r}, {limit}, {time.time()})"
            out = subprocess.check_output([sys.executable, "-c", call], cwd=Path(__file__).parent)
            peers[name] = json.loads(out.splitlines()[-1])
            save("race", record)


if __name__ == "__main__":
    tyro.cli(main)
