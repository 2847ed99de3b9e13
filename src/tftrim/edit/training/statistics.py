"""Let batch norms use their moving statistics."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from tftrim.core.tensors import dtypes
from tftrim.edit.training.updates import BATCH_NORM_OPS, Average, read_variable, source_of
from tftrim.ir import Graph, Node, Value, ancestors
from tftrim.ir.node import ENTER_OPS
from tftrim.ir.resources import VARIABLE_OPS
from tftrim.rewrite.operands import ADD_OPS, DIV_OPS, RESHAPING_OPS

_MOMENT_OPS = (*ADD_OPS, *DIV_OPS, "Sub", "Mul", "DivNoNan", "Maximum", "Minimum", "ClipByValue", "Square", "Select")
_COPYING_OPS = ("Identity", "StopGradient", "Cast", *RESHAPING_OPS)
_BATCH_MOMENT = re.compile(r"(?i)(batch_?norm|(^|[/_])bn)[^/]*/(.*/)?moments")
_STORED_NAMES = ("moving_mean", "moving_variance")


def use_moving_statistics(graph: Graph, averages: Sequence[Average]) -> int:
    """Gives the number of statistics that are no longer taken from the batch."""
    of_norms: dict[tuple[Node, int], Average] = {}
    count, nodes = 0, graph.by_name()
    for average in averages:
        if "/biased" in source_of(average.handle).name:  # only a step towards the true average
            continue
        parts = _parts_of(average.statistic)
        if found := next((v for v in parts if v.node.op in BATCH_NORM_OPS and v.port in (1, 2)), None):
            of_norms[found.node, found.port] = average
        elif any(value.node.op in ("Mean", "Sum") for value in parts):
            _replace_statistic(graph, average)
            count += 1
    for norm in [node for node in graph.nodes if is_training_norm(node)]:
        moving = [of_norms.get((norm, port)) for port in (1, 2)]
        values = [read_variable(graph, each.update) for each in moving if each]
        if len(values) == 2 or len(values := _stored_statistics(graph, norm, nodes)) == 2:
            graph.set_inputs(norm, [*norm.inputs[:3], *values])
            graph.set_attrs(norm, norm.attrs.without("exponential_avg_factor").updated(is_training=False))
            count += 2
    return count


def is_training_norm(node: Node) -> bool:
    """Keras 2 spells a layer norm as a batch norm in training, on rows that were reshaped to channels."""
    if node.op not in BATCH_NORM_OPS or not node.operator.is_understood or not node.attr("is_training"):
        return False
    is_reshaped = node.attr("data_format") == "NCHW" and source_of(node.inputs[0]).node.op == "Reshape"
    scale = source_of(node.inputs[1]).node
    return not (is_reshaped and (scale.op == "Fill" or (scale.tensor is not None and scale.tensor.uniform == 1)))


def batch_statistics(nodes: Iterable[Node]) -> Iterator[Node]:
    """Those that still normalize by the batch, as far as their op or their name shows."""
    for node in nodes:
        axes = node.inputs[1].node.tensor if node.op == "Mean" and len(node.inputs) == 2 else None
        if is_training_norm(node) or (axes and 0 in (axes.ints or ()) and _BATCH_MOMENT.search(node.name)):
            yield node


def _parts_of(statistic: Value) -> Collection[Value]:
    """What it is computed from by simple arithmetic, back to the reductions."""
    ops = (*_COPYING_OPS, *_MOMENT_OPS)
    steps = ancestors([statistic.node], lambda node: [value.node for value in node.inputs if node.op in ops])
    return [statistic, *(value for node in steps if node.op in ops for value in node.inputs)]


def _replace_statistic(graph: Graph, average: Average) -> None:
    """The batch norm may take it in another type or shape than the average does."""
    value, moving = average.statistic, read_variable(graph, average.update)
    while True:
        graph.replace_uses(value, moving)
        if (step := value.produced_by(*_COPYING_OPS)) is None:
            return
        value, name = step.inputs[0], f"{step.name}/moving"
        if step.op == "Cast":
            moving = graph.add(graph.make(name, "Cast", [moving], DstT=value.dtype)).output
        elif step.op in RESHAPING_OPS:
            uses = list(value.uses)
            if uses == [(step, 0)]:
                return
            shape = graph.add(graph.make(f"{name}/shape", "Shape", [value])).output
            moving = graph.add(graph.make(name, "Reshape", [moving, shape])).output
            for user, index in uses:
                graph.set_input(user, index, moving)
            return


def _stored_statistics(graph: Graph, norm: Node, nodes: Mapping[str, Node]) -> list[Value]:
    """Without its updates, a batch norm shows them as inputs that it ignores, or they lie beside it."""
    given = [source_of(value).node for value in norm.inputs[3:]]
    if all(node.op != "Const" or (node.tensor is not None and node.tensor.size) for node in given):
        return norm.inputs[3:]
    scopes = (source_of(value).node.name.rpartition("/")[0] for value in (*norm.inputs[1:3], norm.output))
    found = ([nodes.get(f"{scope}/{name}") for name in _STORED_NAMES] for scope in scopes)
    stored = next((each for each in found if all(n and n.op in (*VARIABLE_OPS, "Const") for n in each)), [])
    is_in_loop = any(node.op in ENTER_OPS for node in ancestors(value.node for value in norm.inputs[1:3]))
    return [_read(graph, node) for node in stored if node and not is_in_loop]


def _read(graph: Graph, variable: Node) -> Value:
    op = "ReadVariableOp" if variable.output.dtype is dtypes.resource else "Identity"
    attrs = {"dtype" if op == "ReadVariableOp" else "T": variable.attr("dtype")}
    return graph.add(graph.make(f"{variable.name}/moving", op, [variable.output], **attrs)).output
