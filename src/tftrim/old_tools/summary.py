"""`summarize_graph`, in the wording of the original, which scripts may search."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from tftrim.core.dims import Shape
from tftrim.core.ops.summary import describe_dims
from tftrim.core.tensors import DType, dtypes
from tftrim.formats.graph_writer import input_names
from tftrim.ir import Node, topological_order
from tftrim.ir.node import PLACEHOLDER_OPS
from tftrim.ir.resources import VARIABLE_OPS
from tftrim.old_tools.draft import read_graph
from tftrim.old_tools.stripping import OLD_TYPE_NAMES

_UNLIKELY_OUTPUTS = ("Const", "Assign", "NoOp", "Placeholder")


class GraphSummary(NamedTuple):
    inputs: list[Node]
    variables: list[Node]
    outputs: list[Node]
    const_parameters: int
    variable_parameters: int
    control_edges: int
    devices: dict[str, int]
    ops: dict[str, int]
    structure: list[Node]

    def as_json(self) -> dict[str, Any]:
        return self._asdict() | {
            "inputs": list(map(_source_json, self.inputs)),
            "variables": list(map(_source_json, self.variables)),
            "outputs": [{"name": node.name, "op": node.op} for node in self.outputs],
            "structure": [{"name": node.name, "op": node.op, "inputs": input_names(node)} for node in self.structure],
        }

    def lines(self) -> Iterator[str]:
        yield _found("possible inputs", "inputs", list(map(_source_text, self.inputs)))
        yield _found("variables", "variables", list(map(_source_text, self.variables)))
        yield _found("possible outputs", "outputs", [f"(name={node.name}, op={node.op})" for node in self.outputs])
        yield (
            f"Found {_amount(self.const_parameters)} const parameters, "
            f"{_amount(self.variable_parameters)} variable parameters, and {self.control_edges} control_edges"
        )
        yield from (f"{count} nodes assigned to device '{device}'" for device, count in self.devices.items())
        yield f"Op types used: {', '.join(f'{count} {op}' for op, count in self.ops.items())}"
        yield from (f"{node.name} ({node.op}): [{', '.join(input_names(node))}]" for node in self.structure)


def summarize_graph(source: str, *, with_structure: bool) -> GraphSummary:
    graph = read_graph(source).modules[0].graph
    nodes = list(graph.nodes)
    variables = [node for node in nodes if node.op in VARIABLE_OPS]
    return GraphSummary(
        inputs=[node for node in nodes if node.op in PLACEHOLDER_OPS],
        variables=variables,
        outputs=[node for node in nodes if not node.successors and node.op not in _UNLIKELY_OUTPUTS],
        const_parameters=sum(node.tensor.size for node in nodes if node.tensor and not node.tensor.fault),
        variable_parameters=sum(size for node in variables if isinstance(size := _shape(node).size, int)),
        control_edges=sum(len(node.controls) for node in nodes),
        devices=dict(Counter(node.device for node in nodes if node.device)),
        ops=dict(Counter(sorted(node.op for node in nodes)).most_common()),
        structure=topological_order(graph) if with_structure else [],
    )


def _found(title: str, plural: str, items: list[str]) -> str:
    return f"Found {len(items)} {title}: {' '.join(items)}" if items else f"No {plural} spotted."


def _amount(count: int) -> str:
    for unit, size in (("B", 10**9), ("M", 10**6), ("k", 10**3)):
        if count >= size:
            return f"{count} ({count // size}.{count % size * 100 // size:02}{unit})"
    return f"{count} ({count})"


def _shape(node: Node) -> Shape:
    return shape if isinstance(shape := node.attr("shape"), Shape) else Shape.UNKNOWN


def _dtype(node: Node) -> DType:
    return dtype if isinstance(dtype := node.attr("dtype"), DType) else dtypes.from_number(0)


def _source_json(node: Node) -> dict[str, Any]:
    dims = _shape(node).dims
    return {"name": node.name, "dtype": _dtype(node).name, "shape": None if dims is None else list(dims)}


def _source_text(node: Node) -> str:
    dtype, dims = _dtype(node), _shape(node).dims
    shape = "None" if dims is None else describe_dims(dims)
    return f"(name={node.name}, type={OLD_TYPE_NAMES.get(dtype, dtype.name)}({dtype.number}), shape={shape})"
