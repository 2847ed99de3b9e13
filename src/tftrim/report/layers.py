"""Tell from a node's name which layer it belongs to, after TensorFlow or tftrim has rewritten the graph."""

from __future__ import annotations

import re
from collections.abc import Container

from tftrim.core.ops.registry import builtin_ops

_INLINED_BODY = re.compile(r".*/(body|cond|then|else|branch\d+)/_\d+/")
"""The names within a loop or a branch repeat its scope."""
_LOOP = re.compile(r"(^|/)while(_\d+)?(/.*)?$")
_ADDED_SCOPE = re.compile(r"(Func|(Stateful)?PartitionedCall|ConstantFolding\w*|\w+Optimizer)(_\d+)?|_\d+")
_FUNCTION_SCOPES = frozenset(
    {"Tensordot", "Gelu", "einsum", "moments", "batchnorm", "embedding_lookup", "strided_slice", "clip_by_value"}
    | {"convolution", "depthwise", "separable_conv2d", "matmul", "mul", "sub", "truediv", "split", "transpose"}
)
"""TensorFlow's Python functions open these within a layer."""


def layer_of(name: str, known: Container[str] = ()) -> str:
    """A node without a scope is its own layer. A `known` layer that holds the node goes before a guess."""
    name = _INLINED_BODY.sub("", name)
    parts = [part for part in name.split("/") if not _ADDED_SCOPE.fullmatch(part)] or [name]
    scopes = parts[:-1] or parts
    end = next((index for index, part in enumerate(scopes) if index and _is_within_layer(part)), len(scopes))
    guess = "/".join(scopes[:end])
    guess = _LOOP.sub("", guess) or guess.partition("/")[0]
    parent = guess.rpartition("/")[0]
    return parent if guess not in known and parent in known else guess


def _is_within_layer(scope: str) -> bool:
    word = re.sub(r"_\d+$", "", scope)
    is_recurrent = word.startswith("TensorArray") or word.endswith("_cell")
    return is_recurrent or word in _FUNCTION_SCOPES or word in builtin_ops()
