import json
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st

import handiwork
from handiwork import InputError
from handiwork.files import load_arrays, save_arrays

SAMPLES = Path(__file__).parent.parent / "samples"
RUN = SAMPLES / "run-format-1"
FILE = RUN / "policy.safetensors"


@pytest.mark.parametrize("name", ["run-format-1", "run-format-2-ppo", "run-format-2-sac"])
@pytest.mark.parametrize("inside", ["", "policy.safetensors"])
def test_the_stored_samples_still_give_their_actions(name, inside):
    model = SAMPLES / name / inside
    expected = json.loads((SAMPLES / f"{name}-actions.json").read_text())
    actions = handiwork.load(model).act(expected["observations"], expected["tasks"])
    np.testing.assert_allclose(actions, expected["actions"], atol=1e-5)


def test_the_stored_sample_still_solves_its_tasks():
    result = handiwork.evaluate(RUN, "drawer-close,reach", episodes=5, sim="native")
    assert result["success_rate"] >= 0.9


def test_one_observation_or_a_batch_and_the_task_matters():
    policy, obs = handiwork.load(RUN), np.full((2, 39), 0.1)
    obs[:, [1, 19, 37]] = 0.6
    one = policy.act(obs[0], task="Reach")
    assert one.shape == (4,) and one.dtype == np.float32
    mixed = policy.act(obs, ["reach", "drawer-close"])
    np.testing.assert_allclose(mixed[0], one, atol=1e-5)
    assert np.abs(mixed).max() <= 1 and (mixed[0] != mixed[1]).any()


@pytest.mark.parametrize(
    ("obs", "task", "message"),
    [
        (np.zeros(39), None, "which task"),
        (np.zeros(39), "push", "not trained on push-v3"),
        (np.zeros(41), "reach", "without a one-hot"),
        (np.full(39, np.nan), "reach", "NaN"),
        (np.full(39, 1e300), "reach", "too large"),
        (np.zeros((2, 39)), ["reach"], "1 tasks for 2"),
        ({"a": 1}, "reach", "array of numbers"),
    ],
)
def test_bad_calls(obs, task, message):
    with pytest.raises(InputError, match=message):
        handiwork.load(RUN).act(obs, task)


@pytest.mark.parametrize(("task", "message"), [("MT10", "push-v3"), ("ML1:reach", "goal shown")])
def test_a_mismatched_model_is_not_scored(task, message):
    with pytest.raises(InputError, match=message):
        handiwork.evaluate(RUN, task)


def test_missing_and_foreign_models_are_refused(tmp_path):
    (tmp_path / "pickle").write_bytes(pickle.dumps({"weights": 1}))
    safetensors.numpy.save_file({"w": np.zeros(2)}, tmp_path / "other")
    save_arrays(tmp_path / "cache", "cache", {}, {})
    for name in ("pickle", "other", "cache"):
        with pytest.raises(
            InputError, match="a pickle" if name == "pickle" else "not a handiwork policy"
        ):
            handiwork.load(tmp_path / name)
    for model in (tmp_path, tmp_path / "nothing", "x" * 5000, "", None):
        with pytest.raises(InputError, match="give a policy file"):
            handiwork.load(model)


@settings(derandomize=True, deadline=None)
@given(st.integers(0, FILE.stat().st_size - 1), st.booleans())
def test_any_changed_byte_or_cut_is_refused(tmp_path_factory, position, cut):
    content = bytearray(FILE.read_bytes())
    content[position] ^= 1
    path = tmp_path_factory.getbasetemp() / "damaged"
    path.write_bytes(content[:position] if cut else content)
    with pytest.raises(InputError, match=r"damaged|not a handiwork"):
        handiwork.load(path)


def test_a_newer_format_and_unsound_weights_are_refused(tmp_path):
    path, policy = tmp_path / "policy", handiwork.load(RUN)
    header, arrays = load_arrays(FILE, "policy")
    save_arrays(path, "policy", header | {"version": 99}, arrays)
    with pytest.raises(InputError, match=r"format 99.*upgrade"):
        handiwork.load(path)
    replace(policy, tasks=("reach-v3",)).save(path)
    with pytest.raises(InputError, match="do not fit"):
        handiwork.load(path)
    replace(policy, log_std=policy.log_std * np.nan).save(path)
    with pytest.raises(InputError, match="NaN"):
        handiwork.load(path)


def test_the_expert_is_clipped_and_leaves_its_input_alone():
    obs, _ = handiwork.make("door-open", num_goals=1).reset()
    before = obs.copy()
    assert np.abs(handiwork.load("Expert").act(obs, "door-open")).max() == 1
    np.testing.assert_array_equal(obs, before)


def test_acting_loads_no_heavy_library():
    code = (
        "import sys, handiwork; handiwork.load(sys.argv[1]).act([0] * 39, 'reach');"
        "assert not {'jax', 'numba', 'mujoco'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, RUN], check=True)


def test_a_policy_saves_to_a_name_as_people_type_it(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    handiwork.load("zoo:hopper").save("~/my policies/sauté.safetensors")
    assert handiwork.load(tmp_path / "my policies" / "sauté.safetensors").tasks == ("Hopper-v5",)
