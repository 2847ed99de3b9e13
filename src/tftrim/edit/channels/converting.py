"""The whole edit: wrap each op in Transposes, and then let those cancel."""

from __future__ import annotations

from collections.abc import Iterator

from tftrim.analysis import Inference
from tftrim.edit.channels.crossing import Crossing
from tftrim.edit.channels.sinking import Sinking, keep_channels_last
from tftrim.edit.channels.wrapping import to_first, wrap_ops
from tftrim.edit.opening import Opened
from tftrim.ir import Node
from tftrim.ir.naming import settle_names
from tftrim.rewrite import Job, Pipeline
from tftrim.transforms.lower.stage import lower_graphs
from tftrim.transforms.simplify.transposes import permutation

_MAX_SWEEPS = 20
"""One for each level of nested loops. Any Transposes that are left then cost time, and change no answer."""


def put_channels_last(job: Job) -> Iterator[str]:
    """Gives notes for the user."""
    module, opened = job.module, Opened(job)
    if not wrap_ops(module):
        yield "--channels-last has no effect, since no op takes its channels first"
        return
    steps = Pipeline.of({"channels-last": [keep_channels_last]})
    sweep = Job(module, job.settings._replace(steps=steps), job.journal)
    Inference(module).run()
    sinking = sweep.memo(Sinking)
    sinking.update(node for _, node in opened.nodes() if _brings_channels_forward(node))
    crossing = Crossing(opened, sinking)
    with job.journal.unlimited():
        for _ in range(_MAX_SWEEPS):
            lower_graphs(sweep, module.graph)
            Inference(module).run()
            if not crossing.turn_passages():
                break
    settle_names(module.graph)


def _brings_channels_forward(node: Node) -> bool:
    """Of three axes, the same order also brings them back, so there it must follow a wrapped op."""
    order = permutation(node) if node.op == "Transpose" else None
    if order is None or len(order) < 3 or order != to_first(len(order)):
        return False
    return len(order) > 3 or node.inputs[0].node.op == "BiasAdd"
