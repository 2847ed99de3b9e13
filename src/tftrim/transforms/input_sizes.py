"""Choose the inputs on whose declared sizes rewriting relies. The result refuses other sizes for those alone."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from math import inf
from typing import NamedTuple

from tftrim.analysis import Conflict, Inference
from tftrim.analysis.input_sizes import declared_sizes
from tftrim.core.dims import Dim, Expr, Shape, ShapeError, substitute
from tftrim.ir import Module, Node
from tftrim.ir.lookup import find_value
from tftrim.rewrite import Job, Journal, Settings
from tftrim.semantics import SEMANTICS, OpView
from tftrim.transforms.lower.size_checks import remaining_demands
from tftrim.transforms.rounds import optimize_module

_ELEMENTS_PER_OP = 2000
_FLOPS_PER_OP = 30_000
"""About what takes as long as running an op on nothing."""
_OPS_PER_CHECK = 3.5
"""The gain that is worth a check, and the requests that it refuses."""


class _Trial(NamedTuple):
    cost: float
    trusted: Collection[str]
    checked: Collection[str]


def optimize_for_inputs(
    module: Module,
    settings: Settings,
    journal: Journal,
    on_conflicts: Callable[[Sequence[Conflict]], None] | None,
    *,
    is_wary: bool,
) -> None:
    """Simplify the module. A wary run starts without the declared sizes, and then takes those that pay."""
    declared = declared_sizes(module)
    if is_wary and declared and not module.input_shapes and not module.assumed_shapes:
        _trust(module, declared, ())
        optimize_module(Job(module, settings, journal), on_conflicts)
        declared = {name: declared[name] for name in module.assumed_shapes}  # equal signatures now share inputs
        with journal.phase("weighing input sizes"):
            trusted = _worth_trusting(module, settings, declared)
        if not trusted:
            return
        _trust(module, declared, trusted)
        on_conflicts = None
    else:
        module.assumed_shapes = module.assumed_shapes | declared
    optimize_module(Job(module, settings, journal), on_conflicts)


def _trust(module: Module, declared: Mapping[str, Shape], trusted: Collection[str]) -> None:
    module.assumed_shapes = {
        name: shape if name in trusted else Shape.of_rank(shape.rank) for name, shape in declared.items()
    }


def _worth_trusting(module: Module, settings: Settings, declared: Mapping[str, Shape]) -> Collection[str]:
    """All inputs, or those whose sizes the result enforces by itself, or none."""

    def attempt(trusted: Collection[str]) -> _Trial:
        twin, journal = module.copy(), Journal()
        _trust(twin, declared, trusted)
        optimize_module(Job(twin, settings, journal))
        if not journal.total:
            return _Trial(inf, (), ())
        checked = {axis.value.name for axis, _ in remaining_demands(twin, twin.assumed_shapes)}
        return _Trial(_OPS_PER_CHECK * len(checked) + _work(twin), trusted, checked)

    nodes = module.graph.by_name()
    trials = [attempt([name for name in declared if find_value(nodes, name).uses])]
    if not trials[0].checked:
        return trials[0].trusted
    trials.append(_Trial(_work(module), (), ()))
    if others := set(trials[0].trusted).difference(trials[0].checked):
        trials.append(attempt(others))
    return min(trials, key=lambda trial: trial.cost).trusted


def _work(module: Module) -> float:
    """Roughly how long a request of the declared sizes takes, in ops. A loop counts for one turn."""
    graph = module.graph
    Inference(module).run()
    bodies = module.library.reachable(graph.nodes).values()
    return sum(_work_of(node) for each in (graph, *bodies) for node in each.nodes if node.inputs)


def _work_of(node: Node) -> float:
    semantics, flops = SEMANTICS.get(node.op), None
    shapes = [value.shape for value in (*node.outputs[:1], *node.inputs)]
    if semantics and semantics.flops and node.operator.is_understood and all(s.rank is not None for s in shapes):
        with suppress(ShapeError, ZeroDivisionError):
            flops = semantics.flops(OpView(node, [value.fact for value in node.inputs]), *shapes)
    return 1 + _smallest(shapes[0].size) / _ELEMENTS_PER_OP + _smallest(flops) / _FLOPS_PER_OP


def _smallest(count: Dim | None) -> int:
    """With 1 for each open size."""
    with suppress(ZeroDivisionError):
        count = substitute(count, dict.fromkeys(count.symbols, 1)) if isinstance(count, Expr) else count
    return count if isinstance(count, int) else 0
