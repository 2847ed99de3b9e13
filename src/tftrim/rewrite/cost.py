"""How many ops a patch would save, for rules that only pay in some surroundings."""

from collections import Counter

from tftrim.ir import Effect, Node, Value
from tftrim.rewrite.admission import used_nodes
from tftrim.rewrite.patch import Patch

_MAX_COUNTED = 10_000


def ops_saved(patch: Patch, *, sizes_are_free: bool = False) -> int:
    """The nodes that would fall out of use, less those that would be added.

    Constants do not count. Nor, on request, does arithmetic on sizes, which all layers of a model will share.
    """

    def cost(node: Node) -> bool:
        return node.op != "Const" and not (sizes_are_free and node.outputs[0].fact.content is not None)

    staged = used_nodes(patch)
    uses: Counter[Value] = Counter()
    for node in staged:
        uses.update(node.inputs)
    for old, new in patch.replacements:
        uses[new] += len(old.uses)
        uses[old] -= len(old.uses)
    gone: set[Node] = set()
    pending = [old.node for old, _ in patch.replacements]
    while pending and len(gone) < _MAX_COUNTED:
        node = pending.pop()
        if node in gone or node.is_pinned or node.effect is not Effect.NONE:
            continue
        if all(len(value.uses) + uses[value] == 0 for value in node.outputs):
            gone.add(node)
            uses.subtract(node.inputs)
            pending += [value.node for value in node.inputs]
    return sum(map(cost, gone)) - sum(map(cost, staged))
