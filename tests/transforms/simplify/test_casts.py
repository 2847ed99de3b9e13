from support.tables import fires, stays, table


def chain(source, middle, target):
    return f"x: {source}[n]", f"y = Cast(Cast(x, DstT={middle}), DstT={target})"


test_casts = table(
    fires("drop-idle-casts", "x: f32", "y = Cast(x, DstT=f32)", "y = Identity(x)"),
    stays("drop-idle-casts", "x: f32", "y = Cast(x, DstT=f64)"),
    *[
        fires("merge-casts", *chain(*types), f"y = Cast(x, DstT={types[2]})", exact=True)
        for types in (("i32", "i64", "f32"), ("bool", "i32", "f32"), ("u8", "f32", "i32"), ("f16", "f32", "f64"))
    ],
    *[
        stays("merge-casts", *chain(*types))
        for types in (
            *(("f32", "i32", "f32"), ("f32", "f16", "f32"), ("f16", "bf16", "f32"), ("i32", "f32", "i32")),
            *(("i8", "u32", "i64"), ("i32", "bool", "i32"), ("i16", "f32", "i8")),
        )
    ],
    fires(
        "merge-casts-across-reshapes",
        "x: bool[n]",
        "y = Cast(ExpandDims(Cast(x, DstT=i32), 0), DstT=f32)",
        ops="Cast ExpandDims",
    ),
    stays("merge-casts-across-reshapes", "x: f32[n]", "y = Cast(ExpandDims(Cast(x, DstT=i32), 0), DstT=f32)"),
    fires("merge-bitcasts", "x: f32[n]", "y = Bitcast(Bitcast(x, type=u32), type=i32)", "y = Bitcast(x, type=i32)"),
    stays("merge-bitcasts", "x: i32[n]", "y = Bitcast(Bitcast(x, type=i16), type=u8)"),
    fires("choose-index-types", "x: f32[n,3]", "y = Cast(ArgMax(x, 1), DstT=i32)", "y = ArgMax(x, 1, output_type=i32)"),
    stays("choose-index-types", "x: f32[n,3]", "y = Cast(ArgMax(x, 1), DstT=f32)"),
)
