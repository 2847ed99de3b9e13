"""A change that a rule proposes. Nothing in the graph moves until it is committed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tftrim.analysis import Guards
from tftrim.core.ops.binding import args_by_port
from tftrim.core.tensors import DType, Tensor, as_tensor
from tftrim.ir import Fact, Node, Table, Value
from tftrim.rewrite.scope import Scope
from tftrim.rewrite.step import Math

_COMPILER_HINTS = ("_XlaCompile", "_XlaScope", "_XlaSeparateCompiledGradients")
"""What `jit_scope` puts on a node. New nodes take them from the one that they replace."""


class Patch:
    """A rule must prove that each replacement has the same values and shape.

    The commit sees to the rest: fetched names, control edges, deadness, frames, devices and removing unused nodes.
    """

    def __init__(self, scope: Scope, root: Node) -> None:
        self.scope = scope
        self.root = root
        self.staged: list[Node] = []
        self.replacements: list[tuple[Value, Value]] = []
        self.dissolved: list[Node] = []
        self.waived: list[Node] = []
        self.relinked: list[tuple[Node, list[Node]]] = []
        self.fills: dict[Node, Node] = {}
        """For each staged table, the node by which the init op is to fill it."""
        self.is_sound = True
        """False once a staged node is known to fail on its inputs."""

    def allows(self, math: Math) -> bool:
        """For a rule whose level depends on the operands. One that rounds anew at the safe level asks `may_round`."""
        return self.scope.job.settings.math >= math and (math is not Math.FAST or self.may_round)

    @property
    def may_round(self) -> bool:
        """Whether the last bits of the root may change. Ahead of a tie they may not, at any level."""
        return self.scope.may_round(self.root)

    def const(self, value: Any, dtype: DType | None = None) -> Value:
        """A constant from a Tensor, an array, or Python numbers (int32 and float32 unless `dtype` says otherwise)."""
        tensor = as_tensor(value, dtype)
        node = self.scope.graph.make_const(f"{self.root.name}/const", tensor, self.root.device)
        node.output.fact = Fact.of(tensor)
        return self._stage(node).output

    def op(self, op: str, /, *inputs: Any, **attrs: Any) -> Value:
        """The first output of a new node; see `node`."""
        return self.node(op, *inputs, **attrs).output

    def node(self, op: str, /, *inputs: Any, **attrs: Any) -> Node:
        """A new node, whose outputs have their facts at once.

        Type and length attrs follow from the inputs. An input that is not a Value becomes a constant of the type
        that the op needs there.
        """
        graph = self.scope.graph
        values = list(inputs)
        if not all(isinstance(value, Value) for value in values):
            definition = graph.ops.definition(op)
            assert definition is not None, op
            args = args_by_port(definition, len(values))
            types = attrs | {
                arg.type_attr: v.dtype for arg, v in zip(args, values) if isinstance(v, Value) and arg.type_attr
            }
            values = [
                v if isinstance(v, Value) else self.const(v, arg.dtype or types.get(arg.type_attr))
                for arg, v in zip(args, values)
            ]
        attrs = {name: self.root.attrs[name] for name in _COMPILER_HINTS if name in self.root.attrs} | attrs
        node = graph.make(f"{self.root.name}/{op}", op, values, self.root.device, **attrs)
        conflicts = self.scope.sweep.conflicts
        known = len(conflicts)
        for value, fact in zip(node.outputs, self.scope.sweep.outputs_of(node)):
            value.fact = self.scope.sweep.name_unknowns(value, fact)
        self.is_sound &= len(conflicts) == known
        return self._stage(node)

    def like(self, model: Node, /, *inputs: Any, **changes: Any) -> Value:
        """The first output of a new node with the op, attrs and name of `model`, but these inputs and changes."""
        kept = {name: value for name, value in model.attrs.items() if not name.startswith("_")}
        node = self.node(model.op, *inputs, **kept | changes)
        node.name, node.device, node.origin = model.name, model.device, model
        return node.output

    def table(self, name: str, keys: Tensor, values: Tensor) -> Value:
        """The handle of a new table, under a name that no other has. It needs a `scope.init_op`."""
        graph, types = self.scope.graph, {"key_dtype": keys.dtype, "value_dtype": values.dtype}
        handle = self.op("HashTableV2", shared_name=name, **types)
        assert handle.fact.handle is not None
        handle.fact = handle.fact._replace(handle=handle.fact.handle._replace(table=Table(keys, values, values.bounds)))
        columns = [graph.make_const(f"{name}/const", each, self.root.device).output for each in (keys, values)]
        self.fills[handle.node] = graph.make(
            f"{name}/fill", "LookupTableImportV2", [handle, *columns], self.root.device
        )
        return handle

    def replace(self, old: Node | Value, new: Value | Sequence[Value | None]) -> Patch:
        """Let the uses of a value, or of a node's outputs port by port, take the new values."""
        olds = [old] if isinstance(old, Value) else old.outputs
        news = [new] if isinstance(new, Value) else new
        self.replacements += [(a, b) for a, b in zip(olds, news) if b is not None and b is not a and a.uses]
        return self

    def waive(self, node: Node) -> Patch:
        """State that the node's effect is idle, so that nothing need wait for it and it goes once it is unused."""
        self.waived.append(node)
        return self.dissolve(node)

    def dissolve(self, node: Node) -> Patch:
        """Let the control users of a node without effect wait for what it waits for instead."""
        self.dissolved.append(node)
        return self

    def keep_controls(self, node: Node, controls: list[Node]) -> Patch:
        """Drop the node's other control inputs."""
        self.relinked.append((node, controls))
        return self

    def _stage(self, node: Node) -> Node:
        node.effect, node.is_new = self.scope.effects.of(node), True
        Guards.inherit(node)
        self.staged.append(node)
        return node
