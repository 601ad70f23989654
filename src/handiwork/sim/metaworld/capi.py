"""MuJoCo's C API, callable from Numba, and the memory layout of its structs."""

import ctypes
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import llvmlite.binding
import mujoco
import numpy as np
from llvmlite import ir
from mujoco.introspect import ast_nodes
from mujoco.introspect.structs import STRUCTS
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

# The wheel's own library: libmujoco.so.N, libmujoco.N.dylib or mujoco.dll.
_PACKAGE = Path(mujoco.__file__).parent
llvmlite.binding.load_library_permanently(
    str(next(iter([*_PACKAGE.glob("libmujoco.*"), *_PACKAGE.glob("mujoco.dll")])))
)

# Called by name, not through ctypes pointers, so that the callers can be cached.
_ADDRESS = types.intp
mj_kinematics = types.ExternalFunction("mj_kinematics", types.void(_ADDRESS, _ADDRESS))
_STATE_CALL = types.void(_ADDRESS, _ADDRESS, _ADDRESS, types.uint32)
mj_getState = types.ExternalFunction("mj_getState", _STATE_CALL)
mj_setState = types.ExternalFunction("mj_setState", _STATE_CALL)

_SCALARS = {
    "int": "i4",
    "float": "f4",
    "mjtNum": "f8",
    "mjtByte": "u1",
    "size_t": "uintp",
    "uintptr_t": "uintp",
}


def _dtype(node: Any) -> np.dtype[Any]:
    """A C type, as MuJoCo's own description of its headers gives it, with C's padding."""
    if isinstance(node, ast_nodes.PointerType):
        return np.dtype(np.intp)
    if isinstance(node, ast_nodes.ArrayType):
        return np.dtype((_dtype(node.inner_type), tuple(node.extents)))
    if isinstance(node, ast_nodes.ValueType):
        return (
            np.dtype(_SCALARS[node.name]) if node.name in _SCALARS else _dtype(STRUCTS[node.name])
        )
    return np.dtype([(field.name, _dtype(field.type)) for field in node.fields], align=True)


def subset(struct: str, *names: str) -> np.dtype[Any]:
    """A struct at its full size with only some fields named, which Numba compiles faster."""
    return _dtype(STRUCTS[struct])[list(names)]


MODEL = _dtype(STRUCTS["mjModel"])
DATA = subset("mjData", "time", "ncon", "nefc", "contact", "efc_force")
WARNINGS_AT = _dtype(STRUCTS["mjData"]).fields["warning"][1]  # type: ignore[index]
WARNING = _dtype(STRUCTS["mjWarningStat"])
CONTACT = subset("mjContact", "geom1", "geom2", "efc_address")


def share_model(model: Any, own: Mapping[str, NDArray[Any]]) -> NDArray[Any]:
    """A new ``mjModel`` struct that shares all of ``model``'s arrays but those in ``own``.

    Episodes change a few, so each thread needs them for itself; the megabytes of meshes it only
    reads. The caller keeps ``model`` and the arrays alive.
    """
    content = bytearray(ctypes.string_at(model._address, MODEL.itemsize))
    struct = np.frombuffer(content, MODEL)
    for name, array in own.items():
        struct[name] = array.ctypes.data
    return struct


@intrinsic
def fetch_and_add(typing_context: Any, counter: Any) -> Any:
    """Atomically add one to ``counter[0]`` and return what it was."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(counter)(context, builder, arguments[0]).data
        return builder.atomic_rmw("add", data, ir.Constant(ir.IntType(64), 1), "monotonic")

    return types.int64(counter), generate
