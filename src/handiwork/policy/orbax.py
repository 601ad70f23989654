"""The PPO and SAC checkpoints of kinitro-metaworld-agent, as policies.

They are Orbax folders. Orbax keeps its arrays with TensorStore, which reads the policy's alone,
without JAX and whatever device wrote them.
"""

import json
import logging
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from handiwork.errors import InputError
from handiwork.extras import require
from handiwork.policy.encoder import Encoder, Float32s
from handiwork.policy.network import Layers, NetworkPolicy
from handiwork.sim.actions import UNIT_BOUNDS
from handiwork.sim.suites import ALL_TASKS, OBSERVATION_SIZE, ONE_HOT_ORDERS

_PARAMS = ("policy.params.", "actor.params.")  # PPO's and SAC's
_LAYER = "{}params.ContinuousActionPolicyTorso_0.VanillaNetwork_0.MLP_0.layer_{}.{}"
_MAX_WIDTH = 8192
_ACTIONS = 4  # such checkpoints are always for Meta-World
_LOG_STD_RANGE = -20.0, 2.0


def find_agent(path: Path) -> Path | None:
    """The ``agent`` folder that ``path`` is or holds. That of a whole run is its newest."""
    for agent in path, path / "agent":
        if (agent / "manifest.ocdbt").exists() or (agent / "_METADATA").exists():
            return agent
    steps = [step for step in (*path.glob("*"), *path.glob("checkpoints/*")) if _is_step(step)]
    if not steps:
        return None
    newest = max(steps, key=lambda step: int(step.name))
    logging.getLogger(__name__).warning("using the newest checkpoint, %s", newest)
    return newest / "agent"


def _is_step(folder: Path) -> bool:
    return folder.name.isdecimal() and (folder / "agent").is_dir()


def load_agent(agent: Path) -> NetworkPolicy:
    require("orbax", "reading an Orbax checkpoint")
    layers = _read_layers(agent)
    widths = [len(layers[0][0]), *(bias.size for _, bias in layers[:-1]), 2 * _ACTIONS]
    shapes = [((a, b), (b,)) for a, b in pairwise(widths)]
    if shapes != [(kernel.shape, bias.shape) for kernel, bias in layers]:
        raise InputError(f"{agent} is damaged: its layers do not fit each other or the actions")
    tasks = _tasks(agent, widths[0] - OBSERVATION_SIZE)
    # The other outputs are a log std that depends on the state; their bias stands in for it.
    (kernel, bias), means = layers[-1], slice(_ACTIONS)
    log_std = np.tile(bias[_ACTIONS:].clip(*_LOG_STD_RANGE), (len(tasks), 1))
    layers[-1] = kernel[:, means].copy(), bias[means].copy()
    encoder = Encoder("raw", np.zeros(OBSERVATION_SIZE), np.ones(OBSERVATION_SIZE), len(tasks))
    policy = NetworkPolicy(tasks, encoder, layers, log_std, UNIT_BOUNDS, squash=True)
    if not policy.is_finite():
        raise InputError(f"{agent} is damaged: its weights hold NaN or infinity")
    return policy


def _read_layers(agent: Path) -> Layers:
    import tensorstore

    store = {"driver": "ocdbt", "base": {"driver": "file", "path": f"{agent.resolve()}/"}}

    def read(name: str) -> Float32s:
        spec = {"driver": "zarr", "kvstore": store | {"path": name}}
        array = tensorstore.open(spec | {"fill_missing_data_reads": False}, read=True).result()
        if array.ndim not in (1, 2) or max(array.shape) > _MAX_WIDTH:
            raise ValueError(
                f"{name} has shape {array.shape}; a layer is at most {_MAX_WIDTH} wide"
            )
        return array.read().result().astype(np.float32)

    try:
        keys: Any = tensorstore.KvStore.open(store).result().list().result()
        names = {key.decode().partition("/")[0] for key in keys}
        if not names:
            raise ValueError("it holds no arrays")
        for role in _PARAMS:
            own = {name for name in names if name.startswith(role)}
            layers = range(len(own) // 2)
            pairs = [[_LAYER.format(role, i, p) for p in ("kernel", "bias")] for i in layers]
            if len(pairs) >= 2 and own == {name for pair in pairs for name in pair}:
                return [(read(kernel), read(bias)) for kernel, bias in pairs]
    except ValueError as error:
        reason = str(error).partition(" [")[0].partition("\n")[0]  # what follows is for debugging
        raise InputError(f"{agent} is damaged: {reason}") from None
    raise InputError(
        f"{agent} does not hold kinitro-metaworld-agent's PPO or SAC network, the only Orbax "
        "checkpoints that can be read"
    )


def _tasks(agent: Path, count: int) -> tuple[str, ...]:
    """The one-hot's order: that of the saved environments, else that of the suite of its size."""
    states = agent.resolve().parent / "env_states" / "metadata"
    tasks = ONE_HOT_ORDERS.get(count, ())
    if states.exists():
        try:
            # Only the names are read: the goals beside them are pickles.
            saved = json.loads(states.read_bytes())
            tasks = tuple(dict.fromkeys(state["tasks"][0]["env_name"] for _, state in saved))
        except (ValueError, LookupError, TypeError, RecursionError):
            raise InputError(f"{states} is damaged: it does not name the tasks") from None
    if not tasks or len(tasks) != count or not set(tasks) <= set(ALL_TASKS):
        raise InputError(
            f"{agent} takes {OBSERVATION_SIZE + count} values, which is not {OBSERVATION_SIZE} "
            "and a one-hot over MT10, MT25, MT50 or the v3 tasks in the env_states beside it"
        )
    return tasks
