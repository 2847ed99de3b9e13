"""The bound on attention scores holds for the worst tokens, and is not far above them."""

import numpy as np
import pytest

from support import oracle
from support.graphs import graph
from support.scopes import analyzed
from tftrim.views.magnitudes import Magnitudes

NORMALIZED = "n = Mul(x, Rsqrt(AddV2(Mean(Square(x), [1], keep_dims=True), 1e-6)))"
JOINT = "j = BiasAdd(MatMul(BiasAdd(Mul(n, gamma), beta), w), bias)"
HEADS = {
    "split first": """a, b = Split(1, j, num_split=2)
        q = Transpose(Reshape(a, [1, -1, 2, 4]), [0, 2, 1, 3])
        k = Transpose(Reshape(b, [1, -1, 2, 4]), [0, 2, 3, 1])
        y = BatchMatMulV2(q, k)""",
    "split last": """a, b = Split(1, Transpose(Reshape(j, [1, -1, 4, 4]), [0, 2, 1, 3]), num_split=2)
        y = BatchMatMulV2(a, b, adj_y=True)""",
    "Einsum": """a, b = Split(2, Reshape(j, [1, -1, 4, 4]), num_split=2)
        y = Einsum(a, Transpose(b, [0, 2, 1, 3]), equation='bqhd,bhkd->bhqk')""",
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("heads", HEADS)
def test_scores_come_near_their_bound_and_stay_below(heads, seed):
    random = np.random.default_rng(seed)
    gamma, half = random.uniform(0.5, 2, 12).astype("f"), random.normal(size=(12, 8)).astype("f")
    small = {"beta": random.normal(0, 0.02, 12).astype("f"), "bias": random.normal(0, 0.02, 16).astype("f")}
    text = "\n".join(line.strip() for line in f"{NORMALIZED}\n{JOINT}\n{HEADS[heads]}".splitlines())
    model = graph("x: f32[t,12]", text, gamma=gamma, w=np.hstack([half, half]), **small)
    worst = np.stack([np.linalg.svd(gamma[:, None] * head)[0][:, 0] for head in np.hsplit(half, 2)])
    reached = np.abs(oracle.run(model, ["y"], {"x": np.vstack([worst, -worst]) * 1e6})[0][0]).max()
    assert reached <= Magnitudes().largest(analyzed(model, ["x"], ["y"]).job.module.result("y")) < 1.1 * reached


def test_rows_of_an_open_width_have_no_bound():
    model = graph("x: f32[t,width]", f"{NORMALIZED}; y = Identity(n)")
    assert Magnitudes().largest(analyzed(model, ["x"], ["y"]).job.module.result("y")) == np.inf
