"""Change the types in which a model computes, and those of its inputs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tftrim.core.errors import InputError, listed
from tftrim.core.ops import Attrs
from tftrim.core.ops.binding import args_by_port
from tftrim.core.tensors import ComputedTensor, DType, Tensor, as_tensor, dtypes
from tftrim.edit.interface import fed_values, tensor_infos
from tftrim.edit.opening import Opened
from tftrim.ir import Graph, Node, Value
from tftrim.ir.lookup import canonical_name
from tftrim.ir.naming import settle_names
from tftrim.ir.node import INPUT_OPS, PARAMETER
from tftrim.ir.resources import is_handle
from tftrim.semantics import SEMANTICS, moved_inputs
from tftrim.semantics.elementwise import COMPARISON_OPS
from tftrim.targets.kernels import has_kernel

_HALVES = (dtypes.float16, dtypes.bfloat16)
_BYTE_OPS = ("Bitcast", "DecodeRaw", "DecodePaddedRaw", "ParseTensor", "SerializeTensor", "Fingerprint", "AsString")
"""Their type decides which bytes they read or write."""
_TYPE_BLIND_OPS = frozenset(
    {
        *("Shape", "ShapeN", "Size", "Rank", "Identity", "Snapshot", "StopGradient", "EnsureShape", *COMPARISON_OPS),
        *("ResizeArea", "ResizeBicubic", "ResizeBilinear", "ResizeNearestNeighbor", "CropAndResize"),
        *("Gather", "GatherV2", "GatherNd", "ResourceGather", "OneHot", "Switch", "Enter", "Merge"),
    }
)
"""With the ops that only move elements, these give the same numbers for the same numbers of any type."""


class _Retyping:
    """Nodes change their types in place. Afterwards `finish` casts each value that no longer suits its consumer."""

    def __init__(self, opened: Opened) -> None:
        self.opened = opened
        self.results = {(graph.sink, i): v.dtype for graph in opened.graphs for i, v in enumerate(graph.results)}
        """The types that the results must have."""

    def retype(self, graph: Graph, node: Node, attrs: Attrs) -> list[Value] | None:
        """Gives the outputs whose types changed; None, with no change, if the op cannot run so."""
        operator = graph.ops.operator(node.op, attrs)
        if not operator.is_understood or (
            has_kernel(node.operator, node.device) and not has_kernel(operator, node.device)
        ):
            return None
        before = [value.dtype for value in node.outputs]
        graph.set_attrs(node, attrs)
        node.extra = b""  # it may state the types once more
        if node.tensor is not None:
            node.tensor = _converted(node.tensor, node.attr("dtype"))
        return [value for value, dtype in zip(node.outputs, before) if value.dtype is not dtype]

    def finish(self) -> list[Node]:
        """Gives the nodes that needed a cast."""
        users: dict[Node, None] = {}
        for graph in self.opened.graphs:
            casts: dict[tuple[Value, DType], Value] = {}
            for node in (*graph, graph.sink):
                for index, value in enumerate(node.inputs):
                    types = dict(enumerate(node.operator.input_types or ()))
                    wanted = self.results.get((node, index), types.get(index))
                    if wanted is None or value.dtype is None or wanted.base is value.dtype.base:
                        continue
                    if (value, wanted) not in casts:
                        cast = graph.add(
                            graph.make(f"{value.node.name}/{wanted.base}", "Cast", [value], DstT=wanted.base)
                        )
                        casts[value, wanted], cast.is_new = cast.output, True
                    graph.set_input(node, index, casts[value, wanted])
                    users[node] = None
        self.opened.declare_types()
        self._describe_ends()
        return list(users)

    def _describe_ends(self) -> None:
        module = self.opened.module
        settle_names(module.graph)
        types = {value.name: value.dtype for value in (*fed_values(module), *module.graph.results)}
        for info in tensor_infos(module):
            if dtype := types.get(canonical_name(info.name)):
                info.dtype = dtype.base.number  # type: ignore[assignment]


def _converted(tensor: Tensor, dtype: DType) -> Tensor:
    if tensor.uniform is not None:
        return as_tensor(np.broadcast_to(np.asarray(tensor.uniform).astype(dtype.numpy), tensor.shape), dtype)
    return ComputedTensor(dtype, tensor.shape, np.asarray, (tensor,), "cast")


def widen_halves(opened: Opened) -> Iterator[str]:
    """Compute in float32 what was computed in 16 bits. Gives notes for the user."""
    retyping, module = _Retyping(opened), opened.module
    ends = {key: name for each in module.served.values() for key, name in (*each.inputs.items(), *each.outputs.items())}
    halves = {value.name for value in (*fed_values(module), *module.graph.results) if value.dtype in _HALVES}
    count, staying = 0, []
    for graph, node in opened.nodes():
        if node.op == PARAMETER:
            node.output.dtype = _widened(node.output.dtype)
        elif any(value.dtype is dtypes.variant for value in node.outputs):
            node.extra = b""
        attrs = Attrs({name: value if name[0] == "_" else _widened(value) for name, value in node.attrs.items()})
        if attrs != node.attrs:
            count += 1
            if not _may_widen(node, opened) or retyping.retype(graph, node, attrs) is None:
                staying.append(f"{node.op} node {node.name}")
    retyping.results = {use: _widened(dtype) for use, dtype in retyping.results.items()}
    retyping.finish()
    if not count:
        yield "--precision float32 has no effect, since nothing is computed in float16 or bfloat16"
    if keys := [key for key, name in ends.items() if canonical_name(name) in halves]:
        yield f"these inputs and outputs are now float32 too: {listed(keys)}"
    if staying:
        yield f"16 bits remain in {listed(staying)}"


def _widened(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_widened, value))
    return dtypes.float32 if isinstance(value, DType) and value in _HALVES else value


def _may_widen(node: Node, opened: Opened) -> bool:
    """State keeps its type, and so does an op whose inside tftrim cannot see."""
    if node in opened.sites or node.op.startswith(("TensorList", "EmptyTensorList", "TensorArray")):
        return True
    has_state = any(is_handle(value) or value.dtype is dtypes.variant for value in node.outputs) or any(
        dtype is not None and (dtype.is_ref or not dtype.has_values) for dtype in node.operator.input_types or ()
    )
    is_known = node.op in SEMANTICS and not opened.module.library.references(node) and "Func" not in node.op
    is_readable = node.tensor is None or node.tensor.is_readable
    return is_known and is_readable and not has_state and node.op not in (*_BYTE_OPS, "XlaCallModule")


def retype_inputs(opened: Opened, types: Mapping[Value, DType]) -> Iterator[str]:
    """The answers stay the same for the numbers that both types hold. Gives notes for the user."""
    retyping, graph = _Retyping(opened), opened.module.graph
    graphs = {node: graph for graph, node in opened.nodes()}
    pending = []
    for value, dtype in types.items():
        node, old = value.node, value.dtype
        assert old is not None
        if dtype is old:
            yield f"--dtype has no effect on {node.name}, which is {dtype} already"
        elif node.op not in INPUT_OPS or retyping.retype(graph, node, node.attrs.updated(dtype=dtype)) is None:
            raise InputError(
                f"cannot change the type of {value.name}; give it a placeholder with --inputs KEY={value.name}"
            )
        elif old is not dtypes.float32:  # every runtime has that, so one cast at the start is best
            pending.append((value, old))
    olds = {old for _, old in pending}
    while pending:
        value, old = pending.pop()
        for user, port in list(value.uses):
            if user in graphs and (types_taken := user.operator.input_types) and types_taken[port] is old:
                pending += [(each, old) for each in _follow(retyping, graphs[user], user, port)]
    users = [
        node
        for node in retyping.finish()
        if node.op != "PlaceholderWithDefault" and olds & {v.dtype for v in node.inputs}
    ]
    if names := [f"{node.op} node {node.name}" if node in graphs else "a result" for node in users]:
        yield f"the input is cast back to {' or '.join(sorted(map(str, olds)))} for {listed(names)}"


def _follow(retyping: _Retyping, graph: Graph, node: Node, port: int) -> list[Value]:
    """Let the node take this input's new type, if that changes no number. Gives the values that then have it too."""
    new, definition = node.inputs[port].dtype, node.operator.definition
    assert new is not None and definition is not None
    if node in retyping.opened.sites:
        return _follow_inside(retyping, graph, node, port)
    args = args_by_port(definition, len(node.inputs))
    attr = args[port].type_attr
    if not attr or not node.operator.is_understood or not _is_blind(node, port):
        return []
    others = {i: value for i, value in enumerate(node.inputs) if args[i].type_attr == attr and value.dtype is not new}
    constants = {index: tensor for index, value in others.items() if (tensor := _exactly(value.node.tensor, new))}
    changed = retyping.retype(graph, node, node.attrs.updated(**{attr: new})) if len(constants) == len(others) else None
    for index, tensor in constants.items() if changed is not None else ():
        constant = graph.add(graph.make_const(f"{others[index].node.name}/{new}", tensor))
        graph.add_controls(constant, others[index].node.controls)
        graph.set_input(node, index, constant.output)
    return changed or []


def _is_blind(node: Node, port: int) -> bool:
    if node.op != "Cast":
        return node.op in _TYPE_BLIND_OPS or node.inputs[port] in moved_inputs(node)
    old, new, result = node.attr("SrcT"), node.inputs[0].dtype, node.attr("DstT")
    return not (new and new.is_float and result.is_integer) or bool(
        np.can_cast(old.numpy, result.numpy)
    )  # else it wraps


def _exactly(tensor: Tensor | None, dtype: DType) -> Tensor | None:
    if tensor is None or not tensor.is_readable:
        return None
    with np.errstate(all="ignore"):
        converted = tensor.array().astype(dtype.numpy)
    return as_tensor(converted, dtype) if converted.tolist() == tensor.array().tolist() else None


def _follow_inside(retyping: _Retyping, graph: Graph, node: Node, port: int) -> list[Value]:
    """A loop takes the new type only for a variable that it hands on unchanged."""
    site, new = retyping.opened.sites[node], node.inputs[port].dtype
    index = port - site.first_argument
    if index < 0:
        return []
    parameters = [body.parameters[index].output for body in site.bodies]
    if site.is_loop:
        result = site.bodies[0].results[index]
        while identity := result.produced_by("Identity"):
            result = identity.inputs[0]
        if result is not parameters[0]:
            return []
        retyping.results[site.bodies[0].sink, index] = new
    attr = "T" if site.is_loop else "Tin"
    listed_types = tuple(new if place == index else each for place, each in enumerate(node.attr(attr)))
    changed = retyping.retype(graph, node, node.attrs.updated(**{attr: listed_types}))
    for parameter in parameters:
        parameter.dtype = new
    return [*parameters, *(changed or ())]
