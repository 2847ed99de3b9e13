"""Follow the rows of a batch through a model, and prove that no node mixes them."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple, NoReturn

from tftrim.core.dims import Dim, Shape, equal
from tftrim.core.errors import ModelError, Problem
from tftrim.edit.opening import Opened
from tftrim.ir import Graph, Node, Value, ancestors
from tftrim.ir.node import CONTROL_FLOW_OPS, MERGE_OPS, SINK, SWITCH_OPS
from tftrim.semantics import axes_of

_PASSING = {
    **dict.fromkeys(("CheckNumerics", "CheckNumericsV2", "EnsureShape", "PlaceholderWithDefault", "Print"), 0),
    **dict.fromkeys(("Identity", "Snapshot", "StopGradient"), 0),
    **dict.fromkeys(("LookupTableFindV2", "LookupTableFind", "ResourceGather"), 1),
    **dict.fromkeys(("TensorListGetItem", "TensorArrayReadV3"), 0),
}
"""The port whose axes are the first ones of the output. A list has the axes of its elements."""
_LEADING = {
    **dict.fromkeys(("Conv2DBackpropInput", "Conv3DBackpropInputV2", "DepthwiseConv2dNativeBackpropInput"), (2, 1)),
    **dict.fromkeys(("Dilation2D", "ExtractImagePatches", "MaxPoolV2", "MatrixBandPart", "AdjustContrastv2"), (0, 2)),
    **dict.fromkeys(("RFFT", "IRFFT", "FFT", "IFFT", "RGBToHSV", "HSVToRGB", "Dequantize"), (0, 1)),
    "GatherNd": (1, 1),
}
"""Ops that work on each position of a port's first axis alone, if this many axes follow it."""
SIZE_OPS = ("Shape", "ShapeN", "Size")
_BLIND_OPS = (*SIZE_OPS, "Rank", "Assert", "TensorListLength", "TensorArraySizeV3", "TensorArrayCloseV3")
ARRAY_WRITES = {"TensorArrayWriteV3": 0, "TensorArrayScatterV3": 1}
"""With the number of axes that their value has before those of an element."""
LIST_WRITES = {"TensorListSetItem": 2, "TensorListPushBack": 1}
"""With the port of the element."""
_CHECK_OPS = ("All", "Any", "Min", "Max", "StringFormat")


class Rows(NamedTuple):
    """The axis along which a tensor holds the `batch` rows of the input `source`, as `[outer, batch, inner]` merged."""

    axis: int
    outer: Dim
    inner: Dim
    batch: int
    source: Value

    @property
    def is_plain(self) -> bool:
        return self.outer == self.inner == 1

    def shifted(self, by: int) -> Rows:
        return self._replace(axis=self.axis + by)


class MixedRowsError(ModelError):
    def __init__(self, node: Node, reason: str) -> None:
        message = f"{node.op} {reason}"
        super().__init__(
            f"the batch size cannot change, starting with {node.name}: {message}",
            [Problem("error", node.name, message, "fixed-batch")],
        )


def follow_rows(opened: Opened, sources: Iterable[Rows]) -> dict[Value, Rows]:
    """The rows of each value that depends on them. Needs facts."""
    found = {rows.source: rows for rows in sources}
    pending = deque(found)
    graphs = {node: graph for graph, node in opened.nodes()}
    while pending:
        value = pending.popleft()
        for node, port in value.uses:
            if node.op in _CHECK_OPS and node not in _computing_results(graphs[node]):
                continue
            for reached, rows in _flow(opened, node, port, found[value]):
                if reached not in found:
                    found[reached] = rows
                    pending.append(reached)
                elif found[reached]._replace(source=rows.source) != rows:
                    raise MixedRowsError(opened.sites[node].node if node.op == SINK else node, _MIXES)
    _computing_results.cache_clear()
    return found


_MIXES = "mixes the rows of the batch"


@cache
def _computing_results(graph: Graph) -> dict[Node, None]:
    """The others only check or print, so they may look at all rows at once."""
    return ancestors([graph.sink], lambda node: (value.node for value in node.inputs))


def _flow(opened: Opened, node: Node, port: int, rows: Rows) -> Iterator[tuple[Value, Rows]]:
    """The values into which this input's rows run."""
    op = node.op
    if site := opened.sites.get(node):
        index = port - site.first_argument if node is site.node else port
        if index < 0 or (site.is_loop and node is site.bodies[1].sink):
            raise MixedRowsError(site.node, "takes one decision for the whole batch")
        if node is site.node or site.is_loop:
            yield from ((body.parameters[index].output, rows) for body in site.bodies)
        if node is not site.node or site.is_loop:
            yield site.node.outputs[index], rows
    elif op == "IdentityN":
        yield node.outputs[port], rows
    elif op in CONTROL_FLOW_OPS and not (op in SWITCH_OPS and port):
        yield from ((value, rows) for value in node.outputs[: 1 if op in MERGE_OPS else None])
    elif op in ARRAY_WRITES:
        if port:
            yield array_of(node), _of_elements(node, rows, ARRAY_WRITES[op]) if port == 2 else _refuse(node)
    elif op != SINK and op not in _BLIND_OPS:
        result = _through(node, port, rows)
        yield from ((value, result) for value in node.outputs if value.uses)


def _through(node: Node, port: int, rows: Rows) -> Rows:
    op, shape = node.op, node.inputs[port].shape
    if port == _PASSING.get(op) or (op in LIST_WRITES and port in (0, LIST_WRITES[op])):
        return rows
    if op in ("TensorListStack", "TensorListGather", "TensorArrayGatherV3") and port == 0:
        return rows.shifted(1)
    if op == "TensorListFromTensor" and port == 0:
        return _of_elements(node, rows, 1)
    if op in _LEADING and port == _LEADING[op][0] and rows.axis == 0 and (shape.rank or 0) > _LEADING[op][1]:
        return rows
    if port == 0 and normalizes_rows_apart(node, rows):
        return rows
    if op == "Reshape" and port == 0:
        return _reshaped(node, rows)
    if op.startswith(("SpaceToBatch", "BatchToSpace")) and port == rows.axis == 0 and node.output.shape.rank:
        # The positions within a block go before the rows.
        outer = _quotient(node.output.shape[0], rows.batch * rows.inner)
        return _refuse(node) if outer is None else rows._replace(outer=outer)
    axes = axes_of(node)
    if axes is None:
        raise MixedRowsError(node, "is not known to keep the rows of the batch apart")
    axis = run[rows.axis] if (run := axes.inputs[port]) else None
    if axis is None or not axes.keeps_apart(axis) or not equal(shape[rows.axis], node.output.shape[axis]):
        _refuse(node)
    return rows._replace(axis=axis)


def normalizes_rows_apart(node: Node, rows: Rows) -> bool:
    """The layer norm of Keras 2 is a batch norm in training, whose channels are the rows."""
    if not node.op.startswith("FusedBatchNorm") or "Grad" in node.op or not node.attr("is_training"):
        return False
    is_plain = node.attr("exponential_avg_factor") == 1 and not any(value.uses for value in node.outputs[1:])
    return is_plain and rows.axis == node.attr("data_format").index("C")


def _refuse(node: Node) -> NoReturn:
    raise MixedRowsError(node, _MIXES)


def _of_elements(node: Node, rows: Rows, leading_axes: int) -> Rows:
    if rows.axis < leading_axes:
        raise MixedRowsError(node, "hands the rows to a loop one by one, whose number of turns is fixed")
    return rows.shifted(-leading_axes)


def _reshaped(node: Node, rows: Rows) -> Rows:
    """The rows lie along an axis of the output that no other axis straddles. A batch of 1 may leave a choice."""
    x, output = node.inputs[0].shape, node.output.shape
    if x.dims is None or output.dims is None:
        raise MixedRowsError(node, "gives a shape that is not known, so the rows of the batch are lost")
    before, after = (Shape([*x[: rows.axis], rows.outer]).size, Shape([rows.inner, *x[rows.axis + 1 :]]).size)
    places = [
        rows._replace(axis=axis, outer=outer, inner=inner)
        for axis in range(len(output.dims))
        if (outer := _quotient(before, output[:axis].size)) is not None
        and (inner := _quotient(after, output[axis + 1 :].size)) is not None
    ]

    def fitness(place: Rows) -> tuple[bool, bool]:
        return any(normalizes_rows_apart(user, place) for user in node.output.consumers), place.is_plain

    return max(places, key=fitness) if places else _refuse(node)


def _quotient(whole: Dim | None, part: Dim | None) -> Dim | None:
    """None unless it is sure to be exact."""
    if whole is None or part is None or part == 0:
        return None
    quotient = 1 if equal(whole, part) else whole // part
    return quotient if equal(quotient * part, whole) else None


def array_of(node: Node) -> Value:
    """The handle that made the TensorArray on which a node works."""
    handle = node.inputs[0]
    while passer := handle.produced_by("Enter", "Identity", "Switch"):
        handle = passer.inputs[0]
    if handle.node.op != "TensorArrayV3":
        raise MixedRowsError(node, "writes the rows of the batch to an array whose origin is not known")
    return handle
