"""Which processor the learner runs on, and keeping what was compiled for it."""

import os
import re
import warnings

import jax

from handiwork.cache import cache_root
from handiwork.errors import InputError

_CACHE_BYTES = 200 * 10**6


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


def keep_compiled_code() -> None:
    """Turn JAX's own cache on, unless the user has. That spares seconds at every later start."""
    if jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        jax.config.update("jax_compilation_cache_dir", str(cache_root() / "jax"))
        jax.config.update("jax_compilation_cache_max_size", _CACHE_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
        # What cannot be read or written there is compiled again.
        warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
