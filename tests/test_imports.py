"""`lint-imports` holds the order of the layers. Within one, no files may import each other either."""

from graphlib import TopologicalSorter

import grimp


def test_no_import_runs_in_a_circle():
    graph = grimp.build_graph("tftrim", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)
