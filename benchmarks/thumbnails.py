"""Make the thumbnails by which a camera policy tells whose frame it is given."""

from contextlib import closing

import numpy as np
import safetensors.numpy

import handiwork
from handiwork.evaluation.protocols import load_protocol
from handiwork.policy.vision.recognition import THUMBNAILS, thumbnail
from handiwork.sim.cameras import CAMERAS


def main() -> None:
    cameras = {name: handiwork.Camera(name, 128, shadows=True) for name in CAMERAS}
    crop = load_protocol("evo1").camera.crop
    cameras["evo1"] = handiwork.Camera("corner2", 480, shadows=True, crop=crop)
    seen = {name: [] for name in cameras}
    with closing(handiwork.make("MT10", 2, seed=0)) as pool:
        obs, expert = pool.reset()[0], handiwork.load("expert")
        tasks = [pool.tasks[task_id] for task_id in pool.task_ids]
        for step in range(61):
            for name, camera in cameras.items() if step % 20 == 0 else ():
                seen[name] += map(thumbnail, pool.frames(camera)["rgb"])
            obs = pool.step(expert.act(obs, tasks))[0]
    usual = {name: np.median(each, axis=0).astype(np.uint8) for name, each in seen.items()}
    safetensors.numpy.save_file(usual, THUMBNAILS)


if __name__ == "__main__":
    main()
