"""LeRobot's side of lerobot_agreement.py and lerobot_speed.py, which run this with its Python.

    python3.12 -m venv .venv-lerobot
    .venv-lerobot/bin/pip install "lerobot[metaworld]==0.7.1" mujoco==3.3.0

Each job is timed after its imports, and writes its result as JSON.
"""

import json
import subprocess
import sys
import time
from collections import deque
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

CHUNK = 15


def ask(python: str, job: str, **arguments: object) -> dict:
    with TemporaryDirectory() as folder:
        out = Path(folder, "result.json")
        command = [python, __file__, job, json.dumps(arguments), out]
        ended = subprocess.run(command, capture_output=True, text=True)
        if ended.returncode:
            sys.exit(ended.stderr)
        return json.loads(out.read_text())


def stand_in(batch: dict) -> np.ndarray:
    """A policy that takes no time: it steers the hand to a point in the air."""
    hand = np.float32(batch["state"])[:, :3]
    actions = np.pad(np.float32([0.0, 0.7, 0.3]) - hand, ((0, 0), (0, 1)))
    return np.repeat(actions[:, None], CHUNK, axis=1)


def replay(task_files: dict[str, str], seeds: list[int]) -> dict:
    """Play each file's actions in LeRobot's environment, and replace it with what that gave."""
    from lerobot.sim.integrations.metaworld import MetaworldEnv

    class Sparing(MetaworldEnv):
        """Keeps the whole state, and draws only when asked."""

        def _format_raw_obs(self, raw_obs):
            states.append(raw_obs)
            if next(wanted):
                frames.append(super()._format_raw_obs(raw_obs)["pixels"])

    for task, file in task_files.items():
        env, given = Sparing(task, obs_type="pixels_agent_pos"), dict(np.load(file))
        states, frames, outcomes, wanted = [], [], [], iter(given["drawn"])
        for seed, actions in zip(seeds, np.split(given["actions"], given["starts"]), strict=True):
            env.reset(seed=seed)
            outcomes += [env.step(action)[1:3] for action in actions]
        env.close()
        rewards, successes = np.array(outcomes, float).T
        np.savez(file, states=states, frames=frames, rewards=rewards, successes=successes)
    return {}


def evaluate(tasks: list[str], episodes: int) -> dict:
    """lerobot-eval's loop with its default batch size, and without its videos."""
    import torch
    from lerobot.configs.default import EvalConfig
    from lerobot.envs import make_env, make_env_config
    from lerobot.policies import ACTConfig, PreTrainedPolicy
    from lerobot.processor import PolicyProcessorPipeline
    from lerobot.scripts.lerobot_eval import eval_policy_all

    class StandIn(PreTrainedPolicy):
        config_class, name = ACTConfig, "stand_in"
        forward = get_optim_params = predict_action_chunk = None

        def reset(self):
            self.queue = deque()

        def select_action(self, batch):
            if not self.queue:
                chunk = stand_in({"state": batch["observation.state"].numpy()})
                self.queue.extend(torch.from_numpy(chunk).transpose(0, 1))
            return self.queue.popleft()

    started, usual = time.perf_counter(), EvalConfig(n_episodes=episodes)
    config = make_env_config("metaworld", task=",".join(tasks))
    envs = make_env(config, usual.batch_size, usual.use_async_envs)
    unchanged = PolicyProcessorPipeline(steps=[], to_transition=_same, to_output=_same)
    policy = StandIn(ACTConfig(device="cpu"))
    found = eval_policy_all(envs, policy, *[unchanged] * 4, episodes, start_seed=1000)["overall"]
    return {
        "seconds": round(time.perf_counter() - started, 1),
        "batch_size": usual.batch_size,
        "mean_return": round(found["avg_sum_reward"], 3),
    }


def _same(value: object) -> object:
    return value


def record(task: str, episodes: int, first_seed: int, steps_after_success: int) -> dict:
    """A loop over the stock simulator, with the defaults of LeRobot's writer."""
    from lerobot.datasets import LeRobotDataset
    from lerobot.sim.integrations.metaworld import MetaworldEnv

    started, env = time.perf_counter(), MetaworldEnv(task)
    env._ensure_env()
    stock, vector = env._env, {"dtype": "float32", "shape": (4,), "names": None}
    video = {"dtype": "video", "shape": (480, 480, 3), "names": ["height", "width", "channels"]}
    features = {"observation.image": video, "observation.state": vector, "action": vector}
    with TemporaryDirectory() as folder:
        dataset = LeRobotDataset.create("local/demos", 80, features, root=Path(folder, "demos"))
        for seed in range(first_seed, first_seed + episodes):
            stock.seed(seed)
            obs, solved_for = stock.reset()[0], 0
            while solved_for <= steps_after_success and stock.curr_path_length < 500:
                action = np.float32(env.expert_policy.get_action(obs.copy())).clip(-1, 1)
                row = env.render().copy(), np.float32(obs[:4]), action
                dataset.add_frame(dict(zip(features, row, strict=True), task=env.task_description))
                obs, *_, info = stock.step(action)
                solved_for += bool(solved_for or info["success"])
            dataset.save_episode()
        dataset.finalize()
    env.close()
    return {"seconds": round(time.perf_counter() - started, 1), "frames": dataset.meta.total_frames}


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (replay, evaluate, record)}
    result = jobs[sys.argv[1]](**json.loads(sys.argv[2]))
    result["versions"] = {name: version(name) for name in ("lerobot", "metaworld", "mujoco")}
    Path(sys.argv[3]).write_text(json.dumps(result))
