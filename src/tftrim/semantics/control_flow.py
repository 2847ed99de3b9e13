"""Branches, loops and calls: TensorFlow 1's Switch and Merge, and the functional If, Case and While."""

from collections.abc import Sequence
from functools import reduce

from tftrim.core.dims import Shape
from tftrim.core.ops import FunctionRef
from tftrim.core.tensors import as_tensor, dtypes
from tftrim.ir import DEAD, UNKNOWN, Effect, Fact
from tftrim.ir.node import CASE_OPS, IF_OPS, WHILE_OPS
from tftrim.semantics.registry import shape_fn
from tftrim.semantics.view import OpView

MAX_LOOP_PASSES = 16
"""Each pass over a loop loses some knowledge or is the last. After this many, all of it is given up."""


@shape_fn("Switch", "RefSwitch", ranks=(None, 0), effect=Effect.NONE)
def switch(op: OpView, data: Shape, predicate: Shape) -> Sequence[Fact]:
    taken = op.constant_int(1)
    outputs = [op.facts[0]] * 2
    if op.node.inputs[0] is op.node.inputs[1] and taken is None and data.rank == 0:
        outputs = [Fact.of(as_tensor(value)) for value in (False, True)]
    return [fact if taken in (None, port) else DEAD for port, fact in enumerate(outputs)]


@shape_fn("Merge", "RefMerge", effect=Effect.NONE)
def merge(op: OpView, *inputs: Shape) -> Sequence[Fact]:
    live = [index for index, fact in enumerate(op.facts) if not fact.is_dead]
    index = Fact.of(as_tensor(live[0])) if len(live) == 1 else Fact(Shape.SCALAR)
    return reduce(Fact.relax, op.facts), index


@shape_fn("Enter", "Exit", "NextIteration", "LoopCond", effect=Effect.NONE)
@shape_fn("RefEnter", "RefExit", "RefNextIteration", effect=Effect.NONE)
def frame_edge(op: OpView, value: Shape) -> Fact:
    return op.facts[0]


@shape_fn("ControlTrigger", effect=Effect.WRITE)
def control_trigger(op: OpView) -> Sequence[Shape]:
    return ()


@shape_fn("PartitionedCall", "StatefulPartitionedCall")
def call(op: OpView, *arguments: Shape) -> Fact | Sequence[Fact]:
    return _results(op, [op.attr("f")], op.facts, always=True)


@shape_fn(*IF_OPS, *CASE_OPS)
def branch(op: OpView, selector: Shape, *arguments: Shape) -> Fact | Sequence[Fact]:
    taken = taken_branch(op)
    return _results(op, branches(op) if taken is None else [taken], op.facts[1:], always=taken is not None)


def branches(op: OpView) -> Sequence[FunctionRef]:
    """Indexed by the selector's value."""
    return (op.attr("else_branch"), op.attr("then_branch")) if op.name in IF_OPS else op.attr("branches")


def taken_branch(op: OpView) -> FunctionRef | None:
    selector = op.constant_int(0)
    if selector is None or op.facts[0].shape.rank != 0:
        return None
    choices = branches(op)
    if op.name in IF_OPS:
        return choices[selector != 0]
    return choices[selector if 0 <= selector < len(choices) else -1]


def _results(
    op: OpView, functions: Sequence[FunctionRef], arguments: Sequence[Fact], *, always: bool
) -> Fact | list[Fact]:
    results = [op.call(function, arguments, always=always) for function in functions]
    known = [each for each in results if each is not None and len(each) == op.output_count]
    if len(known) < len(results):
        return UNKNOWN
    return [reduce(Fact.relax, alternatives) for alternatives in zip(*known)]


@shape_fn(*WHILE_OPS)
def while_loop(op: OpView, *initial: Shape) -> Sequence[Fact]:
    """Relax the loop variables until they cover every turn."""
    variables = list(op.facts)
    if is_false(op.call(op.attr("cond"), variables)):
        return variables
    for _ in range(MAX_LOOP_PASSES):
        results = op.call(op.attr("body"), variables)
        if results is None or len(results) != len(variables):
            break
        relaxed = [before.widen(after) for before, after in zip(variables, results)]
        if relaxed == variables:
            op.call(op.attr("cond"), variables)
            return variables
        variables = relaxed
    variables = [UNKNOWN] * len(variables)
    op.call(op.attr("body"), variables)
    op.call(op.attr("cond"), variables)
    return variables


def is_false(results: Sequence[Fact] | None) -> bool:
    tensor = results[0].tensor if results else None
    return tensor is not None and tensor.dtype is dtypes.bool_ and tensor.shape == () and tensor.ints == (0,)
