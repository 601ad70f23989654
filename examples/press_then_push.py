"""Press a button that springs back, and only then push the block to its goal."""

from handiwork.tasks import distance, ground_distance, near

SCENE = """
<body name="block" pos="0 0.65 0.02">
  <freejoint/>
  <geom type="box" size="0.02 0.02 0.02" mass="0.5" rgba="0.8 0.1 0.1 1" condim="4" solref="0.01"/>
</body>
<body name="housing" pos="-0.2 0.6 0">
  <geom type="cylinder" size="0.04 0.02" rgba="0.3 0.3 0.3 1" contype="0" conaffinity="0"/>
  <body name="button" pos="0 0 0.04">
    <joint name="travel" type="slide" axis="0 0 -1" range="0 0.02" stiffness="100" damping="2"/>
    <geom type="cylinder" size="0.03 0.015" mass="0.02" rgba="0.9 0.7 0.1 1"/>
  </body>
</body>
"""
OBJECTS = ["block", "button"]
JOINT = "travel"
STATE = {"pressed": 0}  # the button does not show this, so the policy is told
FAST_SUBSTEPS = 2


def start(rng):
    return {
        "block": rng.uniform((0.0, 0.6, 0.02), (0.1, 0.66, 0.02)),
        "housing": rng.uniform((-0.2, 0.55, 0.0), (-0.12, 0.65, 0.0)),
        "goal": rng.uniform((-0.05, 0.78, 0.02), (0.15, 0.85, 0.02)),
    }


def update(frame):
    if frame.joint > 0.012:
        frame.state.pressed = 1


def success(frame):
    return frame.state.pressed > 0 and ground_distance(frame.obj, frame.target) < 0.04


def reward(frame):
    if success(frame):
        return 10.0
    if not frame.state.pressed:
        return near(distance(frame.tcp, frame.objects.button), 0.02, 0.15) + 50.0 * frame.joint
    whole = ground_distance(frame.obj_start, frame.target)
    pushed = near(ground_distance(frame.obj, frame.target), 0.02, whole)
    return 2.0 + 2.0 * near(distance(frame.tcp, frame.obj), 0.02, 0.15) + 4.0 * pushed


def expert(obs):
    """Open fingers would pass the button by, so it keeps them closed."""
    hand, block, button, goal, pressed = obs[0:3], obs[4:7], obs[11:14], obs[36:39], obs[39]
    ahead = (goal - block)[:2] / max(sum((goal - block)[:2] ** 2) ** 0.5, 1e-6)
    aim = block[:2] - 0.055 * ahead if pressed else button[:2]
    along = (hand[:2] - aim) @ ahead * pressed
    beside = sum((hand[:2] - aim - min(max(along, 0.0), 0.04) * ahead) ** 2) ** 0.5
    if beside > 0.025:
        return *20 * (aim - hand[:2]) * (hand[2] > 0.11), 20 * (0.14 - hand[2]), 1.0
    if pressed and hand[2] < 0.07:
        aim = block[:2] - 0.01 * ahead
    return *15 * (aim - hand[:2]), 20 * (0.03 - hand[2]), 1.0
