"""Digests of what a run reads beside its settings: the user's code, policies, demonstrations."""

import hashlib
import json
import os
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import gymnasium

from handiwork.data import sources
from handiwork.files import user_path, without_folders
from handiwork.learn.algorithm import AlgoConfig
from handiwork.learn.wrappers import REWARDS
from handiwork.policy.function_loading import is_file, reference
from handiwork.policy.loading import POLICY_FILE, is_stored, load
from handiwork.policy.reward import REWARD_FILE, reward_path
from handiwork.policy.trained import TrainedPolicy
from handiwork.run.user_code import UserCode
from handiwork.sim.arms import ROBOTS
from handiwork.sim.environment import GYMNASIUM
from handiwork.sim.suites import Suite
from handiwork.user_modules import search_last

Digests = dict[str, str]  # by setting; "task" and "algorithm" stand for the user's code


def function_files(model: object) -> dict[str, Path]:
    """The file of ``FILE.py:NAME``, with what it uses from its own folder. Nothing is run."""
    source = (reference(model) or [""])[0]
    if not is_file(source) or not os.path.isfile(user_path(source)):  # noqa: PTH113
        return {}
    search_last(folder := (file := Path(os.path.abspath(user_path(source)))).parent)  # noqa: PTH100
    (code := UserCode()).add_source(file)
    inside = sorted(own for own in code.files if own.is_relative_to(folder))
    return {own.relative_to(folder).as_posix(): own for own in inside}


def model_files(model: str) -> dict[str, Path]:
    if not is_stored(model) or not isinstance(load(model), TrainedPolicy):
        return function_files(model)
    path = user_path(model)
    if os.path.isfile(path / POLICY_FILE):  # noqa: PTH113 (Path's raises on a long name)
        path /= POLICY_FILE
    if os.path.isfile(path):  # noqa: PTH113
        return {POLICY_FILE: path}
    found = (file.relative_to(path) for file in sorted(path.rglob("*")) if file.is_file())
    return {f.as_posix(): path / f for f in found if not any(p[0] == "." for p in f.parts)}


def reward_files(reward: object) -> dict[str, Path]:
    """None for the name of a built-in reward."""
    if not isinstance(reward, str) or reward in REWARDS:
        return {}
    return {REWARD_FILE: path} if os.path.isfile(path := reward_path(reward)) else {}  # noqa: PTH113


# The settings that name files, and how to list those by their names within a folder.
FILE_SETTINGS: dict[str, Callable[[str], dict[str, Path]]] = {
    "model_path": model_files,
    "teacher": model_files,
    "checkpoint_path": model_files,
    "demos": sources.files_of,
    "reward": reward_files,
}


def digest_of(files: Mapping[str, Path]) -> str:
    digest = hashlib.sha256()
    for name, path in files.items():
        with path.open("rb") as file:
            digest.update(name.encode() + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def task_code(suite: Suite) -> UserCode:
    """Empty for a task that comes with Meta-World, Gymnasium or handiwork."""
    code = UserCode()
    for file in suite.files:
        search_last(Path(file).parent)
        code.add_source(Path(file))
    if suite.arm.robot not in ROBOTS:
        from handiwork.sim.metaworld.robots import read_robot  # loads MuJoCo

        robot = read_robot(Path(suite.arm.robot))
        code.files[Path("robot")] = robot.digest.encode()
    if suite.spec is GYMNASIUM:
        spec = gymnasium.registry[suite.tasks[0]]
        if module := suite.name.rpartition(":")[0]:
            code.add_module(module)
        for entry in spec.entry_point, *(one.entry_point for one in spec.additional_wrappers):
            if isinstance(entry, str):
                code.add_module(*entry.split(":"))
            elif entry is not None:
                code.add_module(entry.__module__, getattr(entry, "__name__", None))
        if code.files:
            texts = [os.fspath(v) for v in spec.kwargs.values() if isinstance(v, str | Path)]
            code.add_named(texts, [Path.cwd()])
            code.files[Path("kwargs")] = json.dumps(_plain(spec.kwargs), sort_keys=True).encode()
    return code


def code_digests(suite: Suite, kind: type[AlgoConfig]) -> Digests:
    algorithm = UserCode()
    algorithm.add_module(kind.__module__, kind.__name__)
    codes = {"task": task_code(suite), "algorithm": algorithm}
    return {name: code.digest() for name, code in codes.items() if code.files}


def file_digests(config: AlgoConfig, model_path: str | None) -> Digests:
    named: dict[str, Any] = asdict(config) | {"model_path": model_path}
    listed = {name: files(named[name]) for name, files in FILE_SETTINGS.items() if named.get(name)}
    return {name: digest_of(files) for name, files in listed.items() if files}


def _plain(value: Any) -> Any:
    """An argument as JSON that does not depend on this process or machine."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, str | Path):
        return without_folders(str(value))
    return value if value is None or isinstance(value, int | float) else type(value).__name__
