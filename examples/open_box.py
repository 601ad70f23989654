"""Slide a box's lid open by its handle, and lift out what lies inside."""

from handiwork.tasks import distance, grasp, ground_distance, near, shifted

SCENE = "box/scene.xml"
OBJECTS = ["prize", "lid"]
JOINT = "opening"
FAST_SUBSTEPS = 2
OPEN = 0.1


def start(rng):
    x, y = rng.uniform((0.02, 0.6), (0.12, 0.72))
    prize = x + rng.uniform(-0.02, 0.0), y + rng.uniform(-0.01, 0.01), 0.02
    return {"box": (x, y, 0.0), "prize": prize, "goal": (x - 0.05, y, rng.uniform(0.15, 0.2))}


def success(frame):
    return distance(frame.obj, frame.target) < 0.04


def reward(frame):
    if success(frame):
        return 10.0
    if frame.joint < OPEN:
        handle = shifted(frame.objects.lid, -0.02, 0.0, 0.025)
        return 0.5 * near(distance(frame.tcp, handle), 0.01, 0.1) + frame.joint / OPEN
    if frame.touching and frame.opening > 0.3:
        lifted = min(max(frame.obj.z - 0.02, 0.0) / 0.05, 1.0)
        return 4.0 + 2.5 * lifted + 2.5 * near(distance(frame.obj, frame.target), 0.02, 0.2)
    # Aim high while far away: a hand that comes back along the lid drags it shut.
    aim = shifted(frame.obj, 0.0, 0.0, min(1.5 * ground_distance(frame.tcp, frame.obj), 0.1))
    return 1.5 + 1.5 * near(distance(frame.tcp, aim), 0.005, 0.15) + grasp(frame, 0.02)
