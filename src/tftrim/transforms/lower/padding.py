"""Widen the layers whose rows of weights fall on the same sets of a processor's cache.

The extra channels repeat the first ones, and a layer that reads both gives each half of the weight. Zeros would be
simpler, but zero times an infinite activation is NaN.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from tftrim.core.tensors import Array, ComputedTensor, Tensor, as_tensor, dtypes
from tftrim.ir import Node, Value
from tftrim.rewrite import Math, Scope, Stage, graph_pass
from tftrim.rewrite.operands import is_replaceable
from tftrim.rewrite.region import Region
from tftrim.semantics import axes_of
from tftrim.targets.cpu import EXTRA_CHANNELS, aliases_in_cache, may_lack_onednn, may_run_on_cpu
from tftrim.views.linear import is_cheap_to_change

_LAYER_OPS = ("MatMul", "Conv2D")


@graph_pass(Stage.LOWER, math=Math.SAFE, ops=("MatMul",), when=may_run_on_cpu, choice=True)
def pad_dense_layers(scope: Scope) -> None:
    """Give a large dense layer 16 more columns where its width is slow in the cache, such as 1024 or 3072."""
    _Padder(scope).pad("MatMul")


@graph_pass(Stage.LOWER, math=Math.SAFE, ops=("Conv2D",), when=may_lack_onednn, choice=True)
def pad_channels(scope: Scope) -> None:
    """Give a large convolution 16 more channels where their count is slow in the cache, such as 512 or 2048."""
    _Padder(scope).pad("Conv2D")


class _Exit(NamedTuple):
    """A use of a widened value outside its region. A narrow one needs a Slice."""

    value: Value
    user: Node
    port: int
    is_narrow: bool


class _Padder:
    """Channels lie along the last axis. The facts stay those from before the pass."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._graph = scope.graph
        self._axes: dict[Node, dict[int, int]] = {}
        """For each node that gives more channels if constants have more, the axis that has them in each operand."""
        self._made: dict[tuple[Value, int, bool], Value] = {}

    def pad(self, op: str) -> None:
        order = self._scope.sweep.order
        layers = {node: None for node in order if node.op == op and _is_plain_layer(node) and aliases_in_cache(node)}
        for node in order if layers else ():
            if axes := self._channel_axes(node):
                self._axes[node] = axes
        plans, seen = [], set[Node]()
        for layer in layers:
            if layer in self._axes and layer not in seen:
                seen.update((region := self._region_of(layer)).ports)
                exits = self._exits(region)
                affordable = 0 if self._scope.job.target.is_for_opencv else len(layers.keys() & region.ports)
                if len({each.value for each in exits if each.is_narrow}) <= affordable:
                    plans.append((layer, region, exits))
        for layer, region, exits in plans:
            if self._scope.record(layer, layer):
                self._widen(region)
                self._leave(exits)

    def _channel_axes(self, node: Node) -> dict[int, int] | None:
        is_layer = node.op in _LAYER_OPS
        if not (_is_plain_layer(node) if is_layer else any(value.node in self._axes for value in node.inputs)):
            return None
        axes = axes_of(node) if self._may_change(node) else None
        last = (node.output.shape.rank or 0) - 1 if axes else 0
        if axes is None or axes.spells_sizes or not axes.keeps_apart(last):
            return None
        found = {}
        for port, axis in axes.sources(last):
            value = node.inputs[port]
            if value.shape[axis] != 1:
                found[port] = axis - (value.shape.rank or 0)
                is_wide = value.node in self._axes and found[port] == -1
                if value.shape[axis] != node.output.shape[-1] or not (is_wide or _is_own_constant(value)):
                    return None
        return found if is_layer or any(node.inputs[port].node in self._axes for port in found) else None

    def _may_change(self, node: Node) -> bool:
        if not node.outputs or node.output.dtype is not dtypes.float32 or any(v.uses for v in node.outputs[1:]):
            return False
        return is_replaceable(node) and not node.operator.is_clustered and node.output not in self._scope.ties

    def _can_read_wide(self, node: Node) -> bool:
        if not _is_plain_layer(node) or not self._may_change(node):
            return False
        return node.inputs[1].shape[-2] == node.inputs[0].shape[-1]

    def _region_of(self, layer: Node) -> Region:
        ports: dict[Node, list[int]] = {}
        pending = [layer]
        while pending:
            if (node := pending.pop()) in self._axes and node not in ports:
                ports[node] = list(self._axes[node])
                pending += [node.inputs[port].node for port in ports[node]]
                pending += [user for user, port in node.output.uses if port in self._axes.get(user, ())]
        return Region(ports)

    def _exits(self, region: Region) -> list[_Exit]:
        return [
            _Exit(node.output, user, port, port > 0 or not self._can_read_wide(user))
            for node in region.ports
            for user, port in node.output.uses
            if port not in region.ports.get(user, ())
        ]

    def _widen(self, region: Region) -> None:
        for node in region.ports:
            for port, axis in self._axes[node].items():
                if node.inputs[port].node not in region:
                    self._widen_constant(node, port, axis, halves=False)
            self._graph.set_attrs(node, node.attrs.without("_output_shapes"))
            self._graph.give_up_name(node)

    def _leave(self, exits: list[_Exit]) -> None:
        slices: dict[Value, Value] = {}
        for value, user, port, is_narrow in exits:
            if not is_narrow:
                self._widen_constant(user, 1, -2, halves=True)
                continue
            if value not in slices:
                slices[value] = self._narrowed(value)
            self._graph.set_input(user, port, slices[value])

    def _narrowed(self, value: Value) -> Value:
        node, (*others, width) = value.node, value.shape
        after = [node] if node.frame else []
        bounds = [0] * (len(others) + 1), [*[-1] * len(others), width]
        begin, size = (self._constant(f"{node.name}/bounds", as_tensor(each), node, after) for each in bounds)
        narrowed = self._graph.add(self._graph.make(f"{node.name}/Slice", "Slice", [value, begin, size], node.device))
        narrowed.is_new, narrowed.origin = True, node
        return narrowed.output

    def _widen_constant(self, node: Node, port: int, axis: int, *, halves: bool) -> None:
        const = node.inputs[port].node
        assert const.tensor is not None
        if (key := (const.output, axis, halves)) not in self._made:
            shape = list(const.tensor.shape)
            shape[axis] += EXTRA_CHANNELS
            compute = partial(_with_repeats, axis=axis, halves=halves)
            tensor = ComputedTensor(dtypes.float32, tuple(shape), compute, (const.tensor,), ("repeat", axis, halves))
            self._made[key] = self._constant(f"{const.name}/padded", tensor, const, list(const.controls))
        self._graph.set_input(node, port, self._made[key])

    def _constant(self, name: str, tensor: Tensor, neighbour: Node, controls: list[Node]) -> Value:
        const = self._graph.add(self._graph.make_const(name, tensor, neighbour.device))
        const.is_new = True
        self._graph.add_controls(const, controls)
        return const.output


def _is_plain_layer(node: Node) -> bool:
    """Whether it multiplies the channels of its first input by weights whose last axes are [input, output]."""
    if node.op not in _LAYER_OPS or not node.operator.is_understood or node.output.dtype is not dtypes.float32:
        return False
    is_turned = node.attr("transpose_a") or node.attr("transpose_b") or node.attr("data_format") == "NCHW"
    rank = 2 if node.op == "MatMul" else 4
    return not is_turned and all(x.shape.rank == rank for x in node.inputs) and _is_own_constant(node.inputs[1])


def _is_own_constant(value: Value) -> bool:
    """Whether a wider copy can take its place without much growth of the file."""
    return value.node.tensor is not None and value.tensor is not None and is_cheap_to_change(value)


def _with_repeats(array: Array, axis: int, halves: bool) -> Array:
    wide = np.concatenate([array, array.take(range(EXTRA_CHANNELS), axis)], axis)
    if halves:
        channels = np.moveaxis(wide, axis, 0)
        channels[:EXTRA_CHANNELS] /= 2
        channels[-EXTRA_CHANNELS:] /= 2
    return wide
