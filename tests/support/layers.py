"""Transformer layers of `x` as each framework spells them, in the text of `support.graphs`. The result is `y`."""

import numpy as np

RANDOM = np.random.default_rng(0)
WEIGHTS = {
    name: RANDOM.uniform(-1, 1, shape).astype("f")
    for name, shape in {"g": 8, "b": 8, "w": (8, 8), "wq": (8, 2, 4), "wk": (8, 2, 4), "wv": (8, 2, 4)}.items()
}
TOKENS = "x: f32[n,t,8]"

_CENTRED = "m = Mean(x, [2], keep_dims=True); c = Sub(x, StopGradient(m))"
_CORRECTED = f"""{_CENTRED}
    v = Relu(Sub(Mean(Square(c), [2], keep_dims=True), Square(Mean(c, [2], keep_dims=True))))"""
_MOMENTS = "m = Mean(x, [2], keep_dims=True); v = Mean(SquaredDifference(x, StopGradient(m)), [2], keep_dims=True)"
_BATCH_NORMALIZATION = "s = Mul(Rsqrt(AddV2(v, 0.01)), g); y = AddV2(Mul(x, s), Sub(b, Mul(m, s)))"
LAYER_NORMS = {
    "tf.nn": f"{_MOMENTS}; {_BATCH_NORMALIZATION}",
    "Hugging Face and Keras 2, small epsilon": f"{_CORRECTED}; {_BATCH_NORMALIZATION}",
    "Keras 3": f"{_CORRECTED}; y = AddV2(Mul(c, Mul(Rsqrt(AddV2(v, 0.01)), g)), b)",
    "Keras 3.0": """m = Mean(x, [-1], keep_dims=True); v = Sub(Mean(Square(x), [-1], keep_dims=True), Square(m))
        s = Mul(Rsqrt(AddV2(v, 0.01)), g); y = AddV2(Mul(x, s), AddV2(Mul(Neg(m), s), b))""",
    "Keras 2": """d = Shape(x); size, length, width = Unpack(d, num=3); rows = Mul(size, length)
        image = Reshape(x, Pack(1, rows, width, 1)); none = f32([])
        f = FusedBatchNormV3(image, Fill(Pack(rows), 1.0), Fill(Pack(rows), 0.0), none, none, \
            epsilon=0.01, data_format="NCHW")
        y = AddV2(Mul(Reshape(f, d), g), b)""",
    "by hand": f"""{_CENTRED}; v = Mean(Square(Sub(x, m)), -1, keep_dims=True)
        y = BiasAdd(RealDiv(Mul(g, c), Sqrt(Add(0.01, v))), b)""",
}
LEAN_LAYER_NORM = """c = Sub(x, Mean(x, [2], keep_dims=True))
    y = BiasAdd(Mul(Mul(c, Rsqrt(AddV2(Mean(Square(c), [2], keep_dims=True), 0.01))), g), b)"""

_CUBIC = "Tanh(Mul(0.7978845608, AddV2(x, Mul(0.044715, Pow(x, 3.0)))))"
GELUS = {
    "tf.nn and Keras": ("Erfc", "Mul(Mul(0.5, x), Erfc(Mul(Neg(x), 0.70710678)))"),
    "tf.nn of old": ("Erf", "Mul(Mul(0.5, x), AddV2(1.0, Erf(RealDiv(x, 1.41421356))))"),
    "Hugging Face": ("Erf", "Mul(x, Mul(0.5, AddV2(1.0, Erf(RealDiv(x, Sqrt(f32(2.0)))))))"),
    "tf.nn, approximate": ("Tanh", f"Mul(Mul(0.5, x), AddV2(1.0, {_CUBIC}))"),
    "Hugging Face gelu_new": ("Tanh", f"Mul(x, Mul(0.5, AddV2(1.0, {_CUBIC})))"),
    "Hugging Face gelu_fast": (
        "Tanh",
        "Mul(Mul(0.5, x), AddV2(1.0, Tanh(Mul(Mul(x, 0.7978845608), AddV2(1.0, Mul(Mul(0.044715, x), x))))))",
    ),
}

MASKED_TOKENS = f"{TOKENS}; keep: bool[n,1,t,t]"
_HEADS = "; ".join(f"{name} = Einsum(x, w{name}, equation='abc,cde->abde')" for name in "qkv")
_SWAPPED = f"{_HEADS}; " + "; ".join(f"{name}t = Transpose({name}, [0,2,1,3])" for name in "qkv")
_PENALTY = "Mul(Sub(1.0, Cast(keep, DstT=f32)), -10000.0)"
ATTENTIONS = {
    "Keras 2": f"""{_HEADS}; s = Einsum(k, Mul(q, 0.5), equation='aecd,abcd->acbe')
        y = Einsum(Softmax(AddV2(s, {_PENALTY})), v, equation='acbe,aecd->abcd')""",
    "Keras 3": f"""{_HEADS}; s = Mul(Einsum(q, k, equation='BTNH,BSNH->BNTS'), 0.5)
        y = Einsum(Softmax(SelectV2(keep, s, -2e38)), v, equation='BNTS,BSNH->BTNH')""",
    "BERT": f"""{_SWAPPED}; s = RealDiv(BatchMatMulV2(qt, kt, adj_y=True), 2.0)
        y = BatchMatMulV2(Softmax(AddV2(AddV2({_PENALTY}, s), 1e-9)), vt)""",
    "GPT-2": f"""{_SWAPPED}; s = RealDiv(BatchMatMulV2(qt, kt, adj_y=True), 2.0); m = Cast(keep, DstT=f32)
        y = BatchMatMulV2(Softmax(Sub(Mul(s, m), Mul(10000.0, Sub(1.0, m)))), vt)""",
}
