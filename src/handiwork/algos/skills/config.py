"""The settings of cloning skills, and what they share with a master's."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self

from handiwork.algos.skills.networks.skills import ARCHITECTURES, BACKBONES
from handiwork.algos.skills.vision.augmentation import PRESETS
from handiwork.algos.skills.vision.preprocessing import INPUT_TYPES, Preprocessor
from handiwork.errors import InputError, check_integer
from handiwork.learn.algorithm import Learner, Needs, NetworkConfig
from handiwork.learn.collector import Collector
from handiwork.policy.network import NetworkPolicy
from handiwork.settings import Between, OneOf, Rule, Whole
from handiwork.sim.suites import Suite
from handiwork.sim.ur5.names import MAX_VIEWS, Name, read_name

_MAX_RECORDED_STEPS = 20_000_000  # at up to 500 bytes each
_MAX_KEPT_BYTES = 16e9
_MAX_IMAGE_BATCH = 512  # a ResNet's gradient takes about 50 MB for each


class _Horizons(Rule):
    def check(self, name: str, value: Any) -> tuple[int, ...]:
        if not isinstance(value, tuple | list) or not 1 <= len(value) <= 8 or value[0] != 1:
            raise InputError(f"{name} must list up to 8 steps that begin with 1, not {value!r}")
        return tuple(check_integer(name, steps, 1, 1000) for steps in value)


@dataclass(frozen=True, kw_only=True)
class UR5Config(NetworkConfig):
    takes_frames: ClassVar[bool] = True
    structure: ClassVar[tuple[str, ...]] = (*NetworkConfig.structure, "input_type")
    needs: ClassVar[Needs] = {
        "initialisation": ("another algorithm", lambda s: False),
        "inputs": ("a master that sees the state", lambda s: not s.suite.spec.without_images),
        "input_type": ("a scene with a camera", lambda s: s.suite.spec.without_images),
        "augmentation": (
            "a scene with a camera",
            lambda s: s.suite.spec.without_images or s.augmentation == "none",
        ),
    }

    input_type: Annotated[str | None, OneOf(INPUT_TYPES)] = None
    """The camera's channels: depth (the default) or rgbd."""
    augmentation: Annotated[str, OneOf(tuple(PRESETS))] = "none"
    """Data augmentation of training images: none, kinect2_learned, dropout, white_noise, cutout,
    posterise or all."""

    def scene_name(self, suite: Suite) -> Name:
        if not suite.spec.skills:
            raise InputError(
                f"{self.name} needs a UR5 scene, such as UR5-BowlRandCamEnv-v0, not {suite.name}"
            )
        return read_name(suite.name)

    def resolved(self, suite: Suite, start: NetworkPolicy | None = None) -> Self:
        self.scene_name(suite)
        if start:
            raise InputError(f"{self.name} cannot start from a policy; leave model_path out")
        return super().resolved(suite, start)


@dataclass(frozen=True, kw_only=True)
class SkillsConfig(UR5Config):
    """Behaviour cloning of a UR5 scene's scripted skills, from camera images, in one network."""

    name: ClassVar[str] = "skills"
    example: ClassVar[str] = "--task UR5-BowlRandCamEnv-v0"
    structure: ClassVar[tuple[str, ...]] = (
        *UR5Config.structure,
        *("backbone", "architecture", "stack", "horizons", "episodes", "noise", "idle_steps"),
        *("grip_lead", "validation_share", "batch_size", "round_batches", "kept_rounds"),
    )
    needs: ClassVar[Needs] = {
        "idle_steps": ("an --architecture other than flat", lambda s: s.architecture != "flat"),
    }

    backbone: Annotated[str, OneOf(tuple(BACKBONES))] = "compact"
    """The vision encoder: compact, an MLP over occupancy maps; or resnet18, over images."""
    architecture: Annotated[str, OneOf(ARCHITECTURES)] = "film"
    """Conditioning on the skill: film (FiLM layers), skills (a head each) or flat (none)."""
    stack: Annotated[int, Whole(1, 8)] = 3
    """Frame stacking: how many of the latest frames the network sees."""
    horizons: Annotated[tuple[int, ...], _Horizons()] = (1,)
    """Prediction horizons: steps ahead whose actions are predicted. Only the first is played."""
    episodes: Annotated[int, Whole(1, 100_000)] = 800
    """Demonstrations to record. Failed ones are kept."""
    views: Annotated[int | None, Whole(1, MAX_VIEWS)] = None
    """Camera viewpoints per demonstration: as the task's name says, or else new at each use."""
    noise: Annotated[float, Between(0.0, 2.0)] = 0.5
    """Noise injection in demonstrations (DART): the largest std, as a fraction of full speed."""
    idle_steps: Annotated[int, Whole(0, 100)] = 6
    """Steps that a demonstration rests after each skill."""
    grip_lead: Annotated[int, Whole(0, 100)] = 0
    """Steps by which the gripper's labels switch early."""
    validation_share: Annotated[float, Between(0.0, 0.5)] = 0.05
    """Validation split: the fraction of the demonstrations that is held out."""
    batch_size: Annotated[int, Whole(1, 4096)] = 256
    """Batch size: demonstration steps in each gradient step."""
    round_batches: Annotated[int, Whole(1, 64)] = 16
    """Batches of frames that are rendered at a time, as one round."""
    passes: Annotated[int, Whole(1, 100)] = 4
    """Sample reuse: how often a rendered step is learned from, on average. Rendering is costly."""
    kept_rounds: Annotated[int, Whole(1, 1000)] = 24
    """Frame buffer size, in rounds of --round-batches rendered batches."""

    def defaults(self, suite: Suite, start: NetworkPolicy | None) -> dict[str, Any]:
        views = self.scene_name(suite).views
        sizes = {"envs_per_task": min(50, self.episodes), "views": views if views > 1 else None}
        return self.tuned("ur5", self.backbone) | sizes

    def resolved(self, suite: Suite, start: NetworkPolicy | None = None) -> Self:
        if suite.spec.skills and not suite.spec.without_images:
            seeing = read_name(suite.name)._replace(views=1, randomised=True)
            raise InputError(f"skills are cloned from a camera; use {seeing}, not {suite.name}")
        if self.backbone == "resnet18":
            check_integer("with resnet18, batch_size", self.batch_size, 1, _MAX_IMAGE_BATCH)
        config = super().resolved(suite, start)
        assert config.episode_steps
        frames = 2 * self.batch_size * self.round_batches * self.kept_rounds
        kept = frames * math.prod(config.preprocessor.shape)
        if kept > _MAX_KEPT_BYTES:
            raise InputError(
                f"batch_size * round_batches * kept_rounds would keep {kept / 1e9:,.0f} GB of "
                f"frames; the most is {_MAX_KEPT_BYTES / 1e9:.0f}"
            )
        most = _MAX_RECORDED_STEPS // config.episode_steps
        check_integer(f"episodes of {config.episode_steps:,} steps", self.episodes, 1, most)
        return config

    @property
    def preprocessor(self) -> Preprocessor:
        return Preprocessor(BACKBONES[self.backbone], self.input_type or "depth")

    def default_steps(self, suite: Suite) -> int:
        return self.tuned("steps")[self.scene_name(suite).scene]

    def learner(self, collector: Collector, seed: int, start: NetworkPolicy | None) -> Learner:
        from handiwork.algos.skills.cloning.learner import Cloning  # loads JAX

        return Cloning(self, collector, seed)
