"""Answers the remote procedure calls of one connection."""

import reprlib
from typing import Any

from handiwork.errors import InputError
from handiwork.policy.agent import RLAgent
from handiwork.serve.listening import refusal
from handiwork.wire import messages


class Refused(Exception):
    """pycapnp sends the client an error's traceback, module and name. This has only the name."""

    __module__ = "builtins"

    @property
    def __traceback__(self) -> None:  # type: ignore[override]
        return None


class Handler(messages.SCHEMA.Agent.Server):  # type: ignore[misc]
    def __init__(self, agent: RLAgent, peer: str, reads_task: bool) -> None:
        self._agent, self._peer, self._reads_task = agent, peer, reads_task

    async def ping_context(self, context: Any) -> None:
        context.results.response = "pong"

    async def reset_context(self, context: Any) -> None:
        self._agent.reset()

    async def act_context(self, context: Any) -> None:
        try:
            return self._act(context.params, context.results)
        except messages.MALFORMED:
            fault = InputError("obs is neither a Tensor (V1) nor an Observation (V2)")
            reason = refusal(fault, self._peer)
        except Exception as error:
            reason = refusal(error, self._peer)
        raise Refused(reason)

    def _act(self, params: Any, results: Any) -> None:
        obs, policy = messages.read_observation(params.obs), self._agent.policy
        task = params.task if self._reads_task else None
        # Exact names only: looking one up can import a module, which no client may cause.
        if task and task not in policy.tasks:
            raise InputError(
                f"this policy was not trained on {reprlib.repr(task)}, only on "
                f"{', '.join(policy.tasks)}"
            )
        action = self._agent._act_once(obs, task or None)
        messages.write_tensor(results.action, action)
