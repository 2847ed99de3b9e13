"""The transforms that take nodes and edges away."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from tftrim.analysis import Guards
from tftrim.core.dims import Shape
from tftrim.core.errors import InputError
from tftrim.core.tensors import DType, dtypes
from tftrim.edit.cutting import cut_at_inputs
from tftrim.ir import Effect, Graph, Node, Value, topological_order
from tftrim.ir.lookup import canonical_name, find_value
from tftrim.ir.naming import settle_names
from tftrim.ir.node import CONTROL_FLOW_OPS, MERGE_OPS, PLACEHOLDER_OPS, SWITCH_OPS
from tftrim.old_tools.draft import Draft
from tftrim.old_tools.grammar import Call

OLD_TYPE_NAMES = {dtypes.float32: "float", dtypes.float64: "double", dtypes.float16: "half"}

_SIZE = re.compile(r"-1|[0-9]{1,18}")


class Cut(NamedTuple):
    """What the user says of the Placeholder that replaces an inner tensor."""

    dtype: DType | None = None
    shape: Shape = Shape.UNKNOWN


def strip_unused_nodes(draft: Draft, call: Call) -> None:
    default = Cut(_dtype(call.text("type", "")), _shape(call.text("shape")) if call.all("shape") else Shape.UNKNOWN)
    cuts = dict.fromkeys(draft.ends.inputs.values() if draft.has_given_inputs else (), default)
    names, types, shapes = call.all("name"), call.all("type_for_name"), call.all("shape_for_name")
    if len(types) not in (0, len(names)) or len(shapes) not in (0, len(names)):
        raise InputError(f"{call.name} needs a type_for_name and a shape_for_name for each name, or for none")
    for index, name in enumerate(map(canonical_name, names)):
        if name in cuts:
            dtype = _dtype(types[index]) if types else default.dtype
            cuts[name] = Cut(dtype, _shape(shapes[index]) if shapes else default.shape)
    strip_unused(draft, cuts)


def _dtype(name: str) -> DType | None:
    dtype = next((each for each, old in OLD_TYPE_NAMES.items() if old == name), dtypes.from_name(name))
    if name and (dtype is None or dtype.is_ref):
        raise InputError(f"{name!r} is not a type; use one such as float, half, int32, uint8 or string")
    return dtype


def _shape(text: str) -> Shape:
    sizes = [size.strip() for size in text.split(",")] if text.strip() else []
    if not all(map(_SIZE.fullmatch, sizes)):
        raise InputError(f'{text!r} is not a shape; write one such as "-1,224,224,3"')
    return Shape([None if size == "-1" else int(size) for size in sizes])


def strip_unused(draft: Draft, cuts: Mapping[str, Cut]) -> None:
    """Make Placeholders of the inputs that are none yet, and drop what the outputs then do not need."""
    nodes = draft.graph.by_name()
    values = {find_value(nodes, name): cut for name, cut in cuts.items()}
    inner = {value: cut for value, cut in values.items() if value.node.op not in PLACEHOLDER_OPS}
    for value, cut in inner.items():
        _prepare_cut(draft, value, cut)
    cut_at_inputs(draft.module, {value: cut.shape for value, cut in inner.items()})
    draft.prune()
    settle_names(draft.graph)
    if any(cut.shape.rank is not None for cut in inner.values()):
        draft.drop_shape_hints()  # they may contradict the new shapes


def _prepare_cut(draft: Draft, value: Value, cut: Cut) -> None:
    """Consumers accept only the type that the tensor has, so the user's counts only where that is unknown."""
    value.dtype = value.dtype or cut.dtype or dtypes.float32
    if cut.dtype not in (None, value.dtype.base):
        draft.notes.append(f"{value.name} stays of type {value.dtype.base}, since its consumers take no {cut.dtype}")
    if value.node.op == "PlaceholderWithDefault":
        draft.graph.set_controls(value.node, ())
        draft.graph.recast(value.node, "Placeholder", dtype=value.dtype, shape=cut.shape)


def remove_nodes(draft: Draft, call: Call) -> None:
    if not call.all("op"):
        raise InputError(f"{call.name} needs at least one op=...")
    bypass_nodes(draft, call.all("op"), call.integer("max_inputs", 1))


def bypass_nodes(draft: Draft, ops: Collection[str], max_inputs: int) -> None:
    """Let the consumers of these ops take the ops' first inputs. Control inputs count towards `max_inputs`."""
    ends = draft.end_names
    for node in reversed(topological_order(draft.graph)):
        if node.op in ops and node.name not in ends and len(node.predecessors) <= max_inputs and _can_bypass(node):
            _bypass(draft.graph, node)


def _can_bypass(node: Node) -> bool:
    if not node.inputs or node.op in CONTROL_FLOW_OPS or any(value.uses for value in node.outputs[1:]):
        return False
    source = node.inputs[0]
    if source.node is node or (source.dtype and source.dtype.is_ref):  # each consumer would read it at another time
        return False
    if node.has_data_users and source.dtype and node.output.dtype not in (None, source.dtype):
        return False
    # A control edge names no port of a Switch, and runs the producer of a fed tensor.
    is_inner_feed = source.is_fed and source.node.op not in PLACEHOLDER_OPS
    if node.control_users and (source.node.op in SWITCH_OPS or is_inner_feed):
        return False
    return not (node.controls and any(user.op in MERGE_OPS for user in node.successors))


def _bypass(graph: Graph, node: Node) -> None:
    for user in node.successors if node.controls else ():
        graph.add_controls(user, node.controls)
    if node.outputs:
        graph.replace_uses(node.output, node.inputs[0])
    graph.replace_control_uses(node, [node.inputs[0].node])
    graph.remove(node)


def remove_control_dependencies(draft: Draft, call: Call) -> None:
    """The edges that put a node in a branch or a loop stay, since the graph would not run without them."""
    graph = draft.graph
    for node in graph.nodes:
        node.effect = Effect.NONE  # which leaves only branches and loops as guards
    optional = Guards(graph, topological_order(graph)).optional
    for node in graph.nodes:
        covered = optional | Guards.of_edges(node.inputs)
        graph.set_controls(node, [control for control in node.controls if control.guards & ~covered])
