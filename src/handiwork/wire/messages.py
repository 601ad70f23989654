"""Serialising arrays as the protocol's messages. Nothing that arrives is trusted."""

import math
import reprlib
from pathlib import Path
from typing import Any

import capnp
import numpy as np
from numpy.typing import NDArray

from handiwork.errors import InputError
from handiwork.files import Arrays
from handiwork.wire import MAX_MESSAGE_BYTES, VALUE_KEY

# With a parser of its own: a second schema with this id in the shared one aborts the process.
SCHEMA = capnp.SchemaParser().load(str(Path(__file__).with_name("agent.capnp")))

MAX_MESSAGE_WORDS = MAX_MESSAGE_BYTES // 8
MAX_ENTRIES = 64
MAX_DIMENSIONS = 8
# What reading a field raises where its pointer is malformed, or its text is not UTF-8.
MALFORMED = capnp.KjException, UnicodeDecodeError

_NUMBERS = "float64 float32 float16 int64 int32 int16 int8 uint64 uint32 uint16 uint8 bool"
_DTYPES = {name: np.dtype(name) for name in _NUMBERS.split()}
_NAMES = {dtype: name for name, dtype in _DTYPES.items()}  # dtype.name takes microseconds


def write_tensor(tensor: Any, array: NDArray[Any]) -> None:
    tensor.data, tensor.shape, tensor.dtype = array.tobytes(), array.shape, _NAMES[array.dtype]


def read_tensor(tensor: Any) -> NDArray[Any]:
    name, lengths = tensor.dtype, tensor.shape
    if (dtype := _DTYPES.get(name)) is None:
        raise InputError(f"dtype must be one of {', '.join(_DTYPES)}, not {reprlib.repr(name)}")
    if (rank := len(lengths)) > MAX_DIMENSIONS:
        raise InputError(f"a shape has at most {MAX_DIMENSIONS} dimensions, not {rank:,}")
    shape, data = tuple([lengths[axis] for axis in range(rank)]), tensor.data
    if min(shape, default=1) < 1:
        raise InputError(f"shape {shape} has a negative or zero dimension")
    if len(data) != (needed := math.prod(shape) * dtype.itemsize):
        raise InputError(f"shape {shape} of {name} needs {needed:,} bytes, not {len(data):,}")
    return np.ndarray(shape, dtype, data)


def write_observation(pointer: Any, obs: NDArray[Any] | Arrays, version: int) -> None:
    """Arrays by key always go as V2."""
    if version == 1 and not isinstance(obs, dict):
        write_tensor(pointer.as_struct(SCHEMA.Tensor), obs)
        return
    arrays = obs if isinstance(obs, dict) else {VALUE_KEY: obs}
    entries = pointer.as_struct(SCHEMA.Observation).init("entries", len(arrays))
    for entry, (key, array) in zip(entries, arrays.items(), strict=True):
        entry.key = key
        write_tensor(entry.tensor, array)


def read_observation(pointer: Any) -> NDArray[Any] | dict[str, NDArray[Any]]:
    """A V1 array, or V2's arrays by key."""
    # The two share their ids. But V2's struct has one pointer, so a Tensor's others read as null.
    tensor = pointer.as_struct(SCHEMA.Tensor)
    if tensor._has("dtype") or tensor._has("shape"):
        return read_tensor(tensor)
    entries = pointer.as_struct(SCHEMA.Observation).entries
    if (count := len(entries)) > MAX_ENTRIES:
        raise InputError(f"an observation has at most {MAX_ENTRIES} entries, not {count:,}")
    arrays = {}
    for index in range(count):
        entry = entries[index]
        if (key := entry.key) in arrays:
            raise InputError(f"the observation has the key {reprlib.repr(key)} twice")
        arrays[key] = read_tensor(entry.tensor)
    return arrays
