"""Damaged graphs through `check`, `shapes` and `info`, and damaged `--shape` arguments."""

import json

from google.protobuf.message import DecodeError

import tftrim
from support.fuzzing import Target, mutate_bytes
from support.graphs import function, graph
from tftrim.api.info import describe_package
from tftrim.api.model import open_package
from tftrim.core import proto

MORE = function("more", "i: i32; a: f32", "c = Less(i, 2)", "c")
GROW = function("grow", "i: i32; a: f32", "j = AddV2(i, 1); b = ConcatV2(a, a, 0)", "j, b")
FLIP = function("flip", "a: f32", "b = Transpose(a, [1,0])", "b")
TEXTS = [
    """
    c = Conv2D(Reshape(x, [-1,2,2,1]), Fill([1,1,1,2], 1.0), strides=[1,1,1,1], padding='SAME')
    p = MaxPool(Relu(c), ksize=[1,2,2,1], strides=[1,2,2,1], padding='VALID')
    a, b = Split(1, Squeeze(p, squeeze_dims=[1,2]), num_split=2); y = MatMul(a, b, transpose_b=True)
    """,
    """
    i, v = While(0, x, cond=fn('more'), body=fn('grow')); f = PartitionedCall(v, f=fn('flip'), Tout=[f32])
    y = If(i, flip(f), then_branch=fn('flip'), else_branch=fn('flip'), Tout=[f32])
    """,
    """
    e = Enter(x, frame_name='loop'); m = Merge(e, e); last, go = Switch(m, LoopCond(Less(Size(m), 9)))
    back = NextIteration(Neg(go)); y = GatherV2(Exit(last), Range(0, Size(x), 1), 0)
    """,
]
NUMBERS = (0, 1, -1, 2, 3, 7, 101, 2**31 - 1)


def seeds():
    graph_defs = [graph("x: f32[n,4]", text, functions=[MORE, GROW, FLIP]) for text in TEXTS]
    next(node for node in graph_defs[-1].node if node.op == "Merge").input[1] = "back"
    return [graph_def.SerializeToString() for graph_def in graph_defs]


def damage(data, rng):
    try:
        graph_def = proto.GraphDef.FromString(data)
    except DecodeError:  # a guided run also keeps inputs that are no graph
        return mutate_bytes(data, rng)
    nodes = [*graph_def.node, *(node for each in graph_def.library.function for node in each.node_def)]
    nodes = nodes or [graph_def.node.add()]
    for _ in range(rng.randint(1, 3)):
        rng.choice([rename, rewire, change_attr, change_attr])(rng.choice(nodes), rng.choice(nodes), rng)
    return graph_def.SerializeToString()


def rename(node, other, rng):
    field = rng.choice(["name", "op", "op"])
    setattr(node, field, rng.choice([getattr(other, field), getattr(other, field), "", "flip", "a:1"]))


def rewire(node, other, rng):
    inputs, start = list(node.input), rng.randint(0, len(node.input))
    new = rng.choice([[], [other.name], [f"^{other.name}"], [f"{other.name}:1"], list(other.input)])
    inputs[start : start + rng.randint(0, 1)] = new
    node.input[:] = inputs


def change_attr(node, other, rng):
    name, number = rng.choice(sorted(node.attr) or ["T"]), rng.choice(NUMBERS)
    value = node.attr[name]
    match rng.choice(["drop", "borrow", value.WhichOneof("value"), value.WhichOneof("value")]):
        case "borrow" if other.attr:
            value.ParseFromString(other.attr[rng.choice(sorted(other.attr))].SerializeToString())
        case "i" | "type" as field:
            setattr(value, field, number)
        case "list":
            value.list.i[:] = rng.choices(NUMBERS, k=rng.randint(0, 5))
        case "shape":
            value.shape.dim.add(size=number)
        case "tensor":
            value.tensor.ClearField("tensor_content")
            value.tensor.int_val[:] = rng.choices(NUMBERS, k=2)
        case "func":
            value.func.name = rng.choice(["more", "grow", "flip", "absent"])
        case _:
            del node.attr[name]


def inspect_graph(data, folder):
    tftrim.check(data)
    json.dumps(tftrim.infer_shapes(data, functions=True).as_json())
    json.dumps(describe_package(open_package(data), None).as_json())


def check_shape(data, folder):
    tftrim.check(graph("x: f32", TEXTS[0]), shapes={"x": data.decode(errors="replace")})


TARGETS = {
    "graph": Target(inspect_graph, seeds, damage),
    "shape-argument": Target(check_shape, lambda: [b"batch,4", b"[1, ?, 4]", b"8"]),
}
