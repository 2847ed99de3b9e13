"""Files to and from the IR. What only some formats need is imported on first use, to start quickly."""

from tftrim.formats.package import Package
from tftrim.formats.reading import read
from tftrim.formats.writing import (
    OutputKind,
    check_destination,
    container_of,
    graph_def_bytes,
    output_kind,
    own_kind,
    write,
    write_graph,
)

__all__ = [
    "OutputKind",
    "Package",
    "check_destination",
    "container_of",
    "graph_def_bytes",
    "output_kind",
    "own_kind",
    "read",
    "write",
    "write_graph",
]
