"""Compute each run-time size once, and as directly as possible."""

from tftrim.core.dims import Expr
from tftrim.core.tensors import dtypes
from tftrim.ir import Node, Value
from tftrim.ir.node import CONTROL_FLOW_OPS
from tftrim.rewrite import ANY_OP, Math, Patch, rule
from tftrim.rewrite.admission import used_nodes
from tftrim.rewrite.cost import ops_saved
from tftrim.rewrite.sizes import SizeBuilder, constant_target


@rule("Reshape", math=Math.EXACT)
def fix_reshape_targets(node: Node, patch: Patch) -> Patch | None:
    """A computed Reshape target -> a constant with -1, where at most one size is unknown."""
    data, target = node.inputs
    if target.tensor is not None or (sizes := constant_target(node.output.shape)) is None:
        return None
    if max(sizes, default=0) >= 1 << 31 and target.dtype is dtypes.int32:
        return None
    return patch.replace(node, patch.like(node, data, patch.const(sizes, target.dtype)))


@rule(ANY_OP, math=Math.EXACT)
def share_sizes(node: Node, patch: Patch) -> Patch | None:
    """Shape arithmetic -> an earlier tensor that holds the same sizes."""
    for value in node.outputs:
        if value.fact.content is not None and _is_spelled_out(value):
            assert value.dtype is not None
            if earlier := SizeBuilder(patch, node, value.dtype).existing(value.shape, value.fact.content):
                patch.replace(value, earlier)
    return patch if patch.replacements else None


@rule(ANY_OP, math=Math.EXACT)
def shorten_size_arithmetic(node: Node, patch: Patch) -> Patch | None:
    """Slices, Packs, Gathers and products of shapes -> the fewest ops that give the same sizes."""
    value = node.outputs[0]
    elements = value.fact.content
    if elements is None or not _is_spelled_out(value) or value.shape.rank not in (0, 1):
        return None
    assert value.dtype is not None
    builder = SizeBuilder(patch, node, value.dtype)
    built = builder.vector(elements) if value.shape.rank else builder.scalar(elements[0])
    if built is None:
        return None
    saved = ops_saved(patch.replace(value, built))
    return patch if saved > 0 or (saved == 0 and _now_reads_an_input(node, patch)) else None


def _is_spelled_out(value: Value) -> bool:
    elements = value.fact.content or ()
    is_known = None not in elements and any(isinstance(element, Expr) for element in elements)
    return is_known and bool(value.uses) and value.dtype in dtypes.INDEX_TYPES and value.node.op not in CONTROL_FLOW_OPS


def _now_reads_an_input(node: Node, patch: Patch) -> bool:
    """A size that comes from an input leaves the tensor in the middle to one consumer, which the runtime can fuse."""
    if node.op not in ("Shape", "Size") or not node.inputs[0].node.inputs:
        return False
    return all(
        not value.node.inputs for new in used_nodes(patch) for value in new.inputs if value.node not in patch.staged
    )
