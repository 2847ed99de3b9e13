"""Make up the inputs of one signature, from a seed."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path

import numpy as np

from tftrim.core.dims import Shape
from tftrim.core.errors import InputError
from tftrim.core.tensors import Array, Tensor, as_tensor, dtypes
from tftrim.formats.saved_model.layout import ASSETS
from tftrim.ir import Module, Signature, Value
from tftrim.ir.lookup import find_value
from tftrim.runtime.inputs.sampling import Attempt, Sampler
from tftrim.runtime.inputs.sizing import Layout, Sizer

_PLAIN_WORDS = (b"the", b"a", b"of", b"good", b"Model", b"7", b"x = f(y);")
_WORDS_PER_SOURCE = 20
_MAX_WORD_BYTES = 100
_SPARSE_SUFFIXES = ((".indices", ".values", ".dense_shape"), (".0", ".1", ".2"), ("", "_1", "_2"))
"""How signatures spell the parts of a sparse tensor: as such, as a composite, and as TensorFlow 2 splits it."""
_SPARSE_WIDTH = 4
_MAX_ELEMENTS = 1 << 27


class Generator:
    """`declared` holds shapes by tensor name."""

    def __init__(
        self, module: Module, signature: Signature, declared: Mapping[str, Shape], words: list[bytes], seed: int
    ) -> None:
        self._module = module = module.copy()
        module.bind({"": signature})
        nodes = module.graph.by_name()
        self._inputs = {key: find_value(nodes, name) for key, name in signature.inputs.items()}
        for key, value in self._inputs.items():
            if value.dtype is None or not value.dtype.base.has_values:
                raise InputError(
                    f"cannot make up input {key} of type {value.dtype or 'unknown'}; choose other --inputs"
                )
        self._sizer = Sizer(module, {v: declared[v.name] for v in self._inputs.values() if v.name in declared})
        self._rng = np.random.default_rng(seed)
        self._sampler = Sampler(module, words, self._rng)

    def feed(self, attempt: Attempt) -> dict[str, Tensor] | None:
        """By key; None for a probe that changes no input. One with a default is in every third call only."""
        if attempt.scale is not None:
            layout = self._sizer.scaled_layout(attempt.scale, attempt.failures)
        elif attempt.probe is not None:
            layout = self._sizer.probing_layout(attempt.failures)
        else:
            layout = self._sizer.next_layout(attempt.number, attempt.failures)
        if (count := sum(map(math.prod, layout.values()))) > _MAX_ELEMENTS:
            raise InputError(f"the inputs have {count:,} elements, too many to generate; give them with --feed")
        feeds_defaults = attempt.number % 3 == 2 or all(map(_has_default, layout))
        arrays = {
            key: self._sampler.draw(value, layout[value], attempt)
            for key, value in self._inputs.items()
            if feeds_defaults or not _has_default(value)
        }
        sparse = list(self._sparse_keys(layout))
        for keys in sparse:
            arrays |= self._sparse(keys, layout, attempt)
        for values, splits in self._ragged_keys(layout, attempt):
            if not any(splits in keys for keys in sparse):
                arrays |= self._ragged(values, splits, layout, attempt)
        if attempt.probe is not None and attempt.probe not in self._sampler.probed:
            return None
        return {key: as_tensor(array, _base(self._inputs[key])) for key, array in arrays.items()}

    def _sparse_keys(self, layout: Layout) -> Iterator[list[str]]:
        for key in self._inputs:
            for suffixes in _SPARSE_SUFFIXES:
                keys = [key.removesuffix(suffixes[0]) + suffix for suffix in suffixes]
                if keys[0] == key and all(each in self._inputs for each in keys):
                    indices, values, shape = (self._inputs[each] for each in keys)
                    is_split = [len(layout[part]) for part in (indices, values, shape)] == [2, 1, 1]
                    if key.endswith(".indices") or (is_split and indices.dtype is shape.dtype is dtypes.int64):
                        yield keys

    def _sparse(self, keys: list[str], layout: Layout, attempt: Attempt) -> dict[str, Array]:
        """Sorted and within bounds, with at least one value in each row."""
        indices, values, _ = (self._inputs[key] for key in keys)
        sizes = self._dense_sizes(indices)
        shape = [
            size if size >= 0 else _SPARSE_WIDTH if axis else layout[indices][0] for axis, size in enumerate(sizes)
        ]
        rows = np.repeat(np.arange(shape[0]), 2)
        places = np.unique(
            np.stack([rows, *(self._rng.integers(n or 1, size=rows.size) for n in shape[1:])], 1), axis=0
        )
        return dict(zip(keys, (places, self._sampler.draw(values, (len(places),), attempt), np.array(shape))))

    def _dense_sizes(self, indices: Value) -> list[int]:
        """-1 where the signature leaves a size open."""
        meta_graph = self._module.meta_graph
        for signature in meta_graph.signature_def.values() if meta_graph else ():
            for info in signature.inputs.values():
                if info.coo_sparse.indices_tensor_name == indices.name and info.tensor_shape.dim:
                    return [dim.size for dim in info.tensor_shape.dim]
        dims = (indices.node.attr("shape") or Shape.UNKNOWN).dims
        return [-1] * (dims[1] if dims and len(dims) == 2 and isinstance(dims[1], int) and dims[1] else 2)

    def _ragged_keys(self, layout: Layout, attempt: Attempt) -> Iterator[tuple[str, str]]:
        """`x` and `x_1` may be any two inputs, so they are taken for values and row splits only after a failure."""
        for key, value in self._inputs.items():
            for first, second in ((".0", ".1"), ("", "_1"))[: 2 if attempt.failures % 2 else 1]:
                splits = self._inputs.get(splits_key := key.removesuffix(first) + second)
                is_vector = splits is not None and splits.dtype in dtypes.INDEX_TYPES and len(layout[splits]) == 1
                if key.endswith(first) and is_vector and layout[value]:
                    yield key, splits_key

    def _ragged(self, values: str, splits: str, layout: Layout, attempt: Attempt) -> dict[str, Array]:
        rows, *inner = layout[self._inputs[values]]
        ends = np.cumsum([0, *self._rng.integers(1, _SPARSE_WIDTH, rows)])
        return {values: self._sampler.draw(self._inputs[values], (int(ends[-1]), *inner), attempt), splits: ends}


def _has_default(value: Value) -> bool:
    return value.node.op == "PlaceholderWithDefault"


def _base(value: Value) -> dtypes.DType | None:
    return value.dtype and value.dtype.base


def known_words(module: Module, folder: Path | None) -> list[bytes]:
    """Strings that the model's tables may hold, from its constants and assets, and a few that they may not."""
    words = list(_PLAIN_WORDS)
    for node in module.graph.nodes:
        tensor = node.tensor
        if tensor is None or tensor.dtype is not dtypes.string or len(tensor.shape) != 1 or not tensor.is_readable:
            continue
        if not any(user.op.startswith(("Save", "Restore", "Parse")) for user in node.successors):
            words += list(tensor.array()[:_WORDS_PER_SOURCE])
    for asset in sorted((folder / ASSETS).glob("*")) if folder else ():
        if asset.is_file() and not asset.is_symlink():
            with asset.open("rb") as lines:
                words += [line.strip() for line in islice(lines, _WORDS_PER_SOURCE)]
    return [word for word in dict.fromkeys(words) if len(word) <= _MAX_WORD_BYTES]
