"""Store a matrix the way that MatMul reads it fastest, even if an embedding shares it, as in a language model."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tftrim.analysis.effects import MAX_CALL_DEPTH
from tftrim.core.dims import less_equal
from tftrim.core.tensors import as_tensor, dtypes
from tftrim.ir import Graph, Node, Value, ancestors
from tftrim.ir.graph import clone
from tftrim.ir.node import BRANCH_OPS, CALLER_OPS, WHILE_OPS
from tftrim.rewrite import Job, Math, Scope, Stage, graph_pass
from tftrim.rewrite.operands import is_large, is_replaceable
from tftrim.targets import Runtime, Target
from tftrim.transforms.control_flow.callers import find_callers
from tftrim.views.linear import TransposedTensor

_GATHERS = ("Gather", "GatherV2")
_MANY_ROWS = 8192
"""A product by that many gains more than the lookups lose, which then read columns."""


def _may_run_on_cpu(target: Target) -> bool:
    return target.runtime is not Runtime.GPU


@graph_pass(Stage.FINISH, math=Math.SAFE, when=_may_run_on_cpu)
def untranspose_shared_weights(scope: Scope) -> None:
    """Large weights that MatMul reads transposed -> their transpose, which is up to 10 times as fast."""
    graph = scope.graph
    for node in graph:
        tensor = node.output.tensor if node.op == "Const" and not node.is_pinned else None
        if tensor is None or tensor.dtype is not dtypes.float32 or len(tensor.shape) != 2 or not is_large(node.output):
            continue
        if tensor.stored_bytes == tensor.nbytes and _would_gain(scope, node.output) and scope.record(node, node):
            turned = TransposedTensor(tensor)
            const = graph.add(graph.make_const(f"{node.name}/transposed", turned, node.device))
            const.is_new, const.origin = True, node
            graph.add_controls(const, node.controls)
            _hand_over(scope, node.output, const.output)


def _would_gain(scope: Scope, weights: Value) -> bool:
    kinds = {user: {*_readers(scope, user, port, 0)} for user, port in weights.uses}
    found = {kind for each in kinds.values() for kind in each}
    if "MatMul" not in found or None in found or any(user.inputs.count(weights) > 1 for user in kinds):
        return False
    if found == {"MatMul"}:
        return True
    module = scope.job.module
    for signature in module.served.values():  # one that only looks rows up would lose
        results = [module.result(name).node for name in signature.outputs.values()]
        run = ancestors(results, lambda node: [value.node for value in node.inputs])
        if {kind for user, each in kinds.items() if user in run for kind in each} == {"Gather"}:
            return False
    return bool(less_equal(_MANY_ROWS, weights.shape[0]))


def _readers(scope: Scope, user: Node, port: int, depth: int) -> Iterator[str | None]:
    """What this use leads to: "MatMul" or "Gather", which could take the transpose, and None for all else."""
    if not user.operator.is_understood or user.is_pinned or depth > MAX_CALL_DEPTH:
        yield None
    elif user.op == "MatMul" and port == 1 and user.attr("transpose_b") and user.output not in scope.ties:
        yield "MatMul"
    elif user.op in _GATHERS and port == 0 and is_replaceable(user) and _takes_rows(user):
        yield "Gather"
    elif user.op == "Enter" and user.attr("is_constant") and not user.output.is_opaque:
        for use in user.output.uses:
            yield from _readers(scope, *use, depth + 1)
    elif user.op in CALLER_OPS and not (user.op in WHILE_OPS and user.outputs[port].uses):
        for reference in user.attrs.functions:
            is_loop_body = user.op in WHILE_OPS and reference == user.attr("body")
            body = scope.library.body(reference)
            yield from _inner_readers(scope.job, body, port - (user.op in BRANCH_OPS), depth + 1, is_loop_body)
    else:
        yield None


def _inner_readers(job: Job, body: Graph | None, index: int, depth: int, is_loop_body: bool) -> Iterator[str | None]:
    parameter = body.parameters[index].output if body and not body.defects and index < len(body.parameters) else None
    if body is None or parameter is None or (is_loop_body and (body.sink, index) not in parameter.uses):
        yield None
        return
    scope = Scope(job, body)
    for user, port in parameter.uses:
        if not (is_loop_body and (user, port) == (body.sink, index)):
            yield from _readers(scope, user, port, depth)


def _takes_rows(gather: Node) -> bool:
    axes = [None if value.is_opaque or value.node.tensor is None else value.node.tensor.ints for value in gather.inputs]
    return not gather.attr("batch_dims") and axes[2:] in ([], [(0,)], [(-2,)])


def _hand_over(scope: Scope, old: Value, new: Value) -> None:
    """The next round drops the old weights, with the arguments that carried them."""
    graph, passing = scope.graph, {}
    for user, port in list(old.uses):
        if user.op == "MatMul":
            graph.set_input(user, port, new)
            graph.set_attrs(user, user.attrs.updated(transpose_b=False))
        elif user.op in _GATHERS:
            _gather_columns(scope, user, new)
        elif user.op == "Enter":
            enter = clone(user, f"{new.node.name}/Enter")
            enter.inputs, enter.controls, enter.is_new = [new], user.controls, True
            graph.set_attrs(graph.add(enter), user.attrs.without("_output_shapes"))
            _hand_over(scope, user.output, enter.output)
        elif user.op in CALLER_OPS:
            passing[user] = port - (user.op in BRANCH_OPS)
    if passing:
        scope.effects.mark(graph)
        scope.analyze()
    for caller in find_callers(scope) if passing else ():
        if (index := passing.get(caller.node)) is not None and caller.claim():
            for body, inner in zip(caller.bodies, caller.add_argument(new)):
                _hand_over(Scope(scope.job, body), body.parameters[index].output, inner)


def _gather_columns(scope: Scope, gather: Node, table: Value) -> None:
    """The order of the Transpose is computed, since a body's ranks are not known here. It folds where they are."""
    graph, indices = scope.graph, gather.inputs[1]

    def added(node: Node) -> Value:
        node.is_new = True
        graph.add_controls(graph.add(node), [scope.anchor(indices)] if gather.frame and not node.inputs else [])
        return node.output

    def op(name: str, *inputs: Any) -> Value:
        constant = f"{gather.name}/const"
        values = [v if isinstance(v, Value) else added(graph.make_const(constant, as_tensor(v))) for v in inputs]
        return added(graph.make(f"{gather.name}/{name}", name, values, gather.device))

    columns = op("GatherV2", table, indices, 1)
    graph.add_controls(
        columns.node, [*gather.controls, *(each for axis in gather.inputs[2:] for each in axis.node.controls)]
    )
    graph.recast(gather, "Transpose", [columns, op("ConcatV2", op("Range", 1, op("Rank", columns), 1), [0], 0)])
