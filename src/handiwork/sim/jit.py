"""Compiling with Numba, with the result kept in our cache.

Numba's own cache is a pickle that it trusts, and it misses edits to the files that a function
calls into. So we keep the optimised LLVM code as text, which loads in milliseconds.
"""

import ctypes
import inspect
import sys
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

from handiwork.files import Arrays
from handiwork.sim.storage import stored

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


def compile_now(function: Callable[..., Any], signature: Any) -> Any:
    """A Numba ``cfunc``, even under ``NUMBA_DISABLE_JIT``: Python cannot run code on addresses."""
    with global_compiler_lock:
        disabled, numba.config.DISABLE_JIT = numba.config.DISABLE_JIT, False
        try:
            return numba.cfunc(signature, **OPTIONS)(function)
        finally:
            numba.config.DISABLE_JIT = disabled


@cache
def compile_to_c(function: Callable[..., Any], signature: Any) -> int:
    """The address of ``function``, a function of this package, compiled with C's conventions."""

    def translate() -> Arrays:
        compiled = compile_now(function, signature)
        texts = {"name": compiled.native_name, "code": compiled.inspect_llvm()}
        return {key: np.frombuffer(text.encode(), np.uint8) for key, text in texts.items()}

    # Compiled code takes in the helpers and constants of the files beside its own.
    folder = Path(inspect.getfile(sys.modules[function.__module__])).parent
    texts = stored(f"code/{function.__module__}.{function.__name__}", translate, folder)
    return load_code(texts["code"].tobytes().decode(), texts["name"].tobytes().decode())


@cache
def compile_nogil(function: Callable[..., None]) -> Callable[..., None]:
    """``function``, which takes only integers, as a ctypes function that runs without the GIL."""
    count = function.__code__.co_argcount
    address = compile_to_c(function, numba.types.void(*[numba.types.intp] * count))
    return ctypes.CFUNCTYPE(None, *[ctypes.c_ssize_t] * count)(address)


def load_code(code: str, name: str) -> int:
    """The address of the function ``name`` in some LLVM code."""
    with global_compiler_lock:
        rtsys.initialize(cpu_target.target_context)  # defines the symbols that Numba's code uses
        machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(code), machine)
        engine.finalize_object()
        _engines.append(engine)
        return engine.get_function_address(name)
