"""What the servers of both wires share: the listening socket, and each connection's agent."""

import asyncio
import copy
import errno
import logging
import signal
import socket

from handiwork.errors import HandiworkError, InputError, check_integer
from handiwork.policy.agent import RLAgent
from handiwork.policy.function import FunctionError, FunctionPolicy

MAX_CONNECTIONS = 200  # within the 256 open files that some systems allow
SHUTDOWN_SECONDS = 2.0


def listen(host: str, port: int) -> socket.socket:
    port = check_integer("port", port, 0, 65535)
    host = "0.0.0.0" if host.strip() == "*" else host.strip().strip("[]")
    try:
        # IPv4 first, so that localhost is what most clients mean by it.
        family, _, _, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        listener = socket.create_server(address, family=family, backlog=MAX_CONNECTIONS)
    except (OSError, UnicodeError) as error:
        code = getattr(error, "errno", None)
        if code in (errno.EADDRINUSE, errno.EACCES):
            state = "taken" if code == errno.EADDRINUSE else "reserved"
            raise InputError(
                f"port {port} is {state} on {host}; name another, or --port 0 for a free one"
            ) from None
        raise InputError(
            f"{host!r} is not an address of this machine; 127.0.0.1 serves the machine itself, "
            "and 0.0.0.0 every network"
        ) from None
    listener.setblocking(False)
    return listener


def stop_signal() -> asyncio.Event:
    """An event that SIGTERM and Ctrl-C set."""
    loop, stopping = asyncio.get_running_loop(), asyncio.Event()
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stopping.set))
    return stopping


def warm_up(agent: RLAgent) -> None:
    """Make a first call, which is slow. What a user's function takes is not known."""
    if not isinstance(policy := agent.policy, FunctionPolicy):
        policy.act(policy.blank_observation(), agent.task or policy.tasks[0])


def own_copy(agent: RLAgent, env: int) -> RLAgent:
    """An agent with a memory of its own. A function tells it from the others by ``env``."""
    agent = copy.copy(agent)
    if isinstance(agent.policy, FunctionPolicy):
        agent.policy = agent.policy.numbered_from(env)
    agent.reset()
    return agent


def refusal(error: Exception, peer: str) -> str:
    """What a client is told about a failed call. A traceback stays in the server's log."""
    log = logging.getLogger(__name__)
    if isinstance(error, FunctionError):
        log.error("%s", error)
    elif isinstance(error, HandiworkError):
        log.debug("refused %s: %s", peer, error)
        return str(error)
    else:
        log.error("act failed for %s", peer, exc_info=error)
    return "the policy failed; the server's log says why"
