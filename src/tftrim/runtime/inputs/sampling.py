"""Draw random values that suit what the graph does with an input."""

from __future__ import annotations

import base64
import math
import re
from collections.abc import Callable, Sequence
from enum import Enum
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from tftrim.core.tensors import Array, dtypes
from tftrim.ir import Module, Value, ancestors
from tftrim.runtime.inputs import records
from tftrim.runtime.inputs.sizing import Scale
from tftrim.runtime.inputs.uses import Flow, index_limit

_FLOAT_RANGES = ((-1.0, 1.0), (0.0, 1.0), (-3.0, 3.0), (0.5, 2.0), (0.0, 255.0), (0.0, 0.01))
_INTEGER_RANGES = ((0, 10), (1, 4), (0, 2), (1, 2))
"""The first is tried first, and a narrower one after each failure."""
_PADDING_SHARE = 0.15
_IMAGE_SHAPE = (64, 80, 3)
_NEUTRAL_SETTINGS = {"keep": 1.0, "drop": 0.0}
"""By a part of a scalar's name, the value that keeps dropout from being random."""
_TINY, _HUGE = 1e-3, 1e4
_MAX_LANDMARK = 1 << 16
_MAX_SETTING_ELEMENTS = 64


class Probe(Enum):
    """Floats on which a wrong rewrite shows, although it passes on those of ordinary size."""

    SMALL_NUMBERS = "small whole numbers"
    """Ratings, counts and certainties, whose sums and means tie with a threshold."""
    MULTIPLES = "whole numbers"
    """Multiples of the model's own constants, which a division or a bucket's border meets exactly."""
    TINY = "very small inputs"
    """An epsilon decides."""
    HUGE = "very large inputs"

    @property
    def is_extreme(self) -> bool:
        return self in (Probe.TINY, Probe.HUGE)


class Attempt(NamedTuple):
    """How many calls of a signature went before this one, and how many of those the original refused."""

    number: int
    failures: int
    probe: Probe | None = None
    scale: Scale | None = None


class Sampler:
    """`words` are strings that the model may know."""

    def __init__(self, module: Module, words: Sequence[bytes], rng: np.random.Generator) -> None:
        self._uses = cache(Flow(module).uses)
        self._module = module
        self._words = words
        self._rng = rng
        self.probed: set[Probe] = set()
        """Those that have made a difference to a value."""

    def draw(self, value: Value, shape: tuple[int, ...], attempt: Attempt) -> Array:
        assert value.dtype is not None
        dtype = value.dtype.base
        if dtype is dtypes.string:
            make = self._string_maker(value, attempt)
            return np.array([make() for _ in range(math.prod(shape))], object).reshape(shape)
        limit = index_limit(self._uses(value))
        if dtype is dtypes.bool_:
            # A flag is mostly `is_training`, and off is what a served model runs with.
            numbers = self._rng.random(shape) < 0.7 if shape else np.array(attempt.number % 3 == 2)
        elif limit is None and (dtype.is_float or dtype.is_complex):
            numbers = self._floats(value, shape, attempt)
            numbers = numbers + 1j * self._floats(value, shape, attempt) if dtype.is_complex else numbers
        else:
            numbers = self._integers(value, shape, limit, attempt)
        return np.asarray(numbers).astype(dtype.numpy)

    def _floats(self, value: Value, shape: tuple[int, ...], attempt: Attempt) -> Array:
        if not shape and (setting := re.search("keep|drop(?!.*keep)", value.node.name.lower())):
            return np.array(_NEUTRAL_SETTINGS[setting[0]])
        if attempt.probe is None or (attempt.probe.is_extreme and not shape):
            return self._rng.uniform(*_FLOAT_RANGES[attempt.number % len(_FLOAT_RANGES)], shape)
        self.probed.add(attempt.probe)
        if attempt.probe is Probe.SMALL_NUMBERS:
            return self._rng.integers(0, 6, shape)
        if attempt.probe is Probe.MULTIPLES:
            multiples = self._rng.choice(self._landmarks, shape) * self._rng.integers(1, 4, shape)
            return np.where(
                (self._rng.random(shape) < 0.7) & (multiples < _largest(value)),
                multiples,
                self._rng.integers(0, 256, shape),
            )
        return self._rng.uniform(-1, 1, shape) * (_TINY if attempt.probe is Probe.TINY else _largest(value))

    @cached_property
    def _landmarks(self) -> Array:
        """The whole numbers among the model's settings, be they constants or variables."""
        module = self._module
        graphs = (module.graph, *module.library.reachable(module.graph.nodes).values())
        nodes = (*(node for graph in graphs for node in graph.nodes), *ancestors(module.restorers.values()))
        tensors = [t for node in nodes if (t := node.tensor) and t.dtype.is_float and t.size <= _MAX_SETTING_ELEMENTS]
        numbers = np.concatenate([[1.0], *(t.array().astype(float).ravel() for t in tensors if t.is_readable)])
        return np.unique(numbers[(numbers == np.round(numbers)) & (np.abs(numbers) <= _MAX_LANDMARK)])

    def _integers(self, value: Value, shape: tuple[int, ...], limit: int | None, attempt: Attempt) -> Array:
        low, high = _INTEGER_RANGES[attempt.failures % len(_INTEGER_RANGES)]
        if limit is not None and not attempt.failures:
            return self._rng.integers(0, limit, shape) * (self._rng.random(shape) > _PADDING_SHARE)
        if "mask" in value.node.name.lower():
            return np.asarray(self._rng.random(shape) > _PADDING_SHARE)
        if value.dtype is dtypes.uint8 and not attempt.failures:
            high = 256
        return self._rng.integers(low, high, shape) % (limit or high)

    def _string_maker(self, value: Value, attempt: Attempt) -> Callable[[], bytes]:
        readers = [node for node, index in self._uses(value) if index == 0]
        ops, rng = {node.op for node in readers}, self._rng
        if decoders := [node for node in readers if node.op == "DecodeBase64" and node.output is not value]:
            make = self._string_maker(decoders[0].output, attempt)
            return lambda: base64.urlsafe_b64encode(make())
        if parsers := [node for node in readers if node.op in records.EXAMPLE_PARSERS]:
            features = [
                feature for parser in parsers for feature in records.features_of(parser, 2 - attempt.number % 2)
            ]
            # Within a record, floats cannot be nudged to tell a fault from the noise of an extreme scale.
            inner = attempt._replace(probe=None) if attempt.probe and attempt.probe.is_extreme else attempt
            return lambda: records.encode_example({f.key: self.draw(f.parsed, (f.length,), inner) for f in features})
        if ops & records.IMAGE_DECODERS:
            return lambda: records.encode_png(rng.integers(0, 256, _IMAGE_SHAPE, np.uint8))
        if "DecodeWav" in ops:
            return lambda: records.encode_wav(rng.integers(-8000, 8000, records.SAMPLE_RATE, np.int16))
        if "StringToNumber" in ops:
            return lambda: b"%d" % rng.integers(100)
        length = 5 if any("Split" in op for op in ops) else 1
        return lambda: b" ".join(self._words[index] for index in rng.integers(len(self._words), size=length))


def _largest(value: Value) -> float:
    """Its square must still fit the type."""
    return 250.0 if value.dtype is dtypes.float16 else _HUGE
