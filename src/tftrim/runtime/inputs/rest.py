"""Read the body of a request to TF Serving's REST API."""

from __future__ import annotations

import base64
import json
from pathlib import Path
from typing import Any

import numpy as np

from tftrim.core.errors import InputError
from tftrim.core.tensors import Array
from tftrim.runtime.inputs.records import encode_example

FIRST_INPUT = "arr_0"
"""NumPy's name for an array that has none."""


def read_request(text: bytes, path: Path) -> tuple[dict[str, Any], str | None]:
    """Gives nested lists by key, and the signature if the request names one."""
    try:
        request = json.loads(text, object_hook=_decoded)
        signature = request.get("signature_name") or None
        return _inputs(request), signature and str(signature)
    except (ValueError, RecursionError) as error:
        reason = str(error)
    except (KeyError, TypeError, AttributeError, OverflowError):
        reason = 'it needs "instances" that all have the same keys, "inputs" or "examples"'
    raise InputError(f"cannot read the feed {path} as a request to TF Serving: {reason}")


def _inputs(request: dict[str, Any]) -> dict[str, Any]:
    if "examples" in request:
        examples = [request.get("context", {}) | example for example in request["examples"]]
        return {"inputs": [encode_example({k.encode(): _feature(v) for k, v in each.items()}) for each in examples]}
    if "instances" not in request:
        return request["inputs"] if isinstance(request["inputs"], dict) else {FIRST_INPUT: request["inputs"]}
    rows = request["instances"]
    keys = [key for row in rows if isinstance(row, dict) for key in row]
    return {key: [row[key] for row in rows] for key in dict.fromkeys(keys)} if keys else {FIRST_INPUT: rows}


def _feature(given: Any) -> Array:
    values = given if isinstance(given, list) else [given]
    if any(isinstance(value, str | bytes) for value in values):
        return np.array([value.encode() if isinstance(value, str) else value for value in values], object)
    return np.array(values, float if any(isinstance(value, float) for value in values) else np.int64)


def _decoded(item: dict[str, Any]) -> Any:
    return base64.b64decode(item["b64"]) if item.keys() == {"b64"} else item
