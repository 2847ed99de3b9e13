"""The ranks that a graph demands of inputs that declare none. Inference learns them only where they are demanded."""

from collections.abc import Iterable

from tftrim.core.dims import Shape
from tftrim.ir import Node, Value
from tftrim.semantics import is_elementwise


def demanded_ranks(inputs: Iterable[Value]) -> dict[Value, Shape]:
    """To be called after inference. Declaring these shapes lets a second one tell what comes before the demand."""
    ranks = {value: _demanded_rank(value) for value in inputs}
    return {value: Shape.of_rank(rank) for value, rank in ranks.items() if rank is not None}


def _demanded_rank(source: Value) -> int | None:
    """Follow the elementwise ops. A rank that exceeds those of all other operands on the way is the source's."""
    pending, seen = [(source, -1)], {source}
    while pending:
        value, widest = pending.pop()
        if (rank := value.shape.rank) is not None:
            if rank > widest or rank == 0:
                return rank
            continue
        for node in value.consumers:
            if (other := _other_rank(node, value)) is not None and node.output not in seen:
                seen.add(node.output)
                pending.append((node.output, max(widest, other)))
    return None


def _other_rank(node: Node, value: Value) -> int | None:
    """The rank with which the node broadcasts the value: -1 for none, None if it does something else."""
    ranks = [each.shape.rank for each in node.inputs if each is not value]
    if not is_elementwise(node) or node.output.is_opaque or None in ranks:
        return None
    return max((rank or 0 for rank in ranks), default=-1)
