"""Word the nodes that inference found unable to run on their inputs."""

from collections.abc import Iterable

from tftrim.analysis import Conflict
from tftrim.core.errors import Problem
from tftrim.ir import Fact, Node, Value
from tftrim.ir.node import PARAMETER

_MAX_LISTED_INPUTS = 6
_MAX_LISTED_ELEMENTS = 8


def conflict_problems(conflicts: Iterable[Conflict]) -> list[Problem]:
    """An error for each node that is sure to fail, and a warning for each that fails only if it is reached."""
    return list(problems_by_node(conflicts).values())


def problems_by_node(conflicts: Iterable[Conflict]) -> dict[Node, Problem]:
    worst: dict[Node, Conflict] = {}
    for conflict in conflicts:
        if conflict.node not in worst or conflict.is_sure > worst[conflict.node].is_sure:
            worst[conflict.node] = conflict
    return {node: _problem(conflict) for node, conflict in worst.items()}


def _problem(conflict: Conflict) -> Problem:
    node = conflict.node
    inputs = list(map(_describe_input, node.inputs[:_MAX_LISTED_INPUTS], conflict.inputs))
    inputs += ["..."] * (len(node.inputs) > _MAX_LISTED_INPUTS)
    verdict = "cannot run" if conflict.is_sure else "fails if it is reached"
    message = f"{node.op} {verdict}: {conflict.message}" + (f"; inputs: {', '.join(inputs)}" if inputs else "")
    return Problem("error" if conflict.is_sure else "warning", node.name, message, "shape-conflict", conflict.function)


def _describe_input(value: Value, fact: Fact) -> str:
    source = f"argument {value.node.name}" if value.node.op == PARAMETER else f"{value.name} ({value.node.op})"
    elements = fact.elements
    if elements is None or len(elements) > _MAX_LISTED_ELEMENTS or fact.shape.rank not in (0, 1):
        return f"{'unknown rank' if fact.shape.rank is None else fact.shape} from {source}"
    listed = ", ".join("?" if element is None else str(element) for element in elements)
    return f"the value {f'[{listed}]' if fact.shape.rank else listed} from {source}"
