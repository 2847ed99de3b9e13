"""Paths that users and models give: what they mean, and where they may lead."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PureWindowsPath

from tftrim.core.errors import InputError

_COPY_COMMANDS = {
    "gs": "gcloud storage cp -r",
    "s3": "aws s3 cp --recursive",
    "hdfs": "hdfs dfs -cp",
    "http": "curl",
    "https": "curl",
}


def local_name(given: str | os.PathLike[str]) -> str:
    """With `~` expanded, which a shell leaves alone in `--output=~/x`. Unlike a Path, this keeps a final slash."""
    name = os.fspath(given)
    url = re.match(r"([A-Za-z][A-Za-z0-9+.-]+):/(/?)", name)
    if url and (url[2] or url[1] in _COPY_COMMANDS):  # a Path has lost the second slash
        command = _COPY_COMMANDS.get(url[1].lower())
        advice = f"use a local path, and copy with `{command}`" if command else "use a local path"
        raise InputError(f"{name} is a URL, but tftrim reads and writes only local files; {advice}")
    return os.path.expanduser(name)  # noqa: PTH111


def local_path(given: str | os.PathLike[str]) -> Path:
    return Path(local_name(given))


def refuse_overlap(inputs: Iterable[Path], output: Path) -> None:
    """Writing `output` must not change or remove any input."""
    for path in inputs:
        if is_within(output, path):
            relation = "is" if is_within(path, output) else "is inside"
        elif is_within(path, output) or is_within(path.parent, output):  # the input may be a link that lies there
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
    if not any(is_within(path, folder) for folder in (model_file.parent, real_path(model_file).parent)):
        raise InputError(
            f"{path} leads outside the model's folder, to {real_path(path)}; "
            "if that belongs to the model, copy the folder with `cp -RL` and pass the copy"
        )
    return path


def real_path(path: Path) -> Path:
    return Path(os.path.realpath(path))  # unlike Path.resolve, this raises nothing for a loop of links


def is_within(path: Path, folder: Path) -> bool:
    """Compares files rather than names, which differ under links and on file systems that ignore case."""
    real = real_path(path)
    for ancestor in (real, *real.parents):
        with suppress(OSError):
            if ancestor.samefile(folder):
                return True
    return False


def size_of(paths: Iterable[Path]) -> int:
    """The bytes in these files and folders."""
    files = {file for path in paths for file in (path.rglob("*") if path.is_dir() else [path])}
    return sum(file.stat().st_size for file in files if file.is_file())
