"""Teach tftrim a custom op, or a rewrite of your own. A registration lasts for the process."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

from google.protobuf import text_format
from google.protobuf.message import DecodeError

from tftrim.api.model import Serializable
from tftrim.core import proto
from tftrim.core.errors import InputError
from tftrim.core.ops import builtin_ops, define_op
from tftrim.ir import Effect
from tftrim.rewrite import Math, rule
from tftrim.rewrite.step import Marked, step_of
from tftrim.semantics.registry import ShapeFn, shape_fn
from tftrim.transforms.pipeline import REGISTERED, all_steps


def register_op(signature: str | bytes | Serializable) -> None:
    """Declare a custom op by its OpDef: a message, its bytes or its text form. A SavedModel carries its own."""
    try:
        if isinstance(signature, str):
            op_def = text_format.Parse(signature, proto.OpDef())
        else:
            op_def = proto.OpDef.FromString(
                signature if isinstance(signature, bytes) else signature.SerializeToString()
            )
    except (text_format.ParseError, DecodeError) as error:
        raise InputError(f"the signature is not an OpDef: {error}") from None
    _refuse_builtin(op_def.name)
    define_op(op_def)


def register_shape_fn(op: str, *, pure: bool = False) -> Callable[[ShapeFn], ShapeFn]:
    """Decorate `function(op, *input_shapes)`, which gives a custom op's output shape, or a list of them.

    `pure` promises that the outputs depend on the inputs alone, so that equal nodes may merge and unused ones go.
    """
    _refuse_builtin(op)
    return shape_fn(op, effect=Effect.NONE if pure else Effect.WRITE)


def register_rule(*ops: str, math: Literal["exact", "safe", "fast"] = "safe") -> Callable[[Marked], Marked]:
    """Decorate `function(node, patch)`, which is offered each pure node of these ops and gives a patch or None."""
    level = Math.named(math)

    def register(function: Marked) -> Marked:
        step = step_of(rule(*ops, math=level)(function))
        assert step is not None
        if any(known.name == step.name and known.function.__module__ != function.__module__ for known in all_steps()):
            raise InputError(f"there is already a rule named {step.name}; give the function another name")
        REGISTERED[step.name] = step._replace(group=function.__module__.rpartition(".")[2].replace("_", "-"))
        return function

    return register


def _refuse_builtin(op: str) -> None:
    if op in builtin_ops():
        raise InputError(f"{op} is one of TensorFlow's own ops, and cannot be redefined")
