"""Find in the top-level graph the objects that a saved function captures."""

from __future__ import annotations

from functools import cached_property

from google.protobuf.message import DecodeError

from tftrim.core import proto
from tftrim.core.errors import InputError
from tftrim.core.tensors import dtypes
from tftrim.formats.saved_model.object_state import OBJECTS_KEY
from tftrim.formats.saved_model.object_tree import find_object, traces_of
from tftrim.formats.saved_model.weights import Weights
from tftrim.ir import Module, Node, Value
from tftrim.ir.lookup import split_name
from tftrim.ir.resources import Resource, is_plain_assignment, resource_of


class Captures:
    def __init__(self, module: Module, weights: Weights | None) -> None:
        assert module.meta_graph is not None
        self._module = module
        self._meta_graph = module.meta_graph
        self._checkpoint = weights.checkpoint if weights else None
        self._nodes = module.graph.by_name()

    def value_of(self, number: int, user: str) -> Value:
        """`user` names the function, for an error."""
        objects = self._meta_graph.object_graph_def.nodes
        kind = objects[number].WhichOneof("kind") if 0 <= number < len(objects) else None
        finders = {
            "variable": self._variable,
            "resource": self._table,
            "asset": self._asset,
            "constant": self._constant,
        }
        if kind not in finders or (node := finders[kind](number, objects[number])) is None:
            raise InputError(f"{user} uses a {kind or 'thing'} that the model's graph lacks; export it as a signature")
        return node.output

    def _constant(self, number: int, saved: proto.SavedObject) -> Node | None:
        return self._nodes.get(saved.constant.operation)

    def _variable(self, number: int, saved: proto.SavedObject) -> Node | None:
        """Names may repeat, but the checkpoint tells each object's key."""
        return self._handles.get(self._restored.get(self._keys.get(number, "")))

    def _table(self, number: int, saved: proto.SavedObject) -> Node | None:
        objects, library = self._meta_graph.object_graph_def, self._module.library
        maker = find_object(objects, ["_create_resource"], start=number)
        names = [name for name in (traces_of(objects.nodes[maker]) if maker else ()) if name in library.functions]
        made = [each for name in names for node in library.functions[name].body.nodes for each in self._made_by(node)]
        return self._handles.get(made[0]) if made else None

    def _asset(self, number: int, saved: proto.SavedObject) -> Node | None:
        """TensorFlow's init op keeps the path in a variable."""
        assets, graph = self._meta_graph.asset_file_def, self._module.graph
        if not 0 <= saved.asset.asset_file_def_index < len(assets):
            return None
        path = self._nodes.get(split_name(assets[saved.asset.asset_file_def_index].tensor_info.name)[0])
        store = next((user for user in (path.output.consumers if path else ()) if user.op == "AssignVariableOp"), None)
        if store is None:
            return path
        return graph.add(
            graph.make(f"{store.name}/path_{number}", "ReadVariableOp", store.inputs[:1], dtype=dtypes.string)
        )

    def _made_by(self, node: Node) -> list[Resource]:
        bodies = self._module.library.reachable([node]).values()
        return [found for each in (node, *(n for body in bodies for n in body.nodes)) if (found := resource_of(each))]

    @cached_property
    def _handles(self) -> dict[Resource | None, Node]:
        makers = (node for node in self._nodes.values() if [v.dtype for v in node.outputs] == [dtypes.resource])
        return {resource: node for node in makers for resource in self._made_by(node)}

    @cached_property
    def _restored(self) -> dict[str, Resource]:
        restorers = self._module.restorers.items()
        return {node.inputs[1].node.name: resource for resource, node in restorers if is_plain_assignment(node)}

    @cached_property
    def _keys(self) -> dict[int, str]:
        if self._checkpoint is None:
            raise InputError("the model's variables folder is missing; copy the whole folder")
        try:
            objects = proto.TrackableObjectGraph.FromString(self._checkpoint[OBJECTS_KEY].array().item())
        except (DecodeError, TypeError, ValueError):
            raise InputError("the checkpoint's list of objects is damaged; export the model again") from None
        return {
            number: each.attributes[0].checkpoint_key for number, each in enumerate(objects.nodes) if each.attributes
        }
