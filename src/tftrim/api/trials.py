"""Try options on a copy of a simplified package, before they are suggested."""

from __future__ import annotations

from tftrim.api import stages
from tftrim.api.model import copy_package
from tftrim.api.request import Request
from tftrim.core.errors import TftrimError
from tftrim.formats import Package
from tftrim.report.summary import count_needed_ops
from tftrim.rewrite import Job, Journal, Settings
from tftrim.targets import Container
from tftrim.transforms.lower.stage import fit_module


def ops_saved_by(request: Request, package: Package, container: Container, settings: Settings) -> int:
    """Without the lowerings for speed, which would cost as much again. 0 if the model does not suit the request."""
    twin, journal = copy_package(package), Journal()
    try:
        stages.edit(twin, request, settings, journal, [])
        stages.simplify(twin, request, container, settings, journal, [])
        return _ops_as_written(copy_package(package), container, settings) - _ops_as_written(twin, container, settings)
    except TftrimError:
        return 0


def _ops_as_written(package: Package, container: Container, settings: Settings) -> int:
    """Declared sizes may need checks, which take back some of the gain."""
    settings = settings._replace(target=settings.target._replace(container=container))
    for module in package.modules:
        fit_module(Job(module, settings, Journal()))
    return count_needed_ops(package.modules).total()
