"""Write a model that was lowered for TensorFlow.js as a graph model."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from google.protobuf import json_format
from google.protobuf.message import Message

from tftrim.core import proto
from tftrim.core.dims import Shape
from tftrim.core.ops import Attrs
from tftrim.core.ops.attrs import encode_shape
from tftrim.core.tensors import decode_tensor
from tftrim.formats.graph_writer import write_graph_def
from tftrim.formats.package import Package
from tftrim.formats.saved_model.loading import serving_copy
from tftrim.formats.tfjs.ports import spell_by_port
from tftrim.formats.tfjs.reader import TfjsPackage
from tftrim.formats.tfjs.weights import Weight, as_weight, write_weights
from tftrim.ir import Graph, Module, Node, Value
from tftrim.ir.lookup import find_value
from tftrim.ir.module import LOADING, Signature
from tftrim.ir.naming import settle_names
from tftrim.ir.node import PARAMETER
from tftrim.ir.traversal import ancestors

_OUTPUT_KEYS = "structuredOutputKeys"


def write_tfjs(package: Package, file: Path) -> None:
    """`file` is model.json, in an empty folder."""
    module = _own_copy(package)
    (signature,) = module.served.values()
    model = _describe(module, signature)
    if metadata := _metadata(package, signature):
        model["userDefinedMetadata"] = metadata
    weights = _take_weights(module)
    model |= _topologies(module)
    model["weightsManifest"] = write_weights(weights, file.parent)
    file.write_text(json.dumps(model, separators=(",", ":")))


def _own_copy(package: Package) -> Module:
    """With the names and attrs that TensorFlow.js needs."""
    module = serving_copy(package.modules[0])
    settle_names(module.graph)
    graphs = _graphs(module)
    module.library.functions = {name: module.library.functions[name] for name, _ in graphs if name is not None}
    module.library.gradients, module.library.registered_gradients = {}, {}
    taken = set(module.graph.by_name())
    for name, graph in graphs:
        _spell_out_attrs(graph)
        if name is not None:
            _isolate_body(graph, name.lstrip("_"), taken)
    return module


def _spell_out_attrs(graph: Graph) -> None:
    """TensorFlow.js has other defaults than TensorFlow, and no use for hints, devices or debug info."""
    for node in graph.nodes:
        if node.op != PARAMETER:
            settings = node.operator.settings
            graph.set_attrs(node, Attrs({name: settings[name] for name in settings if not name.startswith("_")}))
            node.device, node.extra = "", b""


def _graphs(module: Module) -> list[tuple[str | None, Graph]]:
    bodies = module.library.reachable(module.graph.nodes)
    return [(None, module.graph), *((reference.name, body) for reference, body in bodies.items())]


def _isolate_body(body: Graph, scope: str, taken: set[str]) -> None:
    """TensorFlow.js looks up every node's name among the weights of all graphs, and takes one result from a node."""
    results = [value if _is_own_node(value) else _alias(body, value, f"{scope}/result") for value in body.results]
    body.set_results(results, body.result_names)
    for node in body.nodes:
        if node not in body.parameters:
            stem = node.name if node.name.startswith(f"{scope}/") else f"{scope}/{node.name}"
            node.name = stem if stem not in taken else f"{stem}_{len(taken)}"
            while node.name in taken:
                node.name += "_"
            taken.add(node.name)


def _alias(graph: Graph, value: Value, name: str) -> Value:
    return graph.add(graph.make(name, "Identity", [value])).output


def _is_own_node(result: Value) -> bool:
    return result.node.op == "Identity" and result.has_one_use


def _describe(module: Module, signature: Signature) -> dict[str, Any]:
    """All of model.json but its graphs and weights. Each output gets a node of its own, which carries its key."""
    graph, nodes = module.graph, module.graph.by_name()
    inputs = {key: find_value(nodes, name) for key, name in signature.inputs.items()}
    claimed = {value.node for value in inputs.values()}
    outputs = {}
    for key, name in signature.outputs.items():
        value = module.result(name)
        if value.node in claimed or value.port:
            value = _alias(graph, value, f"{value.node.name}/output")
        claimed.add(value.node)
        outputs[key] = value
    settle_names(graph)
    described = {
        "inputs": {key: _tensor_info(value, value.node.attr("shape")) for key, value in inputs.items()},
        "outputs": {
            key: _tensor_info(value, module.result(signature.outputs[key]).shape) for key, value in outputs.items()
        },
    }
    return {"format": "graph-model", "convertedBy": "tftrim", "signature": described}


def _tensor_info(value: Value, shape: Any) -> dict[str, Any]:
    info = proto.TensorInfo(name=value.name)
    info.dtype = value.dtype.base.number if value.dtype else 0  # type: ignore[assignment]
    encode_shape(shape if isinstance(shape, Shape) else Shape.UNKNOWN, info.tensor_shape)
    return json_format.MessageToDict(info)


def _metadata(package: Package, signature: Signature) -> dict[str, Any]:
    metadata = dict(package.metadata) if isinstance(package, TfjsPackage) else {}
    if isinstance(package, TfjsPackage) and list(signature.outputs) != package.output_keys:
        metadata.pop(_OUTPUT_KEYS, None)  # they name the outputs by position
    return metadata


def _take_weights(module: Module) -> dict[str, Weight]:
    """Leave each Const only its dtype and shape."""
    weights = {}
    for node in (node for _, graph in _graphs(module) for node in graph.nodes):
        if node.tensor is not None:
            weights[node.name] = as_weight(node.tensor)
            outline = proto.TensorProto()
            outline.dtype = node.tensor.dtype.number  # type: ignore[assignment]
            encode_shape(Shape(node.tensor.shape), outline.tensor_shape)
            node.tensor = decode_tensor(outline)
    return weights


def _topologies(module: Module) -> dict[str, Any]:
    graph_def, graph = proto.GraphDef(), module.graph
    write_graph_def(module, graph_def)
    for function in graph_def.library.function:
        spell_by_port(function, module.library.functions[function.signature.name].body)
    nodes = graph.by_name()
    loading = ancestors(
        nodes[name] for key, each in module.signatures.items() if key == LOADING for name in each.targets
    )
    serving = ancestors(node for node in graph.nodes if node not in loading or graph.sink in _data_users(node))
    topologies = {"modelTopology": _topology(module, graph_def, serving)}
    if any(node.inputs for node in loading):
        topologies["modelInitializer"] = _topology(module, graph_def, loading)
    return topologies


def _data_users(node: Node) -> list[Node]:
    return [user for value in node.outputs for user in value.consumers]


def _topology(module: Module, graph_def: proto.GraphDef, nodes: Iterable[Node]) -> dict[str, Any]:
    names = {node.name for node in nodes}
    called = {reference.name for reference in module.library.reachable(nodes)}
    functions = [each for each in graph_def.library.function if each.signature.name in called]
    return {
        "node": [_as_json(node_def) for node_def in graph_def.node if node_def.name in names],
        "library": {"function": [_function_json(function) for function in functions]},
        "versions": _as_json(graph_def.versions),
    }


def _function_json(function: proto.FunctionDef) -> dict[str, Any]:
    """TensorFlow.js expects both lists of args, even if they are empty."""
    described = _as_json(proto.FunctionDef(signature=function.signature, ret=function.ret, node_def=function.node_def))
    described["signature"] = {"inputArg": [], "outputArg": []} | described["signature"]
    return described


def _as_json(message: Message) -> dict[str, Any]:
    """With sorted keys, since protobuf lists a map in another order on each run."""
    described: dict[str, Any] = json.loads(json_format.MessageToJson(message, indent=None, sort_keys=True))
    return described
