"""Patterns that TensorFlow's own optimizers get wrong once a weight is a constant, or two ops are neighbours."""

from random_graphs.program import is_filled, pattern


@pattern("f32", "f64", sharp=True)
def buckets(p, x):
    """Whole multiples of the width lie right on the edge of a bucket."""
    width = p.const(x.dtype, among=(41, 47, 49, 55, 3, 10))
    multiple = p.name(f"Abs(Mul(Floor({x}), {width}))")
    quotient = f"RealDiv({multiple}, {width})"
    quotient = p.choice(quotient, f"Neg({quotient})", f"Mul({quotient}, {p.const(x.dtype, among=(1, 2, 3))})")
    if p.chance(0.3):
        return p.emit(f"{p.choice('Less', 'Greater', 'Equal')}({quotient}, Floor({x}))", x, dtype="bool")
    return p.emit(f"{p.choice('Floor', 'Ceil')}({quotient})", x)


@pattern("f32", sharp=True)
def guarded_logarithm(p, x):
    share, one = p.name(f"Minimum(Abs({x}), 1.0)"), p.const("f32", fill=1)
    guard = p.const("f32", among=(1e-9, 1e-12))
    rest = p.choice(f"Sub({one}, {share})", f"AddV2(Neg({share}), {one})", f"Sub(Maximum({share}, 1.0), {share})")
    return p.emit(f"Log(AddV2({rest}, {guard}))", x, rounds=True)


@pattern("f32", rank=2, sharp=True)
def normalization(p, x):
    axes = [1, 2] if x.rank == 4 and p.chance() else [p.choice(x.rank - 1, x.rank - 1, -1)]
    if not all(is_filled(x.dims[axis]) for axis in (*axes, -1)):
        return None
    mean = p.name(f"Mean({x}, {axes}, keep_dims=True)")
    variance = f"Mean(SquaredDifference({x}, StopGradient({mean})), {axes}, keep_dims=True)"
    total = f"AddV2({variance}, {p.const('f32', among=(0.001, 0.5))})"
    gamma, beta = (p.const("f32", p.choice(x.dims[-1:], x.dims[-1:], ()), among=(2, 3, -1)) for _ in range(2))
    if p.chance():
        return p.emit(f"AddV2(Mul(RealDiv(Sub({x}, {mean}), Sqrt({total})), {gamma}), {beta})", x, rounds=True)
    scale = p.name(f"Mul(Rsqrt({total}), {gamma})")
    return p.emit(f"AddV2(Mul({x}, {scale}), Sub({beta}, Mul({mean}, {scale})))", x, rounds=True)


@pattern("f32", rank=2, weight=2)
def activated_layer(p, x):
    if x.rank not in (2, 4) or not all(map(is_filled, x.dims[1:])):
        return None
    groups = 2 if x.rank == 4 and x.dims[-1] % 2 == 0 and p.chance() else 1
    weights = p.const("f32", [1] * (x.rank - 2) + [x.dims[-1] // groups, 2])
    layer = f"MatMul({x}, {weights})" if x.rank == 2 else f"Conv2D({x}, {weights}, strides=[1,1,1,1], padding='SAME')"
    layer = p.choice(layer, f"Mul({layer}, {p.const('f32', [2], among=(1, 2, 3))})")
    h = p.name(f"{p.choice('BiasAdd', 'AddV2')}({layer}, {p.const('f32', [2])})")
    sixth, root = p.const("f32", among=(1 / 6, 0.175)), p.const("f32", among=(0.5**0.5, 0.7))
    text = p.choice(
        f"{p.choice('Relu', 'Relu6', 'Elu', 'Tanh')}({h})",
        f"Maximum({h}, {p.const('f32', fill=0)})",
        f"Maximum({h}, Mul({h}, {p.const('f32', among=(0.25, 2))}))",
        f"Mul(Mul({h}, {sixth}), Relu6(AddV2({h}, 3.0)))",
        f"Mul(Mul(AddV2(Erf(Mul({h}, {root})), 1.0), 0.5), {h})",
    )
    return p.emit(text, x, dims=(*x.dims[:-1], 2), rounds=True)
