"""What a user's ``MODEL`` text means."""

import logging
import os

from handiwork.errors import InputError
from handiwork.files import user_path
from handiwork.policy.baselines import ExpertPolicy, RandomPolicy
from handiwork.policy.interface import Policy
from handiwork.policy.network import NetworkPolicy

POLICY_FILE = "policy.safetensors"
DEFAULT_MODEL = "expert"
_BUILT_IN = {"expert": ExpertPolicy, "random": RandomPolicy}


def load(model: str | os.PathLike[str]) -> Policy:
    """Load a policy file, a run's or a checkpoint's folder, ``"expert"`` or ``"random"``.

    A file or folder with one of those two names is reached as ``./expert``.
    """
    choices = "give a policy file, a run or checkpoint folder, expert or random"
    if not isinstance(model, str | os.PathLike) or not str(model).strip():
        raise InputError(f"{model!r} is not a model; {choices}")
    if isinstance(model, str) and (built_in := _BUILT_IN.get(model.strip().lower())):
        return built_in()
    path = user_path(model)
    if os.path.isdir(path):  # noqa: PTH112 (Path's own raises on an overlong name)
        path /= POLICY_FILE
    if not os.path.isfile(path):  # noqa: PTH113
        raise InputError(f"there is no model at {path}; {choices}")
    return NetworkPolicy.load(path)


def load_or_default(model: str | os.PathLike[str] | None) -> Policy:
    if model is None:
        logging.getLogger(__name__).warning("no model was given; using %s", DEFAULT_MODEL)
    return load(DEFAULT_MODEL if model is None else model)
