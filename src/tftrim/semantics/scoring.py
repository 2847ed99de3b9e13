"""Losses, the best of a row of scores, and connectionist temporal classification."""

from collections.abc import Sequence

from tftrim.core.dims import Dim, Shape, less_equal
from tftrim.core.tensors import Bounds
from tftrim.semantics.axes import Axes, aligned, only, rank_of
from tftrim.semantics.registry import axes_fn, bounds_fn, shape_fn
from tftrim.semantics.tracking import agreed
from tftrim.semantics.view import OpView


@shape_fn("L2Loss")
def l2_loss(op: OpView, value: Shape) -> Shape:
    return Shape.SCALAR


@shape_fn("SoftmaxCrossEntropyWithLogits")
def cross_entropy(op: OpView, logits: Shape, labels: Shape) -> Sequence[Shape]:
    both = logits.broadcast(labels)
    op.require(both.rank in (None, 2), f"the logits {logits} and the labels {labels} must broadcast to a matrix")
    return [both.with_rank(2)[:1], both.with_rank(2)]


@shape_fn("SparseSoftmaxCrossEntropyWithLogits", ranks=(2, 1))
def sparse_cross_entropy(op: OpView, logits: Shape, labels: Shape) -> Sequence[Shape]:
    batch = _one_label_each(op, logits, labels)
    return [batch, batch + logits[1:]]


@shape_fn("InTopK", "InTopKV2", ranks=(2, 1, 0))
def in_top_k(op: OpView, predictions: Shape, targets: Shape, *k: Shape) -> Shape:
    return _one_label_each(op, predictions, targets)


def _one_label_each(op: OpView, scores: Shape, labels: Shape) -> Shape:
    return Shape.of(agreed(op, scores[0], labels[0], "the batch sizes of the scores and the labels", scores, labels))


@shape_fn("TopK", "TopKV2", ranks=(None, 0))
def top_k(op: OpView, scores: Shape, *k: Shape) -> Shape:
    count: Dim | None = op.scalar(1) if k else op.attr("k")
    op.require(less_equal(0, count), f"k is negative: {count}")
    op.require(
        less_equal(count, scores.with_rank_at_least(1)[-1]), f"cannot take the top {count} of each row of {scores}"
    )
    return scores.with_dim(-1, op.new_size(at_most=scores[-1]) if count is None else count)


@axes_fn("TopK", "TopKV2")
def top_k_axes(op: OpView, output: Shape, scores: Shape, *k: Shape) -> Axes:
    last = rank_of(output) - 1
    return Axes(only(op, aligned(scores, output)), mixed=(last,), loose=last)


@shape_fn("NthElement", ranks=(None, 0))
def nth_element(op: OpView, scores: Shape, position: Shape) -> Shape:
    return scores.with_rank_at_least(1)[:-1]


@shape_fn("IsotonicRegression")
def isotonic_regression(op: OpView, scores: Shape) -> Shape:
    return scores


def _sequence_batch(op: OpView, logits: Shape, lengths: Shape) -> Shape:
    return Shape.of(agreed(op, logits[1], lengths[0], "the batch sizes of the logits and the lengths", logits, lengths))


@shape_fn("CTCLoss", ranks=(3, 2, 1, 1))
def ctc_loss(op: OpView, logits: Shape, indices: Shape, labels: Shape, lengths: Shape) -> Sequence[Shape]:
    return [_sequence_batch(op, logits, lengths), logits]


@shape_fn("CTCGreedyDecoder", "CTCBeamSearchDecoder", ranks=(3, 1))
def ctc_decoder(op: OpView, logits: Shape, lengths: Shape) -> Sequence[Shape]:
    """Each path is a sparse tensor. All their indices come first, then all values, then all dense shapes."""
    paths = op.attr("top_paths") or 1
    counts = [op.new_size(path) for path in range(paths)]
    return [
        *(Shape.of(count, 2) for count in counts),
        *(Shape.of(count) for count in counts),
        *[Shape.of(2)] * paths,
        _sequence_batch(op, logits, lengths) + Shape.of(paths),
    ]


@bounds_fn("TopK", "TopKV2")
def top_k_bounds(op: OpView) -> list[Bounds | None]:
    return [op.bounds(0), op.positions(op.facts[0].shape[-1], 1)]
