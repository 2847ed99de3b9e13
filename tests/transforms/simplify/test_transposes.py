from support.tables import fires, stays, table

X, C = "x: f32[n,3,2]", "x: c64[n,3]"
WIDE = "a: f32[n,128]; b: f32[128,128]"
AB, BATCH = "a: f32[3,n]; b: f32[3,2]", "a: f32[n,3,2]; b: f32[n,4,2]"

test_transposes = table(
    fires("drop-idle-transposes", "x: f32", "y = Transpose(x, [0, 1])", "y = Identity(x)"),
    fires("drop-idle-transposes", C, "y = ConjugateTranspose(x, [0, 1])", "y = Conj(x)"),
    fires("drop-idle-transposes", "x: f32[n,1,3]", "y = Transpose(x, [0, 2, 1])", "y = Reshape(x, [-1, 3, 1])"),
    stays("drop-idle-transposes", "x: f32[2,2]", "y = Transpose(x, [1, 0])"),
    stays("drop-idle-transposes", "x: c64[1,2]", "y = ConjugateTranspose(x, [1, 0])"),
    fires("merge-transposes", X, "y = Transpose(Transpose(x, [1, 2, 0]), [0, 2, 1])", "y = Transpose(x, [1, 0, 2])"),
    fires("merge-transposes", C, "y = Transpose(ConjugateTranspose(x, [1, 0]), [1, 0])", ops="ConjugateTranspose"),
    stays(
        "merge-transposes",
        "x: f32[2,3]; p: i32[2]",
        "y = Transpose(Transpose(x, p), [1, 0])",
        feeds=[{"x": [[1, 2, 3]] * 2, "p": [1, 0]}],
    ),
    fires("use-conjugate-transpose", C, "y = Conj(Transpose(x, [1, 0]))", "y = ConjugateTranspose(x, [1, 0])"),
    fires("use-conjugate-transpose", C, "y = ConjugateTranspose(Conj(x), [1, 0])", "y = Transpose(x, [1, 0])"),
    stays("use-conjugate-transpose", C, "y2 = Transpose(x, [1, 0]); y = Conj(y2)"),
)

test_products = table(
    fires("transpose-by-flags", AB, "y = MatMul(Transpose(a, [1, 0]), b)", "y = MatMul(a, b, transpose_a=True)"),
    fires(
        "transpose-by-flags",
        BATCH,
        "y = BatchMatMulV2(a, Transpose(b, [0, 2, 1]))",
        "y = BatchMatMulV2(a, b, adj_y=True)",
    ),
    fires("transpose-by-flags", C, "y = BatchMatMulV2(x, ConjugateTranspose(x, [1, 0]))", ops="BatchMatMulV2"),
    stays("transpose-by-flags", C, "y = BatchMatMulV2(x, Transpose(x, [1, 0]))"),
    stays("transpose-by-flags", C, "y = MatMul(x, ConjugateTranspose(x, [1, 0]))"),
    stays("transpose-by-flags", "x: f32[2,2,2]", "y = BatchMatMulV2(x, Transpose(x, [1, 0, 2]))"),
    stays("transpose-by-flags", AB, "y = MatMul(Transpose(a, [1, 0]), b)", math="exact"),
    fires(
        "swap-transposed-products",
        AB,
        "y = Transpose(MatMul(a, b, transpose_a=True), [1, 0])",
        "y = MatMul(b, a, transpose_a=True)",
    ),
    stays("swap-transposed-products", WIDE, "y = Transpose(MatMul(a, b), [1, 0])"),
    fires("swap-transposed-products", WIDE, "y = Transpose(MatMul(a, b, transpose_b=True), [1, 0])", ops="MatMul"),
    stays("transpose-einsum-results", WIDE, "y = Transpose(Einsum(b, b, equation='ij,jk->ik'), [1, 0])"),
    fires("transpose-einsum-results", WIDE, "y = Transpose(Einsum(a, b, equation='ij,jk->ijk'), [1, 0, 2])"),
    stays("swap-transposed-products", AB, "y2 = MatMul(a, b, transpose_a=True); y = Transpose(y2, [1, 0])"),
    fires(
        "transpose-einsum-operands",
        BATCH,
        "y = Einsum(Transpose(a, [1, 2, 0]), b, equation='ikn,njk->nij')",
        "y = Einsum(a, b, equation='nik,njk->nij')",
    ),
    stays("transpose-einsum-operands", X, "y = Einsum(Transpose(x, [1, 2, 0]), equation='...a->a...')"),
    fires(
        "transpose-einsum-results",
        BATCH,
        "y = Transpose(Einsum(a, b, equation='nik,njk->nij'), [1, 2, 0])",
        "y = Einsum(a, b, equation='nik,njk->ijn')",
    ),
    stays("transpose-einsum-results", X, "y = Transpose(Einsum(x, equation='...a->a...'), [1, 2, 0])"),
    fires("reduce-without-transposing", X, "y = Mean(Transpose(x, [0, 2, 1]), 2)", "y = Mean(x, [1])"),
    stays("reduce-without-transposing", X, "y = Mean(Transpose(x, [0, 2, 1]), 0)"),
    stays("reduce-without-transposing", X, "y = Mean(Transpose(x, [0, 2, 1]), 2, keep_dims=True)"),
)
