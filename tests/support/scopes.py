"""A graph as rules and views see it."""

from support.rewrites import load
from tftrim.rewrite import Job, Journal, Pipeline, Scope, Settings
from tftrim.rewrite.prune import tidy


def analyzed(graph_def, inputs, outputs, steps=()):
    module = load(graph_def, inputs, outputs)
    tidy(scope := Scope(Job(module, Settings(Pipeline(steps)), Journal()), module.graph))
    scope.analyze()
    return scope
