"""Where a model's time goes, by layer and by op type, alone or beside another model's."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import takewhile
from typing import Any, Literal, NamedTuple

from tftrim.report.layers import layer_of
from tftrim.report.wording import format_count, format_milliseconds, format_sizes
from tftrim.runtime.child import Build
from tftrim.runtime.tracing import NodeTime

Grouping = Literal["layer", "op"]


class Group(NamedTuple):
    """The nodes of one layer or op type."""

    name: str
    runs: int
    seconds: float
    share: float
    flops: int
    slowest: NodeTime

    def as_json(self) -> dict[str, Any]:
        return self._asdict() | {"slowest": self.slowest.name}


class Measurement(NamedTuple):
    """One model on one call. Each list begins with what takes longest."""

    seconds: float
    nodes: list[NodeTime]
    layers: list[Group]
    ops: list[Group]

    @classmethod
    def of(cls, seconds: float, nodes: Iterable[NodeTime], beside: Measurement | None = None) -> Measurement:
        nodes = sorted(nodes, key=lambda node: -node.seconds)
        known = {layer.name for layer in beside.layers} if beside else ()
        layers = _grouped(nodes, seconds, lambda node: layer_of(node.name, known))
        return cls(seconds, nodes, layers, _grouped(nodes, seconds, lambda node: node.op))

    @property
    def flops(self) -> int:
        return sum(node.flops for node in self.nodes)

    @property
    def runs(self) -> int:
        return sum(node.runs for node in self.nodes)

    def share_of(self, ops: Iterable[str]) -> float:
        wanted = set(ops)
        return sum(group.share for group in self.ops if group.name in wanted)

    def as_json(self) -> dict[str, Any]:
        return {
            "seconds": self.seconds,
            "flops": self.flops,
            "layers": [group.as_json() for group in self.layers],
            "ops": [group.as_json() for group in self.ops],
            "nodes": [node._asdict() for node in self.nodes],
        }


class Table(NamedTuple):
    """Cells as people read them. `align` has `<` or `>` for each column, and `shares` one list for each row."""

    header: list[str]
    rows: list[list[str]]
    align: str
    shares: list[list[float]]


class CallProfile(NamedTuple):
    """`models` has a measurement for each model."""

    signature: str
    label: str
    shapes: dict[str, tuple[int, ...]]
    models: list[Measurement]

    @property
    def title(self) -> str:
        return f"{self.signature}, {self.label}: {format_sizes(self.shapes)}"

    @property
    def totals(self) -> list[str]:
        lines = [
            f"{format_milliseconds(each.seconds)} ms, {each.runs:,} ops, {format_count(each.flops) or 'no'} FLOPs"
            for each in self.models
        ]
        if len(lines) == 1:
            return lines
        first, second = self.models
        return [f"First: {lines[0]}", f"Second: {lines[1]}; {second.seconds / first.seconds:.2f} of the time"]

    def table(self, grouping: Grouping, limit: int | None = None) -> Table:
        """The rows past the limit are added up in one."""
        sides = [{group.name: group for group in (m.layers if grouping == "layer" else m.ops)} for m in self.models]
        names = sorted(dict.fromkeys(name for side in sides for name in side), key=lambda name: -_most(sides, name))
        shown, rest = (names, []) if limit is None or len(names) <= limit + 1 else (names[:limit], names[limit:])
        prefix = _common_scope(shown)
        groups = {name.removeprefix(prefix): [side.get(name) for side in sides] for name in shown}
        if rest:
            groups[f"{len(rest):,} more"] = [_sum(side[name] for name in rest if name in side) for side in sides]
        title = grouping.capitalize() + (f" in {prefix}" if prefix else "")
        shares = [[group.share if group else 0.0 for group in each] for each in groups.values()]
        if len(sides) == 1:
            rows = [[name, *_alone(group, grouping)] for name, (group,) in groups.items() if group]
            header = [title, "ms", "Share", "Ops", "FLOPs", "Slowest"]
            return Table(header, rows, "<>>>><", shares)
        rows = [
            [name, *_figures(first), *_figures(second), _ratio(first, second)]
            for name, (first, second) in groups.items()
        ]
        header = [title, "First ms", "Share", "Ops", "FLOPs", "Second ms", "Share", "Ops", "FLOPs", "Ratio"]
        return Table(header, rows, "<" + ">" * 9, shares)

    def as_json(self) -> dict[str, Any]:
        return self._asdict() | {"models": [each.as_json() for each in self.models]}


class Advice(NamedTuple):
    """Flags of `tftrim optimize`, which may be none, and what they would do for the model."""

    flags: str
    reason: str

    @property
    def command(self) -> str:
        return f"tftrim optimize {self.flags}".rstrip()


class Profile(NamedTuple):
    """`advice` is for the last model."""

    calls: list[CallProfile]
    advice: list[Advice]
    tensorflow: Build
    notes: list[str]

    def as_json(self) -> dict[str, Any]:
        calls, advice = [call.as_json() for call in self.calls], [each._asdict() for each in self.advice]
        return self._asdict() | {"calls": calls, "advice": advice, "tensorflow": self.tensorflow._asdict()}


_NO_NODE = NodeTime("", "", "", 0, 0.0, 0, [], None)


def _grouped(nodes: Sequence[NodeTime], total: float, key: Callable[[NodeTime], str]) -> list[Group]:
    members = defaultdict(list)
    for node in nodes:
        members[key(node)].append(Group("", node.runs, node.seconds, node.seconds / total, node.flops, node))
    groups = [_sum(each)._replace(name=name, slowest=each[0].slowest) for name, each in members.items()]
    return sorted(groups, key=lambda group: -group.seconds)


def _sum(groups: Iterable[Group]) -> Group:
    runs, seconds, share, flops = map(sum, zip((0, 0.0, 0.0, 0), *(group[1:5] for group in groups)))
    return Group("", runs, seconds, share, flops, _NO_NODE)


def _most(sides: Sequence[dict[str, Group]], name: str) -> float:
    return max(side[name].seconds for side in sides if name in side)


def _common_scope(names: Sequence[str]) -> str:
    levels = zip(*(name.split("/")[:-1] for name in names))
    return "".join(f"{scopes[0]}/" for scopes in takewhile(lambda scopes: len(set(scopes)) == 1, levels))


def _figures(group: Group | None) -> list[str]:
    if group is None or not group.runs:
        return [""] * 4
    return [format_milliseconds(group.seconds), f"{group.share:.1%}", f"{group.runs:,}", format_count(group.flops)]


def _alone(group: Group, grouping: Grouping) -> list[str]:
    node = group.slowest
    inputs = " ".join(str(list(sizes)) for sizes in node.inputs[:2] if sizes)
    shapes = " -> ".join(filter(None, [inputs, "" if node.output is None else str(list(node.output))]))
    return [*_figures(group), f"{node.op} {shapes}".strip() if grouping == "layer" else shapes]


def _ratio(first: Group | None, second: Group | None) -> str:
    if not (first and first.seconds):
        return "new"
    return f"{second.seconds / first.seconds:.2f}" if second and second.runs else "gone"
