"""Folders that the real Orbax writes in kinitro-metaworld-agent's layout."""

import json
import shutil

import jax.numpy as jnp
import numpy as np
import orbax.checkpoint as ocp
import pytest
from toys import train

import handiwork
from handiwork import InputError
from handiwork.cli import main
from handiwork.sim.suites import SUITES

OBS = np.random.default_rng(0).uniform(-0.2, 0.8, 39)


def network(seed, tasks=10):
    rng, widths = np.random.default_rng(seed), (39 + tasks, 12, 12, 12, 8)
    return {
        f"layer_{i}": {
            "kernel": rng.normal(0, 0.3, widths[i : i + 2]).astype("f4"),
            "bias": rng.normal(0, 0.3, widths[i + 1]).astype("f4"),
        }
        for i in range(4)
    }


def action(layers, task_id):
    x = np.append(OBS, np.eye(len(layers["layer_0"]["kernel"]) - 39)[task_id])
    for layer in layers.values():
        output = x @ layer["kernel"] + layer["bias"]
        x = output.clip(0)
    return np.tanh(output[:4])


def save(run, step, layers, tasks=SUITES["MT10"], role="policy"):
    torso = {"ContinuousActionPolicyTorso_0": {"VanillaNetwork_0": {"MLP_0": layers}}}
    agent = {role: {"params": {"params": torso}, "step": jnp.array(3)}, "key": jnp.zeros(2)}
    states = [[f"env_{i}", {"tasks": [{"env_name": task}]}] for i, task in enumerate(tasks)]
    items = {"agent": ocp.args.StandardSave(agent), "env_states": ocp.args.JsonSave(states)}
    with ocp.CheckpointManager(run / "checkpoints") as manager:
        manager.save(step, args=ocp.args.Composite(**items))
    return run / "checkpoints" / str(step)


def test_a_run_gives_its_newest_step_and_a_named_step_itself(tmp_path):
    run, layers = tmp_path / "my run #1 100%", {90: network(0), 580: network(1)}
    for step, own in layers.items():
        save(run, step, own)
    (run / "checkpoints" / "900.orbax-checkpoint-tmp" / "agent").mkdir(parents=True)
    for path, step in {
        "": 580,
        "checkpoints": 580,
        "checkpoints/90": 90,
        "checkpoints/90/agent": 90,
    }.items():
        policy = handiwork.load(run / path)
        assert policy.tasks == SUITES["MT10"]
        np.testing.assert_allclose(
            policy.act(OBS, "pick-place"), action(layers[step], 2), atol=1e-6
        )
    with pytest.raises(InputError, match="no model at"):
        handiwork.load(run / "checkpoints" / "91")


def test_sac_keeps_the_same_network_as_its_actor(tmp_path):
    policy = handiwork.load(save(tmp_path, 1, network(2), role="actor"))
    np.testing.assert_allclose(policy.act(OBS, "push"), action(network(2), 1), atol=1e-6)


def test_the_tasks_come_from_the_environments_or_the_one_hots_size(tmp_path):
    step = save(tmp_path / "two", 1, network(0, 2), ["push-v3", "reach-v3"])
    assert handiwork.load(step).tasks == ("push-v3", "reach-v3")
    shutil.rmtree(step / "env_states")
    with pytest.raises(InputError, match="takes 41 values"):
        handiwork.load(step)
    agent = shutil.copytree(save(tmp_path / "all", 1, network(0, 50)) / "agent", tmp_path / "alone")
    assert handiwork.load(agent).tasks == SUITES["MT50"]


def test_it_is_a_model_for_scoring_export_and_training(tmp_path, capsys):
    model = str(save(tmp_path, 1, network(0, 2), ["reach-v3", "push-v3"]))
    flags = ["--episodes", "1", "--steps", "2", "--sim", "native", "--json", "--no-tensorboard"]
    assert main(["eval", "--model-path", model, *flags]) == 0
    assert list(json.loads(capsys.readouterr().out)["tasks"]) == ["reach-v3", "push-v3"]
    assert main(["export", "--model-path", model, "--out", str(tmp_path / "a.onnx")]) == 0
    config = handiwork.PPOConfig(envs_per_task=2, rollout_steps=20, learning_rate=1e-9)
    policy = train(tmp_path / "run", config, model_path=model, steps=1).policy
    np.testing.assert_allclose(policy.act(OBS, "push"), action(network(0, 2), 1), atol=1e-5)


def test_other_or_damaged_checkpoints_are_refused(tmp_path):
    def refused(step, message):
        with pytest.raises(InputError, match=message) as error:
            handiwork.load(step)
        assert "\n" not in str(error.value)

    refused(save(tmp_path, 1, network(0), role="critic"), "PPO or SAC network")
    refused(save(tmp_path, 2, network(0) | {"norm": {"scale": np.ones(3)}}), "PPO or SAC")
    refused(save(tmp_path, 3, network(0) | {"layer_1": network(0)["layer_0"]}), "do not fit")
    layers = network(0)
    layers["layer_2"]["bias"][0] = np.nan
    refused(save(tmp_path, 4, layers), "NaN")
    step = save(tmp_path, 5, network(0))
    (step / "env_states" / "metadata").write_text("[[")
    refused(step, "does not name the tasks")
    step = save(tmp_path, 6, network(0))
    largest = max(step.glob("agent/*/d/*"), key=lambda path: path.stat().st_size)
    largest.write_bytes(largest.read_bytes()[:100])
    refused(step, "is damaged")
    (step / "agent" / "manifest.ocdbt").unlink()
    refused(step, "is damaged")
