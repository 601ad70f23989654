"""The command as users run it."""

import json
import os
import re
import subprocess
import sys

import pytest

from handiwork.cli import main

COMMAND = [sys.executable, "-m", "handiwork"]


def run(line, **options):
    return subprocess.run([*COMMAND, *line.split()], capture_output=True, text=True, **options)


def test_train_learns_a_real_task_and_eval_agrees(tmp_path):
    trained = run("train PPO --task Reach --steps 1e5", cwd=tmp_path, check=True)
    assert re.search(r"100% .* steps/s  success \d+%  return [\d,.]+\n", trained.stderr)
    assert "\x1b" not in trained.stderr + trained.stdout
    (folder,) = (tmp_path / "runs").iterdir()
    score = json.loads((folder / "result.json").read_text())["score"]
    assert score["success_rate"] >= 0.9 and (score["sim"], score["episodes"]) == ("stock", 50)
    assert f"Success rate {score['success_rate']:.1%} on the stock simulator" in trained.stdout

    scored = run("eval --task reach --model-path . --sim native --json", cwd=folder, check=True)
    native = json.loads(scored.stdout)["tasks"]["reach-v3"]
    assert native["success_rate"] == score["success_rate"]
    assert native["mean_return"] == pytest.approx(score["mean_return"])


def test_a_terminal_gets_a_live_bar(tmp_path):
    pty = pytest.importorskip("pty")
    ours, theirs = pty.openpty()
    flags = "train ppo --task reach --steps 1 --num-goals 1 --envs-per-task 2 --no-score"
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    subprocess.run(
        [*COMMAND, *flags.split()], stderr=theirs, cwd=tmp_path, env=environment, check=True
    )
    os.close(theirs)
    screen = b""
    while b"reach-v3" not in screen:
        screen += os.read(ours, 65536)
    os.close(ours)
    assert "━".encode() in screen and b"steps/s" in screen


def test_eval_prints_a_table_with_intervals(capsys):
    assert (
        main(
            [
                "eval",
                "--task",
                "reach,push",
                "--episodes",
                "2",
                "--sim",
                "native",
                "--no-tensorboard",
            ]
        )
        == 0
    )
    table = capsys.readouterr().out
    assert re.search(r"push-v3 +100.0% +15.8-100.0 +2 ", table)
    assert re.search(r"All +100.0% +39.8-100.0 +4 ", table) and "Model: zoo:mt50 (taught)" in table


def test_tasks_lists_all_fifty(capsys):
    assert main(["tasks"]) == 0
    listing = capsys.readouterr().out
    assert listing.count("-v3") == 50
    assert re.search(r"drawer-open-v3 +MT10 MT25 MT50 ML45 ML10\(test\)", listing)


@pytest.mark.parametrize(
    "line",
    ["--help", "tasks", "train bc -h"]
    + [f"{name} -h" for name in ("train", "eval", "demos", "video", "report", "serve", "export")],
)
def test_help_loads_no_heavy_library(line):
    result = run(line, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}, check=True)
    assert result.stdout and "handiwork.errors" in result.stderr
    assert " " not in line or " ".join(result.stdout.split()[:40]).count("handiwork") >= 2
    assert not re.search(r"\| +(jax|numba|mujoco|metaworld)$", result.stderr, re.MULTILINE)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fly", "train, sweep, eval, demos, video, play, report, serve, export, tasks"),
        ("train --task push", "name an algorithm first"),
        ("train dqn --task push", "one of ppo"),
        ("train ppo", "--task"),
        ("train ppo --task pushh", "push-v3"),
        ("train ppo --task push --gamma 2", "gamma must be"),
        ("train ppo --task push --steps many", "--steps"),
        ("train ppo --task push --steps nan", "steps must be"),
        ("train ppo --task push --gama 0.9", "--gamma"),
        ("train sac --preset slow", "fast, garage, metaworld, moore, multi-head, pcgrad"),
        ("train sac --task push --device gpu:99", "device must be one of auto, cpu"),
        ("train sac --task CartPole-v1", "has discrete ones; use ppo"),
        ("train sac --config nowhere.toml", "cannot read nowhere.toml"),
        ("eval --task push --model-path nowhere", "no model at nowhere"),
        ("eval --task push --split test --json", "no test split"),
        ("eval --task soccer --model-path zoo:mt10", "only on reach-v3, push-v3"),
        ("demos --out d", "--task"),
        ("demos --task push --out d --format npz", "handiwork, minari"),
        ("demos --task push --out d --noise -1", "noise must be"),
        ("demos --convert nowhere --out d", "no demonstrations at nowhere"),
        ("video --task push --out a.avi", ".gif or .mp4"),
        ("video --task push --out a.gif --camera side", "overview, corner, corner2"),
        ("video --task MT50 --out a.gif --size 2000", "from 32 to 289"),
        ("serve --task MT10", "name one, such as reach-v3"),
        ("serve --port 70000", "from 0 to 65,535"),
        ("serve --model-path zoo:mt10 --task soccer", "only on reach-v3"),
        ("serve --model-path capnp://127.0.0.1:1", "served already"),
        ("export --model-path expert --out a.onnx", "no network to export"),
        ("export --model-path zoo:mt10 --out a.onnx --format tflite", "kinitro, onnx"),
        ("export --model-path zoo:mt10 --out a.zip --format kinitro", "ends in .tar.gz"),
        ("export --model-path zoo:mt10 --out a", "give --format"),
        ("report nowhere", "no run at nowhere"),
        ("report . --out a.docx", "end in .html"),
    ],
)
def test_bad_input_exits_2_with_a_message(line, message, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    assert main(line.split()) == 2
    out, err = capfd.readouterr()
    assert not out and message in err and not list(tmp_path.iterdir())


def test_the_process_exits_2_with_one_line():
    result = run("train ppo --task pushh")
    assert (result.returncode, result.stdout) == (2, "")
    assert re.fullmatch(r"handiwork: unknown task 'pushh'.*\n", result.stderr)
