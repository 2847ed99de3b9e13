"""SignatureDefs to and from the flat signatures of the IR."""

from __future__ import annotations

from collections.abc import Mapping

from tftrim.core import proto
from tftrim.core.dims import Shape
from tftrim.core.ops.attrs import encode_shape
from tftrim.ir import Module, Node, Signature, Value
from tftrim.ir.lookup import canonical_name, find_value

PREDICT = "tensorflow/serving/predict"


def read_signature(message: proto.SignatureDef, nodes: Mapping[str, Node]) -> Signature:
    """A sparse or ragged tensor counts as its parts. An output that names an op is run for its effect."""
    ops = {key: info.name for key, info in sorted(message.outputs.items()) if _names_op(info, nodes)}
    outputs = {key: info for key, info in message.outputs.items() if key not in ops}
    return Signature(_flattened(message.inputs), _flattened(outputs), tuple(ops.values()))


def _names_op(info: proto.TensorInfo, nodes: Mapping[str, Node]) -> bool:
    return info.name in nodes and (not info.dtype or nodes[info.name].operator.output_types == ())


def _flattened(infos: Mapping[str, proto.TensorInfo]) -> dict[str, str]:
    return {part: name for key in sorted(infos) for part, name in _parts(key, infos[key]).items()}


def _parts(key: str, info: proto.TensorInfo) -> dict[str, str]:
    if info.HasField("coo_sparse"):
        parts = ("indices", "values", "dense_shape")
        return {f"{key}.{part}": getattr(info.coo_sparse, f"{part}_tensor_name") for part in parts}
    if info.HasField("composite_tensor"):
        return _flattened({f"{key}.{index}": each for index, each in enumerate(info.composite_tensor.components)})
    return {key: info.name} if info.name else {}


def write_signatures(module: Module, meta_graph: proto.MetaGraphDef) -> None:
    """A signature that came with the model is written as it came, under any key, less the inputs that were set."""
    nodes = module.graph.by_name()
    for key, signature in module.served.items():
        message = meta_graph.signature_def[key]
        originals = module.meta_graph.signature_def if module.meta_graph else {}
        candidates = [originals[each] for each in sorted(originals, key=lambda each: (each != key, each))]
        if original := next((each for each in candidates if _is_narrowing(signature, each, nodes)), None):
            message.CopyFrom(original)
            _narrow_inputs(message, signature, module.input_shapes)
        else:
            _describe(message, signature, module, nodes)


def _is_narrowing(signature: Signature, original: proto.SignatureDef, nodes: Mapping[str, Node]) -> bool:
    before = read_signature(original, nodes)
    return signature._replace(inputs=before.inputs) == before and signature.inputs.items() <= before.inputs.items()


def _narrow_inputs(message: proto.SignatureDef, signature: Signature, shapes: Mapping[str, Shape]) -> None:
    for key, info in list(message.inputs.items()):
        if (parts := _parts(key, info)) and parts.keys().isdisjoint(signature.inputs):
            del message.inputs[key]
            if key in message.defaults:
                del message.defaults[key]
        elif (shape := shapes.get(canonical_name(info.name))) is not None:
            info.ClearField("tensor_shape")
            encode_shape(shape, info.tensor_shape)


def _describe(message: proto.SignatureDef, signature: Signature, module: Module, nodes: Mapping[str, Node]) -> None:
    message.method_name = PREDICT
    for key, name in signature.inputs.items():
        _describe_tensor(message.inputs[key], name, find_value(nodes, name))
    for key, name in signature.outputs.items():
        value = module.result(name)
        is_fed = value.is_fed and value.name == name
        _describe_tensor(message.outputs[key], _add_echo(module, value, nodes) if is_fed else name, value)
    for name in signature.targets:
        message.outputs[name].name = name
        encode_shape(Shape.UNKNOWN, message.outputs[name].tensor_shape)


def _describe_tensor(info: proto.TensorInfo, name: str, value: Value) -> None:
    info.name = name
    info.dtype = value.dtype.base.number if value.dtype else 0  # type: ignore[assignment]
    shape, declared = value.shape, value.node.attr("shape")
    if shape.rank is None and value.node.op.startswith("Placeholder") and isinstance(declared, Shape) and declared.rank:
        shape = declared
    encode_shape(shape, info.tensor_shape)


def _add_echo(module: Module, value: Value, nodes: Mapping[str, Node]) -> str:
    """The C++ loader refuses to fetch a tensor that is fed."""
    graph, name = module.graph, f"{value.node.name}/output_{value.port}"
    while name in nodes:
        name += "_"
    echo = graph.add(graph.make(name, "Identity", [value])).output
    graph.set_results([*graph.results, echo], [*graph.result_names, echo.name])
    return echo.name
