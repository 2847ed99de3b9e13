"""Find, for each signature of the original model, the tensors that stand for its ends in the other."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tftrim.core.dims import Shape
from tftrim.core.errors import ModelError, Problem
from tftrim.core.tensors import DType
from tftrim.formats.saved_model.layout import DEFAULT_SIGNATURE
from tftrim.ir import Module, Signature, Value
from tftrim.ir.lookup import canonical_name, find_value, split_name
from tftrim.ir.node import PLACEHOLDER_OPS

_ON_PURPOSE = "if that is on purpose, choose what to compare with --outputs, --signature or --tags"


class Pair(NamedTuple):
    """Both signatures use the keys of the original. `after` lacks the inputs that its model does not take."""

    before: Signature
    after: Signature


def pair_modules(befores: list[Module], afters: list[Module]) -> Iterator[tuple[Module, Module]]:
    for before in befores:
        alike = [after for after in afters if set(after.tags) == set(before.tags)]
        if not alike and (len(befores) > 1 or len(afters) > 1):
            raise ModelError(f"the second model has no graph tagged '{','.join(before.tags)}'; {_ON_PURPOSE}")
        yield before, (alike or afters)[0]


def pair_signatures(before: Module, after: Module, notes: list[str]) -> dict[str, Pair]:
    """A GraphDef may hold only some of the signatures of the SavedModel that it was frozen from."""
    pairs = {}
    for key, signature in before.served.items():
        other = after.served.get(key)
        if (
            counterpart := _by_key(signature, other)
            or _in_other_format(key, before, after, notes)
            or _lone(signature, other)
        ):
            pairs[key] = Pair(signature, counterpart)
    missing = [key for key in before.served if key not in pairs]
    if missing and (not pairs or _names_signatures(after)):
        outputs = ", ".join(before.served[missing[0]].outputs)
        what = f"signature {missing[0]} with the outputs" if _names_signatures(before) else "some of the outputs"
        changes = signature_changes(before, after, pairs)
        problems = [Problem("warning", None, change, "signature") for change in changes]
        raise ModelError(f"the second model lacks {what} {outputs}; {_ON_PURPOSE}", problems)
    notes += [f"signature {key} is not compared, since the GraphDef lacks its outputs" for key in missing]
    return pairs


def signature_changes(before: Module, after: Module, pairs: Mapping[str, Pair]) -> list[str]:
    """What a client of the original would notice. Between two formats, keys mean nothing."""
    changes = []
    if _names_signatures(before) == _names_signatures(after):
        changes += _key_changes("signature", before.served, after.served, "")
        for key in (key for key in before.served if key in after.served):
            old, new = before.served[key], after.served[key]
            changes += _key_changes("input", old.inputs, new.inputs, f" of {key}")
            changes += _key_changes("output", old.outputs, new.outputs, f" of {key}")
    for what, *values in _paired_placeholders(before, after, pairs):
        was, now = (f"{value.dtype}{value.node.attr('shape')}" for value in values)
        changes += [f"{what} is {now} instead of {was}"] * (was != now)
    return changes


def narrowed_inputs(before: Module, after: Module, pairs: Mapping[str, Pair]) -> dict[str, Shape]:
    """By the original's tensor names, the shapes that the second model fixes further."""
    narrowed = {}
    for _, old, new in _paired_placeholders(before, after, pairs):
        own, shape = old.node.attr("shape"), new.node.attr("shape")
        if isinstance(shape, Shape) and isinstance(own, Shape) and shape != own and shape.relax(own) == own:
            narrowed[old.name] = shape
    return narrowed


def retyped_inputs(before: Module, after: Module, pairs: Mapping[str, Pair]) -> dict[str, DType]:
    """By the original's tensor names, the other types that the second model takes."""
    paired = _paired_placeholders(before, after, pairs)
    return {old.name: new.dtype for _, old, new in paired if new.dtype and new.dtype is not old.dtype}


def _key_changes(what: str, before: Mapping[str, object], after: Mapping[str, object], where: str) -> list[str]:
    gone = [f"{what} {key}{where} is gone" for key in before if key not in after]
    return gone + [f"{what} {key}{where} is new" for key in after if key not in before]


def _paired_placeholders(
    before: Module, after: Module, pairs: Mapping[str, Pair]
) -> Iterator[tuple[str, Value, Value]]:
    nodes, other_nodes = before.graph.by_name(), after.graph.by_name()
    for signature, pair in pairs.items():
        for key, name in pair.after.inputs.items():
            old, new = find_value(nodes, pair.before.inputs[key]), find_value(other_nodes, name)
            if {old.node.op, new.node.op} <= PLACEHOLDER_OPS:
                yield f"input {key} of {signature}", old, new


def _names_signatures(module: Module) -> bool:
    return module.meta_graph is not None and len(module.meta_graph.signature_def) > 0


def _by_key(signature: Signature, other: Signature | None) -> Signature | None:
    if other is None or not other.outputs.keys() >= signature.outputs.keys():
        return None
    outputs = {key: other.outputs[key] for key in signature.outputs}
    return Signature(_matched_inputs(signature.inputs, other.inputs), outputs, other.targets)


def _lone(signature: Signature, other: Signature | None) -> Signature | None:
    """Single outputs pair up whatever their keys."""
    if other is None or not len(signature.outputs) == len(other.outputs) == 1:
        return None
    return _by_key(signature, other._replace(outputs=dict(zip(signature.outputs, other.outputs.values()))))


def _in_other_format(key: str, before: Module, after: Module, notes: list[str]) -> Signature | None:
    if _names_signatures(before) and _names_signatures(after):
        return None
    signature, nodes = before.served[key], after.graph.by_name()
    fed = {name: tensor for each in after.served.values() for name, tensor in each.inputs.items()}
    if all(split_name(name)[0] in nodes for name in (*signature.outputs.values(), *signature.targets)):
        return signature._replace(inputs=_matched_inputs(signature.inputs, fed))
    other = after.served.get(DEFAULT_SIGNATURE, next(iter(after.served.values())))
    is_main = key == DEFAULT_SIGNATURE or len(before.served) == 1
    is_frozen = _names_signatures(before) != _names_signatures(after)
    if not (is_main and is_frozen and len(other.outputs) == len(signature.outputs)):
        return None
    # TensorFlow's own freezing calls the outputs Identity, Identity_1 and so on, in the order of their keys.
    outputs = dict(zip(signature.outputs, other.outputs.values()))
    notes.append(f"outputs paired by position: {', '.join(f'{key} with {name}' for key, name in outputs.items())}")
    return Signature(_matched_inputs(signature.inputs, other.inputs), outputs)


def _matched_inputs(inputs: Mapping[str, str], others: Mapping[str, str]) -> dict[str, str]:
    """By key, then by tensor name; and a lone input that is left takes the lone one that is free."""
    tensors = {canonical_name(name) for name in others.values()}
    matched = {
        key: others.get(key, name) for key, name in inputs.items() if key in others or canonical_name(name) in tensors
    }
    left = [key for key in inputs if key not in matched]
    free = sorted(tensors - {canonical_name(name) for name in matched.values()})
    return matched | {left[0]: free[0]} if len(left) == len(free) == 1 else matched
