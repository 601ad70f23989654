"""Which processor the learner runs on."""

import os
import re

import jax

from handiwork.errors import InputError


def find_device(text: str) -> jax.Device:
    """Read ``auto``, ``cpu``, ``gpu``, ``gpu:N`` (also ``cuda:N`` or plain ``N``) or ``tpu:N``."""
    # The networks take megabytes; JAX would claim three quarters of the card.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    devices = {f"{device.platform}:{index}": device for index, device in enumerate(jax.devices())}
    devices |= {"auto": jax.devices()[0], "cpu:0": jax.devices("cpu")[0]}
    name = re.sub(r"^(cuda:?|gpu:?)?(?=\d+$)|^cuda$", "gpu:", text.strip().lower())
    for candidate in (name, f"{name.rstrip(':')}:0"):
        if candidate in devices:
            return devices[candidate]
    choices = ", ".join(sorted(devices)).replace("cpu:0", "cpu")
    raise InputError(
        f"device must be one of {choices}, not {text!r}. JAX sees a GPU only with the cuda12 or "
        "cuda13 extra"
    )
