"""SAC's settings. Its update is in `learn.sac`, which inverse RL and PEARL use too."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, ClassVar

from handiwork.learn.algorithm import Learner
from handiwork.learn.collector import Collector
from handiwork.learn.off_policy_config import OffPolicyConfig
from handiwork.policy.network import NetworkPolicy
from handiwork.settings import Between, Positive
from handiwork.sim.suites import Suite


@dataclass(frozen=True, kw_only=True)
class SACConfig(OffPolicyConfig):
    """Soft actor-critic, with defaults tuned for wall-clock time."""

    name: ClassVar[str] = "sac"

    initial_temperature: Annotated[float | None, Positive(1e6)] = None
    """Initial entropy coefficient (alpha): 0.01, or less when fine-tuning after imitation."""
    target_entropy: Annotated[float | None, Between(-20.0, math.log(2.0))] = None
    """Target entropy per action dimension: -0.5, or -1.5 when fine-tuning after imitation."""

    def defaults(self, suite: Suite, start: NetworkPolicy | None) -> dict[str, Any]:
        sparse = self.tuned("success_reward") if self.reward == "success" else {}
        return super().defaults(suite, start) | sparse

    def default_steps(self, suite: Suite) -> int:
        return 260_000 + 40_000 * len(suite.tasks) if suite.spec.sawyer else 200_000

    def learner(self, collector: Collector, seed: int, start: NetworkPolicy | None) -> Learner:
        from handiwork.learn import off_policy, sac  # loads JAX

        assert self.initial_temperature and self.target_entropy is not None
        recipe = sac.Recipe(
            **self.base_recipe(),
            heads=self.heads,
            initial_temperature=self.initial_temperature,
            target_entropy=self.target_entropy,
        )
        return off_policy.OffPolicyLearner(self, collector, seed, start, partial(sac.SAC, recipe))
