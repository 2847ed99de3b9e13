"""Shapes through calls, branches and loops, and the equalities that ops force."""

import pytest
from google.protobuf import text_format

from support.graphs import function, graph, parse_inputs
from support.oracle import run, sample_feeds
from support.rewrites import load
from tftrim.analysis import Inference
from tftrim.core import proto
from tftrim.core.dims import Shape, substitute, symbol
from tftrim.formats.graph_reader import read_graph_def

DOUBLE = function("double", "a: f32", "b = ConcatV2(a, a, 0)", "b")
FLIP = function("flip", "a: f32", "b = Transpose(a, [1,0])", "b")
SAME = function("same", "a: f32", "b = Neg(a)", "b")
SIZES = function("sizes", "a: f32", "b = Shape(a)", "b")
NONZERO = function("nonzero", "a: f32", "b = Where(a)", "b")
SQUARE = function("square", "a: f32", "b = MatMul(a, a)", "b")
SWAP = function("swap", "a: f32; b: f32", "c = Neg(b); d = Neg(a)", "c, d")
OUTER = function("outer", "a: f32", "b = flip(double(a))", "b", functions=[DOUBLE, FLIP])
BELOW_TWO = function("below_two", "i: i32; a: f32; b: f32", "c = Less(i, 2)", "c")
GROW = function("grow", "i: i32; a: f32; b: f32", "j = AddV2(i, 1); c = ConcatV2(a, a, 0); d = Neg(b)", "j, c, d")
ROTATE = function("rotate", "i: i32; a: f32; b: f32", "j = AddV2(i, 1)", "j, b, a")
PROJECT = function("project", "i: i32; a: f32; b: f32", "j = AddV2(i, 1); c = MatMul(a, b)", "j, c, b")
LISTS = text_format.Parse(
    """
    signature {
      name: "lists"
      input_arg { name: "items" type_attr: "T" number_attr: "N" }
      output_arg { name: "shapes" type: DT_INT32 number_attr: "N" }
      output_arg { name: "last" type_attr: "T" }
      attr { name: "T" type: "type" } attr { name: "N" type: "int" }
    }
    node_def {
      name: "each" op: "ShapeN" input: "items"
      attr { key: "T" value { placeholder: "T" } } attr { key: "N" value { placeholder: "N" } }
    }
    ret { key: "shapes" value: "each:output" } ret { key: "last" value: "items:1" }
    """,
    proto.FunctionDef(),
)
FUNCTIONS = [DOUBLE, FLIP, SAME, SIZES, NONZERO, SQUARE, SWAP, OUTER, BELOW_TWO, GROW, ROTATE, PROJECT]


class Inferred:
    def __init__(self, inputs, text, outputs=("y",), edit=None, **options):
        self.graph_def = graph(inputs, text, functions=FUNCTIONS + [LISTS] * ("lists" in text))
        if edit:
            edit(self.graph_def)
        self.module = read_graph_def(proto.GraphDef.FromString(self.graph_def.SerializeToString()))
        self.module.bind({"": self.module.make_signature(parse_inputs(inputs), outputs)})
        self.nodes, self.inputs, self.symbols = self.module.graph.by_name(), inputs, {}
        declared = {
            self.nodes[name].output: Shape(dims and [self.size(dim) for dim in dims])
            for name, (_, dims) in parse_inputs(inputs).items()
        }
        self.inference = Inference(self.module, declared=declared, **options)
        self.conflicts = self.inference.run().conflicts

    def size(self, dim):
        return dim if isinstance(dim, int) else self.symbols.setdefault(dim, symbol(dim))

    def shape(self, name="y"):
        """As text, with ? for a size that the inputs do not give."""
        dims, given = self.nodes[name].output.shape.dims, set(self.symbols.values())
        return dims and ", ".join(str(d) if isinstance(d, int) or d.symbols <= given else "?" for d in dims)

    def assert_true_in_tensorflow(self):
        feeds = sample_feeds(self.inputs)
        for feed, (actual,) in zip(feeds, run(self.graph_def, ["y"], *feeds)):
            sizes = {
                self.symbols[dim]: size
                for name, (_, dims) in parse_inputs(self.inputs).items()
                for dim, size in zip(dims, feed[name].shape)
                if isinstance(dim, str)
            }
            claimed = [substitute(dim, sizes) for dim in self.nodes["y"].output.shape.dims or ()]
            assert all(size == true for size, true in zip(claimed, actual.shape) if isinstance(size, int))


def branch(then, otherwise, predicate="p"):
    return f"y = StatelessIf({predicate}, x, then_branch=fn('{then}'), else_branch=fn('{otherwise}'), Tout=[f32])"


def loop(body, result, first="x", second="x"):
    return f"y = Identity(While(0, {first}, {second}, cond=fn('below_two'), body=fn('{body}'))[{result}])"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("y = double(x)", "2 * n, 3"),
        ("y = PartitionedCall(x, f=fn('flip'), Tout=[f32])", "3, n"),
        ("y = StatefulPartitionedCall(x, f=fn('outer'), Tout=[f32])", "3, 2 * n"),
        ("y = double(double(x))", "4 * n, 3"),
        ("y = Identity(swap(x, flip(x))[1])", "n, 3"),
        ("y = double(x, after=[flip(x)])", "2 * n, 3"),
        ("y = Fill(sizes(double(x)), 1.0)", "2 * n, 3"),
        ("y = nonzero(x)", "?, 2"),
        (branch("same", "same"), "n, 3"),
        (branch("same", "double"), "?, 3"),
        (branch("same", "double", "False"), "2 * n, 3"),
        ("y = StatelessCase(Cast(p, DstT=i32), x, branches=[fn('double'), fn('same')], Tout=[f32])", "?, 3"),
        ("y = StatelessCase(7, x, branches=[fn('double'), fn('flip')], Tout=[f32])", "3, n"),
        (loop("grow", 1), "?, 3"),
        (loop("grow", 2), "n, 3"),
        (loop("rotate", 1, second="double(x)"), "?, 3"),
        (loop("rotate", 1, second="Sum(x, 0)"), None),
        ("a, b = Switch(x, p); y = Merge(Neg(a), Abs(b))", "n, 3"),
        ("a, b = Switch(x, p); y = Merge(Neg(a), double(b))", "?, 3"),
        ("a, b = Switch(x, True); y = Merge(Neg(a), double(b))", "2 * n, 3"),
    ],
)
def test_shapes_cross_calls_branches_and_loops(text, expected):
    inferred = Inferred("x: f32[n,3]; p: bool[]", text)
    assert (inferred.shape(), inferred.conflicts) == (expected, [])
    inferred.assert_true_in_tensorflow()


@pytest.mark.parametrize(("step", "expected"), [("Neg(go)", "n, 3"), ("ConcatV2(go, go, 0)", "?, 3")])
def test_a_frame_covers_every_turn(step, expected):
    def close_loop(graph_def):
        for node in graph_def.node:
            if node.op == "Merge":
                node.input[1] = f"next_{node.name}"

    text = f"""
        ei = Enter(0, frame_name='loop'); ex = Enter(x, frame_name='loop')
        i = Merge(ei, ei); v = Merge(ex, ex)
        more = LoopCond(Less(i, Enter(2, frame_name='loop', is_constant=True)))
        done, count = Switch(i, more); last, go = Switch(v, more)
        next_i = NextIteration(AddV2(count, Enter(1, frame_name='loop', is_constant=True)))
        axis = Const(0, after=[Identity(count)]); next_v = NextIteration({step.replace("0", "axis")})
        y = Exit(last)
    """
    inferred = Inferred("x: f32[n,3]", text, edit=close_loop)
    assert inferred.shape() == expected
    inferred.assert_true_in_tensorflow()


def test_list_arguments_and_list_results():
    inferred = Inferred("x: f32[n,3]", "s, t, u = lists(x, flip(x)); a = Fill(s, 1.0); b = Fill(t, 1.0); y = Neg(u)")
    assert [inferred.shape(name) for name in "aby"] == ["n, 3", "3, n", "3, n"]


def test_a_body_is_inferred_once_for_equal_arguments():
    inferred = Inferred("x: f32[n,3]", "a = flip(x); b = flip(Neg(x)); y = flip(b)", ["a", "y"])
    assert len(inferred.inference._calls) == 2
    assert (inferred.shape("a"), inferred.shape("y")) == ("3, n", "n, 3")


def test_sizes_that_arise_in_a_body_differ_between_calls():
    nodes = Inferred("x: f32[n,3]", "a = nonzero(x); y = nonzero(Neg(x))").nodes
    assert nodes["a"].output.shape[0] is not nodes["y"].output.shape[0]


def call_of(graph_def):
    return next(node for node in graph_def.node if node.name == "y")


def body_of(graph_def):
    return next(each for each in graph_def.library.function if each.signature.name == "same")


def set_inputs(graph_def, *inputs):
    call_of(graph_def).input[:] = inputs


UNKNOWN_RESULTS = {
    "unregistered function": lambda g: setattr(call_of(g).attr["f"].func, "name", "absent"),
    "too few inputs": set_inputs,
    "too many inputs": lambda g: set_inputs(g, "x", "x"),
    "argument is a control input": lambda g: set_inputs(g, "^x"),
    "argument is absent": lambda g: set_inputs(g, "absent"),
    "argument is not yet inferred": lambda g: set_inputs(g, "y"),
    "other argument count": lambda g: setattr(call_of(g).attr["f"].func, "name", "swap"),
    "unknown op in the body": lambda g: setattr(body_of(g).node_def[0], "op", "Custom"),
    "missing result": lambda g: body_of(g).ret.clear(),
    "missing result node": lambda g: body_of(g).ret.update({"result_0": "absent:y:0"}),
    "missing result port": lambda g: body_of(g).ret.update({"result_0": "b:y:1"}),
    "recursion": lambda g: body_of(g).node_def[0].CopyFrom(proto.NodeDef(name="b", op="same", input=["a"])),
}


@pytest.mark.parametrize("edit", UNKNOWN_RESULTS.values(), ids=UNKNOWN_RESULTS)
def test_results_fall_back_to_unknown(edit):
    assert Inferred("x: f32[n,3]", "y = PartitionedCall(x, f=fn('same'), Tout=[f32])", edit=edit).shape() is None


@pytest.mark.parametrize(("text", "is_sure"), [("y = square(x)", True), (branch("square", "same"), False)])
def test_a_failing_body_gives_a_conflict_and_an_unknown_result(text, is_sure):
    inferred = Inferred("x: f32[2,3]; p: bool[]", text)
    assert [(each.function, each.node.name, each.is_sure) for each in inferred.conflicts] == [("square", "b", is_sure)]
    assert inferred.shape() is None


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("y = MatMul(x, w)", "m, k"),
        ("y = ConcatV2(x, w, 1)", "n, k"),
        ("y = AddV2(x, w)", "j, k"),
        ("y = MatMul(square(w), x)", "n, n"),
        ("y = Neg(x); unused = MatMul(x, w)", "j, k"),
        (branch("square", "same").replace("x,", "w,"), "j, k"),
        (loop("project", 1, second="w"), "j, k"),
        ("a, b = Switch(x, p); y = Merge(a, MatMul(b, w))", "j, k"),
    ],
)
def test_only_an_op_that_is_sure_to_run_makes_sizes_equal(text, expected):
    inferred = Inferred("x: f32[n,m]; w: f32[j,k]; p: bool[]", text)
    assert inferred.shape("w") == expected


@pytest.mark.parametrize(("for_rewriting", "expected"), [(False, "m, k"), (True, "j, k")])
def test_a_rewrite_cannot_count_on_another_output(for_rewriting, expected):
    text = "y = MatMul(x, w); z = Neg(w)"
    assert Inferred("x: f32[n,m]; w: f32[j,k]", text, ["y", "z"], for_rewriting=for_rewriting).shape("z") == expected


@pytest.mark.parametrize(("other", "is_learned"), [("Neg(c)", True), ("Neg(b)", False)])
def test_a_node_teaches_an_equality_only_if_every_fetch_of_those_sizes_needs_it(other, is_learned):
    model = graph("a: f32[n]; b: f32[m]; c: f32[k]", f"y = Pack(a, b); z = {other}")
    module = load(model, ["a", "b", "c"], ["y", "z"])
    Inference(module, for_rewriting=True).run()
    a, b = module.result("y").node.inputs
    assert (a.shape == b.shape) is is_learned
