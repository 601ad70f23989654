"""Toy problems whose answers are known, and runs small enough to take a moment."""

import json
import os

import gymnasium
import numpy as np
from gymnasium.spaces import Box

import handiwork
from handiwork.learn.collector import Collector
from handiwork.run.logger import MetricsLogger
from handiwork.sim.gymnasium.spaces import flat
from handiwork.sim.pool import Pool
from handiwork.sim.spec import PoolSpec, View
from handiwork.sim.suites import Suite

_SMALL = {"envs_per_task": 2, "episode_steps": 10, "rollout_steps": 20, "hidden_sizes": (16,)}
TINY = {
    "ppo": handiwork.PPOConfig(**_SMALL, action_repeat=2, repeat_until=1, noise_fade=0),
    "sac": handiwork.SACConfig(**_SMALL, batch_size=16, buffer_size=300, shove_chance=0.02),
}


def train(run_dir, config=TINY["ppo"], **settings):
    """On two tasks, iterations end at steps 120, 200, 280 and so on."""
    defaults = {"task": "reach,push", "steps": 300, "num_goals": 5, "score": False, "log_every": 1}
    return handiwork.train(config, run_dir=run_dir, **defaults | settings)


def metrics(run_dir):
    return [json.loads(line) for line in (run_dir / "metrics.jsonl").read_text().splitlines()]


def outcome(run_dir):
    """All that a run leaves and that does not depend on the clock."""
    lines = [line | {"seconds": 0, "charts/SPS": 0} for line in metrics(run_dir)]
    return (run_dir / "policy.safetensors").read_bytes(), lines


def stop_at(monkeypatch, env_steps, number):
    log = MetricsLogger.log

    def signalling(self, steps, *more):
        log(self, steps, *more)
        if steps >= env_steps:
            monkeypatch.setattr(MetricsLogger, "log", log)
            os.kill(os.getpid(), number)

    monkeypatch.setattr(MetricsLogger, "log", signalling)


class Bandits(Pool):
    """Two tasks in which nothing is observed, with ``reward(actions, task_ids)``."""

    def __init__(self, reward):
        spec = PoolSpec(Suite("toy", ("a", "b")), "toy", 16, 0, 1, 5, "v2")
        spaces = Box(-np.inf, np.inf, (39,), np.float64), Box(-1.0, 1.0, (4,))
        super().__init__(spec, 0, View(), 1, spaces)
        self.reward = reward

    def _start(self, envs):
        return np.zeros((len(envs), 39))

    def _advance(self, actions):
        outcomes = np.zeros((self.num_envs, 7))
        outcomes[:, 0] = self.reward(actions, self._task_ids)
        return np.zeros((self.num_envs, 39)), outcomes


def learn(config, pool, iterations, seed=0):
    learner = config.resolved(pool.settings.suite).learner(Collector(pool), seed, None)
    for iteration in range(iterations):
        metrics = learner.iterate(iteration / iterations)
    return learner, metrics


class Exit(gymnasium.Env):
    """Staying pays 1 a step. An action above 11 ends the episode, and pays the observation.

    With a discount of 0.5 staying is worth 2, so leaving is right at 6 and wrong at 1.25. A
    learner that bootstraps past a termination leaves at both.
    """

    observation_space = Box(0.0, 10.0, (1, 1))
    action_space = Box(10.0, 12.0, (1,))

    def __init__(self, fault=None):
        self.fault = fault

    def reset(self, *, seed=None, options=None):
        super().reset(seed=None if self.fault == "unseeded" else seed)
        self.prize = self.np_random.choice([1.25, 6.0])
        if self.fault == "unseeded":
            self.prize = self.np_random.random()
        return np.full((1, 1), self.prize, "f4"), {}

    def step(self, action):
        assert action in self.action_space
        if self.fault == "raises":
            raise RuntimeError("the gears are stuck")
        leaves = action[0] > 11
        reward = os.getpid() if self.fault == "pid" else self.prize if leaves else 1.0
        info = {"is_success": leaves and self.prize > 2}
        return np.full((1, 1), self.prize, "f4"), reward, leaves, False, info


class Line(gymnasium.Env):
    """A point that moves by half its action, and is paid for being near -1."""

    observation_space = Box(-10.0, 10.0, (1,), np.float64)
    action_space = Box(-1.0, 1.0, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.uniform(-2, 2, 1)
        return self.place, {}

    def step(self, action):
        self.place = self.place + 0.5 * action
        return self.place, -abs(self.place[0] + 1), False, False, {}


def demonstrations(env, act, episodes):
    """Arrays for an .npz file."""
    env, rows = gymnasium.make(env) if isinstance(env, str) else env, []
    for seed in range(1000, 1000 + episodes):
        obs, over = flat(env.reset(seed=seed)[0]), False
        while not over:
            action = act(obs).astype("f4")
            following, reward, ended, cut, _ = env.step(action)
            rows.append((obs, action, flat(following), reward, ended, cut, seed))
            obs, over = flat(following), ended or cut
    names = "observations", "actions", "next_observations", "rewards", "terminals", "timeouts"
    return dict(zip((*names, "seed"), map(np.array, zip(*rows, strict=True)), strict=True))


gymnasium.register("Line-v0", "toys:Line", max_episode_steps=10)
gymnasium.register("Exit-v0", "toys:Exit", max_episode_steps=5)
gymnasium.register("ExitLocal-v0", lambda: Exit("pid"), max_episode_steps=5)
for name in ("pid", "raises", "unseeded"):
    gymnasium.register(f"Exit-{name}-v0", "toys:Exit", max_episode_steps=5, kwargs={"fault": name})
