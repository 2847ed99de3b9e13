"""TensorProtos decode as TensorFlow's kernels decode them, and survive being encoded."""

import numpy as np
import pytest
from google.protobuf import text_format

from support import oracle
from tftrim.core import proto
from tftrim.core.tensors import as_tensor, decode_tensor, dtypes, encode_tensor

INTEGERS = "int8 int16 int32 int64 uint8 uint16 uint32 uint64"
NAMES = f"float16 bfloat16 float32 float64 {INTEGERS} complex64 complex128 bool string"


def as_tensorflow_reads(message):
    graph_def = proto.GraphDef()
    node = graph_def.node.add(name="c", op="Const")
    node.attr["dtype"].type = message.dtype
    node.attr["value"].tensor.CopyFrom(message)
    return oracle.run(graph_def, ["c"])[0][0]


def parsed(dtype, values, size=3):
    return text_format.Parse(f"dtype: {dtype} tensor_shape {{ dim {{ size: {size} }} }} {values}", proto.TensorProto())


@pytest.mark.parametrize("name", NAMES.split())
@pytest.mark.parametrize("shape", [(), (1,), (0, 2), (2, 3), "repeated"])
def test_every_dtype_round_trips(name, shape):
    dtype, message = dtypes.from_name(name), proto.TensorProto()
    array = oracle.sample(dtype, (1,) if shape == "repeated" else shape, np.random.default_rng(1))
    array = np.tile(array, 4) if shape == "repeated" else np.asarray(array, dtype.numpy)
    encode_tensor(as_tensor(array, dtype), message)
    oracle.assert_same(array, decode_tensor(message).array(), exact=True)
    oracle.assert_same(array, np.asarray(as_tensorflow_reads(message), dtype.numpy), exact=True)


@pytest.mark.parametrize(
    ("dtype", "values"),
    [
        ("DT_FLOAT", ""),
        ("DT_FLOAT", "float_val: [1, 2]"),
        ("DT_FLOAT", "float_val: [1, 2, 3, 4]"),
        ("DT_HALF", "half_val: 15360"),
        ("DT_INT8", "int_val: [-1, 300]"),
        ("DT_UINT64", "uint64_val: [14695981039346656037, 1099511628211]"),
        ("DT_COMPLEX64", "scomplex_val: [1, 2]"),
        ("DT_STRING", ""),
        ("DT_STRING", "string_val: ['a', 'b']"),
        ("DT_STRING", r"tensor_content: '\001\000\002abc'"),
        ("DT_UINT8", r"tensor_content: '\001\002\003' int_val: 9"),
    ],
)
def test_value_lists_follow_tensorflow(dtype, values):
    message = parsed(dtype, values)
    oracle.assert_same(as_tensorflow_reads(message), decode_tensor(message).array(), exact=True)


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (parsed("DT_FLOAT", "tensor_content: 'abc'"), "has 3 bytes"),
        (parsed("DT_STRING", "tensor_content: 'abc'"), "not 3 strings"),
        (parsed("DT_FLOAT", "", size=-1), "not a valid"),
    ],
)
def test_a_broken_tensor_says_why(message, cause):
    assert cause in decode_tensor(message).fault


def test_python_integers_on_both_sides_of_the_sign_bit_stay_exact():
    numbers = [[14695981039346656037, 1]]
    assert as_tensor(numbers).array().tolist() == numbers
