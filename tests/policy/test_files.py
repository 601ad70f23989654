"""Saving each kind of thing, and files that are mistaken for a policy's."""

import gzip
import zipfile
from pathlib import Path

import numpy as np
import pytest

import handiwork
from handiwork import HandiworkError, InputError
from handiwork.sim.snapshots import as_snapshot

SAMPLES = Path(__file__).parents[1] / "samples"
KINDS = {
    "state": (handiwork.load, "zoo:hopper"),
    "camera": (handiwork.load, SAMPLES / "policy-format-3"),
    "skills": (handiwork.load, SAMPLES / "policy-format-4"),
    "meta": (handiwork.load, SAMPLES / "policy-format-5" / "rl2.safetensors"),
    "reward": (handiwork.load_reward, SAMPLES / "reward-format-1"),
    "snapshot": (as_snapshot, next((SAMPLES / "snapshot-format-1").glob("*.safetensors"))),
}


@pytest.mark.parametrize("kind", KINDS)
def test_it_saves_under_home_or_names_the_path(kind, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    load, source = KINDS[kind]
    (thing := load(source)).save("~/new/folder/file")
    assert repr(load(tmp_path / "new/folder/file")) == repr(thing)
    for bad in "new", "new/folder/file/below":
        with pytest.raises(HandiworkError, match=str(tmp_path / bad)):
            thing.save(f"~/{bad}")
    with pytest.raises(InputError, match="must be a path"):
        thing.save(None)


def test_a_policy_with_no_weights_says_so(tmp_path):
    with pytest.raises(InputError, match="no weights to save"):
        handiwork.load("random").save(tmp_path / "file")


@pytest.mark.parametrize("model", ["zoo:mt10", "zoo:mt10-camera", "random"])
def test_act_takes_a_seed(model):
    policy = handiwork.load(model)
    obs = policy.blank_observation()
    wanted = policy.act(obs, "push", rng=np.random.default_rng(0))
    np.testing.assert_array_equal(policy.act(obs, "push", rng=0), wanted)
    for bad in -1, 0.5, "zero":
        with pytest.raises(InputError, match="rng must be"):
            policy.act(obs, "push", rng=bad)


def test_other_programs_files_are_named(tmp_path):
    (tmp_path / "a.onnx").write_bytes(b"\x08\x08\x12\x09handiwork")
    (tmp_path / "a.tar.gz").write_bytes(gzip.compress(b"entry"))
    (tmp_path / "a.pth").write_bytes(b"\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19.")
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as file:
        file.writestr("policy.pth", "")
    kinds = {"onnx": "not a whole ONNX graph", "tar.gz": "not a whole .tar.gz archive"}
    kinds |= {"pth": "PyTorch.*give", "zip": "Baselines3.*give"}
    for suffix, kind in kinds.items():
        with pytest.raises(InputError, match=kind):
            handiwork.load(tmp_path / f"a.{suffix}")


@pytest.mark.parametrize("old", ["policy-format-5/rl2.safetensors", "run-format-4-ppo"])
def test_the_current_formats_samples_hold_their_policies(old):
    samples = Path(__file__).parents[1] / "samples"
    policy = handiwork.load(samples / old)
    stored = handiwork.load(samples / "policy-format-6" / f"{policy.kind}.safetensors")
    assert stored.header() == policy.header()
    np.testing.assert_equal(stored.arrays(), policy.arrays())


def test_the_sample_of_discrete_actions_takes_the_largest_logit():
    policy = handiwork.load(SAMPLES / "policy-format-6" / "categorical.safetensors")
    assert policy.act([[0, 0, -1, 0], [0, 0, 1, 0]]).tolist() == [0, 1]  # push under the pole
