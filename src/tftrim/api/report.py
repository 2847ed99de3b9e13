"""The report of `tftrim optimize --report`."""

from __future__ import annotations

import os
from pathlib import Path

from tftrim import __version__
from tftrim.api.arguments import Shapes, declared_shapes
from tftrim.core.errors import InputError
from tftrim.formats import Package
from tftrim.formats.atomic import atomic_file
from tftrim.formats.paths import refuse_overlap
from tftrim.formats.saved_model.layout import default_first
from tftrim.ir import Module
from tftrim.report.html.fates import tell_stories
from tftrim.report.html.outline import Outline, outline
from tftrim.report.html.page import Comparison, render_page
from tftrim.report.summary import Summary
from tftrim.rewrite import Journal


class Report:
    """Make it before the package is optimized, with a journal that keeps fates, and write it afterwards."""

    def __init__(
        self,
        path: str,
        package: Package,
        destination: Path | None,
        shapes: Shapes | None,
        journal: Journal,
    ) -> None:
        check_report_path(path, package, destination)
        self._path = Path(path)
        self._package = package
        self._journal = journal
        self._names = short_name(package.path or Path("model")), short_name(destination or Path("optimized"))
        with journal.phase("report"):
            self._before = [_outlines(module, shapes) for module in package.modules]

    def write(self, summary: Summary) -> None:
        with self._journal.phase("report"):
            comparisons = [
                self._compare(module, key, before)
                for module, outlines in zip(self._package.modules, self._before)
                for key, before in outlines.items()
            ]
            page = render_page(self._names, summary, comparisons, self._package.notes, __version__)
            with atomic_file(self._path) as file:
                file.write(page.encode(errors="replace"))

    def _compare(self, module: Module, key: str, before: Outline) -> Comparison:
        after = outline(module, key, module.input_shapes)
        title = f"{key} ({', '.join(module.tags)})" if len(self._package.modules) > 1 else key
        return Comparison(title, before, after, tell_stories(before.entries, after.entries, self._journal))


def _outlines(module: Module, shapes: Shapes | None) -> dict[str, Outline]:
    declared = {value.name: shape for value, shape in declared_shapes(module, shapes).items()}
    return {key: outline(module, key, declared) for key in default_first(module.served)}


def short_name(path: Path) -> str:
    """A report gets passed around, so it does not tell where the files lie."""
    return Path(os.path.realpath(path)).name if path.name in ("", "..") else path.name


def check_report_path(name: str, package: Package, destination: Path | None) -> None:
    """Refuse what is sure to fail or to destroy a model, before the work is done."""
    path = Path(os.path.realpath(name))
    model = destination and Path(os.path.realpath(destination))
    if not name or name.endswith(("/", os.sep)) or os.path.isdir(path):  # noqa: PTH112 - it raises for no name
        raise InputError(f"the report must be a file, which {name!r} is not; name one such as report.html")
    refuse_overlap(package.files, Path(name))
    if model and (path.is_relative_to(model) or model.is_relative_to(path)):
        raise InputError(f"the report {name} and the model {destination} overlap; choose another path for the report")
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"a report is a web page, but {name} does not end in .html; name one such as report.html")
    folder = next(parent for parent in path.parents if os.path.exists(parent))  # noqa: PTH110
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"cannot write the report {name}: {folder} is not a writable folder; choose another path")
