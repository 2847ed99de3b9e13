"""The size that broadcasting gives, on the premise that the op succeeds."""

from functools import lru_cache

from tftrim.core.dims.comparison import less_equal
from tftrim.core.dims.errors import ShapeError
from tftrim.core.dims.expr import Dim, Expr, Kind, args_of, intern_call, sort_key
from tftrim.core.dims.extrema import maximum
from tftrim.core.dims.polynomial import CACHE_SIZE


def broadcast_dim(a: Dim | None, b: Dim | None) -> Dim | None:
    """The size after broadcasting. Two symbolic sizes are not equated, since either may be 1."""
    if a == b or b == 1:
        return a
    if a == 1:
        return b
    if isinstance(a, Expr) and isinstance(b, Expr):
        return _broadcast_exprs(a, b)
    constants = [dim for dim in (a, b) if dim is not None and not isinstance(dim, Expr)]
    if len(constants) == 2:
        raise ShapeError(f"cannot broadcast sizes {a} and {b}")
    if constants:
        return constants[0]
    known = b if a is None else a
    return known if less_equal(2, known) else None


def broadcast_parts(dim: Dim) -> tuple[Dim, ...]:
    """The sizes that were broadcast to give `dim`, or `dim` alone."""
    return args_of(dim, Kind.BROADCAST) or (dim,)


@lru_cache(CACHE_SIZE)
def _broadcast_exprs(a: Expr, b: Expr) -> Dim:
    members = sorted({*broadcast_parts(a), *broadcast_parts(b)}, key=sort_key)
    for member in members:
        if less_equal(2, member):
            return member
    kept = tuple(member for member in members if not _is_absorbed(member, members))
    return intern_call(Kind.BROADCAST, kept) if len(kept) > 1 else kept[0]


def _is_absorbed(member: Dim, members: list[Dim]) -> bool:
    """Whether it is max(a, g) with g <= 1 and `a` among the members: that is either `a` or 1."""
    args = args_of(member, Kind.MAX)
    large = [arg for arg in args if not less_equal(arg, 1)]
    if not large:
        return any(arg in members for arg in args)
    return len(large) < len(args) and all(part in members for part in broadcast_parts(maximum(*large)))
