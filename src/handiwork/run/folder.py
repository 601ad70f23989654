"""A run's folder: its settings, metrics, policy and result."""

import json
import os
import platform
import secrets
import time
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import tomli_w

from handiwork.errors import InputError
from handiwork.files import write_atomically
from handiwork.policy.loading import POLICY_FILE
from handiwork.policy.network import NetworkPolicy

FORMAT_VERSION = 1
_PACKAGES = ("handiwork", "metaworld", "mujoco", "numba", "numpy", "jax", "flax", "optax")


class RunFolder:
    """A folder that is checked when this is built, and is ours alone once `claim` returns."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        if not str(path).strip():
            raise InputError("run_dir is empty; name a new folder")
        self.path = Path(os.path.expanduser(path))  # noqa: PTH111 (Path's own can raise)
        try:
            if self.path.exists() and any(self.path.iterdir()):
                raise self._taken()
        except OSError as error:
            raise self._unusable(error) from None

    def claim(self, settings: Mapping[str, Any]) -> None:
        """Write ``config.toml``. Of two runs racing for one folder, one is refused here."""
        text = tomli_w.dumps({"format_version": FORMAT_VERSION, **_for_toml(settings)})
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            with (self.path / "config.toml").open("x", encoding="utf-8") as file:
                file.write(text)
        except FileExistsError:
            raise self._taken() from None
        except OSError as error:
            raise self._unusable(error) from None

    def log(self, metrics: Mapping[str, float]) -> None:
        with (self.path / "metrics.jsonl").open("a", encoding="utf-8") as file:
            file.write(json.dumps(metrics) + "\n")

    def save_policy(self, policy: NetworkPolicy) -> None:
        policy.save(self.path / POLICY_FILE)

    def save_result(self, result: Mapping[str, Any]) -> None:
        versions = {"python": platform.python_version()} | {p: version(p) for p in _PACKAGES}
        record = {"format_version": FORMAT_VERSION, **result, "versions": versions}
        write_atomically(self.path / "result.json", json.dumps(record, indent=2).encode() + b"\n")

    def _taken(self) -> InputError:
        return InputError(f"{self.path} is in use, and a run overwrites nothing; name a new folder")

    def _unusable(self, error: OSError) -> InputError:
        return InputError(f"cannot use {self.path} as a run folder: {error.strerror}")


def default_path(algorithm: str, suite_name: str, seed: int) -> Path:
    tasks = "tasks" if "," in suite_name else suite_name.replace(":", "-")
    unique = f"{time.strftime('%Y%m%d-%H%M')}-{secrets.token_hex(2)}"
    return Path("runs", f"{algorithm}-{tasks}-seed{seed}-{unique}")


def _for_toml(value: Any) -> Any:
    """TOML has no null, and leaving a key out would mean its default: write "None"."""
    if isinstance(value, Mapping):
        return {key: _for_toml(item) for key, item in value.items()}
    return "None" if value is None else value
