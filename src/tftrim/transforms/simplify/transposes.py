"""Drop, merge and absorb Transposes, each of which copies its whole input."""

from __future__ import annotations

from tftrim.ir import Node, Value
from tftrim.rewrite import Math, Patch, rule
from tftrim.rewrite.operands import is_complex, is_large, normal_axes, reduced_axes, sole
from tftrim.rewrite.pattern import ANY, op, var
from tftrim.rewrite.results import reshaped, with_input
from tftrim.semantics.contractions import BATCH_MATMUL_OPS, ELLIPSIS, Equation, parse_equation
from tftrim.semantics.reductions import REDUCTION_OPS

x = var.x

_TRANSPOSE = op("Transpose", "ConjugateTranspose")
_MOVED = _TRANSPOSE(x, ANY).named("move")
_MATMUL_FLAGS = {"MatMul": ("transpose_a", "transpose_b"), **dict.fromkeys(BATCH_MATMUL_OPS, ("adj_x", "adj_y"))}


def permutation(transpose: Node | None) -> list[int] | None:
    """The constant permutation, if the input is known to have its rank. TensorFlow lets any pass for a vector."""
    if transpose is None:
        return None
    x, order = transpose.inputs
    axes = order.ints
    return normal_axes(axes, len(axes)) if axes is not None and x.shape.rank in (None, len(axes)) else None


def _conjugates(transpose: Node) -> bool:
    return transpose.op == "ConjugateTranspose" and is_complex(transpose.output)


@rule(_TRANSPOSE(x, ANY), math=Math.EXACT)
def drop_idle_transposes(patch: Patch, node: Node, x: Value) -> Value | None:
    """A Transpose that moves no axis, or only axes of size 1 -> its input, or a Reshape."""
    if (order := permutation(node)) is None:
        return None
    if order == sorted(order):
        return patch.op("Conj", x) if _conjugates(node) else x
    moved = [axis for axis in order if x.shape[axis] != 1]
    return reshaped(x, node.output.shape, patch) if moved == sorted(moved) and not _conjugates(node) else None


@rule(_TRANSPOSE(_MOVED, ANY), math=Math.EXACT)
def merge_transposes(patch: Patch, node: Node, move: Node, x: Value) -> Value | None:
    """Transpose(Transpose(x, p), q) -> Transpose(x, p[q])."""
    p, q = permutation(move), permutation(node)
    if p is None or q is None or len(p) != len(q):
        return None
    conjugates = _conjugates(move) != _conjugates(node)
    return patch.op("ConjugateTranspose" if conjugates else "Transpose", x, patch.const([p[axis] for axis in q]))


@rule(op.Conj(_MOVED.sole) | _TRANSPOSE(op.Conj(x).sole, ANY).named("move"), math=Math.EXACT)
def use_conjugate_transpose(patch: Patch, move: Node, x: Value) -> Value | None:
    """Conj and Transpose, in either order -> ConjugateTranspose."""
    name = "Transpose" if _conjugates(move) else "ConjugateTranspose"
    return patch.op(name, x, move.inputs[1]) if is_complex(x) else None


def _is_a_flag_of(product: Node, transpose: Node) -> bool:
    """Whether the product's flags do what the Transpose does. Those of a batched product also conjugate."""
    order = permutation(transpose)
    if order is None or len(order) < 2 or order != [*range(len(order) - 2), len(order) - 1, len(order) - 2]:
        return False
    return _conjugates(transpose) == (product.op != "MatMul" and is_complex(transpose.output))


@rule(op(*_MATMUL_FLAGS)(_MOVED, ANY) | op(*_MATMUL_FLAGS)(var.first, _MOVED), math=Math.SAFE)
def transpose_by_flags(patch: Patch, node: Node, move: Node, x: Value, first: Value | None) -> Value | None:
    """A Transpose of the last two axes before a matrix product -> the product's flag."""
    flag = _MATMUL_FLAGS[node.op][index := int(first is not None)]
    return with_input(node, index, x, patch, **{flag: not node.attr(flag)}) if _is_a_flag_of(node, move) else None


@rule(_TRANSPOSE(op(*_MATMUL_FLAGS)(var.a, var.b).sole.named("product"), ANY), math=Math.SAFE)
def swap_transposed_products(patch: Patch, node: Node, product: Node, a: Value, b: Value) -> Value | None:
    """Transpose(MatMul(a, b)) -> the product of b and a with both flags flipped, if no large operand gains one."""
    first, second = _MATMUL_FLAGS[product.op]
    if (is_large(a) and not product.attr(first)) or (is_large(b) and not product.attr(second)):
        return None  # reading it transposed takes longer than the Transpose
    flags = {first: not product.attr(second), second: not product.attr(first)}
    return patch.like(product, b, a, **flags) if _is_a_flag_of(product, node) and a.dtype is b.dtype else None


def _spelled(equation: Equation) -> str:
    return f"{','.join(equation.inputs)}->{equation.output}".replace(ELLIPSIS, "...")


@rule("Einsum", math=Math.SAFE)
def transpose_einsum_operands(node: Node, patch: Patch) -> Patch | None:
    """A Transpose before an Einsum -> the order of that operand's labels."""
    equation = parse_equation(node.attr("equation"))
    if equation is None or len(equation.inputs) != len(node.inputs):
        return None
    for index, labels in enumerate(equation.inputs):
        transpose = sole(node.inputs[index], "Transpose")
        order = permutation(transpose)
        if transpose is None or order is None or ELLIPSIS in labels or len(order) != len(labels):
            continue
        terms = list(equation.inputs)
        terms[index] = "".join(label for _, label in sorted(zip(order, labels)))
        reordered = _spelled(equation._replace(inputs=tuple(terms)))
        return patch.replace(node, with_input(node, index, transpose.inputs[0], patch, equation=reordered))
    return None


@rule(op.Transpose(op.Einsum(...).sole.named("einsum"), ANY), math=Math.SAFE)
def transpose_einsum_results(patch: Patch, node: Node, einsum: Node) -> Value | None:
    """A Transpose after an Einsum -> the order of the result's labels."""
    equation, order = parse_equation(einsum.attr("equation")), permutation(node)
    if equation is None or order is None or ELLIPSIS in equation.output or len(order) != len(equation.output):
        return None
    if is_large(node.output) and order != [*order[:-1], len(order) - 1]:
        return None  # with oneDNN, a Transpose moves the last axis faster than the Einsum would
    reordered = equation._replace(output="".join(equation.output[axis] for axis in order))
    return patch.like(einsum, *einsum.inputs, equation=_spelled(reordered))


@rule(op(*REDUCTION_OPS)(op.Transpose(x, ANY).named("transpose"), ANY, keep_dims=False), math=Math.SAFE)
def reduce_without_transposing(patch: Patch, node: Node, transpose: Node, x: Value) -> Value | None:
    """A Transpose that only moves the axes of the reduction after it -> that reduction, over the original axes."""
    order, axes = permutation(transpose), reduced_axes(node)
    if order is None or axes is None:
        return None
    reduced = [source for axis, source in enumerate(order) if axis in axes]
    kept = [source for source in order if source not in reduced]
    return patch.like(node, x, patch.const(reduced)) if kept == sorted(kept) and reduced == sorted(reduced) else None
