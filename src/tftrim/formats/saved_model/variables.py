"""The tensors of the written checkpoint, and the ops that restore them."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from tftrim.core import proto
from tftrim.core.dims import Shape
from tftrim.core.errors import InputError
from tftrim.core.tensors import Tensor, as_tensor, dtypes
from tftrim.formats.saved_model.layout import VARIABLE_COLLECTION
from tftrim.ir import Module, Node, Value, ancestors
from tftrim.ir.graph import clone
from tftrim.ir.module import needed_resources
from tftrim.ir.resources import describe_resource, resource_of
from tftrim.targets.releases import Release


class Bundle:
    """The tensors of the checkpoint that all MetaGraphs share. Equal ones are stored once."""

    def __init__(self) -> None:
        self.tensors: dict[str, Tensor] = {}
        self._keys: dict[Hashable, str] = {}

    def add(self, name: str, tensor: Tensor) -> str:
        """The tensor's key."""
        likeness = tensor.fingerprint if tensor.is_readable else tensor
        key = self._keys.get(likeness)
        if key is None or not self.tensors[key].same_as(tensor):
            key = self._keys[likeness] = self.add_anew(name, tensor)
        return key

    def add_anew(self, name: str, tensor: Tensor) -> str:
        """Python's loader of objects takes only keys of this form."""
        stem, count = name.partition("/.ATTRIBUTES/")[0] or "variable", len(self.tensors)
        key = f"{stem}/.ATTRIBUTES/VARIABLE_VALUE"
        while key in self.tensors:
            key, count = f"{stem}_{count}/.ATTRIBUTES/VARIABLE_VALUE", count + 1
        self.tensors[key] = tensor
        return key


class RestoreOp:
    """Adds to a module's graph what loading must run so that the state which its signatures use is there."""

    def __init__(self, module: Module, bundle: Bundle, release: Release | None) -> None:
        self._graph = module.graph
        self._release = release
        self._bundle = bundle
        needed = needed_resources(module)
        restorers = {resource: module.restorers[resource] for resource in needed if resource in module.restorers}
        for resource, restorer in restorers.items():
            _refuse_untraced(module, needed[resource][0][1], restorer)
        # A node in a function, branch or loop is out of the restore op's reach, but another of its name will do.
        self._handles = {
            resource: node
            for resource, places in needed.items()
            for graph, node in reversed(places)
            if graph is self._graph and not node.controls
        }
        self._prefix = self._add("save/filename", "Placeholder", dtype=dtypes.string, shape=Shape.SCALAR)
        copies = self._replay(list(restorers.values()))
        self._root = self._add("save/restore_all", "NoOp")
        self._graph.add_controls(self._root, [copies[restorer] for restorer in restorers.values()])
        # `tf.saved_model.load` fails on a listed variable for which two nodes stand.
        self._listed = [
            (handle, copies[restorer], self._snapshot(handle))
            for resource, restorer in restorers.items()
            if (handle := self._handles.get(resource)) and handle.op == "VarHandleOp" and len(needed[resource]) == 1
        ]

    def describe(self, meta_graph: proto.MetaGraphDef) -> None:
        """Call this once the nodes have their final names."""
        saver = meta_graph.saver_def
        saver.filename_tensor_name = saver.save_tensor_name = self._prefix.output.name
        saver.restore_op_name, saver.version = self._root.name, saver.V2
        for handle, restorer, snapshot in self._listed:
            variable = proto.VariableDef(
                variable_name=handle.output.name,
                initializer_name=restorer.name,
                snapshot_name=snapshot.output.name,
                is_resource=True,
            )
            meta_graph.collection_def[VARIABLE_COLLECTION].bytes_list.value.append(variable.SerializeToString())

    def _replay(self, restorers: list[Node]) -> dict[Node, Node]:
        """Copy the restorers into the graph, to run on its own handles and on tensors from the new checkpoint."""
        live = {node: self._handles.get(resource) for node in ancestors(restorers) if (resource := resource_of(node))}
        steps = ancestors(restorers, lambda node: () if live.get(node) else node.predecessors)
        values = self._read_tensors([node for node in steps if node.tensor is not None])
        copies = {node: live.get(node) or clone(node, f"save/{node.name}") for node in steps if node.tensor is None}
        for node, copied in copies.items():
            values.update(zip(node.outputs, copied.outputs))
        for node, copied in copies.items():
            if copied not in self._graph:
                copied.inputs = [values[value] for value in node.inputs]
                copied.controls, copied.device = tuple([copies[control] for control in node.controls]), ""
                operator = self._release.fitted(node.operator) if self._release else node.operator
                attrs = operator.attrs.without("_class", "_output_shapes")
                if resource := resource_of(node):
                    attrs = attrs.updated(shared_name=resource.name)
                self._graph.set_attrs(self._graph.add(copied), attrs)
        return copies

    def _read_tensors(self, constants: list[Node]) -> dict[Value, Value]:
        tensors = {node: node.tensor for node in constants if node.tensor is not None}
        if not tensors:
            return {}
        keys = [self._bundle.add(node.name, tensor) for node, tensor in tensors.items()]
        lists = [
            self._graph.add(self._graph.make_const(f"save/{name}", as_tensor(strings, dtypes.string))).output
            for name, strings in (("tensor_names", keys), ("shape_and_slices", [""] * len(keys)))
        ]
        types = tuple([tensor.dtype for tensor in tensors.values()])
        read = self._add("save/RestoreV2", "RestoreV2", [self._prefix.output, *lists], dtypes=types)
        return {node.output: value for node, value in zip(tensors, read.outputs)}

    def _snapshot(self, handle: Node) -> Node:
        return self._add(f"{handle.name}/snapshot", "ReadVariableOp", [handle.output], dtype=handle.attr("dtype"))

    def _add(self, name: str, op: str, inputs: Sequence[Value] = (), **attrs: object) -> Node:
        return self._graph.add(self._graph.make(name, op, inputs, **attrs))


def _refuse_untraced(module: Module, handle: Node, restorer: Node) -> None:
    for node in ancestors([restorer]):
        if module.library.references(node) or any(value.node.op == "Placeholder" for value in node.inputs):
            raise InputError(
                f"{describe_resource(handle)} is restored in a way of its own ({node.op} node {node.name}), "
                "which tftrim cannot rewrite; pass --keep-objects to keep the checkpoint as it is"
            )
