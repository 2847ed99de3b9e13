"""The measured figures as Markdown tables and as a chart."""

import statistics
from collections.abc import Iterable, Sequence
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from compare import Figures
from latency import FLAGS, INT8, PEER, PEER_INT8, SETTINGS, Latencies

# The figures of each table that compares with Grappler, with their title and their format.
TABLES = {
    "What is left, and what is known": {"ops": ("Ops", ",.0f"), "shapes": ("Shapes resolved", ".0%")},
    "The cost of optimizing": {"cpu": ("CPU seconds", ".2f"), "memory": ("Peak MB", ",.0f")},
    "Loading": {"first answer": ("First answer, s", ".2f")},
}
COLOURS = dict(zip([*FLAGS, PEER], ["#1f6feb", "#0a3069", "#9aa4b1"]))


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---", *["--:"] * (len(header) - 1)], *rows]
    return f"### {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _mean(figure: str, values: Iterable[float]) -> float:
    return statistics.mean(values) if figure == "shapes" else statistics.geometric_mean(values)


def grappler_tables(results: dict[str, Figures]) -> list[str]:
    first = next(iter(results.values()))
    means = {f: {tool: _mean(f, (each[f][tool] for each in results.values())) for tool in first[f]} for f in first}
    tables = []
    for title, figures in TABLES.items():
        columns = [(figure, tool, *figures[figure]) for figure in figures for tool in first[figure]]
        rows = [
            [model, *(format(values[figure][tool], form) for figure, tool, _, form in columns)]
            for model, values in (results | {"**Mean**": means}).items()
        ]
        tables.append(table(title, ["Model", *(f"{name}: {tool}" for _, tool, name, _ in columns)], rows))
    return tables


def _by_feed(feeds: list[dict[str, float]] | None, figure: str, form: str, factor: float = 1) -> str:
    return " / ".join(format(feed[figure] * factor, form) for feed in feeds) if feeds else "does not run"


def _mean_ratio(feeds: Iterable[dict[str, float]]) -> float:
    return statistics.geometric_mean(feed["ratio"] for feed in feeds)


def latency_tables(results: dict[str, Latencies]) -> list[str]:
    tables = []
    for setting in SETTINGS:
        races = {model: each[setting] for model, each in results.items()}
        rows = [
            [model, _by_feed(race["original"], "seconds", ",.1f", 1000)]
            + [_by_feed(race.get(name), "ratio", ".2f") for name in COLOURS]
            for model, race in races.items()
        ]
        means = [f"{_mean_ratio(feed for race in races.values() for feed in race[name]):.2f}" for name in FLAGS]
        header = ["Model", "Original, ms", *(f"`{name}`" if name.startswith("-") else name for name in COLOURS)]
        tables.append(table(f"Latency {setting}", header, [*rows, ["**Mean**", "", *means, ""]]))
    rows = [
        [
            model,
            *(
                _by_feed(race.get(name), *how)
                for name in (INT8, PEER_INT8)
                for how in [("ratio", ".2f"), ("error", ".1%")]
            ),
        ]
        for model, each in results.items()
        if INT8 in (race := each["with oneDNN"])
    ]
    return [*tables, table("Latency in int8", ["Model", f"`{INT8}`", "Error", PEER_INT8, "Error"], rows)]


def draw_chart(results: dict[str, Latencies], path: Path) -> None:
    plt.rcParams |= {"font.size": 9, "svg.hashsalt": "tftrim", "svg.fonttype": "none", "font.family": "sans-serif"}
    figure, axes = plt.subplots(1, len(SETTINGS), figsize=(10, 5.6), sharey=True, sharex=True, layout="constrained")
    places = np.arange(len(results))
    for panel, setting in zip(axes, SETTINGS):
        for offset, (name, colour) in zip((-0.28, 0, 0.28), COLOURS.items()):
            values = [_mean_ratio(race[name]) if name in (race := each[setting]) else 0 for each in results.values()]
            bars = panel.barh(places + offset, values, 0.28, color=colour, label=name)
            panel.bar_label(bars, [f"{value:.2f}" if value else "" for value in values], padding=2, fontsize=7)
        panel.axvline(1, color="#57606a", linewidth=0.6)
        panel.set_title(f"Latency {setting}, original = 1", loc="left", fontsize=10)
        panel.set_xticks([])
        panel.margins(x=0.08, y=0.01)
        panel.tick_params(length=0)
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    axes[0].set_yticks(places, list(results))
    axes[0].invert_yaxis()
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=len(COLOURS), frameon=False)
    figure.savefig(path, metadata={"Date": None})
