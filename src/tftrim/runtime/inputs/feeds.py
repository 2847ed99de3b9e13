"""Inputs that the user gives, as arrays or in .npz files."""

from __future__ import annotations

import os
import zipfile
import zlib
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from tftrim.core.errors import InputError
from tftrim.core.tensors import Tensor, as_array, as_tensor, dtypes
from tftrim.ir import Module, Value
from tftrim.ir.lookup import canonical_name, find_value

FeedSource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]
"""Arrays by signature key or tensor name, or an .npz file of them."""


def read_feed(source: FeedSource) -> Mapping[str, Any]:
    if isinstance(source, Mapping):
        return source
    advice = "write it with numpy.savez(path, name=array), with strings as str or bytes rather than objects"
    try:
        with open(source, "rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:  # noqa: PTH123
            return dict(arrays)
    except OSError as error:
        raise InputError(f"cannot read the feed {source}: {error.strerror or error}") from None
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"cannot read the feed {source} ({error}); {advice}") from None


def assign_feed(arrays: Mapping[str, Any], module: Module) -> dict[str, dict[str, Tensor]]:
    """The tensors by key, for each signature that the feed has inputs of. Arrays without names go by position."""
    nodes = module.graph.by_name()
    assigned: dict[str, dict[str, Tensor]] = {}
    used: set[str] = set()
    for signature_key, signature in module.served.items():
        for position, (key, tensor) in enumerate(signature.inputs.items()):
            spellings = (key, canonical_name(tensor), tensor.removesuffix(":0"), f"arr_{position}")
            if name := next((each for each in spellings if each in arrays), None):
                assigned.setdefault(signature_key, {})[key] = _converted(arrays[name], find_value(nodes, tensor), name)
                used.add(name)
    if unused := [name for name in arrays if name not in used]:
        known = ", ".join(dict.fromkeys(key for each in module.served.values() for key in each.inputs))
        raise InputError(f"the feed has {unused[0]}, which is not an input; the inputs are {known or 'none'}")
    return assigned


def _converted(given: Any, value: Value, name: str) -> Tensor:
    dtype = value.dtype and value.dtype.base
    try:
        array = as_array(given)
        is_text = array.dtype.kind in "SU" or (array.dtype.kind == "O" and all(map(_is_text, array.flat)))
        if dtype is dtypes.string and is_text:
            return as_tensor(given, dtype)
        if dtype is not None and dtype.itemsize and not is_text:
            tensor = as_tensor(array, dtype)
            if dtype.is_float or dtype.is_complex or np.array_equal(array, tensor.array()):
                return tensor
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"the feed's {name} does not hold values of type {dtype or 'unknown'}, which the input takes")


def _is_text(item: object) -> bool:
    return isinstance(item, str | bytes)
