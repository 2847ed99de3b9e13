"""A regular request: its inputs agree on the batch size and the length, and neither is 0.

Otherwise they may be broadcast against each other, and no shape tells which element belongs to which token. So the
graph is studied for regular requests, and the rewritten one asks each request whether it is one.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from tftrim.analysis import Inference
from tftrim.analysis.input_sizes import placeholder_shape
from tftrim.core.dims import Dim, Shape, exact_quotient, maximum, symbol
from tftrim.core.tensors import dtypes
from tftrim.ir import Effect, Node, Value
from tftrim.ir.traversal import ancestors
from tftrim.rewrite import Patch, Scope
from tftrim.rewrite.operands import is_float
from tftrim.semantics import axes_of
from tftrim.transforms.masked_tokens.loops import may_run_early, open_turn
from tftrim.views.linear import PRODUCTS
from tftrim.views.magnitudes import Span

_MAY_FAIL_ON_VALUES = ("Gather", "GatherV2", "Div", "FloorDiv", "TruncateDiv", "Mod", "FloorMod", "TruncateMod", "Pow")
_MAKERS = ("Range", "Fill", "MatrixBandPart")
_MAX_RANK = 3
_FEATURES, _MASK = Span(-100, 100), Span(0, 1)


def is_token_input(value: Value) -> bool:
    """Lengths, ids, masks or features."""
    return 1 <= (value.shape.rank or 0) <= _MAX_RANK and (is_float(value) or value.bounds is not None)


class RegularGraph:
    """A copy of the graph, with the facts that hold for regular requests.

    Each node's `origin` is the real one. Those that show a loop's turn have none.
    """

    def __init__(self, scope: Scope, inputs: Sequence[Value]) -> None:
        module, graph = scope.job.module, scope.graph.copy()
        twins = {node.origin: node for node in graph.nodes}
        for node in scope.graph.nodes:
            twins[node].effect = node.effect
        self.inputs = {twins[value.node].outputs[value.port]: value for value in inputs}
        numbers = [value for value in self.inputs if value.dtype is not dtypes.bool_]
        self.limits = {value: _FEATURES if is_float(value) else _MASK for value in numbers}
        """What a regular request keeps to, if the input's numbers reach the layers. Ids only pick rows."""
        shapes = [shape for value in inputs for shape in (value.shape, placeholder_shape(module, value))]
        self.batch, self.length = _agreed_size(shapes, 0), _agreed_size(shapes, 1)
        declared = {twins[value.node].outputs[value.port]: shape for value, shape in scope.job.declared.items()}
        for twin, value in self.inputs.items():
            rest = [size if isinstance(size, int) else None for size in value.shape[2:]]
            declared[twin] = Shape([self.batch, self.length, *rest][: value.shape.rank])
        sweep = Inference(module, for_rewriting=True, declared=declared).run(graph)
        turns = {} if sweep.conflicts else {node: open_turn(scope, sweep, node) for node in sweep.order}
        self.order = [each for node, turn in turns.items() for each in (*turn, node)]
        self.cheap: set[Value] = set()
        """The values, such as masks, that follow from the inputs and their sizes by a few ops that cannot fail."""
        for node in self.order:
            is_cheap = _is_cheap(node) and self.cheap.issuperset(node.inputs) and (node in turns or may_run_early(node))
            self.cheap.update(value for value in node.outputs if (is_cheap and not value.is_fed) or self.is_leaf(value))

    def is_leaf(self, value: Value) -> bool:
        if value in self.inputs or value.tensor is not None:
            return True
        is_sizes = value.dtype in (dtypes.int32, dtypes.int64) and value.shape.rank in (0, 1)
        return is_sizes and bool(value.elements) and None not in map(self.factors, value.elements or ())

    def factors(self, size: Dim | None) -> tuple[int, list[int]] | None:
        """A number, and the axes of a request whose sizes multiply it to give this size."""
        for axes, part in (([], 1), ([0], self.batch), ([1], self.length), ([0, 1], self.batch * self.length)):
            if size is not None and isinstance(factor := exact_quotient(size, part), int):
                return factor, axes
        return None


def _agreed_size(shapes: Sequence[Shape], axis: int) -> Dim:
    fixed = [size for shape in shapes if (shape.rank or 0) > axis and isinstance(size := shape[axis], int)]
    is_fixed = fixed and min(fixed) == max(fixed) > 0
    return fixed[0] if is_fixed else maximum(symbol(("regular batch", "regular length")[axis]), 1)


def _is_cheap(node: Node) -> bool:
    if node.effect is not Effect.NONE or node.op in (*PRODUCTS, *_MAY_FAIL_ON_VALUES) or "Conv" in node.op:
        return False
    return (node.op in _MAKERS or axes_of(node) is not None) and all(each.shape.is_defined for each in node.outputs)


class Request:
    """Stages what is known of a request before any layer has run.

    Cheap values are computed anew, on inputs that are first made regular, so that no other request fails on them.
    """

    def __init__(self, patch: Patch, graph: RegularGraph) -> None:
        self._patch, self._graph = patch, graph
        self._staged: dict[object, Node] = {}
        self._copies: dict[Value, Value] = {}
        self.has_read_an_input = False
        self._fixed = [size if isinstance(size, int) else 0 for size in (graph.batch, graph.length)]
        self._own = {value: self._leading_sizes(value) for value in graph.inputs.values()}
        self._given = self.op("Pack", *self._own.values())
        open_sizes = self.op("Mul", self.op("Max", self._given, 0), [int(not size) for size in self._fixed])
        self._sizes = self.op("Maximum", open_sizes, [size or 1 for size in self._fixed])

    def op(self, op: str, *inputs: Any, **attrs: Any) -> Value:
        return self._node(op, inputs, attrs).output

    def _node(self, op: str, inputs: Sequence[Any], attrs: dict[str, Any]) -> Node:
        """Equal ops are staged once, so all layers share one mask."""
        key = op, *(each if isinstance(each, Value) else repr(each) for each in inputs), repr(attrs)
        if key not in self._staged:
            self._staged[key] = self._patch.node(op, *inputs, **attrs)
        return self._staged[key]

    def _leading_sizes(self, value: Value) -> Value:
        if value.shape.rank != 1:
            return self.op("Slice", self.op("Shape", value), [0], [2])
        tokens = next(each for each in self._graph.inputs.values() if each.shape.rank != 1)
        return self.op("ConcatV2", self.op("Shape", value), self.op("Slice", self.op("Shape", tokens), [1], [1]), 0)

    def is_regular(self, limits: Mapping[Value, Span]) -> Value:
        """Its numbers must be within the limits too: a mask hides neither NaN nor a score that outweighs it."""
        verdict = self.op("All", self.op("Equal", self._given, self._sizes), [0, 1])
        for twin, (low, high) in limits.items():
            value = self.op("Cast", self._graph.inputs[twin], DstT=dtypes.float32)
            is_modest = self.op("Equal", self.op("Minimum", self.op("Maximum", value, low), high), value)
            verdict = self.op("LogicalAnd", verdict, self.op("All", is_modest, list(range(twin.shape.rank or 0))))
        return verdict

    def size(self, size: Dim | None) -> Value:
        factors = self._graph.factors(size)
        assert factors is not None
        result = self.op("Identity", factors[0], T=dtypes.int32)
        for axis in factors[1]:
            own = self.op("StridedSlice", self._sizes, [axis], [axis + 1], [1], shrink_axis_mask=1)
            result = self.op("Mul", own, result)
        return result

    def sizes(self, sizes: Sequence[Dim | None] | Shape) -> Value:
        return self.op("Pack", *map(self.size, sizes))

    def copy(self, cheap: Value) -> Value:
        def sources(node: Node) -> list[Node]:
            return [each.node for each in node.inputs if each not in self._copies and not self._graph.is_leaf(each)]

        if cheap not in self._copies and self._graph.is_leaf(cheap):
            self._copies[cheap] = self._leaf(cheap)
        elif cheap not in self._copies:
            needed = ancestors([cheap.node], sources)
            for node in filter(needed.__contains__, self._graph.order):
                self._copies.update(zip(node.outputs, self.like(node, *map(self.copy, node.inputs)).outputs))
        return self._copies[cheap]

    def like(self, model: Node, *inputs: Value) -> Node:
        return self._node(model.op, inputs, {k: v for k, v in model.attrs.items() if not k.startswith("_")})

    def _leaf(self, value: Value) -> Value:
        if value in self._graph.inputs:
            self.has_read_an_input = True
            return self._made_regular(self._graph.inputs[value])
        if (tensor := value.tensor) is not None:
            key = (tensor.dtype, tensor.shape, repr(tensor.uniform)) if tensor.uniform is not None else value
            if key not in self._staged:
                self._staged[key] = self._patch.const(tensor).node
            return self._staged[key].output
        sizes = self.sizes(value.elements or ()) if value.shape.rank else self.size((value.elements or ())[0])
        return self.op("Cast", sizes, DstT=value.dtype)

    def _made_regular(self, value: Value) -> Value:
        """Cut or padded to the agreed sizes, which changes nothing in a regular request."""
        rank = value.shape.rank or 0
        missing = self.op("Maximum", self.op("Sub", self._sizes, self._own[value]), 0)
        ends = self.op("Slice", self.op("ConcatV2", missing, [0], 0), [0], [rank])
        padded = self.op("Pad", value, self.op("Mul", self.op("Reshape", ends, [rank, 1]), [0, 1]))
        if not any(self._fixed):
            return padded
        return self.op(
            "Slice", padded, [0] * rank, self.op("Slice", self.op("ConcatV2", self._sizes, [-1], 0), [0], [rank])
        )
