"""The ops that read only some tokens. Which ones they read is found anew for each request, from their masks."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple, cast

from tftrim.core.dims import Dim, Shape, exact_quotient
from tftrim.core.tensors import dtypes
from tftrim.ir import Node, Value
from tftrim.rewrite.operands import ADD_OPS, is_float
from tftrim.transforms.masked_tokens.loops import may_run_early
from tftrim.transforms.masked_tokens.regular import RegularGraph, Request
from tftrim.transforms.masked_tokens.spots import Spot, Tokens
from tftrim.transforms.regions.picks import Indices
from tftrim.transforms.regions.unread import reading_of
from tftrim.views.magnitudes import Magnitudes

Reads = Callable[[Request], Value]
"""Stages the booleans that tell which tokens are read, as `[batch or 1, length]`."""

_SELECT_OPS = ("Select", "SelectV2")
_MAX_MASKINGS = 12


def selective_reads(graph: RegularGraph, node: Node, port: int) -> dict[Tokens, Reads]:
    """For a slice, a gather, and a product or a Select with a mask."""
    value = node.inputs[port]
    if not is_float(value) or value in graph.cheap or not value.shape.is_defined:
        return {}
    if node.op == "Mul" or (_is_plain_select(node) and port):
        mask = node.inputs[1 - port if node.op == "Mul" else 0]
        fits = mask in graph.cheap and mask.tensor is None and value.shape == node.output.shape
        return _masked(graph, mask, node.op, port) if fits and mask.shape.rank == value.shape.rank else {}
    reading = None if port else reading_of(node)
    picks = reading.picks.items() if reading and value.shape[0] == graph.batch else ()
    return {
        Tokens(Spot(0, graph.batch), Spot(axis, graph.length)): _picked(graph, pick.taken)
        for axis, pick in picks
        if axis and value.shape[axis] == graph.length and _is_at_hand(graph, pick.taken)
    }


def _is_plain_select(node: Node) -> bool:
    return node.op == "SelectV2" or (node.op == "Select" and node.inputs[0].shape == node.output.shape)


def _masked(graph: RegularGraph, mask: Value, op: str, port: int) -> dict[Tokens, Reads]:
    def reads(axis: int, request: Request) -> Value:
        given = request.copy(mask)
        is_read = request.op("NotEqual", given, 0) if op == "Mul" else given
        is_read = request.op("LogicalNot", is_read) if port == 2 else is_read
        others = [each for each in range(1, len([*mask.shape])) if each != axis]
        return (
            request.op("Any", is_read, others)
            if axis
            else request.op("Reshape", request.op("Any", is_read, others), request.sizes([graph.batch, graph.length]))
        )

    batch, length, found = graph.batch, graph.length, dict[Tokens, Reads]()
    for axis, size in enumerate(mask.shape):
        if (size == length and mask.shape[0] == batch) if axis else size == batch * length:
            found[Tokens(Spot(0, batch), Spot(axis, length, 1 if axis else batch))] = partial(reads, axis)
    return found


def _is_at_hand(graph: RegularGraph, taken: int | slice | Indices) -> bool:
    if not isinstance(taken, Indices):
        return isinstance(taken, int) or (taken.step or 1) == 1
    return taken.value in graph.cheap and (not taken.by_row or taken.value.shape[0] == graph.batch)


def _picked(graph: RegularGraph, taken: int | slice | Indices) -> Reads:
    def reads(request: Request) -> Value:
        length = request.size(graph.length)
        positions = request.op("Reshape", request.op("Range", 0, length, 1), [1, -1])
        if isinstance(taken, Indices):
            indices = request.op("Cast", request.copy(taken.value), DstT=dtypes.int32)
            rows = request.op("Reshape", indices, request.sizes([graph.batch if taken.by_row else 1, -1, 1]))
            return request.op("Any", request.op("Equal", rows, positions), 1)
        start, stop = (taken, taken + 1 or None) if isinstance(taken, int) else (taken.start or 0, taken.stop)
        first, end = (
            length if each is None else request.op("AddV2", length, each) if each < 0 else each
            for each in (start, stop)
        )
        return request.op(
            "LogicalAnd", request.op("GreaterEqual", positions, first), request.op("Less", positions, end)
        )

    return reads


class MaskedSoftmax(NamedTuple):
    """Its logits are a multiple of the scores plus a bias, and both the multiple and the bias are cheap.

    Further terms that are not cheap, such as those for relative positions, count as scores.
    """

    softmax: Node
    scores: Value
    maskings: list[Node]
    """From the scores to the logits."""
    terms: dict[Node, Value]
    """The further terms, by the maskings that add them."""

    @classmethod
    def of(cls, graph: RegularGraph, softmax: Node) -> MaskedSoftmax | None:
        shape = softmax.output.shape
        if not softmax.output.produced_by("Softmax") or softmax.output.dtype is not dtypes.float32:
            return None
        if (shape.rank or 0) < 3 or shape[-1] != graph.length or not _is_spellable(graph, softmax.output):
            return None
        scores, maskings = softmax.inputs[0], list[Node]()
        while len(maskings) < _MAX_MASKINGS and (source := _unmasked(graph, scores)):
            scores, maskings = source, [scores.node, *maskings]
        while maskings and (maskings[0].op == "Reshape" or all(v is scores or v.tensor for v in maskings[0].inputs)):
            scores = maskings.pop(0).output
        is_by_batch = isinstance(exact_quotient(cast("Dim", shape[0]), graph.batch), int)
        is_in_turn = softmax.origin is None
        if not maskings or not is_by_batch or (is_in_turn and not all(map(may_run_early, maskings))):
            return None
        sources = [scores, *(node.output for node in maskings)]
        terms = {
            node: value
            for node, source in zip(maskings, sources)
            for value in node.inputs
            if value is not source and value not in graph.cheap
        }
        return cls(softmax, scores, maskings, terms)

    def tokens(self, graph: RegularGraph, axis: int) -> Tokens:
        """The keys are along the axis -1, and the queries along -2."""
        return Tokens(Spot(0, graph.batch), Spot(self.softmax.output.shape.axis(axis), graph.length))

    def magnitude(self, magnitudes: Magnitudes) -> float:
        """A bound on the scores, as they reach the logits."""
        size, value = magnitudes.largest(self.scores), self.scores
        for node in self.maskings:
            if node in self.terms:
                size += magnitudes.largest(self.terms[node])
            elif node.op == "Mul":
                size *= magnitudes.largest(node.inputs[node.inputs[0] is value])
            elif node.op == "RealDiv":
                size /= abs(float(node.inputs[1].uniform or 0))
            value = node.output
        return size

    def attended(self, graph: RegularGraph, request: Request, gap: float) -> Value:
        """`[batch or 1, queries or 1, length]`: false where the bias is more than `gap` below that of another key."""
        bias, value = request.op("Identity", 0.0, T=dtypes.float32), self.scores
        for node in self.maskings:
            if node.op == "Reshape":
                whole = request.op("AddV2", bias, request.op("Fill", request.sizes(value.shape), 0.0, T=dtypes.float32))
                bias = request.op("Reshape", whole, request.sizes(node.output.shape))
            elif node not in self.terms:
                operands = [bias if each is value else request.copy(each) for each in node.inputs]
                bias = request.op("SelectV2" if node.op == "Select" else node.op, *operands)
            value = node.output
        shape = self._bias_shape()
        bias = request.op("Reshape", bias, request.sizes([1 if shape[0] == 1 else graph.batch, -1, *shape[-2:]]))
        bar = request.op("Sub", request.op("Max", bias, 3, keep_dims=True), gap)
        return request.op("LogicalNot", request.op("All", request.op("Less", bias, bar), 1))

    @property
    def varies_by_query(self) -> bool:
        return self._bias_shape()[-2] != 1

    @property
    def varies_by_key(self) -> bool:
        return self._bias_shape()[-1] == self.softmax.output.shape[-1]

    def _bias_shape(self) -> Shape:
        shape, value = Shape.of(1, 1, 1), self.scores
        for node in self.maskings:
            others = [each.shape for each in node.inputs if each not in (value, self.terms.get(node))]
            shape = node.output.shape if node.op == "Reshape" else reduce(Shape.broadcast, others, shape)
            value = node.output
        return shape if shape.rank == value.shape.rank else Shape.of(1) + shape


def _unmasked(graph: RegularGraph, value: Value) -> Value | None:
    """The one operand that is not cheap, if the op is linear in it. Of two in a sum, the one that holds a mask."""
    node = value.produced_by(*ADD_OPS, "Sub", "Mul", "RealDiv", "Reshape", *_SELECT_OPS)
    costly = [each for each in node.inputs if each not in graph.cheap] if node else []
    if node and node.op in ADD_OPS and len(set(costly)) == 2:
        return next((each for each in costly if _adds_mask(graph, each)), None)
    if node is None or len(costly) != 1 or not is_float(costly[0]):
        return None
    if node.op == "Reshape":
        return costly[0] if _is_spellable(graph, value) and _is_spellable(graph, costly[0]) else None
    is_linear = bool(node.inputs[1].uniform) if node.op == "RealDiv" else node.op != "Select" or _is_plain_select(node)
    return costly[0] if is_linear and (node.op in ADD_OPS or costly[0].shape == value.shape) else None


def _adds_mask(graph: RegularGraph, value: Value) -> bool:
    node = value.produced_by(*ADD_OPS)
    return node is not None and any(each in graph.cheap and each.tensor is None for each in node.inputs)


def _is_spellable(graph: RegularGraph, value: Value) -> bool:
    return value.shape.is_defined and all((factors := graph.factors(size)) and factors[0] for size in value.shape)
