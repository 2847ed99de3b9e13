"""Matrix products and Einsum."""

import re
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from tftrim.core.dims import Dim, Shape, ShapeError, less
from tftrim.core.tensors import Array
from tftrim.semantics.axes import Axes, Run, aligned, rank_of
from tftrim.semantics.registry import axes_fn, flops_fn, kernel, shape_fn
from tftrim.semantics.tracking import Element, agreed, ranked
from tftrim.semantics.view import OpView

BATCH_MATMUL_OPS = ("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
_MATMUL_OPS = ("MatMul", "SparseMatMul", "_FusedMatMul")

ELLIPSIS = "."
"""How a parsed equation spells `...`, so that every label is one character."""


def _flags(op: OpView) -> tuple[bool, bool]:
    names = ("adj_x", "adj_y") if op.name in BATCH_MATMUL_OPS else ("transpose_a", "transpose_b")
    return op.attr(names[0]), op.attr(names[1])


@shape_fn(*_MATMUL_OPS, ranks=(2, 2))
@shape_fn(*BATCH_MATMUL_OPS)
def matmul_shape(op: OpView, a: Shape, b: Shape, *fused: Shape) -> Shape:
    a, b = a.with_rank_at_least(2), b.with_rank_at_least(2)
    flip_a, flip_b = _flags(op)
    rows, inner_a = (a[-1], a[-2]) if flip_a else (a[-2], a[-1])
    inner_b, columns = (b[-1], b[-2]) if flip_b else (b[-2], b[-1])
    agreed(op, inner_a, inner_b, "the inner sizes of the matrix product", a, b)
    if op.name == "BatchMatMul":
        return op.require_same(a[:-2], b[:-2], "the batch shapes") + Shape.of(rows, columns)
    return a[:-2].broadcast(b[:-2]) + Shape.of(rows, columns)


@axes_fn("MatMul", *BATCH_MATMUL_OPS)
def matmul_axes(op: OpView, output: Shape, a: Shape, b: Shape) -> Axes:
    rows = rank_of(output) - 2
    pairs = [pair[:: -1 if flip else 1] for pair, flip in zip([(rows, None), (None, rows + 1)], _flags(op))]
    return Axes(tuple((*aligned(x, output)[:-2], *pair) for x, pair in zip((a, b), pairs)))


def _can_multiply(op: OpView, *operands: Array) -> bool:
    """How narrow types accumulate, and whether 0 * Inf is computed at all, depend on the kernel."""
    dtype = op.output_dtype()
    return dtype.itemsize >= 4 and all(x.size and x.dtype == dtype.numpy and np.isfinite(x).all() for x in operands)


@kernel("MatMul", *BATCH_MATMUL_OPS)
def matmul(op: OpView, a: Array, b: Array) -> Any:
    def flipped(x: Array) -> Array:
        return (x if op.name == "MatMul" else x.conj()).swapaxes(-1, -2)

    flip_a, flip_b = _flags(op)
    return (flipped(a) if flip_a else a) @ (flipped(b) if flip_b else b) if _can_multiply(op, a, b) else None


@flops_fn(*_MATMUL_OPS, *BATCH_MATMUL_OPS)
def matmul_flops(op: OpView, output: Shape, a: Shape, b: Shape, *fused: Shape) -> Dim | None:
    return (output + Shape.of(2, a[-2 if _flags(op)[0] else -1])).size


class Equation(NamedTuple):
    """The labels of each operand and of the result, one character for each."""

    inputs: tuple[str, ...]
    output: str


def parse_equation(text: str) -> Equation | None:
    """None for anything but letters and ellipses in the explicit form, such as `...ab,bc->...ac`."""
    term = r"[a-zA-Z]*(?:\.\.\.[a-zA-Z]*)?"
    if not re.fullmatch(f"{term}(?:,{term})?->{term}", text):
        return None
    inputs, output = text.replace("...", ELLIPSIS).split("->")
    return Equation(tuple(inputs.split(",")), output)


def _binds(op: OpView, size: Element) -> bool:
    """Whether a label's later sizes must equal this one. TensorFlow takes a size of 0 for one not yet seen."""
    return bool(less(0, size)) if op.context.exact_when_empty else size != 0


def _label_shapes(op: OpView, equation: Equation, operands: tuple[Shape, ...]) -> dict[str, Shape]:
    """The axes that each label stands for: one for a letter, and any number for the ellipsis."""
    op.require(len(operands) == len(equation.inputs), f"the equation does not have {len(operands)} operand(s)")
    sizes: dict[str, Element] = {}
    batches = []
    for labels, shape in zip(equation.inputs, operands):
        front, ellipsis, back = labels.partition(ELLIPSIS)
        count = len(front + back)
        shape = shape if ellipsis else ranked(shape, count)
        if shape.rank is not None and (shape.rank < count if ellipsis else shape.rank != count):
            raise ShapeError(f"shape {shape} does not suit the equation {op.attr('equation')}")
        for axis, label in [*enumerate(front), *enumerate(back, -len(back))]:
            earlier = sizes.get(label)
            if label not in sizes or _binds(op, earlier):
                sizes[label] = agreed(op, earlier, shape[axis], f"the sizes labelled {label}", *operands)
        batches.append(shape[len(front) : -len(back) or None])
    shapes = {label: Shape.of(size) for label, size in sizes.items()}
    return shapes | {ELLIPSIS: reduce(Shape.broadcast, batches)}


@shape_fn("Einsum")
def einsum_shape(op: OpView, *operands: Shape) -> Shape:
    equation = parse_equation(op.attr("equation"))
    if equation is None:
        return Shape.UNKNOWN
    shapes = _label_shapes(op, equation, operands)
    op.require(set(equation.output) <= shapes.keys(), "the equation's result has a label that no operand has")
    return sum((shapes[label] for label in equation.output), Shape.SCALAR)


@axes_fn("Einsum")
def einsum_axes(op: OpView, output: Shape, *operands: Shape) -> Axes | None:
    equation = parse_equation(op.attr("equation"))
    if equation is None or any(len(set(term)) < len(term) for term in (*equation.inputs, equation.output)):
        return None
    result = axis_labels(equation.output, output)

    def run(term: str, x: Shape) -> Run:
        return tuple(result.index(label) if label in result else None for label in axis_labels(term, x))

    return Axes(tuple(map(run, equation.inputs, operands)))


def axis_labels(term: str, x: Shape) -> list[str | int]:
    """A label for each axis. Those of the ellipsis are numbered from its end, as they broadcast."""
    front, ellipsis, back = term.partition(ELLIPSIS)
    return [*front, *range(len(front + back) - rank_of(x) if ellipsis else 0, 0), *back]


@kernel("Einsum")
def einsum(op: OpView, *operands: Array) -> Any:
    is_plain = parse_equation(op.attr("equation")) is not None and _can_multiply(op, *operands)
    return np.einsum(op.attr("equation"), *operands, optimize=True) if is_plain else None


@flops_fn("Einsum")
def einsum_flops(op: OpView, output: Shape, *operands: Shape) -> Dim | None:
    equation = parse_equation(op.attr("equation"))
    if equation is None:
        return None
    return sum(_label_shapes(op, equation, operands).values(), Shape.of(len(operands))).size
