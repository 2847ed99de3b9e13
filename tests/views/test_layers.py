import pytest

from support.graphs import graph, parse_inputs
from support.layers import ATTENTIONS, GELUS, LAYER_NORMS, LEAN_LAYER_NORM, MASKED_TOKENS, TOKENS, WEIGHTS
from support.rewrites import CLEANUP, optimized
from support.scopes import analyzed
from tftrim.views.attention import Masking, attention_of
from tftrim.views.gelu import gelu_of
from tftrim.views.layer_norm import layer_norm_of


def result(inputs, text):
    """`y`, once constants are folded and identities gone."""
    fed = list(parse_inputs(inputs))
    cleaned, _ = optimized(graph(inputs, text, **WEIGHTS), fed, ["y"], only=CLEANUP)
    return analyzed(cleaned, fed, ["y"]).job.module.result("y")


@pytest.mark.parametrize("text", [*LAYER_NORMS.values(), LEAN_LAYER_NORM], ids=[*LAYER_NORMS, "lean"])
def test_every_layer_norm_is_the_same(text):
    norm = layer_norm_of(result(TOKENS, text))
    assert (norm.x.name, norm.axes, norm.epsilon) == ("x:0", [2], pytest.approx(0.01))
    assert (norm.gamma.const == WEIGHTS["g"]).all() and (norm.beta.const == WEIGHTS["b"]).all()
    assert (norm.is_lean, norm.is_fused) == (text == LEAN_LAYER_NORM, "Fused" in text)


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("tf.nn", "m = Mean(x, [2]", "m = Mean(x, [1]"),
        ("tf.nn", "Mul(m, s)", "Mul(m, g)"),
        ("tf.nn", "0.01", "-0.01"),
        ("Keras 3", "Mul(c, Mul", "Mul(x, Mul"),
        ("Keras 2", "Pack(rows), 1.0", "Pack(rows), 2.0"),
        ("Keras 2", "NCHW", "NHWC"),
    ],
)
def test_a_near_miss_is_no_layer_norm(name, old, new):
    assert old in LAYER_NORMS[name]
    assert layer_norm_of(result(TOKENS, LAYER_NORMS[name].replace(old, new))) is None


@pytest.mark.parametrize(("curve", "text"), GELUS.values(), ids=GELUS)
def test_every_gelu_is_the_same(curve, text):
    gelu = gelu_of(result(TOKENS, f"y = {text}"))
    assert (gelu.x.name, gelu.curve) == ("x:0", curve)
    assert gelu_of(result(TOKENS, f"y = {text.replace('0.5', '0.501')}")) is None


@pytest.mark.parametrize(
    ("name", "token_axis", "scale", "masks"),
    [
        ("Keras 2", 1, 1, [Masking.ADD]),
        ("Keras 3", 1, 0.5, [Masking.KEEP_WHERE]),
        ("BERT", 2, 0.5, [Masking.ADD, Masking.ADD]),
        ("GPT-2", 2, 0.5, [Masking.MULTIPLY, Masking.SUBTRACT]),
    ],
)
def test_every_attention_is_the_same(name, token_axis, scale, masks):
    attention = attention_of(result(MASKED_TOKENS, ATTENTIONS[name]).node.inputs[0].node)
    for sequence, weights in zip(attention, ("wq", "wk", "wv")):
        source = sequence.value.node
        while source.op != "Einsum":
            source = source.inputs[0].node
        assert sequence.axis == token_axis and (source.inputs[1].const == WEIGHTS[weights]).all()
    assert (attention.scale, [mask.kind for mask in attention.masks]) == (scale, masks)


@pytest.mark.parametrize("text", ["BatchMatMulV2(Softmax(x), w)", "Neg(Softmax(BatchMatMulV2(x, x, adj_y=True)))"])
def test_a_softmax_without_both_products_is_no_attention(text):
    assert attention_of(result(TOKENS, f"y = {text}").node.inputs[0].node) is None
