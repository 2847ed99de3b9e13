"""Rules stage a Patch, one function commits it, and a worklist drives them over a graph."""

from tftrim.rewrite.driver import run_rules
from tftrim.rewrite.job import Job, Settings
from tftrim.rewrite.journal import Journal
from tftrim.rewrite.patch import Patch
from tftrim.rewrite.pipeline import Pipeline
from tftrim.rewrite.scope import Scope
from tftrim.rewrite.step import ANY_OP, Math, Stage, Step, graph_pass, rule

__all__ = [
    "ANY_OP",
    "Job",
    "Journal",
    "Math",
    "Patch",
    "Pipeline",
    "Scope",
    "Settings",
    "Stage",
    "Step",
    "graph_pass",
    "rule",
    "run_rules",
]
