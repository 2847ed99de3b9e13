"""A place for files that nobody else changes."""

import os
import shutil
import tempfile
import weakref
from pathlib import Path


class PrivateFolder:
    """A temporary folder that goes when the last package that uses it does."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="tftrim-"))
        weakref.finalize(self, _remove, self.path, os.getpid())


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # a forked child leaves it to its parent
        shutil.rmtree(folder, ignore_errors=True)
