"""Ant and Humanoid as the zoo's experts train on them. The physics are their own.

They pay more for speed, without which SAC settles for standing or shuffling. And they observe only
positions and velocities, which are the first of the usual values.
"""

import gymnasium

_UNSEEN = {"Ant": ["cfrc_ext"], "Humanoid": ["cfrc_ext", "cinert", "cvel", "qfrc_actuator"]}
_REWARDS = {
    "Ant": {"forward_reward_weight": 2.0, "contact_cost_weight": 0.0},
    "Humanoid": {"forward_reward_weight": 3.0},
}

for name, parts in _UNSEEN.items():
    own = gymnasium.spec(f"{name}-v5")
    kwargs = {f"include_{part}_in_observation": False for part in parts} | _REWARDS[name]
    gymnasium.register(f"Hurried{name}-v5", own.entry_point, max_episode_steps=1000, kwargs=kwargs)
