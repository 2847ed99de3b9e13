"""The groups of nodes that the importer takes for one layer, although it lacks some of their ops."""

from __future__ import annotations

from typing import Any

from tftrim.ir import Node, Value
from tftrim.targets.opencv.wiring import is_constant, source

Idiom = tuple[Any, ...]
"""An op and its operands: other idioms, `C` for a constant, `X` for the layer's input, and `ANY`."""

C, X, ANY = "constant", "input", "any"

_SHAPE = ("Shape", X)
_SIZE = ("StridedSlice", _SHAPE, C, C, C)
_SCALED = ("Mul", _SIZE, C)
_OTHER_SCALED = ("Mul", ("StridedSlice", ("Shape", ANY), C, C, C), C)
_SHRUNK = ("Cast", ("RealDiv", ("Cast", ("StridedSlice", ("Shape", ANY), C, C, C)), C))
_INVERSE_DEVIATION = ("Rsqrt", ("Add", C, C))
_EXP = ("Exp", ("Sub", X, ("Max", X, C)))
_MEAN = ("Mean", X, C)
_VARIANCE = ("Mean", ("SquaredDifference", X, ("StopGradient", _MEAN)), C)
_LAST_SIZE = ("Slice", _SHAPE, ("Pack", ("Sub", C, C)), C)

_IDIOMS: dict[str, list[Idiom]] = {
    "BatchNorm": [
        ("Add", ("Mul", X, factor), ("Sub", C, ("Mul", C, factor)))
        for factor in (_INVERSE_DEVIATION, ("Mul", _INVERSE_DEVIATION, C))
    ],
    "Flatten": [
        ("Reshape", X, ("Pack", *sizes))
        for sizes in ((_SIZE, C), (("StridedSlice", C, C, C, C), C), (C, ("Prod", _SIZE, C)))
    ],
    "Softmax": [
        ("RealDiv", _EXP, ("Sum", _EXP, C)),
        *(("Reshape", ("Softmax", ("Reshape", X, rows)), _SHAPE) for rows in (C, ("ConcatV2", C, _LAST_SIZE, C))),
    ],
    "Reshape": [("Reshape", X, ("Pack", _SIZE, C, C, C))],
    "ReshapeLike": [("Reshape", X, ("Shape", ANY))],
    "Conv2DBackpropInput": [
        ("Conv2DBackpropInput", ("Pack", _SIZE, size, size, C), C, X) for size in (_SCALED, ("Add", _SCALED, C))
    ],
    "Resize": [
        *((op, X, _SCALED) for op in ("ResizeNearestNeighbor", "ResizeBilinear")),
        *(("ResizeBilinear", X, ("Pack", size, size)) for size in (_OTHER_SCALED, _SHRUNK)),
    ],
    "Conv2D": [
        ("BatchToSpaceND", (op, ("SpaceToBatchND", X, C, C), C), C, C) for op in ("Conv2D", "DepthwiseConv2dNative")
    ],
    "L2Normalize": [("Mul", X, ("Rsqrt", ("Maximum", ("Sum", ("Square", X), C), C)))],
    "MVN": [("RealDiv", ("Sub", X, _MEAN), ("Pow", ("Add", _VARIANCE, C), C))],
    "PReLU": [("Add", ("Relu", X), ("Mul", slopes, ("Relu", ("Neg", X)))) for slopes in (C, ("Neg", C))],
    "LeakyRelu": [("Maximum", ("Mul", X, C), X)],
    "ClipByValue": [("Maximum", ("Minimum", X, C), C)],
}
_BY_ROOT: dict[str, list[tuple[str, Idiom]]] = {}
for _layer, _idioms in _IDIOMS.items():
    for _idiom in _idioms:
        _BY_ROOT.setdefault(_idiom[0], []).append((_layer, _idiom))


def find_idiom(node: Node) -> tuple[str, list[Node]] | None:
    """The layer that ends in this node, and its other nodes."""
    for layer, idiom in _BY_ROOT.get(_op(node), ()):
        if found := _match(idiom, node.output, ([], None)):
            return layer, found[0][1:]
    return None


_Found = tuple[list[Node], Value | None]
"""The nodes so far, and the layer's input."""


def _match(idiom: Idiom | str, value: Value, found: _Found | None) -> _Found | None:
    value = source(value)
    if found is None or idiom == ANY:
        return found
    nodes, x = found
    if idiom == C:
        return found if is_constant(value) else None
    if idiom == X:
        return (nodes, value) if x in (None, value) and not is_constant(value) else None
    node = value.node
    if _op(node) != idiom[0] or len(node.inputs) != len(idiom) - 1:
        return None
    for inputs in (node.inputs, node.inputs[::-1]) if idiom[0] in ("Add", "Mul", "Maximum") else (node.inputs,):
        found = [*nodes, node], x
        for operand, given in zip(idiom[1:], inputs):
            found = _match(operand, given, found)
        if found:
            return found
    return None


def _op(node: Node) -> str:
    return "Add" if node.op == "AddV2" else node.op
