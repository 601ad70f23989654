import numpy as np
import pytest
import toys

import handiwork
from handiwork import InputError, PPOConfig, SACConfig, TD3Config

SHARED = {"gamma": 0.5, "hidden_sizes": (32,), "learning_rate": 3e-3}


@pytest.mark.parametrize(
    ("config", "steps"),
    [
        (PPOConfig(**SHARED, rollout_steps=16), 30_000),
        (SACConfig(**SHARED, batch_size=64), 5000),
        # The reward is a step in the action, so TD3 needs noise that reaches both sides.
        (TD3Config(**SHARED, batch_size=64, exploration_noise=1.0), 3000),
    ],
    ids=["ppo", "sac", "td3"],
)
def test_terminations_end_the_value_and_time_limits_do_not(tmp_path, config, steps):
    run = toys.train(tmp_path, config, task="Exit-v0", steps=steps, num_goals=50, threads=1)
    stay, leave = handiwork.load(run.run_dir).act([[1.25], [6.0]])[:, 0]
    assert 10 <= stay < 11 < leave <= 12
    prizes = np.array([toys.Exit().reset(seed=42 + goal)[0].item() for goal in range(50)])
    score = handiwork.evaluate(run.run_dir, "Exit-v0")
    assert score["success_rate"] == np.mean(prizes == 6)
    assert score["mean_return"] == pytest.approx(np.where(prizes == 6, 6, 5).mean())


@pytest.mark.parametrize("settings", [{"inputs": "offsets"}, {"shove_chance": 0.01}])
def test_settings_for_an_arm_are_refused(tmp_path, settings):
    with pytest.raises(InputError, match=f"{next(iter(settings))} .*Pendulum-v1"):
        toys.train(tmp_path, PPOConfig(**settings), task="Pendulum-v1")
