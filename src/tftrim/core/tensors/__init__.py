"""Element types and constant tensors, whose bytes stay where they are until someone needs them."""

from tftrim.core.tensors import dtypes
from tftrim.core.tensors.bounds import Bounds
from tftrim.core.tensors.codec import decode_tensor, encode_tensor
from tftrim.core.tensors.dtypes import DType
from tftrim.core.tensors.region import OpenFile, Region
from tftrim.core.tensors.tensor import (
    LARGE_BYTES,
    MAX_RANK,
    MAX_TRACKED_ELEMENTS,
    Array,
    ArrayTensor,
    ComputedTensor,
    StoredTensor,
    Tensor,
    TensorError,
    as_array,
    as_tensor,
    fits_array,
)

__all__ = [
    "LARGE_BYTES",
    "MAX_RANK",
    "MAX_TRACKED_ELEMENTS",
    "Array",
    "ArrayTensor",
    "Bounds",
    "ComputedTensor",
    "DType",
    "OpenFile",
    "Region",
    "StoredTensor",
    "Tensor",
    "TensorError",
    "as_array",
    "as_tensor",
    "decode_tensor",
    "dtypes",
    "encode_tensor",
    "fits_array",
]
