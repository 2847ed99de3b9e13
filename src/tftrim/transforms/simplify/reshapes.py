"""Reshape, Squeeze and ExpandDims keep the elements in order, so only the last of a chain matters."""

from __future__ import annotations

from itertools import islice

from tftrim.core.dims import equal, less
from tftrim.ir import Node, Value
from tftrim.rewrite import Math, Patch, rule
from tftrim.rewrite.cost import ops_saved
from tftrim.rewrite.operands import RESHAPING_OPS, sole
from tftrim.rewrite.pattern import ANY, op, var
from tftrim.rewrite.results import reshaped
from tftrim.rewrite.sizes import SizeBuilder
from tftrim.semantics import is_elementwise

_MAX_OPS_BETWEEN = 8
_MAX_TARGET_USES = 64


@rule(*RESHAPING_OPS, math=Math.EXACT)
def drop_idle_reshapes(node: Node, patch: Patch) -> Patch | None:
    """A Reshape or Squeeze to the shape that its input has -> that input."""
    x = node.inputs[0]
    return patch.replace(node, x) if x.shape.same_as(node.output.shape) else None


@rule(*RESHAPING_OPS, math=Math.EXACT)
def merge_reshapes(node: Node, patch: Patch) -> Patch | None:
    """A chain of Reshape, Squeeze and ExpandDims -> one or none, also across elementwise ops."""
    between: list[tuple[Node, Value]] = []
    value = node.inputs[0]
    while not (first := value.produced_by(*RESHAPING_OPS)):
        if len(between) == _MAX_OPS_BETWEEN or not (operand := _only_operand(value)):
            return None
        between.append((value.node, operand))
        value = operand
    if between and not value.has_one_use:
        return None
    moved = first.inputs[0]
    for model, operand in reversed(between):
        moved = patch.like(model, *[moved if each is operand else each for each in model.inputs])
    new = _ending_like(node, first, moved, patch)
    return None if new is None else patch.replace(node, new)


def _only_operand(value: Value) -> Value | None:
    """The input of an elementwise op that nothing else uses, and whose other operands, if any, are scalars."""
    node = sole(value)
    tensors = {each for each in node.inputs if each.shape.rank != 0} if node and is_elementwise(node) else None
    return None if tensors is None or len(tensors) > 1 else next(iter(tensors), value.node.inputs[0])


def _ending_like(last: Node, first: Node, x: Value, patch: Patch) -> Value | None:
    """`x`, which has the shape that `first` was given, in the shape that `last` gives."""
    new = reshaped(x, last.output.shape, patch)
    if new is not None or last.op != "Reshape":
        return new
    target = last.inputs[1]
    if first.op != "Reshape" or less(0, x.shape.size) or _ignores_empty_axes(target):
        return patch.like(last, x, target)
    new = patch.like(last, x, target)
    return new if new.shape.same_as(last.output.shape) else None


def _ignores_empty_axes(target: Value) -> bool:
    """Beside a 0, TensorFlow solves a -1 from the input's other sizes, which an earlier Reshape may have changed."""
    sizes = target.elements
    return sizes is not None and any(all(equal(size, special) is False for size in sizes) for special in (-1, 0))


@rule(op.Reshape(op.Reshape(var.x, ANY).sole, ANY), math=Math.EXACT)
def spell_out_shared_targets(patch: Patch, node: Node, x: Value) -> Patch | None:
    """Two Reshapes that a -1 keeps apart -> one to a target without it, where enough pairs share that target."""
    shape = node.output.shape
    if (target := SizeBuilder(patch, node).reshape_target(shape)) is None:
        return None
    patch.replace(node, patch.like(node, x, target))
    others = [user for user, _ in islice(node.inputs[1].uses, _MAX_TARGET_USES) if user is not node]
    pairs = sum(u.op == "Reshape" and u.output.shape == shape and bool(sole(u.inputs[0], "Reshape")) for u in others)
    return patch if ops_saved(patch) + pairs > 0 else None


@rule("BiasAdd", math=Math.EXACT)
def add_biases_before_reshaping(node: Node, patch: Patch) -> Patch | None:
    """BiasAdd(Reshape(MatMul)) -> Reshape(BiasAdd(MatMul)), which TensorFlow fuses."""
    reshape = sole(node.inputs[0], *RESHAPING_OPS)
    if reshape is None or node.attr("data_format") != "NHWC" or not node.output.shape.rank:
        return None
    product, *arguments = reshape.inputs
    if not sole(product, "MatMul") or not equal(product.shape[-1], node.output.shape[-1]):
        return None
    return patch.replace(node, patch.like(reshape, patch.like(node, product, node.inputs[1]), *arguments))
