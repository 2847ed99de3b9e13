"""Run the checks that need no shape inference over a graph and the functions that it reaches."""

from collections.abc import Collection

from tftrim.core.errors import Problem
from tftrim.core.ops import FunctionRef
from tftrim.ir import Graph, Module, Node, ancestors
from tftrim.ir.lookup import canonical_name
from tftrim.ir.node import PLACEHOLDER_OPS
from tftrim.validate import calls, wiring
from tftrim.validate.findings import Findings
from tftrim.validate.operators import OperatorCheck


def structural_problems(module: Module, *, needed_only: bool) -> list[Problem]:
    """With `needed_only`, just those of the nodes that the bound results need, and of the functions that these run."""
    return Structure(module, needed_only=needed_only).problems()


class Structure:
    """The findings for each graph of a module, the top level first."""

    def __init__(self, module: Module, *, needed_only: bool) -> None:
        self._library = library = module.library
        self._operators = OperatorCheck(module)
        graph, needed = module.graph, needed_nodes(module)
        self.top = Findings(graph, None, needed if needed_only else graph.nodes, needed)
        self.graphs = {graph: self.top}
        self._check(self.top)
        self._check_bodies(library.reachable(self.top.nodes))
        self._uncalled: set[Graph] = set()
        if not needed_only:
            called = set(self.graphs)
            # The body of a function with attrs of its own means nothing until a call binds them.
            self._check_bodies({FunctionRef(each.name): each.body for each in library if not each.is_polymorphic})
            self._uncalled = self.graphs.keys() - called
            wiring.check_colocation(self.top)
            wiring.check_ports_of_broken_nodes(self.top)
        calls.check_recursion({body: found for body, found in self.graphs.items() if body is not graph}, library)

    def problems(self) -> list[Problem]:
        problems = self.top.problems()
        in_bodies = [
            _as_harmless(problem) if graph in self._uncalled else problem
            for graph, found in self.graphs.items()
            if graph.is_body
            for problem in found.problems()
        ]
        return problems + list(dict.fromkeys(in_bodies))  # a function may be checked once for each binding

    def _check_bodies(self, bodies: dict[FunctionRef, Graph]) -> None:
        for reference, body in bodies.items():
            if body not in self.graphs:
                found = self.graphs[body] = Findings(body, reference.name, body.nodes, body.nodes)
                self._check(found)
                calls.check_results(found, self._library, reference)

    def _check(self, found: Findings) -> None:
        """Each check trusts only the nodes that those before it left unblamed."""
        self._operators.run(found)
        wiring.DefectCheck(found).run()
        calls.check_calls(found, self._library)
        wiring.check_dtypes(found)
        wiring.check_cycles(found)
        wiring.check_frames(found)


def needed_nodes(module: Module) -> Collection[Node]:
    """What the bound results need, up to the values that every signature feeds. All nodes if nothing is bound."""
    graph = module.graph
    if not module.signatures:
        return graph.nodes
    fed = set.intersection(*[set(map(canonical_name, each.inputs.values())) for each in module.signatures.values()])

    def sources(node: Node) -> list[Node]:
        computed = [v.node for v in node.inputs if not (v.is_fed and v.name in fed) or v.node.op in PLACEHOLDER_OPS]
        return computed + list(node.controls) if node.controls else computed

    reached = ancestors(sources(graph.sink), sources)
    return {node: None for node in graph.nodes if node in reached}


def _as_harmless(problem: Problem) -> Problem:
    if problem.severity == "warning":
        return problem
    return problem._replace(severity="warning", message=f"{problem.message} (nothing calls this function)")
