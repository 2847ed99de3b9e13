"""How many ops and how much work a patch would save, for rules that only pay in some surroundings."""

from collections import Counter

from tftrim.core.dims import Dim, Expr, substitute
from tftrim.ir import Effect, Node, Value
from tftrim.rewrite.admission import used_nodes
from tftrim.rewrite.operands import RESHAPING_OPS
from tftrim.rewrite.patch import Patch
from tftrim.semantics import SEMANTICS, OpView

_MAX_COUNTED = 10_000
_WORK_OF_AN_OP = 50_000
_WORK_OF_AN_ELEMENT = 10
_MODEST_SIZE = 16


def ops_saved(patch: Patch, *, sizes_are_free: bool = False) -> int:
    """The nodes that would fall out of use, less those that would be added.

    Constants do not count. Nor, on request, does arithmetic on sizes, which all layers of a model will share.
    """

    def cost(node: Node) -> bool:
        return node.op != "Const" and not (sizes_are_free and node.outputs[0].fact.content is not None)

    return sum(map(cost, removed_nodes(patch))) - sum(map(cost, used_nodes(patch)))


def pays(patch: Patch) -> bool:
    """Whether the patch saves more work than it takes to run an op, for inputs of modest sizes."""
    return sum(map(work, removed_nodes(patch))) - sum(map(work, used_nodes(patch))) > _WORK_OF_AN_OP


def work(node: Node) -> int:
    """A rough cost, in floating-point operations of a matrix product."""
    if all(value.tensor is not None for value in node.inputs):  # it folds
        return 0
    if node.op in RESHAPING_OPS or not node.outputs:
        return _WORK_OF_AN_OP
    shapes = [value.shape for value in (node.output, *node.inputs)]
    count = SEMANTICS[node.op].flops if node.op in SEMANTICS and all(shape.is_defined for shape in shapes) else None
    flops = count and count(OpView(node, [value.fact for value in node.inputs]), *shapes)
    return (
        _WORK_OF_AN_OP + _modest(flops) + _WORK_OF_AN_ELEMENT * sum(_modest(each.shape.size) for each in node.outputs)
    )


def _modest(count: Dim | None) -> int:
    count = substitute(count, dict.fromkeys(count.symbols, _MODEST_SIZE)) if isinstance(count, Expr) else count
    return count if isinstance(count, int) else 0


def removed_nodes(patch: Patch) -> set[Node]:
    """Those that would fall out of use."""
    uses: Counter[Value] = Counter()
    for node in used_nodes(patch):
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
    return gone
