"""Exact older spellings of newer ops. They apply only where the target release cannot run the node."""

from __future__ import annotations

from tftrim.core.tensors import dtypes
from tftrim.ir import Node
from tftrim.rewrite import Math, Patch, Stage, rule
from tftrim.transforms.lower.retarget import names_a_release

_SPARSE_SEGMENT_OPS = [
    f"SparseSegment{kind}{suffix}" for kind in ("Sum", "Mean", "SqrtN") for suffix in ("", "WithNumSegments")
]


def _is_too_new(node: Node, patch: Patch) -> bool:
    return not patch.scope.job.can_run(node.operator)


@rule("BatchMatMulV3", math=Math.EXACT, stage=Stage.LOWER, when=names_a_release, required=True)
def respell_batch_matmul(node: Node, patch: Patch) -> Patch | None:
    """BatchMatMulV3 on one dtype -> BatchMatMulV2."""
    if not _is_too_new(node, patch) or not (node.attr("Ta") is node.attr("Tb") is node.attr("Tout")):
        return None
    product = patch.op("BatchMatMulV2", *node.inputs, adj_x=node.attr("adj_x"), adj_y=node.attr("adj_y"))
    return patch.replace(node, product)


@rule(
    "MatrixDiagV3",
    "MatrixDiagPartV3",
    "MatrixSetDiagV3",
    math=Math.EXACT,
    stage=Stage.LOWER,
    when=names_a_release,
    required=True,
)
def respell_diagonal(node: Node, patch: Patch) -> Patch | None:
    """MatrixDiagV3 and its kin, on one diagonal or aligned left -> their V2."""
    offsets = node.inputs[node.operator.input_ranges["k"].start].ints
    is_single = offsets is not None and len(set(offsets)) == 1
    if not _is_too_new(node, patch) or not (is_single or node.attr("align") == "LEFT_LEFT"):
        return None
    return patch.replace(node, patch.op(node.op.replace("V3", "V2"), *node.inputs))


@rule(*_SPARSE_SEGMENT_OPS, math=Math.EXACT, stage=Stage.LOWER, when=names_a_release, required=True)
def narrow_segment_ids(node: Node, patch: Patch) -> Patch | None:
    """SparseSegmentSum and its kin, on int64 segment ids -> the same on int32 ones."""
    if not _is_too_new(node, patch) or node.attr("Tsegmentids") is not dtypes.int64:
        return None
    data, indices, segments, *count = node.inputs
    return patch.replace(node, patch.op(node.op, data, indices, patch.op("Cast", segments, DstT=dtypes.int32), *count))


@rule("DepthwiseConv2dNative", math=Math.SAFE, stage=Stage.LOWER, when=names_a_release, required=True)
def pad_before_depthwise(node: Node, patch: Patch) -> Patch | None:
    """A depthwise convolution with explicit padding -> Pad and a VALID one."""
    pads = node.attr("explicit_paddings")
    if not _is_too_new(node, patch) or node.attr("padding") != "EXPLICIT" or len(pads) != 8:
        return None
    image, kernel = node.inputs
    padded = patch.op("Pad", image, list(zip(pads[::2], pads[1::2])))
    return patch.replace(node, patch.like(node, padded, kernel, padding="VALID", explicit_paddings=()))


@rule("ParseExampleV2", math=Math.EXACT, stage=Stage.LOWER, when=names_a_release, required=True)
def respell_parse_example(node: Node, patch: Patch) -> Patch | None:
    """ParseExampleV2 of a vector, with constant keys and no ragged features -> ParseExample."""
    records, names, sparse_keys, dense_keys, _, *defaults = node.inputs
    sparse, dense = sparse_keys.const, dense_keys.const
    if not _is_too_new(node, patch) or records.shape.rank != 1 or node.attr("ragged_value_types"):
        return None
    if sparse is None or dense is None or (sparse.size, dense.size) != (node.attr("num_sparse"), len(defaults)):
        return None
    keys = [patch.const(key, dtypes.string) for key in (*sparse.flat, *dense.flat)]
    shared = {name: node.attr(name) for name in ("sparse_types", "Tdense", "dense_shapes")}
    parser = patch.node(
        "ParseExample", records, names, *keys, *defaults, Nsparse=sparse.size, Ndense=dense.size, **shared
    )
    return patch.replace(node, parser.outputs)
