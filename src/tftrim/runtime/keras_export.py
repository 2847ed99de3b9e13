"""Load a Keras file, and export it as a SavedModel.

Like the runner, which calls it, this must work on Python 3.7 and imports nothing of tftrim's.
"""

from __future__ import annotations

import functools
import importlib
import importlib.util
import io
import json
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

_WEIGHTS = "model.weights.h5"
_OWN_MODULES = re.compile(r"(builtins|(tf_)?keras|keras_(hub|nlp|cv))(\.|$)")
_CODE_CLASSES = {"__lambda__", "ClassMethod", "InstanceMethod", "TFSMLayer", "TorchModuleWrapper"}
_MATH_SYMBOL = re.compile(
    r"(compat\.v1\.)?((__operators__|bitwise|dtypes|image|linalg|math|nn|ragged|random|signal|sparse|strings)\.)?"
    r"(?!.*(file|_func|[Pp]rint))\w+"
)
_TRUST = "pass --trust if you trust the file"
_LOAD_IT_YOURSELF = "load it in Python, with any custom objects, and pass the model to tftrim.optimize"


class RefusalError(Exception):
    """Its message goes on from the file's name."""


class Contents(NamedTuple):
    """`suffix` is the one by which Keras knows the format."""

    config: str
    version: str
    suffix: str
    weights: Any

    @property
    def is_old(self) -> bool:
        return not re.match(r"[3-9]", self.version)

    def objects(self) -> Iterator[dict[str, Any]]:
        """The layers and whatever else the configuration names by its class."""
        pending = [json.loads(self.config)]
        while pending:
            item = pending.pop()
            pending += item.values() if isinstance(item, dict) else item if isinstance(item, list) else ()
            if isinstance(item, dict) and "class_name" in item:
                yield item


def convert(path: str, folder: str, trust: bool, outside_ops: list[str]) -> dict[str, str]:
    """Gives the `version` of Keras that did it, or a `refusal`. `folder` lies in a scratch folder."""
    try:
        contents = _read(Path(path))
        with contents.weights:
            for danger in () if trust else _dangers(contents, outside_ops):
                raise RefusalError(f"holds {danger}; {_TRUST}")
        _refuse_lost_vocabularies(contents)
        link = Path(folder + contents.suffix)
        link.symlink_to(path)
        return {"version": _load_and_export(contents, str(link), folder, trust)}
    except RefusalError as refusal:
        return {"refusal": str(refusal)}


def export(model: Any, folder: str) -> None:
    """With the keys that the model's own Keras gives a SavedModel."""
    if hasattr(model, "_is_graph_network"):  # Keras 2
        model.save(folder, include_optimizer=False, save_format="tf")
        return
    call = model.__call__
    # Keras 3 leaves `training` open, which its layers for random augmentation take as true.
    with mock.patch.object(model, "__call__", lambda *args, **kwargs: call(*args, training=False, **kwargs)):
        model.export(folder)


def _read(path: Path) -> Contents:
    h5py = importlib.import_module("h5py")
    try:
        if h5py.is_hdf5(path):
            file = h5py.File(path, "r")
            if "model_config" not in file.attrs:
                raise RefusalError("holds weights but no model; load them into the model, and call model.save on it")
            config, version = (file.attrs.get(name, "") for name in ("model_config", "keras_version"))
            return Contents(_text(config), _text(version), ".h5", file)
        with zipfile.ZipFile(path) as archive:
            version = json.loads(archive.read("metadata.json"))["keras_version"]
            weights = h5py.File(io.BytesIO(archive.read(_WEIGHTS)), "r")
            return Contents(_text(archive.read("config.json")), version, ".keras", weights)
    except (OSError, KeyError, ValueError, zipfile.BadZipFile) as error:
        raise RefusalError(f"is damaged or cut off ({error}); download or save it again") from None


def _text(value: object) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def _refuse_lost_vocabularies(contents: Contents) -> None:
    """Keras 3 writes and loads such a file without a word, and the model then fails on every request."""
    for item in contents.objects() if contents.suffix == ".h5" and not contents.is_old else ():
        config = item.get("config")
        if isinstance(config, dict) and config.get("vocabulary", ()) is None and "vocabulary_size" in config:
            raise RefusalError(
                f"lacks the vocabulary of the layer {config.get('name')}, since .h5 files do not hold what `adapt` "
                "learns; save the model as a .keras file"
            )


def _dangers(contents: Contents, outside_ops: list[str]) -> Iterator[str]:
    """Keras' safe mode misses these in some of its releases and formats."""
    for item in contents.objects():
        yield from _dangers_of(item, contents, outside_ops)
    if _points_outside(contents.weights):
        yield "weights that lie in other files"


def _dangers_of(item: dict[str, Any], contents: Contents, outside_ops: list[str]) -> Iterator[str]:
    kind = str(item["class_name"])
    config = item["config"] if isinstance(item.get("config"), dict) else {}
    layer = f"the {kind} layer {config.get('name', '')}".strip()
    function = config.get("function")
    is_named = isinstance(function, dict) and function.get("class_name") == "function"
    is_vetted = is_named and contents.suffix == ".keras" and not contents.is_old
    if kind in _CODE_CLASSES or (kind == "Lambda" and not is_vetted):
        yield f"{layer}, which is code"
    if item.get("module") and not _OWN_MODULES.match(str(item["module"])):
        yield f"{kind} of the module {item['module']}, which is code"
    if kind == "TFOpLambda" and not _is_math(str(function)):
        yield f"{layer}, which calls tf.{function}"
    if kind == "TensorFlowOpLayer" and config.get("node_def", {}).get("op") in outside_ops:
        yield f"{layer}, which can touch files or run code"
    if isinstance(config.get("vocabulary"), str):
        yield f"{layer}, which reads the file {config['vocabulary']}"


def _is_math(symbol: str) -> bool:
    """Keras 2 makes such a layer only of a function that dispatches on its tensors."""
    if not _MATH_SYMBOL.fullmatch(symbol):
        return False
    function = functools.reduce(lambda owner, name: getattr(owner, name, None), symbol.split("."), _tensorflow())
    return hasattr(function, "_tf_fallback_dispatchers")


def _points_outside(file: Any) -> bool:
    h5py = importlib.import_module("h5py")
    links: list[bytes] = []
    file.id.links.visit(links.append)
    if any(isinstance(file.get(name, getlink=True), h5py.ExternalLink) for name in links):
        return True
    return any(each.external or each.is_virtual for each in map(file.get, links) if isinstance(each, h5py.Dataset))


def _load_and_export(contents: Contents, path: str, folder: str, trust: bool) -> str:
    _tensorflow().config.set_visible_devices([], "GPU")  # or a recurrent layer would be exported for cuDNN
    has_old = importlib.util.find_spec("tf_keras") is not None
    keras = importlib.import_module("tf_keras" if contents.is_old and has_old else "keras")
    is_mismatch = contents.is_old and not re.match(r"[12]\.", keras.__version__)
    advice = f"Keras {contents.version} wrote it, so `pip install tf-keras`" if is_mismatch else _LOAD_IT_YOURSELF
    if is_mismatch and "hard_sigmoid" in contents.config:
        raise RefusalError(f"uses hard_sigmoid, which Keras 3 computes otherwise; {advice}")
    # Keras 2 has no safe mode for .h5 files, and at first no such argument.
    safety = {"safe_mode": not trust} if contents.suffix == ".keras" or re.match("[3-9]", keras.__version__) else {}
    try:
        keras.backend.clear_session()
        export(keras.models.load_model(path, compile=False, **safety), folder)
    except Exception as error:
        raise RefusalError(f"fails in Keras {keras.__version__} ({describe(error)}); {advice}") from None
    return str(keras.__version__)


def describe(error: BaseException) -> str:
    """Keras wraps the cause in an error for each enclosing layer, with that layer's whole configuration."""
    text = re.sub(r"\x1b\[\d+m", "", str(error)).rpartition("Exception encountered")[2].lstrip(": ")
    sentence = re.split(r"\. Make sure|\. Please ensure|Full object config|Arguments received|Call arguments", text)[0]
    return " ".join(sentence.split()).rstrip(".")[:300] or type(error).__name__


def _tensorflow() -> Any:
    return importlib.import_module("tensorflow")
