"""Outputs that appear whole or not at all, with the permissions of what they replace."""

import errno
import os
import re
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from tftrim.core.errors import InputError
from tftrim.formats.paths import is_within, real_path

_AT_FDCWD, _EXCHANGE = -100, 2  # RENAME_EXCHANGE on Linux, and RENAME_SWAP on macOS
_IMMOVABLE = (errno.EBUSY, errno.EXDEV, errno.EACCES, errno.EPERM, errno.EROFS)
"""Why the system does not rename: the path is a mount point, or its folder is closed."""
_NOBODYS = re.compile(r"lost\+found|\.tftrim-[0-9a-f]{16}\.tmp")


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """An empty file that takes the place of `path` once the block ends without an error.

    What cannot be replaced, such as a pipe or a mounted file, gets a copy of the finished file.
    """
    with explaining_failure(path):
        target, exists = real_path(path), path.exists()
        is_fixed = exists and not (path.is_file() and os.access(target.parent, os.W_OK))
        if not exists:
            _make_parent(target)
        with _scratch_in(Path(tempfile.gettempdir()) if is_fixed else target.parent) as draft:
            draft.touch(0o600 if exists else 0o666, exist_ok=False)
            yield draft
            if not is_fixed:
                _inherit(draft, target)
                _sync(draft)
                if _move(draft, target):
                    _sync(target.parent)
                    return
            with draft.open("rb") as finished, path.open("wb") as stream:
                shutil.copyfileobj(finished, stream)
            if path.is_file():
                _sync(path)


@contextmanager
def atomic_file(path: Path) -> Iterator[BinaryIO]:
    with atomic_path(path) as draft, draft.open("wb") as stream:
        yield stream


@contextmanager
def atomic_directory(path: Path, *, last: str) -> Iterator[Path]:
    """An empty folder that takes the place of `path`, and all that it holds, once the block ends without an error.

    A folder that cannot be moved gets its new entries one by one. `last` names the one that readers look for.
    """
    with explaining_failure(path):
        target = real_path(path)
        _make_parent(target)
        with _scratch_in(target.parent) as beside, _scratch_in(target) as within:
            draft = within if target.is_dir() else beside
            draft.mkdir()
            if draft is within and not is_within(Path(), target) and _move(within, beside):
                draft = beside
            _inherit(draft, target)
            yield draft
            for entry in draft.rglob("*"):
                _inherit(entry, target / entry.relative_to(draft))
                _sync(entry)
            _sync(draft)
            if draft is within:
                _refill(target, draft, last)
            elif not (target.exists() and _exchange(draft, target)):
                _swap([target] if target.exists() else [], {draft: target}, target.parent)
            _sync(draft.parent)


def entries_of(folder: Path) -> list[Path]:
    """Without what a file system or a killed run left there."""
    return sorted(entry for entry in folder.iterdir() if not _NOBODYS.fullmatch(entry.name))


@contextmanager
def explaining_failure(path: Path) -> Iterator[None]:
    """Inside, what the system refuses is reported as a failure to write `path`."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error


def _make_parent(target: Path) -> None:
    with suppress(FileExistsError):  # if that is a file, writing into it fails with a plainer cause
        target.parent.mkdir(parents=True)


@contextmanager
def _scratch_in(folder: Path) -> Iterator[Path]:
    """An unused name. Whatever has that name at the end is removed."""
    scratch = _unused_name(folder)
    try:
        yield scratch
    finally:
        _remove(scratch)


def _move(source: Path, target: Path) -> bool:
    try:
        source.replace(target)
    except OSError as error:
        if error.errno not in _IMMOVABLE:
            raise
        return False
    return True


def _refill(folder: Path, draft: Path, last: str) -> None:
    earlier = sorted(entries_of(folder), key=lambda entry: entry.name != last)
    new = sorted(draft.iterdir(), key=lambda entry: entry.name == last)
    _swap(earlier, {entry: folder / entry.name for entry in new}, folder)


def _swap(earlier: Iterable[Path], places: Mapping[Path, Path], folder: Path) -> None:
    """The earlier ones step aside, within `folder`, until the new ones are in their places."""
    aside = {path: _unused_name(folder) for path in earlier}
    begun = []
    try:
        for source, target in (*aside.items(), *places.items()):
            begun.append((source, target))
            source.rename(target)
    except BaseException:
        for source, target in reversed(begun):
            if not os.path.lexists(source):
                target.rename(source)
        raise
    for path in aside.values():
        _remove(path)


def _exchange(first: Path, second: Path) -> bool:
    """Swap two paths in one step, if the system and the file system can."""
    if sys.platform not in ("linux", "darwin"):
        return False
    import ctypes

    library, one, other = ctypes.CDLL(None), os.fsencode(first), os.fsencode(second)
    if hasattr(library, "renameat2"):
        return not library.renameat2(_AT_FDCWD, one, _AT_FDCWD, other, _EXCHANGE)
    return hasattr(library, "renamex_np") and not library.renamex_np(one, other, _EXCHANGE)


def _inherit(new: Path, earlier: Path) -> None:
    """Take over the owner, the group, the mode and the access lists, as far as this user may."""
    if not earlier.exists() or earlier.is_dir() != new.is_dir():
        return
    status = earlier.stat()
    for owner, group in ((-1, status.st_gid), (status.st_uid, -1)) if sys.platform != "win32" else ():
        with suppress(OSError):
            os.chown(new, owner, group)
    with suppress(OSError):  # some mounted file systems have no modes
        shutil.copystat(earlier, new)
        os.utime(new)
        if new.stat().st_gid != status.st_gid:  # another group gets no more than everyone has
            new.chmod(status.st_mode & ~stat.S_IRWXG | (status.st_mode & stat.S_IRWXO) << 3)


def _sync(path: Path) -> None:
    """Otherwise a crash could leave the new name without its bytes. Not every system can sync every path."""
    with suppress(PermissionError):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.EBADF):
                raise
        finally:
            os.close(descriptor)


def _unused_name(folder: Path) -> Path:
    return folder / f".tftrim-{os.urandom(8).hex()}.tmp"


def _remove(path: Path) -> None:
    with suppress(OSError):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()
