"""Patterns of calls, branches, loops and effects, with other patterns inside them."""

import re

from random_graphs.program import Program, Val, pattern
from support.graphs import function

MAX_DEPTH = 2


def nested(p, x, prefix, functions):
    """A program on x alone, and a result of x's type and shape."""
    inner = Program([x], functions, prefix)
    for _ in range(p.rng.randint(0, 3)):
        inner.grow(p.rng.random(), depth=p.depth + 1)
    result = [v for v in inner.values if (v.dtype, v.dims) == (x.dtype, x.dims)][-1]
    p.is_rounded |= result.is_rounded
    return inner, result


def define(p, x, before="", more="", first=()):
    """A function from x, after the parameters `before`, to the results `first` and a value like x."""
    inner, result = nested(p, x._replace(name="a", is_rounded=p.is_rounded), "t", p.functions)
    name = f"g{len(p.functions)}"
    text = "\n".join([*inner.lines, more, f"r = Identity({result})"])
    returns, runs = ", ".join([*first, "r"]), re.findall(r"(\w+) = Assert", text)
    p.functions.append(
        function(name, f"{before} a: {x.dtype}", text, returns, runs=runs, functions=list(p.functions), **inner.arrays)
    )
    return name


def predicate(p):
    flags = [v for v in p.values if v.dtype == "bool" and not v.rank]
    sized = [v for v in p.values if v.rank]
    dynamic = [f"Greater(Size({p.rng.choice(sized)}), {p.choice(-1, 2, 5)})"] if sized else []
    return p.name(f"Identity({p.choice('Const(True)', 'Const(False)', *flags, *flags, *dynamic)})")


def can_nest(p):
    return p.depth < MAX_DEPTH


@pattern()
def call(p, x):
    if not can_nest(p):
        return None
    name = define(p, x)
    y = p.emit(p.choice(f"{name}({x})", f"PartitionedCall({x}, f=fn('{name}'), Tout=[{x.dtype}])"), x)
    return p.emit(f"{name}({x if y.is_rounded else y})", x) if p.chance(0.3) else y


@pattern()
def calls_that_stay(p, x):
    """Of two functions that often differ only in name."""
    if not can_nest(p):
        return None
    names, start = [], p.rng.getstate()
    for _ in range(2):
        if p.chance(0.7):
            p.rng.setstate(start)
        names.append(define(p, x))
    first, second = (f"PartitionedCall({x}, f=fn('{name}'), Tout=[{x.dtype}], _noinline=True)" for name in names)
    p.emit(first, x)
    return p.emit(f"Identity({second}, after=[{p.values[-1]}])", x)


@pattern(weight=2)
def branch(p, x):
    if not can_nest(p):
        return None
    first = define(p, x)
    second = first if p.chance(0.1) else define(p, x)
    lowered = f", _lower_using_switch_merge={p.chance()}"
    if p.chance(0.7):
        arms = f"then_branch=fn('{first}'), else_branch=fn('{second}')"
        return p.emit(
            f"If({predicate(p)}, {x}, {arms}, Tout=[{x.dtype}]{lowered})",
            x,
        )
    index = p.choice(0, 1, 5, -1, f"Cast({predicate(p)}, DstT=i32)")
    return p.emit(f"Case({index}, {x}, branches=[fn('{first}'), fn('{second}')], Tout=[{x.dtype}]{lowered})", x)


@pattern(weight=2)
def loop(p, x):
    if not can_nest(p):
        return None
    p.is_rounded |= x.is_float  # what one turn rounds, the next one reads
    step = p.choice(1, 1, "Maximum(Neg(limit), 1)")
    updates = f"j = AddV2(i, {step}); k = Identity(limit); u = Mul(unused, 2)"
    body = define(p, x, "i: i32; limit: i32; unused: i32;", updates, "jku")
    cond = f"g{len(p.functions)}"
    p.functions.append(function(cond, f"i: i32; limit: i32; unused: i32; a: {x.dtype}", "r = Less(i, limit)", "r"))
    limit = p.choice("i32(0)", "i32(1)", "i32(2)", f"Minimum(Size({x}), 2)")
    attrs = f"cond=fn('{cond}'), body=fn('{body}'), _lower_using_switch_merge={p.chance()}"
    results = p.name(f"While(i32(0), {limit}, i32(1), {x}, {attrs})")
    if p.chance(0.2):
        p.emit(f"Identity({results})", x, dtype="i32", dims=())
    return p.emit(f"Identity({results}[3])", x)


def inline_arm(p, x, port, pivot):
    """Grow inside a v1 branch or loop body. As in TensorFlow, its constants wait for a pivot."""
    start = Val(p.name(f"Identity({port})"), x.dtype, x.dims, p.is_rounded)
    inner, result = nested(p, start, f"{start.name}_", p.functions)
    p.lines += [f"with {pivot}: {line}" for line in inner.lines]
    p.arrays |= inner.arrays
    return result


@pattern(weight=3)
def switch_and_merge(p, x):
    if not can_nest(p) or p.prefix.startswith("t"):
        return None
    flag = predicate(p)
    data, pivots = p.name(f"Switch({x}, {flag})"), p.name(f"Switch({flag}, {flag})")
    arms = []
    for port in range(2):
        outside = f"Assert(Greater(Size({x}), 0), {x})" * p.chance(0.1)  # it runs whichever arm is taken
        pivot = p.name(f"Identity({pivots}[{port}], after=[{outside}])")
        if not x.rank and p.chance():
            arms.append(pivot if x.dtype == "bool" else p.name(f"{p.const(x.dtype)[:-1]}, after=[{pivot}])"))
        else:
            arms.append(inline_arm(p, x, f"{data}[{port}]", pivot).name)
    merge = p.name(f"Merge({', '.join(p.rng.sample(arms, 2))})")
    if p.chance(0.2):
        p.emit(f"Identity({merge}[1])", x, dtype="i32", dims=())
    return p.emit(f"Identity({merge})", x)


@pattern(weight=2)
def frame(p, x):
    if not can_nest(p) or p.prefix.startswith("t"):
        return None
    p.is_rounded |= x.is_float
    name = f"frame_{p.prefix}{len(p.lines)}"
    limit = p.name(
        f"Enter({p.choice('i32(0)', 'i32(2)', f'Minimum(Size({x}), 2)')}, frame_name='{name}', is_constant=True)"
    )
    entries = [p.name(f"Enter({start}, frame_name='{name}')") for start in (f"Mul(Size({x}), 0)", x)]
    heads = [p.name(f"Merge({entry}, {entry})") for entry in entries]
    goes_on = p.name(f"LoopCond(Less({heads[0]}, {limit}))")
    counter, data = (p.name(f"Switch({head}, {goes_on})") for head in heads)
    pivot = p.name(f"Identity({counter}[1])")
    results = p.name(f"AddV2({pivot}, i32(1, after=[{pivot}]))"), inline_arm(p, x, f"{data}[1]", pivot)
    for head, result in zip(heads, results):
        p.lines.append(f"{head}[1] = NextIteration({result})")
    p.name(f"Exit({counter}[0])")
    return p.emit(f"Identity(Exit({data}[0]))", x)


@pattern()
def assertion(p, x):
    """It fails on some feeds, and the optimized graph must then fail too."""
    check = p.name(f"Assert({p.choice('Const(True)', f'GreaterEqual(Size({x}), 0)', f'Greater(Size({x}), 0)')}, {x})")
    wait = p.choice(check, p.name(f"NoOp(after=[{check}])"))
    return p.emit(f"Identity({x}, after=[{wait}])", x)


@pattern("f32", "i32")
def variable(p, x):
    """Reads and writes that only control edges put in order."""
    if p.depth:
        return None
    declared = [size if isinstance(size, int) else None for size in x.dims]
    handle = p.name(f"VarHandleOp(dtype={x.dtype}, shape={declared}, shared_name='{p.prefix}{len(p.lines)}')")
    write = p.name(f"AssignVariableOp({handle}, {x})")
    first = p.emit(f"ReadVariableOp({handle}, dtype={x.dtype}, after=[{write}])", x)
    wait = p.name(p.choice(f"Identity({first})", f"Shape({first})", f"Mul({first}, 1)", f"NoOp(after=[{first}])"))
    update = p.name(f"AssignAddVariableOp({handle}, {p.choice(p.peer(x), f'ZerosLike({x})')}, after=[{wait}])")
    second = f"ReadVariableOp({handle}, dtype={x.dtype}, after=[Const(1, after=[{update}])])"
    return p.emit(f"Sub({second}, {first})", x, rounds=x.is_float)
