"""What stops a given TensorFlow release from loading a model."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import cache

from tftrim.core.errors import Problem
from tftrim.core.ops import Operator
from tftrim.ir import Module, Node
from tftrim.targets.releases import CURRENT, RELEASES, Release


def target_problems(module: Module, release: Release) -> list[Problem]:
    """A loader reads every node, whether an output needs it or not."""
    describe = cache(lambda operator: _describe(operator, release))
    problems = [
        Problem("error", node.name, message, "target", function)
        for function, node in loaded_nodes(module)
        if (message := describe(node.operator))
    ]
    if not _admits(module, release):
        remedy = _first_release(release, lambda newer: _admits(module, newer))
        message = f"the graph's `versions` rule out {release}, whose GraphDef version is {release.graph_version}"
        problems.insert(0, Problem("error", None, f"{message}; {remedy}", "target"))
    return problems


def oldest_release(modules: Iterable[Module]) -> Release | None:
    """The oldest listed release that loads the modules as they are."""
    operators = {module: dict.fromkeys(node.operator for _, node in loaded_nodes(module)) for module in modules}
    for release in RELEASES:
        if all(_admits(module, release) and all(map(release.accepts, used)) for module, used in operators.items()):
            return release
    return None


def loaded_nodes(module: Module) -> Iterator[tuple[str | None, Node]]:
    yield from ((None, node) for node in module.graph.nodes)
    for reference, body in module.library.reachable(module.graph.nodes).items():
        yield from ((reference.name, node) for node in body.nodes)


def _admits(module: Module, release: Release) -> bool:
    versions = module.header.versions
    return versions.min_consumer <= release.graph_version and release.graph_version not in versions.bad_consumers


def _describe(operator: Operator, release: Release) -> str | None:
    if release.accepts(operator):
        return None
    if release.can_run(operator):
        remedy = f"`tftrim optimize --target {release.name}` mends that"
    else:
        operator = release.fitted(operator)
        remedy = _first_release(release, lambda newer: newer.can_run(operator))
    return f"{release} {' and '.join(release.objections(operator))}; {remedy}"


def _first_release(after: Release, suits: Callable[[Release], bool]) -> str:
    found = next(filter(suits, RELEASES[RELEASES.index(after) + 1 :]), None)
    return f"the first listed release that runs it is {found.name}" if found else f"none up to {CURRENT.name} runs it"
