"""Follow a variable's handle through branches, loops and calls, to prove that nothing writes through it."""

from __future__ import annotations

from collections.abc import Sequence

from tftrim.analysis.effects import MAX_CALL_DEPTH
from tftrim.core.ops import FunctionRef
from tftrim.core.tensors import DType, dtypes
from tftrim.ir import Graph, Library, Node, Value
from tftrim.ir.node import (
    BRANCH_OPS,
    CALLER_OPS,
    ENTER_OPS,
    EXIT_OPS,
    MERGE_OPS,
    NEXT_ITERATION_OPS,
    SINK,
    SWITCH_OPS,
    WHILE_OPS,
)
from tftrim.ir.resources import READ_OPS, takes_handle

PROBE_OPS = frozenset({"VarIsInitializedOp", "IsVariableInitialized", "DisableCopyOnRead"})
"""These look at a variable, but not at its value."""
RELAY_OPS = (
    ENTER_OPS | EXIT_OPS | MERGE_OPS | NEXT_ITERATION_OPS | SWITCH_OPS | {"Identity", "IdentityN", "RefIdentity"}
)


def first_argument(caller: Node) -> int:
    """The input that becomes the first parameter of the node's functions."""
    return int(caller.op in BRANCH_OPS)


class HandleFlow:
    def __init__(self, library: Library) -> None:
        self._library = library
        self._returns: dict[tuple[Graph, int, DType], frozenset[int] | None] = {}
        self._depth = 0

    def is_only_read(self, source: Value, dtype: DType) -> bool:
        carriers = self.carriers(source, dtype)
        # Fetching a reference reads it, but whoever gets a handle may write.
        return carriers is not None and (source.dtype is not dtypes.resource or not _result_ports(carriers))

    def carriers(self, source: Value, dtype: DType) -> list[Value] | None:
        """The values in the source's graph that are always this handle. None if an op may do more than read it."""
        found, pending = {source: None}, [source]
        while pending:
            value = pending.pop()
            if value.is_opaque:
                return None
            for user, index in value.uses:
                outputs = self._passed_on(user, index, dtype)
                if outputs is None:
                    return None
                pending += [each for each in outputs if each not in found]
                found.update(dict.fromkeys(outputs))
        merges = [value.node for value in found if value.node.op in MERGE_OPS]
        return list(found) if all(value in found for merge in merges for value in merge.inputs) else None

    def _passed_on(self, user: Node, index: int, dtype: DType) -> Sequence[Value] | None:
        if user.op == SINK:
            return ()
        if not user.operator.is_understood or len(user.inputs) != len(user.operator.input_types or ()):
            return None
        if not takes_handle(user, index):
            return ()
        if user.op in CALLER_OPS:
            return self._through_functions(user, index - first_argument(user), dtype)
        if user.op in RELAY_OPS:
            return user.outputs if user.op in SWITCH_OPS else [user.outputs[index if user.op == "IdentityN" else 0]]
        is_read = user.op in READ_OPS and user.attr("dtype") in (None, dtype) and (user.attr("batch_dims") or 0) >= 0
        return () if is_read or user.op in PROBE_OPS else None

    def _through_functions(self, caller: Node, parameter: int, dtype: DType) -> Sequence[Value] | None:
        """An output is the handle only if it is so in every branch, or on every turn of a loop."""
        if parameter < 0:
            return None
        if caller.op in WHILE_OPS:
            returns = [self._returned(caller.attr(name), parameter, dtype) for name in ("cond", "body")]
            return [caller.outputs[parameter]] if returns == [frozenset(), {parameter}] else None
        first, *others = [self._returned(each, parameter, dtype) for each in caller.attrs.functions] or [None]
        if first is None or any(other != first for other in others) or max(first, default=-1) >= len(caller.outputs):
            return None
        return [caller.outputs[port] for port in sorted(first)]

    def _returned(self, reference: FunctionRef, parameter: int, dtype: DType) -> frozenset[int] | None:
        """The results as which a function gives the handle back; None if it may do more than read it."""
        body = self._library.body(reference)
        if body is None or body.defects or parameter >= len(body.parameters) or self._depth >= MAX_CALL_DEPTH:
            return None
        # At run time TensorFlow may swap such a function for another that takes the same arguments.
        if "api_implements" in self._library.functions[reference.name].source.attr:
            return None
        key = body, parameter, dtype
        if key not in self._returns:
            self._returns[key] = None  # what a recursive call finds
            self._depth += 1
            carriers = self.carriers(body.parameters[parameter].output, dtype)
            self._depth -= 1
            self._returns[key] = None if carriers is None else _result_ports(carriers)
        return self._returns[key]


def _result_ports(values: Sequence[Value]) -> frozenset[int]:
    return frozenset(index for value in values for user, index in value.uses if user.op == SINK)
