"""Write a small image classifier as exporters leave it: batch norms, shape arithmetic and a dead dropout branch.

Usage: python examples/make_demo_model.py OUT.pb
"""

import sys
from pathlib import Path

import numpy as np
from google.protobuf import text_format

from tftrim.core import proto

FLOAT, INT, BOOL = "type: DT_FLOAT", "type: DT_INT32", "type: DT_BOOL"
TYPES = {"float32": FLOAT, "int32": INT, "bool": BOOL}

graph = proto.GraphDef(versions={"producer": 134})
random = np.random.default_rng(0)


def add(name: str, op: str, *inputs: str, **attrs: str) -> str:
    """`attrs` are AttrValues in text form."""
    node = graph.node.add(name=name, op=op, input=inputs)
    for key, value in attrs.items():
        text_format.Parse(value, node.attr[key])
    return name


def const(name: str, value: object, dtype: str = "float32", after: tuple[str, ...] = ()) -> str:
    array = np.asarray(value, dtype)
    add(name, "Const", *after, dtype=TYPES[dtype])
    tensor = graph.node[-1].attr["value"].tensor
    tensor.dtype, tensor.tensor_content = graph.node[-1].attr["dtype"].type, array.tobytes()
    for size in array.shape:
        tensor.tensor_shape.dim.add(size=size)
    return name


def weight(name: str, *shape: int, low: float = -0.3) -> str:
    return add(f"{name}/read", "Identity", const(name, random.uniform(low, 0.3, shape)), T=FLOAT)


def conv_block(name: str, x: str, channels: int, filters: int) -> str:
    kernel = weight(f"{name}/kernel", 3, 3, channels, filters)
    x = add(f"{name}/conv", "Conv2D", x, kernel, T=FLOAT, strides="list { i: [1, 2, 2, 1] }", padding='s: "SAME"')
    variance = weight(f"{name}/variance", filters, low=0.1)
    variance = add(f"{name}/guarded", "AddV2", variance, const(f"{name}/epsilon", 1e-3), T=FLOAT)
    scale = add(f"{name}/rsqrt", "Rsqrt", variance, T=FLOAT)
    scale = add(f"{name}/scale", "Mul", scale, weight(f"{name}/gamma", filters), T=FLOAT)
    x = add(f"{name}/centered", "Sub", x, weight(f"{name}/mean", filters), T=FLOAT)
    x = add(f"{name}/scaled", "Mul", x, scale, T=FLOAT)
    x = add(f"{name}/shifted", "AddV2", x, weight(f"{name}/beta", filters), T=FLOAT)
    return add(f"{name}/relu", "Relu", x, T=FLOAT)


def flatten(x: str, width: int) -> str:
    bounds = [const(f"flatten/{name}", [at], "int32") for name, at in (("begin", 0), ("end", 1), ("step", 1))]
    shape = add("flatten/shape", "Shape", x, T=FLOAT)
    batch = add("flatten/batch", "StridedSlice", shape, *bounds, T=INT, Index=INT, shrink_axis_mask="i: 1")
    target = add("flatten/target", "Pack", batch, const("flatten/width", width, "int32"), T=INT, N="i: 2")
    return add("flatten/reshape", "Reshape", x, target, T=FLOAT)


def dropout(x: str) -> str:
    switch = add("dropout/switch", "Switch", x, const("is_training", False, "bool"), T=FLOAT)
    noise = add(
        "dropout/noise", "RandomUniform", add("dropout/shape", "Shape", f"{switch}:1", T=FLOAT), T=INT, dtype=FLOAT
    )
    dropped = add("dropout/dropped", "Mul", f"{switch}:1", add("dropout/mask", "Round", noise, T=FLOAT), T=FLOAT)
    return add("dropout/merge", "Merge", switch, dropped, T=FLOAT, N="i: 2")


if __name__ == "__main__":
    sizes = " ".join(f"dim {{ size: {size} }}" for size in (-1, 32, 32, 3))
    x = add("image", "Placeholder", dtype=FLOAT, shape=f"shape {{ {sizes} }}")
    for index, (channels, filters) in enumerate([(3, 8), (8, 16), (16, 32)]):
        x = conv_block(f"block{index}", x, channels, filters)
    x = add("dense/matmul", "MatMul", dropout(flatten(x, 512)), weight("dense/kernel", 512, 10), T=FLOAT)
    add("scores", "Softmax", add("dense/add", "AddV2", x, weight("dense/bias", 10), T=FLOAT), T=FLOAT)
    Path(sys.argv[1]).write_bytes(graph.SerializeToString())
