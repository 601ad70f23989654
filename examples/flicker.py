"""Reach with half of its observations blanked at random (Hausknecht and Stone, arXiv 1507.06527).

PYTHONPATH=examples handiwork train recurrent_ppo:RecurrentPPOConfig --task flicker:FlickerReach-v0
"""

import gymnasium

import handiwork  # noqa: F401 (it registers handiwork/reach-v3)


class FlickerReach(gymnasium.ObservationWrapper):
    def __init__(self):
        super().__init__(gymnasium.make("handiwork/reach-v3"))

    def observation(self, obs):
        return obs * (self.np_random.random() < 0.5)


gymnasium.register("FlickerReach-v0", "flicker:FlickerReach", max_episode_steps=100)
