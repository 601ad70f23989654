"""Learning from pixels: PPO with a camera, and cloning a LeRobot dataset's frames."""

import io
import json
import shutil
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import safetensors.numpy
from PIL import Image
from tiny import CAMERA
from toys import metrics, train

import handiwork
from handiwork import InputError, ffmpeg
from handiwork.algos.imitation import backbone, visuomotor
from handiwork.algos.imitation.filmed import Examples, FilmedSteps, waypoints
from handiwork.algos.imitation.policy import Network, VisuomotorPolicy
from handiwork.algos.ppo import learner as ppo
from handiwork.cli import main
from handiwork.data.lerobot.frames import Frames
from handiwork.learn.vision.augmentation import shifted
from handiwork.learn.vision.estimator_update import initial_state
from handiwork.policy.interface import ImageObservation
from handiwork.policy.layers import Layers
from handiwork.policy.vision import estimator
from handiwork.policy.vision.views import VIEWS
from handiwork.run import job

SAMPLES = Path(__file__).parents[1] / "samples" / "policy-format-6"
TASKS = "drawer-close,reach"
BC = handiwork.BCConfig(batch_size=8, hidden_sizes=(16,), chunk_size=4, anneal=False)
PPO = handiwork.PPOConfig(camera="lerobot", envs_per_task=4, episode_steps=12, hidden_sizes=(8,))
PPO = replace(PPO, rollout_steps=6, num_gradient_steps=1, num_epochs=1, anneal=False)
PPO = replace(PPO, noise_fade=0.0, repeat_until=1.0, success_bonus=0.0)
TABLE = "data/chunk-000/file-000.parquet"


def recorded(folder, camera):
    rules = folder / "small.toml"
    rules.write_text(f"format_version = 1\nstate_values = 4\n[camera]\nsize = 160\n{camera}\n")
    how = {"format": "lerobot", "frames": "fast", "keep_failed": True, "max_steps": 12}
    return handiwork.record("expert", TASKS, folder / "demos", episodes=2, protocol=rules, **how)


@pytest.fixture(scope="module")
def demos(tmp_path_factory):
    return recorded(tmp_path_factory.mktemp("filmed"), 'name = "corner4"')


def cloning(demos, **more):
    return replace(BC, demos=str(demos), keep_failed=True, **more)


def assert_same(first, second):
    for name, array in first.arrays().items():
        np.testing.assert_array_equal(array, second.arrays()[name])


def test_ppos_actor_gets_estimates_and_its_critic_the_truth(tmp_path, monkeypatch):
    batches, update = [], ppo.update
    monkeypatch.setattr(ppo, "update", lambda *a: batches.append(a[2]) or update(*a))
    run = train(tmp_path / "run", PPO, task="push", steps=120, num_goals=3)
    assert (run.policy.kind, run.policy.taught) == ("camera", False)
    seen, true = batches[-1].actor_inputs, batches[-1].inputs
    np.testing.assert_allclose(seen[..., :4], true[..., :4], atol=1e-5)  # the hand
    assert (np.abs(seen[..., 4:6] - true[..., 4:6]).max(axis=-1) > 1e-4).all()  # the puck
    assert "losses/object_error" in metrics(tmp_path / "run")[-1]
    with pytest.raises(InputError, match="does not allow camera"):
        train(tmp_path / "other", handiwork.PPOConfig(camera="corner"), protocol="official")


def test_two_cameras_and_skipped_frames_resume_exactly(tmp_path):
    config = replace(CAMERA, camera="lerobot", second_camera="corner", frame_skip=3)
    config, settings = replace(config, teacher_share=0.0), {"task": "reach", "num_goals": 3}
    whole = train(tmp_path / "whole", config, steps=110, **settings)
    train(tmp_path / "parts", config, steps=50, **settings)
    assert_same(
        whole.policy, train(tmp_path / "parts", config, steps=110, resume=True, **settings).policy
    )
    assert [camera.name for camera in handiwork.load(tmp_path / "whole").cameras] == [
        "corner4",
        "corner",
    ]


def test_a_state_policy_can_start_it_and_the_result_still_sees(tmp_path):
    config = replace(CAMERA, hidden_sizes=None)
    run = train(
        tmp_path / "run", config, task="reach", steps=30, num_goals=3, model_path="zoo:mt50"
    )
    assert (run.policy.kind, run.policy.tasks) == ("camera", ("reach-v3",))


def test_a_run_says_its_memory_first_and_refuses_too_much(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(job, "total_memory", lambda: 2 * 10**9)
    line = f"train camera --task push --album-size 100000 --run-dir {tmp_path / 'a'}"
    assert main(line.split()) == 2
    assert "needs about 3.5 GB of memory, and there are 2.0" in capsys.readouterr().err
    assert not (tmp_path / "a").exists()
    train(tmp_path / "b", CAMERA, task="reach", steps=30, num_goals=3, progress=True)
    assert "Memory: about 1.1 GB" in capsys.readouterr().err


def test_each_example_has_its_own_frame_and_the_next_actions(demos):
    pool = handiwork.make("reach", num_goals=2, goal_order="fixed", envs_per_task=2)
    config = cloning(demos)
    episodes = config.episodes(pool)
    assert not any(episode.observations[:, 4:].any() for episode in episodes)
    steps = FilmedSteps(episodes, [12, 12], pool, 3)
    steps.decode(*config.frames(episodes), lambda same: same)
    pool.reset()
    drawn = []
    for step in range(12):
        drawn.append(pool.frames(VIEWS["lerobot"])["rgb"][1].astype(float))
        pool.step([episode.actions[step] for episode in episodes])
    found = steps.at(np.array([12 + 6, 12 + 11]))
    for frame, step in zip(found.frames, (6, 11), strict=True):
        assert np.abs(frame - np.array(drawn)).mean(axis=(1, 2, 3)).argmin() == step
    actions = episodes[1].actions.clip(-1, 1)
    np.testing.assert_allclose(found.chunks.reshape(2, 3, 4), [actions[6:9], actions[[11] * 3]])


def test_waypoints_are_the_grasp_the_end_and_halfway():
    hands, actions = np.arange(28.0).reshape(7, 4), np.zeros((7, 4))
    actions[2:, 3] = 1
    assert waypoints(hands, actions).tolist() == [8, 9, 10, 16, 17, 18, 24, 25, 26]


def test_shifts_reach_their_limit_and_no_further():
    frames = np.zeros((200, 7, 7, 3))
    frames[:, 3, 3] = 1
    _, rows, columns, _ = np.nonzero(shifted(frames, 2, np.random.default_rng(0)))
    assert set(rows) == set(columns) == {1, 2, 3, 4, 5}


@pytest.mark.parametrize("head", ["regression", "flow"])
def test_a_head_learns_what_the_frame_says_and_only_a_flow_keeps_two_ways_apart(head):
    """The first action is the side that a spot is on, and the second is 0.8 either way."""
    rng, network = np.random.default_rng(0), Network((8, 16), 1, (64, 64), 1, 2, head, False, 16)

    def examples(count):
        side, frames = rng.integers(2, size=count), np.zeros((count, 8, 16, 3), np.uint8)
        frames[np.arange(count), 3, 3 + 8 * side] = 255
        chunks = np.column_stack([side - 0.5, rng.choice([-0.8, 0.8], count, p=[0.5, 0.5])])
        zeros = np.zeros((count, 4), "f4"), np.zeros(count, int), np.zeros((count, 9), "f4")
        return frames, Examples(estimator.patches(frames, 8, 16), *zeros, chunks.astype("f4"))

    frames, some = examples(200)
    means = some.frames, some.hands, some.waypoints, some.task_ids
    state = initial_state(network.shapes(), (8, 16), *means, rng)
    for step in range(1200):
        rate = np.float32(3e-3 * (1 - step / 1200))
        state, _ = visuomotor.update(network, 10.0, state, examples(64)[1], None, step, rate)
    weights = jax.tree.map(np.array, state.learned | state.fixed)
    policy = VisuomotorPolicy(("reach-v3",), handiwork.Camera(size=(8, 16)), network, weights, {})
    first, second = policy.chunks(ImageObservation(frames, some.hands), some.task_ids, rng)[:, 0].T
    assert np.abs(first - some.chunks[:, 0]).mean() < 0.1
    assert np.median(np.abs(second)) > 0.6 if head == "flow" else np.abs(second).max() < 0.3


def test_cloning_frames_resumes_exactly_and_plays_whole_chunks(demos, tmp_path):
    config = cloning(demos, head="flow")
    whole = train(tmp_path / "whole", config, task=TASKS, steps=800)
    train(tmp_path / "parts", config, task=TASKS, steps=400)
    assert_same(
        whole.policy, train(tmp_path / "parts", config, task=TASKS, steps=800, resume=True).policy
    )
    policy = handiwork.load(tmp_path / "whole")
    assert (policy.kind, policy.camera.name, policy.taught) == ("visuomotor", "corner4", True)
    obs, _ = handiwork.make("reach", num_goals=2, camera=policy.camera).reset()
    seen = ImageObservation(obs["rgb"], obs["observation"][:, :4])
    played = [policy.act(obs, "reach")[0] for _ in range(5)]
    np.testing.assert_array_equal(played, policy.chunks(seen, np.array([1]))[0, [0, 1, 2, 3, 0]])
    score = handiwork.evaluate(policy, "reach", protocol="lerobot", episodes=1, max_steps=4)
    assert score["frames"] == "stock"
    assert (
        train(
            tmp_path / "s",
            replace(BC, demos=str(demos), keep_failed=True, images=False, chunk_size=None),
            task="reach",
            steps=10,
        ).policy.kind
        == "mlp"
    )


def test_pictures_in_the_table_are_read_like_a_video(demos, tmp_path):
    copy, filmed = shutil.copytree(demos, tmp_path / "copy"), list(Frames(demos).of({0, 1}, 160))
    shutil.rmtree(copy / "videos")
    pictures = []
    for _, frame in filmed:
        Image.fromarray(frame).save(file := io.BytesIO(), "PNG")
        pictures.append({"bytes": file.getvalue(), "path": None})
    pictures[-1]["bytes"] = b"not a picture"
    pq.write_table(
        pq.read_table(copy / TABLE).append_column("observation.image", pa.array(pictures)),
        copy / TABLE,
    )
    info = copy / "meta/info.json"
    info.write_text(info.read_text().replace('"video"', '"image"'))
    stored = Frames(copy).of({0, 1}, 160)
    for (number, frame), (theirs, picture) in zip(filmed[:-1], stored, strict=False):
        assert number == theirs and (frame == picture).all()
    with pytest.raises(InputError, match="a picture of episode 1 is missing or damaged"):
        next(stored)


def test_a_missing_or_short_video_names_the_episode(demos, tmp_path):
    copy = shutil.copytree(demos, tmp_path / "copy")
    video = copy / "videos/observation.image/chunk-000/file-001.mp4"
    frames = list(ffmpeg.read_mp4(video, 160))
    ffmpeg.write_mp4(video, iter(frames[:20]), 80, ())
    with pytest.raises(InputError, match="20 readable frames, and episode 3 ends at frame 24"):
        train(tmp_path / "a", cloning(copy), task=TASKS)
    video.unlink()
    with pytest.raises(InputError, match="is missing, and with it episode 2"):
        train(tmp_path / "a", cloning(copy), task=TASKS)
    assert not (tmp_path / "a").exists()


def test_frames_that_it_would_misread_are_refused(demos, tmp_path):
    turned = recorded(tmp_path, 'name = "corner"\nupright = false')
    for config, message in [
        (cloning(turned), "look like corner's, upside down"),
        (cloning(demos, camera="topview"), "camera is topview, and the frames"),
        (cloning(demos, backbone=str(tmp_path / "small.toml")), "is no ResNet-18"),
    ]:
        with pytest.raises(InputError, match=message):
            train(tmp_path / "a", config, task=TASKS)


def test_the_backbone_equals_pytorchs_layers_and_is_stored_with_the_policy(demos, tmp_path):
    nn, rng = pytest.importorskip("torch.nn.functional"), np.random.default_rng(0)
    from torch import tensor

    stored = {}

    def conv(name, norm, x, width, side, stride):
        shape = width, x.shape[1], side, side
        own = {f"{name}.weight": rng.standard_normal(shape) / np.prod(shape[1:]) ** 0.5}
        for part in "running_mean", "running_var", "weight", "bias":
            own[f"{norm}.{part}"] = rng.uniform(0.5, 1.5, width) - ("as" in part or "mean" in part)
        stored.update({key: array.astype("f4") for key, array in own.items()})
        kernel, *statistics = (tensor(stored[key]) for key in own)
        return nn.batch_norm(nn.conv2d(x, kernel, None, stride, side // 2), *statistics)

    frames = rng.integers(256, size=(2, 16, 24, 3)).astype("f4")
    x = ((frames / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(0, 3, 1, 2)
    x = nn.max_pool2d(conv("conv1", "bn1", tensor(x).float(), 64, 7, 2).relu(), 3, 2, 1)
    for at, width, stride in ("1.0", 64, 1), ("1.1", 64, 1), ("2.0", 128, 2), ("2.1", 128, 1):
        at = f"layer{at}."
        inner = conv(f"{at}conv1", f"{at}bn1", x, width, 3, stride).relu()
        x = conv(f"{at}downsample.0", f"{at}downsample.1", x, width, 1, 2) if stride > 1 else x
        x = (x + conv(f"{at}conv2", f"{at}bn2", inner, width, 3, 1)).relu()
    safetensors.numpy.save_file(stored, tmp_path / "model.safetensors")
    ours = backbone.features(Layers(np, backbone.load(str(tmp_path))), frames)
    np.testing.assert_allclose(ours, x.flatten(2).mT, atol=1e-3)
    train(tmp_path / "run", cloning(demos, backbone=str(tmp_path)), task="reach", steps=10)
    (tmp_path / "model.safetensors").unlink()
    short = {"episodes": 1, "max_steps": 2, "sim": "native", "frames": "fast"}
    assert handiwork.evaluate(tmp_path / "run", "reach", **short)["frames"] == "fast"


@pytest.mark.parametrize("name", ["two-cameras", "visuomotor"])
def test_the_stored_samples_act_as_they_did(name):
    policy, rng = handiwork.load(SAMPLES / f"{name}.safetensors"), np.random.default_rng(0)
    frames = rng.integers(256, size=(3, 16, 16, 3), dtype=np.uint8)
    actions = [policy.act({"rgb": rgb, "observation": rng.random(4)}) for rgb in frames]
    stored = json.loads((SAMPLES / "vision-actions.json").read_text())
    np.testing.assert_allclose(actions, stored[name], atol=1e-5)
