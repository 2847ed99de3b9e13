"""The transforms string: `name name(key=value, key="value")`, and so on."""

from __future__ import annotations

import re
from typing import NamedTuple

from tftrim.core.errors import InputError

_SPACE = re.compile(r"(?:\s|\\\s)*")  # within single quotes, a shell passes on the backslash that continues a line
_NAME = re.compile(r"(\w+)\s*(\()?", re.ASCII)
_PARAMETER = re.compile(r'[\s,]*(\w+)\s*=\s*(?:"([^"]*)"|([\w./-]+))', re.ASCII)
_CLOSE = re.compile(r"[\s,]*\)")
_INTEGER = re.compile(r"-?[0-9]{1,18}")
_FLAGS = {"true": True, "1": True, "false": False, "0": False}
_MAX_TEXT_SHOWN = 40


class Call(NamedTuple):
    """One transform with its parameters. A key may be given several times."""

    name: str
    parameters: dict[str, list[str]]

    def all(self, key: str) -> list[str]:
        return self.parameters.get(key, [])

    def text(self, key: str, default: str | None = None) -> str:
        """Without a default, the parameter is required."""
        values = self.all(key) or ([] if default is None else [default])
        if len(values) != 1:
            raise InputError(f"{self.name} needs one {key}=..., but has {len(values) or 'none'}")
        return values[0]

    def integer(self, key: str, default: int, *, minimum: int = 0) -> int:
        text = self.text(key, str(default))
        if not _INTEGER.fullmatch(text) or int(text) < minimum:
            raise InputError(f"{key} of {self.name} must be a whole number of at least {minimum}, not {text!r}")
        return int(text)

    def flag(self, key: str, default: bool = False) -> bool:
        text = self.text(key, str(default))
        if text.lower() not in _FLAGS:
            raise InputError(f"{key} of {self.name} must be true or false, not {text!r}")
        return _FLAGS[text.lower()]


def parse_transforms(text: str) -> list[Call]:
    if any("\ud800" <= character <= "\udfff" for character in text):
        raise InputError("--transforms is not valid UTF-8")
    calls = []
    position = _after_space(text, 0)
    while position < len(text):
        head = _expect(_NAME, text, position, "the name of a transform")
        calls.append(call := Call(head[1], {}))
        position = _after_space(text, _read_parameters(text, head.end(), call) if head[2] else head.end())
    return calls


def _read_parameters(text: str, position: int, call: Call) -> int:
    """Gives the position after the closing parenthesis."""
    while found := _PARAMETER.match(text, position):
        call.parameters.setdefault(found[1], []).append(found[3] or found[2])
        position = found.end()
    return _expect(_CLOSE, text, position, f'key=value, key="any text" or ) in {call.name}').end()


def _after_space(text: str, position: int) -> int:
    return _expect(_SPACE, text, position, "white space").end()


def _expect(pattern: re.Pattern[str], text: str, position: int, wanted: str) -> re.Match[str]:
    found = pattern.match(text, position)
    if found is None:
        rest = text[position : position + _MAX_TEXT_SHOWN]
        raise InputError(f"cannot read --transforms: expected {wanted}, but found {repr(rest) if rest else 'the end'}")
    return found
