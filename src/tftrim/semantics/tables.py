"""Lookup tables. A table's handle carries the shapes of a key and of a value."""

from collections.abc import Sequence

from tftrim.core.dims import Shape
from tftrim.core.tensors import Bounds
from tftrim.ir import Effect, Fact, Handle
from tftrim.semantics.registry import bounds_fn, shape_fn
from tftrim.semantics.tensor_arrays import STRING_HANDLE
from tftrim.semantics.view import OpView

_KINDS = ("HashTable", "MutableHashTable", "MutableHashTableOfTensors", "MutableDenseHashTable")


def with_v2(*ops: str) -> tuple[str, ...]:
    """Each op on a reference, and its twin on a resource."""
    return (*ops, *(f"{op}V2" for op in ops))


def handle_shape(op: OpView) -> Shape:
    dtype = op.node.output.dtype
    return STRING_HANDLE if dtype is not None and dtype.is_ref else Shape.SCALAR


def _key_and_value(op: OpView) -> Sequence[Shape]:
    handle = op.facts[0].handle
    return handle.shapes if handle and len(handle.shapes) == 2 else (Shape.UNKNOWN, Shape.UNKNOWN)


@shape_fn(*with_v2(*_KINDS), *(f"Anonymous{kind}" for kind in _KINDS), effect=Effect.FRESH)
def table(op: OpView, *special_keys: Shape) -> Fact:
    key = special_keys[0] if special_keys else Shape.SCALAR
    shapes = key, op.attr("value_shape") or Shape.SCALAR
    return Fact(handle_shape(op), handle=Handle(shapes, op.attr("value_dtype"), table=op.context.table(op.node)))


@shape_fn(*with_v2("LookupTableFind"), effect=Effect.READ)
def find(op: OpView, handle: Shape, keys: Shape, default: Shape) -> Shape:
    key, value = _key_and_value(op)
    if key.rank is None or keys.rank is None:
        return Shape.UNKNOWN
    return keys.with_rank_at_least(key.rank)[: keys.rank - key.rank] + value


@bounds_fn(*with_v2("LookupTableFind"))
def found_bounds(op: OpView) -> Bounds | None:
    handle, default = op.facts[0].handle, op.bounds(2)
    stored = handle and handle.table and handle.table.bounds
    return stored.hull(default) if stored and default else None


@shape_fn(*with_v2("LookupTableExport"), effect=Effect.READ)
def export(op: OpView, handle: Shape) -> Sequence[Shape]:
    """A dense table exports its buckets, as matrices even for scalars, and a handle does not tell the kind."""
    maker = op.node.inputs[0].node.op
    if "Dense" in maker or "HashTable" not in maker:
        return Shape.UNKNOWN, Shape.UNKNOWN
    count = Shape.of(op.new_size())
    return [count + part for part in _key_and_value(op)]


@shape_fn(*with_v2("LookupTableSize"), effect=Effect.READ)
def size(op: OpView, handle: Shape) -> Shape | Fact:
    known = op.facts[0].handle
    keys = known and known.table and known.table.keys
    return Fact(Shape.SCALAR, content=(len(set(keys.array().tolist())),)) if keys else Shape.SCALAR


@shape_fn(*with_v2("LookupTableInsert", "LookupTableImport", "InitializeTable", "InitializeTableFromTextFile"))
@shape_fn("LookupTableRemoveV2")
def fill(op: OpView, *inputs: Shape) -> Sequence[Shape]:
    return ()
