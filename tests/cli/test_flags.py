"""What the words of a command line mean."""

import shutil
from dataclasses import dataclass, fields
from pathlib import Path
from typing import ClassVar

import pytest

from handiwork import PPOConfig, registry
from handiwork.cli import eval as eval_command
from handiwork.cli import main, report
from handiwork.cli import train as train_command
from handiwork.sim.suites import find_suite

SAMPLES = Path(__file__).parents[1] / "samples"


class CalledError(Exception):
    pass


def stop(*arguments, **options):
    raise CalledError(arguments, options)


@pytest.fixture(autouse=True)
def nothing_runs(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(train_command, "train", stop)
    monkeypatch.setattr("handiwork.sweeps.study._carry_out", stop)
    monkeypatch.setattr(eval_command, "score", stop)


def call(line):
    with pytest.raises(CalledError) as called:
        main(line.split())
    return called.value.args


def trained(line):
    (config, task), settings = call(f"train {line}")
    return vars(config) | settings | {"task": task}


@pytest.mark.parametrize(
    ("flags", "name", "value"),
    [
        ("--steps 2M", "steps", 2_000_000),
        ("--steps 1.5m", "steps", 1_500_000),
        ("--steps=500k", "steps", 500_000),
        ("--steps 1,000", "steps", 1000),
        ("--steps 1_000 --steps 1e3", "steps", 1000),
        ("--minutes 1.500", "minutes", 1.5),
        ("--hidden-sizes 64,64", "hidden_sizes", (64, 64)),
        ("--hidden_sizes [64, 32] --hidden-sizes 64 32", "hidden_sizes", (64, 32)),
        ("--vary mass=1:2 --vary friction=1:2", "vary", ("mass=1:2", "friction=1:2")),
        ("--vary mass=1:2 --vary mass=1:2", "vary", ("mass=1:2",)),
        ("--task reach --task push", "task", "push-v3,reach-v3"),
        ("--preset metaworld --preset fast", "gamma", 0.99),
        ("--initial-log-std -1 --target-kl None", "target_kl", None),
        ("--no_anneal --no-anneal", "anneal", False),
    ],
)
def test_a_flag_means_what_it_says(flags, name, value):
    assert trained(f"ppo --task push {flags}")[name] == value


def test_a_sweeps_lists_add_up():
    line = "sweep ppo --run-dir s --task reach --task push --seeds 1 --seeds 2,3"
    runs = call(f"{line} --grid steps=1k,2M --grid hidden-sizes=[8,8]")[0][0]
    assert len(runs) == 12 and {run.values["steps"] for run in runs} == {1000, 2_000_000}


def test_evals_lists_add_up():
    trial = call("eval --task reach --task push --vary mass=2 --vary friction=2")[0][2]
    assert (trial.suite.tasks, len(trial.vary)) == (("reach-v3", "push-v3"), 2)


def test_words_without_a_flag_may_stand_anywhere():
    words = "a --no-clips b --out r.html c -- --d"
    options = report.parse(report.Options, words.split(), "report")
    assert (options.runs, options.out, options.clips) == (("a", "b", "c", "--d"), "r.html", False)


def test_their_words_take_the_same_numbers():
    line = "algorithm=hype overrides.total_env_steps=2M seed=3 --seed 3 --demos d"
    assert trained(line).items() >= {"steps": 2_000_000, "seed": 3}.items()
    assert trained("algorithm=hype --seed 4 --demos d")["seed"] == 4


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train ppo --model-path a --model_path=b", "--model-path a and --model-path b both set"),
        ("train ppo --config a --config b", "--config a and --config b"),
        ("train ppo --hidden-sizes 8 8 --hidden-sizes 4", "both set hidden_sizes"),
        ("train ppo --anneal --no-anneal", "--anneal and --no-anneal both set anneal"),
        ("train ppo --task push --vary mass=1 --vary mass=2", "has mass twice"),
        ("train master --lr 0.1 --learning-rate 0.2", "--lr 0.1 and --learning-rate 0.2"),
        ("train hype seed=1 seed=2", "seed=1 and seed=2"),
        ("train hype seed=1 --seed 2", "seed is given as 1 and as 2"),
        ("train hype overrides.sac_tau=0.1 overrides.actor.tau=0.2", "both set tau"),
        ("eval --steps 5 --max-steps 6", "--steps 5 and --max-steps 6"),
        ("eval --model-path expert --model-path random", "only --sweep takes several"),
        ("eval --sweep mass=1,2 --sweep friction=1,2", "sweep takes one name"),
        ("serve --task reach --task push --port 70000", "several tasks"),
        ("video --out a.gif --out b.gif", "both set out"),
        ("train ppo --steps 100.000", "write 100000 or 100"),
        ("train hype overrides.total_env_steps=100.000", "write 100000 or 100"),
        ("sweep ppo --grid steps=100.000,5", "write 100000 or 100"),
        ("sweep ppo --seeds 1.000", "write 1000 or 1"),
        ("sweep sac --grid learning-starts=1,000", "would be two; write 1000"),
        ("train ppo --hidden-sizes 1,024", "would be two; write 1024"),
        ("train ppo --steps 1,00", "--steps must be a whole number"),
        ("train ppo --gamma 0,99", "--gamma must be a number, such as 0.99"),
        ("train ppo --minutes 2m", "--minutes must be a number"),
        ("train ppo --steps", "--steps takes a value"),
        ("train ppo --task reach push", "--task takes one value"),
        ("train ppo --no-score yes", "--no-score takes no value"),
        ("train ppo push", "'push' follows no flag"),
        ("train ppo --gama 0.9", "unknown flag --gama (is it --gamma?)"),
        ("tasks -x", "unknown flag -x"),
        ("export --out a.onnx", "export needs --model-path"),
        ("report . --against time", "handiwork: against must be one of steps, minutes"),
        ("demos --task push --out d --episodes 0", "episodes must be a whole number"),
    ],
)
def test_a_bad_line_gets_one_line(line, message, capsys):
    assert main(line.split()) == 2
    (error,) = (
        capsys.readouterr()
        .err.replace("no model was given; using zoo:mt50\nhandiwork: ", "")
        .splitlines()
    )
    assert error.startswith("handiwork: ") and message in error


@pytest.mark.parametrize(
    "line",
    [
        "ppo --critic-warmup 0.2",
        "sac --cloning-weight 2",
        "ppo --eval-episodes 5",
        "ppo --no-tensorboard --tensorboard-port 7000",
        "ppo --run-dir a --data-dir b",
        "ppo --shove-steps 5",
        "ppo --solved-share 0.5",
        "ppo --action-repeat 1 --repeat-until 0.5",
        "ppo --foothold-chance 0 --foothold-steps 9",
        "ppo --sim stock --foothold-chance 0.5",
        "ppo --model-path zoo:mt50 --steps-after-success 5",
        "ppo --task Pendulum-v1 --num-goals 5",
        "ppo --task Pendulum-v1 --sim stock",
        "sac --multi-head",
        "bc --demos d --task Pendulum-v1 --steps-after-success 5",
        "dagger --model-path zoo:mt50 --teacher-share 0.5",
        "camera --shove-steps 5",
        "hype --demos d --q-weight 1",
        "hype --demos d --inner td3 --target-entropy 0",
        "hype --demos d --baseline mm --expert-share 0.5",
        "hype --demos d --baseline bc --gamma 0.5",
        "hyper --demos d --decay-horizon 5",
        "rl2 --task ML1:push --memory none --cells 4",
        "maml --task ML1:push --outer-step trpo --initialisation he-uniform",
        "pearl --task ML1:push --meta-batch 4 --least-meta-batch 8",
        "skills --task ur5-bowl-cam --architecture flat --idle-steps 3",
        "master --task ur5-bowl --augmentation cutout",
        "master --task ur5-bowl --dask-batch-size 2",
        "master --task ur5-bowl --master-type fc",
        "master --task ur5-bowl --log-interval 1 --log-every 5",
    ],
)
def test_a_flag_with_no_effect_is_refused(line, capsys):
    assert main(f"train {line}{' --task push' * ('--task' not in line)}".split()) == 2
    last = [word for word in line.split() if word.startswith("--")][-1]
    assert f"{last} has no effect here: it needs" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--critic-warmup 0.2", "it needs --model-path"),
        ("--grid shove-steps=5,9", "it needs a --shove-chance above 0"),
        ("--grid keep-last=1,2", "keep_last changes nothing that is learned"),
        ("--grid action-repeat=None,3", "one run twice"),
    ],
)
def test_a_sweep_refuses_what_changes_nothing(flags, message, capsys):
    assert main(f"sweep ppo --task push --run-dir s {flags}".split()) == 2
    assert message in capsys.readouterr().err


def test_a_flag_that_has_an_effect_anywhere_passes():
    trained("ppo --task push --model-path zoo:mt50 --critic-warmup 0.2")
    trained("ppo --task push --preset refine")
    trained("master --task ur5-bowl --eval-interval 2 --eval-episodes 1")
    call("sweep ppo --task push --run-dir s --shove-steps 5 --grid shove-chance=0,0.01")


def test_stored_settings_with_no_effect_pass(tmp_path):
    shutil.copytree(SAMPLES / "run-format-3-ppo", "run")
    trained("ppo --config run/config.toml")
    trained("ppo --resume --run-dir run --critic-warmup 0.1")
    (tmp_path / "s").mkdir()
    (tmp_path / "s" / "sweep.toml").write_text('algorithm = "ppo"\n[grid]\nkeep_last = [1, 2]')
    call("sweep ppo --task push --run-dir s --grid keep-last=1,2")


@dataclass(frozen=True, kw_only=True)
class Outside(PPOConfig):
    name: ClassVar[str] = "needy"
    needs: ClassVar = {"spread": ("--squash", lambda s: s.squash)}
    spread: float = 0.1


def test_an_outside_algorithm_adds_to_its_bases_needs(capsys, monkeypatch):
    monkeypatch.setitem(registry.algorithms, "needy", Outside)
    trained("needy --task push --spread 1 --squash")
    for flag in "--spread", "--critic-warmup":
        assert main(["train", "needy", "--task", "push", flag, "1"]) == 2
        assert f"{flag} has no effect" in capsys.readouterr().err


@pytest.mark.parametrize("kind", [*map(registry.algorithm, registry.BUILT_IN)])
def test_needs_name_real_settings(kind):
    keys = [key for base in kind.__mro__ for key in vars(base).get("needs", {})]
    assert set(" ".join(keys).split()) <= {field.name for field in fields(kind)}


@pytest.mark.parametrize(
    ("flags", "cloned"),
    [
        ("--task UR5-BowlRandCamEnv-v0", True),
        ("--task UR5-BowlRandCamEnv-v0 --no-hrlbc-setup", False),
        ("--env-name=UR5-BowlRandCamEnv-v0 --num-processes 8", False),
        ("--env-name=UR5-BowlRandCamEnv-v0 --hrlbc-setup", True),
    ],
)
def test_a_checkpoints_skills_act_only_when_the_line_means_it(flags, cloned, tmp_path):
    line = f"train master --checkpoint-path zoo:bowl-hrlbc {flags}"
    (config, task), _ = call(line)
    assert config.resolved(find_suite(task)).hrlbc_setup is cloned
    if "hrlbc-setup" not in flags:  # a stored run keeps its mode
        (tmp_path / "config.toml").write_text("[master]\nhrlbc_setup = true")
        assert call(f"{line} --logdir .")[0][0].hrlbc_setup is True
