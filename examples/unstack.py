"""Take the top block off a tower of three, and set it down, with the others left standing."""

from handiwork.tasks import distance, grasp, ground_distance, near, shifted

SCENE = """
<default><geom type="box" size="0.02 0.02 0.02" condim="4" solref="0.01"/></default>
<body name="top" pos="0 0.7 0.1"><freejoint/><geom mass="0.3" rgba="0.8 0.1 0.1 1"/></body>
<body name="middle" pos="0 0.7 0.06"><freejoint/><geom mass="1" rgba="0.9 0.7 0.1 1"/></body>
<body name="bottom" pos="0 0.7 0.02"><freejoint/><geom mass="1" rgba="0.1 0.6 0.2 1"/></body>
"""
OBJECTS = ["top", "middle", "bottom"]
CONTACTS = {"on_table": ("top", "table")}
FAST_SUBSTEPS = 3


def start(rng):
    x, y = rng.uniform((-0.08, 0.62), (0.08, 0.72))
    goal = x + rng.uniform(0.12, 0.18), y + rng.uniform(-0.06, 0.06), 0.02
    return {"top": (x, y, 0.1), "middle": (x, y, 0.06), "bottom": (x, y, 0.02), "goal": goal}


def standing(frame):
    middle = frame.objects.middle
    return middle.z > 0.055 and ground_distance(middle, frame.obj_start) < 0.02


def success(frame):
    placed = frame.contacts.on_table > 0 and ground_distance(frame.obj, frame.target) < 0.03
    return standing(frame) and placed


def reward(frame):
    if success(frame):
        return 10.0
    if not standing(frame):
        return 0.0
    if not frame.touching:
        return grasp(frame, 0.02)
    # Aim high while far away, so that the block comes down from above.
    aim = shifted(frame.target, 0.0, 0.0, min(ground_distance(frame.obj, frame.target), 0.1))
    return 1.5 + 5.0 * near(distance(frame.obj, aim), 0.005, 0.12)
