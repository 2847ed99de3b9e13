"""Drop, merge and absorb Transposes, each of which copies its whole input."""

from __future__ import annotations

from collections.abc import Sequence

from tftrim.ir import Node, Value
from tftrim.rewrite import Math, Patch, rule
from tftrim.rewrite.operands import is_complex, is_large, normal_axes, sole
from tftrim.rewrite.results import replace_reshaped
from tftrim.semantics.contractions import BATCH_MATMUL_OPS, ELLIPSIS, Equation, parse_equation
from tftrim.semantics.reductions import REDUCTION_OPS
from tftrim.transforms.simplify.reductions import reduced_axes

_TRANSPOSE_OPS = ("Transpose", "ConjugateTranspose")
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


def _transposed(x: Value, order: Sequence[int], patch: Patch, *, conjugate: bool) -> Value:
    return patch.op("ConjugateTranspose" if conjugate else "Transpose", x, patch.const(list(order)))


@rule(*_TRANSPOSE_OPS, math=Math.EXACT)
def drop_idle_transposes(node: Node, patch: Patch) -> Patch | None:
    """A Transpose that moves no axis, or only axes of size 1 -> its input, or a Reshape."""
    x, order = node.inputs[0], permutation(node)
    if order is None:
        return None
    if order == sorted(order):
        return patch.replace(node, patch.op("Conj", x) if _conjugates(node) else x)
    moved = [axis for axis in order if x.shape[axis] != 1]
    return replace_reshaped(node.output, x, patch) if moved == sorted(moved) and not _conjugates(node) else None


@rule(*_TRANSPOSE_OPS, math=Math.EXACT)
def merge_transposes(node: Node, patch: Patch) -> Patch | None:
    """Transpose(Transpose(x, p), q) -> Transpose(x, p[q])."""
    inner = node.inputs[0].produced_by(*_TRANSPOSE_OPS)
    p, q = permutation(inner), permutation(node)
    if inner is None or p is None or q is None or len(p) != len(q):
        return None
    conjugate = _conjugates(inner) != _conjugates(node)
    return patch.replace(node, _transposed(inner.inputs[0], [p[axis] for axis in q], patch, conjugate=conjugate))


@rule("Conj", *_TRANSPOSE_OPS, math=Math.EXACT)
def use_conjugate_transpose(node: Node, patch: Patch) -> Patch | None:
    """Conj and Transpose, in either order -> ConjugateTranspose."""
    inner = sole(node.inputs[0], *(_TRANSPOSE_OPS if node.op == "Conj" else ("Conj",)))
    if inner is None or not is_complex(node.output):
        return None
    transpose = inner if node.op == "Conj" else node
    op = "Transpose" if _conjugates(transpose) else "ConjugateTranspose"
    return patch.replace(node, patch.op(op, inner.inputs[0], transpose.inputs[1]))


def _is_a_flag_of(product: Node, transpose: Node) -> bool:
    """Whether the product's flags do what the Transpose does. Those of a batched product also conjugate."""
    order = permutation(transpose)
    if order is None or len(order) < 2 or order != [*range(len(order) - 2), len(order) - 1, len(order) - 2]:
        return False
    return _conjugates(transpose) == (product.op != "MatMul" and is_complex(transpose.output))


@rule(*_MATMUL_FLAGS, math=Math.SAFE)
def transpose_by_flags(node: Node, patch: Patch) -> Patch | None:
    """A Transpose of the last two axes before a matrix product -> the product's flag."""
    for index, flag in enumerate(_MATMUL_FLAGS[node.op]):
        transpose = node.inputs[index].produced_by(*_TRANSPOSE_OPS)
        if transpose is not None and _is_a_flag_of(node, transpose):
            operands = list(node.inputs)
            operands[index] = transpose.inputs[0]
            return patch.replace(node, patch.like(node, *operands, **{flag: not node.attr(flag)}))
    return None


@rule(*_TRANSPOSE_OPS, math=Math.SAFE)
def swap_transposed_products(node: Node, patch: Patch) -> Patch | None:
    """Transpose(MatMul(a, b)) -> the product of b and a with both flags flipped, if no large operand gains one."""
    product = sole(node.inputs[0], *_MATMUL_FLAGS)
    if product is None or not _is_a_flag_of(product, node) or product.inputs[0].dtype is not product.inputs[1].dtype:
        return None
    first, second = _MATMUL_FLAGS[product.op]
    if any(is_large(operand) and not product.attr(flag) for operand, flag in zip(product.inputs, (first, second))):
        return None  # reading it transposed takes longer than the Transpose
    flags = {first: not product.attr(second), second: not product.attr(first)}
    return patch.replace(node, patch.like(product, *reversed(product.inputs), **flags))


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
        operands, terms = list(node.inputs), list(equation.inputs)
        operands[index] = transpose.inputs[0]
        terms[index] = "".join(label for _, label in sorted(zip(order, labels)))
        return patch.replace(
            node, patch.like(node, *operands, equation=_spelled(equation._replace(inputs=tuple(terms))))
        )
    return None


@rule("Transpose", math=Math.SAFE)
def transpose_einsum_results(node: Node, patch: Patch) -> Patch | None:
    """A Transpose after an Einsum -> the order of the result's labels."""
    einsum, order = sole(node.inputs[0], "Einsum"), permutation(node)
    equation = einsum and parse_equation(einsum.attr("equation"))
    if not einsum or not equation or order is None or ELLIPSIS in equation.output or len(order) != len(equation.output):
        return None
    if is_large(node.output) and order != [*order[:-1], len(order) - 1]:
        return None  # with oneDNN, a Transpose moves the last axis faster than the Einsum would
    reordered = equation._replace(output="".join(equation.output[axis] for axis in order))
    return patch.replace(node, patch.like(einsum, *einsum.inputs, equation=_spelled(reordered)))


@rule(*REDUCTION_OPS, math=Math.SAFE)
def reduce_without_transposing(node: Node, patch: Patch) -> Patch | None:
    """A Transpose that only moves the axes of the reduction after it -> that reduction, over the original axes."""
    transpose = node.inputs[0].produced_by("Transpose")
    order = permutation(transpose)
    if transpose is None or order is None or (axes := reduced_axes(node)) is None or node.attr("keep_dims"):
        return None
    reduced = [source for axis, source in enumerate(order) if axis in axes]
    kept = [source for source in order if source not in reduced]
    if kept != sorted(kept) or reduced != sorted(reduced):
        return None
    return patch.replace(node, patch.like(node, transpose.inputs[0], patch.const(reduced)))
