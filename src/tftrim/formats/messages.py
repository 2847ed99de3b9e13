"""Read a GraphDef, MetaGraphDef or SavedModel message, binary or text, whatever its file is called."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias, TypeVar

from google.protobuf.message import DecodeError, Message
from google.protobuf.unknown_fields import UnknownFieldSet

from tftrim.core import proto
from tftrim.core.errors import InputError
from tftrim.core.tensors import OpenFile
from tftrim.formats import wire
from tftrim.formats.foreign import refuse_foreign
from tftrim.formats.opening import open_file
from tftrim.formats.text_strings import split_long_strings, unsplit_column

ModelMessage: TypeAlias = "proto.GraphDef | proto.MetaGraphDef | proto.SavedModel"
AnyMessage = TypeVar("AnyMessage", bound=Message)

# Each of these holds the one before it in the same field.
_KINDS = (("GraphDef", wire.GRAPH_DEF), ("MetaGraphDef", wire.META_GRAPH), ("SavedModel", wire.SAVED_MODEL))
_INNER_FIELD, _NODE_FIELD, _OP_FIELD = 2, 1, 2
_FIRST_TAGS = b"\x08\x0a\x12"
_HEAD_BYTES = 256
_MAX_QUOTED_CHARACTERS = 160
_TOO_DEEP = "nests messages more than 100 deep, which TensorFlow does not read either"
_EXPECTED = "a GraphDef, a MetaGraph or a SavedModel"


def read_message(source: Path | bytes) -> tuple[ModelMessage, wire.Cutouts]:
    """The message, and the large tensor contents that were left in the file."""
    file = open_file(source)
    depth = _graph_depth(file)
    failures = []
    for kind, route in _KINDS if depth is None else [_KINDS[depth]]:
        message, cutouts = getattr(proto, kind)(), wire.Cutouts()
        try:
            cutouts.parse(file, message, route)
        except DecodeError as error:
            failures.append(error)
            continue
        if file.size and (depth is not None or _is_plausible(message)):
            return message, cutouts
    refuse_foreign(file)
    if _is_text(file):
        text = _decode(file)
        return _parse_text(file.name, text, _text_kind(file.name, text)), wire.Cutouts()
    if any("depth" in str(error).lower() for error in failures):
        raise InputError(f"{file.name} {_TOO_DEEP}")
    if depth is not None or (len(failures) == len(_KINDS) and file.read(0, 1) in _FIRST_TAGS):
        raise InputError(f"{file.name} is cut off or damaged at {file.size:,} bytes; download or export it again")
    raise InputError(f"{file.name} is not a TensorFlow model; pass {_EXPECTED}")


def read_as(path: Path, message_class: type[AnyMessage]) -> AnyMessage:
    """A small message of a known type."""
    file = open_file(path)
    with suppress(DecodeError):
        message = message_class.FromString(file.read(0, file.size))
        if message.ListFields() and not _has_unknown_fields(message):
            return message
    refuse_foreign(file)
    if not _is_text(file):
        raise InputError(f"{path} is not a {message_class.DESCRIPTOR.name}, or is damaged; check the path")
    return _parse_text(file.name, _decode(file), message_class())


def to_text(message: Message) -> bytes:
    from google.protobuf import text_format

    return text_format.MessageToString(message, as_utf8=False).encode()


def _graph_depth(file: OpenFile) -> int | None:
    """How many messages wrap the first node. This tells the three kinds apart from a few bytes."""
    bounds: tuple[int, int] | None = (0, file.size)
    with suppress(ValueError):
        for depth in range(len(_KINDS)):
            op = _first_field(file, _first_field(file, bounds, _NODE_FIELD), _OP_FIELD)
            if op and op[0] < op[1] and re.match(rb"[A-Za-z_]", file.read(op[0], 1)):
                return depth
            bounds = _first_field(file, bounds, _INNER_FIELD)
    return None


def _first_field(file: OpenFile, bounds: tuple[int, int] | None, wanted: int) -> tuple[int, int] | None:
    fields = wire.delimited_fields(file, *bounds) if bounds else ()
    return next(((start, end) for number, _, start, end in fields if number == wanted), None)


def _is_plausible(message: ModelMessage) -> bool:
    """For a graph that is empty or starts with a broken node. Protobuf takes any other message as unknown fields."""
    if _has_unknown_fields(message):
        return False
    if isinstance(message, proto.SavedModel):
        return all(map(_is_plausible, message.meta_graphs))
    if isinstance(message, proto.MetaGraphDef):
        return message.HasField("graph_def") and _is_plausible(message.graph_def)
    names = [text for node in message.node[:1] for text in (node.name, node.op)]
    names += [function.signature.name for function in message.library.function[:1]]
    parts = [*message.node[:1], message.library, message.versions]
    return "".join(names).isprintable() and not any(map(_has_unknown_fields, parts))


def _has_unknown_fields(message: Message) -> bool:
    return len(UnknownFieldSet(message)) > 0


def _is_text(file: OpenFile) -> bool:
    return not re.search(rb"[\x00-\x08\x0e-\x1f]", file.read(0, min(file.size, _HEAD_BYTES)))


def _decode(file: OpenFile) -> str:
    try:
        return file.read(0, file.size).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        column = error.start - error.object.rfind(b"\n", 0, error.start)
        raise InputError(f"{file.name}, line {line}, column {column}: the text is not UTF-8; save it so") from None


def _text_kind(name: str, text: str) -> ModelMessage:
    """An empty message of the kind that owns the text's first field; the three share no field name."""
    start = re.match(r"(?:\s|#.*+)*+(\w*)", text)
    assert start is not None
    if start.start(1) == len(text):
        raise InputError(f"{name} is empty but for spaces and comments; download or export it again")
    for kind, _ in _KINDS:
        message: ModelMessage = getattr(proto, kind)()
        if start[1] in message.DESCRIPTOR.fields_by_name:
            return message
    line, column = text.count("\n", 0, start.start(1)) + 1, start.start(1) - text.rfind("\n", 0, start.start(1))
    raise InputError(f"{name}, line {line}, column {column}: this text is not a TensorFlow model; pass {_EXPECTED}")


def _parse_text(name: str, text: str, message: AnyMessage) -> AnyMessage:
    from google.protobuf import text_format

    text = split_long_strings(text)
    try:
        text_format.Merge(text, message, descriptor_pool=message.DESCRIPTOR.file.pool)  # type: ignore[arg-type]
    except RecursionError:
        raise InputError(f"{name} {_TOO_DEEP}") from None
    except (text_format.ParseError, ValueError) as error:
        raise InputError(f"{name}{_describe(error, text)}") from None
    try:
        # Only the binary parser limits nesting, and later steps rely on that limit.
        return message.FromString(message.SerializeToString())
    except Exception:
        raise InputError(f"{name} {_TOO_DEEP}") from None


def _describe(error: Exception, text: str) -> str:
    """Protobuf's message quotes the whole line, which may hold megabytes of weights."""
    place = re.match(r"(\d+):(\d+) : ", str(error))
    if place is None:
        return f": {str(error)[:_MAX_QUOTED_CHARACTERS]}"
    line, column = int(place[1]), int(place[2])
    lines = text.split("\n")
    quoted = lines[min(line, len(lines)) - 1]
    cause, column = str(error)[place.end() :].removeprefix(f"'{quoted}': "), unsplit_column(quoted, column)
    hint = " The file may be cut off." if not "".join(lines[line:]).strip() else ""
    return f", line {line}, column {column}: {cause[:_MAX_QUOTED_CHARACTERS]}{hint}"
