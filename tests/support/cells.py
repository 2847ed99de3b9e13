"""Recurrent layers as Keras writes them, in the language of `support.graphs`."""

import numpy as np

from support.graphs import function

UNITS = 2
GATES = {"lstm": 4, "joined lstm": 4, "gru": 3, "plain": 1}
_APART = "BiasAdd(AddV2(MatMul(row, Const(w)), MatMul(h, Const(u))), Const(b))"
_LSTM = """
    i, f, g, o = Split(1, {sum}, num_split=4)
    new_c = AddV2(Mul(Sigmoid({forget}), c), Mul(Sigmoid({input}), Tanh({candidate})))
    new_h = Mul(Sigmoid(o), Tanh(new_c))
"""
_CELLS = {
    "lstm": _LSTM.format(sum=_APART, input="i", forget="f", candidate="g"),
    # TensorFlow 1 multiplies once, orders the gates otherwise and adds a forget bias.
    "joined lstm": _LSTM.format(
        sum="BiasAdd(MatMul(ConcatV2(row, h, 1), Const(wu)), Const(b))",
        input="i",
        forget="AddV2(g, 1.0)",
        candidate="f",
    ),
    "gru": """
        xz, xr, xh = Split(1, BiasAdd(MatMul(row, Const(w)), Const(b)), num_split=3)
        hz, hr, hh = Split(1, MatMul(h, Const(u)), num_split=3)
        z = Sigmoid(AddV2(xz, hz)); new_c = Identity(c)
        new_h = AddV2(Mul(z, h), Mul(Sub(1.0, z), Tanh(AddV2(xh, Mul(Sigmoid(AddV2(xr, hr)), hh)))))
    """,
    "plain": f"new_h = Tanh({_APART}); new_c = Identity(c)",
}
_STATE = "turn: i32; most: i32; t: i32; limit: i32; h: f32; c: f32; seen: variant; rows: variant; masks: variant"


def layer(name, x, width, *, cell="lstm", mask=None, start=None, turns=None, masked="hold", change=("", ""), seed=0):
    """The text and functions of a layer over `x` [turns, batch, width], with `mask` [turns, batch, 1].

    Afterwards NAME_h and NAME_c are the last state, and NAME_all is the output of every turn: in a `masked` one, the
    state that it holds, or zero. `change` is a replacement in the text of the body.
    """
    rng, columns = np.random.default_rng(seed), GATES[cell] * UNITS
    w, u, b = (rng.uniform(-1, 1, shape).astype("f") for shape in [(width, columns), (UNITS, columns), columns])
    outcome = "next_h = Identity(new_h); next_c = Identity(new_c); out = Identity(new_h)"
    if mask:
        outcome = f"""
            real = TensorListGetItem(masks, t, [-1, 1], element_dtype=bool)
            next_h = SelectV2(real, new_h, h); next_c = SelectV2(real, new_c, c)
            out = SelectV2(real, new_h, {"h" if masked == "hold" else "0.0"})
        """
    body = f"""
        row = TensorListGetItem(rows, t, [-1, {width}], element_dtype=f32)
        {_CELLS[cell]}
        {outcome}
        kept = TensorListSetItem(seen, t, out); next_turn = AddV2(turn, 1); next_t = AddV2(t, 1)
        same_most = Identity(most); same_limit = Identity(limit); same_rows = Identity(rows); same = Identity(masks)
    """
    updates = "next_turn, same_most, next_t, same_limit, next_h, next_c, kept, same_rows, same"
    functions = [
        function(f"{name}_test", _STATE, "r = LogicalAnd(Less(turn, most), Less(t, limit))", "r"),
        function(f"{name}_turn", _STATE, body.replace(*change), updates, w=w, u=u, b=b, wu=np.vstack([w, u])),
    ]
    length, batch = (f"StridedSlice(Shape({x}), [{i}], [{i + 1}], [1], shrink_axis_mask=1)" for i in range(2))
    masks = f"TensorListFromTensor({mask}, [-1, 1])" if mask else "TensorListReserve([1], 0, element_dtype=bool)"
    text = f"""
        {name}_n = {length}; {name}_0 = {f"Identity({start})" if start else f"Fill(Pack({batch}, {UNITS}), 0.0)"}
        {name} = While(i32(0), {name}_n, i32(0), {turns or f"{name}_n"}, {name}_0, Neg({name}_0), \
            TensorListReserve([-1, {UNITS}], {name}_n, element_dtype=f32), TensorListFromTensor({x}, [-1, {width}]), \
            {masks}, cond=fn('{name}_test'), body=fn('{name}_turn'), _lower_using_switch_merge=True)
        {name}_h = Identity({name}[4]); {name}_c = Identity({name}[5])
        {name}_all = TensorListStack({name}[6], [-1, {UNITS}], element_dtype=f32)
    """
    return text, functions
