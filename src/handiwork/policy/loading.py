"""What a user's ``MODEL`` text means."""

import logging
import os
import secrets
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol, TypeVar

from handiwork.errors import InputError, check_choice
from handiwork.extras import require
from handiwork.files import load_arrays, temporary_folder, user_path
from handiwork.policy.baselines import ExpertPolicy, RandomPolicy
from handiwork.policy.function import Batch, FunctionPolicy
from handiwork.policy.function_loading import find_function, is_file, reference
from handiwork.policy.interface import Policy
from handiwork.policy.orbax import find_agent, load_agent
from handiwork.policy.trained import TrainedPolicy, restored
from handiwork.settings import Location
from handiwork.wire.addresses import scheme_of

P = TypeVar("P", bound=TrainedPolicy)


class Acts(Protocol):
    def act(self, batch: Batch, /) -> Any: ...


Model = Policy | str | os.PathLike[str] | Callable[[Batch], Any] | Acts

POLICY_FILE = "policy.safetensors"
DEFAULT_MODEL = "zoo:mt50"
ZOO = Path(__file__).with_name("zoo")
_BUILT_IN = {"expert": ExpertPolicy, "random": RandomPolicy}
_in_memory: dict[str, Policy] = {}  # those that no file can hold, by the names that settings have

_PROCESS = secrets.token_hex(2)


class ModelLocation(Location):
    """For a setting that names a model. It takes the model itself too, and gives it a name."""

    def check(self, name: str, value: Any) -> str:
        if not (isinstance(value, Policy) or callable(value) or hasattr(value, "act")):
            return super().check(name, value)
        if isinstance(policy := load(value), TrainedPolicy):
            policy.save(file := temporary_folder() / "given-policy.safetensors")
            return str(file)
        # No digest can tell what it does, so only runs with this very object count as alike.
        label = f"<{getattr(policy, 'name', type(policy).__name__)} {_PROCESS}-{id(value):x}>"
        _in_memory[label] = policy
        return label


def load(model: Model) -> Policy:
    """Load a policy file, a run's or a checkpoint's folder, ``"zoo:NAME"``, or a built-in one.

    Those are ``"expert"`` and ``"random"``. A file or folder with such a name is ``./expert``.
    A folder may be kinitro-metaworld-agent's, and a file one that `export` wrote. A function from
    a batch to actions, or an object with such a method ``act``, is given itself, or as
    ``"FILE.py:NAME"`` or ``"package.module:NAME"``. A served policy is ``"capnp://HOST:PORT"``,
    ``"openpi://HOST:PORT"`` or ``"evo1://HOST:PORT"``.
    """
    choices = (
        "give a policy file, a run or checkpoint folder, zoo:NAME, FILE.py:NAME, "
        "package.module:NAME, capnp://HOST:PORT, openpi://HOST:PORT, evo1://HOST:PORT, expert or "
        "random"
    )
    if isinstance(model, Policy):
        return model
    model = Path(model) if isinstance(model, os.PathLike) else model  # such as a finished run
    if is_in_memory(model):
        return _in_memory[str(model)]
    if callable(model) or hasattr(model, "act"):
        return FunctionPolicy(model)
    if not isinstance(model, str | os.PathLike) or not str(model).strip():
        raise InputError(f"{model!r} is not a model; {choices}, or a function of a batch")
    if not is_address(model) and (named := reference(model)):
        found = find_function(*named)
        return found if isinstance(found, Policy) else FunctionPolicy(found, str(model).strip())
    if isinstance(model, str) and (built_in := _BUILT_IN.get(model.strip().lower())):
        return built_in()
    if (scheme := scheme_of(model)) == "capnp":
        from handiwork.policy.remote import RemotePolicy  # loads Cap'n Proto

        return RemotePolicy(str(model))
    if scheme:
        require("websocket", f"{scheme}://")
        from handiwork.policy.served import ServedPolicy

        return ServedPolicy(str(model))
    if isinstance(model, str) and model.partition(":")[0].strip().lower() == "zoo" and ":" in model:
        names = sorted(path.stem for path in ZOO.glob("*.safetensors"))
        name = check_choice("the name after zoo:", model.partition(":")[2], names)
        return read_policy(ZOO / f"{name}.safetensors")
    path = user_path(model)
    if os.path.isdir(path):  # noqa: PTH112 (Path's own raises on an overlong name)
        if not (path / POLICY_FILE).exists() and (agent := find_agent(path)):
            return load_agent(agent)
        path /= POLICY_FILE
    if not os.path.isfile(path):  # noqa: PTH113
        raise InputError(f"there is no model at {path}; {choices}")
    return _read_file(path)


def _read_file(path: Path) -> Policy:
    """Read what `export` wrote too, and name the kinds of file that people mistake for a policy."""
    start = b""
    with suppress(OSError), path.open("rb") as file:
        start = file.read(9)
    if start[8:] == b"{":  # where a safetensors file's header begins
        return read_policy(path)
    if is_file(path.name):
        raise InputError(f"name the function in {path}, as in {path}:policy")
    if path.suffix.lower() == ".onnx":
        from handiwork.policy.graph import GraphPolicy

        return GraphPolicy(path)
    if start.startswith(b"\x1f\x8b"):
        from handiwork.policy.submission import load_submission

        return load_submission(path)
    if start.startswith((b"PK\x03\x04", b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")):
        raise InputError(
            f"{path} is a zip archive or a pickle, such as PyTorch and Stable-Baselines3 save, "
            f"which handiwork cannot load; give a handiwork run folder or its {POLICY_FILE}, or "
            "load it in a function of yours, and give that as FILE.py:NAME"
        )
    return read_policy(path)


def is_in_memory(model: object) -> bool:
    """Whether this is the name that `ModelLocation` gave an object."""
    return isinstance(model, str) and model in _in_memory


def is_address(model: object) -> bool:
    return scheme_of(model) is not None


def is_stored(model: object) -> bool:
    """Whether loading it neither runs the user's code nor connects to a server."""
    if not isinstance(model, str | os.PathLike) or is_in_memory(model):
        return False
    return not (is_address(model) or reference(model))


def read_policy(path: Path) -> TrainedPolicy:
    return restored(*load_arrays(path, "policy"), path)


def load_trained(model: str | Path, purpose: str) -> TrainedPolicy:
    """Load a model, and refuse one that has no network to ``purpose``."""
    if not is_stored(model) or not isinstance(policy := load(model), TrainedPolicy):
        raise InputError(
            f"{model} has no network to {purpose}; give a policy file, a run or checkpoint "
            "folder, or zoo:NAME"
        )
    return policy


def load_kind(model: str | Path, wanted: type[P], purpose: str) -> P:
    if not isinstance(policy := load_trained(model, purpose), wanted):
        raise InputError(
            f"{model} is a policy of the kind {policy.kind}; give one of the kind {wanted.kind}, "
            f"to {purpose}"
        )
    return policy


def load_or_default(model: Model | None) -> Policy:
    if model is None:
        logging.getLogger(__name__).warning("no model was given; using %s", DEFAULT_MODEL)
    return load(DEFAULT_MODEL if model is None else model)
