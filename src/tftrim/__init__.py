"""Validate, infer the shapes of, and optimize TensorFlow graphs, without TensorFlow."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tftrim.core.errors import InputError, ModelError, Problem, TftrimError
from tftrim.core.version import __version__ as __version__

if TYPE_CHECKING:
    from tftrim.api.check import check as check
    from tftrim.api.extend import register_op as register_op
    from tftrim.api.extend import register_rule as register_rule
    from tftrim.api.extend import register_shape_fn as register_shape_fn
    from tftrim.api.model import Model as Model
    from tftrim.api.model import load as load
    from tftrim.api.optimize import optimize as optimize
    from tftrim.api.profile import profile as profile
    from tftrim.api.shapes import infer_shapes as infer_shapes
    from tftrim.api.verify import verify as verify

# Imported on first use, so that `tftrim --help` needs neither NumPy nor protobuf.
_HOMES = {
    "Model": "tftrim.api.model",
    "check": "tftrim.api.check",
    "infer_shapes": "tftrim.api.shapes",
    "load": "tftrim.api.model",
    "optimize": "tftrim.api.optimize",
    "profile": "tftrim.api.profile",
    "register_op": "tftrim.api.extend",
    "register_rule": "tftrim.api.extend",
    "register_shape_fn": "tftrim.api.extend",
    "verify": "tftrim.api.verify",
}

__all__ = [
    "InputError",
    "Model",
    "ModelError",
    "Problem",
    "TftrimError",
    "check",
    "infer_shapes",
    "load",
    "optimize",
    "profile",
    "register_op",
    "register_rule",
    "register_shape_fn",
    "verify",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'tftrim' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)
