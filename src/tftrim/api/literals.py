"""Values as people type them."""

from __future__ import annotations

import ast
import json
import re
from contextlib import suppress
from typing import Any

import numpy as np

from tftrim.core.dims import Shape
from tftrim.core.errors import InputError
from tftrim.core.tensors import DType, Tensor, as_tensor, dtypes

_WORD = re.compile(r"[^\[\],\s](?:[^\[\],]*[^\[\],\s])?")


def tensor_from(given: Any, dtype: DType | None, shape: Shape, name: str) -> Tensor:
    """The value for the tensor `name`, from an array, Python values or text."""
    if dtype is None or not dtype.has_values:
        raise InputError(f"{name} is of type {dtype or 'unknown'}, which cannot be a constant")
    with suppress(ValueError, TypeError, ArithmeticError, RecursionError):
        if dtype is dtypes.string:
            return _strings(_parse_strings(given, shape) if isinstance(given, str) else given)
        return _numbers(_parse_numbers(given) if isinstance(given, str) else given, dtype)
    raise InputError(f"{given!r} is not a value for {name}, which is of type {dtype}")


def _parse_numbers(text: str) -> Any:
    """The outer brackets of a list are optional."""
    bracketed = text.translate(str.maketrans("()", "[]")).strip()
    items = json.loads(f"[{_WORD.sub(lambda word: json.dumps(_number(word[0])), bracketed)}]")
    return items if len(items) > 1 else items[0] if items else None


def _number(word: str) -> float:
    if word.lower() in ("true", "false"):
        return word.lower() == "true"
    with suppress(ValueError):
        return int(word)
    return float(word)


def _parse_strings(text: str, shape: Shape) -> Any:
    """Text for a scalar stays as it is. Quotes in a list are optional where the tensor is sure to be one."""
    if shape.rank == 0 or not text.startswith("["):
        return text
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError):
            return _strings(parse(text))
    return json.loads(_WORD.sub(lambda word: json.dumps(word[0]), text)) if shape.rank else text


def _strings(given: Any) -> Tensor:
    tensor = as_tensor(given, dtypes.string)
    if not all(isinstance(item, bytes) for item in tensor.array().ravel()):
        raise ValueError
    return tensor


def _numbers(given: Any, dtype: DType) -> Tensor:
    """Whole numbers must fit exactly, so they do not pass through floats."""
    if np.asarray(given).dtype.kind not in "biufc":
        raise ValueError
    is_exact = not (dtype.is_float or dtype.is_complex)
    wanted = np.asarray(given, object if is_exact else None)
    with np.errstate(over="raise", invalid="raise"):
        tensor = as_tensor(wanted, dtype)
    if is_exact and wanted.tolist() != tensor.array().tolist():
        raise ValueError
    return tensor
