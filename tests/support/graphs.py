"""Write a GraphDef as a few lines of Python-like text.

    graph("x: f32[n,3]; k: i32[]", "t = Transpose(x, [1,0]); y = Mul(t, 2.0, after=[k])")

- Inputs are `name: dtype[dims]`, or `name: dtype` for an unknown rank. A dimension that is a name is dynamic.
- Calls nest. `a, b = Split(0, x, num_split=2)` names ports: the node is `a`, and `b` is `a:1`. So does `a[1]`.
- A literal becomes a Const of the type that the op needs; `i64([1,2])` and the like choose the type.
- Type and length attrs follow from the inputs. A bare dtype name is a type attr, `fn("f")` a function attr, and
  `None` an unknown size or rank. `after=[...]` adds control inputs, and `device=` a device.
- In a TensorFlow 1 loop, `i = loop_variable(0)` is an Enter and a Merge, `back_edge(i, update)` closes it with a
  NextIteration, and `invariant(x)` is a constant Enter. The first and last take `frame_name=` (default "loop").
- `merge[1] = NextIteration(x)` sets an input later, for a back edge. In a line that starts `with pivot: `, constants
  wait for that node.
- Keyword arguments of `graph` are arrays that the text can use by name.
"""

import ast
import re

import numpy as np

from tftrim.core import proto
from tftrim.core.dims import Shape
from tftrim.core.ops import Attrs, FunctionRef, OpTable
from tftrim.core.ops.binding import args_by_port
from tftrim.core.tensors import DType, as_tensor, dtypes
from tftrim.formats.graph_writer import write_function, write_graph_def
from tftrim.ir import Function, Graph, Library, Module, Node, Value

SHORT_NAMES = {"f": "float", "bf": "bfloat", "i": "int", "u": "uint", "c": "complex"}
SPECIAL_NUMBERS = {"nan": np.nan, "inf": np.inf}


def dtype_named(name):
    short = re.fullmatch(r"(f|bf|i|u|c)(\d+)", name)
    return dtypes.from_name(SHORT_NAMES[short[1]] + short[2] if short else name)


def parse_inputs(text):
    """{name: (dtype, dims)}, where dims is None or a list of ints and names."""
    inputs = {}
    for name, dtype, brackets, dims in re.findall(r"(\w+):\s*(\w+)(\[([^\]]*)\])?", text):
        sizes = [int(dim) if dim.isdigit() else dim for dim in dims.replace(",", " ").split()]
        inputs[name] = dtype_named(dtype), sizes if brackets else None
    return inputs


def graph(inputs, text, *, functions=(), producer=2000, **arrays):
    """`functions` are FunctionDefs, as made by `function`."""
    builder = _Builder(functions, arrays)
    for name, (dtype, dims) in parse_inputs(inputs).items():
        shape = Shape(dims and [dim if isinstance(dim, int) else None for dim in dims])
        builder.names[name] = builder.graph.add(
            builder.graph.make(name, "Placeholder", dtype=dtype, shape=shape)
        ).output
    builder.run(text)
    graph_def = proto.GraphDef()
    module = Module(builder.graph, Library(builder.graph.ops), proto.GraphDef(versions={"producer": producer}))
    write_graph_def(module, graph_def)
    graph_def.library.function.extend(functions)
    return graph_def


def function(name, inputs, text, returns, *, runs=(), functions=(), **arrays):
    """A FunctionDef. `returns` names its results ("y, z") and `runs` its control outputs."""
    builder = _Builder(functions, arrays, is_body=True)
    body = builder.graph
    for parameter, (dtype, _) in parse_inputs(inputs).items():
        builder.names[parameter] = body.add_parameter(parameter, dtype)
    builder.run(text)
    results = [builder.names[result] for result in returns.replace(",", " ").split()]
    body.set_results(results, [f"result_{index}" for index in range(len(results))])
    body.set_controls(body.sink, [_node_of(builder.names[each]) for each in runs])
    source, message = proto.FunctionDef(), proto.FunctionDef()
    source.signature.is_stateful = any(n.operator.definition and n.operator.definition.is_stateful for n in body)
    write_function(Function(name, source, lambda _: body), message)
    return message


def _node_of(item):
    return item.node if isinstance(item, Value) else item


class _Builder:
    def __init__(self, functions, arrays, is_body=False):
        self.graph = Graph(OpTable(), is_body=is_body)
        self.names = SPECIAL_NUMBERS | arrays
        for each in functions:
            self.graph.ops.declare_function(each.signature)

    def run(self, text):
        lines = [line.strip() for line in text.splitlines()]
        for statement in ast.parse("\n".join(re.sub(r"with \w+: +", "", line) for line in lines)).body:
            pivots, known = re.findall(r"with (\w+): ", lines[statement.lineno - 1]), len(self.graph.nodes)
            self.assign(statement.targets[0], self.evaluate(statement.value))
            for node in list(self.graph.nodes)[known:] if pivots else ():
                if not node.predecessors:
                    self.graph.add_controls(node, [_node_of(self.names[pivots[-1]])])

    def assign(self, target, value):
        if isinstance(target, ast.Subscript):
            self.graph.set_input(self.evaluate(target.value).node, self.evaluate(target.slice), value)
            return
        names = [each.id for each in getattr(target, "elts", [target])]
        value = value if isinstance(value, Value | Node) else self.constant(value, None)
        if isinstance(value, Value) and value.port:
            value = self.call("Identity", [value], {}).output
        node = _node_of(value)
        node.name, node.is_pinned = names[0], True
        self.names.update(zip(names, node.outputs or [node]))

    def evaluate(self, tree):
        if isinstance(tree, ast.Name):
            return self.names[tree.id] if tree.id in self.names else dtype_named(tree.id) or self.names[tree.id]
        if isinstance(tree, ast.List | ast.Tuple):
            return [self.evaluate(item) for item in tree.elts]
        if isinstance(tree, ast.Subscript):
            return self.evaluate(tree.value).node.outputs[self.evaluate(tree.slice)]
        if isinstance(tree, ast.UnaryOp):
            return -self.evaluate(tree.operand)
        if not isinstance(tree, ast.Call):
            return ast.literal_eval(tree)
        op, arguments = tree.func.id, [self.evaluate(argument) for argument in tree.args]
        keywords = {keyword.arg: self.evaluate(keyword.value) for keyword in tree.keywords}
        if op == "fn":
            return FunctionRef(arguments[0], Attrs(keywords))
        controls, device = keywords.pop("after", ()), keywords.pop("device", "")
        if op == "Const" or dtype_named(op):
            node = self.constant(arguments[0], dtype_named(op)).node
        elif op in ("loop_variable", "back_edge", "invariant"):
            node = getattr(self, op)(*arguments, **keywords)
        else:
            node = self.call(op, arguments, keywords)
        node.device = device
        self.graph.add_controls(node, map(_node_of, controls))
        return node.output if node.outputs else node

    def invariant(self, value, frame_name="loop"):
        return self.call("Enter", [value], {"frame_name": frame_name, "is_constant": True})

    def loop_variable(self, value, frame_name="loop"):
        entered = self.call("Enter", [value], {"frame_name": frame_name}).output
        return self.call("Merge", [entered, entered], {})

    def back_edge(self, variable, update):
        node = self.call("NextIteration", [update], {})
        self.graph.set_input(variable.node, 1, node.output)
        return node

    def call(self, op, arguments, keywords):
        definition = self.graph.ops.definition(op)
        args = args_by_port(definition, len(arguments))
        types = {
            arg.type_attr: v.dtype.base for arg, v in zip(args, arguments) if isinstance(v, Value) and arg.type_attr
        }
        inputs = [
            v
            if isinstance(v, Value)
            else self.constant(v, arg.dtype or types.get(arg.type_attr) or keywords.get(arg.type_attr))
            for arg, v in zip(args, arguments, strict=True)
        ]
        kinds = {name: spec.kind for name, spec in definition.attrs.items()}
        attrs = {name: _attr(value, kinds.get(name, "")) for name, value in keywords.items()}
        return self.graph.add(self.graph.make(op, op, inputs, **attrs))

    def constant(self, value, dtype):
        return self.graph.add(
            self.graph.make_const("Const", as_tensor(value, dtype if isinstance(dtype, DType) else None))
        ).output


def _attr(value, kind):
    if kind == "shape":
        return Shape(value)
    if kind == "tensor":
        return as_tensor(value)
    return tuple(_attr(item, kind[5:-1]) for item in value) if isinstance(value, list) else value
