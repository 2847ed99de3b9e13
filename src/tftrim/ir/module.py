"""One graph with its functions and the ways to call it: a GraphDef, or one MetaGraph of a SavedModel."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from tftrim.core import proto
from tftrim.core.dims import Shape
from tftrim.ir.function import Library
from tftrim.ir.graph import Graph
from tftrim.ir.lookup import canonical_name, default_key, find_node, find_value
from tftrim.ir.node import INPUT_OPS, Node, Value
from tftrim.ir.outputs import likely_outputs
from tftrim.ir.resources import Resource, resource_of
from tftrim.ir.traversal import ancestors

LOADING = "<loading>"
"""The key of the signature that a loader runs once: it feeds the paths of files, and fills tables."""


class Signature(NamedTuple):
    """One way to run the graph. `inputs` and `outputs` map keys to tensor names such as `x:0`."""

    inputs: Mapping[str, str]
    outputs: Mapping[str, str]
    targets: tuple[str, ...] = ()
    """Nodes that are run for their effect."""


class Endpoint(NamedTuple):
    """A trace of a `tf.function` that Python callers reach as an attribute, and that does what a signature does."""

    path: tuple[str, ...]
    trace: str
    """Its name among the MetaGraph's objects, which know the structure of the arguments and results."""
    inputs: tuple[str, ...]
    """The signature's tensor for each of the flattened arguments."""
    outputs: tuple[str, ...]


class Module:
    def __init__(self, graph: Graph, library: Library, header: proto.GraphDef) -> None:
        self.graph = graph
        self.library = library
        self.header = header
        """The GraphDef without its nodes and functions: versions, and fields from newer releases."""
        self.signatures: dict[str, Signature] = {}
        self.tags: tuple[str, ...] = ()
        """Those of its MetaGraph."""
        self.meta_graph: proto.MetaGraphDef | None = None
        """The MetaGraph that the module came from, without its nodes and functions."""
        self.restorers: dict[Resource, Node] = {}
        """The last step by which loading fills each resource. These nodes are in no graph, and take Consts that
        hold the checkpoint's tensors; control edges lead to the earlier steps."""
        self.input_shapes: dict[str, Shape] = {}
        """The shapes to which the user narrowed inputs, by tensor name."""
        self.assumed_shapes: dict[str, Shape] = {}
        """The shapes that rewriting takes inputs to have, by tensor name. They may leave declared sizes open."""
        self.endpoints: tuple[Endpoint, ...] = ()
        self.renamed_keys: Mapping[str, str] = {}
        """The keys and signatures that the user renamed, from old to new."""
        self.is_opened = False
        """Calls were inlined to reach tensors that the user named, so its file lacks them."""
        self.exported_functions: list[str] = []
        """The functions that something outside the graph can call, which must work for any arguments."""
        self.given_rewrites: frozenset[tuple[object, Node]] = frozenset()
        """What TensorFlow's own optimizer does to the model as it was given; see `targets.hazards`."""

    @property
    def served(self) -> dict[str, Signature]:
        """The signatures that a user calls, without those that a loader runs."""
        return {key: signature for key, signature in self.signatures.items() if key != LOADING}

    @property
    def producer(self) -> int:
        return self.header.versions.producer

    def copy(self) -> Module:
        """A module that can be rewritten without changing this one. Tensors are shared."""
        twin = copy.copy(self)
        twin.graph, twin.library = self.graph.copy(), self.library.copy()
        twin.signatures, twin.restorers = dict(self.signatures), dict(self.restorers)
        for copied, node in zip(twin.graph.nodes, self.graph.nodes):
            for value, original in zip(copied.outputs, node.outputs):
                value.fact = original.fact
        return twin

    def bind(self, signatures: Mapping[str, Signature]) -> None:
        """Mark the signatures' inputs as fed, and make their outputs the graph's results."""
        graph, nodes = self.graph, self.graph.by_name()
        for node in graph.nodes:
            for value in node.outputs:
                if value.is_opaque:
                    value.is_fed = value.is_sealed = node.is_pinned = False
        for node in graph.sink.controls:
            node.is_pinned = False
        for name in (name for signature in signatures.values() for name in signature.inputs.values()):
            value = find_value(nodes, name)
            value.is_fed = value.node.is_pinned = True
        fetched = [find_value(nodes, name) for signature in signatures.values() for name in signature.outputs.values()]
        results = list(dict.fromkeys(fetched))
        graph.set_results(results, [value.name for value in results])
        graph.set_controls(graph.sink, [find_node(nodes, n) for s in signatures.values() for n in s.targets])
        for node in graph.sink.controls:
            node.is_pinned = True
        self.signatures = dict(signatures)

    def follow_tensors(self, new_name: Callable[[str], str]) -> None:
        """After ends got new names, in all that describes them beside the signatures."""
        self.input_shapes = {new_name(name): shape for name, shape in self.input_shapes.items()}
        self.assumed_shapes = {new_name(name): shape for name, shape in self.assumed_shapes.items()}
        self.endpoints = tuple(
            each._replace(inputs=tuple(map(new_name, each.inputs)), outputs=tuple(map(new_name, each.outputs)))
            for each in self.endpoints
        )

    def result(self, name: str) -> Value:
        """The value that now answers for a fetched tensor name, whatever rewrites did to its producer."""
        return self.graph.results[self.graph.result_names.index(canonical_name(name))]

    def make_signature(self, inputs: Iterable[str] | None = None, outputs: Iterable[str] | None = None) -> Signature:
        """A signature from tensor names; without them, the placeholders and the nodes that nothing consumes."""
        nodes = self.graph.by_name()
        fed = [] if inputs is None else [find_value(nodes, name) for name in inputs]
        fetched: list[Value] = []
        targets: list[Node] = []
        for name in likely_outputs(self.graph, has_weights=bool(self.restorers)) if outputs is None else outputs:
            node = nodes.get(name.removeprefix("^"))
            if node is not None and (name.startswith("^") or node.operator.output_types == ()):
                targets.append(node)
            else:
                fetched.append(find_value(nodes, name))
        if inputs is None:
            needed = ancestors([*targets, *(value.node for value in fetched)])
            fed = [node.output for node in self.graph.nodes if node.op in INPUT_OPS and node in needed]
        return Signature(
            {default_key(value): value.name for value in fed},
            {default_key(value): value.name for value in fetched},
            tuple(node.name for node in targets),
        )


def needed_resources(module: Module) -> dict[Resource, list[tuple[Graph, Node]]]:
    """The state that the signatures can touch, each with the nodes that stand for it."""
    graph = module.graph
    needed = ancestors([graph.sink])
    places = [(graph, node) for node in graph.nodes if node in needed]
    places += [(body, node) for body in module.library.reachable(needed).values() for node in body.nodes]
    found: dict[Resource, list[tuple[Graph, Node]]] = {}
    for place in places:
        if resource := resource_of(place[1]):
            found.setdefault(resource, []).append(place)
    return found
