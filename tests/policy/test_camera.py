"""A camera policy: what it may see, its run, and each way of using it."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from peers import SERVE, Client, array_of, entries, listening, run
from tiny import CAMERA
from toys import metrics, train

import handiwork
from handiwork import Camera, InputError
from handiwork.cli import main
from handiwork.sim.suites import SUITES

MODEL = "zoo:mt10-camera"
SAMPLES = Path(__file__).parents[1] / "samples"


@pytest.fixture(scope="module")
def moment():
    """What an evaluator sends on push, and the action for the same moment in the pool."""
    policy = handiwork.load(MODEL)
    pool = handiwork.make("push", num_goals=2, camera=policy.camera)
    obs, _ = pool.reset()
    for _ in range(10):
        obs, *_ = pool.step(policy.act(obs, "push"))
    frame = pool.frames(Camera("corner", 480, upright=False, shadows=True))["rgb"][0]
    sent = {
        "observation.state": np.append(obs["observation"][0, :4], np.eye(10)[1]),
        "observation.image": np.ascontiguousarray(frame[::-1].transpose(2, 0, 1)),
    }
    return sent, policy.act(obs, "push")[0]


def test_the_zoo_policy_is_as_good_as_its_card_says():
    policy = handiwork.load(MODEL)
    assert (policy.tasks, policy.taught) == (SUITES["MT10"], True)
    played = handiwork.evaluate(
        policy, "push,drawer-open", episodes=4, max_steps=150, sim="native", frames="fast"
    )
    assert played["frames"] == "fast"
    for task, score in played["tasks"].items():
        assert score["success_rate"] >= policy.card["scores"][0]["tasks"][task] - 0.25


def test_it_sees_the_frame_and_its_hand_and_nothing_else():
    policy = handiwork.load(MODEL)
    pool = handiwork.make("reach", 2, num_goals=2, goal_order="fixed")
    obs, envs, ids = pool.reset()[0], np.arange(2), np.zeros(2, int)
    blind = np.where(np.arange(39) < 4, obs, np.nan)
    seen = policy.observe(pool, blind, envs)
    seen = seen._replace(images=np.asarray(seen.images))
    np.testing.assert_allclose(policy.estimate(seen, ids)[:, -3:], obs[:, -3:], atol=0.04)
    actions = policy.step(None, seen, ids)[1]
    swapped = policy.step(None, seen._replace(images=seen.images[::-1]), ids)[1]
    assert np.isfinite(actions).all() and (actions[0] != actions[1]).any()
    np.testing.assert_array_equal(swapped, actions[::-1])  # the hands are alike at the start


def test_a_foreign_v2_client_gets_its_action_and_clear_refusals(moment):
    sent, action = moment

    async def talk(port):
        client = await Client.connect(port, version=2)
        wide = sent | {"observation.image": np.zeros((3, 60, 84), np.uint8)}
        assert "square frame" in await client.refusal(entries(wide))
        assert "observation.image" in await client.refusal(entries({"__value__": np.zeros(49)}))
        return array_of((await client.agent.act(entries(sent))).action)

    with listening(*SERVE, "--model-path", MODEL) as server:
        np.testing.assert_allclose(run(talk(server.port)), action, atol=0.02)
        # Our own client finds out that frames are wanted, and sends stock ones unless told.
        short = {"episodes": 1, "max_steps": 4, "sim": "native"}
        remote = handiwork.evaluate(server.address, "drawer-open", **short)
        assert remote == handiwork.evaluate(MODEL, "drawer-open", frames="stock", **short)
        assert remote["frames"] == "stock"
        fast = handiwork.evaluate(server.address, "drawer-open", episodes=1, frames="fast")
        assert fast["success_rate"] == 1 and fast["frames"] == "fast"


def test_it_is_exported_filmed_and_scored(moment, tmp_path, capsys):
    sent, _ = moment
    for name in "a.onnx", "a.tar.gz":
        assert main(["export", "--model-path", MODEL, "--out", str(tmp_path / name)]) == 0
    inputs = {"obs": sent["observation.state"][None, :4], "image": sent["observation.image"][None]}
    session = onnxruntime.InferenceSession(tmp_path / "a.onnx")
    (actions,) = session.run(None, inputs | {"task": np.array([1])})
    np.testing.assert_allclose(actions[0], handiwork.RLAgent(model_path=MODEL).act(sent), atol=1e-3)
    flags = ["--model-path", MODEL, "--task", "drawer-close"]
    film = ["--size", "32", "--steps-per-frame", "50", "--out", str(tmp_path / "a.gif")]
    assert main(["video", *flags, *film]) == 0
    assert main(["eval", *flags, "--episodes", "1", "--max-steps", "2", "--no-tensorboard"]) == 0
    out = capsys.readouterr().out
    assert "1 of 1 succeeded" in out and "with stock frames" in out


def test_the_state_estimator_learns_where_the_object_is(tmp_path):
    settings = {"task": "drawer-open,window-open", "num_goals": 20}
    train(tmp_path / "whole", CAMERA, steps=900, **settings)
    errors = [line["losses/object_error"] for line in metrics(tmp_path / "whole")]
    assert errors[-1] < 0.5 * errors[0]


def test_the_stored_sample_acts_as_it_did():
    folder = SAMPLES / "policy-format-3"
    rgb = np.random.default_rng(0).integers(256, size=(16, 16, 3), dtype=np.uint8)
    action = handiwork.load(folder).act({"rgb": rgb, "observation": [0.0, 0.6, 0.2, 1.0]})
    np.testing.assert_allclose(action, json.loads((folder / "action.json").read_text()), atol=1e-5)


def test_where_a_state_policy_is_needed_it_is_refused(tmp_path):
    for call, message in [
        (lambda: handiwork.load(MODEL).act(np.zeros(39), "push"), "takes the keys"),
        (lambda: train(tmp_path / "a", model_path=MODEL), "of the kind camera"),
        (lambda: train(tmp_path / "b", replace(CAMERA, teacher=MODEL)), "must act on states"),
        (lambda: train(tmp_path / "c", CAMERA, task="Pendulum-v1"), "not Pendulum-v1"),
        (lambda: train(tmp_path / "d", CAMERA, task="push,reach", sequence=True), "all tasks at"),
        (lambda: train(tmp_path / "e", replace(CAMERA, second_camera="corner")), "must differ"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
