"""Compiling with Numba, with the result kept in our cache.

Numba's own cache is a pickle that it trusts, and it misses edits to the files that a function
calls into. So we keep the machine code, as an object file that loads in milliseconds.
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
from llvmlite import ir
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.extending import intrinsic, register_jitable

from handiwork.files import Arrays
from handiwork.sim.storage import awaited, short_hash, stored

F = TypeVar("F", bound=Callable[..., Any])

# No checks for division by zero: compiled code here never raises.
OPTIONS = {"error_model": "numpy"}

PROCESSOR = llvm.get_host_cpu_name(), get_host_cpu_features()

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


@intrinsic
def call_address(typing_context: Any, address: Any, arguments: Any) -> Any:
    """Call the C function at an address with a tuple of numbers. It returns an ``int``."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        given = cgutils.unpack_tuple(builder, values[1])
        kind = ir.FunctionType(ir.IntType(32), [value.type for value in given])
        return builder.call(builder.inttoptr(values[0], kind.as_pointer()), given)

    return numba.types.int32(numba.types.intp, arguments), generate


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
        parts = {"name": compiled.native_name.encode(), "code": assemble(compiled.inspect_llvm())}
        return {key: np.frombuffer(part, np.uint8) for key, part in parts.items()}

    name, folder = _entry(function)
    parts = stored(name, translate, folder)
    return load_code(parts["code"].tobytes(), parts["name"].tobytes().decode())


def uncompiled(function: Callable[..., Any]) -> bool:
    """Whether it would save time for another process to compile ``function`` into the cache."""
    return awaited(*_entry(function))


def _entry(function: Callable[..., Any]) -> tuple[str, Path]:
    """Compiled code takes in the helpers and constants of the files beside its own."""
    folder = Path(inspect.getfile(sys.modules[function.__module__])).parent
    return f"code/{function.__module__}.{function.__name__}-{short_hash(PROCESSOR)}", folder


@cache
def compile_nogil(function: Callable[..., None]) -> Callable[..., None]:
    """``function``, which takes only integers, as a ctypes function that runs without the GIL."""
    count = function.__code__.co_argcount
    address = compile_to_c(function, numba.types.void(*[numba.types.intp] * count))
    return ctypes.CFUNCTYPE(None, *[ctypes.c_ssize_t] * count)(address)


def assemble(code: str) -> bytes:
    """Some LLVM code as an object file."""
    objects: list[bytes] = []
    with global_compiler_lock:
        engine = _new_engine(code)
        engine.set_object_cache(notify_func=lambda _, content: objects.append(content))
        engine.finalize_object()
        engine.close()
    return objects[0]


def load_code(code: bytes, name: str) -> int:
    """The address of the function ``name`` in an object file."""
    with global_compiler_lock:
        engine = _new_engine("")
        engine.set_object_cache(getbuffer_func=lambda _: code)
        engine.finalize_object()
        _engines.append(engine)
        return engine.get_function_address(name)


def _new_engine(code: str) -> Any:
    rtsys.initialize(cpu_target.target_context)  # defines the symbols that Numba's code uses
    # For this processor, as Numba optimised it.
    target = llvm.Target.from_triple(llvm.get_process_triple())
    machine = target.create_target_machine(*PROCESSOR, jit=True)
    return llvm.create_mcjit_compiler(llvm.parse_assembly(code), machine)
