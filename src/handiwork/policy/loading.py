"""What a user's ``MODEL`` text means."""

import os
from pathlib import Path

from handiwork.errors import InputError
from handiwork.policy.baselines import ExpertPolicy, RandomPolicy
from handiwork.policy.interface import Policy
from handiwork.policy.network import NetworkPolicy

POLICY_FILE = "policy.safetensors"
_BUILT_IN = {"expert": ExpertPolicy, "random": RandomPolicy}


def load(model: str | os.PathLike[str]) -> Policy:
    """Load a policy file, a run folder's policy, ``"expert"`` or ``"random"``.

    A file or folder with one of those two names is reached as ``./expert``.
    """
    choices = "give a policy file, a run folder, expert or random"
    if not isinstance(model, str | os.PathLike) or not str(model).strip():
        raise InputError(f"{model!r} is not a model; {choices}")
    if isinstance(model, str) and (built_in := _BUILT_IN.get(model.strip().lower())):
        return built_in()
    path = Path(os.path.expanduser(model))  # noqa: PTH111 (Path's own raises on an unknown user)
    if os.path.isdir(path):  # noqa: PTH112 (Path's own raises on an overlong name)
        path /= POLICY_FILE
    if not os.path.isfile(path):  # noqa: PTH113
        raise InputError(f"there is no model at {path}; {choices}")
    return NetworkPolicy.load(path)
