"""Training under the benchmark's published rules."""

import json
import tomllib
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pytest
import toys

import handiwork
from handiwork import InputError
from handiwork.cli import main
from handiwork.learn.wrappers import EndAfterSuccess, ShapedReward, Wrapper
from handiwork.learners import AlgoConfig, Learner
from handiwork.sim.pool import Pool

SMALL = {"hidden_sizes": (8,), "envs_per_task": 1, "rollout_steps": 100}
PPO = handiwork.PPOConfig(**SMALL)
TRPO = handiwork.TRPOConfig(envs_per_task=1, rollout_steps=100, hidden_sizes=(16,))


def train(folder, config=PPO, **settings):
    return toys.train(folder, config, **{"protocol": "official", "steps": 2200} | settings)


@pytest.mark.parametrize(
    "config", [PPO, handiwork.SACConfig(**SMALL), handiwork.TD3Config(**SMALL), TRPO]
)
def test_the_simulator_sees_only_whole_episodes_on_exact_physics(config, tmp_path, monkeypatch):
    calls, step, reset = [], Pool.step, Pool.reset

    def stepping(pool, actions):
        outcome = step(pool, actions)
        calls.append((pool.settings.physics, *pool.task_ids.tolist(), *outcome[3].tolist()))
        return outcome

    monkeypatch.setattr(Pool, "step", stepping)
    monkeypatch.setattr(Pool, "reset", lambda *a, **k: calls.append("reset") or reset(*a, **k))
    run = train(tmp_path, config)
    ends = [number % 500 == 499 for number in range(run.env_steps // 2)]
    assert calls == ["reset", *(("exact", 0, 1, end, end) for end in ends)]
    assert not run.policy.encoder.hand_made and "charts/mean_success_rate" in run.metrics
    assert json.loads((tmp_path / "result.json").read_text())["protocol"] == "official"


class Shorter(Wrapper):
    def step(self, step):
        return step._replace(truncated=~step.truncated)


def still(obs, task_ids):
    return np.zeros((len(obs), 4), "f4")


CHEATS = {
    "pool.snapshot": lambda collector: collector.pool.snapshot(),
    "pool.step": lambda collector: collector.pool.step(still(collector.obs, None)),
    "success_rates: the success flag": lambda collector: collector.success_rates(),
    "allow the success flag": lambda c: c.collect(still, 1, wrappers=[ShapedReward("compressed")]),
    "the success flag, or": lambda c: c.collect(still, 1, wrappers=[EndAfterSuccess(3)]),
    "restart: an episode other": lambda collector: collector.restart(np.ones(2, bool)),
    "allow an episode other": lambda collector: collector.collect(still, 1, wrappers=[Shorter()]),
    "more steps for one task": lambda collector: collector.pool.assign_tasks(np.zeros(2, int)),
    "every simulator step": lambda collector: setattr(collector, "env_steps", 1),
}


@dataclass(frozen=True, kw_only=True)
class Cheating(AlgoConfig):
    name: ClassVar[str] = "cheating"
    cheat: str = ""

    def defaults(self, suite, start):
        return {"envs_per_task": 1}

    def default_steps(self, suite):
        return 1

    def learner(self, collector, seed, start):
        cheat = CHEATS[self.cheat]
        policy = handiwork.load("zoo:mt50-scratch").for_tasks(collector.pool.tasks)
        raw = replace(policy.encoder, features="raw", mean=np.zeros(39), std=np.ones(39))
        first = policy.layers[0][0][4:], policy.layers[0][1]
        policy = replace(policy, encoder=raw, layers=[first, *policy.layers[1:]])

        class Own(Learner):
            def iterate(self, progress):
                cheat(collector)
                collector.collect(still, 1)
                return {}

            def policy(self):
                return policy

            def state(self):
                return {}

        return Own()


@pytest.mark.parametrize("cheat", CHEATS)
def test_a_learner_that_breaks_a_rule_is_stopped(cheat, tmp_path):
    with pytest.raises(InputError, match=cheat):
        train(tmp_path / "a", Cheating(cheat=cheat), steps=1)
    assert train(tmp_path / "b", Cheating(cheat=cheat), steps=1, protocol=None).env_steps


@pytest.mark.parametrize(
    "flags",
    [
        *("ppo --physics fast", "ppo --episode-steps 150", "ppo --inputs offsets"),
        *("ppo --reward compressed", "ppo --foothold-chance 0.5", "ppo --success-bonus 1"),
        *("sac --solved-share 0.2", "td3 --retry-chance 0.5", "sac --demos DIR"),
        *("ppo --vary mass=2", "ppo --model-path zoo:mt10", "ppo --num-goals 51"),
        "dagger --teacher expert",
    ],
)
def test_a_setting_that_breaks_a_rule_is_refused_by_name(flags, tmp_path, capsys):
    line = f"train {flags} --task reach,push --protocol official --run-dir {tmp_path}/run"
    assert main(line.split()) == 2 and not (tmp_path / "run").exists()
    said = capsys.readouterr().err
    assert "official protocol" in said and flags.split()[1][2:].replace("-", "_") in said


def test_a_resumed_run_keeps_its_protocol_and_goes_on_exactly(tmp_path):
    config = replace(PPO, anneal=False, noise_fade=0.0, repeat_until=1.0)
    train(tmp_path / "a", config, steps=1200)
    with pytest.raises(InputError, match="protocol is official there and None here"):
        train(tmp_path / "a", config, resume=True, protocol=None)
    resumed, whole = train(tmp_path / "a", config, resume=True), train(tmp_path / "b", config)
    assert toys.outcome(resumed.run_dir) == toys.outcome(whole.run_dir)


@pytest.mark.parametrize(
    "flags, expected",
    [
        ("--task MT10", (3_000_000, [256, 256], 48, 0)),
        ("--task MT50", (12_000_000, [384, 384], 64, 0.3)),
        ("--task MT50 --preset metaworld", (100_000_000, [400, 400, 400], 50, 0)),
    ],
)
def test_sacs_recipe_grows_with_the_tasks_and_stays_out_of_a_baseline(flags, expected, capsys):
    assert main(f"train sac {flags} --protocol official --print-config".split()) == 0
    run = tomllib.loads(capsys.readouterr().out)
    own = (run["sac"][name] for name in ("hidden_sizes", "steps_per_update", "reuse_chance"))
    assert (run["steps"], *own) == expected
