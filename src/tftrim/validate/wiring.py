"""What is wrong between nodes: names that do not resolve, dtypes that do not fit, cycles and frames."""

from __future__ import annotations

from functools import cached_property

from tftrim.core.errors import nearest
from tftrim.core.ops import Operator, builtin_ops
from tftrim.core.ops.binding import bind_attrs
from tftrim.core.ops.names import colocated_names
from tftrim.core.tensors import dtypes
from tftrim.ir import Defect, Node
from tftrim.ir.lookup import split_name
from tftrim.ir.node import ENTER_OPS, EXIT_OPS, MERGE_OPS, NEXT_ITERATION_OPS, PARAMETER
from tftrim.ir.traversal import forward_predecessors
from tftrim.validate.cycles import cycles
from tftrim.validate.findings import Findings

_MAX_SUGGESTIONS = 20
"""Each suggestion searches all names, and a graph may have lost thousands of nodes."""
_MAX_LISTED_NODES = 6


class DefectCheck:
    """Words the defects that the reader noted."""

    def __init__(self, found: Findings) -> None:
        self._found = found
        self._suggestions_left = _MAX_SUGGESTIONS

    def run(self) -> None:
        found = self._found
        for defect in found.graph.defects:
            # Inputs resolve to the first node of a name, so its namesake is in doubt whenever that one is used.
            concerned = self._by_name[defect.reference] if defect.code == "duplicate-name" else defect.node
            if concerned is None or concerned in found.nodes:
                found.error(defect.node, defect.code, self._describe(defect))

    @cached_property
    def _by_name(self) -> dict[str, Node]:
        return self._found.graph.by_name()

    def _describe(self, defect: Defect) -> str:
        reference = defect.reference
        subject = f"{'input' if defect.node else 'result'} {reference!r}"
        is_body = self._found.graph.is_body
        name = reference.split(":")[0] if is_body else split_name(reference)[0]
        match defect.code:
            case "duplicate-name":
                return f"an earlier {self._by_name[reference].op} node has the same name; rename one of them"
            case "control-order":
                return f"control input {reference!r} comes before a data input; move it to the end"
            case "missing-result":
                return f"the function gives no value for its output {reference!r}"
            case "missing-input":
                return f"{subject} names no node{self._suggest(name.removeprefix('^'))}"
            case "missing-port":
                return f"{subject} does not exist: {_describe_outputs(self._by_name.get(name), is_body)}"
        forms = "argument, node:output:index or ^node" if is_body else "node, node:port or ^node"
        return f"{subject} is malformed; write {forms}"

    def _suggest(self, name: str) -> str:
        self._suggestions_left -= 1
        return nearest(name, self._by_name) if self._suggestions_left >= 0 else ""


def _describe_outputs(node: Node | None, is_body: bool) -> str:
    if node is None or node.op == PARAMETER:
        return "the argument is not that long"
    named = [f"{arg} x {len(ports)}" for arg, ports in node.operator.output_ranges.items()]
    listed = f" ({', '.join(named)})" if is_body and named else ""
    return f"{node.op} node {node.name} has {len(node.outputs)} output(s){listed}"


def check_ports_of_broken_nodes(found: Findings) -> None:
    """A node with an unknown op or list length may have any output, unless it is plain what the node should be."""
    for node in found.nodes:
        if node.operator.output_types is None and len(node.outputs) > 1 and (meant := _meant_operator(found, node)):
            count = len(meant.output_types or ())
            for value in node.outputs[count:]:
                for user in (user for user in value.consumers if user is not found.graph.sink):
                    why = f"once repaired, {meant.op} node {node.name} has {count} output(s)"
                    found.error(user, "missing-port", f"input {value.name!r} does not exist: {why}")


def _meant_operator(found: Findings, node: Node) -> Operator | None:
    """With the attrs that its inputs imply, or else with its op spelt right."""
    import difflib

    if definition := node.operator.definition:
        implied = bind_attrs(definition, [value.dtype or dtypes.float32 for value in node.inputs], {})
        guesses = [(node.op, node.attrs.updated(**implied))]
    else:
        guesses = [(op, node.attrs) for op in difflib.get_close_matches(node.op, builtin_ops(), cutoff=0.8)]
    operators = [found.graph.ops.operator(*guess) for guess in guesses]
    fitting = (each for each in operators if each.is_understood and len(each.input_types or ()) == len(node.inputs))
    return next(fitting, None)


def check_dtypes(found: Findings) -> None:
    """A node with the wrong type attr disagrees with its consumers too, so only the first of a chain is blamed."""
    suspects = {node for node in found.nodes if _mismatches(node)}
    if not suspects:
        return
    ordered = [node for node in found.order if node in suspects]
    for back_edges in (False, True):
        for node in ordered:
            for index in _mismatches(node):
                producer = node.inputs[index].node
                if producer not in found.broken and (producer.op in NEXT_ITERATION_OPS) == back_edges:
                    found.error(node, "dtype-conflict", _describe_mismatch(node, index))


def _mismatches(node: Node) -> list[int]:
    """The inputs of the wrong dtype. A reference may stand for a value, but not the reverse."""
    types = node.operator.input_types
    if not types or len(types) != len(node.inputs):
        return []
    return [
        index
        for index, (value, wanted) in enumerate(zip(node.inputs, types))
        if value.dtype is not wanted and value.dtype and wanted and value.dtype.base is not wanted
    ]


def _describe_mismatch(node: Node, index: int) -> str:
    operator, value = node.operator, node.inputs[index]
    assert operator.definition is not None and operator.input_types is not None
    wanted = operator.input_types[index]
    arg = next(arg for arg in operator.definition.inputs if index in operator.input_ranges[arg.name])
    attr = arg.type_attr or arg.type_list_attr
    rule = f"input {index} ({arg.name}) of {node.op} must be {wanted}{f' by attr {attr}' if attr else ''}"
    if wanted is not None and wanted.base is value.dtype:
        cure = "it must come from a variable; if that was frozen, `tftrim optimize` repairs it"
    else:
        cure = f"cast it, or correct {attr}" if attr else "cast it"
    return f"{rule}, but {value.name} is {value.dtype}; {cure}"


def check_cycles(found: Findings) -> None:
    def inputs_of(node: Node) -> list[Node]:
        # A broken node that feeds a Merge may be meant as the loop's NextIteration.
        ignored = found.broken if node.op in MERGE_OPS else ()
        return [before for before in forward_predecessors(node) if before in found.nodes and before not in ignored]

    for group in list(cycles(_forward_references(found), inputs_of)):
        names = [node.name for node in group[:_MAX_LISTED_NODES]] + ["..."] * (len(group) > _MAX_LISTED_NODES)
        route = f", on a cycle of {len(group)} nodes ({', '.join(names)})" if len(group) > 1 else ""
        for node in group:
            found.error(node, "cycle", f"it depends on itself{route}; only a NextIteration may lead back, to a Merge")


def _forward_references(found: Findings) -> list[Node]:
    """The nodes listed before one of their inputs. Every cycle has one, and most graphs have none."""
    seen: set[Node] = set()
    early = []
    for node in found.graph.nodes:
        if not seen.issuperset(forward_predecessors(node)) and node in found.nodes:
            early.append(node)
        seen.add(node)
    return early


Frame = tuple[str, ...]
"""The names of the loops around a node, outermost first."""


def check_frames(found: Findings) -> None:
    if not any(node.op in ENTER_OPS or node.op in EXIT_OPS for node in found.nodes):
        return
    frames: dict[Node, Frame] = {}  # of each node's outputs, where known
    for node in found.order:
        sources = {frames[before]: before for before in node.predecessors if before in frames}
        if node in found.broken or (not sources and node.predecessors):
            continue
        if len(sources) > 1:
            found.error_if_run(node, "frame-conflict", _describe_frames(sources))
            continue
        frame = next(iter(sources), ())
        if node.op in ENTER_OPS:
            frames[node] = (*frame, node.attr("frame_name"))
        elif node.op not in EXIT_OPS:
            frames[node] = frame
        elif frame:
            frames[node] = frame[:-1]
        else:
            found.error_if_run(node, "frame-conflict", f"{node.op} lies outside any loop; use an Identity")


def _describe_frames(sources: dict[Frame, Node]) -> str:
    places = [f"{node.name} is {f'in loop {f[-1]}' if f else 'outside any loop'}" for f, node in sources.items()]
    return f"its inputs come from different frames: {', and '.join(places)}; cross with an Enter or an Exit"


def check_colocation(found: Findings) -> None:
    """TensorFlow checks this when it imports a graph, but not in function bodies."""
    names = {node.name for node in found.graph.nodes}
    for node in found.nodes:
        for name in colocated_names(node.attr("_class")):
            if name not in names:
                found.error(
                    node, "missing-colocation", f"attr _class names {name!r}, which is no node; remove that entry"
                )
