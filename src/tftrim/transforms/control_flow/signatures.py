"""Optimize and write once what several signatures do alike, as the two of every Keras 3 export do."""

from __future__ import annotations

from collections.abc import Hashable

from tftrim.formats.saved_model.endpoints import core_of, signature_call
from tftrim.formats.saved_model.layout import default_first
from tftrim.ir import Module, Signature, Value
from tftrim.ir.lookup import canonical_name
from tftrim.rewrite import Scope, Stage, graph_pass


@graph_pass(Stage.STRUCTURE)
def merge_equal_signatures(scope: Scope) -> None:
    """Signatures that pass equal inputs to the same function -> one network, which both use."""
    module = scope.job.module
    if scope.graph is not module.graph or len(module.served) < 2:
        return
    firsts: dict[Hashable, Signature] = {}
    for key in default_first(module.served):
        signature = module.signatures[key]
        meaning = _meaning(module, signature)
        first = signature if meaning is None else firsts.setdefault(meaning, signature)
        if first != signature and scope.record(module.result(next(iter(signature.outputs.values()))).node):
            module.signatures[key] = first
            _release(module, signature)


def _meaning(module: Module, signature: Signature) -> Hashable | None:
    """Equal for signatures that take the same requests and give the same answers."""
    call, function = signature_call(module, signature) or (None, None)
    if call is None or function is None or call.is_pinned:
        return None
    keys = {canonical_name(name): key for key, name in signature.inputs.items()}

    def describe(value: Value) -> Hashable:
        if value.name in keys and value.node.op == "Placeholder" and value.has_one_use:
            return keys[value.name], value.node.operator.meaning, module.input_shapes.get(value.name)
        tensor = value.node.tensor  # `--set` gives each signature a constant of its own
        is_small = tensor is not None and tensor.size < 2 and tensor.is_readable and not value.is_opaque
        return (tensor.dtype, tensor.shape, repr(tensor.array().tolist())) if tensor and is_small else value

    core = core_of(module.library, function, [describe(value) for value in call.inputs])
    outputs = frozenset((key, core.ports[module.result(name).port]) for key, name in signature.outputs.items())
    return core.function, core.arguments, frozenset(signature.inputs), outputs


def _release(module: Module, signature: Signature) -> None:
    """Let go of the ends that no signature has any longer."""
    graph = module.graph
    used = {name for each in module.signatures.values() for name in (*each.inputs.values(), *each.outputs.values())}
    inputs, outputs = ({canonical_name(name) for name in set(each.values()) - used} for each in signature[:2])
    for value in (value for node in graph.nodes for value in node.outputs if value.is_fed and value.name in inputs):
        value.is_fed = value.node.is_pinned = False
    module.input_shapes, module.assumed_shapes = (
        {name: shape for name, shape in each.items() if name not in inputs}
        for each in (module.input_shapes, module.assumed_shapes)
    )
    kept = [(value, name) for value, name in zip(graph.results, graph.result_names) if name not in outputs]
    graph.set_results([value for value, _ in kept], [name for _, name in kept])
