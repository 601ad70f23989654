import math
import subprocess
import sys
from contextlib import suppress

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from peers import SCHEMAS, entries, tensor

from handiwork import InputError
from handiwork.wire import messages

seeded = settings(derandomize=True, deadline=None, max_examples=300, database=None)
DTYPES = ["float64", "float32", "float16", "int32", "int64", "uint8", "bool"]


def test_the_interface_has_the_protocols_id():
    assert messages.SCHEMA.Agent.schema.node.id == 0xB4E407BA2D5C611D


def test_a_user_can_load_their_own_schema_beside_ours():
    code = f"import capnp, handiwork.wire.messages; capnp.load({SCHEMAS[1].__file__!r})"
    subprocess.run([sys.executable, "-c", code], check=True)


@seeded
@given(arrays.arrays(st.sampled_from(DTYPES), arrays.array_shapes(min_dims=0, max_dims=4)))
def test_an_array_survives_in_any_memory_order(array):
    message = messages.SCHEMA.Tensor.new_message()
    messages.write_tensor(message, array.T)
    assert message.to_dict() == tensor(array.T.copy())
    np.testing.assert_array_equal(messages.read_tensor(message.as_reader()), array.T, strict=True)


@seeded
@given(
    st.integers(0, 6).map(lambda words: b"\1" * 8 * words) | st.binary(max_size=24),
    st.lists(st.integers(-2, 4) | st.integers(-(2**31), 2**31 - 1), max_size=10),
    st.sampled_from([*DTYPES, "object", "O", "V8", "U2", "f8,f8", "(2,)f4", ""]) | st.text(),
)
def test_any_fields_give_that_array_or_one_line(data, shape, dtype):
    message = SCHEMAS[1].Tensor.new_message(data=data, shape=shape, dtype=dtype)
    sound = dtype in DTYPES and len(shape) <= 8 and all(length > 0 for length in shape)
    sound = sound and math.prod(shape) * np.dtype(dtype).itemsize == len(data)
    try:
        array = messages.read_tensor(message.as_reader())
    except InputError as error:
        assert not sound and str(error).isprintable() and len(str(error)) < 300
    else:
        assert sound and tensor(array) == {"data": data, "shape": shape, "dtype": dtype}


@seeded
@given(st.sampled_from([1, 2]), st.lists(st.tuples(st.integers(8, 200), st.integers(0, 255))))
def test_a_corrupted_message_raises_only_what_the_server_expects(version, changes):
    obs = np.arange(3.0)
    params = messages.SCHEMA.Agent.schema.methods["act"].param_type
    module = type(messages.SCHEMA.Tensor)(params, "Params")
    message = module.new_message()
    messages.write_observation(message.obs, obs, version)
    content = bytearray(message.to_bytes())
    for place, value in changes:
        content[8 + place % (len(content) - 8)] = value
    expected = (InputError, *messages.MALFORMED) if changes else ()
    with suppress(*expected), module.from_bytes(bytes(content)) as reader:
        read = messages.read_observation(reader.obs)
        if not changes:
            np.testing.assert_array_equal(read if version == 1 else read["__value__"], obs)


def test_we_write_v2_as_its_own_schema_does():
    params = messages.SCHEMA.Agent.schema.methods["act"].param_type
    message = type(messages.SCHEMA.Tensor)(params, "Params").new_message()
    messages.write_observation(message.obs, np.arange(3.0), 2)
    theirs = message.as_reader().obs.as_struct(SCHEMAS[2].Observation)
    assert theirs.to_dict() == entries({"__value__": np.arange(3.0)})
