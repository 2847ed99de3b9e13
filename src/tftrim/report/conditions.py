"""What a model demands of the sizes of its inputs, in words."""

from collections.abc import Callable, Iterable, Sequence

from tftrim.analysis import Condition
from tftrim.core.dims import Dim, Expr, Shape, broadcast_parts
from tftrim.ir import Node
from tftrim.report.survey import Survey

_ORDINALS = ("first", "second", "third", "fourth", "fifth")


def describe_conditions(survey: Survey, shapes: Iterable[tuple[Node, Shape]], write: Callable[[Dim], str]) -> list[str]:
    """Each once, with the first node that demands it. `shapes` are those that the nodes give, in execution order.

    `write` spells the sizes other than those of the inputs.
    """

    def spell(dim: Dim) -> str:
        return str(dim) if dim in survey.open_sizes else write(dim)

    demands: dict[str, Node] = {}
    for condition in survey.sizes.conditions:
        if (
            survey.is_given(condition.left)
            and survey.is_given(condition.right)
            and spell(condition.left) != spell(condition.right)
        ):
            demands.setdefault(_describe_equality(survey, condition, spell), condition.node)
    for parts, node in _broadcasts(survey, shapes).items():
        if len(sizes := list(dict.fromkeys(map(spell, parts)))) > 1:
            demands.setdefault(describe_broadcast(sizes), node)
    return [f"{words} (at {node.op} node {node.name})" for words, node in demands.items()]


def describe_broadcast(sizes: Sequence[str]) -> str:
    return f"{', '.join(sizes[:-1])} and {sizes[-1]} are equal, unless one is 1"


def _describe_equality(survey: Survey, condition: Condition, spell: Callable[[Dim], str]) -> str:
    left, right = condition.left, condition.right
    if not isinstance(left, Expr):
        left, right = right, left
    places = [survey.open_sizes.get(dim) if isinstance(dim, Expr) else None for dim in (left, right)]
    if places[0] and places[1] and places[0][1] == places[1][1]:
        first, second = sorted((places[0][0], places[1][0]), key=list(survey.inputs).index)
        return f"{first} and {second} have the same {_axis(places[0][1])}"
    verb = "equals" if isinstance(right, Expr) else "is"
    return f"{_describe_size(survey, left, spell)} {verb} {_describe_size(survey, right, spell)}"


def _broadcasts(survey: Survey, shapes: Iterable[tuple[Node, Shape]]) -> dict[tuple[Dim, ...], Node]:
    """The groups of sizes that meet, except for those within a larger one."""
    groups: dict[tuple[Dim, ...], Node] = {}
    seen: set[Shape] = set()
    for node, shape in shapes:
        if shape not in seen:
            seen.add(shape)
            for dim in shape.dims or ():
                if dim is not None and len(parts := broadcast_parts(dim)) > 1 and survey.is_given(dim):
                    groups.setdefault(parts, node)
    widest: list[set[Dim]] = []
    for parts in sorted(groups, key=len, reverse=True):
        if not any(wider.issuperset(parts) for wider in widest):
            widest.append(set(parts))
    return {parts: node for parts, node in groups.items() if set(parts) in widest}


def _describe_size(survey: Survey, dim: Dim, spell: Callable[[Dim], str]) -> str:
    place = survey.open_sizes.get(dim) if isinstance(dim, Expr) else None
    return f"the {_axis(place[1])} of {place[0]}" if place else spell(dim)


def _axis(axis: int) -> str:
    return f"{_ORDINALS[axis]} dimension" if axis < len(_ORDINALS) else f"dimension {axis}"
