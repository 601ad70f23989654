"""Where a UR5's tool is, and which joint angles bring it somewhere. All are for batches of arms."""

import numpy as np

from handiwork.sim.pool import Floats

# Universal Robots' Denavit-Hartenberg table for the UR5, in metres and quarter turns.
OFFSETS = (0.089159, 0.0, 0.0, 0.10915, 0.09465, 0.0823)
LENGTHS = (0.0, -0.425, -0.39225, 0.0, 0.0, 0.0)
TWISTS = (1, 0, 0, 1, -1, 0)
TOOL_LENGTH = 0.15  # from the flange to the point between the finger pads

_BASE = np.diag([-1.0, -1.0, 1.0, 1.0])  # half a turn, so that the arm reaches along +x
_DAMPING = 1e-6 * np.eye(6)
_NEXT, _LAST = [1, 2, 0], [2, 0, 1]


def _link(joint: int) -> Floats:
    sin, cos = TWISTS[joint], 1 - abs(TWISTS[joint])
    along = OFFSETS[joint] + TOOL_LENGTH * (joint == 5)
    rows = [1, 0, 0, LENGTHS[joint]], [0, cos, -sin, 0], [0, sin, cos, along], [0, 0, 0, 1]
    return np.array(rows, float)


_LINKS = np.array([_link(joint) for joint in range(6)])


def frames(joints: Floats) -> Floats:
    """Transforms (n, 7, 4, 4): each joint turns about the z of its own, and the tool's is last."""
    cos, sin = np.cos(joints)[..., None], np.sin(joints)[..., None]
    steps = np.empty((len(joints), 6, 4, 4))
    steps[:] = _LINKS
    steps[:, :, 0] = cos * _LINKS[:, 0] - sin * _LINKS[:, 1]
    steps[:, :, 1] = sin * _LINKS[:, 0] + cos * _LINKS[:, 1]
    chain = np.empty((len(joints), 7, 4, 4))
    chain[:, 0] = _BASE
    for joint in range(6):
        np.matmul(chain[:, joint], steps[:, joint], out=chain[:, joint + 1])
    return chain


def jacobians(chain: Floats) -> Floats:
    """The tool's linear and angular velocity for each joint's speed: (n, 6, joints)."""
    axes, levers = chain[:, :6, :3, 2], chain[:, 6:, :3, 3] - chain[:, :6, :3, 3]
    return np.concatenate([_cross(axes, levers), axes], axis=2).swapaxes(1, 2)


def approach(joints: Floats, places: Floats, turns: Floats) -> Floats:
    """One damped Newton step towards tool places (n, 3) and rotation matrices (n, 3, 3)."""
    chain = frames(joints)
    swing = _cross(chain[:, 6, :3, :3].swapaxes(1, 2), turns.swapaxes(1, 2)).sum(axis=1) / 2
    errors = np.concatenate([places - chain[:, 6, :3, 3], swing], axis=1)[..., None]
    jacobian = jacobians(chain)
    back = jacobian.swapaxes(1, 2)
    return joints + np.linalg.solve(back @ jacobian + _DAMPING, back @ errors)[..., 0]


def rotations(vectors: Floats) -> Floats:
    """Matrices for rotation vectors (n, 3), by Rodrigues' formula."""
    angles = np.linalg.norm(vectors, axis=1)[:, None, None]
    cross = _cross(np.eye(3), vectors[:, None]) / np.maximum(angles, 1e-12)
    return np.eye(3) + np.sin(angles) * cross + (1 - np.cos(angles)) * (cross @ cross)


def _cross(a: Floats, b: Floats) -> Floats:
    """Several times as quick as NumPy's own, on arrays this small."""
    return a[..., _NEXT] * b[..., _LAST] - a[..., _LAST] * b[..., _NEXT]
