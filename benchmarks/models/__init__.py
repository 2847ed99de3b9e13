"""The models that are measured, by family. Each is built once and kept as a case."""

import shutil
import sys
from pathlib import Path

from cases import Case, in_child

from models import architectures, pretrained, ranking

FAMILIES = {"Architectures": architectures.MAKERS, "Ranking": ranking.MAKERS, "Pretrained": pretrained.MAKERS}
_MAKERS = {name: make for family in FAMILIES.values() for name, make in family.items()}


def _export(name: str, folder: Path) -> None:
    _MAKERS[name]().save(folder)


def case_folder(name: str, root: Path) -> Path:
    folder = root / name
    if not Case.is_complete(folder):
        print(f"building {name}", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        in_child(_export, name, folder)
    return folder
