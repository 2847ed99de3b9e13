"""Gather the rows of the tokens that are read, run the dense layers on those alone, and spread the results out."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from tftrim.core.dims import Dim
from tftrim.core.tensors import dtypes
from tftrim.ir import Node, Value
from tftrim.rewrite import Math, Patch, Scope, Stage, graph_pass
from tftrim.rewrite.driver import commit_patch
from tftrim.rewrite.operands import is_float, may_move
from tftrim.rewrite.region import Region
from tftrim.rewrite.step import step_of
from tftrim.semantics import axes_of
from tftrim.targets import Container, Runtime, Target
from tftrim.transforms.masked_tokens.regular import RegularGraph, Request, is_token_input
from tftrim.transforms.masked_tokens.relevance import Relevance
from tftrim.transforms.masked_tokens.spots import Spot, Tokens
from tftrim.transforms.rounds import optimize_graph
from tftrim.views.magnitudes import Magnitudes

_WEIGHTS_PER_COPIED_ELEMENT = 64
_LEAST_PRODUCTS = 48_000_000
"""Finding the rows takes about 50 small ops, which must vanish beside the work on a request without padding."""
_SHORT_LENGTH = 8
_MAX_TOWERS = 4


def _has_cheap_dynamic_sizes(target: Target) -> bool:
    is_on_cpu = target.runtime in (Runtime.ANY, Runtime.CPU, Runtime.ONEDNN)
    return is_on_cpu and target.container is not Container.TFJS


@graph_pass(Stage.LOWER, math=Math.SAFE, ops=("Softmax",), when=_has_cheap_dynamic_sizes, choice=True)
def skip_masked_tokens(scope: Scope) -> None:
    """Run the dense layers of a transformer on only those tokens of a padded batch that reach an output."""
    if scope.graph.is_body or not any(map(_weights, scope.graph.nodes)):
        return
    step = step_of(skip_masked_tokens)
    assert step is not None
    for inputs in _towers(scope.sweep.order)[:_MAX_TOWERS]:
        if (patch := _packed(scope, inputs)) and commit_patch(patch, step._replace(rounds=True)):
            optimize_graph(scope.job, scope.graph)  # the masks were copied op for op
            scope = Scope(scope.job, scope.graph)
            scope.analyze()


def _towers(order: Sequence[Node]) -> list[list[Value]]:
    """The inputs that meet in an attention layer."""
    sources: dict[Node, frozenset[Value]] = {}
    places: dict[Value, int] = {}
    towers: dict[frozenset[Value], None] = {}
    for node in order:
        fed = [value for value in node.outputs if value.is_fed and is_token_input(value)]
        places.update((value, len(places)) for value in fed)
        parts = {sources.get(value.node, frozenset()) for value in node.inputs}
        sources[node] = parts.pop() if len(parts) == 1 and not fed else frozenset(fed).union(*parts)
        if node.op == "Softmax" and (node.output.shape.rank or 0) > 2:
            towers[sources[node]] = None
    return [sorted(each, key=places.__getitem__) for each in towers if any(value.shape.rank != 1 for value in each)]


def _packed(scope: Scope, inputs: Sequence[Value]) -> Patch | None:
    graph = RegularGraph(scope, inputs)
    relevance = Relevance(graph)
    rows = Tokens(Spot(0, graph.batch), Spot(0, graph.length, graph.batch))
    idle = {
        node.origin: node
        for node in graph.order
        if node.origin and rows in relevance.idle.get(node, ()) and node.output.shape[0] == graph.batch * graph.length
    }
    regions = list(_regions({node: twin for node, twin in idle.items() if may_move(node, Patch(scope, node))}))
    least_rows = _least(graph.batch, 1) * _least(graph.length, _SHORT_LENGTH)
    if least_rows * sum(_weights(node) for region in regions for node in region.ports) < max(_LEAST_PRODUCTS, 1):
        return None
    magnitudes = Magnitudes(graph.limits)
    if not magnitudes.are_finite(
        idle[node].output for region in regions for node in region.ports if is_float(node.output)
    ):
        return None
    patch = Patch(scope, next(filter(_weights, regions[0].ports)))
    request = Request(patch, graph)
    is_read = relevance.tokens_read(request, magnitudes)
    if is_read is None or not request.has_read_an_input:
        return None
    is_regular = request.is_regular(magnitudes.used_limits)
    regular, indices = _regular_indices(request, graph, is_read, is_regular), dict[Dim | None, _Indices]()
    for entry in sorted((value for region in regions for value in region.inputs), key=lambda value: value.node.order):
        if entry.shape[0] not in indices:
            indices[entry.shape[0]] = regular.extended(request, entry)
    for region in regions:
        _pack(patch, region, indices[region.inputs[0].shape[0]])
    return patch


def _least(size: Dim | None, if_open: int) -> int:
    return size if isinstance(size, int) else if_open


def _weights(node: Node) -> int:
    weights = node.inputs[1].tensor if node.op == "MatMul" else None
    return 0 if weights is None else weights.size


def _regions(idle: dict[Node, Node]) -> Iterator[Region]:
    """Those that multiply far more than they would copy."""
    seen: set[Node] = set()
    for seed in filter(_weights, idle):
        if seed not in seen:
            region = Region.grown([seed], lambda node: _row_ports(node) if node in idle else None, by_siblings=True)
            seen.update(region.ports)
            ends = [*region.inputs, *(value for value in region.values if region.readers(value))]
            copied = sum(_least(value.shape[1:].size, _LEAST_PRODUCTS) for value in ends)
            if ends and sum(map(_weights, region.ports)) >= _WEIGHTS_PER_COPIED_ELEMENT * copied:
                yield region


def _row_ports(node: Node) -> list[int] | None:
    """The inputs that have the rows, if the op would work on any number of them, whatever the request."""
    axes = axes_of(node)
    if axes is None or axes.spells_sizes or not axes.keeps_apart(0) or (rows := node.output.shape[0]) is None:
        return None
    sources = [(port, axis) for port, axis in axes.sources(0) if node.inputs[port].shape[axis] != 1]
    is_plain = all(not axis and node.inputs[port].shape[0] == rows for port, axis in sources)
    is_alike = all(value.shape.rank and value.shape[0] == rows for value in node.outputs)
    return [port for port, _ in sources] if is_plain and is_alike else None


class _Indices(NamedTuple):
    total: Value
    """How many rows there are before packing."""
    packing: Value
    spreading: Value
    """A row that is left out gets the one before it, so that it stays finite."""

    def extended(self, request: Request, matrix: Value) -> _Indices:
        """With the further rows of the matrix, which are none in a regular request and else all."""
        count = request.op("StridedSlice", request.op("Shape", matrix), [0], [1], [1], shrink_axis_mask=1)
        rest = request.op("Range", self.total, count, 1)
        return _Indices(count, *(request.op("ConcatV2", each, rest, 0) for each in (self.packing, self.spreading)))


def _regular_indices(request: Request, graph: RegularGraph, is_read: Value, is_regular: Value) -> _Indices:
    """Empty if the request is not regular."""
    op, integers = request.op, partial(request.op, "Cast", DstT=dtypes.int32)
    count = op("Mul", request.size(graph.batch * graph.length), integers(is_regular))
    is_unread = op("Fill", request.sizes([graph.batch, 1]), op("LogicalNot", op("Any", is_read, [0, 1])))
    is_kept = op("Slice", op("Reshape", op("LogicalOr", is_read, is_unread), [-1]), [0], op("Pack", count))
    places = op("Maximum", op("Sub", op("Cumsum", integers(is_kept), 0), 1), 0)
    return _Indices(count, integers(op("Reshape", op("Where", is_kept), [-1])), places)


def _pack(patch: Patch, region: Region, indices: _Indices) -> None:
    packed = region.copy(
        lambda value: patch.op("GatherV2", value, indices.packing, 0),
        lambda node, inputs: patch.like(node, *inputs).node,
    )
    for value in region.values:
        if region.readers(value):
            patch.replace(value, patch.op("GatherV2", packed[value], indices.spreading, 0))
