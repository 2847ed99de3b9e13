"""Find out what loading puts into each variable and table, by tracing the restore op or by matching names."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from google.protobuf.message import DecodeError

from tftrim.core import proto
from tftrim.core.dims import Shape
from tftrim.core.errors import InputError
from tftrim.core.tensors import dtypes
from tftrim.formats.saved_model.layout import VARIABLE_COLLECTION
from tftrim.formats.saved_model.weights import Weights
from tftrim.ir import Module, Node, Value, ancestors, topological_order
from tftrim.ir.graph import clone
from tftrim.ir.lookup import find_node, find_value, split_name
from tftrim.ir.node import PARAMETER
from tftrim.ir.resources import VARIABLE_OPS, Resource, assignment, is_handle, resource_of, restored_value

_RESTORE_OPS = ("RestoreV2", "RestoreSlice", "Restore")
_MAX_CALL_DEPTH = 32
_MAX_STEPS = 5_000_000
"""Calls can double at every level."""


def trace_restore(module: Module, saver: proto.SaverDef, weights: Weights) -> dict[Resource, Node]:
    """For each resource, the last node that the restore op runs on it; see `Module.restorers`."""
    graph, nodes = module.graph, module.graph.by_name()
    try:
        root = find_node(nodes, split_name(saver.restore_op_name)[0])
        prefix = find_value(nodes, saver.filename_tensor_name)
    except InputError as error:
        raise InputError(f"the model's saver cannot restore its variables: {error}") from None
    trace, needed = _Trace(module, weights), ancestors([root])
    fed = {value: trace.asset for node in needed for value in node.outputs if value.is_fed}
    trace.copy([node for node in topological_order(graph) if node in needed], fed | {prefix: trace.prefix}, 0)
    for restorer in trace.restorers.values():
        if restorer.attr("validate_shape"):
            _check_shape(restorer, weights)
    return trace.restorers


class _Trace:
    """Copies the restore op's nodes out of their functions, with a Const for each tensor read from the checkpoint."""

    def __init__(self, module: Module, weights: Weights) -> None:
        self.module = module
        self.weights = weights
        self.restorers: dict[Resource, Node] = {}
        self.prefix, self.asset = (
            module.graph.make(name, "Placeholder", dtype=dtypes.string).output for name in ("prefix", "asset")
        )
        self._steps = 0

    def copy(self, nodes: Iterable[Node], copies: dict[Value, Value], depth: int) -> None:
        for node in nodes:
            self._steps += 1
            if node.op != PARAMETER:
                inputs = [copies.get(value, self.asset) for value in node.inputs]
                for value, copied in zip(node.outputs, self._outputs(node, inputs, depth)):
                    copies.setdefault(value, copied)

    def _outputs(self, node: Node, inputs: list[Value], depth: int) -> list[Value]:
        if node.op in ("Identity", "IdentityN"):
            return inputs
        if node.op in _RESTORE_OPS and (tensors := self._read(node, inputs)):
            return tensors
        callee = self.module.library.callee(node)
        body = self.module.library.body(callee) if callee else None
        if body is not None and depth < _MAX_CALL_DEPTH and self._steps < _MAX_STEPS:
            copies = {parameter.output: value for parameter, value in zip(body.parameters, inputs)}
            self.copy(topological_order(body), copies, depth + 1)
            return [copies.get(value, self.asset) for value in body.results]
        step = clone(node, node.name)
        step.inputs = inputs
        touched = [resource for value in inputs if is_handle(value) and (resource := resource_of(value.node))]
        step.controls = tuple(dict.fromkeys(self.restorers[each] for each in touched if each in self.restorers))
        self.restorers.update(dict.fromkeys(touched, step))
        return step.outputs

    def _read(self, node: Node, inputs: list[Value]) -> list[Value] | None:
        if not node.operator.is_understood or len(inputs) < 2 or inputs[0] is not self.prefix:
            return None
        keys = _strings(inputs[1])
        slices = _strings(inputs[2]) if len(inputs) > 2 else [""]
        if not len(keys) == len(slices) == len(node.outputs):
            return None
        graph, types = self.module.graph, [value.dtype for value in node.outputs if value.dtype]
        return [self.weights.load(graph, *request) for request in zip(keys, slices, types)]


def _strings(value: Value) -> list[str]:
    tensor = value.node.tensor
    if tensor is None or tensor.dtype is not dtypes.string or not tensor.is_readable:
        return []
    return [item.decode(errors="replace") for item in tensor.array().flat]


def match_names(module: Module, weights: Weights) -> dict[Resource, Node]:
    """The restorers of a default Saver, which stores each variable under the name of its node."""
    graph, listed = module.graph, _saved_parts(module)
    restorers: dict[Resource, Node] = {}
    for node in graph.nodes:
        resource = resource_of(node) if node.op in VARIABLE_OPS and node.operator.is_understood else None
        if resource is not None and (node.name in listed or not listed):
            key, shape_and_slice = listed.get(node.name) or (node.name, "")
            restorer = assignment(
                graph, clone(node, node.name), weights.load(graph, key, shape_and_slice, node.attr("dtype"))
            )
            _check_shape(restorer, weights)
            if resource not in restorers or restored_value(restorers[resource]) is None:
                restorers[resource] = restorer
    return restorers


def listed_variables(meta_graph: proto.MetaGraphDef | None, key: str) -> list[proto.VariableDef]:
    collection = meta_graph and meta_graph.collection_def.get(key)
    try:
        return [proto.VariableDef.FromString(each) for each in collection.bytes_list.value] if collection else []
    except DecodeError:
        raise InputError("the model's list of variables is damaged; export it again") from None


def _saved_parts(module: Module) -> Mapping[str, tuple[str, str]]:
    """The checkpoint key and slice of each variable that a MetaGraph lists, by the name of its node."""
    listed = {}
    for variable in listed_variables(module.meta_graph, VARIABLE_COLLECTION):
        name, part = split_name(variable.variable_name)[0], variable.save_slice_info_def
        extents = ":".join(f"{start},{length}" for start, length in zip(part.var_offset, part.var_shape))
        listed[name] = (part.full_name, " ".join([*map(str, part.full_shape), extents])) if extents else (name, "")
    return listed


def _check_shape(restorer: Node, weights: Weights) -> None:
    tensor = restored_value(restorer)
    declared = restorer.inputs[0].node.attr("shape")
    # Early releases wrote a scalar shape for an unknown one.
    if tensor and isinstance(declared, Shape) and declared.rank and declared.conflicts_with(Shape(tensor.shape)):
        source = restorer.inputs[1].node
        weights.reject(
            source,
            f"{source.name} has shape {list(tensor.shape)} in the checkpoint, but {declared} in the graph; "
            "check that they belong together",
        )
