"""The tensors that a model takes from its checkpoint, and what is wrong with them."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from tftrim.core.errors import InputError
from tftrim.core.ops import Attrs
from tftrim.core.tensors import DType
from tftrim.formats.checkpoint import Checkpoint
from tftrim.ir import Graph, Module, Node, Value, ancestors
from tftrim.ir.module import needed_resources


class Weights:
    """A fault counts only once its tensor is needed: checkpoints often lack the optimizer's variables.

    `advice` tells how to supply the checkpoint if there is none. The loaders of a SavedModel read all of it.
    """

    def __init__(self, checkpoint: Checkpoint | None, advice: str, *, is_read_whole: bool = False) -> None:
        self.checkpoint = checkpoint
        self.is_own = True
        """The checkpoint, if any, is the one in the SavedModel's folder."""
        self.faults: dict[Node, str] = {}
        self.origins: dict[Node, tuple[str, str]] = {}
        """The key and the slice from which each Const was loaded."""
        self._advice = advice
        self._is_read_whole = is_read_whole
        self._unverified: dict[Node, str] = {}

    def load(self, graph: Graph, key: str, shape_and_slice: str, dtype: DType) -> Value:
        """A Const, in no graph, that holds what RestoreV2 would give; or holds nothing, if that would fail."""
        node = Node(key, graph.ops.operator("Const", Attrs({"dtype": dtype})))
        self.origins[node] = key, shape_and_slice
        try:
            if self.checkpoint is None:
                raise InputError(f"the model needs the saved value of {key}, but {self._advice}")
            tensor = self.checkpoint.region(key, shape_and_slice)
            if tensor.dtype is not dtype:
                raise InputError(f"{key} is {tensor.dtype} in {self.checkpoint.prefix}, but {dtype} in the graph")
            node.tensor, self._unverified[node] = tensor, key
        except InputError as error:
            self.faults[node] = str(error)
        return node.output

    def reject(self, node: Node, reason: str) -> None:
        node.tensor, self.faults[node] = None, reason

    def verify(self, modules: Iterable[Module], *, everything: bool = False) -> None:
        """Check that every tensor which a signature may need is there and has the right checksum."""
        needed = _needed_steps(modules, everything)
        self.refuse_faults(needed)
        if self.checkpoint is not None:
            self.checkpoint.verify([self._unverified[node] for node in needed if node in self._unverified])
        self._unverified = {node: key for node, key in self._unverified.items() if node not in needed}

    def needed_faults(self, module: Module) -> list[str]:
        """All that a loader would refuse. A missing checkpoint is one fault."""
        needed = _needed_steps([module], self._is_read_whole and self.checkpoint is not None)
        faults = self._faults_of(needed)
        if self.checkpoint is None:
            return faults[:1]
        for key in dict.fromkeys(self._unverified[node] for node in needed if node in self._unverified):
            try:
                self.checkpoint.verify([key])
            except InputError as error:
                faults.append(str(error))
        return list(dict.fromkeys(faults))

    def refuse_faults(self, nodes: Iterable[Node]) -> None:
        if faults := self._faults_of(nodes):
            raise InputError(faults[0] + (f" (and {len(faults) - 1} more like it)" if faults[1:] else ""))

    def _faults_of(self, nodes: Iterable[Node]) -> list[str]:
        return list(dict.fromkeys(self.faults[node] for node in nodes if node in self.faults))


def _needed_steps(modules: Iterable[Module], everything: bool) -> Collection[Node]:
    return ancestors(
        module.restorers[resource]
        for module in modules
        if module.restorers
        for resource in (module.restorers if everything else needed_resources(module))
        if resource in module.restorers
    )
