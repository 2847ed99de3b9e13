"""Inputs that the user gives: arrays, NumPy's files, or TF Serving's JSON requests."""

from __future__ import annotations

import os
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tftrim.core.errors import InputError, listed, nearest
from tftrim.core.tensors import Tensor, as_array, as_tensor, dtypes
from tftrim.formats.paths import local_path
from tftrim.ir import Module, Value
from tftrim.ir.lookup import canonical_name, find_value
from tftrim.runtime.inputs.rest import FIRST_INPUT, read_request

FeedSource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]
"""Arrays by signature key or tensor name, a file, or several .npy files as in `ids=a.npy,mask=b.npy`."""
Feed: TypeAlias = Mapping[str, Tensor]
"""By the keys of a signature."""


class Given(NamedTuple):
    """The arrays of one call, and the signature for which they are meant, if they name one."""

    arrays: Mapping[str, Any]
    signature: str | None = None


def read_feeds(sources: FeedSource | Sequence[FeedSource]) -> list[Given]:
    several = [sources] if isinstance(sources, str | os.PathLike | Mapping) else sources
    return [read_feed(source) for source in several]


def read_feed(source: FeedSource) -> Given:
    if isinstance(source, Mapping):
        return Given(source)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"a feed is a dict of arrays or a file, not a {type(source).__name__}")
    parts = [part.partition("=") for part in os.fspath(source).split(",")]
    if all(name and path.endswith(".npy") for name, _, path in parts) and not os.path.exists(source):  # noqa: PTH110
        return Given({name: _read_file(local_path(path)).arrays.get(FIRST_INPUT) for name, _, path in parts})
    return _read_file(local_path(source))


def _read_file(path: Path) -> Given:
    advice = "write it with numpy.savez(path, name=array), with strings as str or bytes rather than objects"
    try:
        with path.open("rb") as file:
            if path.suffix == ".json" or file.peek(1).lstrip().startswith(b"{"):
                return Given(*read_request(file.read(), path))
            if file.peek(1).startswith(np.lib.format.MAGIC_PREFIX):
                return Given({FIRST_INPUT: np.load(file, allow_pickle=False)})
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
                return Given(dict(arrays))
    except OSError as error:
        raise InputError(f"cannot read the feed {path}: {error.strerror or error}") from None
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"cannot read the feed {path} ({error}); {advice}") from None


def assign_feed(given: Given, module: Module, notes: list[str]) -> dict[str, dict[str, Tensor]]:
    """The tensors by key, for each signature that the feed has inputs of. Arrays without names go by position."""
    arrays, wanted = given
    nodes, signatures = module.graph.by_name(), module.served
    if wanted is not None and wanted not in signatures:
        raise InputError(f"the feed is for signature {wanted}, which the model lacks{nearest(wanted, signatures)}")
    signatures = signatures if wanted is None else {wanted: signatures[wanted]}
    assigned: dict[str, dict[str, Tensor]] = {}
    used: set[str] = set()
    for signature_key, signature in signatures.items():
        for position, (key, tensor) in enumerate(signature.inputs.items()):
            spellings = (key, canonical_name(tensor), tensor.removesuffix(":0"), f"arr_{position}")
            if name := next((each for each in spellings if each in arrays), None):
                assigned.setdefault(signature_key, {})[key] = _converted(arrays[name], find_value(nodes, tensor), key)
                used.add(name)
        if "arr_1" in used - signature.inputs.keys():
            note = f"the feed's arrays have no names, so they are taken as {listed(list(signature.inputs), 6)}"
            notes += [note] * (note not in notes)
    if unused := [name for name in arrays if name not in used]:
        known = ", ".join(dict.fromkeys(key for each in signatures.values() for key in each.inputs))
        raise InputError(f"the feed has {unused[0]}, which is not an input; the inputs are {known or 'none'}")
    return assigned


def _converted(given: Any, value: Value, name: str) -> Tensor:
    dtype = value.dtype and value.dtype.base
    try:
        array = as_array(given)
        is_text = array.dtype.kind in "SU" or (array.dtype.kind == "O" and all(map(_is_text, array.flat)))
        if dtype is dtypes.string and is_text:
            return as_tensor(given, dtype)
        if dtype is not None and dtype.itemsize and array.dtype.kind not in "SUO":
            tensor = as_tensor(array, dtype)
            if dtype.is_float or dtype.is_complex or np.array_equal(array, tensor.array()):
                return tensor
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"the feed's {name} does not hold values of type {dtype or 'unknown'}, which the input takes")


def _is_text(item: object) -> bool:
    return isinstance(item, str | bytes)
