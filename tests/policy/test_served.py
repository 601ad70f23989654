"""``openpi://`` and ``evo1://``, against servers on local sockets that share no code with ours."""

import json
import pickle
import socket
import threading
from contextlib import contextmanager

import msgpack
import numpy as np
import pytest
from websockets.sync.server import serve

import handiwork
from handiwork import HandiworkError, InputError


def packed(array):
    fields = {b"data": array.tobytes(), b"dtype": array.dtype.str, b"shape": array.shape}
    return {b"__ndarray__": True, **fields}


def unpacked(fields):
    return np.frombuffer(fields[b"data"], fields[b"dtype"]).reshape(fields[b"shape"])


def actions(fields):
    return msgpack.packb({"actions": fields})


@contextmanager
def server(scheme, answer):
    """Yields its address. ``answer`` gives the reply to a request, or None to close."""

    def handle(connection):
        if scheme == "openpi":
            connection.send(msgpack.packb({}))
        for request in connection:
            if (reply := answer(request)) is None:
                return
            connection.send(reply)

    with serve(handle, "127.0.0.1", 0, max_size=None) as running:
        threading.Thread(target=running.serve_forever, daemon=True).start()
        yield f"{scheme}://127.0.0.1:{running.socket.getsockname()[1]}"


def batch(side=2):
    image = np.arange(2 * side * side * 3).reshape(2, side, side, 3).astype(np.uint8)
    return {
        "state": np.arange(16.0).reshape(2, 8),
        "image": image,
        "task": ["push-v3", "reach-v3"],
        "prompt": ['Push "it"', "Reach"],
        "env": np.arange(2),
        "first": np.ones(2, bool),
    }


def test_openpi_gets_the_three_keys_of_one_observation():
    requests = []

    def answer(request):
        requests.append(msgpack.unpackb(request))
        return actions(packed(np.full((5, 4), len(requests), ">f8")))

    with server("openpi", answer) as address:
        chunks = handiwork.load(address).query(batch())
    assert chunks.shape == (2, 5, 4) and chunks[:, 0, 0].tolist() == [1, 2]
    assert requests[1].keys() == {"observation/image", "observation/state", "prompt"}
    assert (unpacked(requests[1]["observation/image"]) == batch()["image"][1]).all()
    assert (unpacked(requests[1]["observation/state"]) == batch()["state"][1]).all()


def test_evo1_gets_bgr_and_its_masks_and_four_columns_count():
    requests = []

    def answer(request):
        requests.append(json.loads(request))
        return json.dumps([list(range(24))] * 50)

    with server("evo1", answer) as address:
        policy = handiwork.load(address)
        assert (policy.query(batch()) == np.tile(range(4), (2, 50, 1))).all()
        with pytest.raises(InputError, match="--protocol evo1"):
            policy.act(np.zeros(39))
        policy.query(batch(side=10))
    assert requests[2]["image"][0] == batch(side=10)["image"][0, ..., ::-1].tolist()
    blank = [[[0, 0, 0]] * 2] * 2
    assert requests[0] == {
        "image": [[[[2, 1, 0], [5, 4, 3]], [[8, 7, 6], [11, 10, 9]]], blank, blank],
        "state": list(range(8)),
        "prompt": 'Push "it"',
        "image_mask": [1, 0, 0],
        "action_mask": [1] * 4 + [0] * 20,
    }


ZEROS = packed(np.zeros((1, 4)))
FAULTS = {
    "closes": ("openpi", None, "closed the connection"),
    "error": ("openpi", "Traceback\nKeyError: \x1b'wrist'\n", "sent an error: KeyError:  'wrist'$"),
    "pickle": ("openpi", pickle.dumps({"actions": 1}), "not a msgpack map"),
    "no key": ("openpi", msgpack.packb({"action": 1}), r"no key 'actions', only \['action'\]"),
    "objects": ("openpi", actions(ZEROS | {b"dtype": "|O"}), "must hold numbers"),
    "short": ("openpi", actions(ZEROS | {b"shape": [9**9, 4]}), "does not fill its shape"),
    "negative": ("openpi", actions(ZEROS | {b"shape": [-1, -4]}), "is not a shape"),
    "parts": ("openpi", actions([[[]] * 200] * 200), "over 10,000 lists"),
    "huge": ("openpi", 9 * 2**20, "over 8 MiB"),
    "shape": ("openpi", actions(packed(np.zeros((5, 7)))), r"gave shape \(2, 5, 7\)"),
    "nan": ("openpi", actions(packed(np.full((5, 4), np.nan))), "NaN or infinity on push-v3"),
    "evo1 closes": ("evo1", None, "closed the connection"),
    "html": ("evo1", "<html>", "sent '<html>', not a JSON array"),
    "deep": ("evo1", "[" * 100_000, "not a JSON array"),
    "narrow": ("evo1", "[[0, 0]]", r"gave shape \(2, 1, 2\)"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_server_gets_one_line_and_the_next_query_works(fault):
    scheme, reply, message = FAULTS[fault]
    replies = [bytes(reply) if isinstance(reply, int) else reply]
    with server(scheme, lambda _: replies[0]) as address:
        policy = handiwork.load(address)
        with pytest.raises(HandiworkError, match=message) as caught:
            policy.query(batch(), [0, 0])
        replies[0] = actions(ZEROS) if scheme == "openpi" else "[[0, 0, 0, 0]]"
        assert policy.query(batch()).shape == (2, 1, 4)
        del policy
    text = str(caught.value)
    assert address in text and "at step 1" in text and "\n" not in text
    assert not isinstance(caught.value, InputError)


def test_a_server_that_hangs_is_given_up():
    done = threading.Event()
    with server("openpi", lambda _: done.wait() and None) as address:
        policy = handiwork.load(address)
        policy._function._connection._timeout = 0.05  # connecting may take longer on a busy machine
        with pytest.raises(HandiworkError, match=r"no answer within 0.05 s.*\?timeout="):
            policy.query(batch())
        done.set()


def test_an_address_where_no_server_answers_is_bad_input():
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"evo1://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(InputError, match="cannot be reached: Connection refused"):
            handiwork.load(address)
        silent.listen()
        with pytest.raises(InputError, match=r"no answer within|did not accept a WebSocket"):
            handiwork.load(f"{address}?timeout=0.1")
    with pytest.raises(InputError, match="openpi://HOST:PORT"):
        handiwork.load("openpi:localhost")
    with pytest.raises(InputError, match="timeout must be"):
        handiwork.load(f"{address}?timeout=soon")
