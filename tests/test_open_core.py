"""An outside algorithm with its own kind of policy gets all that a built-in one does."""

import json
import re
import signal
import sys
import tomllib
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import toys
from peers import SERVE, listening

import handiwork
from handiwork import InputError, registry
from handiwork.cli import main
from handiwork.learners import AlgoConfig, Learner

EXAMPLES = Path(__file__).parents[1] / "examples"
CONFIGS = {"recurrent_ppo": "RecurrentPPOConfig", "torch_learner": "TorchConfig"}
SMALL = (
    "--task reach --envs-per-task 2 --episode-steps 10 --rollout-steps 8 --num-goals 5 --no-score"
)


@pytest.fixture
def forgetting(monkeypatch, tmp_path):
    """Whatever a test registers is forgotten after it. Calling this forgets it at once."""
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.chdir(tmp_path)

    def forget():
        for table in registry.algorithms, registry.policy_kinds:
            for name in [
                n for n, own in table.items() if not own.__module__.startswith("handiwork")
            ]:
                del table[name]
        for module in CONFIGS:
            sys.modules.pop(module, None)

    yield forget
    forget()


def run(line):
    return main(line.split())


@pytest.mark.parametrize(
    "module", ["recurrent_ppo", pytest.param("torch_learner", marks=pytest.mark.manual)]
)
def test_an_example_works_with_every_command(module, forgetting, dask, monkeypatch, capsys):
    source = (EXAMPLES / f"{module}.py").read_text()
    assert len(source.splitlines()) <= 200
    assert set(re.findall(r"(?:from|import) (handiwork\S*)", source)) == {"handiwork.learners"}
    dask.add_workers(1)  # before it could learn of the examples' folder
    train = f"train {module}:{CONFIGS[module]} {SMALL} --steps 120 --log-every 1 --no-tensorboard"
    assert run(f"{train} --run-dir whole") == 0
    toys.stop_at(monkeypatch, 70, signal.SIGINT)
    assert run(f"{train} --run-dir cut") == 1 and run(f"{train} --run-dir cut --resume") == 0
    assert toys.outcome(Path("cut")) == toys.outcome(Path("whole"))

    assert run(f"{train} --run-dir tuned --model-path whole --seed 1 --learning-rate 1e-9") == 0
    obs = np.random.default_rng(0).uniform(0, 0.5, (3, 39))
    theirs, tuned = (handiwork.load(name).act(obs) for name in ("whole", "tuned"))
    assert np.abs(theirs).max() > 1e-3 and tuned == pytest.approx(theirs, abs=1e-5)
    assert run(f"{train} --run-dir other --model-path zoo:mt10") == 2

    sweep = f"sweep {module}:{CONFIGS[module]} {SMALL} --steps 120 --log-every 1 --seeds 0"
    assert run(f"{sweep} --run-dir study --scheduler {dask.address}") == 0
    (swept,) = Path("study").glob("*/policy.safetensors")
    assert handiwork.load(swept).act(obs) == pytest.approx(theirs, abs=1e-4)

    forgetting()
    capsys.readouterr()
    score = "eval --episodes 2 --max-steps 6 --json --no-tensorboard --task reach --model-path"
    assert run(f"{score} whole") == 2 and module not in sys.modules
    assert re.search(
        "of the kind '(gru|torch_residual)'.* --plugin MODULE", capsys.readouterr().err
    )
    assert run(f"{score} whole --plugin {module}") == 0
    local = json.loads(capsys.readouterr().out)["mean_return"]
    monkeypatch.setenv("PYTHONPATH", str(EXAMPLES), prepend=":")
    with listening(*SERVE, "--plugin", module, "--model-path", "whole") as server:
        assert run(f"{score} capnp://127.0.0.1:{server.port}") == 0
    assert json.loads(capsys.readouterr().out)["mean_return"] == pytest.approx(local, rel=1e-5)
    assert run("video --model-path whole --max-steps 2 --size 32 --out a.gif") == 0
    assert run("report whole study --no-clips") == 0 and module in Path("report.html").read_text()


def test_a_memory_is_kept_until_a_reset_and_an_unknown_kind_is_no_damage(forgetting, capsys):
    config = import_module("recurrent_ppo").RecurrentPPOConfig
    config = config(envs_per_task=2, episode_steps=10, rollout_steps=8)
    policy = toys.train("run", config, task="reach", steps=100, checkpoint_every=1).policy
    obs = np.full(39, 0.2)
    first, second = policy.act(obs), policy.act(obs, rng=0)
    assert (first != second).all()
    with pytest.raises(InputError, match="remembers 1 episodes, and was given 2"):
        policy.act([obs, obs])
    policy.reset()
    assert (policy.act(obs) == first).all()

    del registry.policy_kinds["gru"]
    before = sorted(Path("run/checkpoints").iterdir())
    with pytest.raises(InputError, match="kind 'gru'"):
        toys.train("run", config, task="reach", steps=200, resume=True)
    assert sorted(Path("run/checkpoints").iterdir()) == before


def test_its_help_has_its_own_flags_and_not_our_networks(forgetting, capsys):
    with pytest.raises(SystemExit):
        run("train recurrent_ppo --plugin recurrent_ppo --help")
    shown = capsys.readouterr().out
    assert "--cells" in shown and "--plugin" in shown and "--hidden-sizes" not in shown


def test_a_plugin_that_fails_is_named_with_its_line(forgetting, capsys):
    Path("broken_plugin.py").write_text("import math\n\nmath.sqrt(-1)\n")
    assert run("eval --plugin broken_plugin") == 2 and run("eval --plugin") == 2
    assert "broken_plugin.py, line 3: ValueError: math domain" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("shape", r"actions have shape \(2, 3\), not \(2, 4\)"),
        ("rate", r"defaults\(\) must give learning_rate"),
        ("envs", r"defaults\(\) must give envs_per_task"),
        ("metrics", r"iterate\(\) must return a dict of single numbers"),
        ("idle", r"iterate\(\) took no step"),
        ("policy", r"policy\(\) must return a TrainedPolicy"),
        ("state", r"state\(\) must give .* the ndarray at \['layers'\]\[0\]"),
    ],
)
def test_a_learners_mistake_is_named_with_its_line(mistake, message, forgetting):
    class Careless(Learner):
        def __init__(self, config, collector):
            self.config, self.collector = config, collector

        def iterate(self, progress):
            if mistake == "rate":
                self.config.learning_rate_at(progress)
            if mistake != "idle":
                self.collector.collect(lambda *_: np.zeros((2, 4 - (mistake == "shape"))), 1)
            return {"loss": np.zeros(2) if mistake == "metrics" else 0.0}

        def policy(self):
            return None if mistake == "policy" else handiwork.load("zoo:mt10")

        def state(self):
            return {"layers": [np.zeros(1)] if mistake == "state" else []}

    @dataclass(frozen=True, kw_only=True)
    class CarelessConfig(AlgoConfig):
        name = "careless"

        def defaults(self, suite, start):
            return {} if mistake == "envs" else {"envs_per_task": 2}

        def default_steps(self, suite):
            return 10

        def learner(self, collector, seed, start):
            return Careless(self, collector)

    with pytest.raises(InputError, match=rf"test_open_core\.py, line \d+: .*{message}"):
        toys.train("run", CarelessConfig(), task="reach", steps=4)


def test_printed_settings_are_resolved_and_train_nothing(forgetting, capsys):
    assert run("train ppo --task MT10 --gamma 0.9 --print-config") == 0
    printed = tomllib.loads(text := capsys.readouterr().out)
    assert (printed["steps"], printed["ppo"]["gamma"]) == (1_200_000, 0.9)
    assert printed["ppo"]["action_repeat"] == 3 and not list(Path().iterdir())
    Path("a.toml").write_text(text)
    assert run("train ppo --config a.toml --print-config") == 0 and capsys.readouterr().out == text
