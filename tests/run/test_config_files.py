import tomllib

import pytest
from toys import TINY, outcome, train

from handiwork import InputError, registry
from handiwork.cli import main
from handiwork.run import config_files
from handiwork.sim.suites import find_suite


def preset(algorithm, name, task):
    suite = find_suite(task)
    run, config = config_files.build(algorithm, config_files.read_preset(name, algorithm), suite)
    return run, config.resolved(suite)


def test_the_presets_hold_the_published_settings():
    run, sac = preset("sac", "Garage", "basketball")
    assert (run.steps, run.fixed_goal, run.steps // run.eval_every) == (10_000_000, True, 500)
    assert (sac.round_steps, sac.round_updates, sac.batch_size, sac.tau) == (500, 500, 256, 0.005)

    run, sac = preset("sac", "multi_head", "MT10")
    assert (run.steps, sac.batch_size, sac.buffer_size) == (20_000_000, 1280, 1_000_000)
    assert (sac.round_steps, sac.round_updates, sac.learning_starts) == (10, 1, 40_000)
    assert (sac.heads, preset("sac", "metaworld", "MT10")[1].heads) == (10, 1)

    run, ppo = preset("ppo", "metaworld", "MT50")
    assert (run.steps, ppo.hidden_sizes, ppo.squash) == (100_000_000, (400, 400, 400), True)
    for name in ("ppo", "sac", "dagger"):
        assert preset(name, "fast", "push")[1] == registry.algorithm(name)().resolved(
            find_suite("push")
        )


def test_flags_override_a_file_and_that_overrides_a_preset(tmp_path):
    (tmp_path / "mine.toml").write_text(
        "task = 'reach'\nminutes = 1e-6\n[sac]\ntau = 0.1\nn_step = 2\n[ppo]\ngamma = 0.1"
    )
    flags = f"--config {tmp_path}/mine.toml --run-dir {tmp_path}/run --no-score --no-tensorboard"
    assert main(f"train sac --preset garage --tau 0.02 --scale-rewards {flags}".split()) == 0
    used = tomllib.loads((tmp_path / "run" / "config.toml").read_text())
    assert (used["task"], used["steps"], used["num_goals"]) == ("reach-v3", "None", 1)
    expected = {"tau": 0.02, "scale_rewards": True, "n_step": 2, "gamma": 0.99}
    assert used["sac"].items() >= expected.items()


@pytest.mark.parametrize("algorithm", TINY)
def test_a_runs_own_config_repeats_it(tmp_path, algorithm):
    first = train(tmp_path / "first", TINY[algorithm], seed=5, goal_seed=6)
    flags = f"--config {first.run_dir}/config.toml --run-dir {tmp_path}/second --no-tensorboard"
    assert main(["train", algorithm, *flags.split()]) == 0
    assert outcome(tmp_path / "second") == outcome(first.run_dir)


def test_a_file_as_people_save_it(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_bytes(b"\xef\xbb\xbfSteps = 2e6\r\n\r\n[PPO]\r\ntarget-KL = 'none'\r\n")
    run, ppo = config_files.build("ppo", config_files.read(path, "ppo"), find_suite("push"))
    assert (run.steps, ppo.target_kl) == (2_000_000, None)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"gama = 0.9", r"gama.*gamma"),
        (b"[sac]\ntau = 3", "tau must be"),
        (b"tau = 0.1\n[sac]\nTau = 0.2", "sets tau twice"),
        (b"sac = 1", "must be a table"),
        (b"preset = 'slow'", "fast, garage, metaworld, moore, multi-head, pcgrad"),
        (b"algorithm = 'ppo'", "for the algorithm ppo"),
        (b"format_version = 99", "upgrade handiwork"),
        (b"steps = {per_task = 'many'}", "steps must be"),
        (b"steps = '2000'", "not the text '2000'"),
        (b"tau: 0.1", "not valid TOML"),
        (b"steps = 100.000", "write 100000 or 100"),
        (b"a = " + b"[" * 5000, "more than 16 deep"),
        ("tau = 0.1".encode("utf-16"), "save it as UTF-8"),
        (b"#" * 2**21, "too large"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else value,
)
def test_bad_files_are_explained(tmp_path, content, message):
    (tmp_path / "bad.toml").write_bytes(content)
    with pytest.raises(InputError, match=message):
        values = config_files.read(tmp_path / "bad.toml", "sac")
        config_files.build("sac", values, find_suite("push"))
