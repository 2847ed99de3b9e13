"""Outputs that appear whole or not at all, and paths that stay where they belong."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from tftrim.core.errors import InputError
from tftrim.formats.paths import is_within, real_path

_AT_FDCWD, _EXCHANGE = -100, 2  # RENAME_EXCHANGE on Linux, and RENAME_SWAP on macOS


@contextmanager
def atomic_file(path: Path) -> Iterator[BinaryIO]:
    """A stream whose bytes replace `path` once the block ends without an error."""
    with explaining_failure(path):
        if path.exists() and not path.is_file():
            # A device or a pipe must not be replaced, and opening a folder fails with the right cause.
            with path.open("wb") as stream:
                yield stream
            return
        target = real_path(path)
        with _scratch_beside(target) as draft:
            with draft.open("xb") as stream:
                yield stream
            draft.replace(target)


@contextmanager
def atomic_directory(path: Path, *, force: bool) -> Iterator[Path]:
    """An empty folder that takes the place of `path` once the block ends without an error."""
    with explaining_failure(path):
        target = real_path(path)
        refuse_replacing(path, force)
        with _scratch_beside(target) as draft:
            draft.mkdir()
            yield draft
            refuse_replacing(path, force)
            _swap_in(draft, target)


@contextmanager
def explaining_failure(path: Path) -> Iterator[None]:
    """Inside, what the system refuses is reported as a failure to write `path`."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error


@contextmanager
def _scratch_beside(target: Path) -> Iterator[Path]:
    """An unused name on the same file system. Whatever has that name at the end is removed."""
    with suppress(FileExistsError):  # if that is a file, writing into it fails with a plainer cause
        target.parent.mkdir(parents=True)
    scratch = _unused_name(target)
    try:
        yield scratch
    finally:
        _remove(scratch)


def refuse_replacing(path: Path, force: bool) -> None:
    if not path.exists():
        return
    if is_within(Path(), path):
        raise InputError(f"writing {path} would replace the current folder; name a new folder")
    if not path.is_dir() and not path.is_file():
        raise InputError(f"{path} is a device or a pipe, but this output is a folder; name a new folder")
    if not force and (path.is_file() or any(path.iterdir())):
        raise InputError(f"{path} already exists; pass --force to replace it and all that it holds")


def _swap_in(draft: Path, target: Path) -> None:
    """Where the system cannot exchange the two, the earlier one steps aside until the new one is in place."""
    if target.exists() and _exchange(draft, target):
        return
    earlier = _unused_name(target)
    try:
        if target.exists():
            target.rename(earlier)
        draft.rename(target)
    except BaseException:
        if earlier.exists() and not target.exists():
            earlier.rename(target)
        raise
    _remove(earlier)


def _exchange(first: Path, second: Path) -> bool:
    """Swap two paths in one step, if the system and the file system can."""
    if sys.platform not in ("linux", "darwin"):
        return False
    import ctypes

    library, one, other = ctypes.CDLL(None), os.fsencode(first), os.fsencode(second)
    if hasattr(library, "renameat2"):
        return not library.renameat2(_AT_FDCWD, one, _AT_FDCWD, other, _EXCHANGE)
    return hasattr(library, "renamex_np") and not library.renamex_np(one, other, _EXCHANGE)


def _unused_name(target: Path) -> Path:
    return target.parent / f".tftrim-{os.urandom(8).hex()}.tmp"


def _remove(path: Path) -> None:
    with suppress(OSError):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
