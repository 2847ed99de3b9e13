"""Find the flags that choose between training and inference."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from tftrim.core.tensors import dtypes
from tftrim.edit.training.statistics import is_training_norm
from tftrim.edit.training.updates import BATCH_NORM_OPS, moving_averages, source_of
from tftrim.ir import Graph, Module, Node, Value, ancestors
from tftrim.ir.node import IF_OPS, INPUT_OPS, MERGE_OPS, SWITCH_OPS

_TRAINING_NAME = re.compile(r"(?i)(is_?)?train(ing)?(_?(phase|mode|flag))?|(keras_)?(learning_)?phase(_?train)?")
_SUFFIX = re.compile(r"_(placeholder|ph|pl|\d+)$")


class _Arm(NamedTuple):
    """The variables are values of the top level."""

    nodes: Collection[Node]
    used: Collection[Value]
    averaged: Collection[Value]

    def trains_for(self, other: _Arm) -> bool:
        """Whether it gathers the statistics that the other arm only uses."""
        if other.averaged or any(map(is_training_norm, other.nodes)):
            return False
        has_pair = any(map(is_training_norm, self.nodes)) and any(node.op in BATCH_NORM_OPS for node in other.nodes)
        return has_pair or any(variable in other.used for variable in self.averaged)


def inference_flags(module: Module) -> dict[Value, bool]:
    """Each flag of the top level, with its value for inference. Its name shows it, or what its branches do."""
    keys = {name: key for each in module.served.values() for key, name in each.inputs.items()}
    flags, averaged = (
        {},
        {each.update: source_of(each.handle) for each in moving_averages(module.graph, module.library)},
    )
    branches: dict[Value, list[Node]] = defaultdict(list)
    for node in module.graph.nodes:
        if node.op in ("Switch", "RefSwitch", *IF_OPS) and node.operator.is_understood and node.inputs:
            branches[_flag_of(node.inputs[-1 if node.op in SWITCH_OPS else 0])].append(node)
    for node in module.graph.nodes:
        is_input = node.op in INPUT_OPS and node.operator.is_understood and not node.attr("shape").rank
        if not (is_input or (node.op == "Const" and not node.controls)) or node.output.dtype is not dtypes.bool_:
            continue
        names = (node.name.rpartition("/")[2], keys.get(node.output.name, ""))
        if is_input and any(_TRAINING_NAME.fullmatch(_SUFFIX.sub("", name)) for name in names):
            flags[node.output] = False
        elif node.output in branches:
            off, on = (_arm(module, branches[node.output], averaged, taken) for taken in (False, True))
            if on.trains_for(off) or off.trains_for(on):
                flags[node.output] = off.trains_for(on)
    return flags


def _flag_of(predicate: Value) -> Value:
    while (node := predicate.node).op in ("Identity", "Squeeze") and node.inputs and not predicate.is_fed:
        predicate = node.inputs[0]
    return predicate


def _arm(module: Module, branches: list[Node], averaged: dict[Node, Value], taken: bool) -> _Arm:
    """All that these nodes run for this value of their flag."""
    entries = [node.outputs[taken] for node in branches if node.op in SWITCH_OPS]
    nodes = ancestors(
        (user for value in entries for user in value.consumers),
        lambda node: () if node.op in MERGE_OPS else node.successors,
    )
    used = {source_of(value) for value in entries if value.uses}
    variables = {averaged[node] for node in nodes if node in averaged}
    for node, body in _bodies(module, branches, taken):
        outer = {parameter.output: source_of(value) for parameter, value in zip(body.parameters, node.inputs[1:])}
        nodes |= {
            inner: None for each in (body, *module.library.reachable(body.nodes).values()) for inner in each.nodes
        }
        used |= {value for parameter, value in outer.items() if parameter.uses}
        variables |= {
            outer.get(each := source_of(average.handle), each) for average in moving_averages(body, module.library)
        }
    return _Arm(nodes, used, variables)


def _bodies(module: Module, branches: list[Node], taken: bool) -> Iterator[tuple[Node, Graph]]:
    for node in branches:
        if node.op in IF_OPS and (body := module.library.body(node.attr("then_branch" if taken else "else_branch"))):
            yield node, body
