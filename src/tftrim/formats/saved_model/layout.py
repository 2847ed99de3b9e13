"""Where the parts of a SavedModel lie, and the names by which TensorFlow's loaders find them."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from tftrim.core.errors import InputError

MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")
VARIABLES = "variables"
CHECKPOINT_PREFIX = f"{VARIABLES}/variables"
ASSETS = "assets"
ASSET_FOLDERS = (ASSETS, "assets.extra")
WARMUP_FILE = "assets.extra/tf_serving_warmup_requests"
OBJECT_FILES = (VARIABLES, "keras_metadata.pb")
"""What the object graph refers to."""
STALE_FILES = ("fingerprint.pb", "debug", ".git")
"""These hold only for the model as it was."""
HUB_FILE = "tfhub_module.pb"
"""It tells Hub to load the MetaGraph without tags."""

SERVE_TAG = "serve"
DEFAULT_SIGNATURE = "serving_default"
INIT_SIGNATURE = "__saved_model_init_op"
INIT_COLLECTIONS = ("saved_model_main_op", "legacy_init_op")
TABLE_COLLECTION = "table_initializer"
"""Only `tf.saved_model.load` and libraries such as Hub run these, and only if there is no init op."""
ASSET_COLLECTION = "saved_model_assets"
VARIABLE_COLLECTION = "variables"
LOCAL_COLLECTION = "local_variables"


def default_first(keys: Iterable[str]) -> list[str]:
    """Signatures in the order in which they are shown."""
    return sorted(keys, key=lambda key: (key != DEFAULT_SIGNATURE, key))


def model_file_in(folder: Path) -> Path | None:
    """The file of a SavedModel, or of the newest in a folder of numbered versions as TF Serving reads them."""
    try:
        versions = [each for each in folder.iterdir() if each.name.isascii() and each.name.isdigit()]
        versions.sort(key=lambda each: int(each.name), reverse=True)
        files = (each / name for each in (folder, *versions) for name in MODEL_FILES)
        return next(filter(Path.is_file, files), None)
    except OSError as error:
        raise InputError(f"cannot read {error.filename or folder}: {error.strerror or error}") from error
