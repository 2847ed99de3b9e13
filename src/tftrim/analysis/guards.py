"""What each node waits for: effects, branches and frames, as one bit each in an integer.

A value's guards are the bits of everything upstream that a rewrite must not lose. If a replacement has all
the guards of the original, it is dead exactly when the original is, lives in the same frame, and comes
after the same effects, so no control edge is needed. If it lacks some, `anchors` says what to wait for.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Iterable
from functools import reduce
from operator import and_

from tftrim.ir import Effect, Graph, Node, Value, ancestors
from tftrim.ir.node import (
    CONTROL_FLOW_OPS,
    ENTER_OPS,
    EXIT_OPS,
    MERGE_OPS,
    NEXT_ITERATION_OPS,
    PLACEHOLDER_OPS,
    SWITCH_OPS,
)
from tftrim.ir.traversal import forward_successors


class Guards:
    """Sets `guards`, `frame` and `order` on the nodes of a graph whose effects are marked.

    `is_early` tells the values that do not wait for all the effects of their node.
    """

    def __init__(self, graph: Graph, order: list[Node], is_early: Callable[[Value], bool] = lambda _: False) -> None:
        self.graph = graph
        self._is_early = is_early
        self.optional = 0
        """Bits that a rewrite may lose: the need for an input, and effects proved idle."""
        self.needs = 0
        """The bits of inputs and effects. Unlike those of branches and frames, they never make a value dead."""
        self._owners: list[Node | None] = []
        self._shared: dict[Hashable, int] = {}
        self._own_bits: dict[Node, int] = {}
        self._outer_frames: dict[str, str] = {}
        self._branch_pairs: set[int] = set()
        self._after_effects = _after_effects(order)
        self.number(graph, order)
        for node in order:
            self.mark(node)

    @staticmethod
    def number(graph: Graph, order: list[Node]) -> None:
        """No node comes before one that it depends on. Those that depend on nothing come first."""
        for position, node in enumerate(order, start=1):
            node.order = position if node.inputs or node.controls else 0
        graph.sink.order = len(order) + 1

    @staticmethod
    def inherit(node: Node) -> None:
        """Mark a new node that has no effect of its own."""
        before = node.predecessors
        node.frame = max((each.frame for each in before), default="")
        node.order = max((each.order for each in before), default=0)
        node.guards = Guards.of_edges(node.inputs, node.controls)
        for value in node.outputs:
            value.guards = node.guards

    @staticmethod
    def hand_down(value: Value, gained: int) -> None:
        """The uses of a new value come no earlier than it does, and have the guards that it has gained."""
        order, pending = value.node.order, value.consumers
        while pending:
            node = pending.pop()
            if node.order < order or gained & ~node.guards:
                node.order, node.guards = max(node.order, order), node.guards | gained
                for output in node.outputs:
                    output.guards |= gained
                pending += forward_successors(node)

    def waive(self, node: Node) -> None:
        """Nothing need wait for this node's own effect any more."""
        self.optional |= self._own_bits.get(node, 0)

    def unmet(self, user: Node, guards: int, without: Node | Value) -> int:
        """Those of `guards` that `user` would no longer wait for without its edges from `without`."""
        guards &= ~self.optional
        if not guards or user.op in MERGE_OPS or user.op == "ControlTrigger":  # they do not need all their inputs live
            return guards
        # Each result can be fetched on its own.
        inputs = [value for value in self.awaited_inputs(user) if value is not without]
        if user is self.graph.sink and isinstance(without, Value):
            return guards
        return guards & ~self.of_edges(inputs, [control for control in user.controls if control is not without])

    def awaited_inputs(self, node: Node) -> list[Value]:
        """Once TensorFlow has inlined a node's functions, each part waits only for the inputs that it reads."""
        return [] if node is self.graph.sink or node.attrs.functions else node.inputs

    def is_plain(self, node: Node) -> bool:
        """Whether waiting for the node says no more than waiting for what it waits for."""
        return node not in self._own_bits

    def frame_bit(self, frame: str) -> int:
        return self._shared.get(frame, 0)

    @staticmethod
    def of_edges(inputs: Iterable[Value], controls: Iterable[Node] = ()) -> int:
        guards = 0
        for value in inputs:
            if value.guards is not guards:  # keep sharing one integer along a chain
                guards = guards | value.guards if guards else value.guards
        for control in controls:
            guards |= control.guards
        return guards

    def anchors(self, source: Node | Value, missing: int) -> list[Node | Value]:
        """Nodes or values upstream of `source`, or `source` itself, that together carry the missing guards."""
        node = source.node if isinstance(source, Value) else source
        found: list[Node | Value] = []
        while missing:
            index = missing.bit_length() - 1
            anchor: Node | Value | None = self._owners[index]
            if not (isinstance(anchor, Node) and self._can_anchor(anchor, source)):
                edges: list[Node | Value] = [*node.controls, *node.inputs]
                crosses = node.op in ENTER_OPS or node.op in EXIT_OPS or node.op in MERGE_OPS
                anchor = source if crosses else next((edge for edge in edges if edge.guards >> index & 1), source)
            found.append(anchor)
            missing &= ~anchor.guards & ~(1 << index)
        return found

    def _can_anchor(self, owner: Node, source: Node | Value) -> bool:
        node = source.node if isinstance(source, Value) else source
        is_nearby = owner in self.graph and owner.frame == node.frame and owner.order <= node.order
        return is_nearby and not owner.guards & ~source.guards & ~self.optional

    def mark(self, node: Node) -> None:
        """Once its predecessors are marked."""
        op = node.op
        before = node.inputs[0].node if node.inputs else node.controls[0] if node.controls else None
        node.frame = before.frame if before else ""
        guards = self.of_edges(node.inputs, node.controls)
        if op in MERGE_OPS:
            guards = self._merged(node)
        elif op in ENTER_OPS:
            outer, node.frame = node.frame, f"{node.frame}/{node.attr('frame_name')}"
            self._outer_frames[node.frame] = outer
            guards |= self._shared_bit(node.frame)
        elif op in EXIT_OPS:
            guards = guards | self._own(node) if node in self._after_effects else guards & ~self._loop_bits(node)
            node.frame = self._outer_frames.get(node.frame, "")
        elif op in PLACEHOLDER_OPS and not node.output.is_fed:
            guards |= self._optional_bit()
        node.guards = guards | self._own(node) if node.effect >= Effect.READ else guards
        if node.effect >= Effect.READ and op not in CONTROL_FLOW_OPS:
            self.needs |= self._own(node)
        of_effects = node.guards
        for value in node.outputs:
            value.guards = of_effects
            if node.effect is Effect.WRITE and self._is_early(value):
                value.guards = guards | self._new_bit(None)
                node.guards |= value.guards
            if value.is_fed:
                value.guards = self._fed(value.guards)
        if op in SWITCH_OPS and len(node.inputs) == 2:
            self._mark_branches(node)
        elif op == "Identity" and before is not None and before.op in SWITCH_OPS and not node.controls:
            self._offer_pivot(node, before)

    def _fed(self, producer_guards: int) -> int:
        """Its producer runs only when it is not fed, so only the value itself can stand for the producer's guards."""
        guards = producer_guards & self.optional | self._optional_bit()
        return guards | self._new_bit(None) if producer_guards & ~self.optional else guards

    def _merged(self, merge: Node) -> int:
        arms = [value for value in merge.inputs if value.node.op not in NEXT_ITERATION_OPS]
        if not arms:
            return self._own(merge)
        merge.frame = arms[0].node.frame
        if len(arms) == 1 and arms[0].node.op in ENTER_OPS and merge not in self._after_effects:
            return arms[0].guards  # earlier turns of the loop did nothing worth waiting for
        either = self.of_edges(arms, merge.controls)
        common = reduce(and_, (value.guards for value in arms))
        guards = common | either & self.optional
        # Both arms of one predicate and nothing else: the Merge is live whenever the branch was reached.
        extras = [value.guards & ~guards for value in arms]
        is_plain = len(arms) == len(merge.inputs) == 2 and all(extras) and either & ~guards in self._branch_pairs
        return guards if is_plain and extras[0] != extras[1] else guards | self._own(merge)

    def _loop_bits(self, exit_node: Node) -> int:
        """The guards that end where a loop does: its frame, and the failing of its test."""
        bits = self.frame_bit(exit_node.frame)
        for value in exit_node.inputs:
            switch = value.node
            if (
                switch.op in SWITCH_OPS
                and value.port == 0
                and switch.inputs
                and switch.inputs[-1].node.op == "LoopCond"
            ):
                bits |= value.guards & ~switch.guards
        return bits

    def _mark_branches(self, switch: Node) -> None:
        predicate = _source_of(switch.inputs[1])
        bits = [self._shared_bit((predicate, value.port)) for value in switch.outputs]
        for value, bit in zip(switch.outputs, bits):
            value.guards |= bit
        self._branch_pairs.add(sum(bits))

    def _offer_pivot(self, identity: Node, switch: Node) -> None:
        """An Identity of Switch(p, p) waits for its branch and little else, which makes it the best anchor."""
        predicate = _source_of(switch.inputs[-1])
        bit = self._shared.get((predicate, identity.inputs[0].port))
        if bit and _source_of(switch.inputs[0]) is predicate and not identity.is_pinned:
            self._owners[bit.bit_length() - 1] = self._owners[bit.bit_length() - 1] or identity

    def _new_bit(self, owner: Node | None) -> int:
        self._owners.append(owner)
        return 1 << len(self._owners) - 1

    def _own(self, node: Node) -> int:
        if node not in self._own_bits:
            self._own_bits[node] = self._new_bit(node)
        return self._own_bits[node]

    def _optional_bit(self) -> int:
        bit = self._new_bit(None)
        self.optional |= bit
        self.needs |= bit
        return bit

    def _shared_bit(self, key: Hashable) -> int:
        if key not in self._shared:
            self._shared[key] = self._new_bit(None)
        return self._shared[key]


def _after_effects(order: list[Node]) -> Container[Node]:
    """The nodes that wait for an effect, if only one in an earlier turn of a loop. Only loops ask."""
    if not any(node.op in ENTER_OPS for node in order):
        return ()
    return ancestors([node for node in order if node.effect >= Effect.READ], lambda node: node.successors)


def _source_of(value: Value) -> Value:
    while (identity := value.produced_by("Identity")) and identity.effect is Effect.NONE and identity.inputs:
        value = identity.inputs[0]
    return value
