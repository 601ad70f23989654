"""Demonstrations for an AntMaze: python examples/maze_demos.py --out maze.npz

SAC trains an ant to walk to a waypoint, and the shortest path through the maze gives the
waypoints. The file has the maze's own observations, and only episodes that reached the goal.
"""

from pathlib import Path

import gymnasium
import gymnasium_robotics  # noqa: F401 (registers the mazes)
import numpy as np
import tyro
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.transform import Rotation

import handiwork

_SMALL = "AntMaze_UMaze-v4"  # where the guide trains. It sees no walls, so it walks any maze


class Guided(gymnasium.Wrapper):
    """Pays for facing the next waypoint and for speed towards it.

    It observes in the ant's own frame, so that one gait serves every direction.
    """

    def __init__(self, maze: str) -> None:
        super().__init__(gymnasium.make(maze, max_episode_steps=-1))
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (29,), np.float64)
        layout = self.unwrapped.maze
        cells = np.argwhere(np.array(layout.maze_map, str) != "1")
        self.centres = np.array([layout.cell_rowcol_to_xy(cell) for cell in cells])
        adjacent = np.abs(cells[:, None] - cells).sum(axis=-1) == 1
        self.towards = shortest_path(adjacent, return_predecessors=True)[1]

    def reset(self, *, seed=None, options=None):
        self.seen, _ = self.env.reset(seed=seed)
        return self.observe(), {}

    def step(self, action):
        before, way = self.seen["achieved_goal"], self.way()
        self.seen, *_, info = self.env.step(action)
        speed = (self.seen["achieved_goal"] - before) @ way / np.linalg.norm(way) / 0.05
        _, x, y, _ = self.seen["observation"][1:5]
        tilt = x * x + y * y  # 0.4 at about 80 degrees
        effort = 0.1 * np.square(action).sum() + 4.0 * tilt
        resting = speed < 0.2 and not info["success"]  # else it can come to rest for good
        reward = 1.0 + 2.0 * min(speed, 3.0) - effort - resting + 3.0 * info["success"]
        obs = self.observe()
        return obs, reward + obs[-3], bool(tilt > 0.4), False, {"success": info["success"]}

    def observe(self) -> np.ndarray:
        body, way = self.seen["observation"], self.way()
        to_own = Rotation.from_quat(body[1:5], scalar_first=True).as_matrix()
        up, velocity, ahead = np.array([[0, 0, 1], body[13:16], [*way, 0]]) @ to_own
        far = np.linalg.norm(way)
        parts = body[0], up, body[5:13], velocity, body[16:27], ahead[:2] / far, min(far, 2.0)
        return np.hstack(parts)

    def way(self) -> np.ndarray:
        points = self.seen["achieved_goal"], self.seen["desired_goal"]
        here, there = (np.abs(self.centres - point).max(axis=1).argmin() for point in points)
        following = self.towards[there, here]
        return (points[1] if there in (here, following) else self.centres[following]) - points[0]


def episode(policy, env: Guided, seed: int, limit: int) -> dict[str, np.ndarray] | None:
    """One row for each step, up to the goal."""
    obs, rows, rng = env.reset(seed=seed)[0], [], np.random.default_rng(seed)

    def flat() -> np.ndarray:
        return np.hstack([env.seen[k] for k in ("achieved_goal", "observation", "desired_goal")])

    for _ in range(limit):
        still = np.abs(obs[12:26]).max() < 0.5  # by its velocities. Noise sets it going again
        action = policy.act(obs, rng=rng if still else None)
        row = {"observations": flat(), "actions": action, "seed": seed}
        obs, _, toppled, _, info = env.step(row["actions"])
        if toppled:
            break
        ending = {
            "rewards": float(info["success"]),
            "terminals": False,
            "timeouts": info["success"],
        }
        rows.append(row | ending | {"next_observations": flat()})
        if info["success"]:
            return {name: np.array([row[name] for row in rows]) for name in rows[0]}
    return None


def main(
    out: Path,
    maze: str = _SMALL,
    steps: int = 100_000,
    training_steps: int = 400_000,
    run_dir: Path = Path("runs/guided-ant"),
) -> None:
    """Train the guide unless run_dir holds it, then record at least that many steps."""
    gymnasium.register("Guided-v0", lambda: Guided(_SMALL), max_episode_steps=300)
    sizes = {"hidden_sizes": (128, 128), "batch_size": 128, "envs_per_task": 8}
    config = handiwork.SACConfig(**sizes, steps_per_update=3, gamma=0.97, n_step=2)
    settings = {"steps": training_steps, "threads": 1, "resume": True, "score": False}
    policy = handiwork.train(config, "Guided-v0", run_dir=run_dir, **settings).policy
    env, limit, kept, tried = Guided(maze), gymnasium.spec(maze).max_episode_steps, [], 0
    while sum(len(one["actions"]) for one in kept) < steps:
        tried += 1
        if one := episode(policy, env, 10**6 + tried, limit):  # far from the seeds that score
            kept.append(one)
        elif tried > 20 + 10 * len(kept):
            raise SystemExit("the guide seldom reaches the goal; give it more --training-steps")
    np.savez(out, **{name: np.concatenate([one[name] for one in kept]) for name in kept[0]})
    print(f"{len(kept)} of {tried} episodes reached the goal. Saved in {out}")


if __name__ == "__main__":
    tyro.cli(main)
