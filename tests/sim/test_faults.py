"""What MuJoCo meets by exiting, or by going on wrongly, is an exception."""

import ctypes
from pathlib import Path

import mujoco
import numpy as np
import pytest

import handiwork
from handiwork import HandiworkError
from handiwork.sim.metaworld import capi

LIBRARY = ctypes.CDLL(str(next(Path(mujoco.__file__).parent.glob("libmujoco.*"))))
BOXES = """
SCENE = "".join(
    f'<body name="b{i}" pos="{0.0199 * (i % 12)} {0.7 + 0.0199 * (i // 12)} 0.0099">'
    '<freejoint/><geom type="box" size="0.01 0.01 0.01"/></body>'
    for i in range(144)
)
OBJECTS, start, reward, success = "b0", dict, len, bool
"""


@pytest.fixture(autouse=True)
def nothing_is_left_or_printed(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    yield
    assert not (tmp_path / "MUJOCO_LOG.TXT").exists() and capfd.readouterr() == ("", "")


def set_arena(model, size):
    content = (ctypes.c_char * capi.MODEL.itemsize).from_address(model._address)
    np.frombuffer(content, capi.MODEL)["narena"] = size


def test_the_arena_holds_144_loose_boxes(tmp_path):
    from handiwork.sim.metaworld.own.definition import read_definition
    from handiwork.sim.metaworld.own.scene import build_spec

    (tmp_path / "boxes.py").write_text(BOXES)
    model = build_spec(read_definition(str(tmp_path / "boxes.py"))).compile()
    model.opt.iterations, data = 1, mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    assert not data.warning.number.any()
    assert 100e6 < data.maxuse_arena < model.narena / 2  # MuJoCo's default is 90 MB


def test_a_full_arena_stops_a_native_step_on_any_thread():
    pool = handiwork.make("push", 4, num_goals=5, threads=2, progress=False)
    pool.reset()
    saved, actions, model = pool.snapshot(), np.ones((4, 4)), pool._scenes[0].model
    expected, usual, messages = pool.step(actions)[0], model.narena, ""
    pool.restore(saved)
    pool._steppers._thread_data.clear()
    for size in 2048, 8192, 40_000:
        set_arena(model, size)
        with pytest.raises(HandiworkError, match=r"failed in environment 0 \(push-v3\)") as caught:
            pool.step(actions)
        messages += str(caught.value)
    assert "stack overflow" in messages and "Too many contacts" in messages
    with pytest.raises(HandiworkError, match="failed in sequence 0, at its action 0"):
        pool.rollout(np.ones((4, 2, 4)))
    set_arena(model, usual)
    np.testing.assert_array_equal(pool.step(actions)[0], expected)


@pytest.mark.parametrize(
    ("kind", "words"), [("CONTACTFULL", "Too many contacts"), ("CNSTRFULL", "of constraints")]
)
def test_dropped_contacts_stop_a_stock_step_and_reset(monkeypatch, kind, words):
    pool = handiwork.make("push", num_goals=5, sim="stock")
    pool.reset()
    warning, step, due = getattr(mujoco.mjtWarning, f"mjWARN_{kind}"), mujoco.mj_step, []

    def dropping(model, data, **more):
        step(model, data, **more)
        if due:
            LIBRARY.mj_warning(ctypes.c_void_p(data._address), int(due.pop()), 1)

    monkeypatch.setattr(mujoco, "mj_step", dropping)
    for call, where in (lambda: pool.step(np.ones((1, 4))), "environment 0"), (pool.reset, "reset"):
        due.append(warning)
        with pytest.raises(HandiworkError, match=f"{where}.*{words}"):
            call()


def test_a_full_arena_stops_a_ur5_step_on_any_thread():
    pool = handiwork.make("ur5-bowl", 4, threads=2)
    pool.reset()
    saved, actions, physics = pool.snapshot(), pool.action_space.sample(), pool._physics
    expected, model = pool.step(actions)[0], physics._models[0]
    pool.restore(saved)
    usual = model.narena
    for size in 4096, 8192, 12288:
        set_arena(model, size)
        physics._datas[:] = [mujoco.MjData(model) for _ in range(2)]
        with pytest.raises(HandiworkError, match=r"failed in environment 0.*(arena|overflow)"):
            pool.step(actions)
    set_arena(model, usual)
    physics._datas[:] = [mujoco.MjData(model) for _ in range(2)]
    np.testing.assert_array_equal(pool.step(actions)[0], expected)


def test_divergence_stops_a_gymnasium_step():
    pool = handiwork.make("Hopper-v5", threads=1)
    pool.reset()
    pool._group._envs[0].unwrapped.data.qvel[0] = 1e30
    with pytest.raises(HandiworkError, match=r"Hopper-v5 failed.*unstable"):
        pool.step(np.zeros((1, 3)))


def test_other_warnings_are_logged(caplog):
    handiwork.make("ur5-bowl")
    LIBRARY.mju_warning(b"100%% harmless")
    assert caplog.messages == ["100% harmless"]
