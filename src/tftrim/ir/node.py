"""Nodes and the values that flow between them. `Graph` makes every change, to keep both directions in step."""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

from tftrim.core.dims import Shape
from tftrim.core.ops import Attrs, Operator
from tftrim.core.tensors import Array, Bounds, DType, Tensor
from tftrim.ir.facts import UNKNOWN, Content, Effect, Fact

SWITCH_OPS = frozenset({"Switch", "RefSwitch", "_SwitchN"})
MERGE_OPS = frozenset({"Merge", "RefMerge"})
ENTER_OPS = frozenset({"Enter", "RefEnter"})
EXIT_OPS = frozenset({"Exit", "RefExit"})
NEXT_ITERATION_OPS = frozenset({"NextIteration", "RefNextIteration"})
CONTROL_FLOW_OPS = SWITCH_OPS | MERGE_OPS | ENTER_OPS | EXIT_OPS | NEXT_ITERATION_OPS | {"LoopCond", "ControlTrigger"}
PLACEHOLDER_OPS = frozenset({"Placeholder", "PlaceholderV2"})
INPUT_OPS = PLACEHOLDER_OPS | {"PlaceholderWithDefault"}
CALL_OPS = frozenset({"PartitionedCall", "StatefulPartitionedCall"})
IF_OPS = ("If", "StatelessIf")
CASE_OPS = ("Case", "StatelessCase")
WHILE_OPS = ("While", "StatelessWhile")
BRANCH_OPS = frozenset({*IF_OPS, *CASE_OPS})
CALLER_OPS = CALL_OPS | BRANCH_OPS | {*WHILE_OPS}

PARAMETER = "<parameter>"
"""The op of a function body's argument."""
SINK = "<sink>"
"""The op of the node that consumes a graph's results, so that a result is a use like any other."""

_producer = attrgetter("node")


class Value:
    """One output of a node."""

    __slots__ = ("dtype", "fact", "guards", "is_fed", "is_sealed", "node", "port", "replacement", "uses")

    def __init__(self, node: Node, port: int, dtype: DType | None) -> None:
        self.node = node
        self.port = port
        self.dtype = dtype
        self.uses: dict[tuple[Node, int], None] = {}
        """An ordered set of (consumer, input index)."""
        self.is_fed = False
        """A caller may supply this value."""
        self.is_sealed = False
        """Its producer must stay as it is, for a reason that the graph does not show. See `Node.seal`."""
        self.fact: Fact = UNKNOWN
        self.guards = 0
        self.replacement: Value | None = None
        """The value to which all its uses went, for the report."""

    @property
    def name(self) -> str:
        return f"{self.node.name}:{self.port}"

    @property
    def is_opaque(self) -> bool:
        """Nothing may be concluded from its producer."""
        return self.is_fed or self.is_sealed

    @property
    def shape(self) -> Shape:
        return self.fact.shape

    @property
    def tensor(self) -> Tensor | None:
        """The constant that this value always is. Unlike `const`, this reads no weights."""
        return self.fact.tensor

    @property
    def const(self) -> Array | None:
        return None if self.fact.tensor is None else self.fact.tensor.array()

    @property
    def ints(self) -> tuple[int, ...] | None:
        """The flattened elements of a small integer or boolean constant."""
        return None if self.fact.tensor is None else self.fact.tensor.ints

    @property
    def elements(self) -> Content | None:
        """Like `ints`, but elements may be symbolic or unknown."""
        return self.fact.elements

    @property
    def bounds(self) -> Bounds | None:
        """What no element passes, at worst the limits of the type. None unless it holds integers or booleans."""
        return self.fact.bounds_as(self.dtype)

    @property
    def uniform(self) -> Any:
        """The scalar that fills this constant, or None."""
        return None if self.fact.tensor is None else self.fact.tensor.uniform

    @property
    def consumers(self) -> list[Node]:
        return list(dict.fromkeys(node for node, _ in self.uses))

    @property
    def has_one_use(self) -> bool:
        """Being fetched counts as a use."""
        return len(self.uses) == 1

    def produced_by(self, *ops: str) -> Node | None:
        """The producer, if it is one of `ops` and a rewrite may look through it."""
        node = self.node
        return node if node.op in ops and not self.is_opaque and node.operator.is_understood else None

    def __repr__(self) -> str:
        return self.name


class Node:
    """`name` need not be unique while a graph is rewritten; see `tftrim.ir.naming`."""

    __slots__ = (
        "control_users",
        "controls",
        "device",
        "effect",
        "extra",
        "frame",
        "guards",
        "inputs",
        "is_new",
        "is_pinned",
        "name",
        "op",
        "operator",
        "order",
        "origin",
        "outputs",
        "port_names",
        "tensor",
    )

    def __init__(
        self,
        name: str,
        operator: Operator,
        inputs: Sequence[Value] = (),
        device: str = "",
        tensor: Tensor | None = None,
    ) -> None:
        self.name = name
        self.op = operator.op
        self.operator = operator
        self.device = device
        self.tensor = tensor
        """The value of a Const."""
        self.inputs = list(inputs)
        self.outputs = [Value(self, port, dtype) for port, dtype in enumerate(operator.output_types or ())]
        self.controls: tuple[Node, ...] = ()
        self.control_users: dict[Node, None] = {}
        self.extra = b""
        """The rest of the NodeDef, serialized: debug info, full type and fields from newer releases."""
        self.port_names: list[str] | None = None
        """How a function body spells the outputs of an op whose signature is unknown."""
        self.is_pinned = False
        """Something outside the graph refers to this node: it keeps its name, and no rewrite replaces it."""
        self.is_new = False
        """Its values are not those that its name stood for in the original, so it gives way to that name."""
        self.origin: Node | None = None
        """The node of which this is a copy, or whose place it took."""
        # The rest is filled in by analysis.
        self.effect = Effect.WRITE
        self.frame = ""
        self.guards = 0
        self.order = 0

    @property
    def attrs(self) -> Attrs:
        return self.operator.attrs

    def attr(self, name: str) -> Any:
        """The attr's value or default; None if the op has no such attr."""
        return self.operator.settings.get(name)

    def seal(self) -> None:
        """Let no rewrite replace this node or look through it, until the module is bound again."""
        self.is_pinned = True
        for value in self.outputs:
            value.is_sealed = True

    @property
    def output(self) -> Value:
        return self.outputs[0]

    @property
    def has_data_users(self) -> bool:
        outputs = self.outputs
        return bool(outputs[0].uses) if len(outputs) == 1 else any(value.uses for value in outputs)

    @property
    def predecessors(self) -> list[Node]:
        return [*map(_producer, self.inputs), *self.controls]

    @property
    def successors(self) -> list[Node]:
        return [*[node for value in self.outputs for node, _ in value.uses], *self.control_users]

    def __repr__(self) -> str:
        return (
            f"{self.name} = {self.op}({', '.join([*map(repr, self.inputs), *(f'^{c.name}' for c in self.controls)])})"
        )
