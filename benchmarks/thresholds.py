"""How a SavedModel loads, by the size from which tftrim stores a weight as a variable."""

import tempfile
from pathlib import Path
from unittest import mock

from cases import Case
from serving import Serving, serve_in_turns

import tftrim
from tftrim.transforms.lower import variables

THRESHOLDS = {"16 KiB": 16 << 10, "256 KiB": 256 << 10, "1 MiB": 1 << 20, "Never": 1 << 40}


def load_costs(folder: Path, work: Path) -> dict[str, Serving]:
    original = Case.read(folder)
    model = tftrim.optimize(original.model)
    with tempfile.TemporaryDirectory(dir=work) as scratch:
        cases = {name: original._replace(model=Path(scratch, name)) for name in THRESHOLDS}
        for name, case in cases.items():
            with mock.patch.object(variables, "MIN_VARIABLE_BYTES", THRESHOLDS[name]):
                model.save(f"{case.model}/")
        return serve_in_turns(cases)
