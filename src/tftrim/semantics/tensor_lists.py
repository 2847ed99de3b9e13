"""TensorLists, the immutable lists that TensorFlow 2 loops read and fill; also maps and optionals."""

from collections.abc import Sequence

from tftrim.core.dims import Dim, Shape
from tftrim.ir import Content, Fact, Handle
from tftrim.semantics.elements import Declared, as_length, element_shape, overlay, with_stored
from tftrim.semantics.registry import shape_fn, values_fn
from tftrim.semantics.view import OpView


def _new_list(op: OpView, shape_input: int, length: Dim | None, stored: Shape | None = None) -> Fact:
    declared = Declared.of_input(op, shape_input)
    handle = Handle((declared.shape,), op.attr("element_dtype"), as_length(length), stored, declared.is_exact)
    return Fact(Shape.SCALAR, handle=handle)


def _changed_list(op: OpView, length: Dim | None, added: Shape | None = None) -> Fact:
    handle = op.facts[0].handle
    if handle is not None:
        handle = (handle if added is None else with_stored(handle, added))._replace(length=as_length(length))
    return Fact(Shape.SCALAR, handle=handle)


def _length(op: OpView, change: int = 0) -> Dim | None:
    handle = op.facts[0].handle
    return None if handle is None or handle.length is None else handle.length + change


def _stacked_element(op: OpView, shape_input: int) -> Shape:
    handle = op.facts[0].handle
    declared = Declared.of_handle(handle).merged(Declared.of_input(op, shape_input))
    return element_shape(declared, handle and handle.stored)


def _single_element(op: OpView, shape_input: int) -> Shape:
    """An element that was set is handed out as it is: the op's own shape input binds only one that was not."""
    handle, unset = op.facts[0].handle, _stacked_element(op, shape_input)
    if handle is None:
        return unset  # TensorFlow's own inference relies on the input as well
    return unset if handle.stored is None else unset.relax(overlay(Declared.of_handle(handle).shape, handle.stored))


@shape_fn("EmptyTensorList")
def empty_list(op: OpView, shape: Shape, limit: Shape) -> Fact:
    return _new_list(op, 0, 0)


@shape_fn("TensorListReserve")
def reserve(op: OpView, shape: Shape, length: Shape) -> Fact:
    return _new_list(op, 0, op.scalar(1))


@shape_fn("TensorListFromTensor")
def from_tensor(op: OpView, tensor: Shape, shape: Shape) -> Fact:
    return _new_list(op, 1, tensor.with_rank_at_least(1)[0], tensor[1:])


@shape_fn("TensorListScatter", "TensorListScatterV2")
def scatter(op: OpView, tensor: Shape, *operands: Shape) -> Fact:
    return _new_list(op, 2, None, tensor.with_rank_at_least(1)[1:])


@shape_fn("TensorListSplit", ranks=(None, None, 1))
def split(op: OpView, tensor: Shape, shape: Shape, lengths: Shape) -> Fact:
    return _new_list(op, 1, lengths[0], tensor.with_rank_at_least(1).with_dim(0, None))


@shape_fn("TensorListSetItem")
def set_item(op: OpView, items: Shape, index: Shape, item: Shape) -> Fact:
    return _changed_list(op, None if op.attr("resize_if_index_out_of_bounds") else _length(op), item)


@shape_fn("TensorListPushBack")
def push_back(op: OpView, items: Shape, item: Shape) -> Fact:
    return _changed_list(op, _length(op, 1), item)


@shape_fn("TensorListScatterIntoExistingList")
def scatter_into(op: OpView, items: Shape, tensor: Shape, indices: Shape) -> Fact:
    return _changed_list(op, None, tensor.with_rank_at_least(1)[1:])


@shape_fn("TensorListResize")
def resize(op: OpView, items: Shape, length: Shape) -> Fact:
    return _changed_list(op, op.scalar(1))


@shape_fn("TensorListPopBack")
def pop_back(op: OpView, items: Shape, shape: Shape) -> Sequence[Fact | Shape]:
    return _changed_list(op, _length(op, -1)), _single_element(op, 1)


@shape_fn("TensorListGetItem")
def get_item(op: OpView, items: Shape, index: Shape, shape: Shape) -> Shape:
    return _single_element(op, 2)


@shape_fn("TensorListStack")
def stack(op: OpView, items: Shape, shape: Shape) -> Shape:
    wanted = op.attr("num_elements")
    length = op.require_equal(_length(op), wanted if wanted >= 0 else None, "list length and num_elements")
    return Shape.of(length) + _stacked_element(op, 1)


@shape_fn("TensorListGather")
def gather(op: OpView, items: Shape, indices: Shape, shape: Shape) -> Shape:
    handle, element = op.facts[0].handle, _stacked_element(op, 2)
    return Shape.of(indices.size) + (element if handle is None else element.relax(_single_element(op, 2)))


@shape_fn("TensorListConcat", "TensorListConcatV2")
def concat(op: OpView, items: Shape, *operands: Shape) -> Sequence[Shape]:
    handle = op.facts[0].handle
    wanted = Declared.of_input(op, 1) if operands else Declared(op.attr("element_shape"), True)
    whole = Declared.of_handle(handle).merged(wanted)
    stored = handle and handle.stored
    tail = element_shape(whole._replace(shape=whole.shape[1:]), stored and stored[1:])
    return Shape.of(None) + tail, Shape.of(_length(op))


@shape_fn("TensorListElementShape")
def declared_shape(op: OpView, items: Shape) -> Shape:
    rank = Declared.of_handle(op.facts[0].handle).shape.rank
    return Shape.UNKNOWN if rank is None else Shape.of(rank)


@values_fn("TensorListElementShape")
def declared_sizes(op: OpView) -> Sequence[Content | None]:
    declared = Declared.of_handle(op.facts[0].handle)
    return [tuple(-1 if size is None and declared.is_exact else size for size in declared.shape)]


@values_fn("TensorListLength")
def list_length(op: OpView) -> Sequence[Content | None]:
    return [(_length(op),)]


@shape_fn("TensorListPushBackBatch", "TensorListConcatLists")
def batch_of_lists(op: OpView, lists: Shape, other: Shape) -> Shape:
    return lists


@shape_fn("TensorListLength", "OptionalNone", "OptionalFromValue", "OptionalHasValue")
@shape_fn("EmptyTensorMap", "TensorMapInsert", "TensorMapErase", "TensorMapHasKey", "TensorMapSize")
def scalar(op: OpView, *inputs: Shape) -> Shape:
    return Shape.SCALAR


@shape_fn("TensorMapLookup", "TensorMapStackKeys")
def map_contents(op: OpView, *inputs: Shape) -> Shape:
    return Shape.UNKNOWN
