"""Op signatures as data, attr values, and what an op becomes once its attrs are bound."""

from tftrim.core.ops.attrs import NO_ATTRS, Attrs, FunctionRef, Placeholder, RawAttr, decode_attr, encode_attr
from tftrim.core.ops.operator import Fault, Operator
from tftrim.core.ops.registry import OpTable, builtin_ops, define_op

__all__ = [
    "NO_ATTRS",
    "Attrs",
    "Fault",
    "FunctionRef",
    "OpTable",
    "Operator",
    "Placeholder",
    "RawAttr",
    "builtin_ops",
    "decode_attr",
    "define_op",
    "encode_attr",
]
