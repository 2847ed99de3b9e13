"""Validate, read and edit single nodes. The messages may be TensorFlow's own or tftrim's; edits are made in place.

Where a function takes an `op_def`, leaving it out means the registered definition of the node's op.
A dtype is a number of TensorFlow's `DataType` enum. A faulty node raises `ModelError`.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tftrim.core import proto
from tftrim.core.errors import InputError, ModelError, Problem, nearest
from tftrim.core.ops import Attrs, Fault, Operator, OpTable, builtin_ops, decode_attr, encode_attr
from tftrim.core.ops.attrs import kind_of
from tftrim.core.ops.definition import Arg, Definition
from tftrim.core.ops.names import COLOCATION_PREFIX, NAME_RULE, colocated_names, is_legal_name
from tftrim.core.ops.summary import describe_attrs
from tftrim.ir.node import ENTER_OPS
from tftrim.validate.operators import describe_input_count

__all__ = [
    "add_affixes",
    "add_attr",
    "add_defaults",
    "attrs_equal",
    "cite",
    "colocate",
    "colocations",
    "get_attr",
    "input_ranges",
    "input_type",
    "input_types",
    "merge_debug_info",
    "output_ranges",
    "output_type",
    "output_types",
    "strip_defaults",
    "summarize",
    "summarize_attrs",
    "validate",
    "validate_syntax",
]

_REQUIRED: Any = object()
_PORT_SUFFIX = re.compile(r":(0|[1-9][0-9]*)\Z")
_STORED_KINDS = {"int32": "int", "static_shape": "shape"}
_PLAIN_KINDS = ("string", "int", "float", "bool", "type", "shape", "tensor", "func")


def validate(node: proto.NodeDef, op_def: proto.OpDef | None = None) -> None:
    """Check the node against its op. An absent attr counts as its default. The error lists every fault."""
    _raise_faults(node, _definition_faults(node, _definition(node, op_def)))


def validate_syntax(node: proto.NodeDef) -> None:
    """Check the spelling of the node's name and inputs, which needs no definition of its op."""
    _raise_faults(node, _syntax_faults(node))


def input_types(node: proto.NodeDef, op_def: proto.OpDef | None = None) -> list[int]:
    """The dtype of each data input that the op takes with the node's attrs."""
    definition = _definition(node, op_def)
    return _port_types(node, definition, definition.inputs)


def output_types(node: proto.NodeDef, op_def: proto.OpDef | None = None) -> list[int]:
    """The dtype of each output, and so their number."""
    definition = _definition(node, op_def)
    return _port_types(node, definition, definition.outputs)


def input_type(node: proto.NodeDef, port: int, op_def: proto.OpDef | None = None) -> int:
    """The dtype of one input."""
    return _at_port(node, "input", input_types(node, op_def), port)


def output_type(node: proto.NodeDef, port: int, op_def: proto.OpDef | None = None) -> int:
    """The dtype of one output."""
    return _at_port(node, "output", output_types(node, op_def), port)


def input_ranges(node: proto.NodeDef, op_def: proto.OpDef | None = None) -> dict[str, range]:
    """The ports of each input arg, by its name."""
    input_types(node, op_def)  # raises unless every arg has a length and a type
    return _operator(node, _definition(node, op_def)).input_ranges


def output_ranges(node: proto.NodeDef, op_def: proto.OpDef | None = None) -> dict[str, range]:
    """The ports of each output arg, by its name."""
    output_types(node, op_def)  # raises unless every arg has a length and a type
    return _operator(node, _definition(node, op_def)).output_ranges


def add_defaults(node: proto.NodeDef, op_def: proto.OpDef | None = None) -> None:
    """Spell out each absent attr that has a default."""
    for name, default in _defaults(node, op_def).items():
        add_attr(node, name, default)


def strip_defaults(node: proto.NodeDef, op_def: proto.OpDef | None = None) -> None:
    """Remove each attr that equals its default, so that a release from before the attr can load the node."""
    for name, default in _defaults(node, op_def).items():
        if name in node.attr and _serialized(node.attr[name]) == _serialized(default):
            del node.attr[name]


def add_attr(node: proto.NodeDef, name: str, value: Any) -> None:
    """Set an attr unless the node has it. `value` is an AttrValue, or a str, int, float or bool, or a list of one."""
    if name in node.attr:
        return
    if not hasattr(value, "SerializeToString"):
        plain = tuple(value) if isinstance(value, list | tuple) else value
        types = set(map(type, plain)) if isinstance(plain, tuple) else {type(plain)}
        if len(types) > 1 or not types <= {str, int, float, bool}:
            raise InputError(f"cannot store {value!r} in attr {name}; pass an AttrValue")
        encode_attr(plain, value := proto.AttrValue())
    node.attr[name].ParseFromString(value.SerializeToString())


def get_attr(node: proto.NodeDef, name: str, kind: str, default: Any = _REQUIRED) -> Any:
    """Read an attr as a Python value. With a `default`, that is the answer where the read would fail.

    `kind` is string, int, int32, float, bool, type, shape, static_shape, tensor or func, or `list(...)` of one.
    """
    is_list = kind.startswith("list(") and kind.endswith(")")
    item_kind = kind[5:-1] if is_list else kind
    if _STORED_KINDS.get(item_kind, item_kind) not in _PLAIN_KINDS:
        raise InputError(f"{kind!r} is no kind of attr; use one of {', '.join([*_PLAIN_KINDS, *_STORED_KINDS])}")
    try:
        return _read_attr(node, name, item_kind, is_list=is_list)
    except ModelError:
        if default is _REQUIRED:
            raise
        return default


def attrs_equal(a: Mapping[str, proto.AttrValue], b: Mapping[str, proto.AttrValue]) -> bool:
    """Whether two attr maps have the same keys and serialized values. Two encodings of one tensor differ."""
    return set(a) == set(b) and all(_serialized(a[name]) == _serialized(b[name]) for name in a)


def summarize(node: proto.NodeDef) -> str:
    """The node in one line: `{{node n}} = Op[a=1, _device="d"](x, ^y)`."""
    attrs = describe_attrs(node.attr) + [f'_device="{node.device}"'] * bool(node.device)
    return f"{_tag(node.name)} = {node.op}[{', '.join(attrs)}]({', '.join(node.input)})"


def summarize_attrs(attrs: Mapping[str, proto.AttrValue]) -> str:
    """An attr map in one line: `[a=1, b=2]`."""
    return f"[{', '.join(describe_attrs(attrs))}]"


def cite(message: str, node: proto.NodeDef, *, allow_repeats: bool = False) -> str:
    """Append the node, or the nodes that it came from. A message that cites one already gets just the bare name."""
    if "{{node " in message and not allow_repeats:
        return f"{message} [[{node.name}]]"
    return f"{message} [[{', '.join(map(_tag, _original_names(node)))}]]"


def merge_debug_info(source: proto.NodeDef, target: proto.NodeDef) -> None:
    """Record in `target` that it also stands for whatever `source` came from."""
    names = target.experimental_debug_info.original_node_names
    names[:] = sorted({*names, *_original_names(source)})


def add_affixes(node: proto.NodeDef, prefix: str = "", suffix: str = "") -> None:
    """Rename the node, and the loop that it enters. Its inputs and colocations are left to the caller."""
    if node.op in ENTER_OPS:
        frame = get_attr(node, "frame_name", "string")
        encode_attr(prefix + frame + suffix, node.attr["frame_name"])
    node.name = prefix + node.name + suffix


def colocations(node: proto.NodeDef) -> list[str]:
    """The names of the nodes with which this one must share a device."""
    return colocated_names(get_attr(node, "_class", "list(string)", ()))


def colocate(node: proto.NodeDef, names: Iterable[str]) -> None:
    """Replace the node's colocations."""
    others = [entry for entry in get_attr(node, "_class", "list(string)", ()) if not colocated_names([entry])]
    entries = [COLOCATION_PREFIX + name for name in dict.fromkeys(names)] + others
    if "_class" in node.attr:
        del node.attr["_class"]
    if entries:
        add_attr(node, "_class", entries)


def _definition(node: proto.NodeDef, op_def: proto.OpDef | None) -> Definition:
    definition = OpTable().definition(node.op) if op_def is None else Definition(op_def)
    if definition is None:
        raise _error(node, Fault("unknown-op", f"op {node.op} is not registered{nearest(node.op, builtin_ops())}"))
    return definition


def _operator(node: proto.NodeDef, definition: Definition) -> Operator:
    return Operator(node.op, Attrs.decode(node.attr), definition)


def _defaults(node: proto.NodeDef, op_def: proto.OpDef | None) -> dict[str, proto.AttrValue]:
    declared = _definition(node, op_def).message.attr
    return {attr.name: attr.default_value for attr in declared if attr.HasField("default_value")}


def _definition_faults(node: proto.NodeDef, definition: Definition) -> Iterator[Fault]:
    if node.op != definition.name:
        yield Fault("unknown-op", f"the node's op is {node.op}, but the definition is of {definition.name}")
        return
    yield from _control_faults(node)
    for name, count in Counter(attr.name for attr in definition.message.attr).items():
        if count > 1:
            yield Fault("bad-attr", f"the definition of {definition.name} declares attr {name} {count} times")
    operator = _operator(node, definition)
    yield from operator.faults
    if node.op == "Const" and "value" in definition.attrs and "value" not in node.attr:  # an Operator leaves this out
        yield Fault("missing-attr", "op Const needs attr value")
    count = sum(not reference.startswith("^") for reference in node.input)
    if operator.input_types is not None and count != len(operator.input_types):
        yield Fault("input-count", describe_input_count(operator, count))
    yield from _untyped(definition.inputs)


def _control_faults(node: proto.NodeDef) -> Iterator[Fault]:
    follows_control = False
    for reference in node.input:
        if reference.startswith("^"):
            follows_control = True
            if ":" in reference:
                yield Fault("malformed-input", f"control input {reference!r} must not name a port")
        elif follows_control:
            yield Fault("control-order", f"data input {reference!r} follows a control input")


def _syntax_faults(node: proto.NodeDef) -> Iterator[Fault]:
    if not is_legal_name(node.name):
        yield Fault("illegal-name", f"{node.name!r} is not a legal node name; {NAME_RULE}")
    yield from _control_faults(node)
    for reference in node.input:
        if not is_legal_name(_PORT_SUFFIX.sub("", reference.removeprefix("^"))):
            yield Fault("malformed-input", f"input {reference!r} is malformed; write node, node:port or ^node")


def _port_types(node: proto.NodeDef, definition: Definition, args: Iterable[Arg]) -> list[int]:
    _raise_faults(node, _untyped(args))
    settings, numbers = _operator(node, definition).settings, []
    for arg in args:
        types = arg.expand(settings)
        if types is None or None in types:
            attrs = " and ".join(filter(None, (arg.number_attr, arg.type_attr, arg.type_list_attr)))
            raise _error(node, Fault("bad-attr", f"arg {arg.name} needs a valid value in attr {attrs}"))
        numbers += [dtype.number for dtype in types if dtype]
    return numbers


def _untyped(args: Iterable[Arg]) -> Iterator[Fault]:
    for arg in args:
        if not (arg.dtype or arg.type_attr or arg.type_list_attr):
            yield Fault("bad-attr", f"the definition gives arg {arg.name} no type")


def _at_port(node: proto.NodeDef, side: str, types: list[int], port: int) -> int:
    if not 0 <= port < len(types):
        raise _error(node, Fault("missing-port", f"there is no {side} {port}: {node.op} has {len(types)}"))
    return types[port]


def _read_attr(node: proto.NodeDef, name: str, kind: str, *, is_list: bool) -> Any:
    if name not in node.attr:
        fault = Fault("missing-attr", f"there is no attr {name}")
        raise ModelError(fault.message) if name.startswith("_") else _error(node, fault)
    message, stored = node.attr[name], _STORED_KINDS.get(kind, kind)
    value = decode_attr(message)
    accepted = (f"list({stored})", "list()") if is_list else (stored,)
    if kind_of(value) not in accepted:
        raise _error(node, Fault("bad-attr", f"attr {name} must be of kind {accepted[0]}, but holds {kind_of(value)}"))
    if kind == "func":
        return list(message.list.func) if is_list else message.func
    try:
        return [_public(item, kind) for item in value] if is_list else _public(value, kind)
    except ValueError as error:
        raise _error(node, Fault("bad-attr", f"attr {name} {error}")) from None


def _public(item: Any, kind: str) -> Any:
    """Raises ValueError with the rest of a sentence that starts with the attr's name."""
    if kind == "int32" and not -(1 << 31) <= item < 1 << 31:
        raise ValueError(f"is {item}, which is out of range for an int32")
    if kind == "static_shape" and item.static is None:
        raise ValueError(f"is {item}, which is not fully known")
    if kind == "tensor":
        if not item.is_readable:
            raise ValueError(f"cannot be decoded: {item.fault or 'it is too large, or its dtype has no NumPy form'}")
        return item.array().copy()
    if kind in ("shape", "static_shape"):
        return item.dims
    return item.number if kind == "type" else item


def _serialized(value: proto.AttrValue) -> bytes:
    return value.SerializeToString(deterministic=True)


def _original_names(node: proto.NodeDef) -> list[str]:
    return list(node.experimental_debug_info.original_node_names) or [node.name]


def _tag(name: str) -> str:
    return "{{node " + name + "}}"


def _raise_faults(node: proto.NodeDef, faults: Iterable[Fault]) -> None:
    if found := list(faults):
        raise _error(node, *found)


def _error(node: proto.NodeDef, *faults: Fault) -> ModelError:
    problems = [Problem("error", node.name, fault.message, fault.code) for fault in faults]
    return ModelError(cite(". ".join(fault.message for fault in faults), node), problems)
