"""Preprocessing, networks, labels and the master's update, against values worked by hand."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import handiwork
from handiwork import MasterConfig, SkillsConfig
from handiwork.algos.skills.cloning import demonstrations
from handiwork.algos.skills.cloning import learner as cloning
from handiwork.algos.skills.master import update
from handiwork.algos.skills.networks.master import MasterNetwork
from handiwork.algos.skills.networks.skills import SkillNetwork
from handiwork.algos.skills.vision.augmentation import PRESETS, augmented
from handiwork.algos.skills.vision.preprocessing import Preprocessor
from handiwork.policy.layers import Layers, initial_weights
from handiwork.sim.ur5.rows import as_rows


def test_a_map_shows_the_cube_at_its_offset_from_any_view():
    pool, preprocessor = handiwork.make("ur5-bowl-rand-cam"), Preprocessor("map", "rgbd")
    pool.hide_frames()
    states, _ = pool.reset(options={"goals": [0]})
    rows = np.repeat(as_rows(pool.scene, pool.rows()), 3)
    frames = pool.draw(preprocessor.camera(), rows, np.arange(1, 4))  # the arm hides it in view 0
    tools = np.tile(states[0, 7:10] - (0.0, 0.02, 0.0), (3, 1))
    maps = preprocessor(frames, tools).astype(float)
    assert maps.shape == (3, 24, 24, 7)
    offsets = 0.03 * np.sinh((np.arange(24) - 11.5) / 11.5 * np.arcsinh(0.65 / 0.03))
    near = np.abs(offsets) < 0.075
    areas = np.expm1(maps[..., :2] / 56).sum(axis=3)[:, near][:, :, near].sum(axis=1)
    np.testing.assert_allclose(areas @ offsets[near] / areas.sum(axis=1), 0.02, atol=0.009)
    assert maps[:, near][:, :, near, 4].max() > 2 * maps[:, near][:, :, near, 5].max()  # red


@pytest.mark.parametrize("preset", PRESETS)
def test_each_augmentation_changes_depth_and_none_does_not(preset):
    rng = np.random.default_rng(0)
    clip = rng.integers(20, 200, (3, 40, 40, 1)).astype(np.uint8)
    labels, before = np.zeros((3, 40, 40), np.uint8), clip.copy()
    changed = [(augmented(preset, clip, labels, rng) != clip).any() for _ in range(8)]
    assert any(changed) == (preset != "none") and (clip == before).all()


def test_black_pixels_come_at_their_published_rate():
    rng, clip = np.random.default_rng(0), np.full((1, 50, 50, 1), 100, np.uint8)
    shares = np.array(
        [(augmented("dropout", clip, clip[..., 0], rng) == 0).mean() for _ in range(300)]
    )
    assert (shares > 0).mean() == pytest.approx(2 / 3, abs=0.08)
    assert shares[shares > 0].mean() == pytest.approx(0.03, abs=0.002)


@pytest.mark.parametrize(("side", "stride"), [(3, 1), (3, 2), (7, 2), (1, 2)])
def test_a_convolution_is_xlas(side, stride):
    rng = np.random.default_rng(0)
    x, kernel = rng.random((2, 8, 10, 3), "f4"), rng.random((side, side, 3, 5), "f4")
    weights = {"c/kernel": kernel.reshape(-1, 5), "c/bias": np.zeros(5, "f4")}
    padding, layout = [(side // 2, side // 2)] * 2, ("NHWC", "HWIO", "NHWC")
    wanted = jax.lax.conv_general_dilated(x, kernel, (stride,) * 2, padding, None, None, layout)
    np.testing.assert_allclose(Layers(np, weights).conv("c", x, 5, side, stride), wanted, rtol=1e-5)


def test_the_published_network_is_a_resnet_18_with_film():
    network = SkillNetwork("resnet18", "film", "depth", (32, 64, 128, 256), 3, 4, 4)
    shapes = network.shapes()
    layers = [name for name in shapes if name.endswith("kernel") and "conv0" not in name]
    assert len(layers) == 18 and sum("gamma" in name for name in shapes) == 8
    assert shapes["stem/kernel"] == (7 * 7 * 3, 32) and shapes["out/kernel"] == (256, 4 * 8)
    weights = initial_weights(shapes, np.random.default_rng(0), 1.0)
    assert network.features(Layers(np, weights), *network.blank_inputs()).shape == (1, 7, 7, 256)


@pytest.mark.parametrize("architecture", ["film", "skills", "flat"])
def test_only_a_flat_network_ignores_the_skill(architecture):
    network, rng = (
        SkillNetwork("compact", architecture, "depth", (8, 8), 2, 3, 1),
        np.random.default_rng(0),
    )
    weights = {name: 0.2 * rng.standard_normal(s, "f4") for name, s in network.shapes().items()}
    frames = np.repeat(rng.integers(99, size=(1, 2, 24, 24, 4)).astype("u1"), 3, axis=0)
    inputs = frames, np.ones((3, 5), "f4"), np.arange(3), np.zeros(3, bool)
    ours = network.outputs(Layers(np, weights), *inputs)
    compiled = jax.jit(lambda weights, *inputs: network.outputs(Layers(jnp, weights), *inputs))
    np.testing.assert_allclose(compiled(weights, *inputs), ours, atol=1e-4)
    assert np.allclose(ours[0], ours[2], atol=1e-5) == (architecture == "flat")


def test_labels_look_ahead_within_their_skill():
    actions = np.repeat(np.arange(6.0)[:, None], 7, axis=1)
    episode = {"skills": np.array([3, 3, 3, 3, 0, 0]), "actions": actions}
    labels = demonstrations.targets(SkillsConfig(horizons=(1, 3), grip_lead=1), episode)
    assert labels[:, :, 1].T.tolist() == [[0, 1, 2, 3, 4, 5], [2, 3, 3, 3, 5, 5]]
    assert labels[:, 0, 0].tolist() == [1, 2, 3, 3, 5, 5]


def test_the_cloning_loss_by_hand():
    network = SkillNetwork("compact", "film", "depth", (4,), 1, 4, 2)
    weights = initial_weights(network.shapes(), np.random.default_rng(0), 1.0)  # outputs are 0
    batch = cloning.Batch(*network.blank_inputs(), np.ones((1, 2), int), np.full((1, 2, 6), 2.0))
    loss = jax.jit(cloning.loss, static_argnums=0)(network, weights, batch)
    assert loss == pytest.approx(2 * (0.9 * 4 + 0.1 * np.log(2)))


@pytest.mark.parametrize(("use_gae", "first"), [(False, 0.25), (True, 0.4375)])
def test_a_choice_is_discounted_once_however_long_it_lasts(use_gae, first):
    network = MasterNetwork((1, 1), 0, 2, (2,))
    weights = {name: np.zeros(shape, "f4") for name, shape in network.shapes().items()}
    weights["critic/out/bias"][:] = 1.0
    batch = update.Batch(
        *(np.zeros((5, 1)), np.zeros((5, 1)), None, None),
        rewards=np.array([0, 0, 1, 0, 0.0]),
        terminated=np.array([0, 0, 1, 0, 0], bool),
        linked=np.array([1, 1, 0, 0, 0], bool),
        real=np.array([1, 1, 1, 1, 0], bool),
    )
    config = MasterConfig(gamma=0.5, gae_lambda=0.25, use_gae=use_gae)
    estimates = jax.jit(update.estimates, static_argnums=(0, 1))
    advantages, returns = jax.device_get(estimates(config, network, weights, batch))
    np.testing.assert_allclose(returns[:4], [first, 0.5, 1.0, 0.5])
    assert advantages[:4].mean() == pytest.approx(0, abs=1e-6)
