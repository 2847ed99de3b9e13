"""The lookup tables that loading fills and nothing changes afterwards."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tftrim.core.tensors import Bounds, Tensor, dtypes
from tftrim.ir import Module, Node, Table, Value, ancestors
from tftrim.ir.module import LOADING
from tftrim.ir.node import SWITCH_OPS
from tftrim.ir.resources import Resource, is_handle, resource_of
from tftrim.semantics.tables import with_v2

_IMPORT_OPS = with_v2("LookupTableImport", "InitializeTable")
_FILL_OPS = (*_IMPORT_OPS, *with_v2("InitializeTableFromTextFile"))
_READ_ONLY_TABLES = with_v2("HashTable")
_MUTABLE_TABLES = with_v2("MutableHashTable")
_WRITE_OPS = frozenset({*_IMPORT_OPS, *with_v2("LookupTableInsert"), "LookupTableRemoveV2"})
_LINE_NUMBER = -1
_MOST_LINES = 1 << 40


class _Step(NamedTuple):
    """A node that loading runs, with its inputs as the top-level graph knows them."""

    node: Node
    inputs: Sequence[Value]

    @property
    def table(self) -> Resource | None:
        """The one that it fills."""
        if self.node.op not in _FILL_OPS or not self.node.operator.is_understood or len(self.inputs) < 2:
            return None
        return None if self.inputs[0].is_opaque else resource_of(self.inputs[0].node)


def frozen_tables(module: Module) -> dict[Resource, Table]:
    """A HashTable can be filled only once. A mutable one counts if only the checkpoint can write to any table."""
    fillers: dict[Resource, list[_Step]] = {}
    for step in _loading_steps(module):
        if resource := step.table:
            fillers.setdefault(resource, []).append(step)
    for resource, last in module.restorers.items():
        if resource.op in _READ_ONLY_TABLES or resource.op in _MUTABLE_TABLES:
            fillers.setdefault(resource, []).extend(_Step(node, node.inputs) for node in (last, *last.controls))
    has_writers = any(resource.op in _MUTABLE_TABLES for resource in fillers) and _may_write_mutable_tables(module)
    return {
        resource: table
        for resource, steps in fillers.items()
        if resource.op in _READ_ONLY_TABLES or (resource.op in _MUTABLE_TABLES and not has_writers)
        if len(steps) == 1 and steps[0].table and (table := _contents(*steps[0]))
    }


def _loading_steps(module: Module) -> Iterator[_Step]:
    """What the init op is sure to run, also in the functions that it calls itself."""
    targets = module.signatures[LOADING].targets if LOADING in module.signatures else ()
    nodes = ancestors(node for node in module.graph.sink.controls if node.name in targets)
    for node in () if any(node.op in SWITCH_OPS for node in nodes) else nodes:
        yield _Step(node, node.inputs)
        callee = module.library.callee(node)
        if body := callee and module.library.body(callee):
            arguments = {parameter.output: value for parameter, value in zip(body.parameters, node.inputs)}
            yield from (_Step(inner, [arguments.get(v, v) for v in inner.inputs]) for inner in ancestors([body.sink]))


def _contents(filler: Node, inputs: Sequence[Value]) -> Table | None:
    if filler.op not in _IMPORT_OPS:  # the file is not read: whoever deploys the model may put another in its place
        lines, offset = filler.attr("vocab_size"), filler.attr("offset") or 0
        numbers = Bounds(offset, offset + (lines if lines > 0 else _MOST_LINES) - 1)
        return Table(None, None, numbers if filler.attr("value_index") == _LINE_NUMBER else None)
    keys, values = _constant(inputs[1]), _constant(inputs[-1])
    return Table(keys, values, values.bounds) if keys and values and len(keys.shape) == 1 else None


def _constant(value: Value) -> Tensor | None:
    tensor = None if value.is_opaque else value.node.tensor
    return tensor if tensor is not None and tensor.is_readable else None


def _may_write_mutable_tables(module: Module) -> bool:
    if module.exported_functions or any(map(is_handle, module.graph.results)):
        return True
    for graph in (module.graph, *module.library.reachable(module.graph.nodes).values()):
        for node in graph.nodes:
            if node.op in _WRITE_OPS and not (node.inputs and node.inputs[0].node.op in _READ_ONLY_TABLES):
                return True
            if not node.operator.is_understood and any(value.dtype is dtypes.resource for value in node.inputs):
                return True
    return False
