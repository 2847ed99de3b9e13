"""The one place where a rule's patch changes the graph."""

from __future__ import annotations

from tftrim.ir import Effect, Node, Value
from tftrim.ir.graph import clone
from tftrim.ir.node import MERGE_OPS
from tftrim.rewrite.admission import Refusal, find_refusal, used_nodes
from tftrim.rewrite.heirs import note_heirs
from tftrim.rewrite.patch import Patch
from tftrim.rewrite.step import Step

_FEW_EDGES = 64
"""Removing a node that many wait for multiplies control edges. Up to this many are cheaper than the node."""


class Commit:
    """After `apply`, `created` and `touched` hold the nodes that deserve another look."""

    def __init__(self, patch: Patch) -> None:
        self.patch = patch
        self.scope = patch.scope
        self.graph = patch.scope.graph
        self.guards = patch.scope.guards
        self.created: list[Node] = []
        self.touched: list[Node] = []
        self._maybe_unused: list[Node] = []
        self._has_changed = False
        self._staged = used_nodes(patch)

    def find_refusal(self, step: Step) -> Refusal | None:
        """A patch that would break a rule of the graph is dropped whole."""
        return find_refusal(self.patch, self._staged, step)

    def apply(self) -> bool:
        """Whether the graph changed."""
        patch = self.patch
        for node in patch.waived:
            self.guards.waive(node)
            self._has_changed |= node.effect is Effect.WRITE and not node.control_users
            node.effect = Effect.FRESH
        self._insert(self._staged)
        for old, new in patch.replacements:
            self._move_uses(old, new)
        self.scope.pass_on_ties(patch.replacements, self.created)
        for node in patch.dissolved:
            self._dissolve(node)
        for node, controls in patch.relinked:
            self._set_controls(node, controls)
        removed, journal = self._remove_unused(), self.scope.job.journal
        if journal.fates is not None and self._has_changed:
            journal.note_made(self.scope.step, patch.root, self.created)
            givers = {old.node: new.node for old, new in reversed(patch.replacements)}
            note_heirs(journal, self.scope.step, givers, self.created, removed)
        return self._has_changed

    def _insert(self, staged: list[Node]) -> None:
        frame_bit = self.guards.frame_bit(self.patch.root.frame)
        for node in staged:
            self._add(node)
            if frame_bit and not node.inputs:  # only an edge puts a constant inside a loop
                self._wait_for(node, self.patch.replacements[0][0], frame_bit)
            self.guards.inherit(node)
            if fill := self.patch.fills.get(node):
                self._run_at_load(fill)

    def _run_at_load(self, fill: Node) -> None:
        init_op = self.scope.init_op
        assert init_op is not None
        for node in (*(value.node for value in fill.inputs[1:]), fill):
            self.graph.add(node).is_new = True
            node.effect = self.scope.effects.of(node)
            self.guards.mark(node)
        self.graph.add_controls(init_op, [fill])

    def _add(self, node: Node) -> Node:
        self.created.append(self.graph.add(node))
        self._maybe_unused.append(node)
        return node

    def _move_uses(self, old: Value, new: Value) -> None:
        self._maybe_unused.append(old.node)
        is_new = new.node in self.patch.staged
        if is_new:
            self._pass_on_identity(old, new)
        # An anchor of the old value may be what keeps the new one in its branch or frame.
        anchors = {control for node in self.created for control in node.controls}
        uses = [(user, index) for user, index in old.uses if user not in anchors and user not in self.created]
        lost = old.guards & ~new.guards & ~self.guards.optional
        unmet = {user: self.guards.unmet(user, lost, old) for user in old.consumers} if lost else {}
        needy = [use for use in uses if unmet.get(use[0])]
        self._rewire([use for use in uses if not unmet.get(use[0])], new)
        if needy:
            self._rewire_guarded(needy, unmet, old, new, is_new=is_new)
        if (gained := new.guards & ~old.guards) or new.node.order > old.node.order:
            self.guards.hand_down(new, gained)

    def _rewire_guarded(
        self, uses: list[tuple[Node, int]], unmet: dict[Node, int], old: Value, new: Value, *, is_new: bool
    ) -> None:
        """Move uses that would otherwise stop waiting for something, or be live when they should be dead."""
        missing = 0
        for user, _ in uses:
            missing |= unmet[user]
        if is_new and (new.node.op == "Const" or len(self.patch.replacements) == 1):
            carrier = self._add(_copy_of_const(new.node)) if new.node.op == "Const" else new.node
            self._wait_for(carrier, old, missing)
            self.guards.inherit(carrier)
            self._rewire([use for use in uses if use[0] not in carrier.controls], carrier.outputs[new.port])
            return
        is_crowded = _too_many_edges(len(self.guards.anchors(old, missing)), len(uses))
        held = []
        for user, index in uses:
            # A Merge runs on any live input and a result has no node, so neither can take the edge itself.
            if is_crowded or user.op in MERGE_OPS or user is self.graph.sink:
                held.append((user, index))
            elif user not in (anchors := self._anchors(old, unmet[user])):
                self.graph.add_controls(user, anchors)
                self._rewire([(user, index)], new)
        if held and not (old.node.op == "Identity" and old.node.inputs[0] is new):
            holder = self._add(self.graph.make(old.node.name, "Identity", [new], old.node.device))
            holder.effect, holder.output.fact = Effect.NONE, old.fact
            holder.is_new = old.node.is_new or old.port > 0
            self._wait_for(holder, old, missing)
            self.guards.inherit(holder)
            self._rewire(held, holder.output)

    def _pass_on_identity(self, old: Value, new: Value) -> None:
        """The new value takes the old one's name, debug info and symbols, so that nothing downstream changes."""
        pairs = [pair for pair in self.patch.replacements if pair[1].node is new.node]
        is_alike = len(new.node.outputs) == 1 or new.node.op == old.node.op
        new.node.name = old.node.name
        new.node.is_new = (
            old.node.is_new or not is_alike or any(a.node is not old.node or a.port != b.port for a, b in pairs)
        )
        if old in self.scope.shared_buffers:
            self.scope.shared_buffers.add(new)
        if new.node.op == old.node.op and new.node.operator.output_types == old.node.operator.output_types:
            new.node.extra = old.node.extra
        if new.fact.tensor is None and old.shape.rank is not None:
            new.fact = old.fact

    def _rewire(self, uses: list[tuple[Node, int]], new: Value) -> None:
        for user, index in uses:
            self.graph.set_input(user, index, new)
            self.touched.append(user)
            self._has_changed = True

    def _dissolve(self, node: Node) -> None:
        self._maybe_unused.append(node)
        users = {user: self.guards.unmet(user, node.guards, node) for user in node.control_users}
        anchors = {user: self.guards.anchors(node, missing) for user, missing in users.items()}
        if sum(map(len, anchors.values())) > max(_FEW_EDGES, len(users) + len(node.inputs) + len(node.controls)):
            return
        for user in users:
            # Asked anew, since each edge that goes may have been what made the next one needless.
            nodes = self._anchors(node, self.guards.unmet(user, node.guards, node))
            if node not in nodes and not (nodes and (user.op in MERGE_OPS or user.op == "ControlTrigger")):
                self._set_controls(user, [*(control for control in user.controls if control is not node), *nodes])

    def _set_controls(self, node: Node, controls: list[Node]) -> None:
        self._maybe_unused += node.controls
        self.graph.set_controls(node, controls)
        self.touched.append(node)
        self._has_changed = True

    def _wait_for(self, node: Node, source: Value, guards: int) -> None:
        self.graph.add_controls(node, self._anchors(source, guards))

    def _anchors(self, source: Node | Value, guards: int) -> list[Node]:
        nodes = [self.scope.anchor(anchor) for anchor in self.guards.anchors(source, guards)]
        self._maybe_unused += nodes
        return nodes

    def _remove_unused(self) -> list[Node]:
        graph, pending, removed = self.graph, self._maybe_unused, []
        while pending:
            node = pending.pop()
            if node not in graph.nodes:
                continue
            if node.has_data_users:
                self.touched += _sole_consumer(node)
            elif node.control_users:
                self.touched.append(node)
            elif self.scope.is_removable(node):
                pending += node.predecessors
                graph.remove(node)
                removed.append(node)
        return removed


def _sole_consumer(node: Node) -> list[Node]:
    """Many rules need an operand to have no other use."""
    uses = node.outputs[0].uses
    return [user for user, _ in uses] if len(uses) == 1 else []


def _too_many_edges(anchors: int, users: int) -> bool:
    return anchors * users > max(_FEW_EDGES, anchors + users)


def _copy_of_const(const: Node) -> Node:
    copied = clone(const, const.name)
    copied.controls, copied.effect, copied.output.fact = const.controls, const.effect, const.output.fact
    return copied
