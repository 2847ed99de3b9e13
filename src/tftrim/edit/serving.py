"""Choose what `serving_default` does: what another signature does, or a saved `tf.function`."""

from __future__ import annotations

from tftrim.core.errors import InputError, nearest
from tftrim.edit.interface import rebind, signature_defs
from tftrim.formats import Package
from tftrim.formats.saved_model.layout import DEFAULT_SIGNATURE, SERVE_TAG
from tftrim.formats.saved_model.signatures import PREDICT
from tftrim.ir import Module


def serve_signature(package: Package, key: str) -> None:
    """Keep the one MetaGraph that suits serving best. The signature keeps its own key too."""
    candidates = [module for module in package.modules if key in module.served]
    if not candidates:
        known = sorted({each for module in package.modules for each in module.served})
        hint = nearest(key, known) or (f"; it has {', '.join(known)}" if known else "; it has none")
        raise InputError(f"the model has no signature {key}{hint}")
    module = min(candidates, key=lambda each: ("train" in each.tags, SERVE_TAG not in each.tags, len(each.tags)))
    if others := [f"'{','.join(each.tags)}'" for each in package.modules if each is not module]:
        package.notes.append(f"serving the MetaGraph tagged '{','.join(module.tags)}', and not {' or '.join(others)}")
    package.modules = [module]
    if key != DEFAULT_SIGNATURE:
        vacate_default(module, package.notes)
        rebind(module, module.signatures | {DEFAULT_SIGNATURE: module.signatures[key]})
    if key in (messages := signature_defs(module)):
        messages[key].method_name = messages[key].method_name or PREDICT
        messages[DEFAULT_SIGNATURE].CopyFrom(messages[key])


def vacate_default(module: Module, notes: list[str]) -> None:
    if DEFAULT_SIGNATURE in module.served:
        notes.append(f"the model's own {DEFAULT_SIGNATURE} is replaced")
        rebind(module, {key: each for key, each in module.signatures.items() if key != DEFAULT_SIGNATURE})
    if DEFAULT_SIGNATURE in (messages := signature_defs(module)):
        del messages[DEFAULT_SIGNATURE]
