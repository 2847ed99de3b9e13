"""What is wrong between a node and the functions that it runs."""

from collections.abc import Iterator, Mapping, Sequence

from tftrim.core.errors import nearest
from tftrim.core.ops import Attrs, FunctionRef
from tftrim.core.ops.definition import Definition
from tftrim.core.tensors import DType
from tftrim.ir import Graph, Library, Node
from tftrim.ir.node import CALL_OPS, CASE_OPS, IF_OPS, SWITCH_OPS, WHILE_OPS
from tftrim.validate.cycles import cycles
from tftrim.validate.findings import Findings

Types = Sequence[DType | None]


def check_calls(found: Findings, library: Library) -> None:
    for node in found.nodes:
        if node.operator.attrs.functions and node not in found.broken:
            for code, message in _call_faults(node, library):
                # TensorFlow instantiates a plain call when it places the graph, even if no output needs it.
                report = found.error if node.op in CALL_OPS else found.error_if_run
                report(node, code, message)


def _call_faults(node: Node, library: Library) -> Iterator[tuple[str, str]]:
    declared = Attrs({name: value for name, value in node.attrs.items() if not name.startswith("_")})
    for name in dict.fromkeys(reference.name for reference in declared.functions):
        # A function attr may also name an op, or be left empty.
        if name and library.ops.definition(name) is None:
            yield "unknown-function", f"function {name} is not in the library{nearest(name, library.functions)}"
    for reference, arguments, results in _expected_signatures(node):
        if (function := library.functions.get(reference.name)) is None:
            continue
        operator = library.ops.operator(function.name, reference.attrs)
        for fault in operator.faults:
            if fault.code != "unknown-attr":
                yield "call-mismatch", f"the attrs for function {function.name} do not fit: {fault.message}"
        if why := _difference("argument", operator.input_types, arguments):
            yield "call-mismatch", f"function {function.name} takes {why}"
        if why := _difference("result", operator.output_types, results):
            yield "call-mismatch", f"function {function.name} gives {why}"


def _expected_signatures(node: Node) -> list[tuple[FunctionRef, Types, Types]]:
    """Each function that the node runs, with the types that the node passes to it and expects of it."""
    inputs, outputs = node.operator.input_types or (), node.operator.output_types or ()
    if node.op in CALL_OPS:
        expected = [(node.attr("f"), inputs, outputs)]
    elif node.op in IF_OPS:
        expected = [(node.attr(branch), inputs[1:], outputs) for branch in ("then_branch", "else_branch")]
    elif node.op in CASE_OPS:
        expected = [(branch, inputs[1:], outputs) for branch in node.attr("branches")]
    elif node.op in WHILE_OPS:
        expected = [(node.attr("cond"), inputs, (None,)), (node.attr("body"), inputs, outputs)]
    else:
        expected = []
    return [each for each in expected if isinstance(each[0], FunctionRef)]


def _difference(what: str, declared: Types | None, expected: Types) -> str | None:
    if declared is None:
        return None
    if len(declared) != len(expected):
        return f"{len(declared)} {what}(s), but this node has {len(expected)}"
    for index, (theirs, ours) in enumerate(zip(declared, expected)):
        if theirs and ours and theirs.base is not ours.base:
            return f"{theirs} as {what} {index}, but this node has {ours}"
    return None


def check_results(found: Findings, library: Library, reference: FunctionRef) -> None:
    """A body must give the types that its signature promises."""
    definition = Definition(library.functions[reference.name].source.signature)
    settings = {**definition.defaults, **reference.attrs}
    expansions = [arg.expand(settings) for arg in definition.outputs]
    if None in expansions or found.graph.defects:
        return
    promised, results = [dtype for types in expansions for dtype in types or ()], found.graph.results
    if len(promised) != len(results) and found.broken.isdisjoint(value.node for value in results):
        found.error(None, "result-mismatch", f"the signature has {len(promised)} result(s), the body {len(results)}")
        return
    for name, dtype, value in zip(found.graph.result_names, promised, results):
        if dtype and value.dtype and dtype.base is not value.dtype.base and value.node not in found.broken:
            found.error(None, "result-mismatch", f"result {name} must be {dtype}, but {value.name} is {value.dtype}")


def check_recursion(bodies: Mapping[Graph, Findings], library: Library) -> None:
    """TensorFlow can run a recursion that a branch ends. Any other exhausts its memory."""
    calls = {body: _calls_in(body, library) for body in bodies}
    certain = {
        body: [(node, callee) for node, callee in calls[body] if library.callee(node)]
        for body in bodies
        if calls[body] and not any(node.op in SWITCH_OPS for node in body.nodes)
    }
    endless = _recursive_calls(certain)
    for node, body in _recursive_calls(calls).items():
        found = bodies[body]
        if node in endless:
            found.error_if_run(node, "recursion", f"it calls {found.function} again, and no branch ends the recursion")
        else:
            found.warning(node, "recursion", f"it may call {found.function} again; tftrim does not follow recursion")


def _calls_in(body: Graph, library: Library) -> list[tuple[Node, Graph]]:
    callees = [(node, library.body(reference)) for node in body.nodes for reference in library.references(node)]
    return [(node, callee) for node, callee in callees if callee is not None]


def _recursive_calls(calls: Mapping[Graph, list[tuple[Node, Graph]]]) -> dict[Node, Graph]:
    """The nodes that lead back to the body in which they lie."""
    recursive = {}
    for group in cycles(calls, lambda body: [callee for _, callee in calls.get(body, ())]):
        members = set(group)
        recursive.update({node: body for body in group for node, callee in calls[body] if callee in members})
    return recursive
