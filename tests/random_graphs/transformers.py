"""The layers of a transformer, in the spellings of several frameworks and in some that only look like them."""

from random_graphs.program import pattern
from random_graphs.readers import WIDTH, as_tokens, dense, weights

HEADS = 4
DEPTH = WIDTH // HEADS


def layer_norm(p, x):
    axes, epsilon = p.choice([2], [-1], [-1], [1, 2]), p.choice(0.01, 0.001)
    gamma, beta = weights(p, WIDTH), weights(p, WIDTH)

    def mean(text):
        return p.name(f"Mean({text}, {axes}, keep_dims=True)")

    centre = mean(x)
    centred = p.name(f"Sub({x}, {centre})")
    variance = p.choice(
        lambda: mean(f"SquaredDifference({x}, StopGradient({centre}))"),
        lambda: f"Relu(Sub({mean(f'Square({centred})')}, Square({mean(centred)})))",
        lambda: mean(f"Square({p.choice(centred, x)})"),
    )()
    padded = f"AddV2({variance}, {epsilon})"
    scale = p.name(f"Mul(Rsqrt({padded}), {gamma})")
    return p.name(
        p.choice(
            f"AddV2(Mul({x}, {scale}), Sub({beta}, Mul({centre}, {p.choice(scale, scale, gamma)})))",
            f"AddV2(Mul({centred}, {scale}), {beta})",
            f"BiasAdd(RealDiv(Mul({gamma}, {centred}), Sqrt({padded})), {beta})",
        )
    )


def gelu(p, x):
    half, cubic = p.choice(0.5, 0.5, 0.6), f"AddV2({x}, Mul(0.044715, Pow({x}, 3.0)))"
    gate = p.choice(
        f"Erfc(Mul(Neg({x}), {p.choice(0.70710678, 0.70710678, 0.8)}))",
        f"AddV2(1.0, Erf(RealDiv({x}, 1.41421356)))",
        f"AddV2(1.0, Tanh(Mul(0.7978845608, {cubic})))",
    )
    return p.name(p.choice(f"Mul(Mul({half}, {x}), {gate})", f"Mul({x}, Mul({half}, {gate}))"))


def masked(p, scores, keep):
    """No penalty is so small that a row which is all mask would be rounded by it, yet not absorbed."""
    causal = p.name(f"MatrixBandPart(Fill(Slice(Shape({scores}), [2], [2]), True), -1, 0)")
    mask = p.choice(keep, causal, f"LogicalAnd(Fill(Shape({scores}), True), {keep})", f"LogicalAnd({causal}, {keep})")
    ones, huge = p.name(f"Cast({causal}, DstT=f32)"), p.choice(-1e9, -2e38)
    penalty = f"Mul(Sub(1.0, Cast({keep}, DstT=f32)), -1e9)"
    return p.choice(
        f"SelectV2({mask}, {scores}, {p.choice(huge, huge, -1.0)})",
        f"SelectV2(LogicalNot({mask}), {huge}, {scores})",
        f"AddV2({scores}, {penalty})",
        f"AddV2(Sub(Mul({scores}, {ones}), Mul(1e4, Sub(1.0, {ones}))), {penalty})",
    )


def attention(p, x, keep):
    def heads():
        layer = f"Einsum({x}, Reshape({weights(p, WIDTH, WIDTH)}, {[WIDTH, HEADS, DEPTH]}), equation='abc,cde->abde')"
        return p.name(f"AddV2({layer}, {weights(p, HEADS, DEPTH)})" if p.chance(0.7) else layer)

    q, k, v = heads(), heads(), heads()
    qt, kt, vt = (f"Transpose({each}, [0, 2, 1, 3])" for each in (q, k, v))
    scores = p.choice(
        f"Einsum({k}, Mul({q}, 0.3), equation='aecd,abcd->acbe')",
        f"Mul(Einsum({q}, {k}, equation='BTNH,BSNH->BNTS'), 0.25)",
        f"RealDiv(BatchMatMulV2({qt}, {kt}, adj_y=True), 3.0)",
    )
    shares = f"Softmax({masked(p, p.name(scores), keep)})"
    mixed = p.choice(
        f"Einsum({shares}, {v}, equation='BNTS,BSNH->BTNH')", f"Transpose(BatchMatMulV2({shares}, {vt}), [0, 2, 1, 3])"
    )
    return p.name(f"Einsum({mixed}, {weights(p, HEADS, DEPTH, WIDTH)}, equation='abcd,cde->abe')")


@pattern("f32", rank=2, weight=4, sharp=True)
def transformer_block(p, x):
    if not (state := as_tokens(p, x)):
        return None
    kept = f"Greater({x if x.rank == 2 else f'Sum(Sign({x}), [2])'}, {p.choice(0.0, -1.0, 9.0)})"
    keep = p.name(f"ExpandDims(ExpandDims({kept}, 1), 1)")
    for _ in range(p.rng.randint(1, 3)):
        state = p.choice(
            lambda x: layer_norm(p, p.name(f"AddV2({x}, {attention(p, x, keep)})")),
            lambda x: p.name(f"AddV2({x}, {attention(p, layer_norm(p, x), keep)})"),
            lambda x: layer_norm(p, p.name(dense(p, gelu(p, p.name(dense(p, x)))))),
        )(state)
    return p.emit(f"BatchMatMulV2({state}, {weights(p, WIDTH, 4)})", x, dims=(*x.dims[:2], 4), rounds=True)
