"""Change each place that spells the batch size.

A value without rows keeps what it held for the fixed batch, so a place changes only where such a value meets rows.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from tftrim.analysis import Inference
from tftrim.analysis.input_sizes import declared_sizes
from tftrim.core.dims import Shape
from tftrim.core.tensors import DType, as_tensor, dtypes
from tftrim.edit.batch.rows import (
    ARRAY_WRITES,
    LIST_WRITES,
    SIZE_OPS,
    MixedRowsError,
    Rows,
    array_of,
    follow_rows,
    normalizes_rows_apart,
)
from tftrim.edit.interface import tensor_infos
from tftrim.edit.opening import Opened
from tftrim.ir import Graph, Module, Node, Value, ancestors
from tftrim.ir.lookup import canonical_name, find_value
from tftrim.ir.naming import settle_names
from tftrim.ir.node import MERGE_OPS
from tftrim.semantics import OpView, axes_of
from tftrim.semantics.elementwise import BROADCASTING_OPS
from tftrim.semantics.slicing import entries_and_axes

_BROADCASTING_OPS = (*BROADCASTING_OPS, "SelectV2", "BatchMatMulV2", "BatchMatMulV3")
_ELEMENT_SHAPE_PORTS = {
    **dict.fromkeys(("TensorListReserve", "EmptyTensorList"), 0),
    **dict.fromkeys(("TensorListFromTensor", "TensorListStack"), 1),
    **dict.fromkeys(("TensorListGetItem", "TensorListGather"), 2),
}
_STACKING_OPS = ("TensorListStack", "TensorListGather", "TensorArrayGatherV3")

Element = int | Value


def free_batch(opened: Opened) -> list[int]:
    """Gives the sizes that were fixed. Raises ModelError, naming the node, where rows are not kept apart."""
    module = opened.module
    nodes = module.graph.by_name()
    Inference(module, declared={find_value(nodes, name): shape for name, shape in module.input_shapes.items()}).run()
    sources = list(_sources(module))
    rows = follow_rows(opened, sources)
    ends = {name: rows.get(value) for name, value in zip(module.graph.result_names, module.graph.results)}
    ends |= {each.source.name: each for each in sources}
    for graph in opened.graphs:
        _Freeing(opened, graph, rows).run()
    settle_names(module.graph)
    module.input_shapes = {name: _freed(shape, ends.get(name)) for name, shape in module.input_shapes.items()}
    if sources:  # the proof holds for the other sizes as declared
        module.assumed_shapes = declared_sizes(module)
    for info in tensor_infos(module):
        if (end := ends.get(canonical_name(info.name))) and end.axis < len(info.tensor_shape.dim):
            info.tensor_shape.dim[end.axis].size = -1
    return sorted({each.batch for each in sources})


def _sources(module: Module) -> Iterator[Rows]:
    """In each signature, the inputs that start with the size with which the one of the highest rank does."""
    nodes = module.graph.by_name()
    for signature in module.served.values():
        inputs = [find_value(nodes, name) for name in signature.inputs.values()]
        sizes = {
            value: size for value in inputs if value.shape.rank and isinstance(size := value.shape[0], int) and size
        }
        if sizes:
            count = sizes[max(sizes, key=lambda value: value.shape.rank or 0)]
            yield from (Rows(0, 1, 1, count, value) for value, size in sizes.items() if size == count)


def _freed(shape: Shape, rows: Rows | None) -> Shape:
    if rows is None or shape.dims is None:
        return shape
    return Shape([None if axis == rows.axis else size for axis, size in enumerate(shape)])


class _Freeing:
    def __init__(self, opened: Opened, graph: Graph, rows: dict[Value, Rows]) -> None:
        self.opened = opened
        self.graph = graph
        self.rows = rows

    def run(self) -> None:
        """The sizes go last, since the new nodes that stand for them have no facts."""
        nodes = list(self.graph.nodes)
        meetings = {node: list(self._meetings(node)) for node in (*nodes, self.graph.sink)}
        for node, ports in meetings.items():
            if own := self._own_rows(node):
                self._free_attrs(node, own)
                self._free_arguments(node, own)
            for port, rows in ports:
                self.graph.set_input(node, port, self._with_rows(node.inputs[port], rows, node))
        for node in (node for node in nodes if node.op in SIZE_OPS):
            for x, size in zip(node.inputs, node.outputs):
                if x in self.rows:
                    self._keep_size(size, x)

    def _own_rows(self, node: Node) -> Rows | None:
        return next((self.rows[value] for value in node.outputs if value in self.rows), None)

    def _meetings(self, node: Node) -> Iterator[tuple[int, Rows]]:
        """The inputs without rows that must have as many as the batch, each with where."""
        wanted: Mapping[int, Rows | None] = {}
        site, own = self.opened.sites.get(node), self._own_rows(node)
        if site is not None:
            if node is site.node:
                wanted = dict(enumerate(map(self.rows.get, node.outputs if site.is_loop else ())))
            elif self.graph in site.producers:
                wanted = dict(enumerate(map(self.rows.get, site.node.outputs)))
        elif node.op in ARRAY_WRITES and node.inputs[0] in self.rows:
            wanted = {2: self.rows[array_of(node)].shifted(ARRAY_WRITES[node.op])}
        elif own and node.op in LIST_WRITES:
            wanted = dict.fromkeys((0, LIST_WRITES[node.op]), own)
        elif own and (node.op in MERGE_OPS or node.op == "PlaceholderWithDefault"):
            wanted = {} if node.output.is_fed else dict.fromkeys(range(len(node.inputs)), own)
        elif own and normalizes_rows_apart(node, own):
            wanted = dict.fromkeys((1, 2), own._replace(axis=0))
        elif own and (axes := axes_of(node)):
            wanted = {port: own._replace(axis=axis) for port, axis in axes.sources(own.axis)}
        return ((port, rows) for port, rows in wanted.items() if rows and node.inputs[port] not in self.rows)

    def _free_attrs(self, node: Node, own: Rows) -> None:
        attrs: dict[str, Any] = {}
        if isinstance(shape := node.attr("shape"), Shape):
            attrs["shape"] = _freed(shape, own)
        if isinstance(shape := node.attr("element_shape"), Shape):
            attrs["element_shape"] = _freed(shape, own.shifted(-(node.op in _STACKING_OPS)))
        if node in self.opened.sites and (shapes := node.attr("output_shapes")):
            tensors = [None if value.dtype is dtypes.variant else self.rows.get(value) for value in node.outputs]
            attrs["output_shapes"] = tuple(map(_freed, shapes, tensors))
        if node.op == "Squeeze" and not node.attr("squeeze_dims"):
            dims = [axis for axis, size in enumerate(node.inputs[0].shape) if size == 1]
            if not dims:
                return self.graph.recast(node, "Identity", node.inputs)
            attrs["squeeze_dims"] = tuple(dims)
        if node.op == "StridedSlice":
            x, steps = node.inputs[0], node.inputs[3].elements or ()
            pairs = entries_and_axes(OpView(node, [value.fact for value in node.inputs]), x.shape, len(steps))
            axis = self.rows[x].axis
            for entry in (entry for entry, each in pairs if each == axis and entry is not None):
                attrs |= {mask: node.attr(mask) | 1 << entry for mask in ("begin_mask", "end_mask")}
                if steps[entry] != 1:
                    raise MixedRowsError(node, "steps through the rows of the batch")
        if attrs:
            self.graph.set_attrs(node, node.attrs.updated(**attrs))
        return None

    def _free_arguments(self, node: Node, own: Rows) -> None:
        build = _Builder(self.graph, node)
        if node.op in _ELEMENT_SHAPE_PORTS:
            port, axis = _ELEMENT_SHAPE_PORTS[node.op], own.axis - (node.op in _STACKING_OPS)
            if node.inputs[port].shape.rank != 0:  # a scalar says that the shape is unknown
                self.graph.set_input(node, port, build.changed(node.inputs[port], {axis: -1}))
        elif node.op == "Slice":
            self.graph.set_input(node, 2, build.changed(node.inputs[2], {own.axis: -1}))
        elif node.op == "Reshape":
            self._free_reshape(node, own, build)
        elif node.op == "BroadcastTo" or "BackpropInput" in node.op:
            port = int(node.op == "BroadcastTo")
            size = self._size(build.element(node.inputs[port], own.axis), own, node, node.inputs[port].dtype)
            self.graph.set_input(node, port, build.changed(node.inputs[port], {own.axis: size}))

    def _free_reshape(self, node: Node, own: Rows, build: _Builder) -> None:
        target, shape = node.inputs[1], node.output.shape
        others = {axis: size for axis, size in enumerate(shape) if axis != own.axis}
        fixed = {axis: size for axis, size in others.items() if isinstance(size, int) and size}
        spelt = (target.elements or [None] * len(others) + [None])[own.axis]
        if len(fixed) == len(others):
            self.graph.set_input(node, 1, build.changed(target, {**fixed, own.axis: -1}))
        elif spelt is None:
            raise MixedRowsError(node, "takes the size of the batch from a value that is not known")
        elif spelt != -1:
            size = self._size(build.element(target, own.axis), own, node, target.dtype)
            self.graph.set_input(node, 1, build.changed(target, {own.axis: size}))

    def _size(self, fixed: Element, rows: Rows, user: Node, dtype: DType | None) -> Value:
        """The size of the axis with these rows, from the one that it has for the fixed batch."""
        build, count = _Builder(self.graph, user), self._count(rows, user)
        count = count if dtype is count.dtype else build.op("Cast", count, DstT=dtype)
        each = fixed // rows.batch if isinstance(fixed, int) else build.op("FloorDiv", fixed, rows.batch)
        return count if each == 1 else build.op("Mul", count, each)

    def _count(self, rows: Rows, user: Node) -> Value:
        """The number of rows in this run, from a tensor that is at hand where `user` is."""
        is_outermost = not self.graph.is_body and not _frame_of(user)
        at_hand = [rows.source] if is_outermost else [*user.inputs, *(each.output for each in self.graph.parameters)]
        for value in at_hand:
            own = self.rows.get(value)
            if own and isinstance(each := own.outer * own.inner, int) and value.dtype and value.dtype.has_values:
                build = _Builder(self.graph, user)
                size = build.op("GatherV2", build.op("Shape", value), own.axis, 0)
                return size if each == 1 else build.op("FloorDiv", size, each)
        raise MixedRowsError(self._named(user), "needs the size of the batch where no tensor tells it")

    def _with_rows(self, value: Value, rows: Rows, user: Node) -> Value:
        """A value that is the same for every row, for as many rows as the batch has."""
        if user.op in MERGE_OPS and (entry := value.produced_by("Enter", "NextIteration")):
            return _Builder(self.graph, entry).op(
                entry.op, self._with_rows(entry.inputs[0], rows, entry), **entry.attrs
            )
        if value.dtype is dtypes.variant:
            return self._list_with_rows(value, rows, user)
        if value.node in self._random:
            raise MixedRowsError(self._named(user), f"takes random numbers for a fixed number of rows, {value.name}")
        shape, build = value.shape, _Builder(self.graph, user)
        broadcasts = user.op in _BROADCASTING_OPS
        if shape.rank and shape[rows.axis] == 1 and broadcasts:
            return value
        each = rows.outer * rows.inner
        if not isinstance(each, int) and (fill := value.produced_by("Fill")) and not broadcasts:
            sizes = fill.inputs[0]
            size = self._size(build.element(sizes, rows.axis), rows, user, sizes.dtype)
            return build.op("Fill", build.changed(sizes, {rows.axis: size}), fill.inputs[1])
        if not (
            shape.rank and isinstance(each, int) and shape[rows.axis] == each * rows.batch and _is_repeated(value, rows)
        ):
            raise MixedRowsError(
                self._named(user), f"takes {value.name}, which may differ from row to row of the batch"
            )

        def vector(element: Element, rest: int) -> Value:
            return build.vector(
                [element if axis == rows.axis else rest for axis in range(shape.rank or 0)], dtypes.int32
            )

        first = build.op("Slice", value, vector(0, 0), vector(each, -1))
        return first if broadcasts and each == 1 else build.op("Tile", first, vector(self._count(rows, user), 1))

    def _list_with_rows(self, value: Value, rows: Rows, user: Node) -> Value:
        """An empty list only has to allow them."""
        source = value
        while passer := source.produced_by("Identity", "Enter"):
            source = passer.inputs[0]
        if source.node.op not in ("TensorListReserve", "EmptyTensorList"):
            raise MixedRowsError(self._named(user), f"takes the list {value.name}, whose elements have a fixed size")
        self._free_arguments(source.node, rows)
        return value

    def _keep_size(self, size: Value, x: Value) -> None:
        rows, uses, build = self.rows[x], list(size.uses), _Builder(self.graph, size.node)
        whole = x.shape.size if size.node.op == "Size" else x.shape[rows.axis]
        if isinstance(whole, int):
            fixed: Element = whole
        else:
            now = size if size.node.op == "Size" else build.op("GatherV2", size, rows.axis, 0)
            count = build.op("Cast", self._count(rows, size.node), DstT=size.dtype)
            fixed = build.op("Mul", build.op("FloorDiv", now, count), rows.batch)
        kept = build.value(fixed, size.dtype) if size.node.op == "Size" else build.changed(size, {rows.axis: fixed})
        for user, index in uses:
            self.graph.set_input(user, index, kept)

    def _named(self, user: Node) -> Node:
        return self.opened.sites[user].node if user is self.graph.sink else user

    @cached_property
    def _random(self) -> dict[Node, None]:
        words = ("Random", "TruncatedNormal", "Multinomial")
        sources = (node for node in self.graph.nodes if any(word in node.op for word in words))
        return ancestors(sources, lambda node: (user for value in node.outputs for user in value.consumers))


def _frame_of(user: Node) -> str:
    """The loop of TensorFlow 1 in which its inputs lie."""
    return user.inputs[0].node.frame if user.inputs else ""


def _is_repeated(value: Value, rows: Rows) -> bool:
    """Whether the value is the same for every row, and its first row's part can be tiled to give it."""
    while passer := value.produced_by("Identity", "Enter"):
        value = passer.inputs[0]
    if value.produced_by("Fill", "ZerosLike", "OnesLike") or value.uniform is not None:
        return True
    if rows.outer != 1:
        return False
    if copier := value.produced_by("Tile", "BroadcastTo"):
        source, axis = copier.inputs[0].shape, rows.axis - (value.shape.rank or 0)
        if source.rank is not None and (source.rank < -axis or source[axis] in (1, rows.inner)):
            return True
    if rows.batch == 1 or (array := value.const) is None:
        return rows.batch == 1
    first, *others = np.split(array, rows.batch, rows.axis)
    return all(np.array_equal(first, other) for other in others)


class _Builder:
    """Adds nodes beside `user`. In a loop or a branch of TensorFlow 1, a constant needs a control edge to be there."""

    def __init__(self, graph: Graph, user: Node) -> None:
        self._graph = graph
        self._user = user

    def op(self, op: str, *inputs: Element, **attrs: Any) -> Value:
        """A number takes the type of the first input, or int32 if it is an index."""
        dtype = inputs[0].dtype if isinstance(inputs[0], Value) and op != "GatherV2" else dtypes.int32
        return self._add(self._graph.make(self._name(op), op, [self.value(each, dtype) for each in inputs], **attrs))

    def value(self, given: Any, dtype: DType | None) -> Value:
        if isinstance(given, Value):
            return given
        constant = self._add(self._graph.make_const(self._name("size"), as_tensor(given, dtype)))
        self._graph.add_controls(constant.node, self._anchors)
        return constant

    def vector(self, elements: Sequence[Element], dtype: DType | None) -> Value:
        if all(isinstance(each, int) for each in elements):
            return self.value(elements, dtype)
        return self.op("Pack", *(self.value(each, dtype) for each in elements))

    def element(self, vector: Value, index: int) -> Element:
        known = vector.elements[index] if vector.elements else None
        return known if isinstance(known, int) else self.op("GatherV2", vector, index, 0)

    def changed(self, vector: Value, elements: Mapping[int, Element]) -> Value:
        length = vector.shape[0] if vector.shape.rank == 1 else None
        if not isinstance(length, int):
            raise MixedRowsError(self._user, "takes a list of sizes whose length is not known")
        listed = [elements[index] if index in elements else self.element(vector, index) for index in range(length)]
        return self.vector(listed, vector.dtype)

    @cached_property
    def _anchors(self) -> list[Node]:
        if not _frame_of(self._user):
            return []
        return [self._add(self._graph.make(self._name("anchor"), "Identity", self._user.inputs[:1])).node]

    def _name(self, part: str) -> str:
        return f"{self._user.name.strip('<>')}/batch/{part}"

    def _add(self, node: Node) -> Value:
        node.is_new, node.frame = True, _frame_of(self._user)
        return self._graph.add(node).output
