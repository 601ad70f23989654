"""Hold a block where its ghost is, turned as the ghost is. This needs --control pose."""

from handiwork.tasks import Vec, distance, grasp, near, rotated

SCENE = """
<body name="block" pos="0 0.65 0.02">
  <freejoint/>
  <geom type="box" size="0.03 0.02 0.02" mass="0.3" rgba="0.8 0.1 0.1 1" condim="4" solref="0.01"/>
</body>
<body name="ghost">
  <joint name="heading" axis="0 0 1"/>
  <geom type="box" size="0.03 0.02 0.02" rgba="0.1 0.1 0.8 0.3" contype="0" conaffinity="0"/>
</body>
"""
OBJECTS = ["block", "ghost"]
FAST_SUBSTEPS = 2


def start(rng):
    goal = rng.uniform((-0.1, 0.65, 0.1), (0.1, 0.75, 0.2))
    block = rng.uniform((-0.1, 0.6, 0.02), (0.1, 0.7, 0.02))
    heading = rng.uniform(0.45, 1.2)
    return {"block": block, "ghost": goal, "heading": heading, "goal": goal}


def misalignment(frame):
    """Between the long axes; for a small angle, about that angle in radians."""
    axis = Vec(1.0, 0.0, 0.0)
    return distance(rotated(axis, frame.quats.block), rotated(axis, frame.quats.ghost))


def success(frame):
    return distance(frame.obj, frame.target) < 0.04 and misalignment(frame) < 0.2


def reward(frame):
    if success(frame):
        return 10.0
    if frame.touching and frame.obj.z > 0.03:
        placed = near(distance(frame.obj, frame.target), 0.02, 0.2)
        return 2.0 + 2.0 * placed + (1.0 + 2.0 * placed) * near(misalignment(frame), 0.1, 1.2)
    return grasp(frame, 0.02) + 0.5 * frame.touching
