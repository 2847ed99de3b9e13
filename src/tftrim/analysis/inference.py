"""Shape and value inference over a graph, through its calls, branches and loops."""

from __future__ import annotations

from collections.abc import Container, Hashable, Iterator, Mapping, Sequence
from functools import cached_property, reduce
from typing import NamedTuple

from tftrim.analysis.certainty import Fetches, needed_nodes
from tftrim.analysis.effects import MAX_CALL_DEPTH
from tftrim.analysis.size_names import SizeNames
from tftrim.analysis.sizes import Sizes
from tftrim.analysis.stretches import split_at_loops
from tftrim.analysis.tables import frozen_tables
from tftrim.analysis.trace import Trace
from tftrim.analysis.transfer import normalized, transfer
from tftrim.core.dims import Dim, Expr, Shape, ShapeError, next_serial
from tftrim.core.errors import report_internal_error
from tftrim.core.ops import FunctionRef
from tftrim.ir import DEAD, UNKNOWN, Fact, Graph, Module, Node, Table, Value, topological_order
from tftrim.ir.node import MERGE_OPS, NEXT_ITERATION_OPS, PARAMETER
from tftrim.ir.resources import Resource, resource_of
from tftrim.semantics import SEMANTICS, Context, OpView
from tftrim.semantics.control_flow import MAX_LOOP_PASSES

MAX_INFERRED_NODES = 2_000_000
"""Calls can double at every level. Past this many nodes in bodies, the results of further calls are unknown."""


class Conflict(NamedTuple):
    """A node that cannot run on its inputs. Unless `is_sure`, it lies where execution may never get."""

    node: Node
    message: str
    inputs: Sequence[Fact]
    is_sure: bool
    function: str | None


class _Call(NamedTuple):
    results: list[Fact]
    conflicts: list[Conflict]
    first_serial: int
    trace: Trace | None


class Inference:
    """Sets `fact` on every value of a graph. The facts in a function's body are those of its latest call.

    `for_rewriting` keeps to what is true however the graph is fetched and however empty its inputs are.
    `declared` overrides the shapes of fed values, and nodes in `broken` get unknown outputs.
    `keep_traces` keeps the facts of every call, for `Sweep.trace`. `tables` are the frozen ones, for a module that is
    no longer bound to its init op.
    """

    def __init__(
        self,
        module: Module,
        *,
        for_rewriting: bool = False,
        declared: Mapping[Value, Shape] | None = None,
        broken: Container[Node] = (),
        keep_traces: bool = False,
        tables: Mapping[Resource, Table] | None = None,
    ) -> None:
        self.module = module
        self.for_rewriting = for_rewriting
        self.declared = declared or {}
        self.broken = broken
        self.keep_traces = keep_traces
        self._tables = tables
        self.sizes = Sizes()
        self.names = SizeNames(module, self.declared.values())
        self.inputs: dict[Value, Shape] = {}
        """The shape of each fed value, with a symbol for each size that it leaves open."""
        self.unranked: dict[Value, None] = {}
        """The fed values that declare no rank."""
        self._calls: dict[Hashable, _Call] = {}
        self._active: set[Graph] = set()
        self._budget = MAX_INFERRED_NODES

    def run(self, graph: Graph | None = None, arguments: Sequence[Fact] | None = None) -> Sweep:
        """Infer the module's graph, or a body as if it were called with `arguments`."""
        graph = graph or self.module.graph
        sweep = Sweep(self, graph, is_sure=not graph.is_body, function=None)
        sweep.run(arguments)
        if self.sizes.solved:
            for node in graph.nodes:
                for value in node.outputs:
                    value.fact = sweep.resolved(value)
        return sweep

    @cached_property
    def tables(self) -> Mapping[Resource, Table]:
        return frozen_tables(self.module) if self._tables is None else self._tables

    def note_input(self, value: Value, shape: Shape) -> None:
        self.inputs[value] = shape
        if shape.rank is None:
            self.unranked[value] = None
        self.names.name_input(value, shape)

    def call(self, function: FunctionRef, arguments: Sequence[Fact], *, is_sure: bool) -> _Call | None:
        body = self.module.library.body(function)
        if body is None or len(body.parameters) != len(arguments) or body in self._active:
            return None
        key = (body, tuple(arguments), is_sure)
        if key not in self._calls:
            if len(self._active) >= MAX_CALL_DEPTH or self._budget < len(body.nodes):
                return None
            self._budget -= len(body.nodes)
            first_serial = next_serial()
            sweep = Sweep(self, body, is_sure=is_sure, function=function.name)
            self._active.add(body)
            sweep.run(arguments)
            self._active.remove(body)
            results = [UNKNOWN if value.fact.is_dead else sweep.resolved(value) for value in body.results]
            self._calls[key] = _Call(
                results, sweep.conflicts, first_serial, sweep.trace() if self.keep_traces else None
            )
        return self._calls[key]


class Sweep(Context):
    """The inference of one graph for one set of arguments."""

    def __init__(self, inference: Inference, graph: Graph, *, is_sure: bool, function: str | None) -> None:
        self.inference = inference
        self.graph = graph
        self.producer = inference.module.producer
        self.exact_when_empty = inference.for_rewriting
        self._stretches = split_at_loops(topological_order(graph))
        self.order = [node for nodes in self._stretches for node in nodes]
        self.conflicts: list[Conflict] = []
        self.dead: set[Node] = set()
        self.arguments: dict[tuple[Node, FunctionRef], Sequence[Fact]] = {}
        """What is true of the arguments whenever a node runs a function."""
        self._traces: dict[Node, dict[FunctionRef, Trace | None]] = {}
        self._sizes = inference.sizes
        self._is_sure = is_sure
        self._function = function
        self._is_learning = False
        self._is_teacher: dict[Node, bool] = {}
        self._memory: dict[Hashable, Expr] | None = None
        self._loop_heads: dict[Node, Fact] = {}

    def run(self, arguments: Sequence[Fact] | None) -> None:
        for node, fact in zip(self.graph.parameters, arguments or [UNKNOWN] * len(self.graph.parameters)):
            node.output.fact = self._sizes.name_unknowns(fact, node, None, 0)
        for nodes in self._stretches:
            self._loop_heads = {node: DEAD for node in nodes if node.op in MERGE_OPS and _has_back_edge(node)}
            if self._loop_heads:
                self._settle_loop(nodes)
            self._is_learning = self._is_sure
            self._visit_all(nodes)
            self._is_learning = False
            self._memory = None

    def trace(self) -> Trace:
        facts = {value: value.fact for node in self.order for value in node.outputs}
        return Trace(self._function, self.graph, self.order, facts, self.dead, self._traces)

    def resolved(self, value: Value) -> Fact:
        return normalized(value, self._sizes.resolve(value.fact)) if self._sizes.solved else value.fact

    def outputs_of(self, node: Node) -> list[Fact]:
        """The facts that the node's inputs imply, with unknown sizes left unnamed."""
        operator = node.operator
        if (
            not operator.is_understood
            or len(node.inputs) != len(operator.input_types or ())
            or node in self.inference.broken
        ):
            return [UNKNOWN] * len(node.outputs)
        semantics = SEMANTICS.get(node.op)
        if semantics is None or semantics.shapes is None:
            return self._called_by_name(node)
        if semantics.ranks and self._is_learning:
            self._learn_ranks(node, semantics.ranks)
        facts = [self.resolved(v) for v in node.inputs] if self._sizes.solved else [v.fact for v in node.inputs]
        try:
            return transfer(OpView(node, facts, self), semantics)
        except ShapeError as error:
            is_sure = self._is_sure and node in self._needed_nodes
            self.conflicts.append(Conflict(node, str(error), facts, is_sure, self._function))
        except ZeroDivisionError:
            pass
        except Exception as error:
            report_internal_error(f"the shape function of {node.op} at {node.name}", error)
        return [UNKNOWN] * len(node.outputs)

    def name_unknowns(self, value: Value, fact: Fact) -> Fact:
        return self._sizes.name_unknowns(fact, value.node, self._memory, value.port)

    def call(self, node: Node, function: FunctionRef, arguments: Sequence[Fact], *, always: bool) -> list[Fact] | None:
        self.arguments[node, function] = arguments
        call = self.inference.call(function, arguments, is_sure=always and self._learns_from(node))
        self._traces.setdefault(node, {})[function] = call and call.trace
        if call is None:
            return None
        # A body is also inferred for a loop's first turn, with facts that later turns do not share.
        self.conflicts += call.conflicts if always else [each._replace(is_sure=False) for each in call.conflicts]
        results = [self._sizes.resolve(fact) for fact in call.results] if self._sizes.solved else call.results
        # Sizes that arose in the body differ from call to call, even for equal arguments.
        inner = sorted(
            {s for fact in results for s in fact.symbols if s.serial >= call.first_serial}, key=lambda s: s.serial
        )
        renamed = {size: self._sizes.new(node, self._memory, (function, size)) for size in inner}
        self._sizes.copies.update({copy: size for size, copy in renamed.items()})
        return [fact.substitute(renamed) for fact in results] if renamed else results

    def note_equal(self, node: Node, a: Dim, b: Dim, what: str) -> None:
        if self._learns_from(node):
            self._sizes.equate(node, a, b, what)

    def new_size(self, node: Node, index: int, at_most: Dim | None) -> Dim:
        return self._sizes.new(node, self._memory, index, at_most)

    def table(self, node: Node) -> Table | None:
        resource = resource_of(node)
        return resource and self.inference.tables.get(resource)

    def stays_below(self, size: Expr, limit: int) -> bool:
        return self._sizes.magnitudes.stays_below(size, limit)

    def _learns_from(self, node: Node) -> bool:
        if not self._is_learning or not self.inference.for_rewriting:
            return self._is_learning and node in self._needed_nodes
        if node not in self._is_teacher:
            self._is_teacher[node] = self._fetches.runs_with(node, lambda: self._sources_of_sizes(node))
        return self._is_teacher[node]

    def _sources_of_sizes(self, node: Node) -> Iterator[Node | None]:
        """Where the unknowns arise that the node can teach something about."""
        for value in node.inputs:
            yield from map(self._sizes.origins.get, value.fact.symbols)
            if value.shape.rank is None:
                yield value.node

    @cached_property
    def _fetches(self) -> Fetches:
        return Fetches(self.graph, self.order)

    @cached_property
    def _needed_nodes(self) -> set[Node]:
        return needed_nodes(self.graph, self.order)

    def _settle_loop(self, nodes: list[Node]) -> None:
        """Start as if no back edge were ever taken, and relax each loop variable until it covers every turn."""
        self._memory = {}
        first_serial, known_conflicts = next_serial(), len(self.conflicts)
        for node in nodes:
            if node.op in NEXT_ITERATION_OPS:
                node.output.fact = DEAD
        for _ in range(MAX_LOOP_PASSES):
            self._visit_all(nodes)
            del self.conflicts[known_conflicts:]
            self.dead.difference_update(nodes)
            before = dict(self._loop_heads)
            for head, fact in before.items():
                later = reduce(Fact.relax, map(self.resolved, head.inputs))
                self._loop_heads[head] = _true_of_all_turns(fact.widen(later), first_serial)
            if self._loop_heads == before:
                return
        self._loop_heads = dict.fromkeys(self._loop_heads, UNKNOWN)

    def _visit_all(self, nodes: list[Node]) -> None:
        for node in nodes:
            if node.op == PARAMETER:
                continue
            facts = self._visit(node)
            for value, fact in zip(node.outputs, facts):
                value.fact = self._fed(value, fact) if value.is_opaque else self.name_unknowns(value, fact)

    def _visit(self, node: Node) -> Sequence[Fact]:
        if node in self._loop_heads:
            return self._visit_loop_head(node)
        if self._is_dead(node):
            self.dead.add(node)
            return [DEAD] * len(node.outputs)
        return self.outputs_of(node)

    def _visit_loop_head(self, head: Node) -> Sequence[Fact]:
        fact = self._loop_heads[head]
        for value in head.inputs:
            if value.node.op not in NEXT_ITERATION_OPS:
                fact = fact.relax(self.resolved(value))
        self._loop_heads[head] = fact
        if fact.is_dead:
            self.dead.add(head)
        return fact, DEAD if fact.is_dead else Fact(Shape.SCALAR)

    def _is_dead(self, node: Node) -> bool:
        if node.op in MERGE_OPS:
            return bool(node.inputs) and all(value.fact.is_dead for value in node.inputs)
        for value in node.inputs:
            if value.fact.is_dead:
                return True
        return bool(self.dead) and node.op != "ControlTrigger" and not self.dead.isdisjoint(node.controls)

    def _fed(self, value: Value, computed: Fact) -> Fact:
        """A fed value keeps only the constant sizes of what it replaces."""
        shape = self.inference.declared.get(value)
        if shape is None:
            dims = computed.shape.dims
            shape = Shape(dims and [dim if isinstance(dim, int) else None for dim in dims])
        fact = self.name_unknowns(value, Fact(shape))
        self.inference.note_input(value, fact.shape)
        return fact

    def _learn_ranks(self, node: Node, ranks: Sequence[int | None]) -> None:
        """An input of unknown rank has the rank that a node which is sure to run demands of it."""
        for value, rank in zip(node.inputs, ranks):
            if rank is not None and value.shape.rank is None and self._learns_from(node):
                value.fact = self.name_unknowns(value, value.fact._replace(shape=Shape.of_rank(rank)))
                if value.is_fed:
                    self.inference.note_input(value, value.shape)

    def _called_by_name(self, node: Node) -> list[Fact]:
        callee = self.inference.module.library.callee(node)
        results = callee and self.call(node, callee, [self.resolved(value) for value in node.inputs], always=True)
        return results if results and len(results) == len(node.outputs) else [UNKNOWN] * len(node.outputs)


def _has_back_edge(merge: Node) -> bool:
    return any(value.node.op in NEXT_ITERATION_OPS for value in merge.inputs)


def _true_of_all_turns(fact: Fact, first_serial: int) -> Fact:
    """A size that arises in a loop differs from turn to turn, so it cannot describe what all turns stored."""
    if fact.handle is None or fact.handle.stored is None or fact.handle.stored.dims is None:
        return fact
    dims = [
        None if isinstance(dim, Expr) and any(size.serial >= first_serial for size in dim.symbols) else dim
        for dim in fact.handle.stored
    ]
    return fact._replace(handle=fact.handle._replace(stored=Shape(dims)))
