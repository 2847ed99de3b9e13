"""What TensorFlow accepts as the name of a node, and how one node names another in `_class`."""

import re

COLOCATION_PREFIX = "loc:@"
NAME_RULE = "use letters, digits and _ . / -, and start with a letter, a digit or a dot"

_REST = r"[A-Za-z0-9_./-]*(?:>[A-Za-z0-9.][A-Za-z0-9_./-]*)*"
_PUBLIC_NAME = re.compile(r"[A-Za-z0-9.]" + _REST)
_INTERNAL_NAME = re.compile(r"[A-Za-z0-9._]" + _REST)


def is_legal_name(name: str, *, allow_internal: bool = False) -> bool:
    """An internal name starts with an underscore, which a function's body may use but a graph may not."""
    return (_INTERNAL_NAME if allow_internal else _PUBLIC_NAME).fullmatch(name) is not None


def colocated_names(entries: object) -> list[str]:
    """The nodes that the value of a `_class` attr names."""
    listed = entries if isinstance(entries, tuple | list) else ()
    locations = [entry for entry in listed if isinstance(entry, str) and entry.startswith(COLOCATION_PREFIX)]
    return [entry.removeprefix(COLOCATION_PREFIX) for entry in locations]
