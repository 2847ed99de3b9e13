"""Run two loops that do the same to other data, such as the halves of a bidirectional layer, as one.

Each value that differs between them gets a leading axis of size 2. A turn then starts half as many ops.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations

from tftrim.core import proto
from tftrim.core.dims import Shape
from tftrim.core.ops import FunctionRef
from tftrim.core.tensors import as_tensor, dtypes
from tftrim.ir import Effect, Graph, Node, Value, ancestors
from tftrim.ir.node import WHILE_OPS
from tftrim.rewrite import Math, Scope, Stage, graph_pass
from tftrim.semantics import is_elementwise
from tftrim.targets import Target
from tftrim.transforms.control_flow.loop_forms import Variable, WhileLoop
from tftrim.transforms.recurrent.scan import Irregular, Scan, find_scans

Pair = tuple[Value, Value]

_MAX_WEIGHTS = 1 << 18
"""With more, a turn's time goes to its product, which two threads can share."""
_MAX_NODES = 200
_MAX_LOOPS = 16
"""Of those that are compared with each other."""


def _is_for_tensorflow(target: Target) -> bool:
    return target.importer is None and target.release is None


@graph_pass(Stage.SPECIALIZE, math=Math.SAFE, ops=tuple(WHILE_OPS), when=_is_for_tensorflow, choice=True)
def pair_recurrent_loops(scope: Scope) -> None:
    """The two loops of a bidirectional layer -> one loop over both directions."""
    alike: dict[tuple[int, int], list[Scan]] = {}
    for scan in filter(_is_free, find_scans(scope)):
        alike.setdefault((scan.loop.guards, len(scan.loop.variables)), []).append(scan)
    for first, second in (pair for scans in alike.values() for pair in combinations(scans[:_MAX_LOOPS], 2)):
        heads = first.loop.head, second.loop.head
        if any(head in ancestors([other]) for head, other in (heads, heads[::-1])):
            continue
        try:
            paired = _PairedLoop(first.anew(), second)
        except Irregular:
            continue
        if scope.record(heads[0]):
            scope.job.journal.note_fate(scope.step, heads[1], paired.insert())
            return


def _is_free(scan: Scan) -> bool:
    loop, head = scan.loop, scan.loop.head
    if not isinstance(loop, WhileLoop) or not loop.reserved or head.controls or head.control_users:
        return False
    nodes, ties = loop.nodes(), scan.inner_ties()
    products = [node.output for node in nodes if node.op == "MatMul"]
    is_plain = head.effect is Effect.NONE and len(nodes) <= _MAX_NODES and not any(node.controls for node in nodes)
    return is_plain and bool(products) and not any(each in ties for each in products)


class _PairedLoop:
    """What changes from turn to turn is a matrix in the given loops, and so has rank 3 here."""

    def __init__(self, first: Scan, second: Scan) -> None:
        self._scans, self._patch, self._head = (first, second), first.patch, first.loop.head
        if not first.takes_all(second.count):
            raise Irregular
        self._body = Graph(first.scope.graph.ops, is_body=True)
        self._initials: list[Value] = []
        self._updates: dict[Value, Value] = {}
        self._lifted: dict[Pair, Value] = {}
        self._apart: dict[Pair, Sequence[Value]] = {}
        self._wide_masks: dict[tuple[Value, Value, int], Value] = {}
        self._pending: list[tuple[Value, tuple[Variable, Variable]]] = []
        self._results: list[tuple[Value, Pair, bool]] = []
        """A variable, the values that it replaces, and whether those are its items, stacked."""
        for reserved in first.loop.variables[: first.loop.reserved]:
            self._carry(reserved.initial)
        self._turn, self._limit = self._carry(self._patch.const(0)), self._carry(first.turns)
        self._updates[self._turn] = self._emit("AddV2", self._turn, 1)
        for variables in zip(first.loop.variables, second.loop.variables):
            if any(each.last.uses for each in variables):
                self._give(*variables)
        while self._pending:
            state, (a, b) = self._pending.pop()
            self._updates[state] = self._moving(a.update, b.update)

    def insert(self) -> Node:
        scope, patch, body = self._patch.scope, self._patch, self._body
        inner = [node.output for node in body.parameters]
        body.set_results([self._updates.get(each, each) for each in inner], [f"next_{i}" for i in range(len(inner))])
        test = Graph(body.ops, is_body=True)
        seen = {each: test.add_parameter(each.node.name, each.dtype) for each in inner}
        test.set_results(
            [test.add(test.make("more", "Less", [seen[self._turn], seen[self._limit]])).output], ["goes_on"]
        )
        functions = {
            key: FunctionRef(
                scope.library.define(f"{self._head.attr(key).name}_paired", graph, proto.FunctionDef()).name
            )
            for key, graph in (("cond", test), ("body", body))
        }
        kept = {name: self._head.attrs[name] for name in ("_lower_using_switch_merge",) if name in self._head.attrs}
        loop = patch.node("StatelessWhile", *self._initials, **functions, **kept)
        replacements: list[Pair] = []
        for variable, olds, is_stacked in self._results:
            final = loop.outputs[inner.index(variable)]
            if is_stacked:
                shape = _paired_shape(olds[0].shape[1:])
                final = patch.op("TensorListStack", final, shape, element_dtype=olds[0].dtype)
            replacements += zip(olds, patch.node("Unpack", final, num=2, axis=int(is_stacked)).outputs)
        self._scans[0].insert()
        for old, new in replacements:
            scope.graph.replace_uses(old, new)
        return loop

    def _give(self, a: Variable, b: Variable) -> None:
        if any(each.last.is_opaque for each in (a, b)):
            raise Irregular
        if a.initial.dtype is not dtypes.variant:
            self._results.append((self._moving(a.in_body, b.in_body), (a.last, b.last), False))
            return
        (items, stack), (others, other_stack) = (_collected(scan, each) for scan, each in zip(self._scans, (a, b)))
        length, shape = a.initial.node.inputs[1], stack.output.shape
        if length is not b.initial.node.inputs[1] or shape.rank != 3 or not shape.same_as(other_stack.output.shape):
            raise Irregular
        reserved = self._patch.op(
            "TensorListReserve", _paired_shape(shape[1:]), length, element_dtype=stack.output.dtype
        )
        variable = self._carry(reserved)
        self._updates[variable] = self._emit("TensorListSetItem", variable, self._turn, self._moving(items, others))
        self._results.append((variable, (stack.output, other_stack.output), True))

    def _moving(self, a: Value, b: Value) -> Value:
        if self._is_invariant(a, b):
            raise Irregular
        return self._lift(a, b)

    def _is_invariant(self, a: Value, b: Value) -> bool:
        first, second = (scan.is_invariant(value) for scan, value in zip(self._scans, (a, b)))
        if first != second:
            raise Irregular
        return first

    def _lift(self, a: Value, b: Value) -> Value:
        if (a, b) not in self._lifted:
            if self._is_invariant(a, b):
                self._lifted[a, b] = self._invariant(a, b)
            elif a in self._variables and b in self._variables:
                variables = self._variables[a], self._variables[b]
                self._lifted[a, b] = self._carry(self._packed(*(each.initial for each in variables), rank=2, axis=0))
                self._pending.append((self._lifted[a, b], variables))
            elif (rows := self._scans[0].rows_behind(a)) and (others := self._scans[1].rows_behind(b)):
                steps = self._carry(self._packed(rows, others, rank=3, axis=1))
                self._lifted[a, b] = self._emit("GatherV2", steps, self._turn, 0)
            else:
                self._lifted.update(zip(zip(a.node.outputs, b.node.outputs), self._counterpart(a.node, b.node).outputs))
        if (a, b) not in self._lifted:
            raise Irregular
        return self._lifted[a, b]

    @cached_property
    def _variables(self) -> dict[Value, Variable]:
        return {each.in_body: each for scan in self._scans for each in scan.loop.variables}

    def _invariant(self, a: Value, b: Value) -> Value:
        first, second = self._outer(a, b)
        if first.shape.rank == 0 and first.tensor and second.tensor and first.tensor.same_as(second.tensor):
            return self._body.add(self._body.make_const("const", first.tensor)).output
        rank = first.shape.rank or 0
        both = self._packed(first, second, rank=rank, axis=0)
        for _ in range(2 - rank):
            both = self._patch.op("ExpandDims", both, 1)
        return self._carry(both)

    def _outer(self, a: Value, b: Value) -> Pair:
        first, second = (
            scan.loop.outside(each) or self._patch.const(each.node.tensor) for scan, each in zip(self._scans, (a, b))
        )
        is_large = first.tensor is not None and first.tensor.size > _MAX_WEIGHTS
        if is_large or first.shape.rank not in (0, 1, 2) or not first.shape.same_as(second.shape):
            raise Irregular
        return first, second

    def _halves(self, a: Value, b: Value) -> Sequence[Value]:
        if (a, b) not in self._apart:
            if self._is_invariant(a, b):
                self._apart[a, b] = [self._carry(each) for each in self._outer(a, b)]
            else:
                self._apart[a, b] = self._emit("Unpack", self._lift(a, b), num=2).node.outputs
        return self._apart[a, b]

    def _counterpart(self, a: Node, b: Node) -> Node:
        if a.operator.meaning != b.operator.meaning or not a.operator.is_understood:
            raise Irregular
        operands = list(zip(a.inputs, b.inputs))
        if a.op in ("Split", "SplitV"):
            data, axis = (1, 0) if a.op == "Split" else (0, 2)
            given = [self._constant(*pair) for port, pair in enumerate(operands) if port != data]
            if given[-1] not in ((1,), (-1,)):
                raise Irregular
            inputs: list[Value | tuple[int, ...] | int] = [given[0]] * len(operands)
            inputs[data], inputs[axis] = self._moving(*operands[data]), -1
            return self._emit(a.op, *inputs, num_split=len(a.outputs)).node
        if all(self._is_invariant(*pair) for pair in operands):
            raise Irregular
        if a.op == "SelectV2" and (mask := self._wide_mask(a, b)):
            return self._emit(a.op, mask, *(self._lift(*pair) for pair in operands[1:])).node
        if a.op == "MatMul":  # one BatchMatMul takes up to three times as long as two of these
            sides = zip(*(self._halves(*pair) for pair in operands))
            return self._emit("Pack", *(self._emit(a.op, *each, **a.operator.settings) for each in sides)).node
        lifted = [self._lift(*pair) for pair in operands]
        if a.op == "BiasAdd":
            return self._emit("AddV2", *lifted).node
        if not is_elementwise(a):
            raise Irregular
        return self._emit(a.op, *lifted, **a.operator.settings).node

    def _wide_mask(self, a: Node, b: Node) -> Value | None:
        """The turn's mask at the width of what it selects, since broadcasting in each turn is slow."""
        scan, masks = self._scans[0], [each.rows_behind(node.inputs[0]) for each, node in zip(self._scans, (a, b))]
        fixed = (outer.shape[1] for v in a.inputs[1:] if (outer := scan.loop.outside(v)) and outer.shape.rank == 2)
        width = next((each for each in (*map(scan.state_width, a.inputs[1:]), *fixed) if isinstance(each, int)), None)
        if not width or masks[0] is None or masks[1] is None or masks[0].shape.rank != 3 or masks[0].shape[2] != 1:
            return None
        if (key := (a.inputs[0], b.inputs[0], width)) not in self._wide_masks:
            steps = self._patch.op("Tile", self._packed(masks[0], masks[1], rank=3, axis=1), [1, 1, 1, width])
            self._wide_masks[key] = self._emit("GatherV2", self._carry(steps), self._turn, 0)
        return self._wide_masks[key]

    def _constant(self, a: Value, b: Value) -> tuple[int, ...]:
        first, second = (tensor and tensor.ints for tensor in (s.constant(v) for s, v in zip(self._scans, (a, b))))
        if not first or first != second:
            raise Irregular
        return first

    def _packed(self, a: Value, b: Value, *, rank: int, axis: int) -> Value:
        is_real = a.dtype is b.dtype and a.dtype in (dtypes.float32, dtypes.float64, dtypes.bool_)
        if not is_real or a.shape.rank != rank or not a.shape.same_as(b.shape):
            raise Irregular
        return self._patch.op("Pack", a, b, axis=axis)

    def _carry(self, initial: Value) -> Value:
        self._initials.append(initial)
        return self._body.add_parameter(f"carried_{len(self._initials)}", initial.dtype)

    def _emit(self, op: str, *inputs: Value | tuple[int, ...] | int, **attrs: object) -> Value:
        body = self._body
        values = [
            each if isinstance(each, Value) else body.add(body.make_const("const", as_tensor(each))).output
            for each in inputs
        ]
        return body.add(body.make(op, op, values, **attrs)).outputs[0]


def _collected(scan: Scan, items: Variable) -> tuple[Value, Node]:
    """The item that each turn writes into a list, and the node that stacks them."""
    write = items.update.produced_by("TensorListSetItem")
    if write is None or not items.last.has_one_use:
        raise Irregular
    scan.length_of(items, write, stack := items.last.consumers[0])
    return write.inputs[2], stack


def _paired_shape(item: Shape) -> list[int]:
    return [2, *(size if isinstance(size, int) else -1 for size in item)]
