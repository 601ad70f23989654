"""Compiling with Numba, with the result kept in our cache.

Numba's own cache is a pickle that it trusts, and it misses edits to the files that a function
calls into. So we keep the optimised LLVM code as text, which loads in milliseconds.
"""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import llvmlite.binding as llvm
import numba
import numpy as np
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.extending import intrinsic, register_jitable

from handiwork.cache import cached
from handiwork.files import Arrays
from handiwork.sim.storage import cache_folder, short_hash

F = TypeVar("F", bound=Callable[..., Any])

# No checks for division by zero: compiled code here never raises.
OPTIONS = {"error_model": "numpy"}

_engines: list[Any] = []  # they own the machine code, for as long as the process lives


def compilable(function: F) -> F:
    """Let compiled code call ``function``. From Python it stays an ordinary function."""
    return register_jitable(**OPTIONS)(function)


@intrinsic
def pointer(typing_context: Any, address: Any) -> Any:
    """An integer address as a ``void*``, for ``numba.carray``."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(numba.types.voidptr))

    return numba.types.voidptr(numba.types.intp), generate


@cache
def _source_hash(folder: Path) -> str:
    """Compiled code takes in the helpers and constants of the files beside its own."""
    files = Path(__file__), *sorted(folder.glob("*.py"))
    return short_hash([file.read_bytes() for file in files])


@cache
def compile_to_c(function: Callable[..., Any], signature: Any) -> int:
    """The address of ``function``, a function of this package, compiled with C's conventions."""

    def translate() -> Arrays:
        compiled = numba.cfunc(signature, **OPTIONS)(function)
        texts = {"name": compiled.native_name, "code": compiled.inspect_llvm()}
        return {key: np.frombuffer(text.encode(), np.uint8) for key, text in texts.items()}

    source = _source_hash(Path(function.__code__.co_filename).parent)
    name = f"{function.__module__}.{function.__name__}-{source}.safetensors"
    stored = cached(cache_folder() / "code" / name, translate)
    with global_compiler_lock:
        rtsys.initialize(cpu_target.target_context)  # defines the symbols that Numba's code uses
        machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
        module = llvm.parse_assembly(stored["code"].tobytes().decode())
        engine = llvm.create_mcjit_compiler(module, machine)
        engine.finalize_object()
        _engines.append(engine)
        return engine.get_function_address(stored["name"].tobytes().decode())
