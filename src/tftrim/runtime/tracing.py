"""Where the time of a call goes, in the graph that TensorFlow runs after its own optimizers."""

from __future__ import annotations

import base64
import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from tftrim.analysis.flops import flops_of
from tftrim.core import proto
from tftrim.core.dims import Shape
from tftrim.core.ops import NO_ATTRS, Attrs, OpTable
from tftrim.ir import Fact, Node
from tftrim.ir.lookup import split_name
from tftrim.ir.node import CALLER_OPS
from tftrim.runtime.session import Query, Session

_MIN_RUNS, _MAX_RUNS = 3, 15
_MAX_SECONDS = 1.0
_MAX_SECONDS_IN_CACHE = 0.05
_MAX_EVENTS = 200_000
_LABEL = re.compile(r".*? = (\S+?)\((.*)\)$", re.DOTALL)
_KERNEL = re.compile(r"_(?:Mkl)?(?:Native)?(?:PadWith)?((?:Fused)?(\w+))")
_BOOKKEEPING = frozenset({"_Arg", "_Retval", "NoOp", "Const"})


class NodeTime(NamedTuple):
    """What a node costs in one call, over all of its `runs`. The shapes are those of its first run."""

    name: str
    op: str
    kernel: str
    """The op that TensorFlow put in its place, such as _FusedMatMul."""
    runs: int
    seconds: float
    flops: int
    inputs: list[tuple[int, ...] | None]
    output: tuple[int, ...] | None


class _Event(NamedTuple):
    """One run of one node, in nanoseconds. `outputs` has the sizes of each port."""

    name: str
    kernel: str
    inputs: list[str]
    start: int
    length: int
    outputs: dict[int, tuple[int, ...]]

    @classmethod
    def of(cls, name: str, label: str, start: int, length: int, outputs: list[Any]) -> _Event:
        kernel, inputs = match.groups() if (match := _LABEL.match(label)) else ("NoOp", "")
        data = [each for each in inputs.split(", ") if each and not each.startswith("^")]
        return cls(name, kernel, data, start, length, {port: tuple(sizes) for port, sizes in outputs})


def trace(session: Session, query: Query, seconds: float) -> list[NodeTime]:
    """Tracing slows small ops down, so it only tells how the nodes share the `seconds` of an untraced call."""
    runs = 2 if seconds < _MAX_SECONDS_IN_CACHE else 1
    definitions, rows = session.trace(query, 1, with_nodes=True)
    events = [_Event.of(*row) for row in rows]
    laps = [_own_times(events)]
    count = max(_MIN_RUNS, min(_MAX_RUNS, int(_MAX_SECONDS / seconds), _MAX_EVENTS // max(len(events), 1)))
    laps += [_own_times([_Event.of(*row) for row in session.trace(query, runs)[1]]) for _ in range(count - 1)]
    least = {key: min(lap[key] for lap in laps) for key in laps[0]}  # a trace also counts the time of other programs
    scale = seconds / (sum(least.values()) or 1)
    return [node._replace(seconds=least[node.name, node.kernel] * scale) for node in _nodes(events, definitions)]


def _own_times(events: Sequence[_Event]) -> Counter[tuple[str, str]]:
    """A call that was not inlined spans the nodes of its function, which count for themselves."""
    plain = sorted((event.start, event.length) for event in events if event.kernel not in CALLER_OPS)
    elapsed = [0, *accumulate(length for _, length in plain)]
    times: Counter[tuple[str, str]] = Counter()
    for name, kernel, _, start, length, _ in events:
        if kernel in CALLER_OPS:
            inner = elapsed[bisect_left(plain, (start + length,))] - elapsed[bisect_left(plain, (start,))]
            length = max(0, length - inner)
        if kernel not in _BOOKKEEPING:
            times[name, kernel] += length
    return times


def _nodes(events: Sequence[_Event], definitions: Sequence[str]) -> Iterator[NodeTime]:
    messages = (proto.NodeDef.FromString(base64.b64decode(text)) for text in definitions)
    attrs = {message.name: Attrs.decode(message.attr) for message in messages}
    ops, shapes = OpTable(), dict[tuple[str, int], tuple[int, ...]]()
    runs: defaultdict[tuple[str, str], Counter[Any]] = defaultdict(Counter)
    for event in sorted(events, key=lambda event: event.start):
        shapes.update({(event.name, port): sizes for port, sizes in event.outputs.items()})
        if event.kernel not in _BOOKKEEPING:
            inputs = tuple(shapes.get(split_name(name)) for name in event.inputs)
            runs[event.name, event.kernel][next(iter(event.outputs.values()), None), inputs] += 1
    for (name, kernel), counts in runs.items():
        op = _plain_op(kernel, ops)
        node = _stand_in(name, op, attrs.get(name, NO_ATTRS), ops)
        flops = sum(times * _flops(node, *sizes) for sizes, times in counts.items()) if node else 0
        output, inputs = next(iter(counts))
        yield NodeTime(name, op, kernel, counts.total(), 0.0, flops, list(inputs), output)


def _plain_op(kernel: str, ops: OpTable) -> str:
    """A fused kernel counts as its main op."""
    names = match.groups() if (match := _KERNEL.fullmatch(kernel)) else (kernel,)
    return next((name for name in names if ops.definition(name)), names[-1])


def _stand_in(name: str, op: str, attrs: Mapping[str, Any], ops: OpTable) -> Node | None:
    """None where a setting is unknown, as in a function that was not inlined."""
    if (definition := ops.definition(op)) is None:
        return None
    settings = {key for key, spec in definition.attrs.items() if spec.kind not in ("type", "int")}
    if not settings <= {*attrs, *definition.defaults}:
        return None
    return Node(name, ops.operator(op, Attrs({key: attrs[key] for key in definition.attrs if key in attrs})))


def _flops(node: Node, output: tuple[int, ...] | None, inputs: Sequence[tuple[int, ...] | None]) -> int:
    """Without those of the ops that are fused to it."""
    assert node.operator.definition is not None
    arguments = node.operator.definition.inputs
    own = inputs if any(argument.is_list for argument in arguments) else inputs[: len(arguments)]
    shapes = [Shape(sizes) for sizes in (output, *own)]
    count = flops_of(node, [Fact(shape) for shape in shapes[1:]], shapes) if len(own) >= len(arguments) else None
    return count if isinstance(count, int) else 0
