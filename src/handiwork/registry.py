"""Algorithms and kinds of policy by name: the built-in ones, and those of users' plug-ins.

Defining a subclass of `AlgoConfig` or `TrainedPolicy` registers it. Built-in ones are imported
when they are first asked for. A plug-in is imported only when the user names it, never because a
file does.
"""

import pkgutil
import re
import traceback
from importlib import import_module
from types import ModuleType
from typing import Any

from handiwork.errors import HandiworkError, InputError, check_choice
from handiwork.user_modules import import_named, plugins, users_line

# A line for each folder of `algos`: the algorithms that its `*config.py` files define, and the
# kinds of policy in its `policy.py`.
_FOLDERS = {
    "ppo": ("ppo", "categorical"),
    "trpo": ("trpo", ""),
    "sac": ("sac", "mixture"),
    "td3": ("td3", ""),
    "offline": ("iql td3bc", ""),
    "imitation": ("bc dagger camera", "visuomotor"),
    "inverse": ("hype hyper", ""),
    "meta": ("rl2 maml pearl", "meta"),
    "skills": ("skills master", "skills"),
}
BUILT_IN = {name: folder for folder, (names, _) in _FOLDERS.items() for name in names.split()}
_KIND_MODULES = {"mlp": "handiwork.policy.network", "camera": "handiwork.policy.vision.camera"} | {
    kind: f"handiwork.algos.{folder}.policy"
    for folder, (_, kinds) in _FOLDERS.items()
    for kind in kinds.split()
}

algorithms: dict[str, Any] = {}  # config classes
policy_kinds: dict[str, Any] = {}


class UnknownKindError(InputError):
    """A policy's file is whole, and the code of its kind is not loaded."""


def algorithm_names() -> tuple[str, ...]:
    return tuple(BUILT_IN | algorithms)


def algorithm(text: str) -> Any:
    """The config class that a name or ``MODULE:CLASS`` stands for."""
    if ":" in text:
        module, _, name = text.strip().partition(":")
        if not hasattr(found := getattr(load_plugin(module), name, None), "default_steps"):
            raise InputError(f"{text} is no subclass of handiwork.learners.AlgoConfig")
        return algorithms[use_algorithm(found)]
    name = check_choice("the algorithm", text, algorithm_names())
    if name not in algorithms:
        package = import_module(f"handiwork.algos.{BUILT_IN[name]}")
        for entry in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            if entry.name.endswith("config"):
                import_module(entry.name)
    return algorithms[name]


def use_algorithm(config: Any) -> str:
    """Let this class stand for its name, which may be a built-in one only if it extends that."""
    name = str(getattr(config, "name", ""))
    taken = name in BUILT_IN and not any(_is_ours(base, name) for base in config.__mro__)
    if taken or not re.fullmatch(r"[a-z][a-z0-9_]*", name):
        raise InputError(
            f"{config.__name__} needs a name of its own, in lower-case letters, digits and _, "
            f"not {name!r}"
        )
    algorithms[name] = config
    return name


def note_algorithm(config: Any) -> None:
    """For a class that has just been defined. A bad name is refused only when it is used."""
    name = vars(config).get("name")
    if isinstance(name, str) and (name not in BUILT_IN or _is_ours(config, name)):
        algorithms[name] = config


def note_policy_kind(policy: Any) -> None:
    if (kind := vars(policy).get("kind")) is None:
        return
    if _KIND_MODULES.get(kind, policy.__module__) != policy.__module__:
        raise InputError(f"{policy.__name__} needs a kind of its own, not {kind!r}")
    policy_kinds[kind] = policy


def policy_kind(kind: str, source: object) -> Any:
    """The class that loads this kind of policy. ``source`` names the file, for a message."""
    if kind in _KIND_MODULES:
        import_module(_KIND_MODULES[kind])
    if kind not in policy_kinds:
        raise UnknownKindError(
            f"{source} holds a policy of the kind {kind!r}, which is not built in "
            f"({', '.join(_KIND_MODULES)}). Give --plugin MODULE with the module that defines it, "
            "or in Python import that module first"
        )
    return policy_kinds[kind]


def learned_reward(source: Any) -> Any:
    """For the simulator, which knows no networks."""
    return import_module("handiwork.policy.reward").load_reward(source)


def load_plugin(name: str) -> ModuleType:
    """Import a user's module. A fault in it is reported with its file and line."""
    try:
        module = import_named(name := name.strip())
    except Exception as error:
        cause = str(error) if isinstance(error, HandiworkError) else _described(error)
        if where := users_line(error):
            raise InputError(f"cannot import {name}: {where}: {cause}") from None
        raise InputError(f"cannot import {name}: {cause}; is it in this folder?") from None
    if name not in plugins:
        plugins.append(name)
    return module


def _described(error: Exception) -> str:
    return traceback.format_exception_only(error)[-1].strip()


def _is_ours(config: Any, name: str) -> bool:
    return vars(config).get("name") == name and config.__module__.startswith("handiwork.algos.")
