"""The edits that fit a model to its runtime: `--channels-last`, `--precision`, `--dtype` and `--batch`."""

from __future__ import annotations

from typing import Any

from tftrim.analysis.input_sizes import placeholder_shape
from tftrim.api.arguments import find_inputs
from tftrim.api.request import Request
from tftrim.core.dims import Shape
from tftrim.core.errors import InputError, listed, nearest
from tftrim.core.tensors import DType, dtypes
from tftrim.edit.batch.freeing import free_batch
from tftrim.edit.channels.converting import put_channels_last
from tftrim.edit.cutting import cut_at_inputs
from tftrim.edit.interface import fed_values
from tftrim.edit.opening import Opened
from tftrim.edit.retyping import retype_inputs, widen_halves
from tftrim.ir import Module, Value
from tftrim.rewrite import Job

_NUMBER_TYPES = (
    "bool",
    "bfloat16",
    *(f"float{bits}" for bits in (16, 32, 64)),
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
)
_OLD_NAMES = {"half": "float16", "float": "float32", "double": "float64"}


def fit(job: Job, request: Request, notes: list[str]) -> None:
    module, batch = job.module, _batch_size(request.batch)
    if request.precision not in (None, "float32"):
        raise InputError(f"the precision must be float32, not {request.precision!r}")
    types = {
        value: _number_type(given, value, name)
        for name, given in (request.dtypes or {}).items()
        for value in find_inputs(module, name)
    }
    must_free = request.batch is not None and (batch is None or _fixes_other_size(module, batch))
    if request.channels_last:
        notes += put_channels_last(job)
    if request.precision:
        notes += widen_halves(Opened(job, folds=False))  # a folded cast would round the weights for good
    if types or must_free:
        opened = Opened(job)
        notes += retype_inputs(opened, types) if types else ()
        if must_free:
            _free(opened, request, batch, notes)
    if batch is not None:
        _fix_batch(module, batch, notes)


def _batch_size(given: int | str | None) -> int | None:
    text = str(given)
    if given is None or text == "any":
        return None
    if not (text.isascii() and text.isdigit() and len(text) < 10 and int(text) > 0):
        raise InputError(f"--batch takes any or a number above 0, not {given!r}")
    return int(text)


def _number_type(given: Any, value: Value, name: str) -> DType:
    """`given` is a name, or a type of NumPy's or TensorFlow's."""
    text = str(getattr(given, "name", getattr(given, "__name__", given)))
    dtype = dtypes.from_name(_OLD_NAMES.get(text, text))
    if dtype is None or dtype.name not in _NUMBER_TYPES:
        hint = nearest(text, _NUMBER_TYPES) or f"; choose {', '.join(_NUMBER_TYPES)}"
        raise InputError(f"{name} cannot become {text}{hint}")
    if str(value.dtype) not in _NUMBER_TYPES:
        raise InputError(f"{name} is of type {value.dtype}, which --dtype cannot change; cut later with --inputs")
    return dtype


def _shape_of(module: Module, value: Value) -> Shape:
    return module.input_shapes.get(value.name, placeholder_shape(module, value))


def _fixes_other_size(module: Module, batch: int) -> bool:
    shapes = (_shape_of(module, value) for value in fed_values(module))
    return any(shape.rank and isinstance(shape[0], int) and shape[0] != batch for shape in shapes)


def _free(opened: Opened, request: Request, batch: int | None, notes: list[str]) -> None:
    sizes = " and ".join(map(str, free_batch(opened)))
    if not sizes:
        notes.append("--batch any has no effect, since no input has a fixed first size")
    elif request.verify and batch is not None:
        raise InputError(f"--verify cannot compare a batch of {batch} with one of {sizes}; it can with --batch any")
    elif request.verify:
        notes.append(f"--verify compares batches of {sizes} only, since the original takes no others")


def _fix_batch(module: Module, batch: int, notes: list[str]) -> None:
    shapes = {value: _shape_of(module, value) for value in fed_values(module)}
    open_ones = {value: shape for value, shape in shapes.items() if shape.rank and not isinstance(shape[0], int)}
    cut_at_inputs(module, {value: Shape([batch, *shape[1:]]) for value, shape in open_ones.items()})
    if unranked := [value.name for value, shape in shapes.items() if shape.rank is None]:
        notes.append(f"--batch has no effect on {listed(unranked)}, whose rank is not known; --shape gives it")
