"""The settings of IQL and TD3+BC."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, ClassVar

from handiwork.data.sources import Demos
from handiwork.errors import InputError
from handiwork.learn.algorithm import Learner, NetworkConfig
from handiwork.learn.collector import Collector
from handiwork.learn.off_policy_config import CriticsConfig
from handiwork.learn.stored_transitions import rewarded_episodes
from handiwork.learn.wrappers import REWARDS
from handiwork.policy.network import NetworkPolicy
from handiwork.settings import Between, OneOf, Positive, Whole
from handiwork.sim.pool import Pool
from handiwork.sim.suites import Suite


@dataclass(frozen=True, kw_only=True)
class OfflineConfig(CriticsConfig):
    example: ClassVar[str] = "--task push --demos DIR"
    common: ClassVar[str] = f"demos {NetworkConfig.common}"
    structure: ClassVar[tuple[str, ...]] = (
        *NetworkConfig.structure,
        *("num_critics", "critic_layer_norm", "reward", "n_step", "gamma"),
    )

    demos: Demos = None
    """Episodes with rewards: a folder from `handiwork demos`, a Minari dataset or an .npz."""
    learning_rate: Annotated[float, Positive()] = 1e-3
    """Adam's initial learning rate."""
    batch_size: Annotated[int, Whole(1, 100_000)] = 256
    """Minibatch size: transitions per gradient update, over all tasks."""
    gamma: Annotated[float | None, Between(0.0, 1.0)] = None
    """Discount factor."""
    n_step: Annotated[int | None, Whole(1, 50)] = None
    """N-step returns: the number of rewards that a target sums before it bootstraps."""
    reward: Annotated[str | None, OneOf(tuple(REWARDS))] = None
    """Reward: dense (as stored), log (its logarithm), compressed (that and a bonus for success) or
    success (1, and the episode ends)."""

    def defaults(self, suite: Suite, start: NetworkPolicy | None) -> dict[str, Any]:
        if self.demos is None:
            raise InputError(f"{self.name} needs --demos DIR; `handiwork demos` records them")
        if not suite.spec.sawyer and self.reward in ("log", "compressed"):
            raise InputError(f"reward must be dense or success for {suite.name}, not {self.reward}")
        return self.tuned("metaworld" if suite.spec.sawyer else "gymnasium") | {"envs_per_task": 1}

    def default_steps(self, suite: Suite) -> int:
        return 1_500_000 + 500_000 * len(suite.tasks) if suite.spec.sawyer else 10_000_000

    def network_of(self, start: NetworkPolicy) -> dict[str, Any]:
        if start.heads > 1 or not start.squash:
            raise InputError(
                f"{self.name} starts only from a policy with tanh actions and one head, as iql, "
                "td3bc, sac and td3 give"
            )
        return super().network_of(start)

    def check(self, pool: Pool) -> None:
        assert self.demos and self.reward
        rewarded_episodes(self.demos, pool, self.reward)

    def learner(self, collector: Collector, seed: int, start: NetworkPolicy | None) -> Learner:
        from handiwork.algos.offline.learner import OfflineLearner  # loads JAX

        return OfflineLearner(self, collector, seed, start)

    @abstractmethod
    def agent(self) -> Any:
        """What makes an `actor_critic.Agent`, given the sizes and a random generator."""


@dataclass(frozen=True, kw_only=True)
class IQLConfig(OfflineConfig):
    """Implicit Q-learning, an offline method. Its steps are the transitions that it draws."""

    name: ClassVar[str] = "iql"

    expectile: Annotated[float, Between(0.5, 0.999)] = 0.8
    """The expectile of Q values that the state value follows. Nearer 1 is nearer their maximum."""
    inverse_temperature: Annotated[float, Between(0.0, 1000.0)] = 3.0
    """Advantage weighting: an action counts exp(this times its standardised advantage) times."""

    def agent(self) -> Any:
        from handiwork.algos.offline import iql

        own = {"expectile": self.expectile, "inverse_temperature": self.inverse_temperature}
        return partial(iql.IQL, iql.Recipe(**self.base_recipe(), **own))  # type: ignore[arg-type]


@dataclass(frozen=True, kw_only=True)
class TD3BCConfig(OfflineConfig):
    """TD3+BC, an offline method: TD3 and a cloning loss. Its steps are the transitions drawn."""

    name: ClassVar[str] = "td3bc"

    alpha: Annotated[float | None, Between(0.0, 1e6)] = None
    """Weight of the normalised Q value in the actor's loss, beside a cloning loss of weight 1."""

    def agent(self) -> Any:
        from handiwork.learn import td3

        noise = {"exploration_noise": 0.0, "policy_noise": 0.2, "noise_clip": 0.5}
        recipe = td3.Recipe(**self.base_recipe(), **noise, q_weight=self.alpha)  # type: ignore[arg-type]
        return partial(td3.TD3, recipe)
