"""Put each op that takes its channels first between two Transposes, and let it take them last."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tftrim.analysis import Inference
from tftrim.core.errors import InputError
from tftrim.core.ops import Attrs
from tftrim.core.ops.binding import args_by_port
from tftrim.core.tensors import as_tensor
from tftrim.ir import Graph, Module, Node, Value
from tftrim.ir.node import ENTER_OPS
from tftrim.semantics.normalization import FUSED_BATCH_NORMS
from tftrim.semantics.windows import VECTORIZED_LAYOUT, is_channels_first

_LAST = {"NCHW": "NHWC", "NCDHW": "NDHWC", "CHANNELS_FIRST": "CHANNELS_LAST"}
_IMAGES = {"input", "value", "x", "out_backprop", "y_backprop", "grad", "orig_input", "orig_output"}
_SIZES = {"input_sizes", "orig_input_shape", "ksize", "strides"}
"""The names of the arguments that are images, and of those with a number for each axis."""
_BY_AXIS = ("strides", "ksize", "dilations", "explicit_paddings")


def to_last(rank: int) -> list[int]:
    return [0, *range(2, rank), 1]


def to_first(rank: int) -> list[int]:
    return [0, rank - 1, *range(1, rank - 1)]


class Transposer:
    """Edits one graph directly, so it also serves where no rule may, as among the ops of a TensorFlow 1 loop."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._has_frames = any(node.op in ENTER_OPS for node in graph.nodes)

    def feed(self, node: Node, port: int, order: Sequence[int], op: str = "Transpose") -> None:
        """The node gets this input transposed, or gathered."""
        self._graph.set_input(node, port, self._applied(op, node.inputs[port], order))

    def follow(self, value: Value, order: Sequence[int], uses: Sequence[tuple[Node, int]]) -> Node:
        """These uses get the value transposed, and with that what they had."""
        moved = self._applied("Transpose", value, order)
        moved.fact = value.fact
        for user, port in uses:
            self._graph.set_input(user, port, moved)
        return moved.node

    def _applied(self, op: str, value: Value, order: Sequence[int]) -> Value:
        graph, name = self._graph, f"{value.node.name}/{op}"
        made = [graph.add(graph.make_const(f"{name}/order", as_tensor(list(order))))]
        if self._has_frames:  # only an edge puts a constant inside a loop
            made.append(graph.add(graph.make(f"{name}/anchor", "Identity", [value])))
            graph.add_controls(made[0], made[1:])
        made.append(graph.add(graph.make(name, op, [value, made[0].output], value.node.device)))
        for node in made:
            node.is_new = True
        return made[-1].output


def wrap_ops(module: Module) -> list[Node]:
    """Gives the ops that were changed. Raises InputError for one that cannot be."""
    Inference(module).run()
    wrapped = []
    for graph in (module.graph, *module.library.reachable(module.graph.nodes).values()):
        transposer = Transposer(graph)
        for node in list(_channels_first(graph)):
            _wrap(graph, transposer, node)
            wrapped.append(node)
    return wrapped


def _channels_first(graph: Graph) -> Iterator[Node]:
    for node in graph.nodes:
        layout = node.attr("data_format")
        if layout == VECTORIZED_LAYOUT:
            raise _refusal(node, f"it splits them over two axes, as {layout}")
        if isinstance(layout, str) and is_channels_first(layout) and not _is_layer_norm(node):
            yield node


def _is_layer_norm(node: Node) -> bool:
    """Keras 2 makes each row a channel of one image. Every CPU runs that, and it is no layer of a network in NCHW."""
    if node.op not in FUSED_BATCH_NORMS or not node.attr("is_training") or not node.inputs[0].produced_by("Reshape"):
        return False
    return node.inputs[0].shape.rank == 4 and node.inputs[0].shape[0] == node.inputs[0].shape[3] == 1


def _wrap(graph: Graph, transposer: Transposer, node: Node) -> None:
    definition = node.operator.definition
    if definition is None or not node.operator.is_understood:
        raise _refusal(node, "tftrim does not know this op or one of its attrs")
    if node.is_pinned:
        raise _refusal(node, "something outside the graph refers to it")
    names = [arg.name for arg in args_by_port(definition, len(node.inputs))]
    images = [port for port, name in enumerate(names) if name in _IMAGES]
    rank = _rank(node, [node.inputs[port] for port in images])
    changes: dict[str, Any] = {"data_format": _LAST[node.attr("data_format")]}
    for name in _BY_AXIS:
        if numbers := node.attrs.get(name):
            changes[name] = tuple(np.reshape(numbers, (rank, -1))[to_last(rank)].reshape(-1).tolist())
    graph.set_attrs(node, Attrs({**node.attrs.without("_output_shapes"), **changes}))
    if rank < 3:
        return
    for port, name in enumerate(names):
        if port in images:
            transposer.feed(node, port, to_last(rank))
        elif name in _SIZES and node.inputs[port].shape.size != rank - 2:  # some give the height and width alone
            transposer.feed(node, port, to_last(rank), "Gather")
    if "BackpropFilter" not in node.op and node.op != "BiasAddGrad" and not node.output.is_fed:
        after = transposer.follow(node.output, to_first(rank), list(node.output.uses))
        after.name, after.is_new, node.is_new = node.name, node.is_new or len(node.outputs) > 1, True


def _rank(node: Node, images: list[Value]) -> int:
    known = {value.shape.rank for value in images if value.shape.rank is not None}
    if not node.op.startswith("BiasAdd"):
        known.add(len(node.attr("strides") or node.attr("data_format")))
    if len(known) != 1:
        raise _refusal(node, "it has several batch axes" if known else "its rank is not known; --shape gives it")
    return known.pop()


def _refusal(node: Node, reason: str) -> InputError:
    return InputError(f"cannot put the channels of the {node.op} node {node.name} last, since {reason}")
