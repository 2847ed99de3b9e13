"""The graph that an old tool works on, from reading it to writing it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from tftrim import formats
from tftrim.api.stages import refuse_errors
from tftrim.core.errors import ModelError
from tftrim.formats import Package
from tftrim.formats.paths import local_path, refuse_overlap
from tftrim.formats.saved_model.layout import ASSET_FOLDERS, DEFAULT_SIGNATURE, MODEL_FILES, VARIABLES
from tftrim.ir import Graph, Module, Node, Signature
from tftrim.ir.lookup import split_name
from tftrim.ir.module import LOADING
from tftrim.ir.naming import settle_names
from tftrim.report.summary import count_needed_ops
from tftrim.rewrite import Job, Journal, Math, Patch, Pipeline, Scope, Settings, Stage, Step
from tftrim.rewrite.prune import prune_nodes
from tftrim.transforms.pipeline import all_steps
from tftrim.transforms.rounds import optimize_graph
from tftrim.validate import structural_problems

SHAPE_HINT = "_output_shapes"


class Outcome(NamedTuple):
    """What a tool wrote. Ops are counted as `tftrim optimize` counts them."""

    output: str
    size: int
    ops_before: int
    ops_after: int
    notes: list[str]


def private_rule(function: Callable[[Node, Patch], Patch | None], *ops: str) -> Step:
    """A rule for `Draft.rewrite` that stays out of the catalog, since `tftrim optimize` has no use for it."""
    return Step(function.__name__, "", function, Math.SAFE, Stage.RULE, is_rule=True, ops=ops)


def _job(module: Module, steps: Sequence[str | Step]) -> Job:
    """Runs only the given steps, which are names from the pipeline or private rules."""
    named = all_steps().select(only=[step for step in steps if isinstance(step, str)])
    return Job(module, Settings(Pipeline([*named, *(step for step in steps if isinstance(step, Step))])), Journal())


def read_graph(source: str, destination: str | None = None) -> Package:
    """A GraphDef, which `destination` may replace, or the graph inside a model of another format."""
    package = formats.read(source)
    if package.is_graph_def:
        return package
    if destination is not None:
        refuse_overwriting(package, destination)
    module = next((each for each in package.modules if "serve" in each.tags), package.modules[0])
    if module.restorers or LOADING in module.signatures:
        package.notes.append(f"the variables and tables of {source} are not filled; `tftrim optimize` keeps them")
    module.bind({})
    module.restorers, module.meta_graph = {}, None
    package.modules, package.weights = [module], None
    return package


def refuse_overwriting(package: Package, destination: str) -> None:
    """A frozen graph is often put into the SavedModel's folder, where it harms nothing."""
    folders = [path for path in package.files if path.is_dir()]
    parts = [folder / name for folder in folders for name in (*MODEL_FILES, VARIABLES, *ASSET_FOLDERS)]
    refuse_overlap([*(path for path in package.files if path not in folders), *parts], local_path(destination))


class Draft:
    """Without `inputs` the placeholders are fed, and without `outputs` the nodes that nothing consumes are fetched."""

    def __init__(self, package: Package, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        package.drop_objects()
        self.package = package
        self.notes = package.notes
        self.module.bind({DEFAULT_SIGNATURE: self.module.make_signature(inputs or None, outputs or None)})
        self.has_given_inputs = bool(inputs)
        self._ops_before = count_needed_ops(package.modules).total()

    @property
    def module(self) -> Module:
        return self.package.modules[0]

    @module.setter
    def module(self, module: Module) -> None:
        self.package.modules = [module]

    @property
    def graph(self) -> Graph:
        return self.module.graph

    @property
    def ends(self) -> Signature:
        return self.module.signatures[DEFAULT_SIGNATURE]

    @property
    def end_names(self) -> set[str]:
        """The names of the nodes that callers feed, fetch or run."""
        inputs, outputs, targets = self.ends
        return {split_name(name)[0] for name in (*inputs.values(), *outputs.values(), *targets)}

    def bind(self) -> None:
        """After a transform, which may have sealed nodes, or removed a placeholder that nothing needs."""
        inputs, outputs, targets = self.ends
        fetched = [*outputs.values(), *(f"^{name}" for name in targets)]
        signature = self.module.make_signature(inputs.values() if self.has_given_inputs else None, fetched)
        self.module.bind({DEFAULT_SIGNATURE: signature})

    def prune(self) -> None:
        prune_nodes(Scope(_job(self.module, ()), self.graph))

    def validate(self) -> None:
        """Refuse errors in what the outputs need."""
        refuse_errors(structural_problems(self.module, needed_only=True), [])

    def refuse_broken_wiring(self) -> None:
        """The IR cannot write such a fault back as it was."""
        for node, code, reference in self.graph.defects:
            if node is not None and node in self.graph:
                raise ModelError(f"node {node.name} has a fault ({code}: {reference}); see `tftrim check`")

    def rewrite(self, *steps: str | Step) -> None:
        """Run these steps on the top-level graph. Nodes that the outputs do not need stay, as do shape hints."""
        graph = self.graph
        hints = {node: node.attrs[SHAPE_HINT] for node in graph.nodes if SHAPE_HINT in node.attrs}
        self.module.exported_functions = list(self.module.library.functions)  # so their bodies are left alone
        with self._keeping([node for node in graph.nodes if not node.successors]):
            self.validate()
            optimize_graph(_job(self.module, steps), graph)
        settle_names(graph)
        for node, hint in hints.items():
            if node in graph:
                graph.set_attrs(node, node.attrs.updated(**{SHAPE_HINT: hint}))

    @contextmanager
    def _keeping(self, nodes: Collection[Node]) -> Iterator[None]:
        graph, targets = self.graph, self.graph.sink.controls
        loose = [node for node in nodes if not node.is_pinned]
        graph.add_controls(graph.sink, nodes)
        for node in loose:
            node.is_pinned = True
        yield
        for node in loose:
            node.is_pinned = False
        graph.set_controls(graph.sink, targets)

    def drop_shape_hints(self) -> None:
        for node in self.graph.nodes:
            if SHAPE_HINT in node.attrs:
                self.graph.set_attrs(node, node.attrs.without(SHAPE_HINT))

    def write(self, path: str, *, as_text: bool = False) -> Outcome:
        """The format does not depend on the name, and the file may be the one that was read."""
        self.refuse_broken_wiring()
        size = formats.write_file(
            self.package, local_path(path), formats.TEXT_GRAPH_DEF if as_text else formats.GRAPH_DEF
        )
        return Outcome(path, size, self._ops_before, count_needed_ops([self.module]).total(), self.notes)
