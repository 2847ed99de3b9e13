"""Measure the figures of docs/benchmarks.md, and rewrite its tables and the README's chart."""

import argparse
import json
import os
import platform
import re
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import large_model
import stress
from compare import compare
from latency import measure_latency
from meter import RUNS, TFTRIM, measure
from models import FAMILIES, case_folder
from presentation import draw_chart, grappler_tables, latency_tables, table

DOCS = Path(__file__).resolve().parent.parent / "docs"


def latency(work: Path) -> list[str]:
    results = {}
    for family, names in FAMILIES.items():
        for name in names:
            results[name] = measure_latency(case_folder(name, work), int8=family == "Pretrained")
            print(name, json.dumps(results[name]), file=sys.stderr)
    draw_chart(results, DOCS / "images" / "benchmark.svg")
    return latency_tables(results)


def grappler(work: Path) -> list[str]:
    results = {}
    for name in FAMILIES["Architectures"]:
        with tempfile.TemporaryDirectory(dir=work) as scratch:
            results[name] = compare(case_folder(name, work), Path(scratch))
        print(name, json.dumps(results[name]), file=sys.stderr)
    return grappler_tables(results)


def scale(work: Path) -> list[str]:
    def cost(make, nodes):
        with tempfile.TemporaryDirectory(dir=work) as scratch:
            model = stress.build(make, nodes, Path(scratch))
            return measure(TFTRIM, "optimize", model, "-o", Path(scratch, "small.pb"), runs=RUNS)

    costs = {make.__name__.replace("_", "-"): (cost(make, 10_000), cost(make, 100_000)) for make in stress.SHAPES}
    rows = [[name, f"{a.seconds:.2f}", f"{b.seconds:.2f}", f"{b.megabytes:.0f}"] for name, (a, b) in costs.items()]
    large = large_model.measure_large_model(3, work)
    row = ["An embedding and a dense layer", f"{large.seconds:.1f}", f"{large.megabytes:.0f}"]
    return [
        table("Long graphs", ["Graph", "10,000 nodes: CPU s", "100,000 nodes: CPU s", "Peak MB"], rows),
        table("A SavedModel of 3 GiB", ["Model", "CPU seconds", "Peak MB"], [row]),
    ]


PARTS = {part.__name__: part for part in (latency, grappler, scale)}


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    processor = re.findall(r"model name\s*: (.*)", info.read_text() if info.exists() else "") or [platform.machine()]
    system = f"{platform.system()}, Python {platform.python_version()}, TensorFlow {version('tensorflow-cpu')}"
    return f"Measured on {os.cpu_count()} cores of {processor[0]}, with {system}.\n"


def publish(part: str, tables: list[str]) -> None:
    page, figures = DOCS / "benchmarks.md", "\n".join([hardware(), *tables])
    place = rf"(?s)(?<=<!-- {part} -->\n).*(?=<!-- /{part} -->)"
    page.write_text(re.sub(place, lambda _: figures, page.read_text("utf-8")), "utf-8")
    print(figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append", help="the parts to measure (default: all)")
    parser.add_argument("--work", type=Path, default=Path("build/bench"), help="where the models are built and kept")
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    for part in arguments.only or PARTS:
        publish(part, PARTS[part](arguments.work))


if __name__ == "__main__":
    main()
