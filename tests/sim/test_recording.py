"""Other libraries' recorders, on our environments."""

import tomllib
from pathlib import Path

import gymnasium
import minari
import pytest

import handiwork  # noqa: F401 (registers its environments)


@pytest.mark.parametrize(
    ("name", "options"), [("handiwork/push-v3", {"num_goals": 5}), ("UR5-BowlEnv-v0", {})]
)
def test_minari_records_infos(tmp_path, monkeypatch, name, options):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    plain = gymnasium.make(name, max_episode_steps=2, **options)
    env = minari.DataCollector(plain, record_infos=True)
    for how in None, {"minari_autoseed": False}:  # its own seeds have 64 bits
        env.reset(options=how)
        for _ in range(2):
            info = env.step(env.action_space.sample())[-1]
    for episode in env._storage.get_episodes([0, 1]):
        assert {key: len(values) for key, values in episode["infos"].items()} == dict.fromkeys(
            info, 3
        )
    env.close()


def test_no_gymnasium_that_miscounts_episodes_is_allowed():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert "gymnasium>=1.4,<2" in project["dependencies"]
