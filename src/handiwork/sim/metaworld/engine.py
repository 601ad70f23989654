"""The compiled step: load a row into MuJoCo, run the physics, observe, reward, store the row."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import carray, types
from numba.extending import intrinsic

from handiwork.sim.jit import compilable, compile_nogil, compile_to_c, pointer
from handiwork.sim.metaworld import rows
from handiwork.sim.metaworld.capi import fetch_and_add, mj_getState, mj_kinematics, mj_setState
from handiwork.sim.metaworld.extra_values import ANGLES, gather, publish
from handiwork.sim.metaworld.frame import MAX_MARKS, Frame, Outcome, Vec
from handiwork.sim.metaworld.guard import DIVERGED, FAILED, MESSAGE_BYTES, advance
from handiwork.sim.metaworld.sensing import doubles, orientation, physics_failed, position, touching
from handiwork.sim.metaworld.shaping import distance, shifted
from handiwork.sim.metaworld.thread_data import PATCH, THREAD_DATA
from handiwork.sim.metaworld.wrist import turn
from handiwork.sim.suites import OBSERVATION_SIZE
from handiwork.sim.variation import NEUTRAL

_DATA_BYTES = THREAD_DATA.itemsize
COUNTER_SPACING = 16  # int64s: a cache line or two between the threads' counters
OUTCOME_SIZE = len(Outcome._fields)

_DRAWN_SIZE = len(NEUTRAL)

# Arrays with a row for each environment. The last three have one for each of its steps.
JOB_ARRAYS = (
    *("task_ids", "steps", "drawn", "paused", "diverged", "rows", "next_rows"),
    *("actions", "observations", "outcomes"),
)
# Some steps of some environments: the sizes, and the arrays' addresses.
JOB = np.dtype(
    [
        *[(name, np.int64) for name in ("envs", "row_size", "horizon", "threads")],
        *[(name, np.int64) for name in ("action_size", "observation_size")],
        *[(name, np.intp) for name in ("counters", "faults", *JOB_ARRAYS)],
    ],
    align=True,
)

_VEC = numba.typeof(Vec(0.0, 0.0, 0.0))
_FIELD_TYPES = {
    Vec: _VEC,
    float: types.float64,
    bool: types.boolean,
    int: types.intp,
    Frame.__annotations__["quat"]: types.UniTuple(types.float64, 4),
    Frame.__annotations__["marks"]: types.UniTuple(_VEC, MAX_MARKS),
}
_FRAME = types.NamedTuple([_FIELD_TYPES[kind] for kind in Frame.__annotations__.values()], Frame)
_OUTCOME = types.NamedUniTuple(types.float64, OUTCOME_SIZE, Outcome)
REWARD_SIGNATURE = _OUTCOME(_FRAME)

# What stopped a thread: the physics, with any error's message, or the reward, with its frame.
PHYSICS_FAILED, REWARD_FAILED = 1, 2
FAULT = np.dtype(
    [
        *[(name, np.int64) for name in ("kind", "env", "step", "task")],
        ("message", np.uint8, MESSAGE_BYTES),
        ("frame", np.float64, 3 * (len(Frame._fields) + MAX_MARKS)),  # room for `_store_frame`
    ],
    align=True,
)


def compile_reward(reward: Callable[[Frame], Outcome]) -> int:
    """The address of a task's compiled reward. Each compiles alone, and only when it is used."""
    return compile_to_c(reward, REWARD_SIGNATURE)


def compile_step() -> Callable[[int, int, int], None]:
    return compile_nogil(work)


def stored_frame(fault: Any) -> Frame:
    """The frame that a reward failed on."""
    numbers = iter(fault["frame"].tolist())

    def read(kind: Any) -> Any:
        if not isinstance(kind, types.BaseTuple):
            return {types.boolean: bool, types.intp: int}.get(kind, float)(next(numbers))
        parts = [read(part) for part in kind]
        return kind.instance_class(*parts) if kind in (_VEC, _FRAME) else tuple(parts)

    return read(_FRAME)


def work(job_address: int, thread: int, data_address: int) -> None:
    """Step environments until none is left. Threads share a job, each with its own data.

    A thread starts on its own share, whose tasks are in its core's cache, then helps the others.
    It stops at its first fault.
    """
    job = carray(pointer(job_address), 1, JOB)[0]
    counters = carray(pointer(job.counters), (job.threads, COUNTER_SPACING), np.int64)
    task_ids = carray(pointer(job.task_ids), job.envs, np.int64)
    fault = carray(pointer(job.faults), job.threads, FAULT)[thread]
    for visit in range(job.threads):
        share = (thread + visit) % job.threads
        first, end = share * job.envs // job.threads, (share + 1) * job.envs // job.threads
        env = first + fetch_and_add(counters[share])
        while env < end:
            local = carray(pointer(data_address + task_ids[env] * _DATA_BYTES), 1, THREAD_DATA)[0]
            _step(job, env, local, fault)
            if fault.kind:
                fault.env, fault.task = env, task_ids[env]
                return
            env = first + fetch_and_add(counters[share])


@compilable
def _step(job: Any, env: int, local: Any, fault: Any) -> None:
    before = _row_of(job.rows, env, job.row_size)
    row = _row_of(job.next_rows, env, job.row_size)
    for index in range(job.row_size):
        row[index] = before[index]
    if carray(pointer(job.paused), job.envs, np.uint8)[env]:
        return
    _vary(local, _row_of(job.drawn, env, _DRAWN_SIZE))
    shape = job.envs, job.horizon, job.action_size
    actions = carray(pointer(job.actions), shape, np.float32)[env]
    state = doubles(_tail(local, row) + 8 * ANGLES * local.pose, local.task_state_size)
    for step in range(job.horizon):
        action, slot = actions[step], env * job.horizon + step
        status = _simulate(local, row, action, np.intp(fault.message.ctypes.data))
        if status == FAILED:
            fault.kind, fault.step = PHYSICS_FAILED, step
            return
        if status == DIVERGED:
            carray(pointer(job.diverged), job.envs, np.uint8)[env] = 1
        obs = _row_of(job.observations, slot, job.observation_size)
        _observe(local, row, obs)
        if carray(pointer(job.steps), job.envs, np.int64)[env] + step == 0:
            _put(row, rows.OBJ_FIRST, _vec(obs, 4))
        frame = _frame(local, row, obs, np.float64(action[-1]))
        if local.value_count:
            gather(local, state)
        result = _call_reward(local.reward, frame)
        outcomes = _row_of(job.outcomes, slot, OUTCOME_SIZE)
        for index in range(OUTCOME_SIZE):
            if not math.isfinite(result[index]):
                fault.kind, fault.step = REWARD_FAILED, step
                _store_frame(frame, np.intp(fault.frame.ctypes.data))
                return
            outcomes[index] = result[index]
        publish(local, state, obs[OBSERVATION_SIZE:])


@compilable
def _tail(local: Any, row: Any) -> int:
    """The address of what `ExtraValues` keeps in a row."""
    return np.intp(row.ctypes.data) + 8 * (rows.PHYSICS + local.state_size + local.fixtures_size)


@compilable
def _vary(local: Any, drawn: Any) -> None:
    """Scale this thread's model by an episode's factors, as `varying.apply` does."""
    for patch in carray(pointer(local.patches), local.patch_count, PATCH):
        factor = 1.0 / drawn[patch.factor] if patch.inverse else drawn[patch.factor]
        doubles(patch.address, 1)[0] = patch.value * factor


@compilable
def _simulate(local: Any, row: Any, action: Any, message: Any) -> int:
    """Advance the row's physics by one action. Where fast physics diverges, nothing moves."""
    state = np.intp(row.ctypes.data) + 8 * rows.PHYSICS
    mj_setState(local.model, local.data, state, rows.STATE)
    fixtures = doubles(local.fixtures, local.fixtures_size)
    for index in range(local.fixtures_size):
        fixtures[index] = row[rows.PHYSICS + local.state_size + index]

    mocap, bounds = doubles(local.mocap_pos, 3), local.mocap_bounds
    for axis in range(3):
        # The stock step scales the action in float32, and only then adds it.
        move = np.float32(_clip(np.float64(action[axis]), -1.0, 1.0)) * np.float32(0.01)
        mocap[axis] = _clip(mocap[axis] + move, bounds[0, axis], bounds[1, axis])
    quat, ctrl = doubles(local.mocap_quat, 4), doubles(local.ctrl, 2)
    quat[0], quat[1], quat[2], quat[3] = 1.0, 0.0, 1.0, 0.0
    if local.pose:
        turn(doubles(_tail(local, row), ANGLES), action[3:6], quat)
    ctrl[0], ctrl[1] = action[-1], -action[-1]

    # The exact `mj_forward` is not only for the observation: it also moves the solver's warm start.
    status = advance(local.model, local.data, local.fast_step, local.plan, message)
    if status == FAILED or physics_failed(local):
        return FAILED
    if status == DIVERGED:
        mj_setState(local.model, local.data, state, rows.STATE)
        mj_kinematics(local.model, local.data)
    mj_getState(local.model, local.data, state, rows.STATE)
    return status


@compilable
def _observe(local: Any, row: Any, obs: Any) -> None:
    _put(obs, 0, position(local.hand))
    obs[3] = min(distance(position(local.right_claw), position(local.left_claw)) / 0.1, 1.0)
    angle = doubles(local.joint, 1)[0]
    swing_x, swing_y = local.swing * math.sin(angle), -local.swing * math.cos(angle)
    _put(obs, 4, shifted(position(local.obj.position), swing_x, swing_y, 0.0))
    obs[7], obs[8], obs[9], obs[10] = orientation(local.obj)
    _put(obs, 11, position(local.second_obj.position))
    obs[14], obs[15], obs[16], obs[17] = orientation(local.second_obj)
    for index in range(rows.FRAME_SIZE):
        obs[rows.FRAME_SIZE + index] = row[rows.PREVIOUS + index]
        row[rows.PREVIOUS + index] = obs[index]
    _put(obs, 2 * rows.FRAME_SIZE, _vec(row, rows.TARGET))
    bounds = local.observation_bounds
    for index in range(OBSERVATION_SIZE):
        obs[index] = _clip(obs[index], bounds[0, index], bounds[1, index])


@compilable
def _frame(local: Any, row: Any, obs: Any, grip: float) -> Frame:
    left, right = position(local.left_tip), position(local.right_tip)
    # Positional, because Numba cannot compile a call with this many keywords.
    return Frame(
        _vec(obs, 0),  # hand
        obs[3],  # opening
        Vec((left.x + right.x) / 2.0, (left.y + right.y) / 2.0, (left.z + right.z) / 2.0),  # tcp
        position(local.left_pad),  # left_pad
        position(local.right_pad),  # right_pad
        grip,  # grip
        _vec(obs, 4),  # obj
        (obs[7], obs[8], obs[9], obs[10]),  # quat
        _vec(obs, 11),  # second_obj
        touching(local),  # touching
        doubles(local.joint, 1)[0],  # joint
        (
            position(local.mark_0),
            position(local.mark_1),
            position(local.mark_2),
            position(local.mark_3),
            position(local.mark_4),
        ),
        _vec(row, rows.TARGET),  # target
        _vec(row, rows.OBJ_START),  # obj_start
        _vec(row, rows.TCP_START),  # tcp_start
        _vec(row, rows.ANCHOR),  # anchor
        _vec(row, rows.OBJ_FIRST),  # obj_first
        local.values,  # extras
    )


@intrinsic
def _call_reward(typing_context: Any, address: Any, frame: Any) -> Any:
    """Call the function at an address that `compile_reward` gave."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(context.get_value_type(_OUTCOME), [context.get_value_type(_FRAME)])
        return builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), [arguments[1]])

    return _OUTCOME(types.intp, _FRAME), generate


@intrinsic
def _store_frame(typing_context: Any, frame: Any, address: Any) -> Any:
    """Write all of a frame's values to an address, as doubles."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def flat(kind: Any, value: Any) -> Iterator[Any]:
            if isinstance(kind, types.BaseTuple):
                for index, part in enumerate(kind):
                    yield from flat(part, builder.extract_value(value, index))
            else:
                yield context.cast(builder, value, kind, types.float64)

        start = builder.inttoptr(arguments[1], ir.DoubleType().as_pointer())
        for index, value in enumerate(flat(_FRAME, arguments[0])):
            builder.store(value, builder.gep(start, [ir.IntType(64)(index)]))

    return types.void(_FRAME, types.intp), generate


@compilable
def _row_of(address: int, index: int, size: int) -> Any:
    return doubles(address + 8 * index * size, size)


@compilable
def _vec(array: Any, at: int) -> Vec:
    return Vec(array[at], array[at + 1], array[at + 2])


@compilable
def _put(array: Any, at: int, point: Vec) -> None:
    array[at], array[at + 1], array[at + 2] = point


@compilable
def _clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)
