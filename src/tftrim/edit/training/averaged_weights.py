"""`--ema`: the exponential moving averages that training kept of the weights."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from tftrim.core.errors import InputError
from tftrim.formats import Package
from tftrim.ir import Module, Node, Value
from tftrim.ir.module import needed_resources
from tftrim.ir.resources import Resource, assignment, is_plain_assignment

if TYPE_CHECKING:
    from tftrim.formats.saved_model.weights import Weights

SUFFIX = "/ExponentialMovingAverage"


def use_averaged_weights(package: Package) -> str:
    """Gives a note."""
    count, weights = 0, package.weights
    for module in package.modules if weights else ():
        assert weights is not None
        for resource, average in list(_averages(module, weights)):
            variable = module.restorers[resource].inputs[0].node
            module.restorers[resource], module.is_opened = assignment(module.graph, variable, average), True
            count += 1
    if count:
        return f"{count} variable(s) take their moving averages"
    if any(SUFFIX in source.name for module in package.modules for _, source in _sources(module)):
        return "--ema has no effect, since the graph loads the moving averages anyway"
    where = f"{weights.checkpoint.prefix} has" if weights and weights.checkpoint else "without a checkpoint there is"
    raise InputError(f"{where} no NAME{SUFFIX} for any variable that the outputs need; drop --ema")


def unused_averages(package: Package) -> list[str]:
    """A note, if there are any."""
    weights = package.weights
    if weights is None or weights.checkpoint is None:
        return []
    module = package.modules[0]
    names = (*weights.checkpoint, *(resource.name for resource in module.restorers))
    count = len(list(_averages(module, weights))) if any(name.endswith(SUFFIX) for name in names) else 0
    return [f"the checkpoint has moving averages of {count} variable(s); --ema takes those instead"] * bool(count)


def _sources(module: Module) -> Iterator[tuple[Resource, Node]]:
    for resource in needed_resources(module):
        if (restorer := module.restorers.get(resource)) and is_plain_assignment(restorer):
            yield resource, restorer.inputs[1].node


def _averages(module: Module, weights: Weights) -> Iterator[tuple[Resource, Value]]:
    """By the checkpoint's key, or by the name of a variable where keys are the paths of objects."""
    by_name = {resource.name: node for resource, node in module.restorers.items() if is_plain_assignment(node)}
    for resource, source in _sources(module):
        key, part = weights.origins.get(source, ("", ""))
        if weights.checkpoint is not None and key + SUFFIX in weights.checkpoint and source.output.dtype:
            yield resource, weights.load(module.graph, key + SUFFIX, part, source.output.dtype)
        elif (shadow := by_name.get(resource.name + SUFFIX)) and SUFFIX not in key:
            yield resource, shadow.inputs[1]
