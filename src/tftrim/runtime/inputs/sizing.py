"""Choose concrete shapes for a signature's inputs, on which shape inference finds no conflict."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple, TypeAlias

from tftrim.analysis import Inference
from tftrim.core.dims import Dim, Expr, Shape, substitute
from tftrim.core.tensors import dtypes
from tftrim.ir import Fact, Module, Value

Layout: TypeAlias = dict[Value, tuple[int, ...]]

_BATCH_SIZES = (2, 1, 3)
_SIZES = (6, 9, 16, 33, 48, 75, 96, 128, 161, 224, 299, 512, 1024, 4096, 16000)
_RANKS = (2, 1, 4, 3, 0)
_MAX_OPEN_ELEMENTS = 1 << 21
_MAX_SMALL_ELEMENTS = 256
_PROBING_ROWS = 32
_PIXELS_PER_STEP = 4
_SETTING = re.compile(r"keep|drop|prob|rate|phase|train", re.IGNORECASE)


class Scale(NamedTuple):
    """The open sizes that are wanted: that of the first axis, and that of a sequence."""

    batch: int
    length: int


class Sizer:
    """The module must be bound to one signature. Its facts are afterwards those of the latest layout."""

    def __init__(self, module: Module, declared: Mapping[Value, Shape]) -> None:
        self._module = module
        inference = Inference(module, declared=declared)
        inference.run()
        self._shapes = {value: inference.sizes.resolve(Fact(shape)).shape for value, shape in inference.inputs.items()}
        self._sizes = sorted({*_SIZES, *_reshaped_sizes(module)})
        self._position = 0
        self._layouts: list[Layout] = []
        self._verdicts: dict[tuple[tuple[int, ...], ...], bool] = {}

    def next_layout(self, attempt: int, failures: int) -> Layout:
        """Each is larger than the last, until the sizes start over. If none fits, TensorFlow gets to say why."""
        self._layouts.append(self._search(_BATCH_SIZES[attempt % len(_BATCH_SIZES)], failures))
        return self._layouts[-1]

    def scaled_layout(self, scale: Scale, failures: int) -> Layout:
        """The nearest that fits. An image gets longer sides than a sequence."""
        has_image = any(shape.rank == 4 and not isinstance(shape[2], int) for shape in self._shapes.values())
        wanted = scale.length * (_PIXELS_PER_STEP if has_image else 1)
        for size in sorted({wanted, *self._sizes}, key=lambda size: abs(math.log(max(size, 1) / wanted))):
            even = self._layout(scale.batch, size, 0, _RANKS[failures % len(_RANKS)])
            if layout := next(filter(self._fits, [even, *self._candidates(scale.batch, size, failures)]), None):
                self._infer(layout)
                return layout
        return self._layout(scale.batch, wanted, 0, _RANKS[0])

    def probing_layout(self, attempt: int) -> Layout:
        """That of an earlier attempt. A tie is rare, so small inputs get many more rows."""
        layout = self._layouts[attempt]
        rows = _PROBING_ROWS if sum(map(math.prod, layout.values())) <= _MAX_SMALL_ELEMENTS else 1
        longer = {
            value: (dims[0] * rows, *dims[1:])
            if dims and not isinstance((self._shapes[value].dims or [None])[0], int)
            else dims
            for value, dims in layout.items()
        }
        return longer if self._fits(longer) else layout

    def _search(self, batch: int, failures: int) -> Layout:
        for _ in self._sizes:
            size = self._sizes[self._position % len(self._sizes)]
            self._position += 1
            if layout := next(filter(self._fits, self._candidates(batch, size, failures)), None):
                self._infer(layout)
                return layout
        return self._layout(batch, _SIZES[0], 0, _RANKS[0])

    def _candidates(self, batch: int, size: int, failures: int) -> Iterator[Layout]:
        """Unequal axes show more, so they go first."""
        for turn in range(len(_RANKS)):
            rank = _RANKS[(failures + turn) % len(_RANKS)]
            for first, step in ((batch, 1), (batch, 0), (1, 0), (size, 0)):
                yield self._layout(first, size, step, rank)

    def _layout(self, batch: int, size: int, step: int, rank: int) -> Layout:
        """Open sizes on the same axis are equal, which also suits those that are only broadcast together."""

        def on_axis(axis: int) -> int:
            return size + step * (axis - 1) if axis else batch

        chosen: dict[Expr, Dim] = {}
        layout = {}
        for value, shape in self._shapes.items():
            guess = [on_axis(axis) for axis in range(0 if _is_setting(value) else rank)]
            dims = guess if shape.dims is None else shape.dims
            layout[value] = tuple(_evaluated(dim, chosen, on_axis(axis)) for axis, dim in enumerate(dims))
        return layout

    def _fits(self, layout: Layout) -> bool:
        key = tuple(layout.values())
        if key not in self._verdicts:
            self._verdicts[key] = not self._is_too_large(layout) and self._infer(layout)
        return self._verdicts[key]

    def _is_too_large(self, layout: Layout) -> bool:
        """A model may fix sizes as large as it likes."""
        return any(
            math.prod(dims) > max(_MAX_OPEN_ELEMENTS, max(_BATCH_SIZES) * _fixed_elements(self._shapes[value]))
            for value, dims in layout.items()
        )

    def _infer(self, layout: Layout) -> bool:
        sweep = Inference(self._module, declared={value: Shape(dims) for value, dims in layout.items()}).run()
        return not any(conflict.is_sure for conflict in sweep.conflicts)


def _fixed_elements(shape: Shape) -> int:
    return math.prod(dim for dim in shape.dims or () if isinstance(dim, int))


def _evaluated(dim: Dim | None, chosen: dict[Expr, Dim], size: int) -> int:
    """Symbols that have no value yet take `size`."""
    if not isinstance(dim, Expr):
        return size if dim is None else dim
    chosen.update({symbol: size for symbol in dim.symbols if symbol not in chosen})
    try:
        value = substitute(dim, chosen)
    except ZeroDivisionError:
        return size
    return max(value, 0) if isinstance(value, int) else size


def _is_setting(value: Value) -> bool:
    """Old graphs leave even the rank of such scalars open."""
    return value.dtype is dtypes.bool_ or _SETTING.search(value.node.name) is not None


def _reshaped_sizes(module: Module) -> Iterator[int]:
    """A Reshape of an input to [-1, 28, 28] says that 784 is worth a try."""
    for node in module.graph.nodes:
        if node.op == "Reshape" and node.operator.is_understood and len(node.inputs) == 2 and node.inputs[0].is_fed:
            yield math.prod(size for size in node.inputs[1].elements or () if isinstance(size, int) and size > 0)
