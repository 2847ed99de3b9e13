"""The stages that lie between reading a package and writing it. Each changes the package in place."""

from __future__ import annotations

from collections.abc import Sequence

from tftrim.analysis import Conflict
from tftrim.api.arguments import declared_shapes, fixed_values, idle_shapes
from tftrim.api.model import given_keys
from tftrim.api.request import Request
from tftrim.core.errors import InputError, ModelError, Problem, listed
from tftrim.edit.binding import fix_inputs
from tftrim.edit.cutting import cut_at_inputs
from tftrim.edit.interface import has_named_signatures
from tftrim.edit.renaming import name_tensors, rename
from tftrim.formats import Package
from tftrim.formats.saved_model.layout import SERVE_TAG
from tftrim.ir import Module, ancestors
from tftrim.ir.module import needed_resources
from tftrim.ir.naming import settle_names
from tftrim.ir.resources import VARIABLE_OPS
from tftrim.rewrite import Job, Journal, Settings
from tftrim.targets import Container, Runtime
from tftrim.targets.opencv import Reading
from tftrim.transforms.input_sizes import optimize_for_inputs
from tftrim.transforms.objects import optimize_exported_functions, within_functions
from tftrim.validate import TOLERATED_CODES, conflict_problems, structural_problems


def edit(package: Package, request: Request, settings: Settings, journal: Journal, warnings: list[Problem]) -> None:
    """Make the changes that the user asked for. Names change last, so that every flag takes those of the original."""
    for module in () if package.keeps_objects else package.modules:
        if not module.graph.sink.predecessors:
            raise InputError("the model has no outputs; name them with --outputs")
        with journal.phase("validation"):
            refuse_errors(structural_problems(module, needed_only=True), warnings)
        package.notes += idle_shapes(module, request.shapes)
        declared = declared_shapes(module, request.shapes)
        fix_inputs(module, fixed_values(module, request.values))
        cut_at_inputs(module, declared)
        if request.is_fitting:
            from tftrim.api.fitting import fit

            fit(Job(module, settings, journal), request, package.notes)
        _note_defaults(module, package.notes)
        name_tensors(module, given_keys(request.inputs, request.outputs))
        rename(module, request.rename or {})
        if settings.target.runtime is Runtime.OPENCV and has_named_signatures(module):
            # A call's results share one node, which only an IdentityN could stand for.
            name_tensors(
                module, [key for each in module.served.values() if len(each.outputs) > 1 for key in each.outputs]
            )
        if request.serve is not None or request.function is not None:
            module.tags = (SERVE_TAG,)
    if request.warmup:
        from tftrim.api.warmup import add_warmup

        add_warmup(package, request)
    if request.checkpoint is not None and not any(module.restorers for module in package.modules):
        package.notes.append("--checkpoint has no effect, since the graph has no variables")


def simplify(
    package: Package,
    request: Request,
    container: Container,
    settings: Settings,
    journal: Journal,
    warnings: list[Problem],
) -> None:
    """Reach a form that suits every container. The one that it is meant for decides how far sizes are trusted."""

    def note_first_facts(conflicts: Sequence[Conflict]) -> None:
        refuse_errors(conflict_problems(conflicts), warnings)
        if settings.target.opencv_obstacles is not None:
            package.opencv_obstacles = Reading(package.modules[0].graph).obstacle_kinds()

    def may_suit_opencv() -> bool:
        is_open = settings.target.runtime is Runtime.ANY and container is Container.GRAPH_DEF
        return is_open and not request.weights and Reading(package.modules[0].graph).knows_every_op

    package.opencv_obstacles = None
    if may_suit_opencv():
        settings = settings._replace(target=settings.target._replace(opencv_obstacles=frozenset()))
    for module in package.modules:
        if package.keeps_objects:
            optimize_exported_functions(Job(module, within_functions(settings), journal))
        else:
            optimize_for_inputs(module, settings, journal, note_first_facts, is_wary=container is Container.SAVED_MODEL)
            settle_names(module.graph)
    if package.opencv_obstacles is None and may_suit_opencv():  # lowering is not to spoil that
        package.opencv_obstacles = Reading(package.modules[0].graph).obstacle_kinds()
    _note_unsaved_variables(package)
    package.notes += journal.take_notes()


def choose_objects(package: Package, request: Request) -> None:
    if not request.keep_objects:
        package.require_signature("choose a function with --function, or pass --keep-objects")
        package.drop_objects()
        return
    from tftrim.formats.saved_model.objects import keep_objects

    fitting = ("shapes", "values", "batch", "precision", "dtypes", "channels_last")
    for flag in (*fitting, "keep", "rename", "serve", "function", "inference", "ema"):
        if getattr(request, flag):
            spelt = "set" if flag == "values" else flag.removesuffix("s").replace("_", "-")
            raise InputError(f"--keep-objects leaves the top-level graph as it is; drop --{spelt}")
    if request.weights:
        raise InputError("--keep-objects keeps the weights as variables, which --weights cannot shrink; drop one")
    keep_objects(package)


def refuse_errors(problems: Sequence[Problem], warnings: list[Problem]) -> None:
    errors = [each for each in problems if each.severity == "error" and each.code not in TOLERATED_CODES]
    if errors:
        count = "1 error" if len(errors) == 1 else f"{len(errors)} errors"
        first = f"{errors[0].node}: {errors[0].message}" if errors[0].node else errors[0].message
        raise ModelError(f"the part of the model that the outputs need has {count}, starting with {first}", errors)
    warnings += [each._replace(severity="warning") for each in problems]


def _note_defaults(module: Module, notes: list[str]) -> None:
    """A caller of the original can feed these by name."""
    optional = [node for node in module.graph.nodes if node.op == "PlaceholderWithDefault" and not node.output.is_fed]
    needed = ancestors([module.graph.sink]) if optional else {}
    if names := [node.name for node in optional if node in needed]:
        notes.append(f"optional inputs, now fixed at the default: {listed(names)}; those named in --inputs stay inputs")


def _note_unsaved_variables(package: Package) -> None:
    """Whoever forgot the checkpoint would learn of it only when the result fails to run."""
    module = package.modules[0]
    if package.is_saved_model or module.restorers or VARIABLE_OPS.isdisjoint(n.op for n in module.graph.nodes):
        return
    if names := [places[0][1].name for each, places in needed_resources(module).items() if each.op in VARIABLE_OPS]:
        package.notes.append(f"variables without a saved value: {listed(names)}; --checkpoint gives them one")
