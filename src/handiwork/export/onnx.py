"""An ONNX graph from observations to actions, with the features and their normaliser inside."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from handiwork.learn.inputs import FEATURES
from handiwork.policy.network import NetworkPolicy
from handiwork.sim.pool import scale_actions

_OPSET, _IR_VERSION = 17, 8  # ONNX 1.12's, which old runtimes read too
_UFUNCS: dict[Any, str] = {np.add: "Add", np.subtract: "Sub", np.multiply: "Mul", np.divide: "Div"}
_UFUNCS |= {np.matmul: "MatMul", np.tanh: "Tanh", np.minimum: "Min", np.maximum: "Max"}


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> "_Value":
        """Append a node. An input that is not one of the graph's values becomes a constant."""
        names, output = [self._name(value) for value in inputs], f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return _Value(self, output)

    def _name(self, value: Any) -> str:
        if isinstance(value, _Value):
            return value.name
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name


@dataclass(frozen=True, eq=False)
class _Value(np.lib.mixins.NDArrayOperatorsMixin):
    """Stands in for an array (n, size), so that NumPy code adds its own steps to the graph."""

    graph: _Graph
    name: str

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> "_Value":
        return self.graph.add(_UFUNCS[ufunc], *inputs)

    def __array_function__(
        self, function: Callable[..., Any], types: Any, args: Any, options: Any
    ) -> "_Value":
        if function is not np.concatenate:
            return NotImplemented
        return self.graph.add("Concat", *args[0], **options)

    def __getitem__(self, index: tuple[Any, slice]) -> "_Value":
        _, columns = index
        return self.graph.add("Slice", self, [columns.start or 0], [columns.stop], [-1])


def write(policy: NetworkPolicy, task: str | None, out: Path) -> None:
    """The graph takes ``obs``, and ``task`` unless there is one only, and gives ``action``."""
    graph, tasks = _Graph(), policy.tasks if task is None else (task,)
    inputs = [_port("obs", TensorProto.DOUBLE, policy.observation_size)]
    obs: Any = _Value(graph, "obs")
    if len(tasks) > 1:
        inputs.append(_port("task", TensorProto.INT64))
        task_ids = _Value(graph, "task")
    else:
        task_ids = graph.add("Expand", [policy.task_id(task)], graph.add("Shape", obs, end=1))
    actions = _actions(graph, policy, obs, task_ids)
    graph.nodes.append(helper.make_node("Identity", [actions.name], ["action"]))
    outputs = [_port("action", TensorProto.FLOAT, policy.action_size)]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "policy", inputs, outputs, graph.constants),
        producer_name="handiwork",
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
    )
    helper.set_model_props(model, {"tasks": json.dumps(tasks)})
    out.write_bytes(model.SerializeToString())


def _actions(graph: _Graph, policy: NetworkPolicy, obs: Any, task_ids: _Value) -> Any:
    encoder = policy.encoder
    mean, std = encoder.mean.astype(np.float64), encoder.std.astype(np.float64)
    features = (FEATURES[encoder.features](obs) - mean) / std
    one_hot = graph.add("Gather", np.eye(len(policy.tasks), dtype=np.float32), task_ids)
    x: Any = graph.add("Concat", graph.add("Cast", features, to=TensorProto.FLOAT), one_hot, axis=1)
    for kernel, bias in policy.layers[:-1]:
        x = graph.add("Relu", x @ kernel + bias)
    x = x @ policy.layers[-1][0] + policy.layers[-1][1]
    if policy.heads > 1:
        heads = graph.add("Reshape", x, [-1, policy.heads, policy.action_size])
        x = graph.add("ReduceSum", heads * graph.add("Unsqueeze", one_hot, [2]), [1], keepdims=0)
    return scale_actions(x, policy.action_bounds, policy.squash)


def _port(name: str, element: int, *size: int) -> Any:
    return helper.make_tensor_value_info(name, element, ["n", *size])
