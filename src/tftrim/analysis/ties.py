"""The values in which a change of the last bit can show as a whole step.

A mean of whole ratings often equals a threshold exactly, and a blurred flat patch is exactly a whole number. Such a tie
survives moves, arithmetic and monotonic functions, so it is followed upstream through everything but a trained layer,
whose results lie on a threshold only by chance.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import numpy as np

from tftrim.core.tensors import Tensor, dtypes
from tftrim.ir import Effect, Graph, Library, Node, Value
from tftrim.ir.node import CALLER_OPS, SINK
from tftrim.ir.resources import VARIABLE_OPS, is_handle

_STEPS_IN_FLOATS = frozenset(
    {"Floor", "Ceil", "Round", "Rint", "Sign", "FloorDiv", "FloorMod", "Mod", "TruncateDiv", "TruncateMod"}
)
_STEP_PREFIXES = ("FakeQuant", "QuantizeAndDequantize")
_BLIND_OPS = frozenset(
    {"Shape", "ShapeN", "Size", "Rank", "IsNan", "IsInf", "IsFinite", "Assert", "PrintV2", SINK, *VARIABLE_OPS}
    | {"TensorListLength", "TensorListElementShape", "TensorArraySizeV3", "VariableShape", "Merge", "RefMerge"}
    | {"ArgMax", "ArgMin", "TopK", "TopKV2", "InTopK", "InTopKV2", "MaxPoolWithArgmax", "Multinomial"}
    | {"SparseFillEmptyRows", "SparseReorder", "SparseSlice", "ParseExample", "ParseExampleV2", "LookupTableFindV2"}
    | {"CTCGreedyDecoder", "CTCBeamSearchDecoder", "ParseSingleExample", "IdentityN"}
)
"""Their whole results do not depend on the last bits of a float, or only where two computed floats nearly agree."""
_LAYER_OPS = frozenset(
    {"MatMul", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3", "Einsum", "Conv2D", "Conv3D", "Conv2DBackpropInput"}
)
_MIN_TRAINED_MAGNITUDES = 64
"""Filters that people design, from a blur to a cosine transform, repeat fewer numbers than this."""
_SAMPLED_WEIGHTS = 4096


class Ties:
    """With `results_are_tied`, the caller of this body may see a tie in them.

    `given` holds the parameters that are constants. With it, no other fact is trusted: they may be another caller's.
    """

    def __init__(
        self, graph: Graph, library: Library, *, results_are_tied: bool, given: Mapping[Value, Tensor] | None = None
    ) -> None:
        self._values: set[Value] = set()
        self._given = given
        self._library = library
        self._steps_in: dict[Graph, bool] = {}
        self.notice(graph.nodes)
        self.spread(graph.results if results_are_tied else ())
        if any(_touches_state(value.node) for value in self._values):
            writes = [node for node in graph.nodes if node.effect is Effect.WRITE and _touches_state(node)]
            self.spread(value for node in writes for value in node.inputs)

    def __contains__(self, value: Value) -> bool:
        return value in self._values

    def __bool__(self) -> bool:
        return bool(self._values)

    def notice(self, nodes: Iterable[Node]) -> None:
        """Mark what these nodes may see a tie in."""
        self.spread(value for node in nodes if self._sees_ties(node) for value in self._seen_by(node))

    def close_over_turns(self, body: Graph) -> None:
        """In a loop's body, mark what leads to a tie in a later turn."""
        updates = dict(zip((node.output for node in body.parameters), body.results))
        while tied := [each for each in updates if each in self]:
            self.spread([updates.pop(each) for each in tied])

    def spread(self, values: Iterable[Value]) -> None:
        """Mark these values, and those from which they may get a tie."""
        pending = list(values)
        while pending:
            value = pending.pop()
            if value not in self._values and _may_round(value):
                self._values.add(value)
                if not self._is_trained_layer(value.node):
                    pending += value.node.inputs

    def _sees_ties(self, node: Node) -> bool:
        """What tftrim does not understand is taken to."""
        if node.op in _BLIND_OPS or node.op.startswith("NonMaxSuppression") or not any(map(_may_round, node.inputs)):
            return False
        if node.op in CALLER_OPS or node.op in self._library.functions:
            return any(self._has_steps(body) for body in self._library.reachable([node]).values())
        if node.op in _STEPS_IN_FLOATS or node.op.startswith(_STEP_PREFIXES) or not node.operator.is_understood:
            return True
        return any(
            value.uses and value.dtype is not dtypes.resource and not _may_round(value) for value in node.outputs
        )

    def _seen_by(self, node: Node) -> list[Value]:
        """The inputs in which it may see ties. An outermost loop is looked into, since it takes a whole model's."""
        is_open = node.effect is Effect.NONE and self._given is None
        if not is_open or (bodies := self._library.loop_bodies(node)) is None:
            return node.inputs
        body, test = bodies
        variables = list(zip(node.inputs, (each.output for each in body.parameters), body.results))
        given = {inner: outer.tensor for outer, inner, update in variables if update is inner and outer.tensor}
        in_body = Ties(body, self._library, results_are_tied=False, given=given)
        in_test = Ties(test, self._library, results_are_tied=True, given={})
        in_body.spread(own.output for own, seen in zip(body.parameters, test.parameters) if seen.output in in_test)
        in_body.close_over_turns(body)
        return [outer for outer, inner, _ in variables if inner in in_body]

    def _is_trained_layer(self, node: Node) -> bool:
        given = self._given
        weights = (each.tensor if given is None else given.get(each, each.node.tensor) for each in node.inputs)
        return node.op in _LAYER_OPS and any(each is not None and _is_trained(each) for each in weights)

    def _has_steps(self, body: Graph) -> bool:
        if body not in self._steps_in:
            plain = (node for node in body.nodes if not self._library.references(node))
            self._steps_in[body] = any(map(self._sees_ties, plain))
        return self._steps_in[body]


def _may_round(value: Value) -> bool:
    """A variant may be a list of floats."""
    dtype = value.dtype and value.dtype.base
    return dtype is None or dtype.is_float or dtype.is_complex or dtype is dtypes.variant


def _touches_state(node: Node) -> bool:
    """What goes into a TensorArray is found through its flow instead."""
    return any(map(is_handle, node.inputs)) and not node.op.startswith("TensorArray")


def _is_trained(weights: Tensor) -> bool:
    if not weights.dtype.is_float or weights.size < _MIN_TRAINED_MAGNITUDES or not weights.is_readable:
        return False
    flat = weights.array().reshape(-1)
    sample = np.abs(flat[:: max(1, flat.size // _SAMPLED_WEIGHTS) | 1].astype(np.float64))
    fractions = sample[sample != np.floor(sample)]  # whole weights keep whole numbers whole
    return len(np.unique(fractions)) >= _MIN_TRAINED_MAGNITUDES
