"""`optimize_for_inference`."""

from __future__ import annotations

from collections.abc import Sequence

from tftrim.api.arguments import fixed_values
from tftrim.core.errors import InputError, nearest
from tftrim.core.tensors import dtypes
from tftrim.edit.binding import fix_inputs
from tftrim.ir.node import INPUT_OPS
from tftrim.old_tools.convolutions import FUSE_PAD, FUSE_RESIZE, FUSE_RESIZE_AND_PAD
from tftrim.old_tools.draft import Draft, Outcome, read_graph
from tftrim.old_tools.folding import BATCH_NORM_RULES, CONSTANT_RULES
from tftrim.old_tools.stripping import Cut, bypass_nodes, strip_unused

_LEARNING_PHASE = "keras_learning_phase"


def optimize_for_inference(
    source: str,
    destination: str,
    inputs: Sequence[str],
    outputs: Sequence[str],
    *,
    type_numbers: Sequence[str],
    constants: Sequence[str],
    fuses: bool,
    as_text: bool,
) -> Outcome:
    """`type_numbers` are DataType numbers, one for all inputs or one for each. `constants` are `name=value` pairs."""
    draft = Draft(read_graph(source, destination), inputs, outputs)
    _fix_placeholders(draft, constants)
    strip_unused(draft, _cuts(inputs, type_numbers))
    bypass_nodes(draft, ("Identity", "CheckNumerics"), max_inputs=1)
    draft.rewrite(*CONSTANT_RULES, *BATCH_NORM_RULES)
    if fuses:
        draft.rewrite(FUSE_RESIZE_AND_PAD, FUSE_RESIZE, FUSE_PAD)
    return draft.write(destination, as_text=as_text)


def _cuts(inputs: Sequence[str], type_numbers: Sequence[str]) -> dict[str, Cut]:
    types = [dtypes.from_number(int(n)) for n in type_numbers if n.isascii() and n.isdigit() and len(n) < 3]
    if len(types) != len(type_numbers) or len(types) not in (0, 1, len(inputs)) or not all(t.is_known for t in types):
        raise InputError("--placeholder_type_enum takes one DataType number, such as 1 for float32, or one per input")
    return {name: Cut(types[index % len(types)] if types else None) for index, name in enumerate(inputs)}


def _fix_placeholders(draft: Draft, pairs: Sequence[str]) -> None:
    """A name stands for the placeholder of that name, or else for each boolean one whose name contains it."""
    nodes = draft.graph.by_name()
    sources = [node for node in nodes.values() if node.op in INPUT_OPS]
    flags = [node.name for node in sources if node.attr("dtype") is dtypes.bool_]
    fed = draft.end_names if draft.has_given_inputs else set()
    values = {name: "false" for name in flags if _LEARNING_PHASE in name and name not in fed}
    for key, equals, text in (pair.partition("=") for pair in pairs):
        if not equals:
            raise InputError(f"--placeholder_to_const_names takes name=value pairs, not {key!r}")
        names = [node.name for node in sources if node.name == key] or [name for name in flags if key in name]
        if not names:
            raise InputError(f"the graph has no placeholder {key}{nearest(key, (node.name for node in sources))}")
        values |= dict.fromkeys(names, text)
    fix_inputs(draft.module, fixed_values(draft.module, values))
