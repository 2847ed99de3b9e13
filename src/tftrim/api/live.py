"""Graphs and functions that live in the caller's TensorFlow."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from typing import Any, Protocol

from tftrim import formats
from tftrim.core.dims import Shape
from tftrim.core.errors import InputError
from tftrim.core.tensors import Tensor, as_tensor, dtypes
from tftrim.formats import Package
from tftrim.formats.saved_model.layout import DEFAULT_SIGNATURE
from tftrim.ir import Module, Node, Signature, ancestors
from tftrim.ir.resources import resource_of

_USE_SAVED_MODEL = "export it with tf.saved_model.save, and give tftrim that folder"


class LiveGraph(Protocol):
    def as_graph_def(self) -> Any: ...


class LiveFunction(Protocol):
    @property
    def graph(self) -> LiveGraph: ...


class LiveKeras(Protocol):
    @property
    def layers(self) -> Any: ...


def read_live(source: Any) -> Package | None:
    """None unless `source` is a graph, function or Keras model, which it cannot be before TensorFlow is imported."""
    tf = sys.modules.get("tensorflow")
    if tf is None or isinstance(source, str | bytes | os.PathLike):
        return None
    if isinstance(source, tf.types.experimental.ConcreteFunction):
        return _read_function(tf, source.graph, source.captured_inputs)
    if isinstance(source, tf.__internal__.FuncGraph):
        return _read_function(tf, source, [*source.external_captures, *source.deferred_external_captures])
    if isinstance(source, tf.Graph):
        return _read_graph(source)
    if any(isinstance(source, keras.Model) for name in ("keras", "tf_keras") if (keras := sys.modules.get(name))):
        from tftrim.api.keras import read_keras_model

        return read_keras_model(source)
    if hasattr(source, "get_concrete_function"):
        raise InputError("a tf.function has a graph for each kind of input; pass one from its get_concrete_function()")
    return None


def tensorflow_graph_def(serialized: bytes) -> Any:
    try:
        import tensorflow as tf
    except ImportError as error:
        raise InputError(f"to_graph_def needs TensorFlow ({error}); install it, or use to_bytes") from error
    return tf.compat.v1.GraphDef.FromString(serialized)


def _read_graph(graph: LiveGraph) -> Package:
    return formats.read(graph.as_graph_def().SerializeToString())


def _read_function(tf: Any, graph: Any, captures: list[Any]) -> Package:
    """The last inputs of a function's graph stand for what it captured."""
    package = _read_graph(graph)
    (module,) = package.modules
    nodes, count = module.graph.by_name(), len(graph.inputs) - len(captures)
    arguments = graph.inputs[:count]
    if handle := next((each.op.name for each in arguments if each.dtype == tf.resource), None):
        raise InputError(f"the argument {handle} is a variable or a table; let the function capture it instead")
    variables, names = {}, {}
    for placeholder, capture in zip(graph.inputs[count:], captures):
        node, tensor = nodes[placeholder.op.name], _captured_value(tf, graph, capture)
        package.size += tensor.nbytes
        if placeholder.dtype == tf.resource:
            variables[node], names[node] = tensor, _variable_of(graph, capture).name
        else:
            module.graph.recast(node, "Const", dtype=tensor.dtype)
            node.tensor = tensor
    if written := _freeze(module, variables):
        name = names[written[0]]
        raise InputError(f"the function may write the variable {name}, so it cannot be frozen; {_USE_SAVED_MODEL}")
    signature = _signature(tf, graph, arguments, module)
    module.bind({DEFAULT_SIGNATURE: signature})
    if variables and module.library.functions:
        # Freezing changes the types that functions take, and a function is checked against its signature as read.
        package.modules = formats.read(formats.graph_def_bytes(package)).modules
        package.modules[0].bind({DEFAULT_SIGNATURE: signature})
    return package


def _variable_of(graph: Any, handle: Any) -> Any:
    return next((variable for variable in graph.variables if variable.handle is handle), None)


def _captured_value(tf: Any, graph: Any, capture: Any) -> Tensor:
    if not isinstance(capture, tf.__internal__.EagerTensor):
        raise InputError(f"the function captures a tensor that has no value yet; {_USE_SAVED_MODEL}")
    holder = _variable_of(graph, capture) if capture.dtype == tf.resource else capture
    dtype = None if holder is None else dtypes.from_name(holder.dtype.name)
    if dtype is None or not dtype.has_values:
        raise InputError(f"the function captures a table or other state that cannot be a constant; {_USE_SAVED_MODEL}")
    return as_tensor(holder.numpy(), dtype)


def _freeze(module: Module, variables: Mapping[Node, Tensor]) -> list[Node]:
    """Make them variables that a checkpoint restores, and freeze those as usual. Gives the ones that cannot be."""
    from tftrim.ir.resources import assignment
    from tftrim.rewrite import Job, Journal, Scope, Settings
    from tftrim.transforms.state.freeze import freeze_variables

    graph = module.graph
    for node, tensor in variables.items():
        shared_name = f"captured/{node.name}"
        graph.recast(node, "VarHandleOp", shared_name=shared_name, dtype=tensor.dtype, shape=Shape(tensor.shape))
        resource = resource_of(node)
        assert resource is not None
        module.restorers[resource] = assignment(graph, node, graph.make_const(node.name, tensor).output)
    module.bind({"": Signature({}, {}, tuple(node.name for node in variables))})
    freeze_variables(Scope(Job(module, Settings(), Journal()), graph))
    return [node for node in variables if node.op != "Const"]


def _signature(tf: Any, graph: Any, arguments: list[Any], module: Module) -> Signature:
    """A function runs its effects whether or not a result waits for them. A dict of results keeps its keys."""
    signature = module.make_signature([each.name for each in arguments], [each.name for each in graph.outputs])
    results, nodes = graph.structured_outputs, module.graph.by_name()
    dense = tf.Tensor, tf.TensorSpec  # a loaded function describes its results by specs
    if isinstance(results, dict) and all(isinstance(k, str) and isinstance(v, dense) for k, v in results.items()):
        signature = signature._replace(outputs={key: each.name for key, each in zip(sorted(results), graph.outputs)})
    awaited = {node.name for node in ancestors(nodes[each.op.name] for each in graph.outputs)}
    effects = sorted({each.name for each in graph.control_outputs} & nodes.keys() - awaited)
    return signature._replace(targets=tuple(effects))
