"""A hierarchical policy: a master and its skills. Each episode chooses when its skill ends."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from handiwork.algos.skills.given import GivenStep, blank_frames, read_frames, state_size
from handiwork.algos.skills.networks.master import Master
from handiwork.algos.skills.networks.skills import ClonedSkills
from handiwork.algos.skills.vision.augmentation import Bytes
from handiwork.algos.skills.vision.occupancy import downsampled
from handiwork.algos.skills.vision.preprocessing import Preprocessor, arm_features
from handiwork.errors import InputError
from handiwork.files import Arrays, grouped, under
from handiwork.policy.encoder import Float32s
from handiwork.policy.interface import ImageObservation
from handiwork.policy.trained import TrainedPolicy, UnknownArchitectureError
from handiwork.sim.actions import Actions
from handiwork.sim.pool import Floats, Ints, Pool
from handiwork.sim.suites import find_suite
from handiwork.sim.ur5 import scripts
from handiwork.sim.ur5.names import read_name
from handiwork.sim.ur5.scene import ACTION_SIZES, Scene
from handiwork.sim.ur5.scenes import scene_of

_STACK = "percepts"  # the frame stack's key in a carry, and so in checkpoints


class Observation(NamedTuple):
    """A pool's current step. Images are rendered only for the environments that need them."""

    pool: Any
    states: Floats  # for scripts and a state master; of these, the rest get only the arm's own
    augmentation: str = "none"
    rng: np.random.Generator | None = None

    def arms(self, envs: Ints) -> Floats:
        return self.states[envs, : self.pool.scene.arm_size]

    def frames(self, preprocessor: Preprocessor, envs: Ints) -> Bytes:
        images = self.pool.first_view(preprocessor.camera(self.augmentation), envs)
        return preprocessor(images, self.arms(envs), self.augmentation, self.rng)


@dataclass(frozen=True, eq=False, repr=False)
class SkillPolicy(TrainedPolicy):
    """With no master it plays the scene's reference order, and with no timescales its scripts.

    The carry is a dict of arrays with a row for each episode, and `step` changes it in place.
    """

    kind: ClassVar[str] = "skills"

    task: str
    master: Master | None = None
    skills: ClonedSkills | None = None  # a master sees their features, even over scripts
    timescales: tuple[int, ...] = ()  # steps for each cloned skill
    checks_silence: bool = False  # the scene stops a cloned skill whose precondition fails
    card: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, value in {"tasks": (self.task,), "taught": True}.items():
            object.__setattr__(self, name, value)

    def __repr__(self) -> str:
        chooser = "master" if self.master else "reference order"
        skills = "cloned" if self.timescales else "scripted"
        return f"<{chooser} over {skills} skills for {self.task}>"

    @cached_property
    def scene(self) -> Scene:
        return scene_of(self.task)

    def task_id(self, task: str | None) -> int:
        """Its scene under any name will do, since it renders its own images."""
        suite = find_suite(task or self.task)
        if not suite.spec.skills or read_name(suite.name).title != read_name(self.task).title:
            raise InputError(f"this policy was not trained on {task}, only on {self.task}")
        return 0

    def on(self, pool: Pool) -> Self:
        self.task_id(pool.tasks[0])
        pool.hide_frames()
        return self

    def observe(self, pool: Pool, obs: Floats, envs: Ints) -> Observation:
        return Observation(pool, obs)

    @property
    def sees(self) -> bool:
        return bool(self.skills or (self.master and self.master.observes.preprocessor))

    @property
    def observation_size(self) -> int:
        return self.scene.arm_size if self.sees else state_size(self.scene)

    def check_standalone(self) -> None:
        if self.sees and (not self.timescales or self.checks_silence):
            part = "silency check" if self.timescales else "scripted skills"
            raise InputError(
                f"this policy needs its scene's state for its {part}, as well as frames, so it "
                "cannot act on lone observations; eval, video, demos and report take it"
            )

    def read(self, observation: Any) -> tuple[Floats, Any]:
        return read_frames(observation) if self.sees else super().read(observation)

    def blank_observation(self) -> Any:
        return blank_frames(self.scene) if self.sees else super().blank_observation()

    def initial_carry(self, episodes: int) -> Arrays:
        memory = self.master.observes.memory if self.master else 0
        carry = {name: np.zeros(episodes, np.int64) for name in ("clock", "settled", "steps")}
        carry |= {
            "skill": np.full(episodes, -1),
            "choices": np.zeros(episodes, np.int64),
            "memory": np.full((episodes, memory), -1),
            "since": np.full((episodes, len(self.scene.skills)), -1),  # -1 if it has not run
            "due": np.ones(episodes, bool),  # for a choice
            "repeated": np.zeros(episodes, bool),
        }
        if self.skills:
            network = self.skills.network
            carry[_STACK] = np.zeros(
                (episodes, network.stack, *network.preprocessor.shape), np.uint8
            )
        return carry

    def step(self, carry: Arrays, obs: Any, task_ids: Ints) -> tuple[Arrays, Actions]:
        if not isinstance(obs, Observation):  # as `act` gives it
            images, states = obs if isinstance(obs, ImageObservation) else ({}, obs)
            obs = Observation(GivenStep(self.scene, images, len(states)), states)
        self.push_frame(carry, obs)
        if len(envs := np.flatnonzero(carry["due"] & ~obs.pool.paused)):
            if self.master:
                chosen = self.master.log_probs(self.inputs(carry, obs, envs)).argmax(axis=1)
            else:
                chosen = np.take(self.scene.order, carry["choices"][envs], mode="clip")
            self.start_skills(carry, envs, chosen)
        return carry, self.run_skills(carry, obs)

    def captions(self, carry: Arrays) -> list[str] | None:
        if self.skills and self.skills.network.architecture == "flat":
            return None
        return [self.scene.skills[skill] for skill in carry["skill"]]

    def push_frame(self, carry: Arrays, obs: Observation) -> None:
        """Add this step to the frame stack. An episode's first frame fills the whole stack."""
        if self.skills:
            envs, stack = np.flatnonzero(~obs.pool.paused), carry[_STACK]
            stack[:, :-1] = stack[:, 1:]
            stack[envs, -1] = obs.frames(self.skills.network.preprocessor, envs)
            stack[carry["steps"] == 0] = stack[carry["steps"] == 0, -1:]

    def inputs(self, carry: Arrays, obs: Observation, envs: Ints) -> Float32s:
        """What the master chooses from."""
        assert self.master
        observes = self.master.observes
        parts: list[Any] = [obs.states[envs]]
        if self.skills:
            parts = [self.skills.features(carry[_STACK][envs], obs.arms(envs))]
        elif observes.preprocessor:
            parts = [downsampled(obs.frames(observes.preprocessor, envs))]
        parts += [arm_features(obs.arms(envs))] if observes.preprocessor else []
        parts.append(carry["memory"][envs, :, None] == np.arange(len(self.scene.skills)))
        if observes.recency:
            since = carry["since"][envs]
            parts += [since >= 0, (since >= 0) * 0.5 ** np.abs(since)]
        if observes.timestep:
            parts.append(carry["steps"][envs] / self.scene.episode_steps)
        return np.hstack([part.reshape(len(envs), -1) for part in parts], dtype=np.float32)

    def start_skills(self, carry: Arrays, envs: Ints, skills: Ints) -> None:
        carry["repeated"][envs] = skills == carry["skill"][envs]
        remembered = np.column_stack([skills, carry["memory"][envs]])
        carry["skill"][envs], carry["memory"][envs] = skills, remembered[:, :-1]
        carry["clock"][envs] = carry["settled"][envs] = 0
        carry["choices"][envs] += 1

    def run_skills(self, carry: Arrays, obs: Observation) -> Actions:
        """One step of each skill. A silent one, whose precondition fails, idles and ends."""
        skills, clocks, everyone = carry["skill"], carry["clock"], np.arange(len(obs.states))
        silent = np.zeros(len(everyone), bool)
        if self.skills and self.timescales:
            late = scripts.is_late(self.scene, skills, clocks)
            actions = self.skills.act(carry[_STACK], obs.arms(everyone), skills, late)
            if self.checks_silence and not clocks.all():
                silent = ~scripts.follow(self.scene, obs.states, skills, clocks).ready
            over = clocks + 1 >= np.take(self.timescales, skills)
        else:
            actions, ready, arrived = scripts.follow(self.scene, obs.states, skills, clocks)
            silent = ~ready | carry["repeated"]
            carry["settled"][:] = arrived * (carry["settled"] + 1)
            over = (carry["settled"] >= scripts.SETTLING_STEPS) | (clocks >= scripts.LONGEST_SCRIPT)
        silent &= clocks == 0
        actions[silent] = 0.0
        started, since = (clocks == 0) & ~silent, carry["since"]
        since += started[:, None] & (since >= 0)
        since[started, skills[started]] = 0
        carry["due"][:] = over | silent
        carry["clock"] += 1
        carry["steps"] += 1
        return actions[:, : obs.pool.sizes[1]]

    @property
    def action_size(self) -> int:
        return ACTION_SIZES[self.scene.action_space]

    def header(self) -> dict[str, Any]:
        return {
            "revision": 1,  # changed networks or preprocessing need a new number beside this one
            "task": self.task,
            "master": self.master and self.master.header(),
            "skills": self.skills and self.skills.header(),
            "timescales": self.timescales,
            "checks_silence": self.checks_silence,
            "card": self.card,
        }

    def arrays(self) -> Arrays:
        parts = {"master": self.master, "skills": self.skills}
        return grouped({name: part.arrays() for name, part in parts.items() if part})

    @classmethod
    def from_stored(cls, header: dict[str, Any], arrays: Arrays) -> Self:
        if header["revision"] != 1:
            raise UnknownArchitectureError
        master, skills = header["master"], header["skills"]
        return cls(
            str(read_name(header["task"])),
            master and Master.from_stored(master, under("master", arrays)),
            skills and ClonedSkills.from_stored(skills, under("skills", arrays)),
            tuple(header["timescales"]),
            header["checks_silence"],
            header["card"],
        )
