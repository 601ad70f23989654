"""openpi's messages: msgpack maps, in which an array is a map too. Nothing that arrives is trusted.

Only booleans, integers and floats become arrays, so no message can hold a Python object.
"""

import math
import reprlib
from itertools import count
from typing import Any

import msgpack
import numpy as np
from numpy.typing import NDArray

from handiwork.errors import InputError

STATE_KEY, IMAGE_KEY, PROMPT_KEY = "observation/state", "observation/image", "prompt"
ACTIONS_KEY = "actions"
# Our own server says so in its metadata, and then takes these keys of a batch too.
OURS, OUR_KEYS = {"server": "handiwork"}, ("task", "env", "first")

MAX_PARTS = 10_000  # lists and maps in a message, and values in each
_MAX_DIMENSIONS = 8
_DTYPES = {
    dtype.str: dtype
    for name in ("b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8")
    for dtype in (np.dtype(f"<{name}"), np.dtype(f">{name}"))
}


def pack(message: dict[str, Any]) -> bytes:
    return msgpack.packb(message, default=_packed)


def unpack(content: bytes) -> dict[Any, Any]:
    parts = count(1)

    def counted(part: Any) -> Any:
        if next(parts) > MAX_PARTS:
            raise InputError(f"it has over {MAX_PARTS:,} lists and maps; send arrays instead")
        return _unpacked(part) if isinstance(part, dict) else part

    limits = {"max_array_len": MAX_PARTS, "max_map_len": MAX_PARTS}
    try:
        message = msgpack.unpackb(content, object_hook=counted, list_hook=counted, **limits)
    except InputError:
        raise
    except (ValueError, TypeError, msgpack.UnpackException):
        message = None
    if not isinstance(message, dict):
        raise InputError("it is not a msgpack map")
    return message


def _packed(array: NDArray[Any] | np.generic) -> Any:
    if isinstance(array, np.generic):
        return array.item()
    fields = {b"data": array.tobytes(), b"dtype": array.dtype.str, b"shape": array.shape}
    return {b"__ndarray__": True, **fields}


def _unpacked(fields: dict[Any, Any]) -> Any:
    data, name, shape = (fields.get(key) for key in (b"data", b"dtype", b"shape"))
    if b"__npgeneric__" in fields:
        return data
    if b"__ndarray__" not in fields:
        return fields
    if isinstance(name, str) and name[1:2] in ("U", "S"):  # text, under a key that nobody reads
        return fields
    if not isinstance(name, str) or (dtype := _DTYPES.get(name)) is None:
        raise InputError(f"an array must hold numbers, not the dtype {reprlib.repr(name)}")
    short = isinstance(shape, list) and len(shape) <= _MAX_DIMENSIONS
    if shape is None or not short or not all(type(n) is int and n >= 0 for n in shape):
        raise InputError(f"{reprlib.repr(shape)} is not a shape of up to {_MAX_DIMENSIONS} lengths")
    if not isinstance(data, bytes) or len(data) != math.prod(shape) * dtype.itemsize:
        raise InputError(f"an array's data does not fill its shape {shape} of {dtype.name}")
    return np.frombuffer(data, dtype).reshape(shape)
