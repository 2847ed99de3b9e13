"""Open a file that the user or a model names, with the cause in plain words if that fails."""

import io
from pathlib import Path

from tftrim.core.errors import InputError
from tftrim.core.tensors import OpenFile


def open_file(source: Path | bytes) -> OpenFile:
    if isinstance(source, bytes):
        return OpenFile(io.BytesIO(source), "the given data")
    try:
        stream = source.open("rb")
        if stream.seekable():
            return OpenFile(stream, str(source))
        with stream:
            return OpenFile(io.BytesIO(stream.read()), str(source))
    except FileNotFoundError:
        cause = "is a link to a file that does not exist" if source.is_symlink() else "does not exist"
        raise InputError(f"{source} {cause}; check the path") from None
    except OSError as error:
        raise InputError(f"cannot read {source}: {error.strerror or error}") from error
    except ValueError:
        raise InputError(f"{str(source)!r} is not a valid file name") from None
