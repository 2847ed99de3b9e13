"""What is wrong with a node on its own: its name, op, attrs, number of inputs and constant value."""

from collections.abc import Iterator
from functools import cache

from tftrim.core.errors import nearest
from tftrim.core.ops import Fault, Operator, builtin_ops
from tftrim.core.ops.names import NAME_RULE, is_legal_name
from tftrim.ir import Module, Node
from tftrim.ir.node import PARAMETER
from tftrim.validate.findings import Findings


class OperatorCheck:
    """Works out the faults of each combination of op and attrs once for a whole module."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._faults = cache(self._find_faults)
        self._suggestion = cache(self._suggest_op)

    def run(self, found: Findings) -> None:
        is_body = found.graph.is_body
        for node in found.nodes:
            if node.op == PARAMETER:
                continue
            if not is_legal_name(node.name, allow_internal=is_body):
                found.error(node, "illegal-name", f"{node.name!r} is not a legal node name; {NAME_RULE}")
            for fault in self._faults(node.operator):
                found.error(node, fault.code, fault.message)
            types = node.operator.input_types
            if types is not None and len(types) != len(node.inputs):
                found.error(node, "input-count", describe_input_count(node.operator, len(node.inputs)))
            if node.op == "Const" and (why := _constant_fault(node)):
                found.error(node, "bad-constant", why)

    def _find_faults(self, operator: Operator) -> tuple[Fault, ...]:
        if operator.definition is None:
            return (Fault("unknown-op", operator.faults[0].message + self._suggestion(operator.op)),)
        return (*_with_attr_suggestions(operator), *self._deprecation(operator))

    def _suggest_op(self, op: str) -> str:
        known = [*builtin_ops(), *self._module.library.functions]
        advice = "; if it is a custom op, TensorFlow must load its library first"
        return nearest(op, known) or advice

    def _deprecation(self, operator: Operator) -> Iterator[Fault]:
        assert operator.definition is not None
        signature, producer = operator.definition.message, self._module.producer
        if signature.HasField("deprecation") and producer >= signature.deprecation.version:
            removal = f"op {operator.op} was removed in GraphDef version {signature.deprecation.version}"
            advice = signature.deprecation.explanation.rstrip(". ")
            yield Fault("removed-op", f"{removal}, and this graph has version {producer}: {advice}")


def describe_input_count(operator: Operator, count: int) -> str:
    args = [name if len(ports) == 1 else f"{name} x {len(ports)}" for name, ports in operator.input_ranges.items()]
    listed = f" ({', '.join(args)})" if args else ""
    return f"{operator.op} takes {len(operator.input_types or ())} data input(s){listed}, but has {count}"


def _with_attr_suggestions(operator: Operator) -> Iterator[Fault]:
    """The operator lists its unknown attrs in the order in which it holds them."""
    assert operator.definition is not None
    declared = operator.definition.attrs
    unknown = (name for name in operator.attrs if name not in declared and not name.startswith("_"))
    for fault in operator.faults:
        if fault.code == "unknown-attr":
            unset = [name for name in declared if name not in operator.attrs]
            fault = fault._replace(message=fault.message + nearest(next(unknown), unset))
        yield fault


def _constant_fault(node: Node) -> str | None:
    tensor = node.tensor
    if tensor is None:
        return None if "value" in node.attrs else "the constant has no value attr"
    if tensor.fault:
        return f"the constant's value cannot be decoded: {tensor.fault}"
    declared = node.output.dtype
    if declared is not None and declared is not tensor.dtype:
        return f"the constant's value is {tensor.dtype}, but its dtype attr says {declared}"
    return None
