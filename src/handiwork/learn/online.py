"""The settings of algorithms that explore, and of those among them that learn from reward."""

import os
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self

from handiwork.errors import InputError, check_choice
from handiwork.files import user_path
from handiwork.learn.algorithm import Needs, NetworkConfig
from handiwork.learn.wrappers import REWARDS
from handiwork.policy.network import NetworkPolicy
from handiwork.policy.reward import load_reward
from handiwork.settings import Between, Location, Positive, Rule, Whole
from handiwork.sim.spec import Reward
from handiwork.sim.suites import Suite

MANY_TASKS = 25  # past this many, the defaults are those tuned on MT50


@dataclass(frozen=True, kw_only=True)
class OnlineConfig(NetworkConfig):
    needs: ClassVar[Needs] = {
        "solved_share": ("several tasks", lambda s: len(s.suite.tasks) > 1),
        "shove_steps": ("a --shove-chance above 0", lambda s: s.shove_chance),
    }
    official: ClassVar[dict[str, tuple[Any, ...]]] = {
        "solved_share": (1.0,),
        "retry_chance": (0.0,),
    }

    solved_share: Annotated[float | None, Positive(1.0)] = None
    """Task sampling weight of a solved task, relative to an unsolved one. 1 samples equally."""
    retry_chance: Annotated[float, Between(0.0, 0.99)] = 0.0
    """Probability that a failed episode's goal is repeated, which oversamples hard starts."""
    shove_chance: Annotated[float | None, Between(0.0, 0.1)] = None
    """Temporally extended exploration: probability per step of a random move on unsolved tasks."""
    shove_steps: Annotated[int, Whole(1, 50)] = 12
    """Longest random move of temporally extended exploration, in steps; the shortest is half."""

    @property
    def rests_on_demonstrations(self) -> bool:
        """Whether what it explores with came from them, so that its policy counts as taught."""
        return False

    def resolved(self, suite: Suite, start: NetworkPolicy | None = None) -> Self:
        if not suite.spec.sawyer and self.shove_chance:
            raise InputError(f"shove_chance must be 0 for {suite.name}, which has no arm to shove")
        return super().resolved(suite, start)


class _NameOrRun(Rule):
    def check(self, name: str, value: Any) -> str:
        try:
            return check_choice(name, value, tuple(REWARDS))
        except InputError as error:
            path = str(value) if isinstance(value, str | os.PathLike) else ""
            if os.path.dirname(path) or (path and os.path.exists(user_path(path))):  # noqa: PTH110, PTH120
                return Location().check(name, value)
            raise InputError(f"{error}; or give the folder of a hype or hyper run") from None


@dataclass(frozen=True, kw_only=True)
class RewardConfig(OnlineConfig):
    structure: ClassVar[tuple[str, ...]] = (*NetworkConfig.structure, "critic_layer_norm", "reward")
    common: ClassVar[str] = f"{NetworkConfig.common} gamma"
    needs: ClassVar[Needs] = {
        "critic_warmup actor_rate_share cloning_weight": ("--model-path", lambda s: s.model_path),
    }
    official: ClassVar[dict[str, tuple[Any, ...]]] = {"reward": ("log", "dense")}

    gamma: Annotated[float | None, Between(0.0, 1.0)] = None
    """Discount factor: 0.99, or on Meta-World 0.98 for PPO and 0.97 for SAC and TD3."""
    critic_layer_norm: bool = True
    """Layer normalisation in the critic's hidden layers."""
    reward: Annotated[str | None, _NameOrRun()] = None
    """Reward: dense (the task's own), log (its logarithm), compressed (that and a bonus for
    success), success (1, and the episode ends), or the folder of a hype or hyper run."""
    critic_warmup: Annotated[float | None, Between(0.0, 1.0)] = None
    """Fine-tuning: the fraction of the budget in which only the critic learns from reward. It is
    0.1, or 0 where all the tasks are new to the policy."""
    actor_rate_share: Annotated[float | None, Positive(1.0)] = None
    """Fine-tuning: the actor's learning rate, relative to the critic's. It is 1 with --vary,
    or where all the tasks are new to the policy."""
    cloning_weight: Annotated[float | None, Between(0.0, 1e6)] = None
    """Fine-tuning: weight of a behavioural cloning loss to the starting policy; it decays to 0."""

    def resolved(self, suite: Suite, start: NetworkPolicy | None = None) -> Self:
        if not suite.spec.sawyer and self.reward in ("log", "compressed"):
            raise InputError(f"reward must be dense or success for {suite.name}, not {self.reward}")
        return super().resolved(suite, start)

    @property
    def reward_file(self) -> str | None:
        return None if self.reward in REWARDS else self.reward

    @property
    def rests_on_demonstrations(self) -> bool:
        return self.reward_file is not None

    @property
    def shaping(self) -> str:
        """Which of `REWARDS` is applied to what the pool pays."""
        return self.reward if self.reward in REWARDS else "dense"

    def learned_reward(self) -> Reward | None:
        return load_reward(self.reward_file).normalised() if self.reward_file else None

    def _base_defaults(self) -> dict[str, Any]:
        careful = {"critic_warmup": 0.1, "actor_rate_share": 0.2, "cloning_weight": 1.0}
        return super()._base_defaults() | careful

    def for_transfer(self, suite: Suite) -> Self:
        return self.with_defaults({"critic_warmup": 0.0, "actor_rate_share": 1.0})

    def warms_critic(self, progress: float) -> bool:
        return progress < (self.critic_warmup or 0.0)

    def for_variation(self) -> Self:
        """The starting policy is wrong under other physics, so nothing holds the actor to it."""
        return self.with_defaults({"actor_rate_share": 1.0, "cloning_weight": 0.0})

    def cloning_at(self, progress: float) -> float:
        assert self.cloning_weight is not None and self.critic_warmup is not None
        left = (1.0 - progress) / max(1.0 - self.critic_warmup, 1e-9)
        return self.cloning_weight * min(left, 1.0)


def taught_all(start: NetworkPolicy | None, suite: Suite) -> bool:
    """Whether ``start`` learned all these Meta-World tasks by imitation, so mostly succeeds."""
    if start is None or not suite.spec.sawyer:
        return False
    return start.taught and set(suite.tasks) <= set(start.tasks)
