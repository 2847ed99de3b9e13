"""Which types TensorFlow's kernels take on each device. `scripts/generate_kernels.py` writes the table."""

from __future__ import annotations

import json
import zlib
from functools import cache
from pathlib import Path

from tftrim.core.ops import Operator, builtin_ops

_Kernel = dict[str, list[int]]
"""The DataType numbers that it allows, for each attr that it constrains."""


def has_kernel(operator: Operator, device: str = "") -> bool:
    """Whether TensorFlow can run the operator on the device that a node names, however strictly it places nodes.

    Every node needs a CPU kernel too, since a machine may have no GPU.
    """
    if operator.op not in builtin_ops():  # a custom op or a function
        return True
    devices = ("CPU", "GPU") if "GPU" in device.upper() else ("CPU",)
    return all(any(_fits(operator, kernel) for kernel in _kernels(each, operator.op)) for each in devices)


def _fits(operator: Operator, kernel: _Kernel) -> bool:
    for name, allowed in kernel.items():
        given = operator.settings.get(name, ())
        if any(dtype.base.number not in allowed for dtype in (given if isinstance(given, tuple) else (given,))):
            return False
    return True


@cache
def _kernels(device: str, op: str) -> list[_Kernel]:
    found: list[_Kernel] = json.loads(_table().get((device, op), "[]"))
    return found


@cache
def _table() -> dict[tuple[str, str], str]:
    lines = zlib.decompress(Path(__file__).with_name("kernels.txt.z").read_bytes()).decode().splitlines()
    return {(device, op): kernels for device, op, kernels in (line.split(" ", 2) for line in lines)}
