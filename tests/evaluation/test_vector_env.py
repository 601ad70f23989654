"""The environment behind the LeRobot plug-in."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

import handiwork
from handiwork import InputError
from handiwork.evaluation.protocols import load_protocol
from handiwork.evaluation.recording import Recorder
from handiwork.evaluation.trials import Trial
from handiwork.evaluation.vector_env import ProtocolVectorEnv
from handiwork.sim.cameras.stock_frames import StockFrames


@pytest.fixture
def drawn(monkeypatch):
    shots = []
    monkeypatch.setattr(StockFrames, "_draw", lambda _, s: shots.append(s) or np.zeros((8, 8, 3)))
    return shots


@pytest.mark.parametrize("name", ["lerobot", "rlinf"])
def test_its_episodes_are_those_that_the_protocol_plays(drawn, name):
    protocol = replace(load_protocol(name), state_values=39, max_steps=52)
    expert, returns, solved = handiwork.load("expert"), np.zeros(3), np.zeros(3, bool)
    with closing(ProtocolVectorEnv("reach-v3", 3, protocol, "Go", 15)) as env:
        obs, _ = env.reset(seed=[1000, 1001, 1002])
        for _ in range(55):  # past the end, where nothing may happen
            obs, rewards, _, _, info = env.step(expert.act(obs["agent_pos"], "reach-v3"))
            returns, solved = returns + rewards, solved | info["is_success"]
    assert len(drawn) <= 3 * 5 and 0 < solved.sum() < 3
    (batch,) = Recorder(expert, Trial.checked("reach", protocol=protocol, episodes=3), 0).batches()
    assert [not episode.failed for episode in batch.episodes] == solved.tolist()
    np.testing.assert_allclose([episode.rewards.sum() for episode in batch.episodes], returns)


def test_a_seed_decides_the_start_whatever_the_batch(drawn):
    protocol = replace(load_protocol("lerobot"), state_values=39)
    with closing(ProtocolVectorEnv("reach-v3", 3, protocol, "Go")) as env:
        together = env.reset()[0]["agent_pos"]
        with pytest.raises(InputError, match="3 consecutive numbers"):
            env.reset(seed=[1, 5, 6])
    with closing(ProtocolVectorEnv("reach-v3", 1, protocol, "Go")) as env:
        alone = [env.reset(seed=seed)[0]["agent_pos"][0] for seed in ([1001], [None])]
    np.testing.assert_array_equal(together[1:], alone)
