"""A master's settings, and the checks that they fit its scene and its skills."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Self

from handiwork.algos.skills.config import UR5Config
from handiwork.algos.skills.parts import ClonedSkills
from handiwork.algos.skills.policy import SkillPolicy
from handiwork.errors import InputError, check_integer
from handiwork.learn.algorithm import Cadence, Learner, Needs
from handiwork.learn.collector import Collector
from handiwork.policy.loading import load
from handiwork.policy.network import NetworkPolicy
from handiwork.settings import Between, Location, OneOf, Positive, Rule, Whole
from handiwork.sim.display import check_display
from handiwork.sim.suites import MAX_EPISODE_STEPS, Suite
from handiwork.sim.ur5.names import ACTION_SPACES, read_name
from handiwork.sim.ur5.scene import Scene
from handiwork.sim.ur5.scenes import scene_of

_MAX_DECISIONS = 20_000  # of a rollout, at up to 700 kB each with a ResNet's maps
_BUDGETS = {
    "Bowl": (80_000, 250_000),
    "SimplePour": (150_000, 300_000),
    "Salad": (450_000, 800_000),
}
_INTERVAL = Whole(1, 10**9)


class _Timescale(Rule):
    """A whole number or a table of them by skill, as JSON text, which is also its normal form."""

    def check(self, name: str, value: Any) -> str:
        rule = f'{name} must be a number of steps, or JSON such as {{"0": 50, "1": 35}}'
        if isinstance(value, str):
            try:
                value = json.loads(value.strip().strip("'").replace("'", '"'))
            except (ValueError, RecursionError):
                raise InputError(f"{rule}, not {value!r}") from None
        if isinstance(value, list | tuple):
            value = dict(enumerate(value))
        if not isinstance(value, Mapping):
            return str(check_integer(name, value, 1, MAX_EPISODE_STEPS))
        steps = {
            str(skill).strip(): check_integer(f"skill {skill}'s {name}", each, 1, MAX_EPISODE_STEPS)
            for skill, each in value.items()
        }
        return json.dumps(steps, sort_keys=True)


@dataclass(frozen=True, kw_only=True)
class MasterConfig(UR5Config):
    """PPO that chooses among a UR5 scene's skills, from states or, on a Cam name, frames."""

    name: ClassVar[str] = "master"
    example: ClassVar[str] = "--task UR5-BowlEnv-v0"
    default_task: ClassVar[str] = "UR5-BowlCamEnv-v0"
    structure: ClassVar[tuple[str, ...]] = (
        *UR5Config.structure,
        *(
            "hrlbc_setup",
            "timescale",
            "check_skills_silency",
            "action_memory",
            "recency",
            "add_timestep",
        ),
        *("master_type", "master_num_channels", "master_conv_filters"),
    )
    needs: ClassVar[Needs] = {
        "master_type master_conv_filters": (
            "a --checkpoint-path with the backbone resnet18",
            lambda s: (
                (skills := s.config.cloned_skills(s.suite))
                and skills.network.backbone == "resnet18"
            ),
        ),
        "master_conv_filters": ("--master-type conv", lambda s: s.master_type == "conv"),
        "master_num_channels": (
            "a run with no --hidden-sizes",
            lambda s: s.hidden_sizes == (s.master_num_channels,) * 2,
        ),
        "dask_batch_size": ("--scheduler", lambda s: s.scheduler),
        "gae_lambda": ("--use-gae", lambda s: s.use_gae),
        "eval_max_length_factor": (
            "--eval-every, or --eval-interval with no --eval-offline",
            lambda s: s.eval_every or s.config.cadence().evaluation,
        ),
    }

    checkpoint_path: Annotated[str | None, Location()] = None
    """What `train skills` made. The master sees this network's features."""
    hrlbc_setup: bool | None = None
    """Choose among that network's cloned skills, or with --no-hrlbc-setup among the scripts. By
    default a checkpoint path turns it on, except in RLBC's own command lines."""
    timescale: Annotated[str | None, _Timescale()] = None
    """Steps that a cloned skill runs for: 50, or {"0": 50, "1": 35, ...}; by default enough."""
    check_skills_silency: bool = False
    """Let the scene end a cloned skill at once if its precondition fails, as a script would."""
    num_skills: Annotated[int | None, Whole(1, 1000)] = None
    """If given, it must be the scene's."""
    mime_action_space: Annotated[str | None, OneOf(ACTION_SPACES)] = None
    """If given, it must be one that the scene's skills can use."""
    action_memory: Annotated[int, Whole(0, 100)] = 2
    """How many of its last choices the master sees."""
    recency: bool = True
    """Let it see which skills have run, and how lately. A frame hardly shows an empty bottle."""
    add_timestep: bool = False
    """Let it see how much of the episode has passed."""
    master_type: Annotated[str, OneOf(("conv", "fc"))] = "conv"
    """Over a ResNet's maps: conv, or fc over their averages. Other inputs have dense layers."""
    master_num_channels: Annotated[int, Whole(1, 2048)] = 64
    """The width of its two layers, where hidden_sizes is not given."""
    master_conv_filters: Annotated[int, Whole(1, 7)] = 3
    """The side of its convolutions."""
    decisions: Annotated[int | None, Whole(1, _MAX_DECISIONS)] = None
    """Choices per environment between updates, on average: by default 4, or 8 in Salad."""
    dask_batch_size: Annotated[int | None, Whole(1, 100_000)] = None
    """With --scheduler: environments in each job; by default half of them."""
    gamma: Annotated[float, Between(0.0, 1.0)] = 0.97
    """Discount, once per choice."""
    use_gae: bool = True
    """Estimate advantages with gae_lambda, and not from whole bootstrapped returns."""
    gae_lambda: Annotated[float, Between(0.0, 1.0)] = 0.95
    """Decay of the advantage trace."""
    num_epochs: Annotated[int, Whole(1, 1000)] = 5
    """Passes over each rollout."""
    num_gradient_steps: Annotated[int, Whole(1, _MAX_DECISIONS)] = 2
    """Minibatches per epoch."""
    clip_range: Annotated[float, Positive()] = 0.2
    """How far the probability ratio may move before it earns nothing more."""
    entropy_coefficient: Annotated[float, Between(0.0, 10.0)] = 0.05
    """Weight of the entropy bonus. It anneals with the rate, or a greedy master could loop."""
    value_coefficient: Annotated[float, Between(0.0, 1000.0)] = 1.0
    """Weight of the critic's loss."""
    max_grad_norm: Annotated[float, Positive()] = 0.5
    """Limit on the gradient's norm."""
    adam_epsilon: Annotated[float, Positive(1.0)] = 1e-5
    """Added to Adam's denominator."""
    eval_interval: Annotated[int | None, _INTERVAL] = None
    """Updates between evaluations."""
    eval_offline: bool = False
    """In place of each evaluation, save the policy under offline/; by default every 10 updates."""
    eval_max_length_factor: Annotated[float, Positive(100.0)] = 1.0
    """How much longer than a training episode one of those evaluations may be."""
    save_interval: Annotated[int | None, _INTERVAL] = None
    """Updates between checkpoints."""
    log_interval: Annotated[int | None, _INTERVAL] = None
    """Updates between lines of metrics."""
    render: bool = False
    """Show the first environment in a window."""

    def defaults(self, suite: Suite, start: NetworkPolicy | None) -> dict[str, Any]:
        skills = self.cloned_skills(suite)
        return {
            "envs_per_task": 32,
            "hidden_sizes": (self.master_num_channels,) * 2,
            "decisions": 8 if read_name(suite.name).scene == "Salad" else 4,
            "learning_rate": 1e-3,
            "input_type": skills.network.input_type if skills else "depth",
        }

    def resolved(self, suite: Suite, start: NetworkPolicy | None = None) -> Self:
        if suite.spec.skills:
            self._check_scene(scene_of(suite.name))
        if self.render:
            check_display("render")
        config = super().resolved(suite, start)
        assert config.envs_per_task and config.decisions
        batch = config.envs_per_task * config.decisions
        if not self.num_gradient_steps <= batch <= _MAX_DECISIONS:
            raise InputError(
                f"environments * decisions is {batch:,}; it must be from the number of minibatches "
                f"({self.num_gradient_steps:,}) to {_MAX_DECISIONS:,}"
            )
        return replace(config, hrlbc_setup=self._clones_act)

    @property
    def _clones_act(self) -> bool:
        return self.checkpoint_path is not None and self.hrlbc_setup is not False

    def cloned_skills(self, suite: Suite) -> ClonedSkills | None:
        """Those at ``checkpoint_path``. Refuse any that are for another scene or camera."""
        if (path := self.checkpoint_path) is None:
            return None
        ours, policy = read_name(suite.name), load(path)
        if not isinstance(policy, SkillPolicy) or not (skills := policy.skills):
            raise InputError(f"{path} holds no cloned skills; make them with `train skills`")
        if skills.network.architecture == "flat":
            raise InputError(f"{path} is a flat clone, with no skills to choose among")
        theirs, given = read_name(policy.task), skills.network.input_type
        if theirs.title != ours.title:
            raise InputError(f"{path} was cloned for the scene {theirs.title}, not {ours.title}")
        if not ours.views:
            raise InputError(f"cloned skills need a camera; use {theirs}, not {ours}")
        if ours.randomised and not theirs.randomised:
            raise InputError(
                f"{path} was cloned for a fixed camera, and {ours} moves it; use {theirs}, or "
                "clone them again"
            )
        if self.input_type not in (None, given):
            raise InputError(f"{path} was cloned for a {given} camera, not {self.input_type}")
        return skills

    def timescales(self, scene: Scene) -> tuple[int, ...]:
        count = len(scene.skills)
        if self.timescale is None:
            return scene.timescales
        if isinstance(steps := json.loads(self.timescale), int):
            return (steps,) * count
        names = list(map(str, range(count)))
        for problem, skills in (
            ("misses", set(names) - set(steps)),
            ("names", set(steps) - set(names)),
        ):
            if skills:
                raise InputError(
                    f"timescale {problem} skill {', '.join(sorted(skills))}; {_skills_of(scene)}"
                )
        return tuple(steps[name] for name in names)

    def spreads(self, suite: Suite) -> bool:
        return True

    def cadence(self) -> Cadence:
        assert self.episode_steps
        longest = min(round(self.episode_steps * self.eval_max_length_factor), MAX_EPISODE_STEPS)
        return Cadence(
            evaluation=None if self.eval_offline else self.eval_interval,
            offline=(self.eval_interval or 10) if self.eval_offline else None,
            checkpoint=self.save_interval,
            log=self.log_interval,
            eval_steps=max(longest, 1),
        )

    def default_steps(self, suite: Suite) -> int:
        state, vision = _BUDGETS[(name := self.scene_name(suite)).scene]
        return vision if name.views else state

    def learner(self, collector: Collector, seed: int, start: NetworkPolicy | None) -> Learner:
        from handiwork.algos.skills.master import MasterLearner  # loads JAX

        return MasterLearner(self, collector, seed)

    def _check_scene(self, scene: Scene) -> None:
        if self.num_skills not in (None, len(scene.skills)):
            raise InputError(f"num_skills is {self.num_skills}, but {_skills_of(scene)}")
        if self.mime_action_space == "tool_lin" != scene.action_space:
            raise InputError(f"{scene.title} turns the gripper, so it needs tool_lin_ori")
        self.timescales(scene)
        for name in "hrlbc_setup", "timescale", "check_skills_silency":
            if getattr(self, name) and self.checkpoint_path is None:
                raise InputError(
                    f"{name} is for cloned skills; give checkpoint_path what `train skills` made"
                )
            if getattr(self, name) and not self._clones_act:
                raise InputError(f"{name} is for cloned skills; give --hrlbc-setup too")


def _skills_of(scene: Scene) -> str:
    listed = ", ".join(f"{number} {name}" for number, name in enumerate(scene.skills))
    return f"{scene.title} has {len(scene.skills)} skills: {listed}"
