"""Decide on the calls of a model: the user's feeds, or else its warm-up requests and generated inputs."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tftrim.core.dims import Shape
from tftrim.core.tensors import DType, Tensor, as_tensor, dtypes
from tftrim.formats.saved_model.warmup import warmup_requests
from tftrim.ir import Module, Signature
from tftrim.ir.lookup import canonical_name
from tftrim.runtime.inputs.feeds import Feed
from tftrim.runtime.inputs.generation import Generator, known_words
from tftrim.runtime.inputs.sampling import Attempt


class Inputs(NamedTuple):
    """What the user says of the inputs. `feeds` go by signature, and `shapes` and `values` by tensor name."""

    feeds: Sequence[Mapping[str, Feed]]
    shapes: Mapping[str, Shape]
    values: Mapping[str, Tensor]
    seed: int
    other_types: Mapping[str, DType] = {}
    """Generated values must be the same in these types too."""


class Plan(NamedTuple):
    """How to call one signature. `given` feeds go first. `generate` gives None for a probe that fits no input."""

    signature: Signature
    given: Sequence[Feed]
    generate: Callable[[Attempt], Feed | None] | None


def plan_calls(
    module: Module, signatures: Mapping[str, Signature], folder: Path | None, inputs: Inputs, notes: list[str]
) -> dict[str, Plan]:
    """`folder` holds the model's assets. A plan's signature also has the tensors whose values the user fixed."""
    warmups = warmup_requests(folder, notes)

    def plan(key: str, signature: Signature) -> Plan:
        keys = {canonical_name(name): each for each, name in signature.inputs.items()}
        fixed = {keys.get(name, name): tensor for name, tensor in inputs.values.items()}
        whole = signature._replace(inputs={name: name for name in fixed} | dict(signature.inputs))
        if feeds := [{**feed[key], **fixed} for feed in inputs.feeds if key in feed]:
            return Plan(whole, feeds, None)
        rest = signature._replace(inputs={each: name for each, name in signature.inputs.items() if each not in fixed})
        generator = Generator(module, rest, inputs.shapes, known_words(module, folder), inputs.seed)
        given = [{**feed, **fixed} for name, feed in warmups if name == key and _suits(feed, rest, inputs.shapes)]
        notes.extend([f"{len(given)} warm-up request(s) are among the calls of {key}"] * bool(given))
        types = {each: inputs.other_types.get(canonical_name(name)) for each, name in rest.inputs.items()}

        def generate(attempt: Attempt) -> Feed | None:
            feed = generator.feed(attempt)
            return None if feed is None else {each: _held_by(types.get(each), feed[each]) for each in feed} | fixed

        return Plan(whole, given, generate)

    return {key: plan(key, signature) for key, signature in signatures.items()}


def _held_by(dtype: DType | None, tensor: Tensor) -> Tensor:
    if dtype is None or dtypes.string in (dtype, tensor.dtype):
        return tensor
    with np.errstate(all="ignore"):
        return as_tensor(tensor.array().astype(dtype.numpy).astype(tensor.dtype.numpy), tensor.dtype)


def _suits(feed: Feed, signature: Signature, shapes: Mapping[str, Shape]) -> bool:
    declared = {key: shapes.get(canonical_name(name), Shape.UNKNOWN) for key, name in signature.inputs.items()}
    return not any(shape.conflicts_with(Shape(feed[key].shape)) for key, shape in declared.items() if key in feed)
