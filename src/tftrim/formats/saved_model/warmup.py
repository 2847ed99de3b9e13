"""The requests with which TF Serving warms a model up. It refuses to load a model if one of them fails."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from tftrim.core import proto
from tftrim.core.dims import Shape
from tftrim.core.errors import listed
from tftrim.core.ops.attrs import decode_shape
from tftrim.core.tensors import Tensor, as_tensor, decode_tensor, dtypes, encode_tensor
from tftrim.formats.saved_model.layout import DEFAULT_SIGNATURE, WARMUP_FILE
from tftrim.formats.saved_model.serving_logs import encode_logs, log_type, read_logs

_MAX_RECORDS = 20
MAX_SERVED_RECORDS = 1000
"""TF Serving refuses a file with more."""

Warmup = tuple[str, dict[str, Tensor]]
"""A signature's key, and its inputs by key."""


class _MisfitError(Exception):
    """Why a request would fail."""


def warmup_requests(folder: Path | None, notes: list[str], limit: int = _MAX_RECORDS) -> list[Warmup]:
    """A damaged file is only noted, since inputs can be generated instead."""
    if folder is None or not (path := folder / WARMUP_FILE).is_file():
        return []
    try:
        return [request for log in islice(read_logs(path.read_bytes()), limit) for request in _requests(log)]
    except (OSError, ValueError, DecodeError):
        notes.append(f"{path} is damaged, so its requests are not used")
        return []


def _requests(log: Any) -> Iterator[Warmup]:
    for request in log.predict.requests:
        yield _signature(request), {entry.key.decode(): _tensor(entry.tensor) for entry in request.inputs}
    for request, task in _example_tasks(log):
        shared = request.input.in_context  # joining two serialized messages merges them
        examples = [*request.input.plain.examples, *(shared.context + example for example in shared.examples)]
        yield _signature(task), {"inputs": as_tensor(examples, dtypes.string)}


def _example_tasks(log: Any) -> list[tuple[Any, Any]]:
    """Each request that holds tf.Examples, with a part of it that names a signature."""
    single = [(request, request) for request in (*log.classify.requests, *log.regress.requests)]
    return single + [(request, task) for request in log.multi.requests for task in request.tasks]


def _signature(request: Any) -> str:
    return str(request.spec.signature.decode()) or DEFAULT_SIGNATURE


def _tensor(data: bytes) -> Tensor:
    tensor = decode_tensor(proto.TensorProto.FromString(data))
    if not tensor.is_readable:
        raise ValueError("a tensor cannot be read")
    return tensor


def _encoded(tensor: Tensor) -> bytes:
    message = proto.TensorProto()
    encode_tensor(tensor, message)
    return message.SerializeToString()


def write_warmup(folder: Path, requests: Iterable[Warmup]) -> None:
    logs = []
    for signature, inputs in requests:
        logs.append(log_type()())
        entries = [{"key": key.encode(), "tensor": _encoded(tensor)} for key, tensor in inputs.items()]
        logs[-1].predict.requests.add(spec={"signature": signature.encode()}, inputs=entries)
    (folder / WARMUP_FILE).parent.mkdir(exist_ok=True)
    (folder / WARMUP_FILE).write_bytes(encode_logs(logs))


def fit_warmup(
    folder: Path, signatures: Mapping[str, proto.SignatureDef], renamed: Mapping[str, str], notes: list[str]
) -> None:
    """Adapt the folder's requests to these signatures, and drop those that cannot fit. A damaged file stays."""
    path, kept, reasons = folder / WARMUP_FILE, [], []
    try:
        logs = list(read_logs(path.read_bytes()))
        before = encode_logs(logs)
        for log in logs:
            try:
                _fit(log, signatures, renamed)
                kept.append(log)
            except _MisfitError as error:
                reasons.append(str(error))
    except (ValueError, DecodeError):
        notes.append(f"{WARMUP_FILE} is damaged, so TF Serving will refuse the model; --warmup writes it anew")
        return
    if reasons:
        why = listed(list(dict.fromkeys(reasons)))
        notes.append(f"dropped {len(reasons)} of {len(logs)} warm-up requests, since {why}; --warmup writes new ones")
    if reasons and not kept:
        path.unlink()
    elif (after := encode_logs(kept)) != before:
        path.write_bytes(after)


def _fit(log: Any, signatures: Mapping[str, proto.SignatureDef], renamed: Mapping[str, str]) -> None:
    def signature_of(request: Any) -> proto.SignatureDef:
        key = _signature(request)
        if key in renamed:
            request.spec.signature = (key := renamed[key]).encode()
        if key not in signatures:
            raise _MisfitError(f"the signature {key} is gone")
        return signatures[key]

    def new_key(key: bytes) -> str:
        return renamed.get(key.decode(), key.decode())

    for _, task in _example_tasks(log):
        if list(signature_of(task).inputs) != ["inputs"]:
            raise _MisfitError(f"{_signature(task)} no longer takes examples")
    for request in (*log.predict.requests, *log.streamed.requests):
        signature = signature_of(request)
        given = {key: entry.tensor for entry in request.inputs if (key := new_key(entry.key)) in signature.inputs}
        if missing := [key for key in sorted(signature.inputs) if key not in given and key not in signature.defaults]:
            raise _MisfitError(f"they lack the input {missing[0]}")
        request.ClearField("inputs")
        for key, data in _fitted(given, signature.inputs).items():
            request.inputs.add(key=key.encode(), tensor=data)
        request.wanted[:] = [key.encode() for key in map(new_key, request.wanted) if key in signature.outputs]


def _fitted(given: Mapping[str, bytes], infos: Mapping[str, proto.TensorInfo]) -> dict[str, bytes]:
    """Numbers may change their type, and a batch its size: its rows are repeated or cut."""
    tensors = {key: _tensor(data) for key, data in given.items()}
    shapes = {key: decode_shape(infos[key].tensor_shape) for key in given}
    sizes = {tensor.shape[0] for tensor in tensors.values() if tensor.shape}
    wanted = {shape.dims[0] for shape in shapes.values() if shape.dims} - {None}
    rows = wanted.pop() if len(sizes) == len(wanted) == 1 and sizes != wanted and 0 not in sizes else None
    fitted = dict(given)
    for key, tensor in tensors.items():
        dtype = dtypes.from_number(infos[key].dtype)
        if dtype is not tensor.dtype and not all(each.is_float or each.is_integer for each in (dtype, tensor.dtype)):
            raise _MisfitError(f"{key} now has the type {dtype}")
        if dtype is not tensor.dtype or (isinstance(rows, int) and tensor.shape):
            shape = (rows, *tensor.shape[1:]) if isinstance(rows, int) and tensor.shape else tensor.shape
            tensor = as_tensor(np.resize(tensor.array(), shape).astype(dtype.numpy), dtype)
            fitted[key] = _encoded(tensor)
        if shapes[key].conflicts_with(Shape(tensor.shape)):
            raise _MisfitError(f"{key} now has the shape {shapes[key]}")
    return fitted
