"""How soon a model answers after tftrim, beside the original and ONNX Runtime, with oneDNN and without.

python benchmarks/latency.py [--int8] CASE... prints the figures of any case folders; converters.py describes those.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from cases import Case, in_child
from meter import TFTRIM

FLAGS = {"tftrim": [], "--target cpu": ["--target", "cpu"]}
INT8, PEER, PEER_INT8 = "--quantize int8", "ONNX Runtime", "ONNX Runtime int8"
SETTINGS = {"without oneDNN": "0", "with oneDNN": "1"}
MAX_ERROR = 1e-3

Latencies = dict[str, dict[str, list[dict[str, float]]]]
"""By setting, model and feed, as race.py gives them."""


def _succeeds(*command: object) -> bool:
    return subprocess.run(list(map(str, command)), capture_output=True).returncode == 0


def _onnx(case: Case) -> Path | None:
    """The original as tf2onnx converts it, if ONNX Runtime then runs it. It is kept beside the case."""
    path, refusal = (case.model.with_name(name) for name in ("model.onnx", "no-onnx"))
    if not path.exists() and not refusal.exists():
        source = ["--saved-model", case.model, "--signature_def", case.signature, "--opset", 18]
        converts = _succeeds(sys.executable, "-m", "tf2onnx.convert", *source, "--output", path)
        if converts:
            in_child(_spell_out_erfc, path)
        if not converts or not in_child(_runs, case, path):
            refusal.touch()
    return None if refusal.exists() else path


def _spell_out_erfc(path: Path) -> None:
    """TensorFlow's GELU uses Erfc, which ONNX lacks and tf2onnx leaves in. It becomes 1 - Erf."""
    import onnx
    from onnx.helper import make_node

    model = onnx.load(path)
    nodes = [make_node("Constant", [], ["erfc/one"], value_float=1.0)]
    for node in model.graph.node:
        erf = f"{node.name}/erf"
        spelled = [make_node("Erf", node.input, [erf]), make_node("Sub", ["erfc/one", erf], node.output)]
        nodes += spelled if node.op_type == "Erfc" else [node]
    if len(nodes) > len(model.graph.node) + 1:
        model.graph.ClearField("node")
        model.graph.node.extend(nodes)
        onnx.save(model, path)


def _runs(case: Case, path: Path) -> bool:
    import onnxruntime

    try:
        return bool(onnxruntime.InferenceSession(path).run(case.outputs, dict(zip(case.inputs, case.feeds[0]))))
    except Exception:  # its errors share no narrower base
        return False


def _quantize_onnx(source: Path, result: Path, per_column: bool) -> None:
    from onnxruntime.quantization import quantize_dynamic

    # Weights of 8 bits overflow on a CPU without VNNI. tftrim's have 7 too.
    quantize_dynamic(source, result, op_types_to_quantize=["MatMul"], per_channel=per_column, reduce_range=True)


def _onnx_int8(case: Case, source: Path, result: Path) -> Path | None:
    """With a scale for each column, or else for each matrix: a head that shares the embedding runs only so."""
    for per_column in (True, False):
        in_child(_quantize_onnx, source, result, per_column)
        if in_child(_runs, case, result):
            return result
    return None


def measure_latency(folder: Path, int8: bool = False) -> Latencies:
    case = Case.read(folder)
    flags = FLAGS | ({INT8: [*INT8.split(), "--target", "onednn"]} if int8 else {})
    with tempfile.TemporaryDirectory() as scratch:
        rivals = {name: Path(scratch, str(index)) for index, name in enumerate(flags)}
        for name, output in rivals.items():
            subprocess.run(
                [TFTRIM, "optimize", case.model, "-o", output, *flags[name]], check=True, capture_output=True
            )
        if peer := _onnx(case):
            rivals[PEER] = peer
        if peer and int8 and (quantized := _onnx_int8(case, peer, Path(scratch, "int8.onnx"))):
            rivals[PEER_INT8] = quantized
        results = {setting: _race(folder, rivals, switch) for setting, switch in SETTINGS.items()}
    if any(feed["error"] > MAX_ERROR for each in results.values() for name in FLAGS for feed in each[name]):
        sys.exit(f"tftrim changed the answers of {folder.name}")
    return results


def _race(folder: Path, rivals: dict[str, Path], onednn: str) -> dict[str, list[dict[str, float]]]:
    """In a process of its own, since TensorFlow reads the switch once."""
    named = [f"{name}={path}" for name, path in rivals.items() if onednn == "1" or name not in (INT8, PEER_INT8)]
    command = [sys.executable, Path(__file__).with_name("race.py"), folder, *named]
    return json.loads(subprocess.check_output(command, env=os.environ | {"TF_ENABLE_ONEDNN_OPTS": onednn}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--int8", action="store_true", help="race the quantized models too")
    arguments = parser.parse_args()
    for each in arguments.folders:
        print(json.dumps({each.name: measure_latency(each, arguments.int8)}), flush=True)
