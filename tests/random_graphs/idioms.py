"""Patterns of several ops that exporters write together, and that single steps would hardly ever line up."""

from random_graphs.program import is_filled, pattern, with_size, without


@pattern("f32", "i32", rank=2)
def reduce_twice(p, x):
    op = p.choice("Sum", "Max", "Min", "Mean") if all(map(is_filled, x.dims)) else "Sum"
    keeps = p.chance()
    for _ in range(2):
        axis, spelled = p.axis(x)
        dims = with_size(x.dims, axis, 1) if keeps else without(x.dims, axis)
        x = p.emit(f"{op}({x}, {spelled}, keep_dims={keeps})", x, dims=dims, rounds=x.is_float, shared=p.chance(0.2))
    return p.emit(f"Identity({x})", x)


@pattern("f32", rank=1)
def moments(p, x):
    axis, spelled = p.axis(x)
    if not is_filled(size := x.dims[axis]):
        return None
    mean = f"Mean({x}, {spelled}, keep_dims=True)"
    centred = p.name(f"Sub({x}, {mean})")
    variance, error = (
        f"Mean({each}, {p.choice(axis, spelled)}, keep_dims=True)" for each in (f"Square({centred})", centred)
    )
    total = f"Sum({x}, {spelled}, keep_dims=True)"
    text = p.choice(
        f"Sub({variance}, Square({error}))",
        f"RealDiv({total}, {float(p.choice(size, size, size + 1))})",
        f"Mul({1 / size}, {total})",
        f"{p.choice('Max', 'Min')}({p.choice('Tanh', 'Relu', 'Neg')}({x}), {spelled}, keep_dims=True)",
    )
    return p.emit(text, x, dims=with_size(x.dims, axis, 1), rounds=True)


@pattern("f32", rank=2)
def einsum(p, x):
    labels, order = "abcd"[: x.rank], p.rng.sample(range(x.rank), x.rank)
    dims = [x.dims[axis] for axis in order]
    if x.rank > len(labels) or not is_filled(dims[-1]):
        return None
    weights = p.const("f32", [dims[-1], 2])
    product = f"Einsum(Transpose({x}, {order}), {weights}, equation='{labels},{labels[-1]}z->{labels[:-1]}z')"
    dims[-1] = 2
    p.rng.shuffle(order)
    return p.emit(f"Transpose({product}, {order})", x, dims=[dims[axis] for axis in order], rounds=True)


@pattern("f32", rank=4, weight=2)
def atrous_convolution(p, x):
    if x.rank != 4 or not all(map(is_filled, x.dims[1:])):
        return None
    margin = p.choice(1, 1, 2)
    pads = [[margin, margin + size % 2] for size in x.dims[1:3]]
    crops = [[0, size % 2] for size in x.dims[1:3]]
    filters = p.const("f32", [2, 2, x.dims[3], 2])
    layer = f"Conv2D(SpaceToBatchND({x}, [2, 2], {pads}), {filters}, strides=[1, 1, 1, 1], padding='VALID')"
    layer = p.choice(layer, layer, f"BiasAdd({layer}, {p.const('f32', [2])})")
    dims = (x.dims[0], *(size + 2 * margin - 2 for size in x.dims[1:3]), 2)
    return p.emit(f"Relu(BatchToSpaceND({layer}, [2, 2], {crops}))", x, dims=dims, rounds=True)


@pattern("f32", "i32", rank=1, sharp=True)
def convert(p, x):
    axis, spelled = p.axis(x)
    if is_filled(x.dims[axis]) and p.chance(0.3):
        # Among NaNs the position of the largest element is not defined.
        search = f"{p.choice('ArgMax', 'ArgMin')}(Cast(Greater({x}, {p.const(x.dtype)}), DstT=i32), {spelled})"
        return p.emit(f"Cast({search}, DstT=i32)", x, dtype="i32", dims=without(x.dims, axis))
    if p.chance():
        other = "i32" if x.is_float else "f32"
        return p.emit(f"Bitcast(Bitcast({x}, type={other}), type={x.dtype})", x)
    middle = p.choice("f64", "f16") if x.is_float else p.choice("i64", "f32")
    return p.emit(f"Cast(Reshape(Cast({x}, DstT={middle}), [-1]), DstT={x.dtype})", x, dims=[p.size()])


@pattern("f32", "i32", sharp=True)
def neither(p, x):
    first, second = (f"LogicalNot({op}({x}, {p.operand(x)}))" for op in ("Less", "Greater"))
    if p.is_rounded:
        return None
    return p.emit(f"{p.choice('LogicalAnd', 'LogicalOr')}({first}, {second})", x, dtype="bool")


@pattern("f32", "i32", rank=1)
def look_up(p, x):
    if not is_filled(size := x.dims[0]):
        return None
    order = p.choice(list(range(size)), p.rng.sample(range(size), size))
    positions = [[position] for position in order]
    if p.chance() and all(map(is_filled, x.dims)):  # TensorFlow does not import a scatter into an empty tensor
        return p.emit(
            p.choice(f"TensorScatterUpdate({p.peer(x)}, {positions}, {x})", f"ScatterNd({positions}, {x}, Shape({x}))"),
            x,
        )
    ids = p.name(f"Unique(FloorMod(Add(i32([0, 3, 0]), Size({p.rng.choice(p.values)})), {size}))")
    return p.emit(f"GatherV2(GatherV2({x}, {ids}[0], 0), {ids}[1], 0)", x, dims=with_size(x.dims, 0, 3))


@pattern()
def take_a_part(p, x):
    axis = p.rng.randint(0, x.rank)
    return p.emit(f"GatherV2(Pack({x}, {p.peer(x)}, axis={axis}), {p.choice(0, 1)}, {axis})", x)


@pattern("f32", "i32")
def containers(p, x):
    items = f"TensorListReserve(-1, 2, element_dtype={x.dtype})"
    for position in p.choice((0, 1), (1, 0), (0, 1, 0)):
        items = f"TensorListSetItem({items}, {position}, {p.peer(x)})"
    if x.rank < 4 and p.chance():
        return p.emit(f"TensorListStack({items}, -1, element_dtype={x.dtype})", x, dims=(2, *x.dims))
    if x.rank and is_filled(x.dims[0]):
        rows, index = f"TensorListFromTensor({x}, -1)", p.rng.randrange(x.dims[0])
        return p.emit(f"TensorListGetItem({rows}, {index}, -1, element_dtype={x.dtype})", x, dims=x.dims[1:])
    array = p.name(f"TensorArrayV3(2, dtype={x.dtype}, dynamic_size={(grows := p.chance(0.3))})")
    written = f"TensorArrayWriteV3({array}[0], {p.choice(0, 1 + 2 * grows)}, {x}, {array}[1])"
    return p.emit(f"TensorArraySizeV3({array}[0], {written})", x, dtype="i32", dims=())


@pattern("f32", rank=2)
def conjugate(p, x):
    order = p.rng.sample(range(x.rank), x.rank)
    steps = ["Conj({})", f"{p.choice('Transpose', 'ConjugateTranspose')}({{}}, {order})"]
    inner, outer = p.rng.sample(steps, 2)
    number = outer.format(inner.format(f"Complex({x}, {p.peer(x)})"))
    return p.emit(f"{p.choice('Real', 'Imag')}({number})", x, dims=[x.dims[axis] for axis in order])


@pattern("i32", rank=1)
def reduce_over_computed_axes(p, x):
    turn = f"FloorMod(Size({p.rng.choice(p.values)}), {x.rank})"
    return p.emit(f"Sum({x}, FloorMod(AddV2(i32({list(range(x.rank))}), {turn}), {x.rank}))", x, dims=())
