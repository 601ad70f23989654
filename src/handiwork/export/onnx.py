"""An ONNX graph from observations to actions, with the features and their normaliser inside."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from handiwork.algos.imitation import estimator
from handiwork.algos.imitation.policy import CameraPolicy
from handiwork.policy.encoder import FEATURES
from handiwork.policy.network import NetworkPolicy
from handiwork.sim.actions import scale_actions
from handiwork.wire import IMAGE_SIZE

_OPSET, _IR_VERSION = 17, 8  # ONNX 1.12's, which old runtimes read too
_FAR = 2**31  # the end of any axis
_UFUNCS: dict[Any, str] = {np.add: "Add", np.subtract: "Sub", np.multiply: "Mul", np.divide: "Div"}
_UFUNCS |= {np.matmul: "MatMul", np.tanh: "Tanh", np.minimum: "Min", np.maximum: "Max"}
_UFUNCS |= {np.exp: "Exp", np.floor: "Floor"}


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
    """Stands in for an array, so that NumPy code adds its own steps to the graph."""

    graph: _Graph
    name: str

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> "_Value":
        return self.graph.add(_UFUNCS[ufunc], *inputs)

    def __array_function__(
        self, function: Callable[..., Any], types: Any, args: Any, options: Any
    ) -> "_Value":
        graph, axes = self.graph, np.atleast_1d(options.get("axis", 0)).tolist()
        keeps = {"keepdims": int(options.get("keepdims", False))}
        operators: dict[Any, Callable[[], _Value]] = {
            np.concatenate: lambda: graph.add("Concat", *args[0], **options),
            np.reshape: lambda: graph.add("Reshape", *args),
            np.transpose: lambda: graph.add("Transpose", args[0], perm=args[1]),
            np.sum: lambda: graph.add("ReduceSum", args[0], axes, **keeps),
            np.max: lambda: graph.add("ReduceMax", args[0], axes=axes, **keeps),
        }
        return operators[function]()

    def __getitem__(self, index: tuple[Any, ...]) -> "_Value":
        """Slices of the first axes, or after an ellipsis, of the last."""
        slices = {-1: index[1]} if index[0] is ... else dict(enumerate(index))
        bounds = [
            (-1, -_FAR, axis, -1) if s.step == -1 else (s.start or 0, s.stop or _FAR, axis, 1)
            for axis, s in slices.items()
        ]
        return self.graph.add("Slice", self, *zip(*bounds, strict=True))


def write(policy: NetworkPolicy | CameraPolicy, task: str | None, out: Path) -> None:
    """The graph takes ``obs``, ``image`` for a camera, and ``task`` unless there is one only."""
    graph, tasks = _Graph(), policy.tasks if task is None else (task,)
    inputs = [_port("obs", TensorProto.DOUBLE, policy.observation_size)]
    obs: Any = _Value(graph, "obs")
    if len(tasks) > 1:
        inputs.append(_port("task", TensorProto.INT64))
        task_ids = _Value(graph, "task")
    else:
        task_ids = graph.add("Expand", [policy.task_id(task)], graph.add("Shape", obs, end=1))
    one_hot = graph.add("Gather", np.eye(len(policy.tasks), dtype=np.float32), task_ids)
    if isinstance(policy, CameraPolicy):
        inputs.append(_port("image", TensorProto.UINT8, 3, *IMAGE_SIZE))
        obs, policy = _estimate(graph, policy, obs, one_hot), policy.actor
    actions = _actions(graph, policy, obs, one_hot)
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


def _estimate(graph: _Graph, policy: CameraPolicy, hands: _Value, one_hot: _Value) -> Any:
    image, single = (
        graph.add("Cast", _Value(graph, "image"), to=TensorProto.FLOAT),
        TensorProto.FLOAT,
    )
    pixels = estimator.patches(policy.from_evaluator(image), *policy.camera.window[2:])
    guesses = estimator.guess(
        np, policy.weights, pixels, graph.add("Cast", hands, to=single), one_hot
    )
    return estimator.as_observations(hands, graph.add("Cast", guesses, to=TensorProto.DOUBLE))


def _actions(graph: _Graph, policy: NetworkPolicy, obs: Any, one_hot: _Value) -> Any:
    encoder = policy.encoder
    mean, std = encoder.mean.astype(np.float64), encoder.std.astype(np.float64)
    features = (FEATURES[encoder.features](obs) - mean) / std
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
