"""`freeze_graph`."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from tftrim import formats
from tftrim.core import proto
from tftrim.core.errors import InputError, ModelError
from tftrim.core.tensors import Tensor
from tftrim.formats.messages import read_as
from tftrim.formats.paths import local_path
from tftrim.formats.saved_model.restoring import trace_restore
from tftrim.ir import Module, Node, ancestors
from tftrim.ir.graph import clone
from tftrim.ir.lookup import find_node, split_name
from tftrim.ir.resources import (
    ASSIGN_OPS,
    READ_OPS,
    VARIABLE_OPS,
    assignment,
    needed_resources,
    resource_of,
    takes_handle,
)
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
    _run_initializers(module, initializers)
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


def _run_initializers(module: Module, names: Sequence[str]) -> None:
    """What these nodes assign to a variable replaces its saved value."""
    graph, nodes = module.graph, module.graph.by_name()
    steps = ancestors(find_node(nodes, split_name(name)[0]) for name in names)
    writers = [node for node in steps if _writes_variable(node)]
    for writer, tensor in zip(writers, _assigned_values(module, writers)):
        variable = writer.inputs[0].node
        if resource := resource_of(variable):
            value = graph.make_const(variable.name, tensor).output
            module.restorers[resource] = assignment(graph, clone(variable, variable.name), value)


def _writes_variable(node: Node) -> bool:
    takes_variable = bool(node.inputs) and node.inputs[0].node.op in VARIABLE_OPS and takes_handle(node, 0)
    return takes_variable and node.op not in READ_OPS


def _assigned_values(module: Module, writers: Sequence[Node]) -> list[Tensor]:
    if not writers:
        return []
    names = [writer.inputs[-1].name for writer in writers]
    twin = module.copy()
    twin.restorers = {}  # a value that depends on a variable depends on the order of the assignments
    twin.bind({"values": twin.make_signature((), names)})
    optimize_module(Job(twin, Settings(all_steps().select()), Journal()))
    tensors = []
    for writer, name in zip(writers, names):
        tensor = twin.result(name).tensor
        if tensor is None or writer.op not in ASSIGN_OPS:
            raise ModelError(
                f"--initializer_nodes runs {writer.op} node {writer.name}, which assigns no constant; "
                "run it in TensorFlow and save a new checkpoint"
            )
        tensors.append(tensor)
    return tensors
