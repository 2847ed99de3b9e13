"""Read a TensorFlow.js graph model: model.json and its shards."""

from __future__ import annotations

import base64
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from google.protobuf import json_format

from tftrim.core import proto
from tftrim.core.errors import InputError
from tftrim.core.tensors import DType, dtypes
from tftrim.core.tensors.codec import ProtoTensor
from tftrim.formats.foreign import refuse_failed_download, refuse_foreign
from tftrim.formats.graph_reader import read_graph_def
from tftrim.formats.opening import open_file
from tftrim.formats.package import Package
from tftrim.formats.paths import confined
from tftrim.formats.saved_model.layout import DEFAULT_SIGNATURE, INIT_COLLECTIONS
from tftrim.formats.tfjs.fusion import expand_fused_ops
from tftrim.formats.tfjs.initializer import merge_initializer
from tftrim.formats.tfjs.ports import spell_by_arg
from tftrim.formats.tfjs.weights import Weight, as_constant, read_weights, shard_paths
from tftrim.ir import Graph, Module, Node
from tftrim.ir.lookup import canonical_name
from tftrim.ir.module import LOADING, Signature


class TfjsPackage(Package):
    def __init__(self, module: Module, path: Path, metadata: dict[str, Any]) -> None:
        super().__init__("TensorFlow.js", [module], path, 0)
        self.metadata = metadata
        """The `userDefinedMetadata` of model.json."""
        self.output_keys = [key for signature in module.served.values() for key in signature.outputs]


def read_tfjs(path: Path) -> Package:
    """`path` is model.json. Large weights stay in their shards."""
    model = _read_json(path)
    with _well_formed(path):
        _refuse_other_models(model, path)
        metadata = dict(model.get("userDefinedMetadata") or {})
        signature = metadata.pop("signature", None) or model.get("signature") or {}
        manifest = model.get("weightsManifest") or []
        shards = [confined(shard, path) for shard in shard_paths(manifest, path.parent)]
        weights = read_weights(manifest, path.parent)
        graph_def, init_op = _graph_def(model, signature)
        inputs, outputs = _tensor_names(signature, "inputs"), _tensor_names(signature, "outputs")
    module = read_graph_def(graph_def)
    for graph in (module.graph, *(function.body for function in module.library)):
        _attach_weights(graph, weights, path)
        expand_fused_ops(graph)
    served = {DEFAULT_SIGNATURE: Signature(inputs or _placeholders(module, outputs), outputs)} if outputs else {}
    module.bind(served | ({LOADING: Signature({}, {}, (init_op,))} if init_op else {}))
    if init_op:
        module.meta_graph = _meta_graph(init_op)
    package = TfjsPackage(module, path, metadata)
    package.files += shards
    package.size = sum(open_file(each).size for each in package.files)
    return package


def _read_json(path: Path) -> Any:
    file = open_file(path)
    refuse_failed_download(file)
    try:
        return json.loads(file.read(0, file.size), object_hook=_spell_bytes)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise InputError(f"{path}, {place}: {error.msg}; the JSON is cut off or damaged") from None
    except RecursionError:
        raise InputError(f"{path} nests its JSON too deeply to be a model") from None
    except (ValueError, TypeError):
        if file.read(0, 1) != b"{":
            refuse_foreign(file)
        raise InputError(f"{path} is not the JSON of a model; download or convert it again") from None


def _spell_bytes(item: dict[str, Any]) -> dict[str, Any]:
    """Early converters wrote a string attr as a list of its bytes, rather than in base64."""

    def encoded(value: Any) -> Any:
        is_bytes = isinstance(value, list) and value and isinstance(value[0], int)
        return base64.b64encode(bytes(value)).decode() if is_bytes else value

    is_attr = isinstance(item.get("s"), list) and item.keys() <= {"s", "i", "f", "b", "type", "shape", "tensor", "func"}
    if is_attr:
        item["s"] = encoded([encoded(each) for each in item["s"]])
    return item


@contextmanager
def _well_formed(path: Path) -> Iterator[None]:
    """Inside, JSON is used as if it had the right form, and whatever Python raises says that it has not."""
    try:
        yield
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError, json_format.ParseError) as error:
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else str(error)[:200]
        raise InputError(f"{path} is not a valid TensorFlow.js graph model: {cause}; convert it again") from None


def _refuse_other_models(model: Any, path: Path) -> None:
    topology = model.get("modelTopology", model)
    if model.get("format") == "layers-model" or "class_name" in topology or "model_config" in topology:
        kind = "a TensorFlow.js layers model" if "modelTopology" in model else "a Keras model's configuration"
        raise InputError(
            f"{path} is {kind}, which holds no graph; make a graph model of it with "
            "`tensorflowjs_converter --output_format=tfjs_graph_model`"
        )


def _graph_def(model: Any, signature: Any) -> tuple[proto.GraphDef, str | None]:
    """Both graphs as one, and the node that fills its tables."""
    graph_def = _parse_graph(model["modelTopology"])
    if not graph_def.node:
        raise ValueError("its modelTopology has no nodes")
    provided = (model.get("initializerSignature") or {}).get("outputs") or {}
    resources = {info["resourceId"]: info["name"] for info in provided.values() if "resourceId" in info}
    wanted = [info for info in (signature.get("inputs") or {}).values() if "resourceId" in info]
    captures = {info["name"]: resources[info["resourceId"]] for info in wanted}
    init_op = merge_initializer(graph_def, _parse_graph(model.get("modelInitializer") or {}), captures)
    for function in graph_def.library.function:
        spell_by_arg(function)
    return graph_def, init_op


def _meta_graph(init_op: str) -> proto.MetaGraphDef:
    """What a SavedModel made of this model must tell its loader."""
    meta_graph = proto.MetaGraphDef()
    meta_graph.meta_info_def.tags.append("serve")
    meta_graph.collection_def[INIT_COLLECTIONS[0]].node_list.value.append(init_op)
    return meta_graph


def _parse_graph(topology: Any) -> proto.GraphDef:
    try:
        return json_format.ParseDict(topology, proto.GraphDef(), ignore_unknown_fields=True)
    except SystemError:  # how protobuf reports half of a surrogate pair in a field's name
        raise ValueError("a name is not valid Unicode") from None


def _tensor_names(signature: Any, side: str) -> dict[str, str]:
    listed = (signature.get(side) or {}).items()
    return {key: canonical_name(info.get("name", key)) for key, info in listed if "resourceId" not in info}


def _placeholders(module: Module, outputs: Mapping[str, str]) -> Mapping[str, str]:
    return module.make_signature(None, outputs.values()).inputs


def _attach_weights(graph: Graph, weights: Mapping[str, Weight], path: Path) -> None:
    for node in graph.nodes:
        dtype = node.attr("dtype")
        if node.op != "Const" or not isinstance(dtype, DType) or _lists_values(node):
            continue
        with _well_formed(path):
            if node.name in weights:
                node.tensor = as_constant(weights[node.name], dtype)
            elif dtype is not dtypes.variant and (node.tensor is None or node.tensor.size):
                raise ValueError(f"its weightsManifest lacks {node.name}")


def _lists_values(node: Node) -> bool:
    fields = node.tensor.message.ListFields() if isinstance(node.tensor, ProtoTensor) else []
    return any(field.name.endswith(("_val", "_content")) for field, _ in fields)
