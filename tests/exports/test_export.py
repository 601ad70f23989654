import json
import runpy
import subprocess
import sys
import tarfile
import venv
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from peers import Client, array_of, entries, listening, run

import handiwork
from handiwork.cli import main
from handiwork.policy.encoder import Encoder
from handiwork.policy.network import NetworkPolicy

ROOT = Path(__file__).parents[2]


def export(model, out, *flags):
    assert main(["export", "--model-path", str(model), "--out", str(out), *flags]) == 0
    return out


def extract(archive, folder):
    with tarfile.open(archive) as file:
        file.extraction_filter = getattr(tarfile, "data_filter", None)  # from Python 3.11.4
        file.extractall(folder)


def visited(policy, task):
    """The observations of one episode."""
    pool = handiwork.make(task)
    history = [pool.reset()[0]]
    for _ in range(60):
        history.append(pool.step(policy.act(history[-1], task))[0])
    return np.concatenate(history)


@pytest.mark.parametrize("model", ["zoo:mt10", "zoo:mt50"])
def test_onnx_runtime_agrees_with_the_policy(model, tmp_path):
    policy, path = handiwork.load(model), export(model, tmp_path / "a.ONNX")
    onnx.checker.check_model(onnx.load_from_string(path.read_bytes()), full_check=True)
    session = onnxruntime.InferenceSession(path.read_bytes())
    assert tuple(json.loads(session.get_modelmeta().custom_metadata_map["tasks"])) == policy.tasks
    obs = np.concatenate([visited(policy, task) for task in ("reach", "push")])
    ids = np.arange(len(obs)) % len(policy.tasks)
    (actions,) = session.run(["action"], {"obs": obs, "task": ids})
    np.testing.assert_allclose(
        actions, policy.act(obs, [policy.tasks[i] for i in ids]), atol=1e-5, rtol=0
    )

    session = onnxruntime.InferenceSession(export(model, tmp_path / "b.onnx", "--task", "Push"))
    (actions,) = session.run(None, {"obs": obs})
    np.testing.assert_allclose(actions, policy.act(obs, "push"), atol=1e-5, rtol=0)


@pytest.mark.parametrize("squash", [False, True])
def test_a_graph_keeps_heads_sizes_and_bounds(squash, tmp_path):
    rng = np.random.default_rng(0)

    def draw(*shape):
        return rng.normal(0, 0.6, shape).astype("f4")

    encoder = Encoder("raw", rng.normal(size=5), rng.uniform(1, 2, 5), 3)
    layers = [(draw(8, 7), draw(7)), (draw(7, 6), draw(6))]
    bounds = np.array([[0, -3], [2, 9]], "f4")
    policy = NetworkPolicy(("a", "b", "c"), encoder, layers, draw(3, 2), bounds, squash)
    policy.save(tmp_path / "policy.safetensors")
    obs, ids = rng.normal(size=(60, 5)), np.arange(60) % 3
    session = onnxruntime.InferenceSession(export(tmp_path, tmp_path / "a.onnx"))
    (actions,) = session.run(None, {"obs": obs, "task": ids})
    np.testing.assert_allclose(actions, policy.act(obs, ["abc"[i] for i in ids]), atol=1e-5)


class Negated(NetworkPolicy):
    kind = "negated"

    def step(self, carry, obs, task_ids):
        return carry, -super().step(carry, obs, task_ids)[1]


@pytest.mark.parametrize("name", ["a.onnx", "a.tgz"])
def test_a_users_own_kind_is_refused_by_name(name, tmp_path, capsys):
    base = handiwork.load("zoo:mt10")
    Negated.from_stored(base.header(), base.arrays()).save(file := tmp_path / "own")
    assert main(["export", "--model-path", str(file), "--out", str(tmp_path / name)]) == 2
    assert "negated" in capsys.readouterr().err and list(tmp_path.iterdir()) == [file]


def test_a_submission_needs_a_task_unless_it_has_a_camera(tmp_path, capsys):
    assert main(["export", "--model-path", "zoo:mt10", "--out", str(tmp_path / "a.tgz")]) == 2
    assert "give --task with one of reach-v3" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [] and export("zoo:mt10-camera", tmp_path / "a.tgz")


def test_a_submission_reads_the_benchmarks_one_hot(tmp_path, monkeypatch):
    policy = handiwork.load("zoo:mt10")
    (policy := replace(policy, tasks=policy.tasks[::-1])).save(tmp_path / "reversed")
    extract(export(tmp_path / "reversed", tmp_path / "a.tgz", "--task", "push"), tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    agent, obs = runpy.run_path(tmp_path / "agent.py")["RLAgent"](), np.full(39, 0.2)
    np.testing.assert_array_equal(agent.act([*obs, *np.eye(10)[0]]), policy.act(obs, "reach"))


def test_state_and_camera_submissions_answer_from_a_clean_environment(tmp_path):
    archive = export("zoo:mt50", tmp_path / "entry.tar.gz", "--format", "Kinitro", "--task", "push")
    extract(archive, tmp_path / "entry")
    # PyTorch is gigabytes, and only the platform's own server imports it.
    requirements = (tmp_path / "entry" / "requirements.txt").read_text().splitlines()
    requirements.remove("torch")
    (tmp_path / "needed.txt").write_text("\n".join(requirements))
    venv.create(tmp_path / "env", symlinks=True)
    python = tmp_path / "env" / "bin" / "python"
    install = [sys.executable, "-m", "pip", "--python", python, "install", "-q", "--no-compile"]
    subprocess.run(
        [*install, "-r", tmp_path / "needed.txt", "-c", ROOT / "requirements.lock"], check=True
    )
    installed = [path.name for path in tmp_path.glob("env/lib/*/site-packages/*")]
    assert "numpy" in installed and not {"jax", "mujoco", "handiwork"} & set(installed)

    policy, obs = handiwork.load("zoo:mt50"), np.full(39, 0.2)

    async def talk(port):
        v1, v2 = await Client.connect(port, 1), await Client.connect(port, 2)
        return [await v1.act(obs), await v2.act([*obs, *np.eye(10)[0]])]

    expected = policy.act([obs, obs], ["push", "reach"])
    flags = "entry/main.py", "--host", "127.0.0.1", "--port", "0"
    with listening(python, "-E", *flags, cwd=tmp_path) as server:
        np.testing.assert_array_equal(run(talk(server.port)), expected)
        # Our own client names the task, and the platform's server would not pass that on.
        named = handiwork.load(server.address).act(obs, "reach")
        np.testing.assert_array_equal(named, expected[0])

    # The platform brings its own main.py and server, which use only this.
    (tmp_path / "entry" / "main.py").write_text(
        "from agent import RLAgent\n"
        "agent = RLAgent()\n"
        "agent.reset()\n"
        "print([agent.act(obs).tolist() for obs in ([0.2] * 39, {'__value__': [0.2] * 39})])"
    )
    printed = subprocess.check_output([python, "-E", "entry/main.py"], cwd=tmp_path)
    np.testing.assert_array_equal(json.loads(printed), [expected[0]] * 2)

    extract(export("zoo:mt10-camera", tmp_path / "camera.tgz"), tmp_path / "camera")
    image = np.random.default_rng(0).integers(256, size=(3, 480, 480), dtype=np.uint8)
    sent = {"observation.state": np.append(obs[:4], np.eye(10)[1]), "observation.image": image}

    async def show(port):
        client = await Client.connect(port, 2)
        return array_of((await client.agent.act(entries(sent))).action)

    with listening(python, "-E", "camera/main.py", "--port", "0", cwd=tmp_path) as server:
        action = handiwork.RLAgent(model_path="zoo:mt10-camera").act(sent)
        np.testing.assert_allclose(run(show(server.port)), action, atol=1e-5)
