import numpy as np

from support.layers import GELUS, LAYER_NORMS, LEAN_LAYER_NORM, TOKENS, WEIGHTS
from support.tables import fires, stays, table
from tftrim.rewrite.admission import Refusal

ROWS = [
    {"x": np.array([[np.arange(8.0), np.zeros(8), 100 + np.arange(8.0), [each, *range(7)]]], "f")}
    for each in (np.nan, np.inf, 1e30)
]
ERFC = GELUS["tf.nn and Keras"][1]
NORM = {"step": "use-lean-layer-norm", "inputs": TOKENS, "also": None, **WEIGHTS}
EXTREMES = [{"x": np.array([[-np.inf, *range(7)], [np.inf, *range(7)], [np.nan] * 8, np.linspace(-30, 30, 8)], "f")}]

test = table(
    *(fires(before=text, after=LEAN_LAYER_NORM, **NORM) for name, text in LAYER_NORMS.items() if name != "by hand"),
    fires(before=LAYER_NORMS["by hand"], ops="Mean Sub Square Mean AddV2 Rsqrt Mul Mul BiasAdd", **NORM),
    fires(before=LAYER_NORMS["Keras 3"], feeds=ROWS[:2], **NORM),
    fires(before=LAYER_NORMS["tf.nn"], feeds=ROWS, **NORM),
    stays(text=LEAN_LAYER_NORM, **NORM),
    stays(text=LAYER_NORMS["Keras 2"], target="gpu", **NORM),
    stays(text=LAYER_NORMS["tf.nn"].replace("[2]", "[1]"), **NORM),
    stays(text=LAYER_NORMS["tf.nn"] + "; y2 = Neg(s)", **NORM),
    stays(text=LAYER_NORMS["tf.nn"].replace("y =", "r =") + "; y = Floor(r)", refused=Refusal.TIE, **NORM),
    stays(text=LAYER_NORMS["tf.nn"], math="exact", **NORM),
    fires(
        "use-erf-in-gelu",
        "x: f32[n,8]",
        f"y = MatMul({ERFC}, w)",
        "y = MatMul(Mul(Mul(0.5, x), AddV2(1.0, Erf(Mul(x, 0.70710678)))), w)",
        feeds=EXTREMES,
        **WEIGHTS,
    ),
    stays("use-erf-in-gelu", TOKENS, f"y = Log(Neg({ERFC}))"),
    stays("use-erf-in-gelu", "x: f16[n,8]", f"y = MatMul({ERFC}, x, transpose_b=True)"),
    fires("drop-softmax-shifts", TOKENS, "y = Softmax(AddV2(x, 1e-9))", "y = Softmax(x)"),
    stays("drop-softmax-shifts", TOKENS, "y = Softmax(AddV2(x, 1e9))"),
    stays("drop-softmax-shifts", "x: f32[n]", "y = Softmax(AddV2(x, [[1e-9], [1e-9]]))"),
)
