"""Every stored format's version, and how older versions are read. No other code knows those.

Each function takes what a file holds, and gives it as the current version would hold it. The
constants here describe released versions, so they never follow a change of names or defaults.
"""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

Values = dict[str, Any]

VERSIONS = {
    "run": 5,
    "policy": 6,
    "checkpoint": 5,
    "reward": 2,
    "snapshot": 3,
    "demonstrations": 2,
    "protocol": 1,
    "prompts": 1,
    "evaluation": 1,
    "lerobot notes": 1,
}

_RELEASED_ALGORITHMS = "ppo sac bc dagger camera hype hyper rl2 maml pearl skills master"
# What PPO did in run folders 1 and 2, in place of the settings that came later.
_PLAIN_PPO = {
    "action_repeat": 1,
    "foothold_chance": 0.0,
    "steps_after_success": 500,
    "optimism": 0.0,
    "noise_fade": 0.0,
    "bounds_penalty": 0.0,
    "reward": "dense",
    "solved_share": 0.2,
    "learning_rate": 6e-4,
    "num_epochs": 4,
    "entropy_coefficient": 0.005,
}
_PLAIN_META_NETWORKS = {
    "baseline": "state",
    "step_episodes": 0,
    "learns_rates": False,
    "trends": False,
}
_BEFORE_5: dict[str, Values] = {
    "ppo": {"reuse_every": 0, "one_hot_scale": 1.0, "success_bonus": 0.0, "guidance": 0.0},
    **{name: {"relabel_share": 0.0, "probe_noise": 0.0} for name in ("hype", "hyper")},
    "maml": {"random_shift": 0.0}
    | {"outer_step": "trpo", "inner_gamma": None, "inner_baseline": "state"}
    | {"learn_rates": False, "further_steps": False},
    "pearl": {"random_shift": 0.0}
    | {"new_goals": False, "reward_trends": False, "reward_weight": 0.0, "shove_chance": 0.0},
}
_RENAMED_IN_CHECKPOINTS = {
    "footholds": "archive",
    "shoves": "random_moves",
    "lessons": "dataset",
    "album": "frames",
    "sight": "estimator",
}


def array_file(header: Values, arrays: Values) -> tuple[Values, Values]:
    """A safetensors file of any kind. A checkpoint's parts are upgraded once they are joined."""
    steps = {"policy": _policy, "snapshot": _snapshot, "demonstrations": _demonstrations}
    steps["reward"] = _reward
    if header["kind"] in steps and header["version"] < VERSIONS[header["kind"]]:
        return steps[header["kind"]](header, arrays)
    return header, arrays


def _policy(header: Values, arrays: Values) -> tuple[Values, Values]:
    """Up to version 5, a key that only one kind had stood for the kind."""
    if "hierarchy" in header:
        return header | {"policy": "skills", "revision": header["hierarchy"]}, arrays
    if "meta" in header:
        header = header | {"network": header["network"] | _PLAIN_META_NETWORKS}
        return {"search": False} | header | {"policy": "meta", "revision": header["meta"]}, arrays
    if header["version"] == 1:
        header = header | {"heads": 1, "squash": False}
        arrays = arrays | {"action_bounds": np.repeat(np.array([[-1], [1]], "f4"), 4, axis=1)}
    header = {"taught": False, "card": {}} | header
    if "eyes" not in header:
        return header | {"policy": "mlp"}, arrays
    arrays = {name.replace("eyes/", "estimator/"): array for name, array in arrays.items()}
    return header | {"policy": "camera", "estimator": header["eyes"]}, arrays


def _reward(header: Values, arrays: Values) -> tuple[Values, Values]:
    """Version 1 did not say what the expert earned."""
    return header | {"expert_mean": 0.0, "std": 1.0}, arrays


def _snapshot(header: Values, arrays: Values) -> tuple[Values, Values]:
    """Version 1 held the pool's settings as they were named in the code. Physics came with 3."""
    arrays = _with_visual_draws(arrays)
    if header["version"] == 2:
        return header | {"pool": header["pool"] | {"physics": "exact"}}, arrays
    pool = {"tremble": 0.0, "action_space": None, "physics": "exact"} | header["spec"]
    suite = pool.pop("suite")
    family = pool["sim"] if suite.pop("gymnasium") else "metaworld"
    arrays = _with_first_seeds(arrays, pool["goal_seed"])
    return header | {"pool": pool, "suite": suite | {"family": family}}, arrays


def _with_first_seeds(pool: Values, goal_seed: int) -> Values:
    """Outside Meta-World, goal ``i`` was the start with the seed ``goal_seed + i``."""
    return {"first_seeds": np.full(len(pool["goals"]), goal_seed)} | pool


def _with_visual_draws(arrays: Values) -> Values:
    """Drawn values had nine columns, before those of textures, the light and the camera."""
    drawn = {name: a for name, a in arrays.items() if name.rpartition("/")[2] == "drawn"}
    return arrays | {name: _widened(array, 9) for name, array in drawn.items()}


def _widened(array: Any, at: int) -> Any:
    return np.insert(array, [at] * 3, 0.0, axis=-1)


def _demonstrations(header: Values, arrays: Values) -> tuple[Values, Values]:
    """Version 1 had no reset seeds. Those of Meta-World's episodes are never read."""

    def seed(episode: Values) -> int | None:
        return None if episode["goal_seed"] is None else episode["goal_seed"] + episode["goal"]

    episodes = [episode | {"seed": seed(episode)} for episode in header["episodes"]]
    return header | {"episodes": episodes}, _with_visual_draws(arrays)


def checkpoint(state: Values, version: int, settings: Mapping[str, Any]) -> Values:
    """``settings`` are the run's."""
    state = _checkpoint_2(state, settings) if version <= 2 else state
    if version >= 5:
        return state
    pool, learner = state["collector"]["pool"], dict(state["learner"])
    added = {"stages": 0.0, "pool": _with_visual_draws(pool)}
    added |= {"diverged": 0} if version <= 3 else {}
    if settings["algorithm"] == "camera":
        learner["frames"] = learner["frames"] | {"poses": _widened(learner["frames"]["poses"], 9)}
    if settings["algorithm"] == "ppo" and "archive" in learner and "drawn" in pool:
        kept = _widened(learner["archive"]["kept"], -pool["pending"][0].size)
        learner["archive"] = learner["archive"] | {"kept": kept}
    return state | {"collector": state["collector"] | added, "learner": learner}


def _checkpoint_2(state: Values, settings: Mapping[str, Any]) -> Values:
    collector = {"from_foothold": False} | state["collector"]
    collector["resumed"] = collector.pop("from_foothold")
    collector["pool"] = _with_first_seeds(collector["pool"], settings["goal_seed"])
    collector["recent"] = [[[*one, 0.0] for one in task] for task in collector["recent"]]
    learner = state["learner"]
    if settings["algorithm"] in _RELEASED_ALGORITHMS.split():  # a user's own learner keeps its keys
        own = {"inner": learner["inner"]} if ":" in str(settings.get("inner")) else {}
        learner = _learner(learner) | own
    return {"iterations": 0} | state | {"collector": collector, "learner": learner}


def _learner(node: Any) -> Any:
    """Up to version 2, an optimiser's state was stored as Optax names and nests it."""
    if not isinstance(node, dict):
        return node
    if node.keys() == {"0", "1"} and isinstance(node["0"], dict) and not node["0"]:
        return _learner(node["1"])  # after a clip of the gradient, which has no state
    if node.keys() == {"count", "mu", "nu"}:
        return {"steps": node["count"], "first_moment": node["mu"], "second_moment": node["nu"]}
    return {_RENAMED_IN_CHECKPOINTS.get(key, key): _learner(child) for key, child in node.items()}


def run_settings(values: Values, version: int, algorithm: str, known: set[str]) -> Values:
    """Those of a run's ``config.toml``, flat. ``known`` are the algorithm's settings today."""
    if version <= 2 and algorithm == "ppo":
        values = _PLAIN_PPO | values
    if version <= 4:
        values = {"physics": "exact"} | _BEFORE_5.get(algorithm, {}) | values
    if version <= 4 and algorithm in ("hype", "hyper") and values.get("observed") in (None, "None"):
        values = values | {"observed": 0}  # since None now asks for the default
    if version <= 3 and known:  # every algorithm had our network's settings, if it used them or not
        unused = {"hidden_sizes", "initialisation"} - known
        values = {name: value for name, value in values.items() if name not in unused}
    return values


def run_was_taught(stored: Mapping[str, Any]) -> bool:
    """From a ``config.toml``. Up to version 3, only the algorithm tells."""
    imitating = ("bc", "dagger", "camera", "hype", "hyper", "skills", "master")
    return stored.get("taught") is True or stored.get("algorithm") in imitating


def run_result(result: Values, settings: Mapping[str, Any]) -> Values:
    """Up to version 3, ``score`` had the usual physics and fast frames, whatever the run."""
    result = {"physics": "exact", "diverged_episodes": 0, **result}  # which came with version 5
    result = {"protocol": None} | result
    if result["format_version"] >= 4 or not (score := result["score"]):
        return result
    if score.get("frames") == "fast":
        return result | {"score": None, "fast_frames": score}
    return result | {"score": None, "usual_physics": score} if settings.get("vary") else result


def sweep_keys(
    algorithm: str, task: str, given: Values, files: Mapping[str, str], digests: Mapping[str, str]
) -> list[str]:
    """How a run's folder may end in a sweep of version 3, which recorded no ``digests``.

    Only that key tells which ``files`` the run read. It is a digest of them, and of the settings
    ``given`` that differed from the defaults. It covered no module and no cloned skills.
    """
    if digests.keys() - files.keys() or "checkpoint_path" in files or given["physics"] != "exact":
        return []
    kept = {name: value for name, value in given.items() if name != "physics"} | dict(files)
    spellings = kept, {n: v for n, v in kept.items() if n != "gamma"}  # which had a fixed default
    texts = (json.dumps([algorithm, task, one], sort_keys=True) for one in spellings)
    return [hashlib.sha256(text.encode()).hexdigest()[:10] for text in texts]
