"""A master's settings, and the checks that they fit its scene and its skills."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Self

from handiwork.algos.skills.config import UR5Config
from handiwork.algos.skills.networks.skills import ClonedSkills
from handiwork.algos.skills.policy import SkillPolicy
from handiwork.errors import InputError, check_integer
from handiwork.learn.algorithm import Cadence, Learner, Needs
from handiwork.learn.collector import Collector
from handiwork.policy.loading import ModelLocation, load
from handiwork.policy.network import NetworkPolicy
from handiwork.settings import Between, OneOf, Positive, Rule, Whole
from handiwork.sim.display import check_display
from handiwork.sim.suites import MAX_EPISODE_STEPS, Suite
from handiwork.sim.ur5.names import ACTION_SPACES, read_name
from handiwork.sim.ur5.scene import Scene
from handiwork.sim.ur5.scenes import scene_of

_MAX_DECISIONS = 20_000  # of a rollout, at up to 700 kB each with a ResNet's maps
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
    """Hierarchical RL: PPO chooses a UR5 scene's skills, from states or (on a Cam name) images."""

    name: ClassVar[str] = "master"
    example: ClassVar[str] = "--task UR5-BowlEnv-v0"
    default_task: ClassVar[str] = "UR5-BowlCamEnv-v0"
    structure: ClassVar[tuple[str, ...]] = (
        *UR5Config.structure,
        *("hrlbc_setup", "timescale", "check_skills_silency"),
        *("action_memory", "recency", "add_timestep"),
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

    checkpoint_path: Annotated[str | None, ModelLocation()] = None
    """Pretrained skills: a run or policy from `train skills`. The master sees their features."""
    hrlbc_setup: bool | None = None
    """Act with the cloned skills at --checkpoint-path, or with --no-hrlbc-setup with the scripts.
    By default a checkpoint path turns it on, except in RLBC's own command lines."""
    timescale: Annotated[str | None, _Timescale()] = None
    """Skill duration in steps, for cloned skills: 50, or {"0": 50, ...}. The default is ample."""
    check_skills_silency: bool = False
    """Let the scene end a cloned skill at once if its precondition fails, as a script would."""
    num_skills: Annotated[int | None, Whole(1, 1000)] = None
    """The number of skills, as a check: if given, it must be the scene's."""
    mime_action_space: Annotated[str | None, OneOf(ACTION_SPACES)] = None
    """The action space, as a check: tool_lin, or tool_lin_ori, which pouring needs."""
    action_memory: Annotated[int, Whole(0, 100)] = 2
    """Action history: how many of its last choices the master sees."""
    recency: bool = True
    """Let the master see which skills have run, and how lately. Images hardly show an empty cup."""
    add_timestep: bool = False
    """Time-aware observations: let the master see how much of the episode has passed."""
    master_type: Annotated[str, OneOf(("conv", "fc"))] = "conv"
    """The master's layers over a ResNet's feature maps: conv, or fc over their averages."""
    master_num_channels: Annotated[int, Whole(1, 2048)] = 64
    """The width of the master's two hidden layers, where --hidden-sizes is not given."""
    master_conv_filters: Annotated[int, Whole(1, 7)] = 3
    """The kernel size of the master's convolutions."""
    decisions: Annotated[int | None, Whole(1, _MAX_DECISIONS)] = None
    """Rollout length: choices per environment between updates, on average. 4, or 8 in Salad."""
    dask_batch_size: Annotated[int | None, Whole(1, 100_000)] = None
    """With --scheduler: environments in each job; by default half of them."""
    gamma: Annotated[float, Between(0.0, 1.0)] = 0.97
    """Discount factor, applied once per choice of a skill."""
    use_gae: bool = True
    """Use generalised advantage estimation (GAE), instead of whole bootstrapped returns."""
    gae_lambda: Annotated[float, Between(0.0, 1.0)] = 0.95
    """Lambda of generalised advantage estimation (GAE). Lower gives less variance and more bias."""
    num_epochs: Annotated[int, Whole(1, 1000)] = 5
    """Epochs: passes over each rollout in an update."""
    num_gradient_steps: Annotated[int, Whole(1, _MAX_DECISIONS)] = 2
    """Minibatches per epoch."""
    clip_range: Annotated[float, Positive()] = 0.2
    """PPO's clip range (epsilon): how far the probability ratio may move from 1 and still gain."""
    entropy_coefficient: Annotated[float, Between(0.0, 10.0)] = 0.05
    """Weight of the entropy bonus. It anneals with the learning rate, or a master could loop."""
    value_coefficient: Annotated[float, Between(0.0, 1000.0)] = 1.0
    """Weight of the value loss."""
    max_grad_norm: Annotated[float, Positive()] = 0.5
    """Gradient clipping: the largest norm."""
    adam_epsilon: Annotated[float, Positive(1.0)] = 1e-5
    """Adam's epsilon, which is added to its denominator."""
    eval_interval: Annotated[int | None, _INTERVAL] = None
    """Updates between evaluations."""
    eval_offline: bool = False
    """In place of each evaluation, save the policy under offline/; by default every 10 updates."""
    eval_max_length_factor: Annotated[float, Positive(100.0)] = 1.0
    """Episode length in evaluations during training, as a multiple of a training episode's."""
    save_interval: Annotated[int | None, _INTERVAL] = None
    """Updates between checkpoints."""
    log_interval: Annotated[int | None, _INTERVAL] = None
    """Updates between lines of metrics."""
    render: bool = False
    """Show the first environment in a window."""

    def defaults(self, suite: Suite, start: NetworkPolicy | None) -> dict[str, Any]:
        skills = self.cloned_skills(suite)
        return self.tuned("ur5") | {
            "hidden_sizes": (self.master_num_channels,) * 2,
            "decisions": self.tuned("decisions")[read_name(suite.name).scene],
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
        wrong = {"misses": set(names) - set(steps), "names": set(steps) - set(names)}
        for problem, skills in wrong.items():
            if listed := ", ".join(sorted(skills)):
                raise InputError(f"timescale {problem} skill {listed}; {_skills_of(scene)}")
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
        name = self.scene_name(suite)
        return self.tuned("vision_steps" if name.views else "state_steps")[name.scene]

    def learner(self, collector: Collector, seed: int, start: NetworkPolicy | None) -> Learner:
        from handiwork.algos.skills.master.learner import MasterLearner  # loads JAX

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
