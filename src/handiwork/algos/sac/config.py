"""SAC's settings. Its update is in `learn.sac`, which inverse RL and PEARL use too."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, ClassVar, Self

from handiwork.algos.sac.policy import MixturePolicy
from handiwork.data.sources import Demos
from handiwork.errors import InputError
from handiwork.learn.algorithm import Learner, Needs, NetworkConfig
from handiwork.learn.collector import Collector
from handiwork.learn.off_policy_config import OffPolicyConfig
from handiwork.learn.online import MANY_TASKS
from handiwork.learn.stored_transitions import StoredTransitions, marks_success, rewarded_episodes
from handiwork.policy.network import NetworkPolicy
from handiwork.settings import Between, Positive, Whole
from handiwork.sim.pool import Pool
from handiwork.sim.suites import Suite


@dataclass(frozen=True, kw_only=True)
class SACConfig(OffPolicyConfig):
    """Soft actor-critic, with defaults tuned for wall-clock time."""

    name: ClassVar[str] = "sac"
    common: ClassVar[str] = f"{NetworkConfig.common} demos"
    structure: ClassVar[tuple[str, ...]] = (*OffPolicyConfig.structure, "demos", "experts")
    needs: ClassVar[Needs] = {
        "pcgrad experts": ("several tasks", lambda s: len(s.suite.tasks) > 1),
        "critic_layer_norm multi_head": ("a run with no --experts", lambda s: not s.experts),
    }

    demos: Demos = None
    """Episodes with rewards, from which half of each batch then comes, as in RLPD."""
    num_critics: Annotated[int | None, Whole(1, 50)] = None  # type: ignore[assignment]
    """Number of Q networks. Targets use the lowest value, or with --demos that of a random two."""
    initial_temperature: Annotated[float | None, Positive(1e6)] = None
    """Initial entropy coefficient (alpha): 0.01, or less when fine-tuning after imitation."""
    target_entropy: Annotated[float | None, Between(-20.0, math.log(2.0))] = None
    """Target entropy per action dimension: -0.5, or -1.5 when fine-tuning after imitation."""
    pcgrad: bool = False
    """PCGrad: project each task's gradient off those that it conflicts with."""
    experts: Annotated[int, Whole(0, 16)] = 0
    """Mixture of experts (MOORE): that many orthogonal experts in each network, or 0 for none."""

    def resolved(self, suite: Suite, start: NetworkPolicy | None = None) -> Self:
        config = super().resolved(suite, start)
        if self.experts and (start or self.experts > config.widths[-1]):
            raise InputError("experts needs no model_path, and a last hidden layer as wide as that")
        if self.demos is not None and self.reward_file:
            raise InputError("demos hold the task's own reward; for a learned one, leave them out")
        if self.demos is not None and config.action_repeat != 1:
            raise InputError("demos needs an action_repeat of 1, since stored actions are not held")
        if self.pcgrad and self.batch_size % (tasks := len(suite.tasks)):
            raise InputError(
                f"pcgrad needs equally many rows for each task; use a batch_size of "
                f"{tasks * math.ceil(self.batch_size / tasks)}"
            )
        return config

    @property
    def heads(self) -> int:
        return (self.num_tasks or 1) if self.experts else super().heads

    @property
    def equal_rows(self) -> bool:
        return self.pcgrad

    def defaults(self, suite: Suite, start: NetworkPolicy | None) -> dict[str, Any]:
        sparse = self.tuned("success_reward") if self.reward == "success" else {}
        small = suite.spec.sawyer and len(suite.tasks) == 1
        shown = self.tuned("demos", *["demos_one_task"] * small) if self.demos else {}
        if self.demos and suite.spec.sawyer and marks_success(self.demos):
            shown |= self.tuned("demos_with_success")
        return {"num_critics": 2} | super().defaults(suite, start) | shown | sparse

    def for_official(self, suite: Suite) -> Self:
        many = self.tuned("official_many_tasks") if len(suite.tasks) > MANY_TASKS else {}
        return super(SACConfig, self.with_defaults(many)).for_official(suite)

    def official_steps(self, suite: Suite) -> int:
        tasks = len(suite.tasks)
        return 240_000 * tasks if tasks > MANY_TASKS else super().official_steps(suite)

    def check(self, pool: Pool) -> None:
        self._demonstrations(pool)

    def _demonstrations(self, pool: Pool) -> StoredTransitions | None:
        if self.demos is None:
            return None
        assert self.reward and self.n_step and self.gamma is not None
        episodes = rewarded_episodes(self.demos, pool, self.reward)
        return StoredTransitions(episodes, pool, self.reward, self.n_step, self.gamma)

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
            ensemble=self.demos is not None,
            pcgrad=self.pcgrad,
            experts=self.experts,
        )
        agent, demos = partial(sac.SAC, recipe), self._demonstrations(collector.pool)
        kind = MixturePolicy if self.experts else NetworkPolicy
        return off_policy.OffPolicyLearner(self, collector, seed, start, agent, demos, kind)
