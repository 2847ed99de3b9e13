"""Graphs that TensorFlow 1.15 refuses as they are, and runs once they are made for it."""

import numpy as np

from support.graphs import function, graph
from tftrim.core import proto
from tftrim.core.ops import encode_attr
from tftrim.core.tensors import dtypes

_ARRAYS = {
    "w": np.arange(9, dtype="float32").reshape(3, 3),
    "k": np.linspace(-1, 1, 12, dtype="float32").reshape(2, 2, 3, 1),
}
_FUNCTIONS = [
    function("product", "a: f32", "r = MatMul(a, w, grad_a=False, grad_b=True)", "r", **_ARRAYS),
    function("negated", "a: f32", "r = Neg(a)", "r"),
]
_BRANCHES = "branches=[fn('product'), fn('negated')], Tout=[f32]"
_VARIABLE = """
    v = VarHandleOp(dtype=f32, shape=[3], shared_name='v', debug_name='v/')
    stored = AssignVariableOp(v, x, validate_shape=True)
    y = ReadVariableOp(v, dtype=f32, after=[DisableCopyOnRead(v, after=[stored])])
"""
_TEXTS = {
    "default attrs": ("x: f32[n,3]", "y = MatMul(x, w, transpose_b=True, grad_a=False, grad_b=False)"),
    "branches": ("x: f32[n,3]; i: i32[]", f"y = StatelessCase(FloorMod(i, 2), x, {_BRANCHES})"),
    "variable": ("x: f32[3]", _VARIABLE),
    "batch matmul": ("x: f32[n,3,3]", "y = BatchMatMulV3(x, Tanh(x), Tout=f32, adj_y=True)"),
    "diagonals": ("x: f32[n,3,3]", "y = MatrixDiagPartV3(x, 1, 0.0); y2 = MatrixDiagV3(y, 0, -1, -1, 0.0)"),
    "sparse segments": ("x: f32[3,2]", "y = SparseSegmentMean(x, [0, 2, 1], i64([0, 0, 1]))"),
    "explicit padding": (
        "x: f32[n,5,5,3]",
        "y = DepthwiseConv2dNative(x, k, strides=[1,1,1,1], padding='EXPLICIT', explicit_paddings=[0,0,2,0,0,1,0,0])",
    ),
    "numeric check": ("x: f32[n]", "y = CheckNumericsV2(x, message='x')"),
    "fake quantization": ("x: f32[n]", "y = QuantizeAndDequantizeV4(x, -1.0, 1.0, range_given=True, axis=-1)"),
}


def _example_parser():
    """Its several list args are beyond the text form."""
    text = """
        none = string([]); sparse = string(['ids']); dense = string(['a', 'b']); default = f32([])
        parse = NoOp()
    """
    model = graph("s: string[n]", text)
    parser = next(node for node in model.node if node.name == "parse")
    parser.op = "ParseExampleV2"
    parser.input.extend(["s", "none", "sparse", "dense", "none", "default", "default"])
    attrs = {"Tdense": (dtypes.float32,) * 2, "num_sparse": 1, "sparse_types": (dtypes.int64,)}
    for name, value in (attrs | {"ragged_value_types": (), "ragged_split_types": ()}).items():
        encode_attr(value, parser.attr[name])
    parser.attr["dense_shapes"].list.shape.extend([proto.TensorShapeProto(), proto.TensorShapeProto(dim=[{"size": 2}])])
    return model


def newer_graph(name):
    if name == "examples":
        return _example_parser()
    return graph(*_TEXTS[name], functions=_FUNCTIONS if name == "branches" else (), **_ARRAYS)


NEWER_GRAPHS = [*_TEXTS, "examples"]
