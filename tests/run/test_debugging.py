"""Running the same folder again and again, and what a run says about itself."""

import re
import signal
from dataclasses import replace

import pytest
import toys
from toys import TINY, train

import handiwork
from handiwork import InputError, registry
from handiwork.algos.ppo.learner import PPO
from handiwork.cli import main
from handiwork.files import locked
from handiwork.reports.runs import find_groups


def state(folder):
    return find_groups([str(folder)])[0].runs[0].state


def test_overwrite_gives_a_fresh_run_and_keeps_the_users_files(tmp_path):
    train(tmp_path / "a", TINY["sac"], steps=500)
    (tmp_path / "a" / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match=r"holds a finished run.*--overwrite"):
        train(tmp_path / "a")
    again, fresh = train(tmp_path / "a", overwrite=True), train(tmp_path / "b")
    assert toys.outcome(again.run_dir) == toys.outcome(fresh.run_dir)
    names = [
        {f.relative_to(r).as_posix() for f in r.run_dir.glob("[!t]*/*")} for r in (again, fresh)
    ]
    assert names[0] == names[1] and (tmp_path / "a" / "notes.txt").read_text() == "mine"
    tuned = train(tmp_path / "a", overwrite=True, model_path=again)
    assert (tuned.run_dir / "start.safetensors").read_bytes() == toys.outcome(fresh.run_dir)[0]


def test_overwrite_refuses_a_live_run_and_what_is_no_run(tmp_path):
    before = toys.outcome(train(tmp_path / "a").run_dir)
    with locked(tmp_path / "a", "run"), pytest.raises(InputError, match="still going"):
        train(tmp_path / "a", overwrite=True)
    with pytest.raises(InputError, match="unknown task"):
        train(tmp_path / "a", overwrite=True, task="nothing")
    assert toys.outcome(tmp_path / "a") == before
    for name in "config.toml", "policy.safetensors":
        (folder := tmp_path / name).mkdir()
        (folder / name).write_bytes(content := (tmp_path / "a" / name).read_bytes())
        with pytest.raises(InputError, match="no run"):
            train(folder, overwrite=True)
        assert [file.read_bytes() for file in folder.iterdir()] == [content]


def test_resuming_by_settings_does_not_start_a_twin_of_a_live_run(tmp_path):
    live = train(None, data_dir=tmp_path).run_dir
    with locked(live, "run"), pytest.raises(InputError, match="still going"):
        train(None, data_dir=tmp_path, resume=True)


def test_a_crashed_or_stopped_run_is_not_in_use(tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(PPO, "iterate", lambda *_: 1 / (state(tmp_path) != "running"))
        train(tmp_path)
    assert state(tmp_path) == "stopped"
    toys.stop_at(monkeypatch, 100, signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path)  # it had saved nothing
    with pytest.raises(InputError, match="holds a stopped run; pass --resume"):
        train(tmp_path)
    assert state(train(tmp_path, resume=True).run_dir) == "finished"


@pytest.mark.parametrize("name", tuple(registry.BUILT_IN))
def test_help_begins_with_ten_flags_and_has_real_defaults(name, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "110")
    with pytest.raises(SystemExit):
        main(["train", name, "--help"])
    text = capsys.readouterr().out
    common = text.split("common options")[1].split("train options")[0]
    assert (
        len(re.findall(r"(?m)^.{0,2}--\w", common)) == 10 and "The defaults are those for" in text
    )
    assert re.search(r"--envs-per-task[^(]+\(default:\W+\d+\)", text)
    assert re.search(r"--steps[^(]+\(default:\W+\d+\)", common)


def test_help_follows_the_task(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "110")
    for flags, gamma in ([], "0.98"), (["--task", "Hopper-v5"], "0.99"):
        with pytest.raises(SystemExit):
            main(["train", "ppo", *flags, "--help"])
        assert (
            re.search(r"(?m)^.{0,2}--gamma[^(]+\(default:\W+([\d.]+)\)", capsys.readouterr().out)[1]
            == gamma
        )


def test_a_run_says_what_it_resolved_and_what_fine_tuning_changed(tmp_path, capsys):
    config = replace(TINY["ppo"], hidden_sizes=None)
    train(tmp_path / "a", config, steps=1, model_path="zoo:mt50")
    said = capsys.readouterr().err
    assert (
        "ppo on reach-v3,push-v3: 1 steps, seed 0, fast physics" in said and "--gamma 0.98" in said
    )
    assert re.search(r"Fine-tuning changes: .*--reward success \(from compressed\)", said)
    train(tmp_path / "b", config, steps=1, model_path="zoo:mt50", vary={"action_delay": (0, 6)})
    assert "--cloning-weight 0.0 (from 1.0)" in capsys.readouterr().err


def test_objects_go_wherever_their_files_do(tmp_path, demos_dir):
    import tiny

    pushes = [episode for episode in handiwork.load_demos(demos_dir) if episode.task == "push-v3"]
    run = train(tmp_path / "a", replace(tiny.BC, demos=iter(pushes)), task="push")
    same = train(tmp_path / "b", replace(tiny.BC, demos=demos_dir), task="push")
    assert toys.outcome(run.run_dir) == toys.outcome(same.run_dir)
    for number, teacher in enumerate([run.policy, lambda batch: batch["state"][:, :4]]):
        assert train(
            tmp_path / str(number), replace(tiny.DAGGER, teacher=teacher), task="push"
        ).policy.taught
    graphs = [
        handiwork.export(model, tmp_path / f"{n}.onnx") for n, model in enumerate([run, run.policy])
    ]
    assert graphs[0].read_bytes() == graphs[1].read_bytes()
    assert handiwork.report([run, same], tmp_path / "page.html", clips=False).exists()
    with pytest.raises(InputError, match="demos, episode 0: rewards has shape"):
        replace(tiny.BC, demos=[replace(pushes[0], rewards=[1.0])])
    with pytest.raises(InputError, match="not a list with 3"):
        replace(tiny.BC, demos=[3])
