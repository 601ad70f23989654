"""What the words of a command line mean."""

import pytest

from handiwork.cli import eval as eval_command
from handiwork.cli import main, report
from handiwork.cli import sweep as sweep_command
from handiwork.cli import train as train_command


class CalledError(Exception):
    pass


def stop(*arguments, **options):
    raise CalledError(arguments, options)


@pytest.fixture(autouse=True)
def nothing_runs(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(train_command, "train", stop)
    monkeypatch.setattr(sweep_command, "carry_out", stop)
    monkeypatch.setattr(eval_command, "play", stop)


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
        ("--task reach --task push", "task", "push,reach"),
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
    trial = call("eval --task reach --task push --vary mass=2 --vary friction=2")[0][1]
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
        ("eval --model-path expert --model-path random", "both set model_path"),
        ("eval --sweep mass=1,2 --sweep friction=1,2", "sweep takes one name"),
        ("serve --task reach --task push", "several tasks"),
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
        ("report . --against time", "--against must be one of steps, minutes"),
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
