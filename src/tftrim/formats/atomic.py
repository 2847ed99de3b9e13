"""Outputs that appear whole or not at all, and paths that stay where they belong."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PureWindowsPath
from typing import BinaryIO

from tftrim.core.errors import InputError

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
        target = _real(path)
        with _scratch_beside(target) as draft:
            with draft.open("xb") as stream:
                yield stream
            draft.replace(target)


@contextmanager
def atomic_directory(path: Path, *, force: bool) -> Iterator[Path]:
    """An empty folder that takes the place of `path` once the block ends without an error."""
    with explaining_failure(path):
        target = _real(path)
        refuse_replacing(path, force)
        with _scratch_beside(target) as draft:
            draft.mkdir()
            yield draft
            refuse_replacing(path, force)
            _swap_in(draft, target)


def refuse_overlap(inputs: Iterable[Path], output: Path) -> None:
    """Writing `output` must not change or remove any input."""
    for path in inputs:
        if _is_within(output, path):
            relation = "is" if _is_within(path, output) else "is inside"
        elif _is_within(path, output) or _is_within(path.parent, output):  # the input may be a link that lies there
            relation = "contains"
        else:
            continue
        raise InputError(f"the output {output} {relation} the input {path}; choose another output path")


def inside(folder: Path, name: str) -> Path:
    """The file that a model calls `name`. It may be a link; see `confined`."""
    spelled = PureWindowsPath(name)  # knows both separators, and drives
    if not spelled.parts or spelled.anchor or ".." in spelled.parts or "\0" in name:
        raise InputError(f"the model names a file {name!r}, which is not inside {folder}; export the model again")
    return folder / name


def confined(path: Path, model_file: Path) -> Path:
    """Check a file whose bytes may go into an output, so that a link cannot make a private file part of a model.

    Download caches are made of links, so these may also lead to the folder in which the model's own file really lies.
    """
    if not any(_is_within(path, folder) for folder in (model_file.parent, _real(model_file).parent)):
        raise InputError(
            f"{path} leads outside the model's folder, to {_real(path)}; "
            "if that belongs to the model, copy the folder with `cp -RL` and pass the copy"
        )
    return path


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
    if _is_within(Path(), path):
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


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # unlike Path.resolve, this raises nothing for a loop of links


def _is_within(path: Path, folder: Path) -> bool:
    """Compares files rather than names, which differ under links and on file systems that ignore case."""
    real = _real(path)
    for ancestor in (real, *real.parents):
        with suppress(OSError):
            if ancestor.samefile(folder):
                return True
    return False
