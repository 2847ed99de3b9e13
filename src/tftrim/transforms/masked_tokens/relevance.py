"""Which values matter only at the tokens that are read, and which tokens those are."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial, reduce

from tftrim.ir import Effect, Node, Value
from tftrim.rewrite.operands import RESHAPING_OPS, is_float
from tftrim.semantics import axes_of
from tftrim.transforms.masked_tokens.readers import MaskedSoftmax, Reads, selective_reads
from tftrim.transforms.masked_tokens.regular import RegularGraph, Request
from tftrim.transforms.masked_tokens.spots import Tokens, tokens_upstream
from tftrim.views.linear import PRODUCTS
from tftrim.views.magnitudes import Magnitudes

_BLIND_OPS = ("Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike")
_UNDERFLOW = 128
"""A weight is exactly 0 once its logit is 104 below the largest."""


class Relevance:
    """Follows the outputs upstream. A token that is not read may hold any other token's values instead."""

    def __init__(self, graph: RegularGraph) -> None:
        self._graph = graph
        self.idle: dict[Node, set[Tokens]] = {}
        """For each node, the ways to find tokens in its results such that those that are not read do not matter."""
        self._readers: list[Reads] = []
        self._spared: dict[tuple[Node, int], dict[Tokens, Reads | None]] = {}
        found = (MaskedSoftmax.of(graph, node) for node in graph.order if node.op == "Softmax")
        self._attentions = {each.softmax: each for each in found if each and each.varies_by_key}
        self._blind: set[Node] = set()
        """The nodes that need no more than the sizes of their inputs."""
        for node in reversed(graph.order):
            if node.op in _BLIND_OPS or (node.op in RESHAPING_OPS and not node.is_pinned and not self._reads_of(node)):
                self._blind.add(node)
            elif node.outputs and node.effect is Effect.NONE and not graph.cheap.issuperset(node.outputs):
                self.idle[node] = self._idle_in(node)
                self._spare_inputs(node)

    def _reads_of(self, node: Node) -> list[tuple[Node, int]]:
        return [(user, port) for value in node.outputs for user, port in value.uses if user not in self._blind]

    def _idle_in(self, node: Node) -> set[Tokens]:
        uses = self._reads_of(node)
        is_alike = all(value.shape.rank == node.output.shape.rank for value in node.outputs if value.uses)
        if not uses or not is_alike or node.is_pinned:
            return set()
        spared = [self._spared.get(use, {}) for use in uses]
        idle = [tokens for tokens in spared[0] if all(tokens in each for each in spared)]
        self._readers += [reads for each in spared for tokens in idle if (reads := each[tokens])]
        return set(idle)

    def _spare_inputs(self, node: Node) -> None:
        axes = axes_of(node) if self.idle[node] else None
        for port in range(len(node.inputs)):
            spared: dict[Tokens, Reads | None] = {**selective_reads(self._graph, node, port)}
            for tokens in self.idle[node] if axes else ():
                spared |= dict.fromkeys(tokens_upstream(node, axes, tokens, port) if axes else ())
            self._spared[node, port] = spared | dict.fromkeys(self._unattended(node, port))

    def _unattended(self, node: Node, port: int) -> Iterator[Tokens]:
        """The keys of a masked Softmax, and the values that its weights are multiplied with."""
        if node in self._attentions:
            yield self._attentions[node].tokens(self._graph, -1)
        is_product = node.op in PRODUCTS and len(node.inputs) == 2
        attention = self._attention_giving(node.inputs[1 - port]) if is_product else None
        if attention is None or (axes := axes_of(node)) is None:
            return
        own, weights = axes.inputs[port] or (), axes.inputs[1 - port] or ()
        if weights[-1] is None and own.count(None) == weights.count(None) == own.count(weights[0]) == 1:
            batch, position = attention.tokens(self._graph, -1)
            found = Tokens(batch._replace(axis=own.index(weights[0])), position._replace(axis=own.index(None)))
            sizes, wanted = node.inputs[port].shape, attention.softmax.output.shape
            if (sizes[found.batch.axis], sizes[found.position.axis]) == (wanted[0], wanted[-1]):
                yield found

    def _attention_giving(self, weights: Value) -> MaskedSoftmax | None:
        """Some mask the weights once more."""
        factors = weights.node.inputs if weights.produced_by("Mul") else [weights]
        found = (self._attentions.get(each.node) for each in factors if each.shape == weights.shape)
        return next(filter(None, found), None)

    def _stay_finite(self, magnitudes: Magnitudes) -> bool:
        """Whether no op makes an infinity or a NaN of a token that is not read. A weight of 0 would not hide it."""
        maskings = {node for each in self._attentions.values() for node in each.maskings}
        values = (value for node, idle in self.idle.items() if idle and node not in maskings for value in node.outputs)
        return all(magnitudes.largest(value) < math.inf for value in values if is_float(value))

    def tokens_read(self, request: Request, magnitudes: Magnitudes) -> Value | None:
        """Stages `[batch or 1, length]` booleans. None if a mask may fail to hide what a token holds."""
        scores = [each.magnitude(magnitudes) for each in self._attentions.values()]
        if not all(size < 1e30 for size in scores) or not self._stay_finite(magnitudes):
            return None
        gap, either = 2 * max(scores, default=0) + _UNDERFLOW, partial(request.op, "LogicalOr")
        wanted, relations = [reads(request) for reads in self._readers], dict[Value, None]()
        for softmax, attention in self._attentions.items():
            attended = attention.attended(self._graph, request, gap)
            if attention.varies_by_query and attention.tokens(self._graph, -2) in self.idle.get(softmax, ()):
                relations[attended] = None
            else:
                wanted.append(request.op("Any", attended, 1))
        if not wanted:
            return None

        def with_attended(tokens: Value) -> Value:
            queries = request.op("ExpandDims", tokens, 2)
            keys = (request.op("Any", request.op("LogicalAnd", each, queries), 1) for each in relations)
            return reduce(either, keys, tokens)

        read = with_attended(reduce(either, dict.fromkeys(wanted)))
        if not relations:
            return read
        # A sequence in which those tokens attend to yet others is computed whole.
        others = request.op("LogicalAnd", with_attended(read), request.op("LogicalNot", read))
        return either(read, request.op("Any", others, 1, keep_dims=True))
