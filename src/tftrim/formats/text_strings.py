"""Protobuf's text parser takes 130 bytes for each character of a string. So long ones are handed to it in pieces."""

import re

_OPENING = re.compile(r"""#[^\n]*|["']""")
_ESCAPE = r"\\(?:[0-7]{1,3}|x[0-9a-fA-F]{1,2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.)"
_PIECES = {quote: re.compile(rf"(?:{_ESCAPE}|[^\\\n{quote}]){{0,4096}}") for quote in "\"'"}
_GAP = " \t \t"


def split_long_strings(text: str) -> str:
    """The same message, since adjacent strings are joined, on the same lines."""
    parts, copied, position = [], 0, 0
    while opening := _OPENING.search(text, position):
        quote, position = opening[0], opening.end()
        while quote in _PIECES and (piece := _PIECES[quote].match(text, position)):
            position = piece.end()
            if not piece[0] or text[position : position + 1] in (quote, "\n", ""):
                position += 1
                break
            parts += [text[copied:position], f"{quote}{_GAP}{quote}"]
            copied = position
    return "".join([*parts, text[copied:]])


def unsplit_column(line: str, column: int) -> int:
    """Where a place in a line of the result lay before."""
    seams = sum(line.count(f"{quote}{_GAP}{quote}", 0, column) for quote in _PIECES)
    return column - seams * (len(_GAP) + 2)
