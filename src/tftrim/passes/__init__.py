"""Whole-graph steps, and the order in which they and the rules run."""

# isort: off
# The passes of one stage run in the order in which they are imported.
from tftrim.passes import placement  # noqa: F401
from tftrim.passes import inline  # noqa: F401
from tftrim.passes import freeze  # noqa: F401
from tftrim.passes import dead_branches  # noqa: F401
from tftrim.passes import branches, arrays, loop_variables, loop_counts, loop_outputs, frames, hoisting, functions  # noqa: F401
from tftrim.passes import unfused_layers  # noqa: F401

# isort: on
from tftrim.passes.pipeline import optimize_graph, optimize_module

__all__ = ["optimize_graph", "optimize_module"]
