"""The formats. Each file here lists its own in `FORMATS`, and imports their machinery only on first use."""

import importlib
import pkgutil
from functools import cache

from tftrim.formats.format import Format


@cache
def all_formats() -> list[Format]:
    modules = [importlib.import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__)]
    return [each for module in modules for each in module.FORMATS]


def format_named_by(path: str) -> Format | None:
    return next((each for each in all_formats() if each.sniff(path)), None)
