"""Store a graph the way that OpenCV's importer needs it, or name what it lacks."""

from __future__ import annotations

from itertools import islice

import numpy as np

from tftrim.core.tensors import LARGE_BYTES, ArrayTensor, ComputedTensor, Tensor
from tftrim.ir import Node
from tftrim.ir.graph import clone
from tftrim.rewrite import Scope, Stage, graph_pass
from tftrim.targets import Runtime, opencv
from tftrim.targets.opencv.layers import UNDEFAULTED_ATTRS
from tftrim.transforms.lower.opencv import is_for_opencv, new_obstacle
from tftrim.validate.importers import obstacle_problems, refuse_obstacles


class _FullTensor(ComputedTensor):
    """It is written with all of its elements, although they are equal."""

    uniform = None

    def __init__(self, tensor: Tensor) -> None:
        super().__init__(tensor.dtype, tensor.shape, np.asarray, (tensor,), "full")


@graph_pass(Stage.FIT, when=is_for_opencv, required=True)
def spell_out_for_opencv(scope: Scope) -> None:
    """Write all elements of constants and the attrs that have defaults, and copy constants that OpenCV alters."""
    graph, idioms = scope.graph, opencv.Reading(scope.graph).idioms
    for node in graph:
        settings = node.operator.settings
        if omitted := UNDEFAULTED_ATTRS & settings.keys() - node.attrs.keys():
            graph.set_attrs(node, node.attrs.updated(**{name: settings[name] for name in sorted(omitted)}))
        if node.tensor is None or not node.tensor.is_readable or not node.tensor.dtype.itemsize:
            continue
        node.tensor = _as_it_reads(node, node.tensor, scope)
        uses = list(node.output.uses)
        ops = {user.op for user, _ in uses}
        is_filter = len(node.tensor.shape) == 4 and (len(ops) > 1 or "Conv2DBackpropInput" in ops)
        for user, index in uses[1:] if is_filter or any(user in idioms for user, _ in uses) else ():
            twin = graph.add(clone(node, node.name))
            twin.output.fact = node.output.fact
            graph.set_input(user, index, twin.output)


def _as_it_reads(node: Node, tensor: Tensor, scope: Scope) -> Tensor:
    """An axis must be listed, and a batch norm's single scale must not."""
    if tensor.size == 1 and not any(user.op.startswith("FusedBatchNorm") for user in node.output.consumers):
        return ArrayTensor(tensor.array(), tensor.dtype)
    is_listed = tensor.uniform is not None if tensor.nbytes < LARGE_BYTES else new_obstacle(node, scope)
    return _FullTensor(tensor) if is_listed else tensor


@graph_pass(Stage.FIT, when=is_for_opencv, required=True)
def refuse_what_opencv_lacks(scope: Scope) -> None:
    """With --target opencv, write nothing if OpenCV would fail or be wrong. Without it, say so if that is new."""
    module = scope.job.module
    if scope.job.target.runtime is Runtime.OPENCV:
        refuse_obstacles(module, opencv.NAME, opencv.Reading(scope.graph).obstacle)
    for _, problem in islice(obstacle_problems(module, opencv.NAME, lambda node: new_obstacle(node, scope)), 1):
        scope.job.journal.say(f"{problem.message}, which the original did not need, at {problem.node}")
