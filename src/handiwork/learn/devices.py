"""Which processor the learner runs on, and keeping what was compiled for it."""

import os
import re
import warnings
from contextlib import suppress
from pathlib import Path

import jax
from filelock import FileLock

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
        with suppress(OSError, ImportError):
            drop_damaged(cache_root() / "jax")
        jax.config.update("jax_compilation_cache_dir", str(cache_root() / "jax"))
        jax.config.update("jax_compilation_cache_max_size", _CACHE_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
        # What cannot be read or written there is compiled again.
        warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")


def drop_damaged(folder: Path) -> None:
    """Delete the entries of JAX's cache that are not whole, among those changed since last time.

    JAX writes an entry in place and never replaces one. If its ``-atime`` file is missing, JAX
    stores nothing more at all.
    """
    from jax._src.compilation_cache import decompress_executable

    checked = folder / ".checked"
    with FileLock(folder / ".lockfile", timeout=10):  # JAX's own
        since = checked.stat().st_mtime_ns if checked.exists() else 0
        for entry in folder.glob("*-cache"):
            used = entry.with_name(entry.name.removesuffix("cache") + "atime")
            try:
                used.stat()
                if entry.stat().st_ctime_ns >= since:
                    decompress_executable(entry.read_bytes())
            except Exception:  # zlib's or Zstandard's, whichever JAX uses here
                entry.unlink()
                used.unlink(missing_ok=True)
        checked.touch()
