"""The command lines of hybrid inverse RL's authors, such as ``overrides.discriminator.lr=1e-4``."""

import difflib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from handiwork.errors import InputError, check_choice
from handiwork.parsing import read_whole
from handiwork.run.config_files import Values, normal_name, read_value
from handiwork.sweeps.axes import read_setting

_WORD = re.compile(
    r"\+{0,2}(algorithm|overrides(?:\.[^=]*)?|(?:discriminator|actor)\.[^=]*|seed|experiment"
    r"|root_dir|log_frequency|wandb|device)"
    r"=(.*)",
    re.IGNORECASE | re.DOTALL,
)
BASELINES = ("hype", "mm", "filter", "hype_filter", "bc_reg", "bc")
_TAKE_SUCH_WORDS = ("--grid", "--vary")
_TAKE_PATHS = ("--run-dir", "--data-dir", "--demos", "--model-path", "--teacher", "--config")

# Theirs, under `overrides.`, and ours.
_RENAMED = dict(
    pair.split(":")
    for pair in """
    expert_dataset_size:demo_steps initial_expert_steps:demo_steps bc_init_steps:bc_init_steps
    total_env_steps:steps eval_frequency:eval_every p_tremble:tremble reset_prob:reset_chance
    sampling_schedule:expert_share total_train_steps:bc_init_steps lr:learning_rate
    batch_size:batch_size total_eval_trajs:eval_episodes

    discriminator.lr:discriminator_rate discriminator.train_every:discriminator_every
    discriminator.num_sample_trajectories:discriminator_episodes
    discriminator.num_update_steps:discriminator_steps
    discriminator.batch_size:discriminator_batch_size discriminator.ensemble_size:num_discriminators

    actor.policy_kwargs.net_arch:hidden_sizes actor.train_freq:rollout_steps actor.gamma:gamma
    actor.gradient_steps:rollout_updates actor.tau:tau actor.bc_weight:bc_weight
    actor.learning_rate:learning_rate actor.batch_size:batch_size actor.discount:gamma
    actor.policy_noise_scalar:policy_noise actor.noise_clip_scalar:noise_clip actor.alpha:q_weight
    actor.policy_freq:actor_every actor.decay_lr:round_decay actor.actor_wd:actor_decay
    actor.critic_wd:critic_decay critic_clip:critic_clip

    epoch_length:epoch_steps initial_exploration_steps:learning_starts num_elites:num_elites
    patience:patience model_lr:model_rate model_wd:model_decay model_batch_size:model_batch_size
    validation_ratio:validation_share freq_train_model:model_every ema_agent:averaging
    effective_model_rollouts_per_step:imagined_per_step rollout_schedule:imagined_lengths
    num_epochs_to_retain_learner_buffer:kept_epochs learner_batch_size:batch_size
    num_policy_updates_per_step:rollout_updates policy_updates_every_steps:rollout_steps

    sac_gamma:gamma sac_tau:tau sac_alpha:initial_temperature sac_batch_size:batch_size
    sac_target_update_interval:target_every sac_reset_ratio:expert_starts sac_lr:learning_rate
    sac_decay_horizon:decay_horizon decay_horizon:decay_horizon
    sac_automatic_entropy_tuning:tune_temperature
    """.split()  # noqa: SIM905
)
# Their switches, with our settings for true and for false.
_SWITCHES: dict[str, tuple[Values, Values]] = {
    "discriminator.clip_output": ({"cost_clip": 40.0}, {"cost_clip": None}),
    "discriminator.weight_decay": ({"discriminator_decay": 5e-5}, {"discriminator_decay": 0.0}),
    "model_clip_output": ({"model_clip": 40.0}, {"model_clip": None}),
    "schedule_model_lr": ({"model_rate_horizon": 30_000}, {"model_rate_horizon": None}),
    "schedule_actor_lr": (
        {"round_decay": True, "restart_optimisers": True},
        {"round_decay": False, "restart_optimisers": False},
    ),
    "pretrained_dynamics_model": ({"pretrain_updates": 10**9}, {"pretrain_updates": 0}),
    "actor.bc_reg": ({"baseline": "bc_reg"}, {}),
}
_AMOUNTS = {"discriminator.weight_decay": "discriminator_decay"}  # switches that take one too


def _task(name: Any) -> str:
    """Today's id for one of their retired environments."""
    if maze := re.fullmatch(r"antmaze-large-(diverse|play)(-v\d)?", str(name).lower()):
        return "AntMaze_Large_Diverse_GR-v4" if maze[1] == "diverse" else "AntMaze_Large-v4"
    return re.sub(r"(?i)^(ant|hopper|humanoid|walker2d)(-v[23]|_truncated_obs)$", r"\1", str(name))


def _gaussian(value: Any) -> Values:
    check_choice("overrides.sac_policy", value, ("Gaussian",))
    return {}


_CONVERTED: dict[str, Callable[[str], Values]] = {
    "env": lambda name: {"task": _task(name.strip())},
    "model_hid_size": lambda width: {"model_sizes": [read_whole("model_hid_size", width)] * 4},
    "sac_hidden_size": lambda width: {"hidden_sizes": [read_whole("sac_hidden_size", width)] * 2},
    "sac_target_entropy": lambda total: (
        {"target_entropy": -1.0, "total_entropy": None}
        if read_value(total) == -1
        else {"total_entropy": read_value(total)}
    ),
    "sac_policy": _gaussian,
}


class Aliased(NamedTuple):
    """What such a command line sets."""

    defaults: Values  # their program's
    given: Values


def split_off(arguments: list[str]) -> tuple[list[str], Aliased]:
    """Our own arguments, led by the algorithm, and the settings that the others stand for."""
    ours: list[str] = []
    theirs: dict[str, str] = {}
    flag = ""
    for word in arguments:
        is_value = flag in _TAKE_SUCH_WORDS or (flag in _TAKE_PATHS and ours[-1] == flag)
        if (match := _WORD.fullmatch(word)) and not is_value:
            if (earlier := theirs.setdefault(key := normal_name(match[1]), match[2])) != match[2]:
                raise InputError(f"{key}={earlier} and {word} both set {key}; leave one out")
        else:
            ours.append(word)
            flag = word.replace("_", "-") if word.startswith("--") else flag
    named = ours[0] if ours and not ours[0].startswith("-") else None
    if not theirs and normal_name(named or "") not in set(BASELINES) - {"hype", "bc"}:
        return arguments, Aliased({}, {})
    name = theirs.pop("algorithm", named or "hype")
    if named and normal_name(named) != normal_name(name):
        raise InputError(f"the algorithm is given as {named} and as {name}; leave one out")
    if normal_name(name) == "pretrain_antmaze":
        raise InputError("hyper pretrains its own models; run algorithm=hyper on the maze's preset")
    name = check_choice("with such settings, the algorithm", name, ("hyper", *BASELINES))
    algorithm = "hyper" if name == "hyper" else "hype"
    presets = [theirs.pop("overrides")] if "overrides" in theirs else []
    values: Values = {}
    if not named:  # their program, with its defaults
        values = {"seed": 1, "log_every": 5000, "data_dir": _data_dir({})}
        if not presets and not any(word.startswith(("--task", "--preset")) for word in ours):
            presets = ["model_based_hopper" if name == "hyper" else "model_free_hopper"]
    if presets := presets + [name] * (name != algorithm):
        values["preset"] = "+".join(presets)
    return [algorithm, *ours[bool(named) :]], Aliased(values, _translated(algorithm, theirs))


def _data_dir(theirs: dict[str, str]) -> str:
    return str(Path(theirs.pop("root_dir", "experiment_logs"), theirs.pop("experiment", "default")))


def _translated(algorithm: str, theirs: dict[str, str]) -> Values:
    values: Values = {}
    if theirs.keys() & {"root_dir", "experiment"}:
        values["data_dir"] = _data_dir(theirs)
    setters: dict[str, str] = {}
    for key, text in theirs.items():
        for name, value in _settings(algorithm, key, text).items():
            if values.setdefault(name, value) != value and name in setters:
                raise InputError(f"{setters[name]} and {key}={text} both set {name}; leave one out")
            setters[name] = f"{key}={text}"
    switched = setters.get("discriminator_decay", "").lower().endswith("=true")
    if switched and "model_decay" in values:  # they share the one value
        values["discriminator_decay"] = values["model_decay"]
    return values


def _settings(algorithm: str, key: str, text: str) -> Values:
    name = key.removeprefix("overrides.")
    if key == "device":
        return {key: text}
    if key in ("seed", "log_frequency"):
        return {key.replace("frequency", "every"): read_whole(key, text)}
    if key == "wandb":
        return {"wandb_project": "handiwork" if _is_on(key, read_value(text)) else None}
    if ours := _RENAMED.get(name):
        is_null = text.lower() in ("none", "null")
        return {ours: None if is_null else read_setting(algorithm, ours, text)}
    if name in _AMOUNTS and not isinstance(read_value(text), bool):
        return {_AMOUNTS[name]: read_setting(algorithm, _AMOUNTS[name], text)}
    if name in _SWITCHES:
        return _SWITCHES[name][not _is_on(key, read_value(text))]
    if name in _CONVERTED:
        return _CONVERTED[name](text)
    known = sorted([*_RENAMED, *_SWITCHES, *_CONVERTED])
    nearest = "".join(difflib.get_close_matches(name[:100], known, n=1))
    hint = f" (is it overrides.{nearest}?)" if nearest else ""
    raise InputError(f"unknown setting {key}{hint}; choose from {', '.join(known)}")


def _is_on(key: str, value: Any) -> bool:
    if value not in (True, False):  # 1 and 0 too
        raise InputError(f"{key} must be true or false, not {value!r}")
    return bool(value)
