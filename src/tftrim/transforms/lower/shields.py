"""Keep TensorFlow from making, as it loads the model, a rewrite that changes an answer."""

from __future__ import annotations

from tftrim.ir import Graph, Node, Value
from tftrim.rewrite import Math, Scope, Stage, graph_pass
from tftrim.semantics.elementwise import EXACT_UNARY_OPS
from tftrim.targets.fusions import ACTIVATIONS, BATCH_NORM_OPS, DENSE_ACTIVATIONS, LAYER_OPS
from tftrim.targets.grappler import KEEP, Sight, meets_grappler
from tftrim.targets.hazards import HAZARDOUS_OPS, Cover, Harm, Hazard, find_hazards, was_given
from tftrim.targets.hazards.hazard import is_rounded

_TOTAL_OPS = frozenset(
    {
        *(*LAYER_OPS, *BATCH_NORM_OPS, *ACTIVATIONS, *DENSE_ACTIVATIONS, *EXACT_UNARY_OPS),
        *("Const", "ReadVariableOp", "ResourceGather", "GatherV2", "OneHot", "Identity", "Cast"),
        *("Add", "AddV2", "AddN", "BiasAdd", "Sub", "Mul", "Maximum", "Minimum", "Sum", "Max", "MaxPool", "AvgPool"),
        *("Reshape", "Squeeze", "ExpandDims", "Transpose", "Pad", "ConcatV2", "Pack", "Split", "Slice", "StridedSlice"),
    }
)
"""These make no NaN of finite numbers."""


@graph_pass(Stage.LOWER, ops=HAZARDOUS_OPS, when=meets_grappler, required=True)
def shield_from_runtime(scope: Scope) -> None:
    """Mark the nodes and constants from which TensorFlow's own optimizer would get other answers."""
    order, module = scope.sweep.order, scope.job.module
    new, rectified = [], set()
    for finder, subject, hazard in find_hazards(order, Sight(scope.graph, order, is_sure=False)):
        if hazard.harm is Harm.FAULT or not was_given(module, finder, subject):
            new.append((subject, hazard))
        elif hazard.harm is Harm.NAN:
            rectified.add(subject)
    numbers = _free_of_nan(order, rectified) if any(hazard.harm is Harm.NAN for _, hazard in new) else set()
    veils: dict[tuple[Value, bool], Value] = {}
    for hazard in [hazard for subject, hazard in new if _matters(hazard, subject, scope, numbers)]:
        _shield(scope, hazard, veils)


def keep(graph: Graph, node: Node) -> None:
    graph.set_attrs(node, node.attrs.updated(**{KEEP: True}))


def _matters(hazard: Hazard, subject: Node, scope: Scope, numbers: set[Value]) -> bool:
    math = scope.job.settings.math
    if hazard.harm in (Harm.FAULT, Harm.RISK):
        return True
    if hazard.harm is Harm.ROUNDING and subject.output in scope.ties:
        return True
    if math is Math.FAST:
        return False
    if hazard.harm is Harm.NAN:
        return hazard.operand not in numbers
    return math is Math.EXACT or hazard.harm is Harm.REGROUPING


def _free_of_nan(order: list[Node], rectified: set[Node]) -> set[Value]:
    """The values that no NaN reaches, or none that the model as given would let through a `rectified` layer."""
    numbers: set[Value] = set()
    for node in order:
        is_total = node.op in _TOTAL_OPS and all(value in numbers for value in node.inputs)
        numbers.update(v for v in node.outputs if not is_rounded(v) or node in rectified or (is_total and not v.is_fed))
    return numbers


def _shield(scope: Scope, hazard: Hazard, veils: dict[tuple[Value, bool], Value]) -> None:
    """TensorFlow folds the veil of a constant away once Grappler is done."""
    graph, user, operand = scope.graph, hazard.user, hazard.operand
    if hazard.cover is Cover.MARK and operand.tensor is None and operand.node.inputs:
        if KEEP not in operand.node.attrs and scope.record(operand.node, operand.node):
            keep(graph, operand.node)
    elif operand in user.inputs and scope.record(user, user):
        key = operand, hazard.cover is Cover.COMPUTATION
        if key not in veils:
            op, inputs = ("Maximum", [operand, operand]) if key[1] else ("Identity", [operand])
            veils[key] = graph.add(graph.make(f"{operand.node.name}/kept", op, inputs, operand.node.device)).output
            keep(graph, veils[key].node)
        graph.set_inputs(user, [veils[key] if value is operand else value for value in user.inputs])
