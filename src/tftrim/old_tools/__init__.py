"""TensorFlow's old graph tools, translated onto tftrim's own passes."""

from tftrim.old_tools.for_inference import optimize_for_inference
from tftrim.old_tools.freezing import freeze_graph
from tftrim.old_tools.summary import summarize_graph
from tftrim.old_tools.transforms import transform_graph

__all__ = ["freeze_graph", "optimize_for_inference", "summarize_graph", "transform_graph"]
