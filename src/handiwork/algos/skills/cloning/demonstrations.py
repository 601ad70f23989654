"""Record demonstrations from a scene's scripts, with each step labelled by its skill."""

from typing import Any

import numpy as np

from handiwork.algos.skills.config import SkillsConfig
from handiwork.files import Arrays
from handiwork.sim.ur5 import scripts
from handiwork.sim.ur5.pool import UR5Pool
from handiwork.sim.ur5.rows import as_rows

_CLOSING_STEPS = 4
_NOISE_STEPS = 6  # how long one draw of noise lasts, on average
_NOISY_PART = 0.4  # of the time


def record(
    config: SkillsConfig, pool: UR5Pool, count: int, rng: np.random.Generator
) -> list[Arrays]:
    """Record that many episodes side by side. Labels are the scripts' actions, without noise.

    Injected noise pushes the arm off its way, so that a clone also sees how to come back (DART,
    Laskey et al., arXiv 1703.09327). A skill whose precondition fails is passed over.
    """
    scene, envs, flat = pool.scene, pool.num_envs, config.architecture == "flat"
    todo = [list(scene.order) if flat else scene.rehearsal(rng) for _ in range(envs)]
    (obs, _), going = pool.reset(), np.arange(envs) < count
    if scene.action_space == "tool_lin" and not flat:
        closing = np.zeros((envs, pool.sizes[1]), np.float32)
        closing[:, 0] = -1.0 * (rng.random(envs) < 0.5)
        for _ in range(_CLOSING_STEPS):
            obs = pool.step(closing)[0]
    skills, clocks, settled = np.zeros((3, envs), np.int64)
    due, pushes = np.ones(envs, bool), np.zeros((envs, 3))
    strengths = config.noise * rng.random((envs, 1))
    resting = scripts.SETTLING_STEPS + config.idle_steps * (not flat)
    history: list[dict[str, Any]] = []
    while True:
        while (due := due & going).any():
            for env in np.flatnonzero(due):
                going[env] = bool(todo[env])
                skills[env] = todo[env].pop(0) if todo[env] else skills[env]
            clocks[due] = settled[due] = 0
            due &= ~scripts.follow(scene, obs, skills, clocks).ready
        if not going.any():
            break
        labels, _, arrived = scripts.follow(scene, obs, skills, clocks)
        rows = as_rows(scene, pool.rows())
        history.append(
            {"going": going.copy(), "seed": rows["seed"], "skills": skills.copy()}
            | {name: rows[name].astype(np.float32) for name in ("qpos", "scales")}
            | {"arms": obs[:, : scene.arm_size].astype(np.float32), "actions": labels}
            | {"late": scripts.is_late(scene, skills, clocks)}
        )
        fresh = strengths * rng.standard_normal((envs, 3)) * (rng.random((envs, 1)) < _NOISY_PART)
        pushes = np.where(rng.random((envs, 1)) < 1 / _NOISE_STEPS, fresh, pushes)
        actions = labels[:, : pool.sizes[1]].copy()
        actions[:, 1:4] += pushes
        pool.pause(~going)
        obs, _, terminated, truncated, _ = pool.step(np.clip(actions, -1.0, 1.0))
        going &= ~(terminated | truncated)
        clocks += 1
        settled += arrived
        due = (settled >= resting) | (clocks >= scripts.LONGEST_SCRIPT)
    steps = {name: np.array([step[name] for step in history]) for name in history[0]}
    played = steps.pop("going")
    return [{name: a[played[:, env], env] for name, a in steps.items()} for env in range(count)]


def targets(config: SkillsConfig, episode: Arrays) -> Any:
    """Each step's action at each horizon, (steps, horizons, 7). None reaches past its skill."""
    skills, steps = episode["skills"], np.arange(len(episode["skills"]))
    ends = np.flatnonzero(np.append(np.diff(skills) != 0, True))
    last = ends[np.searchsorted(ends, steps), None]
    if config.architecture == "flat":
        last = steps[-1:]
    ahead = steps[:, None] + np.array(config.horizons) - 1
    actions = episode["actions"][np.minimum(ahead, last)]
    actions[..., 0] = episode["actions"][np.minimum(ahead + config.grip_lead, last), 0]
    return actions
