"""Damaged transforms strings, and `--shape` and `--set` arguments through `optimize`."""

import re

import numpy as np

import tftrim
from support.fuzzing import Target, mutate_bytes
from support.graphs import graph
from tftrim.old_tools import transform_graph
from tftrim.old_tools.transforms import TRANSFORMS

NETWORK = graph(
    "raw: f32[n,4,4,2]",
    """
    x = Neg(raw); padded = MirrorPad(Identity(x), [[0,0],[1,1],[1,1],[0,0]], mode='REFLECT')
    c = Mul(Conv2D(padded, w, strides=[1,1,1,1], padding='VALID'), Abs([1.0, 2.0]))
    no, yes = Switch(c, Less(Size(c), 9)); a, b = Split(3, Merge(Relu(no), yes), num_split=2)
    y = ConcatV2(a, b, 0, after=[NoOp()])
    """,
    w=np.arange(36, dtype="f").reshape(3, 3, 2, 2),
).SerializeToString()
RECIPES = [
    'strip_unused_nodes(type=float, shape="1,4,4,2", name=x, type_for_name=half, shape_for_name="-1,4,4,2")',
    "remove_nodes(op=Identity, op=Mul, max_inputs=2) fold_constants(ignore_errors=true, exclude_op=Abs)",
    "fold_constants(max_constant_size_in_bytes=4, exclude_node=c) fold_batch_norms fuse_pad_and_conv",
    "round_weights(num_steps=4) quantize_weights(minimum_size=2) obfuscate_names merge_duplicate_nodes",
    "rename_op(old_op_name=Relu, new_op_name=Abs) rename_node(old_node_name=a, new_node_name=z) backport_concatv2",
    "rename_attribute(old_attribute_name=N, new_attribute_name=N) remove_attribute(attribute_name=_a, op_name=Split)",
    'insert_logging(op=Split, message="a b", first_n=-1) set_device(device="/cpu:0") remove_control_dependencies',
]
WORDS = sorted({*re.findall(r"\w+", " ".join(RECIPES)), "T", "value", "num_split", "Const", "Switch", "y", "0"})

INPUT_TYPES = ("f32", "f16", "bf16", "c64", "i32", "u8", "i64", "bool", "string")
ARGUMENTS = [b"batch,2\n[1, 0]", b"[1, ?]\n1", b"(3,2,)\n[[0], [1]]"]
VALUES = ["1e999", "-1", "nan", "null", "true", '"a"', "{}", "[[]]", "[1,[2]]", "9" * 30, "[" * 70 + "1" + "]" * 70]


def run_transforms(data, folder):
    (folder / "in.pb").write_bytes(NETWORK)
    text = data.decode(errors="surrogateescape")
    transform_graph(str(folder / "in.pb"), str(folder / "out.pb"), ["x"], ["y"], text, as_text=False)


def mutate_recipe(data, rng):
    parts = re.split(rb"(\w+)", data)
    parts[rng.choice(range(1, len(parts), 2) or [0])] = rng.choice(WORDS).encode()
    longer = data + b" " + rng.choice([*TRANSFORMS, *RECIPES]).encode()
    return rng.choice([mutate_bytes(data, rng), b"".join(parts), longer])


def narrow_inputs(data, folder):
    """A shape and a value, on a line each. The length of the text picks the value's type."""
    shape, _, value = data.decode(errors="surrogateescape").partition("\n")
    dtype = INPUT_TYPES[len(data) % len(INPUT_TYPES)]
    model = graph(f"x: f32; k: {dtype}", "y = Reshape(x, Shape(Relu(x))); z = Identity(k); n = Size(x)")
    tftrim.optimize(model, shapes={"x": shape}, values={"k": value}).to_bytes()


def mutate_arguments(data, rng):
    other_value = data.partition(b"\n")[0] + b"\n" + rng.choice(VALUES).encode() + b" " * rng.randrange(9)
    return rng.choice([mutate_bytes(data, rng), other_value])


TARGETS = {
    "transforms": Target(run_transforms, lambda: [recipe.encode() for recipe in RECIPES], mutate_recipe),
    "input-arguments": Target(narrow_inputs, lambda: ARGUMENTS, mutate_arguments),
}
