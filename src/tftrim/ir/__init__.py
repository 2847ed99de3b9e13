"""The graph as tftrim holds it: every value knows its producer and its uses."""

from tftrim.ir.facts import DEAD, UNKNOWN, Content, Effect, Fact, Handle, Table
from tftrim.ir.function import Function, Library
from tftrim.ir.graph import Defect, Graph
from tftrim.ir.module import Module, Signature
from tftrim.ir.node import Node, Value
from tftrim.ir.traversal import ancestors, topological_order

__all__ = [
    "DEAD",
    "UNKNOWN",
    "Content",
    "Defect",
    "Effect",
    "Fact",
    "Function",
    "Graph",
    "Handle",
    "Library",
    "Module",
    "Node",
    "Signature",
    "Table",
    "Value",
    "ancestors",
    "topological_order",
]
