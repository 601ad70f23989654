"""TD3's settings. Its update is in `learn.td3`, which inverse RL uses too."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, ClassVar

from handiwork.learn.algorithm import Learner, Needs
from handiwork.learn.collector import Collector
from handiwork.learn.off_policy_config import OffPolicyConfig
from handiwork.policy.network import NetworkPolicy
from handiwork.settings import Between, Positive
from handiwork.sim.suites import Suite


@dataclass(frozen=True, kw_only=True)
class TD3Config(OffPolicyConfig):
    """Twin delayed DDPG, with defaults tuned for wall-clock time."""

    name: ClassVar[str] = "td3"
    needs: ClassVar[Needs] = {"noise_clip": ("a --policy-noise above 0", lambda s: s.policy_noise)}

    tau: Annotated[float, Positive(1.0)] = 0.04
    """Polyak averaging rate: how far the target networks move at each actor update."""
    exploration_noise: Annotated[float | None, Between(0.0, 10.0)] = None
    """Std of the Gaussian noise on actions: 0.3 on Meta-World, 0.1 elsewhere or after imitation."""
    policy_noise: Annotated[float, Between(0.0, 10.0)] = 0.2
    """Target policy smoothing: std of the noise on the actions in the critics' targets."""
    noise_clip: Annotated[float, Between(0.0, 10.0)] = 0.5
    """Limit on the size of the noise for target policy smoothing."""
    saturation_penalty: Annotated[float | None, Between(0.0, 1e6)] = None
    """L2 penalty on the actor's outputs before their tanh: 1e-3 on Meta-World, 1e-4 elsewhere."""

    def default_steps(self, suite: Suite) -> int:
        return 160_000 + 40_000 * len(suite.tasks) if suite.spec.sawyer else 200_000

    def learner(self, collector: Collector, seed: int, start: NetworkPolicy | None) -> Learner:
        from handiwork.learn import off_policy, td3  # loads JAX

        assert self.exploration_noise is not None and self.saturation_penalty is not None
        recipe = td3.Recipe(
            **self.base_recipe(),
            heads=self.heads,
            exploration_noise=self.exploration_noise,
            policy_noise=self.policy_noise,
            noise_clip=self.noise_clip,
            saturation_penalty=self.saturation_penalty,
        )
        return off_policy.OffPolicyLearner(self, collector, seed, start, partial(td3.TD3, recipe))
