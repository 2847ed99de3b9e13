"""What LiteRT's built-in ops cannot do, so that a model which converted still does."""

from collections.abc import Iterable

_TENSORFLOW_ONLY = ("StringToHashBucket", "StringSplit", "SparseCross", "SparseSegment", "ParseExample", "AsString")


def needs_tensorflow_ops(ops: Iterable[str]) -> bool:
    """Whether a model with these ops surely runs there only with TensorFlow's own kernels. Only those join strings."""
    return any(op.startswith(_TENSORFLOW_ONLY) for op in ops)
