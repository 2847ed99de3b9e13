"""The object graph, from which `tf.saved_model.load` rebuilds a TensorFlow 2 model in Python."""

from __future__ import annotations

from tftrim.core.errors import InputError
from tftrim.formats.package import Package
from tftrim.formats.saved_model.layout import INIT_SIGNATURE
from tftrim.formats.saved_model.signatures import read_signature


def keep_objects(package: Package) -> None:
    """Let the graph and the checkpoint be written as they are, and export every function that an object can call."""
    if package.objects == "none":
        raise InputError("only a SavedModel of TensorFlow 2 has objects to keep; drop --keep-objects")
    if package.objects == "dropped":
        raise InputError("the model lost its objects when it was optimized; start from the original")
    if package.weights and not package.weights.is_own:
        raise InputError("--keep-objects keeps the model's own checkpoint; drop --checkpoint")
    for module in package.modules:
        assert module.meta_graph is not None
        nodes, messages = module.graph.by_name(), module.meta_graph.signature_def
        if module.served != {key: read_signature(messages[key], nodes) for key in messages if key != INIT_SIGNATURE}:
            raise InputError("--keep-objects keeps every signature as it is; drop --signature, --inputs and --outputs")
        exported = module.meta_graph.object_graph_def.concrete_functions
        module.exported_functions = [name for name in module.library.functions if name in exported]
    package.objects = "kept"
