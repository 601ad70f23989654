import csv
import json
import shutil
from pathlib import Path

import pytest
from toys import outcome

import handiwork
from handiwork.cli import main
from handiwork.sweeps import study as studies

SAMPLE = Path(__file__).parents[1] / "samples" / "sweep-format-3"


@pytest.fixture
def planned(monkeypatch, tmp_path):
    """The runs that flags stand for."""
    plans = []

    def carry_out(runs, *_):
        plans.append(runs)
        raise SystemExit

    monkeypatch.setattr(studies, "_carry_out", carry_out)

    def plan(*flags, algorithm="ppo"):
        with pytest.raises(SystemExit):
            main(["sweep", algorithm, *flags, "--run-dir", str(tmp_path / "study")])
        return plans.pop()

    return plan


def table(file):
    with file.open(encoding="utf-8-sig", newline="") as lines:
        return list(csv.DictReader(lines))


def test_a_stored_sweep_is_extended_on_a_local_cluster(tmp_path, capsys):
    study = shutil.copytree(SAMPLE, tmp_path / "study")
    old = {file.parent: outcome(file.parent) for file in study.glob("*/result.json")}
    flags = ["--config", str(study / "sweep.toml"), "--run-dir", str(study)]
    assert main(["sweep", "ppo", *flags, "--seeds", "1", "2"]) == 0
    out, err = capsys.readouterr()
    assert "1 of 2 runs are to do" in err and "IQM" in out
    assert old and all(outcome(path) == before for path, before in old.items())

    results, (summary,) = table(study / "results.csv"), table(study / "summary.csv")
    assert [row["seed"] for row in results] == ["1", "2"]
    rates = []
    for row in results:
        score = json.loads((study / row["run"] / "result.json").read_text())["score"]
        assert (score["sim"], score["episodes"]) == ("stock", 50)
        assert handiwork.load(study / row["run"]).hidden_sizes == (8,)
        rates.append(score["success_rate"])
    assert [float(row["success_rate"]) for row in results] == rates
    figures = [float(summary[name]) for name in ("iqm_low", "iqm", "iqm_high")]
    assert figures[0] <= min(rates) <= max(rates) <= figures[2] and figures[0] < figures[2]
    assert figures[1] == pytest.approx(sum(rates) / 2)
    assert f"<td>{figures[1]:.1%} (" in (study / "report.html").read_text()
    assert list((study / results[1]["run"] / "tensorboard").glob("events.*"))


def test_flags_and_files_spell_the_same_runs(planned, tmp_path):
    grid = ["--grid", "Gamma=0.9, 0.98", "--grid", "hidden-sizes=[8, 8],[16]", "target_kl=None"]
    runs = planned("--task", "reach", "Push,door_open", "--seeds", "4,5", "--steps", "2e3", *grid)
    assert len({run.key for run in runs}) == len({run.folder_name for run in runs}) == 16
    assert [run.seed for run in runs] == [4] * 8 + [5] * 8
    assert runs[5].task == "push-v3,door-open-v3"
    assert runs[5].values.items() >= {"gamma": 0.9, "hidden_sizes": (16,), "steps": 2000}.items()
    assert runs[5].values["target_kl"] is None
    file = tmp_path / "study.toml"
    file.write_text(
        '\ufeffTasks = ["reach-v3", ["push", "door-open"]]\r\nseeds = [4, 5]\r\nsteps = 2_000\r\n'
        '[ppo]\r\ntarget-kl = "none"\r\n'
        "[Grid]\r\nGAMMA = [0.9, 0.98]\r\nhidden_sizes = [[8, 8], [16]]\r\n",
        encoding="utf-8",
        newline="",
    )
    assert [run.key for run in planned("--config", str(file))] == [run.key for run in runs]
    assert [
        run.key for run in planned("--config", str(file), "--seeds", "5", "--threads", "2")
    ] == [run.key for run in runs[8:]]


def test_suites_split_and_presets_vary(planned):
    assert len(planned("--task", "MT10")) == 3
    runs = planned("--task", "MT10", "ML10", "--each-task", "--seeds", "1")
    assert (len(runs), runs[0].task, runs[10].task) == (20, "reach-v3", "ML1:reach-v3")
    runs = planned("--task", "push", "--seeds", "1", "--grid", "vary=none,Mass=0.5:2")
    assert [run.values.get("vary") for run in runs] == [None, ("mass=0.5:2",)]
    fast, published = planned("--task", "reach", "--seeds", "1", "--grid", "preset=fast,metaworld")
    assert "gamma" not in fast.values and published.values["gamma"] == 0.99


def test_a_run_is_known_by_the_content_of_its_demonstrations(planned, demos_dir, tmp_path):
    def key(folder):
        flags = "--task", "reach", "--seeds", "1", "--demos", str(folder)
        return planned(*flags, algorithm="bc")[0].key

    copy = shutil.copytree(demos_dir, tmp_path / "copy")
    assert key(copy) == key(demos_dir)
    (copy / "demos.json").write_text((copy / "demos.json").read_text() + " ")
    assert key(copy) != key(demos_dir)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--grid gama=0.9", "is it gamma?"),
        ("--grid gamma=0.9,1.5", "gamma must be"),
        ("--grid gamma=", "gamma must be a list of one value or more"),
        ("--grid gamma", "NAME=A,B"),
        ("--grid gamma=0.9 GAMMA=0.8", "gamma twice"),
        ("--grid gamma=0.9,0.90", "one run twice"),
        ("--grid gamma=0.9 --gamma 0.8", "is a flag too"),
        ("--grid seed=1,2", "give seeds"),
        ("--grid threads=1,2", "cannot be in the grid"),
        ("--seed 1", "give --seeds"),
        ("--seeds 1 1", "one run twice"),
        ("--seeds one", "a seed must be"),
        ("--workers 0", "workers must be"),
        ("--workers 2 --scheduler 127.0.0.1:1", "leave it or scheduler out"),
        ("--model-path nowhere", "there is no model"),
        ("--grid " + " ".join(f"{n}=1,2,3,4,5,6,7,8,9,10" for n in "abcdefghi"), "at most 1,000"),
    ],
)
def test_bad_sweeps_are_refused_before_they_start(tmp_path, capsys, flags, message):
    where = ["--task", "reach", "--run-dir", str(tmp_path / "study")]
    assert main(["sweep", "ppo", *where, *flags.split()]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "study").exists()


def test_a_folder_with_other_things_is_left_alone(tmp_path, capsys):
    (tmp_path / "results.csv").write_text("mine")
    assert main(["sweep", "ppo", "--task", "reach", "--run-dir", str(tmp_path)]) == 2
    assert "holds no sweep" in capsys.readouterr().err
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]
