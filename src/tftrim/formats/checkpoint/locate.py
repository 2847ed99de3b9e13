"""From a path that a user gives to the files of a checkpoint."""

from __future__ import annotations

import os
import re
from pathlib import Path, PureWindowsPath

from tftrim.core.errors import InputError
from tftrim.formats.checkpoint.base import Checkpoint
from tftrim.formats.checkpoint.bundle import Bundle, index_path
from tftrim.formats.checkpoint.v1 import V1Checkpoint
from tftrim.formats.foreign import is_table
from tftrim.formats.opening import open_file

_V1_SHARD = r"-[\d?]{5}-of-(\d{5})"
_ENDING = rf"(\.index|\.meta|\.data-\d{{5}}-of-\d{{5}}|{_V1_SHARD})$"
_STATE_FILE = "checkpoint"


def open_checkpoint(prefix: Path) -> Checkpoint:
    if _is_file(index_path(prefix)):
        return Bundle(prefix)
    if shards := _v1_shards(prefix):
        return V1Checkpoint(prefix, shards)
    if _is_file(prefix):
        return V1Checkpoint(prefix, [prefix])
    raise InputError(f"there is no checkpoint at {prefix}: {index_path(prefix)} is missing; check the path")


def find_checkpoint(path: Path) -> Path | None:
    """The prefix meant by a prefix, by any file of a checkpoint, or by a folder. None if there is none, or several."""
    if prefix := _prefix_of(path):
        return prefix
    if path.name == _STATE_FILE and _is_file(path):
        path = path.parent
    if latest := _latest(path):
        return latest
    tables = [path / name for name in _names_in(path) if _holds_table(path / name)]
    prefixes = {Path(re.sub(_ENDING, "", str(table))) for table in tables}
    return prefixes.pop() if len(prefixes) == 1 else None


def _prefix_of(path: Path) -> Path | None:
    for prefix in (Path(re.sub(_ENDING, "", str(path))), path):
        if _is_file(index_path(prefix)) or _v1_shards(prefix):
            return prefix
        if _holds_table(prefix):
            return prefix
    return None


def _holds_table(path: Path) -> bool:
    return _is_file(path) and os.access(path, os.R_OK) and is_table(open_file(path))


def _v1_shards(prefix: Path) -> list[Path]:
    """All the shards that there should be, if one exists."""
    pattern = re.compile(re.escape(prefix.name) + _V1_SHARD)
    counts = [int(match[1]) for name in _names_in(prefix.parent) if (match := pattern.fullmatch(name))]
    count = max(counts, default=0)
    return [Path(f"{prefix}-{number:05}-of-{count:05}") for number in range(count)]


def _latest(folder: Path) -> Path | None:
    """The checkpoint that the folder's state file names. That path is often of the machine that trained the model."""
    if not _is_file(folder / _STATE_FILE):
        return None
    state = open_file(folder / _STATE_FILE)
    match = re.search(rb'\bmodel_checkpoint_path\s*:\s*"(.*)"', state.read(0, min(state.size, 1 << 16)))
    if match is None:
        return None
    spelled = re.sub(rb"\\([0-3][0-7]{2}|.)", _unescape, match[1])
    name = PureWindowsPath(spelled.decode(errors="replace")).name
    return _prefix_of(folder / name) if name not in ("", "..") else None


def _unescape(match: re.Match[bytes]) -> bytes:
    return bytes([int(match[1], 8)]) if len(match[1]) == 3 else match[1]


def _names_in(folder: Path) -> list[str]:
    try:
        return [entry.name for entry in folder.iterdir()]
    except (OSError, ValueError):
        return []


def _is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 - Path.is_file raises for a name that is too long or forbidden
