"""`fold_constants`, and the rules that stand for the batch norm transforms."""

from __future__ import annotations

from tftrim.analysis import Inference
from tftrim.ir import Node, Value
from tftrim.old_tools.draft import Draft, private_rule
from tftrim.old_tools.grammar import Call
from tftrim.rewrite import Patch


def _bypass_constant_identities(node: Node, patch: Patch) -> Patch | None:
    """Folding the Identity of a large constant would copy it."""
    return None if node.output.tensor is None else patch.replace(node, node.inputs)


CONSTANT_RULES = (
    "constants",
    private_rule(_bypass_constant_identities, "Identity", "StopGradient", "Snapshot", "PlaceholderWithDefault"),
)
BATCH_NORM_RULES = ("fold-scales", "fold-shifts")


def fold_constants(draft: Draft, call: Call) -> None:
    draft.prune()
    if call.flag("clear_output_shapes", True):
        draft.drop_shape_hints()
    ops, names = set(call.all("exclude_op")), set(call.all("exclude_node"))
    excluded = [node for node in draft.graph.nodes if node.op in ops or node.name in names]
    if call.all("max_constant_size_in_bytes"):
        excluded += _larger_than(draft, call.integer("max_constant_size_in_bytes", 0))
    for node in excluded:
        node.seal()
    draft.rewrite(*CONSTANT_RULES)
    draft.prune()


def _larger_than(draft: Draft, limit: int) -> list[Node]:
    draft.validate()
    Inference(draft.module).run()
    return [node for node in draft.graph.nodes if node.inputs and any(_bytes(v) > limit for v in node.outputs)]


def _bytes(value: Value) -> int:
    size = value.shape.size
    return size * value.dtype.itemsize if value.dtype and isinstance(size, int) else 0
