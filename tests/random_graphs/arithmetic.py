"""Patterns of elementwise arithmetic, logic, reductions and layers with weights."""

from random_graphs.program import is_filled, pattern, with_size, without

NUMERIC = ("f32", "i32", "i64", "f64")
FLOAT = ("f32", "f64")


def either_order(p, op, a, b):
    return f"{op}({a}, {b})" if p.chance() else f"{op}({b}, {a})"


@pattern(*NUMERIC, weight=3)
def binary(p, x):
    op = p.choice("Add", "AddV2", "Sub", "Mul", "Mul", "SquaredDifference")
    return p.emit(either_order(p, op, x, p.operand(x)), x, rounds=x.is_float)


@pattern(*NUMERIC, weight=2)
def neutral(p, x):
    op, fill = p.choice(("Mul", 1), ("Mul", 0), ("AddV2", 0), ("Sub", 0), ("Mul", -1), ("AddV2", -0.0))
    if p.chance(0.2) and x.rank < 4:
        return p.emit(either_order(p, op, x, p.const(x.dtype, [2] + [1] * x.rank, fill)), x, dims=(2, *x.dims))
    filled = f"Fill(Shape({x}), {p.const(x.dtype, (), fill)})"
    other = p.choice(p.broadcastable(x, fill=fill), filled, f"{'OnesLike' if fill == 1 else 'ZerosLike'}({x})")
    return p.emit(either_order(p, op, x, other), x)


@pattern(*NUMERIC, sharp=True)
def division(p, x):
    op = (
        p.choice("RealDiv", "FloorDiv", "DivNoNan")
        if x.is_float
        else p.choice("Div", "FloorDiv", "FloorMod", "TruncateDiv")
    )
    return p.emit(f"{op}({x}, {p.broadcastable(x, among=(1, 1, 2, -2, 4))})", x)


@pattern(*FLOAT)
def quotient(p, x):
    positive = p.emit(f"AddV2(Abs({p.peer(x)}), 1.0)", x, rounds=True)
    forms = (
        f"RealDiv(1.0, {positive})",
        f"RealDiv(0.0, {positive})",
        f"RealDiv({positive}, {positive})",
        f"RealDiv({x}, 3.0)",
    )
    more = (f"RealDiv({x}, Sqrt({positive}))", f"Reciprocal(Reciprocal({positive}))", f"Log(AddV2({positive}, 1.0))")
    return p.emit(p.choice(*forms, *more, f"Pow({positive}, {p.choice(0.0, 1.0, 2.0, -1.0, 0.5, -0.5)})"), x)


@pattern(*NUMERIC, weight=2)
def signs_and_squares(p, x):
    y = p.peer(x)
    c = p.broadcastable(x)
    forms = (f"Neg(Neg({x}))", f"AddV2({y}, Neg({x}))", f"Sub({y}, Neg({x}))", f"Mul(Neg({x}), {c})", f"Abs(Abs({x}))")
    more = (
        f"Mul({x}, {x})",
        f"Square(Sub({x}, {y}))",
        f"Sub({x}, {x})",
        f"AddN({x}, {x}, {x})",
        f"AddN({x})",
        f"Neg({x})",
    )
    sums = (
        f"AddV2(AddV2({x}, {y}), {p.peer(x)})",
        f"AddV2(Mul({x}, {y}), Mul({x}, {p.peer(x)}))",
        f"Mul(Mul({x}, {c}), {c})",
    )
    return p.emit(p.choice(*forms, *more, *sums), x, rounds=x.is_float)


@pattern(*FLOAT, weight=2)
def clamp(p, x):
    bound = p.const(x.dtype)
    forms = (f"Maximum({x}, 0.0)", f"Minimum(Relu({x}), 6.0)", f"Relu(Relu({x}))", f"Relu6(Relu({x}))", f"Relu({x})")
    more = (
        f"Maximum({x}, Mul({x}, 0.25))",
        f"Maximum(Maximum({x}, {bound}), 1.0)",
        f"Minimum({x}, {x})",
        f"Minimum({x}, {bound})",
    )
    return p.emit(p.choice(*forms, *more), x)


@pattern("f32")
def smooth(p, x):
    tame = p.emit(f"{p.choice('Tanh', 'Sigmoid')}({x})", x, rounds=True)
    if x.rank and isinstance(x.dims[-1], int) and x.dims[-1] and p.chance():
        exp = p.emit(f"Exp({tame})", x)
        return p.emit(p.choice(f"Log(Softmax({tame}))", f"RealDiv({exp}, Sum({exp}, [-1], keep_dims=True))"), x)
    return p.emit(p.choice(f"Sub(Exp({tame}), 1.0)", f"Mul({x}, Sigmoid({x}))", f"Erf({tame})"), x)


@pattern(*FLOAT, sharp=True)
def rounding(p, x):
    return p.emit(f"{p.choice('Floor', 'Ceil', 'Round')}({p.choice('Floor', 'Round', 'Identity')}({x}))", x)


@pattern(*NUMERIC, sharp=True, weight=2)
def compare(p, x):
    other = p.operand(x)
    if p.is_rounded:
        return None
    test = f"{p.choice('Less', 'Equal', 'GreaterEqual', 'NotEqual', 'Greater')}({x}, {other})"
    return p.emit(p.choice(test, f"LogicalNot({test})"), x, dtype="bool")


@pattern("bool", weight=4)
def logic(p, x):
    op = p.choice("LogicalAnd", "LogicalOr")
    other = p.peer(x) if p.chance() else p.broadcastable(x, among=(0, 1))
    return p.emit(p.choice(either_order(p, op, x, other), f"LogicalNot(LogicalNot({x}))"), x)


@pattern(weight=2)
def select(p, x):
    masks = [v for v in p.values if v.dtype == "bool" and v.dims == x.dims]
    mask = p.choice(*masks, p.const("bool", (), among=(0, 1)), f"Fill(Shape({x}), {p.choice(True, False)})")
    condition = p.choice(mask, f"LogicalNot({mask})")
    if p.chance():
        return p.emit(f"Select({condition}, {x}, {p.peer(x)})", x)
    return p.emit(f"SelectV2({condition}, {p.choice(p.operand(x), f'ZerosLike({x})')}, {x})", x)


@pattern(sharp=True, weight=2)
def cast(p, x):
    # A float that is out of an integer's range has no defined result.
    choices = ("f32", "f64", "bool") if x.is_float else ("f32", "i32", "i64", "bool", x.dtype)
    middle = p.emit(f"Cast({x}, DstT={(dtype := p.choice(*choices))})", x, dtype=dtype)
    last = p.choice("f32", "f64", "bool") if middle.is_float else p.choice(x.dtype, "f32", "i64")
    return p.emit(f"Cast({middle}, DstT={last})", x, dtype=last)


@pattern(*NUMERIC, rank=1, weight=2)
def reduction(p, x):
    axis, spelled = p.axis(x)
    op = p.choice("Sum", "Max", "Min", "Mean" if x.is_float and x.dims[axis] in (1, 2, 3, 4) else "Sum")
    kept, dropped = with_size(x.dims, axis, 1), without(x.dims, axis)
    text, dims = p.choice(
        (f"{op}({x}, [{spelled}], keep_dims=True)", kept),
        (f"ExpandDims({op}({x}, [{spelled}]), {axis})", kept),
        (f"{op}({x}, {spelled})", dropped),
        (f"{op}({x}, i32([]))", x.dims),
        (f"Sum({x}, Range(0, Rank({x}), 1))", ()),
    )
    return p.emit(text, x, dims=dims, rounds=x.is_float)


def affine(p, x):
    """Scales and shifts along the last axis, as batch norms leave them."""
    channels = x.dims[-1]
    for _ in range(p.rng.randint(0, 3)):
        vector = p.const("f32", p.choice([channels], [1] * (x.rank - 1) + [channels], []), among=(1, 2, -1, 0.5, 3))
        text = p.choice(
            *(either_order(p, op, x, vector) for op in ("Mul", "AddV2", "Sub")),
            f"BiasAdd({x}, {p.const('f32', [channels])})",
        )
        x = p.emit(text, x, rounds=True, shared=p.chance(0.2))
    return x


@pattern("f32", rank=2, weight=3)
def dense(p, x):
    width, units, is_transposed = x.dims[-1], p.choice(1, 2, 4), p.chance(0.3)
    if not isinstance(width, int) or not width:
        return None
    x = affine(p, x) if p.chance(0.3) else x
    weights = p.const("f32", [units, width] if is_transposed else [width, units])
    dims = (*x.dims[:-1], units)
    if x.rank == 2:
        text = f"MatMul({x}, {weights}, transpose_b={is_transposed})"
    elif p.chance(0.3):
        text = f"BatchMatMulV2({x}, {weights}, adj_y={is_transposed})"
    else:
        target = ", ".join(p.dim(x, axis) for axis in range(x.rank - 1))
        product = f"MatMul(Reshape({x}, [-1, {width}]), {weights}, transpose_b={is_transposed})"
        text = f"Reshape({product}, Pack({target}, {units}))"
    return p.emit(f"Identity({affine(p, p.emit(text, x, dims=dims, rounds=True, shared=p.chance(0.2)))})", x, dims=dims)


@pattern("f32", rank=2)
def gram(p, x):
    order = [*range(x.rank - 2), x.rank - 1, x.rank - 2]
    text = f"{'MatMul' if x.rank == 2 else 'BatchMatMulV2'}({x}, Transpose({p.peer(x)}, {order}))"
    return p.emit(p.choice(text, f"Transpose({text}, {order})"), x, dims=(*x.dims[:-1], x.dims[-2]), rounds=True)


@pattern("f32", rank=4, weight=12)
def convolution(p, x):
    if x.rank != 4 or not all(map(is_filled, x.dims[1:])):
        return None
    x = affine(p, x) if p.chance(0.3) else x
    (batch, height, width, channels), kernel, stride = x.dims, p.choice(1, 2, 3), p.choice(1, 1, 2)
    padding, source = p.choice("SAME", "VALID"), x.name
    if padding == "VALID":
        before, after = p.choice(0, 1), p.choice(1, 2) if kernel > min(height, width) else p.choice(0, 1)
        source = f"Pad({x}, [[0, 0], [{before}, {after}], [{before}, {after}], [0, 0]])"
        height, width = (size + before + after - kernel + 1 for size in (height, width))
    if min(height, width) < 1:
        return None
    op, depth = p.choice(("Conv2D", 2), ("DepthwiseConv2dNative", 2 * channels))
    filters = p.const("f32", [kernel, kernel, channels, 2])
    dims = (batch, -(-height // stride), -(-width // stride), depth)
    y = p.emit(
        f"{op}({source}, {filters}, strides=[1, {stride}, {stride}, 1], padding='{padding}')",
        x,
        dims=dims,
        rounds=True,
        shared=p.chance(0.2),
    )
    if p.chance():
        statistics = ", ".join(p.const("f32", [depth], among=(1, 2, 0.5)) for _ in range(4))
        y = p.emit(f"FusedBatchNormV3({y}, {statistics}, is_training=False, epsilon=0.25)", y)
    return p.emit(f"Identity({affine(p, y)})", y)
