"""`transform_graph`: the transforms by name, and running them in order."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tftrim.core.errors import InputError, TftrimError, nearest
from tftrim.edit.renaming import renamed
from tftrim.formats import Package
from tftrim.ir.naming import settle_names
from tftrim.old_tools import backports, convolutions, editing, folding, rounding, stripping
from tftrim.old_tools.draft import Draft, Outcome, read_graph
from tftrim.old_tools.grammar import Call, parse_transforms

Transform = Callable[[Draft, Call], None]


def _rewriting(*steps: str) -> Transform:
    return lambda draft, _: draft.rewrite(*steps)


TRANSFORMS: dict[str, Transform] = {
    "add_default_attributes": editing.add_default_attributes,
    "backport_concatv2": backports.backport_concatv2,
    "backport_tensor_array_v3": backports.backport_tensor_array_v3,
    "flatten_atrous_conv": lambda draft, _: draft.rewrite(convolutions.FLATTEN_ATROUS),
    "fold_batch_norms": _rewriting(*folding.BATCH_NORM_RULES),
    "fold_constants": folding.fold_constants,
    "fold_old_batch_norms": _rewriting(*folding.BATCH_NORM_RULES),
    "fuse_pad_and_conv": lambda draft, _: draft.rewrite(convolutions.FUSE_PAD),
    "fuse_resize_and_conv": lambda draft, _: draft.rewrite(convolutions.FUSE_RESIZE),
    "fuse_resize_pad_and_conv": lambda draft, _: draft.rewrite(convolutions.FUSE_RESIZE_AND_PAD),
    "inline_partitionedcall": _rewriting("inline-calls"),
    "insert_logging": editing.insert_logging,
    "merge_duplicate_nodes": _rewriting("merge-duplicates"),
    "obfuscate_names": editing.obfuscate_names,
    "quantize_weights": rounding.quantize_weights,
    "remove_attribute": editing.remove_attribute,
    "remove_control_dependencies": stripping.remove_control_dependencies,
    "remove_device": editing.remove_device,
    "remove_nodes": stripping.remove_nodes,
    "rename_attribute": editing.rename_attribute,
    "rename_node": editing.rename_node,
    "rename_op": editing.rename_op,
    "round_weights": rounding.round_weights,
    "set_device": editing.set_device,
    "sort_by_execution_order": lambda draft, _: None,  # every graph is written in that order
    "strip_unused_nodes": stripping.strip_unused_nodes,
}

_LEFT_TO_LITERT = ("freeze_requantization_ranges", "quantize_nodes", "sparsify_gather")


def transform_graph(
    source: str, destination: str, inputs: Sequence[str], outputs: Sequence[str], transforms: str, *, as_text: bool
) -> Outcome:
    calls = parse_transforms(transforms)
    if not calls:
        raise InputError("--transforms is empty; name at least one, such as strip_unused_nodes")
    for call in calls:
        _refuse_unknown(call.name)
    package = read_graph(source, destination)
    former = _former_names(package, calls)
    draft = Draft(package, *([renamed(name, former) for name in names] for names in (inputs, outputs)))
    for call in calls:
        _run(draft, call)
    return draft.write(destination, as_text=as_text)


def _refuse_unknown(name: str) -> None:
    if name in _LEFT_TO_LITERT:
        raise InputError(
            f"{name} is not supported; to quantize or sparsify a model, use the LiteRT converter "
            "(https://ai.google.dev/edge/litert), or for a smaller file `tftrim optimize --weights int8`"
        )
    if name not in TRANSFORMS:
        known = f"; the transforms are {', '.join(TRANSFORMS)}"
        raise InputError(f"there is no transform named {name}{nearest(name, TRANSFORMS) or known}")


def _former_names(package: Package, calls: Sequence[Call]) -> dict[str, str]:
    """An input or output may be given by the name that `rename_node` is going to give it."""
    nodes = package.modules[0].graph.by_name()
    former: dict[str, str] = {}
    for call in calls:
        for old, new in zip(call.all("old_node_name"), call.all("new_node_name")):
            if call.name == "rename_node" and new not in nodes:
                former[new] = former.get(old, old)
    return former


def _run(draft: Draft, call: Call) -> None:
    backup = draft.module.copy() if call.flag("ignore_errors") else None
    try:
        TRANSFORMS[call.name](draft, call)
    except TftrimError as error:
        if backup is None:
            raise
        draft.module = backup
        draft.notes.append(f"skipped {call.name}: {error}")
    settle_names(draft.graph)
    draft.bind()
