"""One control step: the arm's controller in NumPy, then MuJoCo's rollouts on threads."""

import copy

import mujoco
import numpy as np
from mujoco import rollout

from handiwork.errors import HandiworkError
from handiwork.sim.actions import Actions
from handiwork.sim.faults import PhysicsError, checked_physics
from handiwork.sim.pool import Floats, Ints, failure
from handiwork.sim.threads import Threads
from handiwork.sim.ur5 import kinematics
from handiwork.sim.ur5.model import PHYSICS_STEPS, SERVO_LAG, base_model, resize
from handiwork.sim.ur5.rows import Rows, as_numbers
from handiwork.sim.ur5.scene import STEP_SECONDS, STROKE, Scene

_FINGER_SPEED = 0.2  # metres a second, of each finger's target
_SQUEEZE = -0.01  # the lowest target
_BRAKING = 3.0  # how much harder than it speeds up the tool can slow down
_ENVS_PER_CALL = 8
_SHARES = np.arange(1, PHYSICS_STEPS + 1)[:, None] / PHYSICS_STEPS


class Physics:
    """Each environment has a model of its own, which its row's sizes are written to."""

    def __init__(self, scene: Scene, envs: int, threads: int) -> None:
        self._scene, base = scene, base_model(scene)
        threads = min(threads, envs)
        self._models = [copy.copy(base) for _ in range(envs)]
        self._scales = np.zeros((envs, len(scene.props)))
        self._datas = [mujoco.MjData(base) for _ in range(threads)]
        # On MuJoCo's own threads, an error ends the process.
        self._rollout, self._threads = rollout.Rollout(nthread=0), Threads(threads, "sim")

    def step(self, envs: Ints, rows: Rows, actions: Actions) -> None:
        """Advance ``rows``, which are those of ``envs``."""
        for index in np.flatnonzero((self._scales[envs] != rows["scales"]).any(axis=1)):
            self._scales[envs[index]] = rows["scales"][index]
            resize(self._models[envs[index]], self._scene, rows["scales"][index])
        controls, base = _control(self._scene, rows, actions), self._models[0]
        size = 1 + base.nq + base.nv
        states = np.empty((len(rows), PHYSICS_STEPS, size))
        models, starts = [self._models[env] for env in envs], as_numbers(rows)[:, :size].copy()
        threads = min(len(self._datas), len(rows))
        each = min(_ENVS_PER_CALL, len(rows) // threads)
        firsts = iter(range(0, len(rows), each))

        def roll(thread: int, part: slice) -> PhysicsError | None:
            try:
                with checked_physics():
                    self._rollout.rollout(
                        models[part],
                        [self._datas[thread]],
                        starts[part],
                        controls[part],
                        nstep=PHYSICS_STEPS,
                        state=states[part],
                        skip_checks=True,
                    )
            except PhysicsError as error:
                self._datas[thread] = mujoco.MjData(base)
                return error
            return None

        def work(thread: int) -> bool:
            return any(roll(thread, slice(first, first + each)) for first in firsts)

        if any(self._threads.run(work, threads)):
            for place, env in enumerate(envs):  # again, to learn whose it was
                if error := roll(0, slice(place, place + 1)):
                    raise HandiworkError(failure(f"environment {env}", error))
        as_numbers(rows)[:, :size] = states[:, -1]

    def close(self) -> None:
        self._threads.close()


def _control(scene: Scene, rows: Rows, actions: Actions) -> Floats:
    """Move the rows' targets on, and return the servos' commands for each step of physics."""
    count, limits = len(rows), np.array([[scene.speed], [scene.turn_speed]])
    wanted = np.zeros((count, 6))
    wanted[:, : actions.shape[1] - 1] = actions[:, 1:]
    wanted, before = _within(wanted.reshape(count, 2, 3), 1.0), rows["twist"].reshape(count, 2, 3)
    slowing = ((wanted - before) * before).sum(axis=2, keepdims=True) < 0.0
    twist = before + _within(wanted - before, STEP_SECONDS * np.where(slowing, _BRAKING, 1.0))
    rows["twist"] = twist.reshape(count, 6)  # as shares of the limits
    move, swing = (twist * limits * STEP_SECONDS).swapaxes(0, 1)
    rows["place"] = np.clip(rows["place"] + move, *scene.workspace)
    rows["turn"] = kinematics.rotations(swing) @ rows["turn"]

    joints = rows["joints"].copy()
    rows["joints"] = kinematics.approach(joints, rows["place"], rows["turn"])
    finger = rows["finger"].copy()
    opening = np.clip(actions[:, 0], -1.0, 1.0) * _FINGER_SPEED * STEP_SECONDS
    rows["finger"] = np.clip(finger + opening, _SQUEEZE, STROKE / 2)

    controls = np.empty((count, PHYSICS_STEPS, 8))
    # Aiming ahead by the servos' lag cancels it.
    lead = _SHARES + SERVO_LAG / STEP_SECONDS - 1 / PHYSICS_STEPS
    controls[..., :6] = joints[:, None] + lead * (rows["joints"] - joints)[:, None]
    controls[..., 6:] = finger[:, None, None] + _SHARES * (rows["finger"] - finger)[:, None, None]
    return controls


def _within(vectors: Floats, longest: Floats | float) -> Floats:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors * (longest / np.maximum(lengths, longest))
