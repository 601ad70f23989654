"""``handiwork serve``."""

import logging
from dataclasses import dataclass
from typing import Annotated

import tyro

from handiwork.cli.flags import LogLevel, parse, set_log_level
from handiwork.data.prompts import own_prompt, read_prompts
from handiwork.errors import InputError
from handiwork.extras import require
from handiwork.files import user_path
from handiwork.policy.agent import RLAgent
from handiwork.policy.loading import is_address
from handiwork.settings import Location, OneOf, Settings

WIRES = ("kinitro", "openpi")


@dataclass(frozen=True)
class Options(Settings):
    """Serve a policy until Ctrl-C or SIGTERM: handiwork serve --task push"""

    model_path: Annotated[str | None, tyro.conf.arg(metavar="MODEL")] = None
    """The policy: a file, a run or checkpoint folder, zoo:NAME, FILE.py:NAME, package.module:NAME,
    expert or random. By default zoo:mt50."""
    task: Annotated[str | None, tyro.conf.arg(metavar="TASK")] = None
    """The task of requests that do not name one. A single-task policy needs none."""
    wire: Annotated[str, OneOf(WIRES), tyro.conf.arg(metavar=f"{{{','.join(WIRES)}}}")] = WIRES[0]
    """Wire protocol: kinitro is Cap'n Proto over TCP, and openpi is msgpack over a WebSocket."""
    prompts: Annotated[str | None, Location(), tyro.conf.arg(metavar="FILE")] = None
    """The sentences by which openpi's clients name tasks: a JSON or JSON Lines file."""
    host: str = "127.0.0.1"
    """The address to listen on. 0.0.0.0 serves every network, with no authentication."""
    port: int = 8000
    """The TCP port to listen on. 0 picks a free one."""
    log_level: LogLevel = "info"
    """Log level: debug, info, warning, error or critical. debug shows each refused call."""


def main(arguments: list[str]) -> None:
    options = parse(Options, arguments, "serve")
    set_log_level(options.log_level)
    if is_address(options.model_path):
        raise InputError(f"{options.model_path} is served already; give a model on this machine")
    if options.wire == "openpi":
        require("websocket", "--wire openpi")
    elif options.prompts is not None:
        raise InputError("--prompts is for --wire openpi; Kinitro's clients send none")
    given = read_prompts(user_path(options.prompts)) if options.prompts else {}
    agent = RLAgent(model_path=options.model_path, task=options.task)
    if options.wire == "openpi":
        from handiwork.serve import openpi

        prompts = {task: own_prompt(task) for task in agent.policy.tasks} | given
        openpi.serve(agent, options.host, options.port, prompts)
        return
    if agent.task is None and agent.policy.needs_task:
        logging.getLogger(__name__).info("with no --task, observations need the task's one-hot")
    from handiwork.serve.server import serve  # loads Cap'n Proto

    serve(agent, options.host, options.port)
