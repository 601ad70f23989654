"""What scoring and recording share: checked settings, and playing episodes in parallel."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import count
from typing import Annotated, Any, NamedTuple, Self
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from handiwork.data.prompts import Prompts
from handiwork.errors import MAX_SEED, InputError, check_integer
from handiwork.evaluation.protocols import MAX_EPISODES, Protocol, ProtocolLike, load_protocol
from handiwork.evaluation.queries import Queries
from handiwork.learn.stages import Stages
from handiwork.policy.function import FunctionPolicy
from handiwork.policy.interface import Carry, Feedback, Policy, checked_actions, returned_badly
from handiwork.settings import Between, OneOf, Settings, Whole
from handiwork.sim.actions import Actions
from handiwork.sim.cameras import MODES
from handiwork.sim.cameras.stock_frames import StockFrames
from handiwork.sim.factory import MAX_GOALS, MAX_THREADS, SIMULATORS, make, usable_cores
from handiwork.sim.pool import Floats, Ints, Pool
from handiwork.sim.suites import ALL_TASKS, OFFICIAL_GOAL_SEED, OFFICIAL_GOALS, Suite, find_suite
from handiwork.sim.variation import Ranges, read_ranges

Tasks = str | Sequence[str]

MAX_BATCH_SIZE = 1000
_OFFICIAL = Protocol()
_SIDE_BY_SIDE = {"stock": 1, "native": 50, "gymnasium": 10, "ur5": 50}


@dataclass(frozen=True)
class Trial(Settings):
    """Episodes on each task of a suite. The other fields override the protocol's."""

    suite: Suite
    split: str
    max_steps: int
    episodes: Annotated[int, Whole(1, MAX_EPISODES)] = OFFICIAL_GOALS
    sim: Annotated[str, OneOf(SIMULATORS)] = "native"
    goal_seed: Annotated[int, Whole(0, MAX_SEED)] = OFFICIAL_GOAL_SEED
    num_goals: Annotated[int, Whole(1, MAX_GOALS)] = OFFICIAL_GOALS
    threads: Annotated[int | None, Whole(1, MAX_THREADS)] = None
    vary: Annotated[tuple[str, ...], Ranges()] = ()
    frames: Annotated[str | None, OneOf(MODES)] = None  # in place of a camera policy's own choice
    tremble: Annotated[float, Between(0.0, 1.0)] = 0.0
    curve: bool = True  # also score a meta-learner after each adaptation episode
    protocol: Protocol = _OFFICIAL
    prompts: Prompts | None = None  # for a function; by default our own
    batch_size: Annotated[int | None, Whole(1, MAX_BATCH_SIZE)] = None

    @classmethod
    def checked(
        cls,
        task: Tasks,
        *,
        split: str | None = None,
        max_steps: int | None = None,
        protocol: ProtocolLike = "official",
        **settings: Any,
    ) -> Self:
        """``settings`` are the other fields. None leaves one to the suite and the protocol."""
        split = split or ("test" if find_suite(task).hides_goal else "train")
        suite, protocol = find_suite(task, split), load_protocol(protocol)
        if not (protocol.official or suite.spec.sawyer):
            raise InputError(f"the protocol {protocol.name} is for Meta-World, not {suite.name}")
        usual = suite.episode_steps if protocol.official else protocol.max_steps
        steps = usual if max_steps is None else max_steps
        longest = suite.spec.longest_episode - protocol.settling_steps
        steps = check_integer("the episode's step limit", steps, 1, longest)
        given = {name: value for name, value in settings.items() if value is not None}
        given = {"episodes": protocol.episodes, "goal_seed": protocol.goal_seed} | given
        trial = cls(suite, split, steps, protocol=protocol, **given)
        if protocol.goals == "fresh":
            episodes = check_integer("episodes with fresh goals", trial.episodes, 1, MAX_GOALS)
            return replace(trial, suite=replace(suite, fresh_goals=True), num_goals=episodes)
        if protocol.goals == "sampled":
            stream = () if suite.files else ALL_TASKS
            return replace(trial, suite=replace(suite, shared_stream=stream, goal_seed_offset=0))
        return replace(trial, num_goals=min(trial.num_goals, trial.episodes))

    @property
    def source(self) -> str:
        return self.sim if self.suite.spec.sawyer else self.suite.spec.family

    @cached_property
    def goals(self) -> Ints:
        """The goal that each of a task's episodes plays."""
        if self.protocol.goals == "sampled":
            rng = np.random.default_rng(self.goal_seed)
            return rng.integers(self.num_goals, size=self.episodes)
        count = self.num_goals if self.suite.spec.fixed_goals else self.episodes
        return np.arange(self.episodes) % count

    @property
    def distinct_goals(self) -> int:
        return len(np.unique(self.goals))

    @property
    def side_by_side(self) -> int:
        """Episodes that play at once."""
        return min(self.episodes, self.batch_size or _SIDE_BY_SIDE[self.source])

    @property
    def overrides(self) -> dict[str, int]:
        """Where it departs from its protocol."""
        names = ("episodes", "max_steps", "goal_seed")
        found = {
            n: getattr(self, n) for n in names if getattr(self, n) != getattr(self.protocol, n)
        }
        usual = {"ordered": min(self.episodes, OFFICIAL_GOALS), "sampled": OFFICIAL_GOALS}
        if self.num_goals != usual.get(self.protocol.goals, self.num_goals):
            found["num_goals"] = self.num_goals
        return found

    @property
    def varies(self) -> bool:
        """Whether two episodes on one goal can differ."""
        ranges = read_ranges("vary", self.vary)
        noisy = ranges.get("observation_noise", (0, 0))[1] > 0 or self.tremble > 0
        return noisy or any(low < high for low, high in ranges.values())

    def only(self, task: str) -> Self:
        return replace(self, suite=self.suite.only(task))

    def training_side(self) -> Self:
        settings: dict[str, Any] = self.settings() | {"split": "train"}
        return self.checked(self.suite.name, **settings)

    def settings(self) -> dict[str, Any]:
        """What `checked` takes beside the suite."""
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name != "suite"}

    def batches(self, size: int) -> list[Ints]:
        """One task's episodes, in the groups that a pool of that size plays at once."""
        return np.split(np.arange(self.episodes), range(size, self.episodes, size))

    def begin(self, pool: Pool, episodes: Ints) -> tuple[Floats, NDArray[np.bool_]]:
        """Start these episodes and let them settle; return the observations, and who plays."""
        numbers = np.resize(episodes, pool.num_envs)
        draws = numbers + crc32(f"{pool.tasks[0]} {self.goal_seed}".encode())
        goals = self.goals[numbers % self.episodes]
        obs, _ = pool.reset(options={"goals": goals, "draws": draws})
        for _ in range(self.protocol.settling_steps):
            obs = pool.step(np.zeros((pool.num_envs, pool.sizes[1]), np.float32))[0]
        return obs, np.arange(pool.num_envs) < len(episodes)

    def actor(self, policy: Policy, pool: Pool, queries: Queries | None = None) -> Policy:
        """A function gets the protocol's batches. Other policies observe as they were made to."""
        if isinstance(policy, FunctionPolicy) and self.suite.spec.sawyer:
            queries = queries or Queries(pool, self.protocol, self.prompts, self.stock_frames())
            return policy.on(pool).through(queries.complete, self.protocol.actions_per_query)
        return (policy.with_frames(self.frames) if self.frames else policy).on(pool)

    def admit(self, policy: Policy) -> None:
        """Refuse a policy that does not know the tasks, or that sees goals another way."""
        if self.suite.hides_task and policy.needs_task:
            raise InputError(
                f"this policy needs a task id, and {self.suite.name} gives none; score it on an MT "
                "suite, or train rl2, maml or pearl"
            )
        if self.frames and policy.with_frames(self.frames) is policy:
            raise InputError("frames is for a camera policy, and this one takes none; leave it out")
        policy.check_arm(self.suite.arm)
        for name in self.suite.tasks:
            policy.task_id(name)
        if policy.hides_goal not in (None, self.suite.hides_goal):
            raise InputError(
                f"this policy learned with the goal {'hidden' if policy.hides_goal else 'shown'}, "
                f"unlike {self.suite.name}; only the ML suites hide it"
            )

    def pool(self, task: str, side_by_side: bool) -> Pool:
        """A pool for one task alone: none then waits for another, and one model is in memory."""
        pool = make(
            self.suite.only(task),
            self.side_by_side if side_by_side else 1,
            goal_seed=self.goal_seed,
            num_goals=self.num_goals,
            max_episode_steps=self.protocol.settling_steps + self.max_steps,
            # Starting processes would take longer.
            threads=1 if self.source == "gymnasium" else self.threads,
            sim=self.sim,
            progress=False,
            vary=self.vary,
            tremble=self.tremble,
        )
        pool.hide_frames()
        return pool

    def stock_frames(self) -> StockFrames | None:
        """What draws the protocol's frames from ``pool.shots``, if it has any. Close it after."""
        camera = self.protocol.camera
        return StockFrames(camera, self.threads or usable_cores()) if camera else None


class Step(NamedTuple):
    """One step of a pool. Only the rows where ``going`` holds mean anything."""

    going: NDArray[np.bool_]
    actions: Actions
    rewards: Floats
    successes: NDArray[np.bool_]
    terminated: NDArray[np.bool_]
    next_obs: Floats
    captions: Any  # as the policy gave them
    carry: Carry
    goes_on: NDArray[np.bool_]  # the next step's ``going``


def steps(
    policy: Policy,
    pool: Pool,
    obs: Floats,
    going: NDArray[np.bool_],
    steps_after_success: int | None,
    disturb: Callable[[Actions], Actions] = lambda actions: actions,
    *,
    carry: Carry = None,
    rng: np.random.Generator | None = None,
    limit: int | None = None,
    stages: Stages | None = None,
) -> Iterator[Step]:
    """Play until every episode has ended: keeping the first to finish would favour successes.

    Success ends no Gymnasium episode, since such environments end their own. The policy starts
    from ``carry`` if there is one, explores if there is an ``rng``, and stops at step ``limit``.
    """
    task_ids = np.array([policy.task_id(task) for task in pool.tasks])[pool.task_ids]
    carry = policy.initial_carry(pool.num_envs) if carry is None else carry
    solved_for, size = np.zeros(pool.num_envs, np.int64), pool.action_bounds.shape[1]
    clock = count(1)
    while going.any():
        pool.pause(~going)
        asked = np.flatnonzero(going | (carry is not None))  # a carry has a row for each
        actions = np.zeros((pool.num_envs, size), np.float32)
        seen = policy.observe(pool, obs, asked)
        carry, actions[asked] = _checked_step(policy, carry, seen, task_ids[asked], rng, size)
        actions, before = disturb(actions), obs
        obs, rewards, terminated, truncated, info = pool.step(actions)
        if stages:
            stages.update(info, going)
        successes = going & (info.get("success", 0.0) > 0)
        final = np.asarray(info.get("final_obs", obs))
        ended = terminated | truncated | (next(clock) == limit)
        captions = policy.captions(carry) or [""] * pool.num_envs
        carry = policy.update_carry(carry, Feedback(going, before, actions, rewards, final, ended))
        solved_for += successes | (solved_for > 0)
        goes_on = going & ~ended
        if steps_after_success is not None and not pool.settings.suite.spec.terminates:
            goes_on &= solved_for <= steps_after_success
        yield Step(going, actions, rewards, successes, terminated, final, captions, carry, goes_on)
        going = goes_on


def _checked_step(
    policy: Policy, carry: Carry, obs: Any, task_ids: Ints, rng: Any, action_size: int
) -> tuple[Carry, Actions]:
    given = policy.sample(carry, obs, task_ids, rng) if rng else policy.step(carry, obs, task_ids)
    kind = type(policy)
    source = kind.sample if rng and kind.sample is not Policy.sample else kind.step
    if not isinstance(given, tuple) or len(given) != 2:
        raise returned_badly(source, "a pair, the carry and the actions")
    return given[0], checked_actions(given[1], (len(task_ids), action_size), source)


def running_totals(played: Iterable[Step]) -> Iterator[tuple[Step, Floats]]:
    """With each step, four rows: successes, return, length, and steps after the first success."""
    totals = np.zeros((4, 1))
    for step in played:
        after = step.going & (totals[0] > 0)
        totals = totals + np.array([step.successes, step.going * step.rewards, step.going, after])
        yield step, totals
