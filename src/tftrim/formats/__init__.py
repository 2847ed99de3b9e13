"""Files to and from the IR. What only some formats need is imported on first use, to start quickly."""

from tftrim.formats.format import Format
from tftrim.formats.package import Package
from tftrim.formats.reading import read
from tftrim.formats.table.graph_def import GRAPH_DEF, TEXT_GRAPH_DEF, graph_def_bytes
from tftrim.formats.table.saved_model import SAVED_MODEL
from tftrim.formats.writing import check_destination, own_format, write, write_file

__all__ = [
    "GRAPH_DEF",
    "SAVED_MODEL",
    "TEXT_GRAPH_DEF",
    "Format",
    "Package",
    "check_destination",
    "graph_def_bytes",
    "own_format",
    "read",
    "write",
    "write_file",
]
