"""An episode as a row of numbers.

A row holds the fields below, then MuJoCo's state, then the model's ``body_pos`` and ``site_pos``,
which the goal moves, and last whatever `ExtraValues` keeps.
That is all it takes to continue an episode bit for bit.
"""

import mujoco

TARGET = 0
OBJ_START = 3
TCP_START = 6
ANCHOR = 9
OBJ_FIRST = 12
PREVIOUS = 15  # the first 18 values of the last observation, before clipping
PHYSICS = 33
QPOS = PHYSICS + 1  # after the clock

FRAME_SIZE = PHYSICS - PREVIOUS

# The integration state, less the applied forces and switches that no task touches.
STATE = sum(
    int(getattr(mujoco.mjtState, f"mjSTATE_{part}"))
    for part in ("TIME", "QPOS", "QVEL", "ACT", "WARMSTART", "CTRL", "MOCAP_POS", "MOCAP_QUAT")
)
