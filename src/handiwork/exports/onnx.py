"""An ONNX graph from observations to actions, with the features and their normaliser inside."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, cast

import numpy as np
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from handiwork.errors import InputError
from handiwork.policy.trained import TrainedPolicy
from handiwork.wire import IMAGE_SIZE

_OPSET, _IR_VERSION = 17, 8  # ONNX 1.12's, which old runtimes read too
_FAR = 2**31  # the end of any axis
_UFUNCS: dict[Any, str] = {np.add: "Add", np.subtract: "Sub", np.multiply: "Mul", np.divide: "Div"}
_UFUNCS |= {np.matmul: "MatMul", np.tanh: "Tanh", np.minimum: "Min", np.maximum: "Max"}
_UFUNCS |= {np.exp: "Exp", np.floor: "Floor"}


class Traceable(Protocol):
    """A kind of policy that can be exported."""

    def trace_actions(self, obs: Any, one_hots: Any, images: Any) -> Any:
        """Actions, by NumPy calls on stand-ins for a batch. ``images`` are V2's frames, or None."""


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self.inputs: list[ValueInfoProto] = []

    def input(self, name: str, element: int, *size: int) -> "_Value":
        self.inputs.append(helper.make_tensor_value_info(name, element, ["n", *size]))
        return _Value(self, name)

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

    def astype(self, dtype: Any) -> "_Value":
        return self.graph.add("Cast", self, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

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


def write(policy: TrainedPolicy, task: str | None, out: Path) -> None:
    """The graph takes ``obs``, ``image`` for a camera, and ``task`` unless there is one only."""
    if "trace_actions" not in vars(type(policy)):  # a subclass may act unlike its base
        raise InputError(
            f"a policy of the kind {policy.kind} cannot be exported as ONNX; mlp and camera can"
        )
    graph, tasks = _Graph(), policy.tasks if task is None else (task,)
    obs = graph.input("obs", TensorProto.DOUBLE, policy.observation_size)
    if len(tasks) > 1:
        task_ids = graph.input("task", TensorProto.INT64)
    else:
        task_ids = graph.add("Expand", [policy.task_id(task)], graph.add("Shape", obs, end=1))
    one_hots = graph.add("Gather", np.eye(len(policy.tasks), dtype=np.float32), task_ids)
    images = graph.input("image", TensorProto.UINT8, 3, *IMAGE_SIZE) if policy.frames else None
    actions = cast(Traceable, policy).trace_actions(obs, one_hots, images)
    graph.nodes.append(helper.make_node("Identity", [actions.name], ["action"]))
    output = helper.make_tensor_value_info("action", TensorProto.FLOAT, ["n", policy.action_size])
    model = helper.make_model(
        helper.make_graph(graph.nodes, "policy", graph.inputs, [output], graph.constants),
        producer_name="handiwork",
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
    )
    learned: dict[str, Any] = {"taught": policy.taught, "hides_goal": policy.hides_goal}
    learned |= {"arm": policy.arm._asdict()} if policy.arm else {}
    helper.set_model_props(model, {"tasks": json.dumps(tasks), "learned": json.dumps(learned)})
    out.write_bytes(model.SerializeToString())
