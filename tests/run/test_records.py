"""A run's record says what produced its policy, and nothing in it is erased."""

import json
import shutil
import sys
import tomllib
from dataclasses import replace
from pathlib import Path

import gymnasium
import pytest
from toys import TINY, outcome, train

from handiwork import InputError
from handiwork.cli import main
from handiwork.reports.runs import find_groups
from handiwork.run.user_code import UserCode
from handiwork.sweeps.bundles import Bundles

SAMPLES = Path(__file__).parents[1] / "samples"
PPO = TINY["ppo"]
ENVS = """
import gymnasium, toys
from {name}_parts import scale
gymnasium.register("Mine-v0", "{name}:Mine", max_episode_steps=10)

class Mine(toys.Line):
    def step(self, action):
        with open("steps.txt", "a") as log:
            log.write(".")
        obs, reward, *rest = super().step(action)
        return obs, 1.0 * reward * scale(), *rest
"""
PARTS = """
from pathlib import Path
def scale():
    return float((Path(__file__).parent / "assets" / "scale.txt").read_text())
"""


def files(folder):
    kept = (f for f in folder.rglob("*") if f.is_file() and "tensorboard" not in f.parts)
    return {file: file.read_bytes() for file in kept}


def changes(run_dir):
    stored = tomllib.loads((run_dir / "config.toml").read_text()).get("changes", [])
    return [tuple(change.values()) for change in stored]


@pytest.fixture
def mine(tmp_path, monkeypatch):
    """A user's environment in the working folder: a module, one that it imports, and an asset."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "assets").mkdir()
    (tmp_path / "assets" / "scale.txt").write_text("1.0")
    (tmp_path / "mine.py").write_text(ENVS.format(name="mine"))
    (tmp_path / "mine_parts.py").write_text(PARTS)
    yield {"task": "mine:Mine-v0", "threads": 1}
    for name in "mine", "mine_parts":
        sys.modules.pop(name, None)
    gymnasium.registry.pop("Mine-v0", None)


def test_a_finished_run_takes_no_setting_that_it_did_not_train_with(tmp_path, capsys):
    run = train(tmp_path, task="drawer-close", score=True, num_goals=None)
    before = files(tmp_path)
    resume = ["train", "ppo", "--run-dir", str(tmp_path), "--resume", "--no-tensorboard"]
    assert main([*resume, "--gamma", "0.5", "--steps", "200"]) == 2
    assert "gamma is 0.98 there and 0.5 here" in capsys.readouterr().err
    for flags in "--no-score", "--steps 200", "":
        assert main([*resume, *flags.split()]) == 0
        assert f"{run.score['success_rate']:.1%} on the stock" in capsys.readouterr().out
    assert files(tmp_path) == before

    assert main([*resume, "--steps", "600", "--no-score"]) == 0
    for name in "result.json", "policy.safetensors", "config.toml":
        kept = tmp_path / "finished" / str(run.env_steps) / name
        assert kept.read_bytes() == before[tmp_path / name]


def test_it_says_from_which_step_a_setting_changed(tmp_path):
    train(tmp_path, checkpoint_every=1)
    train(tmp_path, replace(PPO, gamma=0.5), steps=500, resume=True, checkpoint_every=1)
    assert changes(tmp_path) == [(360, "steps", 300, 500), (360, "gamma", 0.98, 0.5)]
    train(tmp_path, replace(PPO, gamma=0.6), steps=600, resume=True, checkpoint_every=1)
    assert changes(tmp_path)[2:] == [(520, "steps", 500, 600), (520, "gamma", 0.5, 0.6)]
    shutil.rmtree(tmp_path / "checkpoints" / "600")  # what was trained at 0.6 is lost
    train(tmp_path, replace(PPO, gamma=0.5), steps=600, resume=True, checkpoint_every=1)
    assert changes(tmp_path)[2:] == [(520, "steps", 500, 600)]
    assert main(["train", "ppo", "--config", str(tmp_path / "config.toml"), "--gamma", "2"]) == 2


def test_the_starting_policy_stays_on_record(tmp_path):
    first, other = (train(tmp_path / str(seed), seed=seed).run_dir for seed in (1, 2))
    train(tmp_path / "run", model_path=first)
    shutil.rmtree(first)
    train(tmp_path / "run", resume=True, steps=400)
    stored = tomllib.loads((tmp_path / "run" / "config.toml").read_text())
    assert stored["model_path"] == str(first) and len(stored["digests"]["model_path"]) == 64
    for run_dir in tmp_path / "run", other:
        with pytest.raises(InputError, match="model_path is"):
            train(run_dir, resume=True, steps=900, model_path=other, seed=2 * (run_dir == other))


def test_resume_takes_over_no_run_of_other_settings(tmp_path):
    def run(config=PPO, **settings):
        return train(None, config, data_dir=tmp_path, resume=True, **settings).run_dir

    first = run()
    before = outcome(first)
    other, shorter = run(replace(PPO, gamma=0.5)), run(steps=100)
    assert len({first, other, shorter}) == 3 and outcome(first) == before
    assert (run(), run(replace(PPO, gamma=0.5), steps=400)) == (first, other)
    flags = "--task reach,push --resume --steps 1 --envs-per-task 2 --episode-steps 10 --no-score"
    flags += f" --num-goals 5 --no-tensorboard --data-dir {tmp_path}"
    assert main(["train", "ppo", *flags.split()]) == 0
    assert len(list(tmp_path.iterdir())) == 4


@pytest.mark.parametrize("name", ["mine.py", "mine_parts.py", "assets/scale.txt"])
def test_edited_code_is_not_resumed_or_pooled(mine, name):
    train("runs/a", **mine)
    train("runs/a", resume=True, steps=400, **mine)  # though it has written to steps.txt
    train("runs/b", seed=1, **mine)
    text = Path(name).read_text()
    Path(name).write_text(text.replace("1.0", "2.0").replace("float(", "2 * float("))
    with pytest.raises(InputError, match="task mine:Mine-v0 has changed"):
        train("runs/a", resume=True, steps=900, **mine)
    train("runs/c", seed=2, **mine)
    Path(name).write_text(text)
    train("runs/d", seed=3, **mine)
    pooled = [[run.name for run in group.runs] for group in find_groups(["runs"])]
    assert pooled == [["a"], ["b", "d"], ["c"]]


def test_an_edited_task_file_or_edited_demonstrations_are_not_resumed(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    task = Path(shutil.copy(Path(__file__).parents[2] / "examples" / "stack.py", tmp_path))
    train("own", task=task, sim="stock", num_goals=1, steps=1)
    task.write_text(task.read_text() + "\nreward = lambda frame: 0.0\n")
    with pytest.raises(InputError, match=r"stack\.py has changed"):
        train("own", task=task, sim="stock", num_goals=1, resume=True)

    for name in "demos", "bc":
        shutil.copytree(SAMPLES / "released-runs" / name, name)
    resume = "train bc --run-dir bc --resume --no-tensorboard --steps"
    assert main(f"{resume} 3300".split()) == 0
    Path("demos/demos.json").write_text(Path("demos/demos.json").read_text() + " ")
    assert main(f"{resume} 9000".split()) == 2
    assert "the content of demos demos has changed" in capsys.readouterr().err


def test_a_sweep_trains_anew_after_an_edit_and_its_outputs_agree(mine, tmp_path, capsys):
    flags = "--task mine:Mine-v0 --seeds 1 --steps 1 --envs-per-task 2 --hidden-sizes 16"
    line = f"sweep ppo {flags} --episode-steps 10 --rollout-steps 20 --run-dir study".split()
    assert main(line) == main(line) == 0
    assert capsys.readouterr().err.count("1 of 1 runs are to do") == 1
    Path("assets/scale.txt").write_text(f"no number at {tmp_path}/x")
    assert main(line) == 1
    table = Path("study/results.csv").read_text()
    assert "ValueError" in table and str(tmp_path.parent) not in table
    assert not Path("study/report.html").exists() and len(list(Path("study").glob("*/"))) == 1


def test_a_users_own_run_is_scored_without_naming_its_task(mine, capsys, monkeypatch):
    train("run", **mine)

    def score():
        del sys.modules["mine"], gymnasium.registry["Mine-v0"]  # as in a new process
        flags = "--model-path run/checkpoints/best --episodes 1 --json --no-tensorboard"
        return main(["eval", *flags.split()])

    assert score() == 0 and json.loads(capsys.readouterr().out)["suite"] == "mine:Mine-v0"
    monkeypatch.setenv("HANDIWORK_CACHE", "elsewhere")  # to whom it is a stranger's run
    assert score() == 2 and "mine" not in sys.modules
    assert "--task with MODULE:Mine-v0, which was mine:Mine-v0" in capsys.readouterr().err


def test_a_script_may_change_its_budget_but_not_its_environment(tmp_path, monkeypatch):
    def content(text):
        script.write_text(text)
        (code := UserCode()).add_module("__main__", "Env")
        return code.files

    script = tmp_path / "script.py"
    monkeypatch.setattr(sys.modules["__main__"], "__file__", str(script), raising=False)
    (tmp_path / "scene.xml").write_text('<compiler meshdir="meshes"/><mesh file="cup.stl"/>')
    (tmp_path / "meshes").mkdir()
    (tmp_path / "meshes" / "cup.stl").touch()
    text = "GAIN = 1\nclass Env:\n    gain, scene = GAIN, 'scene.xml'\nrun = train(steps=5)\n"
    assert [file.name for file in content(text)] == ["script.py", "scene.xml", "cup.stl"]
    assert content(text.replace("5", "6")) == content(text) != content(text.replace("1", "2"))


def test_a_resumed_run_keeps_the_defaults_that_it_began_with(tmp_path):
    run_dir = shutil.copytree(SAMPLES / "released-runs" / "sac", tmp_path / "run")
    config = replace(TINY["sac"], shove_chance=0)
    train(run_dir, config, task="Pendulum-v1", goal_seed=7, keep_last=1, threads=1, resume=True)
    assert changes(run_dir) == [(220, "steps", 200, 300)]


def test_a_sweep_sends_the_formats_files_alone(tmp_path):
    demos = shutil.copytree(SAMPLES / "released-runs" / "demos", tmp_path / "demos")
    (demos / ".env").write_text("TOKEN=secret")
    (bundle,) = Bundles().named_in({"demos": str(demos)}).values()
    assert b"demos.json" in bundle.content and b"secret" not in bundle.content
