"""Patterns of transformers and recurrent nets."""

from random_graphs.program import is_filled, pattern
from support import cells
from support.graphs import function


def dense(p, rows, width, size):
    return f"BiasAdd(MatMul({rows}, {p.const('f32', [width, size])}), {p.const('f32', [size])})"


@pattern("f32", rank=2, weight=3)
def attention(p, x):
    """With three layers as in BERT, or with one and a Split as in GPT-2."""
    x = x if x.rank > 2 else p.emit(f"ExpandDims({x}, 0)", x, dims=(1, *x.dims), shared=False)
    if x.rank != 3 or not is_filled(width := x.dims[2]):
        return None
    rows = p.name(f"Reshape({x}, [-1, {width}])")
    target = p.name(f"Pack({p.dim(x, 0)}, {p.dim(x, 1)}, 2, 2)")
    if p.chance():
        layers = [dense(p, rows, width, 4) for _ in range(3)]
    else:
        parts = p.name(f"Split(1, {dense(p, rows, width, 12)}, num_split=3)")
        layers = [f"{parts}[{port}]" for port in p.rng.sample(range(3), 3)]
    q, k, v = (f"Transpose(Reshape({layer}, {target}), [0, 2, 1, 3])" for layer in layers)
    scores = f"{p.choice('Mul', 'RealDiv')}(BatchMatMulV2({q}, {k}, adj_y=True), {p.choice(0.25, 8.0, -0.5, 3.0)})"
    return p.emit(f"BatchMatMulV2(Tanh({scores}), {v})", x, dims=(x.dims[0], 2, x.dims[1], 2), rounds=True)


@pattern("f32", rank=3)
def heads_of_any_length(p, x):
    """Many restored matrices share a target with -1, which an empty batch leaves undecided."""
    if x.rank != 3 or x.dims[2] != 4:
        return None
    rows, target = p.name(f"Reshape({x}, [-1, 4])"), p.name(f"Pack({p.dim(x, 0)}, -1, 2, 2)")
    ops = p.rng.sample(["Abs", "Neg", "Relu", "Square", "Relu6"], p.choice(1, 4, 5))
    heads = ", ".join(f"Reshape(Reshape({op}({rows}), Shape({x})), {target})" for op in ops)
    return p.emit(f"AddN({heads})", x, dims=(x.dims[0], p.size(), 2, 2), rounds=True)


@pattern("f32", rank=2)
def gates(p, x):
    if not is_filled(width := x.dims[-1]):
        return None
    rows = p.name(f"Reshape({x}, [-1, {width}])")
    parts = p.name(f"Split({p.choice(1, -1)}, {dense(p, rows, width, 4)}, num_split=2)")
    first, second = (f"{parts}[{port}]" for port in p.rng.sample(range(2), 2))
    shifted = f"{p.choice('AddV2', 'AddV2', 'Sub')}({second}, {p.const('f32', p.choice([], [2], [1, 2]))})"
    text = f"Mul(Tanh({p.choice(first, first, second)}), Sigmoid({shifted}))"
    return p.emit(text, x, dims=(p.size(), 2), rounds=True)


@pattern("f32", rank=1, weight=2)
def recurrence(p, x):
    """As Keras writes it: two counters, and a list of every turn's state."""
    if x.dims[0] == 0:  # TensorFlow does not import a slice of a stack that it knows to be empty
        return None
    state = "turn: i32; most: i32; i: i32; limit: i32; h: f32; seen: variant; fixed: f32"
    test, body = (f"g{len(p.functions) + offset}" for offset in range(2))
    updates = f"""
        next_turn = AddV2(turn, {p.choice(1, 1, 1, 2)}); j = AddV2(i, 1)
        same_most = Identity(most); k = Identity(limit); same = Identity(fixed)
        new = Tanh(AddV2(h, {p.choice("Neg(fixed)", "Square(fixed)", "Cast(turn, DstT=f32)")}))
        kept = TensorListSetItem(seen, {p.choice("i", "i", "i", "0")}, {p.choice("new", "new", "new", "h")})
    """
    p.functions.append(function(test, state, "r = LogicalAnd(Less(turn, most), Less(i, limit))", "r"))
    p.functions.append(function(body, state, updates, "next_turn, same_most, j, k, new, kept, same"))
    length = p.name(p.choice("i32(1)", "i32(3)", p.dim(x, 0), f"Maximum({p.dim(x, 0)}, 1)"))
    seen = f"TensorListReserve(Shape({x}), {length}, element_dtype=f32)"
    attrs = f"cond=fn('{test}'), body=fn('{body}'), _lower_using_switch_merge={p.chance()}"
    ends = p.name(f"While(i32({p.choice(0, 0, 0, 1)}), {length}, i32(0), {length}, {x}, {seen}, {p.peer(x)}, {attrs})")
    stack, at = f"TensorListStack({ends}[5], Shape({x}), element_dtype=f32)", p.choice(-1, -1, -1, 0)
    return p.emit(f"StridedSlice({stack}, [{at}], [{at + 1}], [1], shrink_axis_mask=1)", x, rounds=True)


@pattern("f32", rank=2, weight=2)
def recurrent_layer(p, x):
    x = x if x.rank > 2 else p.emit(f"ExpandDims({x}, 1)", x, dims=(x.dims[0], 1, x.dims[1]), shared=False)
    if x.rank != 3 or x.dims[0] == 0 or not is_filled(width := x.dims[2]):
        return None
    name = f"{p.prefix}layer{len(p.functions)}"
    mask = None if x.is_rounded or p.chance(0.3) else f"Greater(Slice({x}, [0, 0, 0], [-1, -1, 1]), 0.0)"
    start = p.choice(None, None, f"Tanh(Sum(Tile(Slice({x}, [0, 0, 0], [-1, -1, 1]), [1, 1, {cells.UNITS}]), 0))")
    details = {"cell": p.choice(*cells.GATES), "masked": p.choice("hold", "zero"), "seed": p.rng.randrange(100)}
    turns = p.choice(None, None, None, f"Minimum({name}_n, 2)")
    text, functions = cells.layer(name, x, width, mask=mask, start=start, turns=turns, **details)
    p.lines += map(str.strip, text.strip().splitlines())
    p.functions += functions
    result, dims = p.choice(("all", (x.dims[0], p.size())), ("h", (p.size(),)), ("c", (p.size(),)))
    if p.chance(0.4):
        back, other = p.name(f"ReverseV2({x}, [0])"), f"{name}back"
        mask, details["seed"] = mask and f"ReverseV2({mask}, [0])", p.rng.randrange(100)
        text, functions = cells.layer(other, back, width, mask=mask, start=start, **details)
        p.lines += map(str.strip, text.strip().splitlines())
        p.functions += functions
        return p.emit(f"AddV2({name}_{result}, {other}_{result})", x, dims=(*dims, cells.UNITS), rounds=True)
    return p.emit(f"Identity({name}_{result})", x, dims=(*dims, cells.UNITS), rounds=True)
