"""What a CPU refuses or gets wrong, although another runtime runs it."""

from __future__ import annotations

from collections.abc import Iterator

from tftrim.ir import Node
from tftrim.report.risks.run import Place, Risk, Run
from tftrim.targets import Runtime
from tftrim.targets.grappler import Sight
from tftrim.targets.hazards import Harm, find_hazards
from tftrim.targets.hazards.fused_kernels import grouped_convolutions, normalizations

_ONEDNN_OPS = (
    *("Conv2D", "Conv3D", "DepthwiseConv2dNative", "Conv2DBackpropInput", "Conv3DBackpropInputV2"),
    *("MaxPool", "MaxPool3D", "AvgPool", "AvgPool3D"),
)
"""With channels first, only oneDNN runs these on a CPU."""
_GPU_OPS = ("MaxPoolV2", "DepthToSpace", "SpaceToDepth")


def refused_layouts(run: Run) -> Iterator[Risk]:
    ops = {Runtime.GPU: (), Runtime.OPENCV: (), Runtime.ONEDNN: _GPU_OPS}.get(run.runtime, _ONEDNN_OPS + _GPU_OPS)
    for place in run.of(*ops):
        if str(layout := place.node.attr("data_format")).startswith("NC"):
            cpu = "a CPU without oneDNN" if place.node.op in _ONEDNN_OPS else "a CPU"
            cure = "`tftrim optimize --channels-last` converts it, and `--target gpu` silences this warning"
            yield place.risk("channels-first", f"{cpu} refuses {place.node.op} in the layout {layout}", cure)


def wrong_fusions(run: Run) -> Iterator[Risk]:
    """Those that TensorFlow is sure to make as it loads the model."""
    cure = "`tftrim optimize` writes a model that is safe from that"
    for trace in run.survey.traces() if run.runtime not in (Runtime.GPU, Runtime.OPENCV) else ():
        nodes = run.survey.nodes(trace)
        sight = Sight(trace.graph, nodes, is_sure=True)
        for finder, subject, hazard in find_hazards(nodes, sight):
            place = Place(subject, trace)
            if hazard.harm is not Harm.FAULT:
                continue
            if finder is normalizations and _is_fused_layer_norm(place, sight):
                epsilon = float(sight.number(hazard.operand))
                fault = f"with oneDNN, TensorFlow runs this layer norm with an epsilon of 0.001 instead of {epsilon:g}"
                yield place.risk("wrong-fusion", fault, cure, finder)
            elif finder is grouped_convolutions and run.runtime is not Runtime.ONEDNN:
                fault = "without oneDNN, TensorFlow fuses this grouped convolution with its bias, and then fails"
                yield place.risk("wrong-fusion", fault, cure, finder)


def _is_fused_layer_norm(root: Place, sight: Sight) -> bool:
    """`x * factor + (beta - mean * factor)` on rows, where the factor is the root times a constant gamma."""

    def with_constant(node: Node, op: str) -> list[Node]:
        users = (user for user in node.output.consumers if user.op == op and not user.controls)
        idle = 1 if op == "Mul" else 0  # such an op is removed first
        return [user for user in users if any(sight.is_constant(v) and sight.number(v) != idle for v in user.inputs)]

    factors = with_constant(root.node, "Mul") if root.fact(root.node.output).shape.rank in (2, 3) else []
    return any(with_constant(user, "Sub") for factor in factors for user in factor.output.consumers if user.op == "Mul")
