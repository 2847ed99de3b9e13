"""TensorArrays and stacks, the mutable lists of TensorFlow 1 loops.

An array's handle carries what was declared. Its flow, which orders reads after writes, carries what was written.
"""

from collections.abc import Sequence

from tftrim.core.dims import Dim, Shape
from tftrim.ir import Content, Effect, Fact, Handle
from tftrim.semantics.elements import Declared, as_length, element_shape, with_stored
from tftrim.semantics.registry import shape_fn, values_fn
from tftrim.semantics.view import OpView

STRING_HANDLE = Shape.of(2)
"""Before resources, a handle was a container and a name."""

_NOTHING_WRITTEN = Fact(Shape.SCALAR, handle=Handle(()))


def _versions(action: str) -> tuple[str, ...]:
    return tuple(f"TensorArray{action}{version}" for version in ("", "V2", "V3"))


def _length(op: OpView) -> Dim | None:
    handle = op.facts[0].handle
    return handle and handle.length


def _stored(op: OpView) -> Shape | None:
    written = op.facts[-1].handle
    return written and written.stored


def _element(op: OpView) -> Shape:
    declared = Declared.of_handle(op.facts[0].handle)
    return element_shape(declared.merged(Declared(op.attr("element_shape") or Shape.UNKNOWN, True)), _stored(op))


def _after_writing(op: OpView, element: Shape) -> Fact:
    flow = op.facts[-1]
    return Fact(flow.shape, handle=flow.handle and with_stored(flow.handle, element))


@shape_fn(*_versions(""), effect=Effect.FRESH)
def tensor_array(op: OpView, size: Shape) -> Sequence[Fact]:
    length = None if op.attr("dynamic_size") else as_length(op.scalar(0))
    handle = Handle((op.attr("element_shape"),), op.attr("dtype"), length, is_exact=True)
    if op.name == "TensorArrayV3":
        return Fact(Shape.SCALAR, handle=handle), _NOTHING_WRITTEN
    return [Fact(STRING_HANDLE, handle=handle)]


@shape_fn(*_versions("Write"), effect=Effect.WRITE)
def write(op: OpView, handle: Shape, index: Shape, value: Shape, flow: Shape) -> Fact:
    return _after_writing(op, value)


@shape_fn(*_versions("Scatter"), "TensorArrayUnpack", effect=Effect.WRITE)
def scatter(op: OpView, *inputs: Shape) -> Fact:
    return _after_writing(op, inputs[-2].with_rank_at_least(1)[1:])


@shape_fn(*_versions("Split"), effect=Effect.WRITE)
def split(op: OpView, handle: Shape, value: Shape, lengths: Shape, flow: Shape) -> Fact:
    return _after_writing(op, value.with_rank_at_least(1).with_dim(0, None))


@shape_fn(*_versions("Read"), effect=Effect.READ)
def read(op: OpView, handle: Shape, index: Shape, flow: Shape) -> Shape:
    return _element(op)


@shape_fn(*_versions("Gather"), ranks=(None, 1), effect=Effect.READ)
def gather(op: OpView, handle: Shape, indices: Shape, flow: Shape) -> Shape:
    return indices + _element(op)


@shape_fn("TensorArrayPack", effect=Effect.READ)
def pack(op: OpView, handle: Shape, flow: Shape) -> Shape:
    return Shape.of(_length(op)) + _element(op)


@shape_fn(*_versions("Concat"), effect=Effect.READ)
def concat(op: OpView, handle: Shape, flow: Shape) -> Sequence[Shape]:
    """An empty array takes its shape from the attr alone."""
    stored = _stored(op)
    tail = element_shape(Declared(op.attr("element_shape_except0"), True), stored and stored[1:])
    return Shape.of(None) + tail, Shape.of(_length(op))


@shape_fn(*_versions("Size"), effect=Effect.READ)
def size(op: OpView, handle: Shape, flow: Shape) -> Shape:
    return Shape.SCALAR


@values_fn(*_versions("Size"))
def static_size(op: OpView) -> Sequence[Content | None]:
    """A size of 0 is kept secret: folded into the graph, it can trip TensorFlow's static checks of later nodes."""
    length = _length(op)
    return [(None if length == 0 else length,)]


@shape_fn("TensorArrayGradV3", "TensorArrayGradWithShape")
def gradient_array(op: OpView, handle: Shape, flow: Shape, *prepended: Shape) -> Sequence[Shape]:
    return Shape.SCALAR, flow


@shape_fn("StackV2", effect=Effect.FRESH)
def stack(op: OpView, limit: Shape) -> Shape:
    return Shape.SCALAR


@shape_fn("Stack", effect=Effect.FRESH)
def reference_stack(op: OpView) -> Shape:
    return STRING_HANDLE


@shape_fn("StackPush", "StackPushV2")
def push(op: OpView, handle: Shape, element: Shape) -> Shape:
    return element


@shape_fn("StackPop", "StackPopV2")
def pop(op: OpView, handle: Shape) -> Shape:
    return Shape.UNKNOWN


@shape_fn(*_versions("Close"), "StackClose", "StackCloseV2", effect=Effect.WRITE)
def close(op: OpView, handle: Shape) -> Sequence[Shape]:
    return ()
