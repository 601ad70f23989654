"""The server for openpi's clients. It sends its metadata, then answers requests with actions."""

import asyncio
import logging
import reprlib
import socket
from collections.abc import Mapping
from contextlib import suppress
from http import HTTPStatus
from typing import Any

import numpy as np
from websockets.asyncio import server
from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response

from handiwork import wire
from handiwork.errors import InputError, check_integer
from handiwork.policy.agent import RLAgent
from handiwork.policy.function import FunctionPolicy
from handiwork.policy.interface import MAX_OBSERVATION, as_numbers
from handiwork.serve import listening
from handiwork.serve.listening import MAX_CONNECTIONS
from handiwork.sim.actions import Actions
from handiwork.wire import openpi
from handiwork.wire.addresses import address
from handiwork.wire.websocket import QUIET

MAX_EPISODES = 10_000  # that a connection remembers; the one idle for longest is forgotten


def serve(agent: RLAgent, host: str, port: int, prompts: Mapping[str, str]) -> None:
    """Answer until SIGTERM or Ctrl-C. ``prompts`` has each task's sentence."""
    listening.warm_up(agent)
    with listening.listen(host, port) as listener:

        async def run() -> None:
            await Server(agent, prompts).run(listener, listening.stop_signal())

        asyncio.run(run())


class Server:
    def __init__(self, agent: RLAgent, prompts: Mapping[str, str]) -> None:
        self._agent, self._prompts = agent, prompts
        self._metadata = openpi.pack({**openpi.OURS, "tasks": agent.policy.tasks})
        self._free = set(range(MAX_CONNECTIONS))

    async def run(self, listener: socket.socket, stopping: asyncio.Event) -> None:
        running = await server.serve(
            self._handle,
            sock=listener,
            process_request=self._admit,
            origins=[None],  # or any web page that the user has open could call the policy
            compression=None,
            ping_interval=None,  # a client may be too busy to answer
            max_size=wire.MAX_MESSAGE_BYTES,
            max_queue=1,
            logger=QUIET,
        )
        print(f"Listening on {address('openpi', *listener.getsockname()[:2])}", flush=True)
        await stopping.wait()
        running.close()
        with suppress(TimeoutError):  # no connection may keep the server from stopping
            await asyncio.wait_for(running.wait_closed(), listening.SHUTDOWN_SECONDS)

    def _admit(self, connection: server.ServerConnection, request: Request) -> Response | None:
        if request.path == "/healthz":
            return connection.respond(HTTPStatus.OK, "OK\n")
        return None

    async def _handle(self, connection: server.ServerConnection) -> None:
        peer = "{}:{}".format(*connection.remote_address)
        with suppress(ConnectionClosed):
            if not self._free:
                reason = f"the limit is {MAX_CONNECTIONS} connections"
                logging.getLogger(__name__).warning("turned %s away: %s", peer, reason)
                return await connection.send(reason)
            self._free.remove(place := min(self._free))
            try:
                handler = _Handler(self._agent, self._prompts, place)
                await connection.send(self._metadata)
                async for request in connection:
                    await connection.send(handler.reply(request, peer))
                    await asyncio.sleep(0)  # a flood of requests must leave turns for the others
            finally:
                self._free.add(place)


class _Handler:
    """Answers the requests of one connection."""

    def __init__(self, agent: RLAgent, prompts: Mapping[str, str], place: int) -> None:
        self._agent, self._prompts, self._place = agent, prompts, place
        self._episodes: dict[int, RLAgent] = {}  # by the client's `env`

    def reply(self, request: bytes | str, peer: str) -> bytes | str:
        """Text is an error."""
        try:
            if isinstance(request, str):
                raise InputError("a request is a binary message with a msgpack map, not text")
            return openpi.pack({openpi.ACTIONS_KEY: self._act(openpi.unpack(request))})
        except Exception as error:
            return listening.refusal(error, peer)

    def _act(self, request: dict[Any, Any]) -> Actions:
        state, image = _state(request), _image(request)
        task, prompt = self._task(request)
        env = check_integer("env", request.get("env", 0), 0, 2**48)
        number, agent = env * MAX_CONNECTIONS + self._place, self._episodes.pop(env, None)
        first = agent is None or request.get("first") is True
        if agent is None or first:
            agent = listening.own_copy(self._agent, number)
        self._episodes[env] = agent
        if len(self._episodes) > MAX_EPISODES:
            del self._episodes[next(iter(self._episodes))]
        if isinstance(policy := agent.policy, FunctionPolicy):
            batch = {"state": state[None].copy(), "task": [task or ""], "prompt": [prompt]}
            batch |= {"env": np.array([number]), "first": np.array([first])}
            batch |= {} if image is None else {"image": image[None].copy()}
            return policy.query(batch)[0]
        if not policy.frames:
            return agent._act_once(state, task)[None]
        if image is None:
            raise InputError(f"this policy needs {openpi.IMAGE_KEY}")
        mirrored = image[:, ::-1].transpose(2, 0, 1)  # as Kinitro's evaluators send it
        return agent._act_once({wire.STATE_KEY: state, wire.IMAGE_KEY: mirrored}, task)[None]

    def _task(self, request: dict[Any, Any]) -> tuple[str | None, str]:
        """The task, if it is known, and the prompt."""
        task, prompt = (_text(request, key) for key in ("task", openpi.PROMPT_KEY))
        policy = self._agent.policy
        # Exact names only: looking one up can import a module, which no client may cause.
        if task and task not in policy.tasks and not isinstance(policy, FunctionPolicy):
            raise InputError(
                f"this policy was not trained on {reprlib.repr(task)}, only on "
                f"{', '.join(policy.tasks)}"
            )
        meant = [name for name in policy.tasks if prompt in (name, self._prompts.get(name))]
        task = task or (meant[0] if len(meant) == 1 else self._agent.task or "")
        return task or None, prompt or self._prompts.get(task, "")


def _text(request: dict[Any, Any], key: str) -> str:
    if not isinstance(text := request.get(key, ""), str):
        raise InputError(f"{key} must be text, not {reprlib.repr(text)}")
    return text


def _state(request: dict[Any, Any]) -> Any:
    if openpi.STATE_KEY not in request:
        keys = reprlib.repr(list(request))
        raise InputError(f"the request has no key {openpi.STATE_KEY!r}, only {keys}")
    state = as_numbers(request[openpi.STATE_KEY])
    if state.ndim != 1 or not (np.abs(state) <= MAX_OBSERVATION).all():
        raise InputError(f"{openpi.STATE_KEY} must be one row of finite numbers")
    return state


def _image(request: dict[Any, Any]) -> Any:
    image = request.get(openpi.IMAGE_KEY)
    rgb = isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.shape[2:] == (3,)
    if image is not None and not rgb:
        raise InputError(f"{openpi.IMAGE_KEY} must be uint8 of shape (height, width, 3)")
    return image
