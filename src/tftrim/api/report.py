"""The pages of `tftrim optimize --report` and `tftrim info --report`."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from tftrim.api.arguments import Shapes, declared_shapes
from tftrim.api.info import describe_package
from tftrim.core.errors import InputError
from tftrim.core.version import __version__
from tftrim.edit.interface import has_named_signatures
from tftrim.edit.renaming import new_key
from tftrim.formats import Package
from tftrim.formats.atomic import atomic_file
from tftrim.formats.paths import local_name, refuse_overlap
from tftrim.formats.saved_model.layout import default_first
from tftrim.formats.saved_model.loading import serving_copy
from tftrim.ir import Module, Node
from tftrim.ir.naming import settle_names
from tftrim.report.html.fates import borrow_stories, tell_stories
from tftrim.report.html.outline import Outline, outline
from tftrim.report.html.page import Comparison, render_model, render_optimization
from tftrim.report.info import ModelInfo
from tftrim.report.summary import Summary
from tftrim.rewrite import Journal

_NAMELESS = re.compile(r"saved[-_]?model(\.pb|\.pbtxt)?|model\.json|[0-9]+", re.IGNORECASE)
"""What many models are called."""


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
                each
                for module, outlines in zip(self._package.modules, self._before)
                for each in self._compare(module, outlines)
            ]
            _write(self._path, render_optimization(self._names, summary, comparisons, self._package.notes, __version__))

    def _compare(self, module: Module, outlines: Mapping[str, Outline]) -> Iterator[Comparison]:
        firsts: dict[frozenset[Node], Comparison] = {}
        for key, before in outlines.items():
            now = new_key(key, module.renamed_keys) if has_named_signatures(module) else key
            if now not in module.served:  # the container holds only one
                continue
            after = outline(self._as_written(module), now, module.input_shapes)
            stories = tell_stories(before, after, self._journal)
            network = frozenset(entry.node for entry in after.entries if entry.role == "op")
            if twin := firsts.get(network):
                stories = borrow_stories(before, stories, after, (twin.before, twin.stories, twin.after))
            title = _title(self._package, module, key if now == key else f"{key} → {now}")
            keys = {end.key: new_key(end.key, module.renamed_keys) for end in before.ends}
            yield (comparison := Comparison(title, before, after, stories, keys))
            firsts.setdefault(network, comparison)

    def _as_written(self, module: Module) -> Module:
        twin = module.copy() if self._package.keeps_objects else serving_copy(module)
        for graph in twin.library.writable_graphs(twin.graph):
            settle_names(graph)
        return twin


def draw_package(path: str, package: Package, shapes: Shapes | None, *, readable: bool) -> ModelInfo:
    """`describe_package`, with a page."""
    check_report_path(path := local_name(path), package, None)
    outlines = {
        _title(package, module, key): each
        for module in package.modules
        for key, each in _outlines(module, shapes).items()
    }
    info, name = describe_package(package, shapes, readable=readable), short_name(package.path or Path("model"))
    _write(Path(path), render_model(name, info, outlines, package.notes, __version__))
    return info


def _write(path: Path, page: str) -> None:
    with atomic_file(path) as file:
        file.write(page.encode(errors="replace"))


def _title(package: Package, module: Module, key: str) -> str:
    return f"{key} ({', '.join(module.tags)})" if len(package.modules) > 1 else key


def _outlines(module: Module, shapes: Shapes | None) -> dict[str, Outline]:
    declared = {value.name: shape for value, shape in declared_shapes(module, shapes).items()}
    return {key: outline(module.copy(), key, declared) for key in default_first(module.served)}


def short_name(path: Path) -> str:
    """A report gets passed around, so it tells no more of where the files lie than it needs to name the model."""
    parts = Path(os.path.abspath(path)).parts[1:]  # noqa: PTH100 - a link keeps its own name
    named = [place for place, part in enumerate(parts) if not _NAMELESS.fullmatch(part)]
    return "/".join(parts[named[-1] if named else 0 :])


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
