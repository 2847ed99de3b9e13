"""How the axes and the elements of one node's inputs reach its outputs."""

from __future__ import annotations

from tftrim.core.dims import Shape, ShapeError
from tftrim.ir import Node, Value
from tftrim.semantics.axes import Axes, elementwise_axes, rank_of
from tftrim.semantics.registry import SEMANTICS
from tftrim.semantics.view import OpView


def axes_of(node: Node) -> Axes | None:
    """None if the op states no axes, or if a rank or an argument that they depend on is unknown."""
    semantics = SEMANTICS.get(node.op)
    if semantics is None or semantics.axes is None or not node.operator.is_understood or not node.outputs:
        return None
    shapes = [value.shape for value in (node.output, *node.inputs)]
    if any(shape.dims is None for shape in shapes):
        return None
    try:
        axes = semantics.axes(OpView(node, [value.fact for value in node.inputs]), *shapes)
    except ShapeError:
        return None
    return axes if axes and _fits(axes, *shapes) else None


def _fits(axes: Axes, output: Shape, *inputs: Shape) -> bool:
    """A node that cannot run may have shapes that its axes do not suit."""
    valid = {None, *range(rank_of(output))}
    return all(run is None or (len(run) == x.rank and valid.issuperset(run)) for run, x in zip(axes.inputs, inputs))


def is_elementwise(node: Node) -> bool:
    """Whether each element is computed from those at its place in the broadcast inputs. It needs no facts."""
    semantics = SEMANTICS.get(node.op)
    is_listed = semantics is not None and semantics.axes is elementwise_axes
    return is_listed and node.operator.is_understood and node.attr("incompatible_shape_error") is not False


def moved_inputs(node: Node) -> list[Value]:
    """The inputs whose elements the node only copies; none if it computes. A Pad also brings in zeros."""
    semantics = SEMANTICS.get(node.op)
    where = semantics.moves if semantics is not None and node.operator.is_understood else None
    if isinstance(where, str):
        return [node.inputs[port] for port in node.operator.input_ranges[where]]
    return [] if where is None else node.inputs[where]
