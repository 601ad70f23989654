"""Parts of the native simulator whose rare branches whole episodes seldom reach."""

import ctypes

import mujoco
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from metaworld.utils.reward_utils import hamacher_product, tolerance
from scipy.spatial.transform import Rotation

from handiwork.sim.metaworld import capi, shaping
from handiwork.sim.metaworld.sensing import matrix_to_xyzw

seeded = settings(derandomize=True, deadline=None)
scores = st.floats(0, 1)
margins = st.just(0.0) | st.floats(1e-3, 2)


def test_hand_worked_values():
    assert shaping.near(0.05, 0.05, 0.2) == 1.0
    assert shaping.near(0.25, 0.05, 0.2) == pytest.approx(0.1)
    assert shaping.near_gaussian(0.45, 0.05, 0.2) == pytest.approx(1e-4)
    assert shaping.both(0.5, 0.5) == pytest.approx(1 / 3)
    assert shaping.both(0.0, 0.0) == 0.0


@seeded
@given(st.floats(-2, 2), scores, scores, margins)
def test_tolerances_equal_the_stock_ones(value, low, width, margin):
    expected = tolerance(value, (low, low + width), margin, "long_tail")
    assert shaping.within(value, low, low + width, margin) == pytest.approx(expected, abs=1e-12)
    expected = tolerance(abs(value), (0, width), margin, "gaussian")
    assert shaping.near_gaussian(abs(value), width, margin) == pytest.approx(expected, abs=1e-12)


@seeded
@given(st.floats(0, 1, width=32), scores, scores)
def test_mixed_numbers_round_as_numpy_does(single, a, b):
    ours = shaping.both_mixed(shaping.Mixed(single, True), a) * 2.0 + b
    expected = np.float32(hamacher_product(np.float32(single), a)) * 2.0 + b
    assert ours.value == float(expected)


def test_quaternions_have_scipys_signs_on_ties_too():
    matrices = [
        *Rotation.random(200, rng=0).as_matrix(),
        *Rotation.create_group("O").as_matrix().round(),
    ]
    for matrix in matrices:
        expected = Rotation.from_matrix(matrix).as_quat()
        np.testing.assert_allclose(matrix_to_xyzw(matrix.ravel()), expected, atol=1e-12)


def test_struct_layouts_match_the_library():
    scene = "<mujoco><worldbody><geom size='1'/><body pos='0 0 1'><freejoint/><geom size='1'/>"
    model = mujoco.MjModel.from_xml_string(scene + "<site/></body></worldbody></mujoco>")
    data = mujoco.MjData(model)
    mujoco.mj_step(model, data)

    def read(address, dtype):
        return np.frombuffer(ctypes.string_at(int(address), dtype.itemsize), dtype)[0]

    for name in "body_pos", "site_pos", "body_mass", "dof_damping", "geom_friction", "bvh_aabb":
        assert read(model._address, capi.MODEL)[name] == getattr(model, name).ctypes.data
    time, ncon, nefc, contact, forces = read(data._address, capi.DATA).item()
    assert (time, ncon, nefc, forces) == (0.002, 1, data.nefc, data.efc_force.ctypes.data)
    assert read(contact, capi.CONTACT).item() == (0, 1, 0)
