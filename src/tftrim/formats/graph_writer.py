"""From the IR to GraphDef and FunctionDef messages."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

from tftrim.core import proto
from tftrim.core.tensors import LARGE_BYTES, Tensor, encode_tensor
from tftrim.formats.wire import Splices
from tftrim.ir import Function, Graph, Library, Module, Node, Value, topological_order
from tftrim.ir.naming import settle_names
from tftrim.ir.node import PARAMETER


def write_graph_def(module: Module, graph_def: proto.GraphDef, splices: Splices | None = None) -> None:
    """Fill `graph_def`, with the nodes in execution order. With `splices`, large tensors stay out of the message."""
    graph_def.CopyFrom(module.header)
    _write_nodes(module.graph, graph_def.node, _tensor_name, splices)
    _write_library(module.library, graph_def, splices)


def _write_library(library: Library, graph_def: proto.GraphDef, splices: Splices | None) -> None:
    for function in library:
        message = graph_def.library.function.add()
        if function.is_polymorphic:
            message.CopyFrom(function.source)
        else:
            write_function(function, message, splices)
    for name, gradient in library.gradients.items():
        graph_def.library.gradient.add(function_name=name, gradient_func=gradient)
    for gradient, op in library.registered_gradients.items():
        graph_def.library.registered_gradients.add(gradient_func=gradient, registered_op_type=op)


def write_function(function: Function, message: proto.FunctionDef, splices: Splices | None = None) -> None:
    body, source, signature = function.body, function.source, message.signature
    _write_nodes(body, message.node_def, _body_reference, splices)
    signature.CopyFrom(source.signature)
    signature.name = function.name
    _write_args([(node.name, node.output) for node in body.parameters], signature.input_arg)
    _write_args(list(zip(body.result_names, body.results)), signature.output_arg)
    message.ret.update({name: _body_reference(value) for name, value in zip(body.result_names, body.results)})
    signature.control_output[:] = [node.name for node in body.sink.controls]
    message.control_ret.update({name: name for name in signature.control_output})
    for index, node in enumerate(body.parameters):
        if node.attrs:
            node.attrs.encode(message.arg_attr[index].attr)
    for name, value in source.attr.items():
        message.attr[name].CopyFrom(value)
    if signature.input_arg[:] == source.signature.input_arg[:]:
        message.resource_arg_unique_id.update(source.resource_arg_unique_id)
    elif "_input_shapes" in message.attr:
        del message.attr["_input_shapes"]


def _write_args(values: list[tuple[str, Value]], args: Any) -> None:
    """An arg that kept its name and type also keeps the rest of its definition, such as handle data."""
    declared = {arg.name: copy.deepcopy(arg) for arg in args}
    del args[:]
    for name, value in values:
        number = value.dtype and value.dtype.base.number
        if name in declared and number in (None, declared[name].type):
            args.append(declared[name])
        else:
            args.add(name=name, type=number)


def _write_nodes(graph: Graph, node_defs: Any, spell: Callable[[Value], str], splices: Splices | None) -> None:
    settle_names(graph)
    for node in topological_order(graph):
        if node.op == PARAMETER:
            continue
        node_def = node_defs.add(name=node.name, op=node.op, input=input_names(node, spell), device=node.device)
        node_def.MergeFromString(node.attrs.encoded + node.extra)
        if node.tensor is not None:
            token = splices.token(node.tensor) if splices and _is_streamed(node.tensor) else None
            encode_tensor(node.tensor, node_def.attr["value"].tensor, token)


def _is_streamed(tensor: Tensor) -> bool:
    is_large = tensor.size * tensor.dtype.itemsize >= LARGE_BYTES
    return is_large and tensor.is_readable and tensor.stored_bytes == tensor.nbytes


def _tensor_name(value: Value) -> str:
    return value.name if value.port else value.node.name


def input_names(node: Node, spell: Callable[[Value], str] = _tensor_name) -> list[str]:
    return [*map(spell, node.inputs), *[f"^{control.name}" for control in node.controls]]


def _body_reference(value: Value) -> str:
    node = value.node
    if node.port_names is not None:
        return f"{node.name}:{node.port_names[value.port]}"
    for arg, ports in node.operator.output_ranges.items():
        if value.port in ports:
            return f"{node.name}:{arg}:{value.port - ports.start}"
    return node.name
