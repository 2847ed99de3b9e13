"""Measure every figure of docs/benchmarks.md, and rewrite its tables and the README's chart."""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import large_model
import stress
import thresholds
import zoo
from compare import compare
from meter import RUNS, TFTRIM, measure
from presentation import Results, draw_chart, table, zoo_tables

DOCS = Path(__file__).resolve().parent.parent / "docs"


def zoo_results(work: Path) -> Results:
    results = {}
    for name in zoo.ZOO:
        with tempfile.TemporaryDirectory(dir=work) as scratch:
            results[name] = compare(*zoo.build(name, work / "zoo"), Path(scratch))
        print(name, json.dumps(results[name]), file=sys.stderr)
    return results


def growth_table(work: Path) -> str:
    def cost(make, nodes):
        with tempfile.TemporaryDirectory(dir=work) as scratch:
            model = stress.build(make, nodes, Path(scratch))
            return measure(TFTRIM, "optimize", model, "-o", Path(scratch, "small.pb"), runs=RUNS)

    costs = {make.__name__.replace("_", "-"): (cost(make, 10_000), cost(make, 100_000)) for make in stress.SHAPES}
    rows = [[name, f"{a.seconds:.2f}", f"{b.seconds:.2f}", f"{b.megabytes:.0f}"] for name, (a, b) in costs.items()]
    return "### Long graphs\n\n" + table(["Graph", "10,000 nodes: CPU s", "100,000 nodes: CPU s", "Peak MB"], rows)


def large_table(work: Path) -> str:
    cost = large_model.measure_large_model(3, work)
    row = ["An embedding and a dense layer", f"{cost.seconds:.1f}", f"{cost.megabytes:.0f}"]
    return "### A SavedModel of 3 GiB\n\n" + table(["Model", "CPU seconds", "Peak MB"], [row])


def threshold_table(work: Path) -> str:
    names = ["mobilenet-v2", "resnet50", "keras-transformer"]
    columns = [thresholds.load_costs(zoo.build(name, work / "zoo")[0], work) for name in names]
    cell = "{0.first_answer:.2f} s, {0.megabytes:.0f} MB, {1:.1f} ms"
    rows = [[row, *(cell.format(each[row], 1000 * each[row].latency) for each in columns)] for row in columns[0]]
    return "### Where weights are stored\n\n" + table(["Variables from", *names], rows)


def rule_table() -> str:
    def measured(onednn: str) -> dict[str, dict[str, float]]:
        command = [sys.executable, Path(__file__).with_name("rule_latency.py")]
        return json.loads(subprocess.check_output(command, env=os.environ | {"TF_ENABLE_ONEDNN_OPTS": onednn}))

    def spread(ratios: dict[str, float]) -> str:
        return " to ".join(f"{ratio:.2f}" for ratio in sorted({min(ratios.values()), max(ratios.values())}))

    columns = [measured("1"), measured("0")]
    rows = [[f"`{rule}`", *(spread(column[rule]) for column in columns)] for rule in columns[0]]
    return "### Single rules\n\n" + table(["Rule", "Latency ratio with oneDNN", "Without oneDNN"], rows)


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    processor = re.findall(r"model name\s*: (.*)", info.read_text() if info.exists() else "") or [platform.machine()]
    system = f"{platform.system()}, Python {platform.python_version()}, TensorFlow {version('tensorflow-cpu')}"
    return f"Measured on {os.cpu_count()} cores of {processor[0]}, with {system}.\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=Path("build/bench"), help="where the models are built and kept")
    work = parser.parse_args().work
    work.mkdir(parents=True, exist_ok=True)
    results = zoo_results(work)
    tables = [zoo_tables(results), threshold_table(work), rule_table(), growth_table(work), large_table(work)]
    figures = "\n".join([hardware(), *tables])
    page = DOCS / "benchmarks.md"
    text = re.sub(r"(?s)(?<=<!-- measured -->\n).*(?=<!-- /measured -->)", lambda _: figures, page.read_text("utf-8"))
    page.write_text(text, "utf-8")
    draw_chart(results, DOCS / "images" / "benchmark.svg")
    print(figures)


if __name__ == "__main__":
    main()
