"""Hold the page of `optimize --report` against the model that was written with it.

    python scripts/check_reports.py FOLDER...

Each FOLDER is a case or holds cases. A case is a folder with `case.json`, which has `model`, `inputs` and `outputs`,
and perhaps `signature` and `flags`.
"""

from __future__ import annotations

import html
import json
import re
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

from click.testing import CliRunner

import tftrim
from tftrim import cli
from tftrim.core import proto
from tftrim.rewrite.heirs import family_of

Json = dict[str, Any]


def untruths(page: Path, written: Path, summary: Json) -> Iterator[str]:
    """`summary` is what `--json` printed."""
    text = page.read_text("utf-8")
    signatures = json.loads(text.partition('id="data">')[2].partition("</script>")[0])["signatures"]
    keys = [
        html.unescape(title).rpartition(" → ")[2] for title in re.findall("<option>(.*?)</option>", text, re.DOTALL)
    ]
    graph_def = _read(written)
    for key, signature in zip(keys, signatures):
        before, after = signature["before"]["nodes"], signature["after"]["nodes"]
        yield from _wrong_names(after, graph_def)
        has_conditions = bool(signature["after"]["legend"])
        yield from _wrong_shapes(after, written, key if written.is_dir() else None, has_conditions)
        yield from _wrong_heirs(before, after)
        for side in signature.values():
            yield from _false_cycles(side["tree"], side["nodes"])
    steps = {step for each in signatures for side in each.values() for node in side["nodes"] for step in node["steps"]}
    yield from (f"{rule} applied, but lists no node" for rule in summary["rules"].keys() - steps)
    for side in ("before", "after") if len(signatures) == 1 else ():
        if signatures[0][side]["ops"] > summary[side]["ops"]:
            yield f"the drawing has {signatures[0][side]['ops']} ops {side}, but the total is {summary[side]['ops']}"


def _read(written: Path) -> proto.GraphDef:
    if written.is_file():
        return proto.GraphDef.FromString(written.read_bytes())
    return proto.SavedModel.FromString((written / "saved_model.pb").read_bytes()).meta_graphs[0].graph_def


def _wrong_names(after: list[Json], graph_def: proto.GraphDef) -> Iterator[str]:
    bodies = {None: graph_def.node} | {each.signature.name: each.node_def for each in graph_def.library.function}
    ops = {(function, node.name): node.op for function, nodes in bodies.items() for node in nodes}
    for node in after:
        if node["op"] not in (ops.get((node["function"], name)) for name in _own_names(node)):
            yield f"the written model has no {node['op']} node {node['name']}"


def _wrong_shapes(after: list[Json], written: Path, signature: str | None, has_conditions: bool) -> Iterator[str]:
    """Of open sizes only the places are compared. Under the conditions that the page states, one may be fixed."""
    shapes = tftrim.infer_shapes(written, signature=signature, functions=True)
    known: defaultdict[tuple[str | None, str], list[tuple[str, list[str]]]] = defaultdict(list)
    for function, tensors in [(None, shapes.tensors), *((body.function, body.tensors) for body in shapes.functions)]:
        for name, tensor in tensors.items():
            known[function, name].append((tensor.dtype or "unknown", _fixed(tensor.shape_text)))
    for node in (node for node in after if node["role"] != "unneeded"):
        for port, (dtype, shape) in enumerate(node["tensors"]):
            types = [each for name in _own_names(node) for each in known[node["function"], f"{name}:{port}"]]
            shown = _fixed(shape)
            fitting = (sizes for each, sizes in types if each == dtype and len(sizes) == len(shown))
            if not any(all(a == b or (has_conditions and b == "?") for a, b in zip(shown, each)) for each in fitting):
                yield f"{node['name']}:{port} is shown as {dtype} {shape}, but is {types}"


def _own_names(node: Json) -> list[str]:
    """What it may be called in its function, since the page puts the names of the calls first."""
    parts = node["name"].split("/")
    return ["/".join(parts[start:]) for start in range(len(parts) if node["function"] else 1)]


def _fixed(shape: str) -> list[str]:
    while (plain := re.sub(r"\([^()]*\)", "", shape)) != shape:
        shape = plain
    return [size if size.isdigit() else "?" for size in shape.strip("[]").split(", ")]


def _wrong_heirs(before: list[Json], after: list[Json]) -> Iterator[str]:
    lost = Counter(family_of(node["op"]) for node in before if node["outcome"] == "removed" and node["role"] == "op")
    heirs = {node["heir"] for node in before}
    old = {node["heir"] for node in before if node["outcome"] in ("kept", "edited")}
    for index, node in enumerate(after):
        family = family_of(node["op"])
        if family and family[0] == "MatMul" and lost[family] and node["role"] == "op" and index not in heirs:
            yield f"a product is said to be removed, but {node['name']} stands for none"
    for node in before:
        subject, now = f"{node['op']} node {node['name']}", None if node["heir"] is None else after[node["heir"]]
        if now is None:
            continue
        if node["outcome"] == "kept" and now["op"] != node["op"]:
            yield f"{subject} is kept, but as {now['op']}"
        family = family_of(node["op"])
        is_new = node["outcome"] == "replaced" and node["heir"] not in old  # an old node may well give the same value
        if family and is_new and family_of(now["op"]) != family and _has_kin(now, after, family):
            yield f"{subject} is now {now['op']} node {now['name']}"
        if family and family[0] == "MatMul" and family_of(now["op"]) == family:
            for weight in (before[index] for index, _ in node["inputs"]):
                if weight["role"] == "weight" and weight["heir"] is None:
                    yield f"{subject} lives on, but its weight {weight['name']} is removed"


def _has_kin(node: Json, after: list[Json], family: tuple[str, ...]) -> bool:
    """Whether an op of the family comes just before the node."""
    return any(family_of(after[index]["op"]) == family for index, _ in node["inputs"])


def _false_cycles(boxes: list[Any], nodes: list[Json]) -> Iterator[str]:
    owners = {index: place for place, (_, content) in enumerate(boxes) for index in _members(content)}
    order: TopologicalSorter[int] = TopologicalSorter()
    for index, place in owners.items():
        sources = [*(source for source, _ in nodes[index]["inputs"]), *nodes[index]["controls"]]
        forward = [each for each in sources if not nodes[each]["op"].endswith("NextIteration")]
        order.add(place, *({owners.get(each, place) for each in forward} - {place}))
    try:
        order.prepare()
    except CycleError as error:
        yield f"the drawing has a cycle through {', '.join(boxes[place][0] for place in error.args[1])}"
    for _, content in boxes:
        if isinstance(content, list):
            yield from _false_cycles(content, nodes)


def _members(content: Any) -> list[int]:
    return [content] if isinstance(content, int) else [index for _, inner in content for index in _members(inner)]


def check_case(folder: Path, scratch: Path) -> list[str]:
    case = json.loads((folder / "case.json").read_text("utf-8"))
    signature, page = case.get("signature"), scratch / "report.html"
    written = scratch / ("served" if signature else "small.pb")
    ends = (
        {"--signature": signature}
        if signature
        else {f"--{side}": ",".join(case[side]) for side in ("inputs", "outputs")}
    )
    flags = [*(word for pair in ends.items() if pair[1] for word in pair), *case.get("flags", ())]
    command = ["optimize", str(folder / case["model"]), "-o", str(written), "--report", str(page), "--json", *flags]
    done = CliRunner().invoke(cli.tftrim, command, catch_exceptions=False)
    return [done.output] if done.exit_code else list(untruths(page, written, json.loads(done.stdout)))


def main(folders: list[str]) -> int:
    cases = [
        path.parent for each in map(Path, folders) for path in (*each.glob("case.json"), *each.glob("*/case.json"))
    ]
    failed = 0
    for case in sorted(cases):
        with tempfile.TemporaryDirectory() as scratch:
            found = check_case(case, Path(scratch))
        failed += bool(found)
        for line in [*found[:5], *[f"and {len(found) - 5} more"] * (len(found) > 5)]:
            print(f"{case.name}: {line}")
    print(f"{failed} of {len(cases)} reports say something untrue")
    return int(failed > 0 or not cases)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
