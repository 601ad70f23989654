"""What `export` writes is a model too."""

import io
import tarfile

import numpy as np
import pytest

import handiwork
from handiwork import InputError

FEW = {"episodes": 2, "sim": "native"}


def lengths(model, task, **settings):
    return [e["length"] for e in handiwork.evaluate(model, task, **FEW | settings)["per_episode"]]


@pytest.mark.parametrize("name", ["entry.tar.gz", "graph.onnx"])
def test_it_plays_as_its_policy_does_and_only_its_own_task(name, tmp_path):
    file = handiwork.export("zoo:mt10", tmp_path / name, task="door-open")
    assert lengths(file, "door-open") == lengths("zoo:mt10", "door-open")
    assert handiwork.load(file).taught is False
    with pytest.raises(InputError, match="not trained on push-v3, only on door-open-v3"):
        handiwork.evaluate(file, "push", **FEW)
    with pytest.raises(InputError, match="has no network to export"):
        handiwork.export(file, tmp_path / "again.onnx")


def test_a_camera_graph_gets_the_frames_of_a_v2_evaluator(tmp_path):
    graph = handiwork.load(handiwork.export("zoo:mt10-camera", tmp_path / "a.onnx"))
    (pool := handiwork.make("push")).reset()
    actions = [
        policy.step(None, policy.observe(pool, pool.observations(), np.arange(1)), np.ones(1, int))
        for policy in (graph.with_frames("fast"), handiwork.load("zoo:mt10-camera"))
    ]
    np.testing.assert_allclose(actions[0][1], actions[1][1], atol=0.02)


def test_an_archive_with_code_of_its_own_is_refused_and_not_run(tmp_path):
    original, trace = (
        handiwork.export("zoo:mt10", tmp_path / "a.tgz", task="push"),
        tmp_path / "ran",
    )
    with tarfile.open(original) as old, tarfile.open(tmp_path / "b.tgz", "w:gz") as new:
        new.addfile(member := old.getmember("policy.safetensors"), old.extractfile(member))
        code = old.extractfile("agent.py").read() + f"open({str(trace)!r}, 'w')".encode()
        (member := tarfile.TarInfo("./agent.py")).size = len(code)
        new.addfile(member, io.BytesIO(code))
    with pytest.raises(InputError, match=r"agent\.py of its own.*capnp://"):
        handiwork.load(tmp_path / "b.tgz")
    assert not trace.exists()
    tarfile.open(tmp_path / "c.tgz", "w:gz").close()
    with pytest.raises(InputError, match=r"has no agent\.py at its top"):
        handiwork.load(tmp_path / "c.tgz")
