"""Lowerings for OpenCV's importer. Its facts are in `targets.opencv`."""

from __future__ import annotations

from tftrim.core.tensors import dtypes
from tftrim.ir import Graph, Node
from tftrim.rewrite import Scope
from tftrim.targets import Target
from tftrim.targets.opencv import Reading, kind_of
from tftrim.transforms.lower.respelling import respellings


def is_for_opencv(target: Target) -> bool:
    return target.is_for_opencv


def _readings() -> dict[Graph, Reading]:
    return {}


def new_obstacle(node: Node, scope: Scope) -> str | None:
    """One of a kind that the model as it was given did not have."""
    readings = scope.memo(_readings)
    if scope.graph not in readings:
        readings[scope.graph] = Reading(scope.graph)
    reading = readings[scope.graph]
    what = reading.obstacle(node) if node in reading.nodes else None  # it skips the second arm of a branch
    return what if what and kind_of(what) not in (scope.job.target.opencv_obstacles or ()) else None


def _needs_respelling(node: Node, scope: Scope) -> bool:
    """OpenCV computes only with tensors of floats, so no other node gains by it."""
    return node.output.dtype is dtypes.float32 and bool(node.output.shape.rank) and bool(new_obstacle(node, scope))


respelling = respellings(_needs_respelling, is_for_opencv)
