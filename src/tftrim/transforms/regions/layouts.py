"""Run the ops between Transposes in the layout of their neighbours, so that the Transposes cancel."""

from __future__ import annotations

from graphlib import TopologicalSorter

import numpy as np

from tftrim.ir import Node, Value
from tftrim.rewrite import Math, Patch, Stage, rule
from tftrim.rewrite.operands import POINTWISE_OPS, is_replaceable, may_move, normal_axis, small_const
from tftrim.semantics.elementwise import BROADCASTING_OPS
from tftrim.semantics.reductions import REDUCTION_OPS
from tftrim.transforms.simplify.reductions import reduced_axes
from tftrim.transforms.simplify.transposes import permutation

_ELEMENTWISE_OPS = frozenset({*POINTWISE_OPS, *BROADCASTING_OPS, "AddN", "SelectV2"})
_PAD_OPS = ("Pad", "PadV2", "MirrorPad")
_MAX_BROADCAST_RANK = 5
"""Above it, whether the kernels can broadcast depends on the order of the axes."""


class _Examined(set[tuple[Node, tuple[int, ...]]]):
    """The nodes whose region was already weighed in this round, with the permutation."""


@rule("Transpose", math=Math.EXACT, stage=Stage.LATE_RULE)
def cancel_transposes(node: Node, patch: Patch) -> Patch | None:
    """Move elementwise ops, Pad, Concat and Split to the other side of a Transpose, where that leaves fewer."""
    order, seed = permutation(node), node.inputs[0]
    examined = patch.scope.memo(_Examined)
    if order is None or len(order) > _MAX_BROADCAST_RANK or (seed.node, tuple(order)) in examined:
        return None
    region = _Region(seed.node, order, patch)
    examined.update((member, tuple(order)) for member in region.nodes)
    return region.stage() if region.transposes_saved() > 0 else None


def _data_ports(node: Node, rank: int) -> range | None:
    """The inputs that have the layout of the result, if the op can work in any layout."""
    op, count = node.op, len(node.inputs)
    if op in _ELEMENTWISE_OPS and node.attr("incompatible_shape_error") is not False:
        return range(count)
    if op in _PAD_OPS and node.inputs[1].ints is not None and node.inputs[1].shape.static == (rank, 2):
        return range(1)
    if op in REDUCTION_OPS and node.attr("keep_dims") and reduced_axes(node) is not None:
        return range(1)
    if op == "ConcatV2" and normal_axis(node.inputs[-1], rank) is not None:
        return range(count - 1)
    return range(1, 2) if op == "Split" and normal_axis(node.inputs[0], rank) is not None else None


class _Region:
    """The connected ops around a seed that could give their results transposed by `order`."""

    def __init__(self, seed: Node, order: list[int], patch: Patch) -> None:
        self._order = order
        self._inverse = np.argsort(order).tolist()
        self._patch = patch
        self.nodes: dict[Node, list[Value]] = {}
        """Each with its operands that need the new layout."""
        pending = [seed]
        while pending:
            node = pending.pop()
            if node not in self.nodes and (operands := self._operands(node)):
                self.nodes[node] = operands
                pending += [value.node for value in operands]
                pending += [user for value in node.outputs for user, _ in value.uses]
        operands = [value for each in self.nodes.values() for value in each]
        self._inputs = [value for value in dict.fromkeys(operands) if value.node not in self.nodes]

    def _operands(self, node: Node) -> list[Value] | None:
        rank = len(self._order)
        ports = _data_ports(node, rank) if is_replaceable(node) else None
        if ports is None or node.output.shape.rank != rank:
            return None
        if node.op not in (*_PAD_OPS, "ConcatV2", "Split") and not may_move(node, self._patch):
            return None
        operands = [node.inputs[port] for port in ports if node.inputs[port].shape.rank != 0]
        return operands if all(x.shape.rank == rank or small_const(x) is not None for x in operands) else None

    def _exits(self, value: Value) -> tuple[list[Node], bool]:
        """The Transposes that the new layout makes needless, and whether any other node needs the old one."""
        outside = [user for user in value.consumers if value not in self.nodes.get(user, ())]
        done = [u for u in outside if u.op == "Transpose" and is_replaceable(u) and permutation(u) == self._order]
        return done, len(done) < len(outside)

    def _untransposed(self, value: Value) -> Value | None:
        """The value that `value` is a Transpose of, if that has the new layout."""
        transpose = value.produced_by("Transpose")
        return transpose.inputs[0] if transpose and permutation(transpose) == self._inverse else None

    def transposes_saved(self) -> int:
        saved = 0
        for value in self._inputs:
            if value.produced_by("Transpose") and value.node.inputs[0].node in self.nodes:
                return 0  # the region is needed in both layouts
            if self._untransposed(value):
                saved += is_replaceable(value.node) and all(user in self.nodes for user in value.consumers)
            elif small_const(value) is None:
                saved -= 1
        for node in self.nodes:
            for done, is_still_needed in map(self._exits, node.outputs):
                saved += len(done) - is_still_needed
        return saved

    def stage(self) -> Patch:
        patch = self._patch
        moved = {value: self._untransposed(value) or self._transposed(value) for value in self._inputs}
        producers = {node: [x.node for x in operands if x.node in self.nodes] for node, operands in self.nodes.items()}
        for node in TopologicalSorter(producers).static_order():
            for old, new in zip(node.outputs, self._copy(node, moved).outputs):
                moved[old] = new
                done, is_still_needed = self._exits(old)
                for transpose in done:
                    patch.replace(transpose, new)
                if is_still_needed:
                    patch.replace(old, patch.op("Transpose", new, self._inverse))
        return patch

    def _transposed(self, value: Value) -> Value:
        array = small_const(value)
        if array is None:
            return self._patch.op("Transpose", value, self._order)
        array = array.reshape((1,) * (len(self._order) - array.ndim) + array.shape).transpose(self._order)
        return self._patch.const(array.copy(), value.dtype)

    def _copy(self, node: Node, moved: dict[Value, Value]) -> Node:
        ports = _data_ports(node, len(self._order)) or ()
        inputs = [moved.get(value, value) if port in ports else value for port, value in enumerate(node.inputs)]
        if node.op not in _ELEMENTWISE_OPS:
            port = {"ConcatV2": -1, "Split": 0}.get(node.op, 1)
            argument = node.inputs[port].const
            assert argument is not None
            argument = argument[self._order] if node.op in _PAD_OPS else np.take(self._inverse, argument)
            inputs[port] = self._patch.const(argument, node.inputs[port].dtype)
        return self._patch.like(node, *inputs).node
