"""The inputs that a kernel takes although its op's shape function refuses them.

TensorFlow runs the shape functions as it imports a graph, so such a graph loads only while that rank is unknown.
"""

from __future__ import annotations

from tftrim.ir import Node

_RANKS = {
    "ConcatV2": {"axis": 0},
    "Fill": {"dims": 1, "value": 0},
    "Range": {"start": 0, "limit": 0, "delta": 0},
    "Reshape": {"shape": 1},
    "MaxPoolV2": {"ksize": 1, "strides": 1},
    **{op: {"padding_value": 0} for op in ("MatrixDiagPartV2", "MatrixDiagPartV3")},
}
"""By op and argument, the only rank that the shape function accepts."""
_BIAS_OPS = ("BiasAdd", "BiasAddGrad")

STRICT_OPS = (*_RANKS, *_BIAS_OPS, "ScatterNdNonAliasingAdd")


def refused_ports(node: Node) -> list[int]:
    """The inputs whose rank TensorFlow must not learn."""
    if node.op not in STRICT_OPS or not node.operator.is_understood:
        return []
    ranks = {
        name: (port, rank)
        for name, ports in node.operator.input_ranges.items()
        for port in ports
        if port < len(node.inputs) and (rank := node.inputs[port].shape.rank) is not None
    }
    return [port for name, (port, rank) in ranks.items() if not _accepts(node, name, port, rank)]


def _accepts(node: Node, argument: str, port: int, rank: int) -> bool:
    if node.op in _BIAS_OPS:
        return port > 0 or rank != 2 or node.attr("data_format") != "NCHW"
    if node.op == "ScatterNdNonAliasingAdd":
        return argument != "indices" or rank != 1
    return _RANKS[node.op].get(argument, rank) == rank
