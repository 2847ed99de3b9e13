"""The peer: TensorFlow's own freezing and Grappler, run offline.

python grappler.py CASE SETTING OUT does the whole job, and makes the folder OUT a case of the result.
"""

import sys
from pathlib import Path
from typing import NamedTuple

import tensorflow as tf
from cases import Case, read_graph, v1
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2
from tensorflow.python.grappler import item, tf_optimizer


class Setting(NamedTuple):
    lowers_control_flow: bool
    remaps: bool
    is_aggressive: bool
    """Only then does Grappler trust the shapes of the inputs."""


SETTINGS = {
    "remapped": Setting(False, True, True),
    "aggressive": Setting(False, False, True),
    "lowered": Setting(True, False, True),
    "plain": Setting(False, False, False),
}


def freeze(case: Case, setting: Setting):
    """The GraphDef, its input tensors and its output tensors."""
    loaded = tf.saved_model.load(str(case.model))
    signature = loaded.signatures[case.signature]
    function = convert_variables_to_constants_v2(signature, setting.lowers_control_flow)
    inputs = dict(zip(sorted(signature.structured_input_signature[1]), function.inputs))
    outputs = dict(zip(sorted(signature.structured_outputs), function.outputs))
    graph = function.graph.as_graph_def()
    return graph, [inputs[key].name for key in case.inputs], [outputs[key].name for key in case.outputs]


def frozen(case: Case, path: Path) -> Case:
    graph, inputs, outputs = freeze(case, SETTINGS["lowered"])
    path.write_bytes(graph.SerializeToString())
    return Case(path, inputs, outputs, case.feeds)


def meta_graph(graph, kept: list[str]):
    meta = v1.MetaGraphDef(graph_def=graph)
    meta.collection_def["train_op"].node_list.value.extend(kept)
    return meta


def optimize(graph, kept: list[str], setting: Setting):
    config = v1.ConfigProto()
    options = config.graph_options.rewrite_options
    if setting.is_aggressive:
        options.constant_folding = options.arithmetic_optimization = options.function_optimization = options.AGGRESSIVE
    options.remapping = options.DEFAULT if setting.remaps else options.OFF
    options.min_graph_nodes = -1
    meta = meta_graph(graph, kept)
    if not setting.lowers_control_flow:
        for node in all_nodes(meta.graph_def):
            if "_lower_using_switch_merge" in node.attr:
                node.attr["_lower_using_switch_merge"].b = False
    return tf_optimizer.OptimizeGraph(config, meta)


def all_nodes(graph) -> list:
    return [*graph.node, *(node for function in graph.library.function for node in function.node_def)]


def is_portable(model: Path) -> bool:
    """Private ops such as _FusedConv2D run only on the build and device that chose them."""
    graph = read_graph(model)
    functions = {function.signature.name for function in graph.library.function}
    return all(node.op in functions or not node.op.startswith("_") for node in all_nodes(graph))


def shapes(case: Case) -> dict[str, list | None]:
    """Grappler's static shapes, in the form that `tftrim shapes --json` gives them."""
    graph = read_graph(case.model)
    # Grappler distrusts the shape of whatever is fed, so restate it behind each placeholder.
    for node in [node for node in graph.node if node.op == "Placeholder"]:
        restated = graph.node.add(name=node.name, op="EnsureShape", input=[f"{node.name}/fed"])
        restated.attr["T"].CopyFrom(node.attr["dtype"])
        restated.attr["shape"].CopyFrom(node.attr["shape"])
        node.name += "/fed"
    found = item.Item(meta_graph(graph, [node.name for node in graph.node])).GetOpProperties()

    def dim(size: int) -> int | str | None:
        return size if size >= 0 else None if size == -1 else f"s{-size}"

    return {
        f"{node}:{port}": None if tensor.shape.unknown_rank else [dim(each.size) for each in tensor.shape.dim]
        for node, tensors in found.items()
        for port, tensor in enumerate(tensors)
    }


if __name__ == "__main__":
    source, chosen, output = Case.read(Path(sys.argv[1])), SETTINGS[sys.argv[2]], Path(sys.argv[3], "model.pb")
    frozen, fed, fetched = freeze(source, chosen)
    output.parent.mkdir()
    output.write_bytes(optimize(frozen, fed + fetched, chosen).SerializeToString())
    Case(output, fed, fetched, source.feeds).describe()
