"""Put the red block on the green one, and let go: handiwork train ppo --task examples/stack.py"""

from handiwork.tasks import distance, grasp, ground_distance, near, shifted

SIDE = 0.04

SCENE = """
<body name="red" pos="-0.1 0.7 0.02">
  <freejoint/>
  <geom type="box" size="0.02 0.02 0.02" mass="0.3" rgba="0.8 0.1 0.1 1" condim="4" solref="0.01"/>
</body>
<body name="green" pos="0.1 0.7 0.02">
  <freejoint/>
  <geom type="box" size="0.02 0.02 0.02" mass="2" rgba="0.1 0.6 0.2 1" condim="4" solref="0.01"/>
</body>
"""
OBJECTS = ["red", "green"]


def start(rng):
    red = rng.uniform((-0.1, 0.58, 0.02), (0.1, 0.66, 0.02))
    green = rng.uniform((-0.1, 0.76, 0.02), (0.1, 0.84, 0.02))
    return {"red": red, "green": green, "goal": (green[0], green[1], green[2] + SIDE)}


def stacked(frame):
    red, green = frame.obj, frame.second_obj
    return ground_distance(red, green) < 0.015 and abs(red.z - green.z - SIDE) < 0.005


def success(frame):
    return stacked(frame) and frame.opening > 0.6 and not frame.touching


def reward(frame):
    """Each stage pays more than the one before: grasp, carry, set down, let go."""
    if success(frame):
        return 10.0
    if stacked(frame):
        return 6.0 + 2.0 * frame.opening - 1.5 * frame.grip
    if frame.touching and frame.obj.z > 0.03:
        # Aim high while far away, so that the red block comes down from above.
        clearance = min(ground_distance(frame.obj, frame.second_obj), 0.04)
        aim = shifted(frame.second_obj, 0.0, 0.0, SIDE + clearance)
        return 2.0 + 3.0 * near(distance(frame.obj, aim), 0.005, 0.2)
    return grasp(frame, 0.02) + 0.5 * frame.touching
