"""What a user's ``MODEL`` text means."""

import logging
import os
from contextlib import suppress
from pathlib import Path

from handiwork.errors import InputError, check_choice
from handiwork.files import load_arrays, user_path
from handiwork.policy.baselines import ExpertPolicy, RandomPolicy
from handiwork.policy.camera import CameraPolicy
from handiwork.policy.interface import Policy
from handiwork.policy.network import NetworkPolicy
from handiwork.policy.orbax import find_agent, load_agent
from handiwork.policy.trained import TrainedPolicy

NEWEST_FORMAT = 5
POLICY_FILE = "policy.safetensors"
DEFAULT_MODEL = "zoo:mt50"
ZOO = Path(__file__).with_name("zoo")
_BUILT_IN = {"expert": ExpertPolicy, "random": RandomPolicy}


def load(model: str | os.PathLike[str]) -> Policy:
    """Load a policy file, a run's or a checkpoint's folder, ``"zoo:NAME"``, or a built-in one.

    Those are ``"expert"`` and ``"random"``. A file or folder with such a name is ``./expert``.
    A folder may be kinitro-metaworld-agent's, and ``"capnp://HOST:PORT"`` is a served agent.
    """
    choices = (
        "give a policy file, a run or checkpoint folder, zoo:NAME, capnp://HOST:PORT, expert or "
        "random"
    )
    if not isinstance(model, str | os.PathLike) or not str(model).strip():
        raise InputError(f"{model!r} is not a model; {choices}")
    if isinstance(model, str) and (built_in := _BUILT_IN.get(model.strip().lower())):
        return built_in()
    if is_address(model):
        from handiwork.policy.remote import RemotePolicy  # loads Cap'n Proto

        return RemotePolicy(str(model))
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
    _refuse_foreign(path)
    return read_policy(path)


def _refuse_foreign(path: Path) -> None:
    """Name the kinds of file that people mistake for a policy's."""
    start = b""
    with suppress(OSError), path.open("rb") as file:
        start = file.read(9)
    if start[8:] == b"{":  # where a safetensors file's header begins
        return
    if path.suffix.lower() == ".onnx":
        raise InputError(
            f"{path} is an ONNX graph, for other programs to run; give the policy file or run "
            "folder that it was exported from"
        )
    if start.startswith(b"\x1f\x8b"):
        raise InputError(
            f"{path} is a compressed archive, such as a Kinitro submission; unpack it, and give "
            f"the folder with its {POLICY_FILE}"
        )
    if start.startswith((b"PK\x03\x04", b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")):
        raise InputError(
            f"{path} is a zip archive or a pickle, such as PyTorch and Stable-Baselines3 save, "
            f"which handiwork cannot load; give a handiwork run folder or its {POLICY_FILE}"
        )


def is_address(model: object) -> bool:
    return isinstance(model, str) and model.strip().lower().startswith("capnp:")


def read_policy(path: Path) -> TrainedPolicy:
    header, arrays = load_arrays(path, "policy", NEWEST_FORMAT)
    if "hierarchy" in header:
        from handiwork.policy.hierarchy.policy import SkillPolicy  # no submission has it

        return SkillPolicy.from_stored(header, arrays, str(path))
    if "meta" in header:
        from handiwork.policy.meta.stored import TrainedMetaPolicy  # nor has it this

        return TrainedMetaPolicy.from_stored(header, arrays, str(path))
    kind = CameraPolicy if "eyes" in header else NetworkPolicy
    return kind.from_stored(header, arrays, str(path))


def load_trained(model: str | Path, purpose: str) -> TrainedPolicy:
    """Load a model, and refuse one that has no network to ``purpose``."""
    if is_address(model) or not isinstance(policy := load(model), TrainedPolicy):
        raise InputError(
            f"{model} has no network to {purpose}; give a policy file, a run or checkpoint "
            "folder, or zoo:NAME"
        )
    return policy


def load_network(model: str | Path, purpose: str) -> NetworkPolicy:
    if not isinstance(policy := load_trained(model, purpose), NetworkPolicy):
        kind = "camera" if policy.frames else "meta-learner's" if policy.hides_goal else "skill"
        raise InputError(f"{model} is a {kind} policy; give a plain state policy, to {purpose}")
    return policy


def load_or_default(model: str | os.PathLike[str] | None) -> Policy:
    if model is None:
        logging.getLogger(__name__).warning("no model was given; using %s", DEFAULT_MODEL)
    return load(DEFAULT_MODEL if model is None else model)
