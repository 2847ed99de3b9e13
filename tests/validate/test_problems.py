"""Each fault is found, blamed on its own node alone, and is one that TensorFlow refuses too."""

import pytest

from support.graphs import function, graph
from support.oracle import run, sample_feeds, tf
from tftrim.core import proto
from tftrim.formats.graph_reader import read_graph_def
from tftrim.validate import find_problems, structural_problems

INPUTS = "x: f32[n,3]"
NEGATE = function("negate", "a: f32", "b = Neg(a); c = Abs(b)", "c")
PAIR = function("pair", "a: f32; b: f32", "c = AddV2(a, b)", "c")
COUNT = function("count", "a: f32", "b = Size(a)", "b")
CHAIN = "c = Const([1.0, 2.0, 3.0]); a = Neg(x); b = AddV2(a, c); d = Abs(b); y = Neg(d)"
LOOP = """
    e = Enter(x, frame_name='loop'); m = Merge(e, e); more = LoopCond(Enter(False, frame_name='loop', is_constant=True))
    last, go = Switch(m, more); a = Neg(go); b = Abs(a); back = NextIteration(b); y = Exit(last)
"""


class Draft:
    """A GraphDef to damage. Its attributes are its nodes, and `body` those of its first function."""

    def __init__(self, text, edit="", functions=(NEGATE, PAIR, COUNT)):
        self.graph_def = graph(INPUTS, text, functions=functions)
        nodes = {node.name: node for node in self.graph_def.node}
        if "back" in nodes:
            nodes["m"].input[1] = "back"
        f = self.graph_def.library.function[0]
        exec(edit, {"g": self.graph_def, "f": f, "body": {node.name: node for node in f.node_def}, **nodes})

    def module(self, inputs=None):
        module = read_graph_def(proto.GraphDef.FromString(self.graph_def.SerializeToString()))
        module.bind({"": module.make_signature(inputs, ["y"])})
        return module

    def found(self):
        return brief(find_problems(self.module()))

    def runs(self):
        try:
            run(self.graph_def, ["y"], sample_feeds(INPUTS)[0])
        except (ValueError, tf.errors.OpError):
            return False
        return True


def brief(problems):
    return [" ".join(filter(None, (each.severity, each.function, each.node, each.code))) for each in problems]


def call(name, arguments="x", results="f32"):
    return f"a = PartitionedCall({arguments}, f=fn('{name}'), Tout=[{results}]); y = Identity(a)"


REFUSED = [
    (CHAIN, "a.op = 'neg'", "a unknown-op", "did you mean Neg?"),
    (CHAIN, "a.op = 'ZeroOutQq'", "a unknown-op", "custom op"),
    (CHAIN, "del a.attr['T']", "a missing-attr", "needs attr T"),
    (CHAIN, "a.attr['T'].s = b'float'", "a bad-attr", "kind type"),
    (CHAIN, "a.name = b.input[0] = 'a a'", "a a illegal-name", "letters, digits"),
    (CHAIN, "a.name = b.input[0] = '_a'", "_a illegal-name", "start with"),
    (CHAIN, "b.input[0] = 'A'", "b missing-input", "did you mean a?"),
    (CHAIN, "b.input.append('^absent')", "b missing-input", "names no node"),
    (CHAIN, "b.input[0] = 'a:1'", "b missing-port", "has 1 output"),
    (CHAIN, "b.input[0] = 'a:b'", "b malformed-input", "node:port"),
    (CHAIN, "b.input.insert(0, '^x')", "b control-order", "move it to the end"),
    (CHAIN, "b.input.pop()", "b input-count", "takes 2 data input(s) (x, y), but has 1"),
    (CHAIN, "a.attr['T'].type = 3", "a dtype-conflict", "must be int32 by attr T, but x:0 is float32"),
    (CHAIN, "a.input[0] = 'a'", "a cycle", "depends on itself"),
    (CHAIN, "c.attr['dtype'].type = 3", "c bad-constant", "is float32, but its dtype attr says int32"),
    (CHAIN, "c.attr['value'].tensor.tensor_content = b'abc'", "c bad-constant", "cannot be decoded"),
    (CHAIN, "a.op = 'BatchCholesky'", "a removed-op", "Use Cholesky instead"),
    (CHAIN, "a.attr['_class'].list.s.append(b'loc:@gone')", "a missing-colocation", "'gone'"),
    (CHAIN, "g.versions.min_consumer = 99999", "version", "newer TensorFlow"),
    ("a = Assign(x, x); y = Neg(a)", "", "a dtype-conflict", "must come from a variable"),
    (
        "a = AddV2(x, [1.0, 2.0]); y = MatMul(a, a)",
        "",
        "a shape-conflict",
        "[batch, 3] from x:0 (Placeholder)",
    ),
    ("a = Reshape(Const([1.0, 2.0]), [3]); y = Neg(a)", "", "a shape-conflict", "the value [3] from"),
    (LOOP, "a.op = 'Nge'", "a unknown-op", "not registered"),
    (LOOP, "back.op = 'NextIterations'", "back unknown-op", "did you mean NextIteration?"),
    (LOOP, "e.op = 'Entr'", "e unknown-op", "did you mean Enter?"),
    (LOOP, "back.attr['T'].type = 3", "back dtype-conflict", "b:0 is float32"),
    (LOOP, "a.input[0] = 'absent'", "a missing-input", "names no node"),
    (LOOP, "a.input.append('^x')", "a frame-conflict", "last is in loop loop, and x is outside any loop"),
    (call("negated"), "", "a unknown-function", "did you mean negate?"),
    ("y = Neg(x); z = PartitionedCall(x, f=fn('absent'), Tout=[f32])", "", "z unknown-function", "not in the library"),
    (call("pair"), "", "a call-mismatch", "takes 2 argument(s), but this node has 1"),
    (call("negate", "Size(x)"), "", "a call-mismatch", "takes float32 as argument 0, but this node has int32"),
    (call("negate", results="f32, f32"), "y.input[0] = 'a:1'", "a call-mismatch", "gives 1 result(s)"),
    (call("count"), "", "a call-mismatch", "gives int32 as result 0"),
    ("y = If(True, x, then_branch=fn('pair'), else_branch=fn('negate'), Tout=[f32])", "", "y call-mismatch", "pair"),
    ("y = Case(1, x, branches=[fn('negate'), fn('pair')], Tout=[f32])", "", "y call-mismatch", "pair"),
    ("y = While(x, cond=fn('count'), body=fn('pair'))", "", "y call-mismatch", "pair"),
    ("y = pair(x, x)", "y.input.pop()", "y input-count", "(a, b)"),
    ("y = pair(x, [1.0, 2.0])", "", "pair c shape-conflict", "[2] from argument b"),
    (call("negate"), "body['b'].op = 'neg'", "negate b unknown-op", "did you mean Neg?"),
    (call("negate"), "body['c'].input[0] = 'b:z:0'", "negate c missing-port", "(y x 1)"),
    (call("negate"), "body['c'].input[0] = 'b'", "negate c malformed-input", "node:output:index"),
    (call("negate"), "f.ret.clear()", "negate missing-result", "gives no value"),
    (call("negate", results="i32"), "f.signature.output_arg[0].type = 3", "negate result-mismatch", "must be int32"),
]


@pytest.mark.parametrize(("text", "edit", "expected", "words"), REFUSED, ids=[case[2] for case in REFUSED])
def test_a_fault_that_tensorflow_refuses_is_one_error(text, edit, expected, words):
    draft = Draft(text, edit)
    problems = find_problems(draft.module())
    assert brief(problems) == [f"error {expected}"]
    assert words in problems[0].message
    assert not draft.runs()


RECURSE = "body['b'].op = 'negate'; body['b'].attr.clear(); body['c'].input[0] = 'b:result_0:0'"


@pytest.mark.parametrize(
    ("text", "edit", "expected"),
    [
        (CHAIN, "del c.attr['value']", ["c bad-constant"]),
        (CHAIN, "g.node.append(a)", ["a duplicate-name"]),
        (CHAIN, "a.attr['future'].i = 1", ["a unknown-attr"]),
        (CHAIN, "a.input[0] = 'd'", ["a cycle", "b cycle", "d cycle"]),
        (CHAIN, "a.op = 'Negx'; b.input[0] = 'a:9'", ["a unknown-op", "b missing-port"]),
        (CHAIN, "a.op = 'ZeroOutQq'; b.input[0] = 'a:9'", ["a unknown-op"]),
        (CHAIN, "a.attr['T'].type = d.attr['T'].type = 3", ["a dtype-conflict", "d dtype-conflict"]),
        ("a = IdentityN(x); y = Neg(a)", "a.attr.clear(); y.input[0] = 'a:1'", ["a missing-attr", "y missing-port"]),
        (LOOP, "back.op = 'Identity'", ["m cycle", "last cycle", "a cycle", "b cycle", "back cycle"]),
        ("y = Exit(x)", "", ["y frame-conflict"]),
        ("y = negate(x)", RECURSE, ["negate b recursion"]),
    ],
)
def test_errors_that_tensorflow_crashes_on_or_overlooks(text, edit, expected):
    assert Draft(text, edit).found() == [f"error {each}" for each in expected]


@pytest.mark.parametrize(
    ("text", "edit", "expected"),
    [
        (CHAIN, "g.node.reverse(); a.attr['_note'].i = 1", []),
        ("y = BatchCholesky([[4.0]])", "g.versions.producer = 12", []),
        (LOOP, "", []),
        ("v = VariableV2(shape=[], dtype=f32); y = Neg(Assign(v, 1.0))", "", []),
        (call("negate"), "body['c'].attr['_class'].list.s.append(b'loc:@gone')", []),
        (LOOP + "z = AddV2(a, x)", "", ["z frame-conflict"]),
        ("y = Neg(x); z = While(x, cond=fn('count'), body=fn('pair'))", "", ["z call-mismatch"]),
        (CHAIN, "body['c'].input[0] = 'absent:y:0'", ["negate c missing-input"]),
        (
            "p = Equal(Sum(x, [0,1]), 7.5)\n"
            "y = If(p, x, [1.0, 2.0], then_branch=fn('pair'), else_branch=fn('first'), Tout=[f32])",
            "h = g.library.function.add(); h.CopyFrom(g.library.function[1]); h.signature.name = 'first'\n"
            "h.node_def[0].input[1] = 'a'",
            ["pair c shape-conflict"],
        ),
        ("y = Neg(x); z = ReadFile('secret')", "", ["z outside-op"]),
        ("y = Neg(x); z = SaveV2('model', ['x'], [''], x)", "", []),
    ],
)
def test_a_model_that_runs_has_no_error(text, edit, expected):
    draft = Draft(text, edit)
    assert draft.found() == [f"warning {each}" for each in expected]
    assert draft.runs()


def test_a_checkpoint_op_that_an_output_needs_is_no_saver():
    assert Draft("z = SaveV2('model', ['x'], [''], x); y = Neg(x, after=[z])").found() == ["warning z outside-op"]


def test_a_recursion_that_a_branch_may_end_is_a_warning():
    again = function(
        "again", "a: f32", "b = If(a, a, then_branch=fn('again'), else_branch=fn('negate'), Tout=[f32])", "b"
    )
    assert Draft("y = again(x)", functions=[again, NEGATE]).found() == ["warning again b recursion"]


def test_outputs_that_need_different_sizes_do_not_conflict():
    module = Draft("y = ConcatV2(x, [[1.0]], 1); z = ConcatV2(x, [[1.0], [2.0]], 1)").module()
    module.bind({"": module.make_signature()})
    assert find_problems(module) == []


@pytest.mark.parametrize(
    ("text", "edit", "inputs", "expected"),
    [
        (CHAIN, "a.input[0] = 'absent'", None, ["error a missing-input"]),
        (CHAIN, "a.input[0] = 'absent'", ["a"], []),
        (CHAIN, "g.node.append(a)", None, ["error a duplicate-name"]),
        (CHAIN, "g.node.append(a)", ["b"], []),
        (CHAIN + "; z = negate(x)", "del body['b'].attr['T']; z.input.append('x')", None, []),
        (call("negate"), "del body['b'].attr['T']", None, ["error negate b missing-attr"]),
    ],
)
def test_needed_only(text, edit, inputs, expected):
    assert brief(structural_problems(Draft(text, edit).module(inputs), needed_only=True)) == expected


def test_a_node_is_judged_by_the_signatures_that_need_it():
    module = Draft("sizes = PlaceholderWithDefault([-1], shape=[1]); y = Fill(sizes, 1.0); z = Neg(x)").module()
    module.bind({"a": module.make_signature(["sizes"], ["y"]), "b": module.make_signature(["x"], ["z"])})
    assert find_problems(module) == []


def test_a_long_cycle_needs_no_recursion():
    graph_def = proto.GraphDef()
    for index in range(5000):
        graph_def.node.add(name=f"n{index}", op="NoOp", input=[f"^n{(index + 1) % 5000}"])
    problems = find_problems(read_graph_def(graph_def))
    assert len(problems) == 5000 and max(len(problem.message) for problem in problems) < 200
