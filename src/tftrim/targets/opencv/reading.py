"""What the importer makes of one graph."""

from __future__ import annotations

from functools import cached_property

from tftrim.core.tensors import dtypes
from tftrim.ir import Graph, Node, ancestors, topological_order
from tftrim.targets.opencv import layers
from tftrim.targets.opencv.idioms import find_idiom
from tftrim.targets.opencv.wiring import BRANCHING_OPS, SKIPPED_OPS, is_constant, read_inputs, source, users

_AXIS_OPS = ("Concat", "ConcatV2", "Split", "Slice", "StridedSlice")
"""It renumbers their axes if it believes that they give an image."""
_FLATTENING_LAYERS = ("Reshape", "Squeeze", "Flatten")
"""It puts the channels last beforehand if it believes that they are given an image."""
_IDIOM_OPS = {
    *("Shape", "Pack", "Prod", "Cast", "Rsqrt", "Neg", "Pow", "SquaredDifference", "StopGradient"),
    *("Minimum", "Maximum", "SpaceToBatchND", "BatchToSpaceND"),
}
COMPUTED_SIZES = "arithmetic on sizes"
_IMAGE, _PLAIN, _PERMUTED = "NHWC", "planar", "NCHW"


class Reading:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.nodes = ancestors(graph.sink.predecessors, read_inputs)

    @property
    def knows_every_op(self) -> bool:
        """Whether this may be a network that OpenCV runs. It needs no facts."""
        ops = {node.op for node in self.nodes}
        if ops.isdisjoint(layers.LAYER_OPS) or not ops <= layers.OPS | layers.DOUBTFUL_OPS | _IDIOM_OPS:
            return False
        feeds = (node.output for node in self.nodes if node.op == "Placeholder" and node.outputs)
        has_floats = all(value.dtype is dtypes.float32 for value in feeds)
        return has_floats and all(node in self.idioms for node in self.nodes if node.op in _IDIOM_OPS)

    @cached_property
    def idioms(self) -> dict[Node, str | None]:
        """The layer that each last node of an idiom stands for, and None for the others that nothing else uses."""
        found = {node: idiom for node in self.nodes if node.outputs and (idiom := find_idiom(node))}
        members = {*found, *(node for _, nodes in found.values() for node in nodes)}
        inner = [node for _, nodes in found.values() for node in nodes]
        unshared = [node for node in inner if all(user in members for user in users(node) if user in self.nodes)]
        return {node: layer for node, (layer, _) in found.items()} | dict.fromkeys(unshared)

    def obstacle(self, node: Node) -> str | None:
        """What it lacks to run the node rightly, as far as the facts tell."""
        layer = self.idioms.get(node, node.op)
        if node not in self.idioms and node.op not in SKIPPED_OPS and _computes_sizes(node):
            return COMPUTED_SIZES
        if node.op in BRANCHING_OPS or (node not in self.idioms and node.op not in layers.OPS):
            return node.op
        if layer is None or node.op in SKIPPED_OPS or node.op == "NoOp":
            return None
        if node.controls:
            return f"{node.op} with control inputs"
        if node.tensor is not None:
            is_listed_once = node.tensor.stored_bytes < node.tensor.nbytes
            is_misread = is_listed_once and any(user.op not in ("Mul", "RealDiv", "Sub") for user in users(node))
            return "Const that lists one value for many" if is_misread else None
        if layer == "ReshapeLike":
            return "Reshape to another tensor's shape, which it reads rightly only for some"
        if layer == "Softmax" != node.op and (node.output.shape.rank or 0) > 3:
            return "Softmax over an image's channels"
        if node not in self.idioms and (
            what := layers.LIMITS.first_met(node) or layers.AVOIDABLE_LIMITS.first_met(node)
        ):
            return what
        return f"{node.op} where it has lost track of the channels" if node in self._misplaced else None

    def obstacle_kinds(self) -> frozenset[str]:
        """Other layers absorb a shift in more ways than are listed, so only one on an input is sure to be a fault."""
        found = ((node, what) for node in self.nodes if (what := self.obstacle(node)))
        return frozenset(
            kind_of(what)
            for node, what in found
            if kind_of(what) != layers.LONE_SHIFT or any(source(value).is_fed for value in node.inputs)
        )

    @cached_property
    def _misplaced(self) -> set[Node]:
        """It guesses which tensors are images from `data_format` attrs: those upstream, or else those downstream."""
        if not any(node.op in _AXIS_OPS or node.op in _FLATTENING_LAYERS for node in self.nodes):
            return set()
        order = [node for node in topological_order(self.graph) if node in self.nodes and node.op not in SKIPPED_OPS]
        layouts = _expected_layouts(order)
        misplaced = set()
        for node in order:
            data = [source(value) for value in layers.data_inputs(node)]
            layer = self.idioms.get(node, node.op)
            if layer is None or not data or not node.outputs:
                continue
            seen = {layouts.get(node if is_constant(value) else source(value).node) for value in node.inputs} - {None}
            guess = node.attr("data_format") or (seen.pop() if len(seen) == 1 else None if seen else layouts[node])
            given = layouts.get(data[0].node)
            if _is_misplaced(node, layer, guess if layer in _AXIS_OPS else given):
                misplaced.add(node)
            layouts[node] = _layout_after(node, layer, given, guess)
        return misplaced


def kind_of(obstacle: str) -> str:
    """The same for the spellings of one op."""
    return obstacle.partition(" ")[2] or obstacle


def adds_obstacle(new: Node, old: Node) -> bool:
    """Whether a node that a rewrite of `old` makes is worse for the importer. Sizes and weights are folded later."""
    is_float = any(value.dtype and value.dtype.is_float for value in new.outputs)
    if not is_float or all(value.tensor is not None for value in new.inputs):
        return False
    before = {_own_obstacle(node) for node in (old, new.origin) if node is not None}
    return _own_obstacle(new) not in {None, *before}


def _computes_sizes(node: Node) -> bool:
    is_integer = bool(node.outputs) and all(value.dtype is dtypes.int32 for value in node.outputs)
    return is_integer and bool(node.inputs) and node.output.elements is not None


def _own_obstacle(node: Node) -> str | None:
    what = layers.LIMITS.first_met(node) if node.op in layers.OPS else node.op
    return what and kind_of(what)


def _expected_layouts(order: list[Node]) -> dict[Node, str | None]:
    layouts: dict[Node, str | None] = {}

    def expect(node: Node, layout: str | None) -> None:
        both = {layouts.get(node), layout} - {None}
        layouts[node] = both.pop() if len(both) == 1 else None

    for node in reversed(order):
        expect(node, node.attr("data_format"))
        for value in node.inputs:
            expect(source(value).node, layouts[node])
    return layouts


def _is_misplaced(node: Node, layer: str, layout: str | None) -> bool:
    if layer not in (*_AXIS_OPS, *_FLATTENING_LAYERS):
        return False
    rank = layers.data_inputs(node)[0].shape.rank
    if rank == 2 and layer in ("ConcatV2", "Split") and node.inputs[-(layer != "Split")].ints == (-1,):
        return False
    stays_permuted = layer == "Reshape" and layout == _PERMUTED and node.output.shape.rank == 4
    return (layout == _IMAGE) != (rank == 4) or (stays_permuted and not layers.skips_permuting(node))


def _layout_after(node: Node, layer: str, given: str | None, guess: str | None) -> str | None:
    rank = node.output.shape.rank
    if layer in ("MatMul", "Squeeze", "Flatten") or (layer in ("Reshape", *layers.REDUCTION_OPS) and rank == 2):
        return _PLAIN
    if layer == "Reshape":
        is_permuted = not layers.skips_permuting(node) if rank == 4 else given == _IMAGE
        return _PERMUTED if is_permuted else given
    if layer in layers.ADD_OPS and source(node.inputs[0]).node.op == "MatMul":
        return _PLAIN
    return {"Transpose": None, "ExpandDims": _PERMUTED if rank == 4 else given, "Conv2D": _IMAGE}.get(layer, guess)
