"""Slices, gathers and strides after deep chains, which are wide enough for moving them to pay."""

import numpy as np

from random_graphs.program import is_filled, pattern, with_size, without

WIDTH = 48


def weights(p, *dims):
    name = f"{p.prefix}c{len(p.arrays)}"
    scale = np.prod(dims[:-1]) ** -0.5
    p.arrays[name] = np.random.default_rng(p.rng.getrandbits(32)).normal(0, scale, dims).astype("float32")
    return f"Const({name})"


def as_tokens(p, x):
    """The text of a value of shape [batch, length, WIDTH], with its first two sizes."""
    if x.rank not in (2, 3) or (x.rank == 3 and not is_filled(x.dims[2])):
        return None
    rows, width = (x, x.dims[2]) if x.rank == 3 else (f"ExpandDims({x}, 2)", 1)
    return p.name(f"Tanh(BatchMatMulV2({rows}, {weights(p, width, WIDTH)}))")


def dense(p, x):
    flat = f"BiasAdd(MatMul(Reshape({x}, [-1, {WIDTH}]), {weights(p, WIDTH, WIDTH)}), {weights(p, WIDTH)})"
    batch = f"StridedSlice(Shape({x}), [0], [1], [1], shrink_axis_mask=1)"
    return p.choice(
        f"Reshape({flat}, Shape({x}))",
        f"Reshape({flat}, Pack({batch}, -1, {WIDTH}))",
        f'Einsum({x}, {weights(p, WIDTH, WIDTH)}, equation="abc,cd->abd")',
        f"BatchMatMulV2({x}, {weights(p, WIDTH, WIDTH)}, adj_y=True)",
    )


def step(p, x, earlier):
    """Most keep the positions apart, and some do not."""
    options = (
        lambda: f"Tanh({dense(p, x)})",
        lambda: f"AddV2({dense(p, x)}, {earlier})",
        lambda: f"Sub({x}, Mean({x}, [{p.choice(2, -1, -1, 1)}], keep_dims=True))",
        lambda: f"Softmax({x})",
        lambda: f"ConcatV2(Split(2, {x}, num_split=2)[1], Slice({earlier}, [0, 0, 0], [-1, -1, {WIDTH // 2}]), -1)",
        lambda: f"Transpose(Neg(Transpose({x}, [1, 0, 2])), [1, 0, 2])",
        lambda: f"BatchMatMulV2(Softmax(BatchMatMulV2({x}, {earlier}, adj_y=True)), {earlier})",
        lambda: f"{p.choice('Cumsum', 'ReverseV2')}({x}, AXIS)",
    )
    text = p.choice(*options[:2], *options)()
    axis = p.choice(0, 1, 2)
    return p.name(text.replace("AXIS", f"[{axis}]" if text.startswith("Reverse") else str(axis)))


@pattern("f32", rank=2, weight=4)
def read_after_a_chain(p, x):
    if not (first := as_tokens(p, x)):
        return None
    chain = [first]
    for _ in range(p.rng.randint(2, 5)):
        chain.append(step(p, chain[-1], p.choice(*chain)))
    last, dims = p.name(f"BatchMatMulV2({chain[-1]}, {weights(p, WIDTH, 4)})"), (*x.dims[:2], 4)
    axis, kind = p.choice(1, 1, 1, 0, 2), p.choice("position", "span", "gather")
    size, front = dims[axis], [0] * axis
    if kind != "span" and is_filled(size):
        index = p.rng.randrange(size)
        shrunk = (
            f"{[*front, index - size * p.chance()]}, {[*front, 0]}, {[1] * (axis + 1)}, shrink_axis_mask={1 << axis}"
        )
        masks = f"begin_mask={(1 << axis) - 1}, end_mask={(1 << axis) - 1}"
        text = f"GatherV2({last}, {index}, {axis})" if kind == "gather" else f"StridedSlice({last}, {shrunk}, {masks})"
        return p.emit(text, x, dims=without(dims, axis), rounds=True)
    begin, end, stride = p.choice((0, 1, 1), (-1, None, 1), (0, None, 2), (1, None, 2), (1, -1, 1), (-1, None, -2))
    masks = f"begin_mask={(1 << axis) - 1}, end_mask={(1 << axis + (end is None)) - 1}"
    text = f"StridedSlice({last}, {[*front, begin]}, {[*front, end or 0]}, {[1] * axis + [stride]}, {masks})"
    count = len(range(size)[begin:end:stride]) if isinstance(size, int) else p.size()
    return p.emit(text, x, dims=with_size(dims, axis, count), rounds=True)


@pattern("f32", rank=2, weight=2)
def stride_after_a_block(p, x):
    if not (tokens := as_tokens(p, x)):
        return None

    def conv(image, window, stride=1, depth=8, padding="SAME"):
        strides = [1, stride, stride, 1]
        return f'Conv2D({image}, {weights(p, *window, 8, depth)}, strides={strides}, padding="{padding}")'

    sizes = f"ConcatV2(Slice(Shape({tokens}), [0], [2]), [6, 8], 0)"
    image = p.name(f"Pad(Reshape({tokens}, {sizes}), [[0, 0], [2, 1], [0, {p.choice(0, 1)}], [0, 0]])")
    block = conv(f"Relu({conv(image, p.choice((3, 3), (2, 3), (1, 1)))})", p.choice((1, 1), (1, 1), (3, 1)))
    joined = f"Relu({p.choice(f'AddV2({block}, {image})', block)})"
    result = conv(joined, p.choice((1, 1), (1, 1), (2, 2)), p.choice(2, 3), 2, p.choice("SAME", "VALID"))
    return p.emit(f"Mean({result}, [2])", x, dims=(x.dims[0], p.size(), 2), rounds=True)
