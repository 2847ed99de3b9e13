"""What both checkpoint formats offer: tensors by key, read only when they are needed."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from tftrim.core import proto
from tftrim.core.errors import InputError, nearest
from tftrim.core.tensors import MAX_RANK, Tensor, fits_array
from tftrim.formats.checkpoint.slices import Box, Part, assemble, parse_box, whole
from tftrim.formats.checkpoint.table import decoding


class MissingKeyError(InputError, KeyError):
    """Also a KeyError, so that a checkpoint behaves as a mapping."""

    __str__ = InputError.__str__  # a KeyError would put its message in quotes


class Checkpoint(Mapping[str, Tensor]):
    def __init__(self, prefix: Path, files: list[Path], shapes: dict[str, tuple[int, ...]]) -> None:
        self.prefix = prefix
        self.files = files
        """The index and the shards that exist."""
        self._shapes = shapes
        self._tensors: dict[tuple[str, Box], Tensor] = {}
        self._parts: dict[str, list[Part]] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(self._shapes)

    def __len__(self) -> int:
        return len(self._shapes)

    def __contains__(self, key: object) -> bool:
        return key in self._shapes

    def __getitem__(self, key: str) -> Tensor:
        return self.region(key, "")

    def region(self, key: str, shape_and_slice: str) -> Tensor:
        """What RestoreV2 gives for this key and slice. An empty `shape_and_slice` is the whole tensor."""
        shape = self._shape(key)
        try:
            box = parse_box(shape_and_slice, shape) if shape_and_slice else whole(shape)
        except ValueError as error:
            raise InputError(f"cannot restore {key} as '{shape_and_slice}' from {self.prefix}: {error}") from None
        if (key, box) not in self._tensors:
            with decoding(f"{key} in {self.prefix}"):
                if key not in self._parts:
                    self._parts[key] = self._read_parts(key, shape)
                self._tensors[key, box] = assemble(self._parts[key], box, (self.prefix, key))
        return self._tensors[key, box]

    def verify(self, keys: Iterable[str]) -> None:
        """Check the checksums of these tensors, with little memory."""
        for key in dict.fromkeys(keys):
            shape = self._shape(key)
            with decoding(f"{key} in {self.prefix}"):
                self._verify(key, shape)

    def _shape(self, key: str) -> tuple[int, ...]:
        if key not in self._shapes:
            hint = nearest(key, self._shapes) or "; check that it belongs to this graph"
            raise MissingKeyError(f"the checkpoint {self.prefix} has no tensor {key}{hint}")
        return self._shapes[key]

    @abstractmethod
    def _read_parts(self, key: str, shape: tuple[int, ...]) -> list[Part]:
        """Raises ValueError if the tensor is damaged."""

    @abstractmethod
    def _verify(self, key: str, shape: tuple[int, ...]) -> None:
        """Raises ValueError if the tensor is damaged."""


def decode_shape(message: proto.TensorShapeProto) -> tuple[int, ...]:
    shape = tuple([dim.size for dim in message.dim])
    if not fits_array(shape):
        raise ValueError(f"a tensor has the impossible shape {list(shape[:MAX_RANK])}")
    return shape


def existing_shard(path: Path) -> Path:
    if not path.is_file():
        raise InputError(f"the checkpoint shard {path} is missing; copy all of the checkpoint's files")
    return path
