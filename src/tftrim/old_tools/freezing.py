"""`freeze_graph`."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from tftrim import formats
from tftrim.core import proto
from tftrim.core.errors import InputError, ModelError
from tftrim.formats import Package
from tftrim.formats.messages import read_as
from tftrim.formats.paths import local_path
from tftrim.formats.saved_model.restoring import trace_restore
from tftrim.ir import Graph, Module, Node, Signature
from tftrim.ir.graph import clone
from tftrim.ir.lookup import split_name
from tftrim.ir.module import LOADING, needed_resources
from tftrim.ir.resources import VARIABLE_OPS, assignment
from tftrim.old_tools.draft import Draft, Outcome, refuse_overwriting
from tftrim.rewrite import Job, Journal, Settings
from tftrim.rewrite.prune import prune_functions
from tftrim.transforms.pipeline import all_steps
from tftrim.transforms.rounds import optimize_module


def freeze_graph(
    source: str,
    destination: str,
    outputs: Sequence[str],
    *,
    checkpoint: str,
    saver: str,
    tags: Collection[str] | None,
    initializers: Sequence[str],
    allowed: Collection[str],
    denied: Collection[str],
    clears_devices: bool,
) -> Outcome:
    """`source` is a GraphDef, a MetaGraph or a SavedModel. With `allowed`, only those variables are frozen."""
    package = formats.read(source, checkpoint=checkpoint or None, tags=tags)
    if package.weights is None:
        raise InputError(f"{source} holds no weights; name them with --input_checkpoint")
    refuse_overwriting(package, destination)
    module = package.modules[0]
    if saver:
        module.restorers = trace_restore(module, read_as(local_path(saver), proto.SaverDef), package.weights)
    if package.is_saved_model and (loading := module.signatures.get(LOADING)):
        _run_initializers(package, loading, outputs, "the model's init op")
    if initializers:
        steps = Signature({}, {}, tuple(split_name(name)[0] for name in initializers))
        _run_initializers(package, steps, outputs, "--initializer_nodes")
    draft = Draft(package, (), outputs)
    draft.prune()
    _choose_variables(draft, allowed, denied)
    package.verify_weights()
    draft.rewrite("freeze-variables", *["strip-devices"] * clears_devices)
    _refuse_unfrozen(module)
    draft.drop_shape_hints()  # those of a handle do not fit its value
    draft.prune()
    prune_functions(module)
    return draft.write(destination)


def _choose_variables(draft: Draft, allowed: Collection[str], denied: Collection[str]) -> None:
    """Keep only the restorers of the variables to freeze."""
    module, left = draft.module, []
    restorers, module.restorers = module.restorers, {}
    for resource, places in needed_resources(module).items():
        names = {node.name for _, node in places}
        is_chosen = names.isdisjoint(denied) and not (allowed and names.isdisjoint(allowed))
        if resource.op in VARIABLE_OPS and is_chosen and resource in restorers:
            module.restorers[resource] = restorers[resource]
        elif resource.op in VARIABLE_OPS or "Table" in resource.op:
            left.append(places[0][1].name)
    if left:
        draft.notes.append(f"not frozen, so initialize them before running the graph: {', '.join(left)}")


def _refuse_unfrozen(module: Module) -> None:
    for resource, places in needed_resources(module).items():
        if resource in module.restorers:
            raise ModelError(
                f"variable {places[0][1].name} cannot be a constant, since computing the outputs may write it; list it "
                "in --variable_names_denylist, or keep its value in a SavedModel with `tftrim optimize -o FOLDER/`"
            )


def _run_initializers(package: Package, steps: Signature, outputs: Sequence[str], subject: str) -> None:
    """What these steps assign to a variable that the outputs need replaces its saved value."""
    module = package.modules[0]
    twin = module.copy()
    twin.bind({"outputs": twin.make_signature((), outputs)})
    wanted = needed_resources(twin)
    twin.bind({LOADING: steps})
    variables = {
        resource: clone(places[0][1], places[0][1].name)
        for resource, places in needed_resources(twin).items()
        if resource.op in VARIABLE_OPS and resource in wanted
    }
    reads = [_add_read(twin.graph, wanted[resource][0][1]) for resource in variables]
    twin.bind({LOADING: steps, "values": twin.make_signature((), reads)})
    if package.weights is not None:
        package.weights.verify([twin])
    optimize_module(Job(twin, Settings(all_steps().select()), Journal()))
    for (resource, variable), read in zip(variables.items(), reads):
        tensor = twin.result(read).tensor
        if tensor is not None:
            value = module.graph.make_const(variable.name, tensor).output
            module.restorers[resource] = assignment(module.graph, variable, value)
        elif resource in module.restorers:
            raise ModelError(
                f"{subject} gives variable {variable.name} a value that is no constant; "
                "run it in TensorFlow and save a new checkpoint"
            )


def _add_read(graph: Graph, variable: Node) -> str:
    handle = graph.add(clone(variable, variable.name)) if variable not in graph else variable
    op, attrs = ("ReadVariableOp", {"dtype": handle.attr("dtype")}) if handle.op == "VarHandleOp" else ("Identity", {})
    return graph.add(graph.make(f"{handle.name}/value_to_freeze", op, [handle.output], **attrs)).name
