"""Feature code: many like chains of small ops, joined and fed to a dense layer."""

from random_graphs.program import is_filled, pattern
from random_graphs.readers import weights


def columns_of(p, x):
    """The names of a few vectors with one element for each row of x."""
    if x.rank == 0 or not all(map(is_filled, x.dims[1:])):
        return None
    rows = x if x.rank == 1 else p.name(f"Max({x}, {list(range(1, x.rank))})")
    scale = "{}.0" if x.is_float else "{}"
    return [p.name(f"Mul({rows}, {scale.format(index - 2)})") for index in range(p.rng.randint(5, 12))]


def make_ids(p, x, column, kind, size):
    if kind == "hash":
        return f"StringToHashBucketFast(AsString({column}), num_buckets={size})"
    if kind == "buckets":
        return f"Cast(Bucketize({column}, boundaries={[i - 1.0 for i in range(size - 1)]}), DstT=i64)"
    whole = f"Bucketize({column}, boundaries=[-2.0, 0.0, 1.0])" if x.is_float else column
    shifted = p.name(f"Sub(FloorMod({whole}, {size}), {p.choice(0, 1)})")
    return f"SelectV2(Less({shifted}, 0), AddV2({shifted}, {size}), {shifted})"


def encode(p, ids, kind, size):
    """Gives the text of a matrix, and its width."""
    if kind == "embedding":
        return f"Reshape(GatherV2({weights(p, size, 2)}, ExpandDims({ids}, 1), 0), [-1, 2])", 2
    depth = 40 + size
    if kind == "count":
        return f"DenseBincount(ExpandDims({ids}, 1), {depth}, f32([]), binary_output=True)", depth
    spread = p.name(ids)
    return f"OneHot({p.choice(spread, f'Sub(Mul({spread}, 20), 1)')}, {depth}, 1.0, 0.0)", depth


@pattern("f32", "i32", rank=1, sharp=True)
def joined_features(p, x):
    if not (columns := columns_of(p, x)):
        return None
    sources = p.rng.sample(("hash", "buckets", "wrapped"), p.choice(1, 1, 2))
    kinds = p.rng.sample(("embedding", "count", "one-hot", "number"), p.choice(1, 2))
    parts = []
    for column in columns:
        kind, size = p.choice(*kinds), p.choice(2, 3, 4, 6)
        if kind == "number":
            parts.append((f"ExpandDims(Mul(Sub(Cast({column}, DstT=f32), {size}.0), 0.{size}), 1)", 1))
        else:
            parts.append(encode(p, make_ids(p, x, column, p.choice(*sources), size), kind, size))
    texts, widths = zip(*parts)
    text, width = f"ConcatV2({', '.join(texts)}, {p.choice(1, -1)})", sum(widths)
    if p.chance(0.6):
        text, width = f"BiasAdd(MatMul({text}, {weights(p, width, 64)}), {weights(p, 64)})", 64
    elif kinds == ["embedding"] and p.chance():
        text, width = f"AddN({', '.join(texts)})", 2
    return p.emit(text, x, dtype="f32", dims=(x.dims[0], width), rounds=True)


@pattern("f32", "i32", rank=2, sharp=True)
def sparse_column(p, x):
    """As `safe_embedding_lookup_sparse` spells it, on the entries that are not 0."""
    if x.rank != 2:
        return None
    places, shape = p.name(f"Where({x})"), p.name(f"Shape({x}, out_type=i64)")
    ids = p.name(f"Sub(Bucketize(GatherNd({x}, {places}), boundaries=[-1.0, 0.5, 2.0]), {p.choice(0, 1)})")
    kept = p.name(f"Reshape(Where(GreaterEqual({ids}, 0)), [-1])")
    fill = p.name(f"SparseFillEmptyRows(GatherV2({places}, {kept}, 0), GatherV2({ids}, {kept}, 0), {shape}, 0)")
    rows = f"StridedSlice({fill}, [0, 0], [0, 1], [1, 1], begin_mask=1, end_mask=1, shrink_axis_mask=2)"
    combined = f"SparseSegment{p.choice('Sum', 'Mean', 'SqrtN')}({weights(p, 4, 3)}, {fill}[1], {rows})"
    text = f"SelectV2(Reshape({fill}[2], [-1, 1]), {p.choice(0.0, 0.0, 1.0)}, {combined})"
    return p.emit(text, x, dtype="f32", dims=(x.dims[0], 3), rounds=True)


@pattern("f32", rank=2)
def tiled_context(p, x):
    if x.rank != 2 or not is_filled(x.dims[1]):
        return None
    context = f"Tanh(MatMul(Sum({x}, 0, keep_dims=True), {weights(p, x.dims[1], 32)}))"
    parts = p.rng.sample([x.name, f"Tile({context}, Pack({p.dim(x, 0)}, 1))"], 2)
    text = f"MatMul(ConcatV2({', '.join(parts)}, 1), {weights(p, x.dims[1] + 32, 64)})"
    return p.emit(text, x, dims=(x.dims[0], 64), rounds=True)
