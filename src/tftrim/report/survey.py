"""One signature of a model, inferred through all of its calls: what the reports are drawn from."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from tftrim.analysis import Inference
from tftrim.analysis.ranks import demanded_ranks
from tftrim.analysis.size_names import symbols_of
from tftrim.analysis.trace import Trace
from tftrim.core.dims import Dim, Expr, Shape
from tftrim.core.tensors import Bounds
from tftrim.ir import Module, Node, Signature, Table, Value
from tftrim.ir.lookup import canonical_name, find_value
from tftrim.ir.resources import Resource
from tftrim.validate.structure import needed_nodes


class TensorType(NamedTuple):
    """What is true of a tensor on every run. `dtype` is None where an unknown op hides it."""

    dtype: str | None
    shape: Shape
    op: str
    """The op that gives the tensor."""
    range: Bounds | None = None
    """What no element passes, for computed integers and booleans of which more is known than their type."""

    @property
    def shape_text(self) -> str:
        return "unknown rank" if self.shape.rank is None else str(self.shape)

    def as_json(self) -> dict[str, Any]:
        dims = self.shape.dims
        shape = None if dims is None else [str(dim) if isinstance(dim, Expr) else dim for dim in dims]
        known = {"range": list(self.range)} if self.range else {}
        return {"dtype": self.dtype, "shape": shape, "op": self.op} | known


class Survey:
    """Binds the module to this signature alone."""

    def __init__(
        self,
        module: Module,
        signature: Signature,
        declared: Mapping[Value, Shape],
        tables: Mapping[Resource, Table] | None = None,
    ) -> None:
        module.bind({"": signature})
        self.module = module
        self._signature, self._tables = signature, tables
        self.needed: Collection[Node] = needed_nodes(module)
        inference = Inference(module, declared=declared, keep_traces=True, tables=tables)
        sweep = inference.run()
        if ranked := demanded_ranks(inference.unranked):
            inference = Inference(module, declared={**declared, **ranked}, keep_traces=True, tables=tables)
            sweep = inference.run()
        self._inference = inference
        self.sizes = inference.sizes
        self.conflicts = sweep.conflicts
        self.top = sweep.trace()
        self._resolved: dict[Shape, Shape] = {}
        nodes = module.graph.by_name()
        self.inputs = {key: find_value(nodes, name) for key, name in signature.inputs.items()}
        results = dict(zip(module.graph.result_names, module.graph.results))
        self.outputs = {key: results[canonical_name(name)] for key, name in signature.outputs.items()}
        self.open_sizes: dict[Expr, tuple[str, int]] = {}
        """For each symbol of the inputs, the first input and axis that have it."""
        for key, value in self.inputs.items():
            for axis, dim in enumerate(inference.inputs[value].dims or ()):
                for size in symbols_of(dim):
                    self.open_sizes.setdefault(size, (key, axis))

    def assuming(self, stand_ins: Mapping[Expr, Dim]) -> Survey:
        """The same signature, with other sizes in the place of some that the inputs leave open."""
        shapes = self._inference.inputs
        declared = {value: shape.substitute(stand_ins) for value, shape in shapes.items() if shape.rank is not None}
        return Survey(self.module, self._signature, declared, self._tables)

    def nodes(self, trace: Trace) -> list[Node]:
        """Those that can run, in execution order."""
        return [n for n in trace.order if n not in trace.dead and (trace is not self.top or n in self.needed)]

    def traces(self) -> dict[Trace, Node | None]:
        """The top level and each distinct call, callers first, with the node that first makes the call."""
        found: dict[Trace, Node | None] = {}
        pending: list[tuple[Trace, Node | None]] = [(self.top, None)]
        while pending:
            trace, caller = pending.pop()
            if trace not in found:
                found[trace] = caller
                calls = [(callee, n) for n in self.nodes(trace) for callee in trace.calls.get(n, {}).values() if callee]
                pending += reversed(calls)
        return found

    def type_of(self, value: Value, trace: Trace | None = None) -> TensorType:
        shape = self._input_shape(value) if value.is_fed else self.shape_of(value, trace or self.top)
        fact = (trace or self.top).facts.get(value, value.fact)
        return TensorType(value.dtype.name if value.dtype else None, shape, value.node.op, fact.bounds)

    def shape_of(self, value: Value, trace: Trace) -> Shape:
        fact = trace.facts.get(value, value.fact)
        if fact.shape not in self._resolved:
            self._resolved[fact.shape] = shape = self.sizes.resolve(fact._replace(content=None, handle=None)).shape
            for dim in shape.dims or ():
                for size in symbols_of(dim):
                    self._inference.names.name_other(size)
        return self._resolved[fact.shape]

    def is_given(self, dim: Dim | None) -> bool:
        """Whether the inputs' sizes tell it."""
        return isinstance(dim, int) or (dim is not None and self.open_sizes.keys() >= dim.symbols)

    def _input_shape(self, value: Value) -> Shape:
        """Each open size stays a plain symbol, even where the model demands a certain value of it."""
        shape, resolved = self._inference.inputs[value], self.shape_of(value, self.top)
        if shape.rank != resolved.rank or shape.dims is None:
            return shape
        return Shape([after if after in self.open_sizes else before for before, after in zip(shape, resolved)])
