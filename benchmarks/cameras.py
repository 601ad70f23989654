"""Frames per second at 84 by 84 on MT10: our fast mode, and Meta-World's ``render()`` on OSMesa."""

import os
import time

os.environ["MUJOCO_GL"] = "osmesa"

import metaworld
import numpy as np
from records import provenance, save

import handiwork

CAMERAS = {
    "fast": handiwork.Camera(),
    "fast, with depth and segmentation": handiwork.Camera(channels="rgb,depth,segmentation"),
    "fast, with shadows and 3 samples": handiwork.Camera(shadows=True, samples=3),
    "fast, from the gripper": handiwork.Camera("gripperPOV"),
}


def main() -> None:
    record, benchmark = provenance(), metaworld.MT10(seed=42)
    pools = {n: handiwork.make("MT10", 8, threads=n) for n in (1, 2)}
    for pool in pools.values():
        pool.reset()
        for camera in CAMERAS.values():
            pool.frames(camera)
    frames, seconds = {}, {}

    def timed(name: str, call: object, count: int) -> None:
        started = time.perf_counter()
        call()
        seconds[name] = seconds.get(name, 0.0) + time.perf_counter() - started
        frames[name] = frames.get(name, 0) + count

    for task, kind in benchmark.train_classes.items():  # the contestants take turns
        env = kind(render_mode="rgb_array", camera_name="corner", width=84, height=84)
        env.set_task(next(goal for goal in benchmark.train_tasks if goal.env_name == task))
        env.reset()
        env.render()
        for _ in range(5):
            env.step(np.ones(4, "f4"))
            timed("stock render()", env.render, 1)
            for pool in pools.values():
                pool.step(pool.action_space.sample())
            timed("fast, on two threads", pools[2].frames, 80)
            for name, camera in CAMERAS.items():
                timed(name, lambda camera=camera: pools[1].frames(camera), 80)
        env.close()
    speeds = {name: round(frames[name] / seconds[name], 1) for name in frames}
    save("cameras", record | {"frames_per_second": speeds})
    print(speeds)


if __name__ == "__main__":
    main()
