"""Choose the large weights that stay constants in a SavedModel, although a variable loads sooner.

oneDNN lays constant weights out for its kernel once, and variable ones on every request.
"""

from __future__ import annotations

from tftrim.rewrite import Scope, Stage, graph_pass
from tftrim.targets import Target
from tftrim.targets.cpu import CONVOLUTIONS, may_run_on_cpu
from tftrim.transforms.lower.variables import MIN_VARIABLE_BYTES, KeptConstants, has_checkpoint

_ROW_READERS = (
    *("Gather", "GatherV2"),
    *(f"SparseSegment{kind}{suffix}" for kind in ("Sum", "Mean", "SqrtN") for suffix in ("", "WithNumSegments")),
)
MAX_EMBEDDING_BYTES = 2 << 20
_MAX_EMBEDDINGS_BYTES = 16 << 20
"""For one, and for all. Beyond these the slower loading counts for more."""


def _has_choice(target: Target) -> bool:
    return has_checkpoint(target) and may_run_on_cpu(target)


@graph_pass(Stage.LOWER, ops=CONVOLUTIONS, when=_has_choice, choice=True)
def keep_filters_constant(scope: Scope) -> None:
    """Leave the filters of a convolution in the graph. With oneDNN, one in a variable is up to 200 times slower."""
    _keep_weights(scope, CONVOLUTIONS)


@graph_pass(Stage.LOWER, ops=("MatMul",), when=_has_choice, choice=True, by_default=False)
def keep_matrices_constant(scope: Scope) -> None:
    """Leave a dense layer's weights in the graph. With oneDNN that suits large requests, and can slow small ones."""
    _keep_weights(scope, ("MatMul",))


@graph_pass(Stage.LOWER, ops=_ROW_READERS, when=has_checkpoint)
def keep_embeddings_constant(scope: Scope) -> None:
    """Leave small embeddings in the graph. Reading a variable takes as long as looking a few rows up."""
    kept, room = scope.job.memo(KeptConstants), _MAX_EMBEDDINGS_BYTES
    tables = dict.fromkeys(node.inputs[0].node for node in scope.sweep.order if node.op in _ROW_READERS and node.inputs)
    sizes = {const: const.tensor.nbytes for const in tables if const.tensor is not None and const not in kept}
    for const, size in sorted(sizes.items(), key=lambda item: item[1]):
        if MIN_VARIABLE_BYTES <= size <= min(room, MAX_EMBEDDING_BYTES) and scope.record(const, const):
            kept.add(const)
            room -= size


def _keep_weights(scope: Scope, ops: tuple[str, ...]) -> None:
    kept = scope.job.memo(KeptConstants)
    for const in [node.inputs[1].node for node in scope.sweep.order if node.op in ops and len(node.inputs) == 2]:
        is_large = const.tensor is not None and const.tensor.nbytes >= MIN_VARIABLE_BYTES
        if is_large and const not in kept and scope.record(const, const):
            kept.add(const)
