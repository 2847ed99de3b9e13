"""Compute before a loop what every turn would compute alike."""

from __future__ import annotations

from collections.abc import Sequence

from tftrim.core.dims import Shape
from tftrim.core.tensors import dtypes
from tftrim.ir import Effect, Fact, Node, Value
from tftrim.ir.graph import clone
from tftrim.rewrite import Scope, Stage, graph_pass
from tftrim.rewrite.operands import normal_axes
from tftrim.semantics import ELEMENTWISE_OPS
from tftrim.semantics.elementwise import takes_any_values
from tftrim.transforms.control_flow.loop_forms import Loop, find_loops

_HOISTED_OPS = frozenset({*ELEMENTWISE_OPS, "Transpose", "ExpandDims", "Squeeze", "MatMul"})
_COMMON_TYPES = (dtypes.float32, dtypes.float64, dtypes.int32, dtypes.int64, dtypes.bool_)


@graph_pass(Stage.FACTS)
def hoist_invariants(scope: Scope) -> None:
    """Move an op out of a loop if its inputs never change and it cannot fail, for the loop may not run."""
    for loop in find_loops(scope):
        if any(_is_hoistable(loop, node) for node in loop.nodes()) and loop.claim():
            for node in [node for node in loop.nodes() if _is_hoistable(loop, node)]:
                _hoist(loop, node)


def _is_hoistable(loop: Loop, node: Node) -> bool:
    if node.op not in _HOISTED_OPS or node.effect is not Effect.NONE or not node.output.uses:
        return False
    if node.output in loop.scope.shared_buffers or not loop.scope.shared_buffers.isdisjoint(node.inputs):
        return False  # a turn may overwrite it
    # In a frame, one Enter must go for the one that comes.
    outer = {value: source for value in node.inputs if (source := loop.outside(value))}
    frees_entry = any(value.node.op != "Enter" or value.consumers == [node] for value in outer)
    constants = [value.node for value in node.inputs if value not in outer]
    if not frees_entry or not all(each.tensor and each.tensor.is_readable for each in constants):
        return False
    facts = [outer[v].fact if v.node.tensor is None else Fact.of(v.node.tensor) for v in node.inputs]
    is_plain = all(value.dtype in _COMMON_TYPES for value in (*node.inputs, *outer.values(), node.output))
    return is_plain and all(map(loop.is_unconditional, (node, *constants))) and _cannot_fail(node, facts)


def _cannot_fail(node: Node, facts: Sequence[Fact]) -> bool:
    if node.op in ELEMENTWISE_OPS:
        shapes = [fact.shape for fact in facts if fact.shape != Shape.SCALAR]
        return takes_any_values(node) and all(shape.same_as(shapes[0]) for shape in shapes[1:])
    if node.op == "Squeeze":
        squeezed = normal_axes(node.attr("squeeze_dims"), facts[0].shape.rank)
        return squeezed is not None and all(facts[0].shape[axis] == 1 for axis in squeezed)
    first, second = facts[0].shape, facts[1].shape
    if node.op == "MatMul":
        inner = (
            (first[0 if node.attr("transpose_a") else 1], second[int(node.attr("transpose_b"))])
            if first.rank == second.rank == 2
            else None
        )
        return inner is not None and inner[0] is not None and inner[0] == inner[1]
    axes, rank = facts[1].tensor.ints if facts[1].tensor else None, first.rank
    if axes is None or rank is None:
        return False
    if node.op == "Transpose":
        return second.rank == 1 and sorted(axes) == list(range(rank))
    return len(axes) == 1 and -rank - 1 <= axes[0] <= rank


def _hoist(loop: Loop, node: Node) -> None:
    graph = loop.scope.graph
    sources = {value: source for value in node.inputs if (source := loop.outside(value))}
    anchor = next(iter(sources.values()))
    hoisted = clone(node, node.name)
    hoisted.is_new = True  # outside the loop, the name may have stood for other values
    hoisted.inputs = [sources.get(value) or _constant_beside(loop.scope, value, anchor) for value in node.inputs]
    graph.add(hoisted)
    loop.scope.guards.inherit(hoisted)
    hoisted.output.fact = loop.scope.sweep.outputs_of(hoisted)[0]
    inner = loop.bring_in(hoisted.output)
    # In a frame, the control inputs are what stops the node's users once the test fails.
    constants = [value.node for value in node.inputs if value not in sources]
    stand_in = loop.graph.add(loop.graph.make(node.name, "Identity", [inner], node.device))
    stand_in.effect = Effect.NONE
    loop.graph.add_controls(stand_in, [control for each in constants for control in each.controls])
    loop.graph.substitute(node, stand_in)


def _constant_beside(scope: Scope, constant: Value, anchor: Value) -> Value:
    copy = scope.graph.add(clone(constant.node, constant.node.name))
    copy.is_new = True
    if anchor.node.frame:
        scope.graph.add_controls(copy, [scope.anchor(anchor)])
    copy.output.fact = scope.sweep.outputs_of(copy)[0]
    return copy.output
