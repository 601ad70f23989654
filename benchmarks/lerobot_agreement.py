"""Compare the `lerobot` protocol with LeRobot's own Meta-World environment, step by step.

The scripted expert plays two episodes of each task on the native simulator, and LeRobot's
environment takes the same seeds and actions. lerobot_peer.py says how to install LeRobot.
"""

import argparse
import os
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from lerobot_peer import ask
from records import provenance, save

import handiwork
from handiwork.evaluation.trials import Trial, steps
from handiwork.sim.cameras.stock_frames import StockFrames

COMPARED = ("frames", "states", "successes", "rewards")


def play(trial: Trial, task: str, renderer: StockFrames) -> dict[str, np.ndarray]:
    """Each episode's first frame is drawn, then the middle one of the first and the last of all."""
    expert, env = handiwork.load("expert"), np.array([0])
    states, shots, played, starts = [], [], [], []
    with closing(trial.pool(task, side_by_side=False)) as pool:
        for episode in range(trial.episodes):
            obs, going = trial.begin(pool, np.array([episode]))
            starts.append(len(played))
            states.append(obs[0])
            shots += pool.shots(env)
            for step in steps(expert, pool, obs, going, 0, limit=trial.max_steps - 1):
                played.append(step)
                states.append(step.next_obs[0])
                shots += pool.shots(env)
    drawn = np.zeros(len(shots), bool)
    drawn[[0, starts[1] // 2, starts[1] + 1, -1]] = True
    names = "actions", "rewards", "successes"
    found = {name: np.concatenate([getattr(step, name) for step in played]) for name in names}
    found["frames"] = renderer.draw([shots[index] for index in np.flatnonzero(drawn)])
    return found | {"states": np.array(states), "drawn": drawn, "starts": np.array(starts[1:])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="of the environment that has LeRobot")
    parser.add_argument("--task", default="MT50", help="only MT50 is recorded")
    options = parser.parse_args()
    os.environ.setdefault("MUJOCO_GL", "egl")  # the same back end on both sides
    record, trial = provenance(), Trial.checked(options.task, protocol="lerobot", episodes=2)
    seeds = [trial.goal_seed, trial.goal_seed + 1]
    counts, differences = dict.fromkeys(COMPARED, 0), {name: {} for name in COMPARED}
    with TemporaryDirectory() as folder:
        with closing(trial.stock_frames()) as renderer:
            ours = {task: play(trial, task, renderer) for task in trial.suite.tasks}
        files = {task: str(Path(folder, f"{task}.npz")) for task in ours}
        for task, own in ours.items():
            np.savez(files[task], **{name: own[name] for name in ("actions", "drawn", "starts")})
        peer = ask(options.python, "replay", task_files=files, seeds=seeds)
        for task, own in ours.items():
            for name, theirs in np.load(files[task]).items():
                counts[name] += len(theirs)
                gaps = np.abs(own[name].astype(float) - theirs).reshape(len(theirs), -1)
                if gaps.any():
                    unequal = np.flatnonzero(gaps.any(axis=1)).tolist()
                    differences[name][task] = {"count": len(unequal), "first": unequal[0]}
                    differences[name][task] |= {
                        "values": int((gaps > 0).sum()),
                        "most": float(gaps.max()),
                    }
    solved = sum(int(own["successes"].sum()) for own in ours.values())
    figures = {"tasks": len(ours), "seeds": seeds, "solved_episodes": solved, "compared": counts}
    figures |= {"peer": peer["versions"], "differences": differences}
    print(figures)
    if options.task == "MT50":
        save("lerobot-agreement", record | figures)


if __name__ == "__main__":
    main()
