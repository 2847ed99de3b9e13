"""From the facts of one node's inputs to the facts of its outputs."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import cast

import numpy as np

from tftrim.analysis.sizes import is_usable
from tftrim.core.dims import Dim, Shape, ShapeError
from tftrim.core.tensors import MAX_TRACKED_ELEMENTS, ArrayTensor, Bounds, dtypes
from tftrim.ir import Fact, Node, Value
from tftrim.semantics import OpView, Semantics, evaluate
from tftrim.semantics.registry import Inferred

_TRACKED_TYPES = (dtypes.int32, dtypes.int64, dtypes.bool_)
_MAX_EVALUATED_ELEMENTS = 256
"""Inference computes constants up to this size as it goes. Larger ones are weights, and wait for folding."""


def transfer(op: OpView, semantics: Semantics) -> list[Fact]:
    """Raises ShapeError if the node cannot run on its inputs."""
    assert semantics.shapes is not None
    node = op.node
    shapes = [fact.shape for fact in op.facts]
    for index, rank in enumerate(semantics.ranks):
        if rank is not None and index < len(shapes) and shapes[index].rank != rank:
            if shapes[index].rank is not None:
                raise ShapeError(f"input {index} must have rank {rank}, but has shape {shapes[index]}")
            shapes[index] = Shape.of_rank(rank)
    facts = _as_facts(semantics.shapes(op, *shapes), len(node.outputs))
    assert len(facts) == len(node.outputs), f"{len(facts)} shapes for {len(node.outputs)} outputs"
    if semantics.kernel is not None and (constants := _evaluated(node, op.facts, facts)):
        return constants
    if semantics.values is not None and all(map(_is_tracked, node.outputs, facts)):
        contents = semantics.values(op) or ()
        facts = [fact._replace(content=content) for fact, content in zip(facts, contents)] or facts
    facts = list(map(normalized, node.outputs, facts))
    if semantics.bounds is not None and any(map(_wants_bounds, node.outputs, facts)):
        found = semantics.bounds(op)
        listed = [found] * len(facts) if found is None or isinstance(found, Bounds) else found
        facts[: len(listed)] = map(_bounded, node.outputs, facts, listed)
    return facts


def _wants_bounds(value: Value, fact: Fact) -> bool:
    is_told = fact.tensor is not None or (fact.content is not None and None not in fact.content)
    return value.dtype is not None and value.dtype.bounds is not None and not is_told


def _bounded(value: Value, fact: Fact, bounds: Bounds | None) -> Fact:
    """A small tensor that only one number can fill is a constant."""
    dtype, shape = value.dtype, fact.shape.static
    if bounds is None or not _wants_bounds(value, fact) or dtype is None or dtype.bounds is None:
        return fact
    if bounds == dtype.bounds or not dtype.bounds.covers(bounds):
        return fact
    if bounds.low == bounds.high and shape is not None and 0 < prod(shape) <= _MAX_EVALUATED_ELEMENTS:
        return Fact.of(ArrayTensor(np.full(shape, bounds.low, dtype.numpy), dtype))
    return fact._replace(bounds=bounds)


def _as_facts(result: Inferred, count: int) -> list[Fact]:
    """One shape or fact stands for every output."""
    if isinstance(result, Shape):
        return [Fact(result)] * count
    if isinstance(result, Fact):
        return [result] * count
    return [Fact(each) if isinstance(each, Shape) else each for each in cast("Sequence[Shape | Fact]", result)]


def _evaluated(node: Node, inputs: Sequence[Fact], outputs: Sequence[Fact]) -> list[Fact] | None:
    tensors = [
        fact.tensor for fact in inputs if fact.tensor is not None and fact.tensor.size <= _MAX_EVALUATED_ELEMENTS
    ]
    if len(tensors) < len(inputs):
        return None
    for fact in outputs:
        size = fact.shape.size
        if not isinstance(size, int) or size > _MAX_EVALUATED_ELEMENTS:
            return None
    results = evaluate(node, tensors)
    return results and [Fact.of(tensor) for tensor in results]  # type: ignore[return-value]


def _is_tracked(value: Value, fact: Fact) -> bool:
    sizes = fact.shape.static
    return value.dtype in _TRACKED_TYPES and sizes is not None and prod(sizes) <= MAX_TRACKED_ELEMENTS


def normalized(value: Value, fact: Fact) -> Fact:
    """Elements that are all known become a constant, and elements that say nothing are dropped."""
    if fact.content is None:
        return fact
    if not _is_tracked(value, fact) or len(fact.content) != fact.shape.size:
        return fact._replace(content=None)
    assert value.dtype is not None
    assert fact.shape.static is not None
    limit = 1 << 8 * value.dtype.itemsize - 1
    content = tuple([_element(element, limit) for element in fact.content])
    if all(isinstance(element, int) for element in content):
        return Fact.of(ArrayTensor(np.array(content, value.dtype.numpy).reshape(fact.shape.static), value.dtype))
    return fact._replace(content=content if any(element is not None for element in content) else None)


def _element(element: Dim | None, limit: int) -> Dim | None:
    if isinstance(element, int | np.integer | np.bool_):
        return int(element) if -limit <= element < limit else None
    return element if is_usable(element) else None
