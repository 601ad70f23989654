"""The settings of behaviour cloning, DAgger, and DAgger through a camera."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Self

from handiwork.algos.imitation.filmed import camera_of
from handiwork.algos.imitation.policy import HEADS, MAX_CHUNK
from handiwork.data import sources
from handiwork.data.episodes import Demonstration
from handiwork.data.lerobot.frames import Frames, has_frames
from handiwork.data.lerobot.reading import Dataset
from handiwork.errors import InputError
from handiwork.files import user_path
from handiwork.learn.algorithm import Learner, Needs, NetworkConfig
from handiwork.learn.collector import MAX_ROLLOUT, Collector
from handiwork.learn.online import OnlineConfig
from handiwork.learn.vision.settings import CAMERA_NAME, GOALS, Vision, check_has_cameras
from handiwork.policy.baselines import ExpertPolicy
from handiwork.policy.function import FunctionPolicy
from handiwork.policy.interface import Policy, remembers
from handiwork.policy.loading import ModelLocation, load
from handiwork.policy.network import NetworkPolicy
from handiwork.policy.vision.camera import MAX_FRAME_SKIP
from handiwork.policy.vision.views import KINITRO, VIEWS
from handiwork.settings import Between, Location, OneOf, Positive, Whole
from handiwork.sim.cameras import Camera
from handiwork.sim.pool import Pool
from handiwork.sim.suites import EPISODE_STEPS, Suite

_BYTES_PER_STEP = 400  # in DAgger's dataset, and in a checkpoint's copy
_BYTES_PER_FILMED_STEP, _BYTES_PER_FRAME_IN_BATCH = 1_000, 10**6
_FILMED = "a LeRobot dataset with frames, and no --no-images"


@dataclass(frozen=True, kw_only=True)
class ImitationConfig(NetworkConfig):
    needs: ClassVar[Needs] = {
        "initialisation": ("a run with no --model-path", lambda s: not s.model_path),
        "steps_after_success": ("a Meta-World task", lambda s: not s.suite.spec.terminates),
    }

    learning_rate: Annotated[float, Positive()] = 2e-3
    """Adam's learning rate at the start of training."""
    batch_size: Annotated[int | None, Whole(1, 100_000)] = None
    """Minibatch size: labelled steps in one gradient update. 512, or 64 of a dataset's frames."""
    huber_delta: Annotated[float, Positive()] = 0.1
    """Huber loss threshold. Larger errors count linearly, which keeps sudden switches sharp."""
    steps_after_success: Annotated[int | None, Whole(0, EPISODE_STEPS)] = 10
    """Steps of a Meta-World episode to learn from after its first success. None takes all."""
    noise: Annotated[float, Between(1e-4, 10.0)] = 0.2
    """Standard deviation of the exploration noise, which fine-tuning also starts with."""

    def defaults(self, suite: Suite, start: NetworkPolicy | None) -> dict[str, Any]:
        return self.tuned("all", "metaworld") if suite.spec.sawyer else self.tuned("all")

    @property
    def batch(self) -> int:
        assert self.batch_size
        return self.batch_size

    def network_of(self, start: NetworkPolicy) -> dict[str, Any]:
        if start.heads > 1 or start.squash:
            raise InputError(
                f"{self.name} cannot start from a policy with tanh actions or a head per task; "
                "give it as dagger's --teacher instead"
            )
        return super().network_of(start)


@dataclass(frozen=True, kw_only=True)
class BCConfig(ImitationConfig):
    """Behaviour cloning. Its steps are those that it draws from the demonstrations."""

    name: ClassVar[str] = "bc"
    example: ClassVar[str] = "--task push --demos DIR"
    common: ClassVar[str] = f"demos {NetworkConfig.common}"
    structure: ClassVar[tuple[str, ...]] = (
        *NetworkConfig.structure,
        *("steps_after_success", "images", "camera", "chunk_size", "head", "backbone"),
    )
    needs: ClassVar[Needs] = {
        "camera chunk_size head backbone": (_FILMED, lambda s: s.config.sees),
        "random_shift": (
            f"{_FILMED}, and no --backbone",
            lambda s: s.config.sees and not s.backbone,
        ),
        "inputs initialisation noise": ("learning from states", lambda s: not s.config.sees),
        "huber_delta": ("--head regression", lambda s: s.head != "flow"),
    }

    demos: sources.Demos = None
    """Demonstrations: a folder from `handiwork demos`, a Minari dataset, minari:ID or an .npz."""
    keep_failed: bool = False
    """Also clone the demonstrations that are marked as failed."""
    images: bool = True
    """Where a LeRobot dataset has frames, learn from them and the hand's state alone."""
    camera: Annotated[str | None, CAMERA_NAME] = None
    """The camera that took the frames. It is needed only where they are not recognised."""
    chunk_size: Annotated[int | None, Whole(1, MAX_CHUNK)] = None
    """Action chunking: the actions that are predicted from one frame, and played in turn."""
    head: Annotated[str | None, OneOf(HEADS)] = None
    """What gives a chunk: regression, or flow matching, which can represent several ways to act."""
    backbone: Annotated[str | None, Location()] = None
    """A frozen, pretrained ResNet-18: timm/resnet18.a1_in1k, or a safetensors file or folder."""
    random_shift: Annotated[int, Whole(0, 16)] = 1
    """Data augmentation: move each frame by up to this many pixels, of about 90."""

    @property
    def sees(self) -> bool:
        return self.images and self.demos is not None and has_frames(user_path(self.demos))

    def memory_needed(self) -> int:
        """Frames stay on the disk, so only the steps' own values grow with the dataset."""
        if not (self.sees and self.demos):
            return 0
        steps = Dataset(user_path(self.demos)).total_frames
        return _BYTES_PER_FILMED_STEP * steps + _BYTES_PER_FRAME_IN_BATCH * (self.batch_size or 0)

    def defaults(self, suite: Suite, start: NetworkPolicy | None) -> dict[str, Any]:
        if self.demos is None:
            raise InputError("bc needs --demos DIR; `handiwork demos` records them")
        own = super().defaults(suite, start) | {"envs_per_task": math.ceil(8 / len(suite.tasks))}
        if not self.sees:
            return own
        if start or not suite.spec.cameras:
            raise InputError(
                f"{self.demos} has frames, which bc learns from only on Meta-World and with no "
                "--model-path; --no-images learns from its states"
            )
        return own | self.tuned("images")

    def default_steps(self, suite: Suite) -> int:
        tasks = len(suite.tasks)
        return 200_000 + 50_000 * tasks if self.sees else 1_800_000 + 200_000 * tasks

    def check(self, pool: Pool) -> None:
        episodes = self.episodes(pool)
        if self.sees:
            self.frames(episodes)

    def frames(self, episodes: list[Demonstration]) -> tuple[Frames, Camera]:
        """The dataset's frames, and the view of their camera."""
        assert self.demos and episodes[0].index is not None
        frames = Frames(user_path(self.demos))
        return frames, camera_of(frames, episodes[0].index, self.demos, self.camera)

    def episodes(self, pool: Pool) -> list[Demonstration]:
        """The demonstrations to clone."""
        assert self.demos
        kept = sources.to_learn_from(self.demos, pool, self.keep_failed, self.sees)
        return [replace(episode, rows=None) for episode in kept]

    def learner(self, collector: Collector, seed: int, start: NetworkPolicy | None) -> Learner:
        from handiwork.algos.imitation.bc import BC  # loads JAX
        from handiwork.algos.imitation.visuomotor import VisuomotorBC

        return (
            VisuomotorBC(self, collector, seed) if self.sees else BC(self, collector, seed, start)
        )


@dataclass(frozen=True, kw_only=True)
class DAggerConfig(ImitationConfig, OnlineConfig):
    """DAgger (imitation learning): the learner acts, and a teacher labels the states it visits."""

    name: ClassVar[str] = "dagger"
    common: ClassVar[str] = f"teacher {NetworkConfig.common}"
    structure: ClassVar[tuple[str, ...]] = (*NetworkConfig.structure, "buffer_size")
    needs: ClassVar[Needs] = {
        "teacher_share": (
            "a run with no --model-path",
            lambda s: not s.model_path or s.config.sees,
        ),
    }

    teacher: Annotated[str, ModelLocation()] = "expert"
    """The teacher that labels states: expert (the scripted experts) or any other model."""
    teacher_share: Annotated[float, Between(0.0, 1.0)] = 0.05
    """Fraction of the training steps, at the start, in which the teacher acts."""
    rollout_steps: Annotated[int, Whole(1, 100_000)] = 50
    """Rollout length: steps per environment between rounds of updates."""
    draws_per_step: Annotated[float, Positive(10_000.0)] = 16.0
    """Replay ratio: labelled steps sampled for training, for each new step."""
    newest_share: Annotated[float, Between(0.0, 1.0)] = 0.3
    """Fraction of a minibatch that is sampled from the newest tenth of the dataset."""
    buffer_size: Annotated[int, Whole(1, 10**9)] = 2_000_000
    """Dataset capacity, in labelled steps. The oldest are dropped."""

    def defaults(self, suite: Suite, start: NetworkPolicy | None) -> dict[str, Any]:
        envs = max(4, math.ceil(32 / len(suite.tasks)))
        return super().defaults(suite, start) | {"envs_per_task": envs}

    def resolved(self, suite: Suite, start: NetworkPolicy | None = None) -> Self:
        config = super().resolved(suite, start)
        assert config.envs_per_task
        if (steps := len(suite.tasks) * config.envs_per_task * self.rollout_steps) > MAX_ROLLOUT:
            raise InputError(
                f"tasks * envs_per_task * rollout_steps is {steps:,}; the most is {MAX_ROLLOUT:,}"
            )
        return config

    def default_steps(self, suite: Suite) -> int:
        return 100_000 + 12_000 * len(suite.tasks)

    def check(self, pool: Pool) -> None:
        self.teacher_for(pool)

    def teacher_for(self, pool: Pool) -> Policy:
        teacher = load(self.teacher)
        teacher.check_arm(pool.settings.suite.arm)
        for task in pool.tasks:
            teacher.task_id(task)
        teacher = teacher.on(pool)
        teacher.check_standalone()
        # A function is told that each state is an episode's first.
        if remembers(teacher.initial_carry(1)) and not isinstance(teacher, FunctionPolicy):
            raise InputError(f"the teacher labels lone steps, and {self.teacher} has a memory")
        if teacher.frames:
            raise InputError(f"the teacher must act on states, and {self.teacher} needs a camera")
        needs_goal = isinstance(teacher, ExpertPolicy) or teacher.hides_goal is False
        if needs_goal if pool.hides_goal else teacher.hides_goal:
            raise InputError(
                f"the teacher {self.teacher} acts with the goal "
                f"{'shown' if needs_goal else 'hidden'}, unlike {pool.settings.suite.name}; "
                "only the ML suites hide it"
            )
        return teacher

    def learner(self, collector: Collector, seed: int, start: NetworkPolicy | None) -> Learner:
        from handiwork.algos.imitation.dagger import DAgger  # loads JAX

        return DAgger(self, collector, seed, start)


@dataclass(frozen=True, kw_only=True)
class CameraConfig(DAggerConfig):
    """A vision-based policy: DAgger from camera images, with a teacher that knows the state."""

    name: ClassVar[str] = "camera"
    default_goals: ClassVar[int] = GOALS
    common: ClassVar[str] = f"camera {DAggerConfig.common}"
    structure: ClassVar[tuple[str, ...]] = (
        *DAggerConfig.structure,
        *("album_size", "camera", "second_camera", "frame_skip"),
    )

    camera: Annotated[str, CAMERA_NAME] = KINITRO
    """The camera: corner is a Kinitro evaluator's, and lerobot that of the lerobot protocol."""
    second_camera: Annotated[str | None, CAMERA_NAME] = None
    """Another camera whose frames the policy also takes. It gets a quarter of the training."""
    frame_skip: Annotated[int, Whole(1, MAX_FRAME_SKIP)] = 1
    """Look at a frame once in this many steps, and between them act on the hand's state."""
    teacher_share: Annotated[float, Between(0.0, 1.0)] = 0.15
    """Fraction of the training steps, at the start, in which the teacher acts."""
    rollout_steps: Annotated[int, Whole(1, 100_000)] = 16
    """Rollout length: steps per environment between rounds of updates."""
    buffer_size: Annotated[int, Whole(1, 10**9)] = 120_000
    """Dataset capacity, in labelled steps. Older ones hold a worse state estimator's errors."""
    album_size: Annotated[int, Whole(1, 1_000_000)] = 40_000
    """Frame buffer capacity: images kept to train the state estimator, at about 25 kB each."""
    frames_per_step: Annotated[float, Positive(1000.0)] = 8.0
    """Replay ratio of the state estimator: images sampled for training, for each new step."""
    frame_batch_size: Annotated[int, Whole(1, 4096)] = 64
    """Minibatch size of the state estimator, in images."""
    eyes_rate_share: Annotated[float, Positive(10.0)] = 0.75
    """Learning rate of the state estimator, as a multiple of the actor's."""
    spliced_share: Annotated[float, Between(0.0, 1.0)] = 0.25
    """Data augmentation: probability per step of an image of the arm over another start state."""

    def defaults(self, suite: Suite, start: NetworkPolicy | None) -> dict[str, Any]:
        check_has_cameras(suite)
        if len(set(self.vision.cameras)) < len(self.vision.cameras):
            raise InputError(f"second_camera must differ from camera, which is {self.camera}")
        envs = max(4, math.ceil(64 / len(suite.tasks)))
        return super().defaults(suite, start) | {"envs_per_task": envs}

    @property
    def sees(self) -> bool:
        return True

    @property
    def vision(self) -> Vision:
        cameras = tuple(VIEWS[name] for name in (self.camera, self.second_camera) if name)
        learning = self.frames_per_step, self.frame_batch_size, self.eyes_rate_share
        return Vision(cameras, self.frame_skip, self.album_size, *learning, self.spliced_share)

    def memory_needed(self) -> int:
        return self.vision.memory() + self.buffer_size * _BYTES_PER_STEP

    def default_steps(self, suite: Suite) -> int:
        return 100_000 + 20_000 * len(suite.tasks)

    def learner(self, collector: Collector, seed: int, start: NetworkPolicy | None) -> Learner:
        from handiwork.algos.imitation.camera import CameraLearner  # loads JAX

        return CameraLearner(self, collector, seed, start)
