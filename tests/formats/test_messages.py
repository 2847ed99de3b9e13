"""Each message is recognized in any encoding, and what is not a model gets its name."""

import gzip
import io
import tarfile
import tracemalloc
import zipfile

import numpy as np
import pytest

from support.graphs import function, graph
from tftrim.core import proto
from tftrim.core.errors import InputError
from tftrim.core.tensors import as_tensor
from tftrim.core.tensors.varint import varint
from tftrim.formats.checkpoint import write_checkpoint
from tftrim.formats.messages import read_as, read_message, to_text

GRAPH = graph("x: f32[2]", "y = Mul(x, [1.0, 2.0])", functions=[function("f", "a: f32", "b = Neg(a)", "b")])
META_GRAPH = proto.MetaGraphDef(graph_def=GRAPH, meta_info_def={"tags": ["serve"], "stripped_op_list": {"op": [{}]}})
META_GRAPH.collection_def["assets"].any_list.value.add().Pack(proto.AssetFileDef(filename="vocabulary"))
MESSAGES = {
    "graph": GRAPH,
    "only functions": proto.GraphDef(library=GRAPH.library),
    "only versions": proto.GraphDef(versions=GRAPH.versions),
    "a node without an op": proto.GraphDef(node=[{"name": "x"}]),
    "meta graph": META_GRAPH,
    "meta graph without info": proto.MetaGraphDef(graph_def=GRAPH),
    "saved model": proto.SavedModel(saved_model_schema_version=1, meta_graphs=[META_GRAPH]),
    "saved model without a version": proto.SavedModel(meta_graphs=[META_GRAPH]),
}
ENCODINGS = {
    "binary": lambda message: message.SerializeToString(),
    "text": to_text,
    "edited text": lambda message: "\ufeff\n# café\n".encode() + to_text(message).replace(b"\n", b" # note\r\n"),
}


def zipped(name):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr(name, "{}")
    return data.getvalue()


def field(number, body):
    return varint(number << 3 | 2) + varint(len(body)) + body


def nested_attrs(depth):
    entry = b""
    for _ in range(depth):
        entry = field(2, field(10, field(2, entry)))
    return field(1, field(2, b"NoOp") + field(5, entry))


def nested_text(depth):
    return b"node { " + b"attr { value { func { " * depth + b"} } } " * depth + b"}"


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("kind", MESSAGES)
def test_the_kind_of_message_is_found(kind, encoding):
    assert read_message(ENCODINGS[encoding](MESSAGES[kind]))[0] == MESSAGES[kind]


def test_large_weights_stay_in_the_file(tmp_path):
    weights = np.arange(10_000, dtype="float32")
    saved_model = proto.SavedModel(meta_graphs=[{"graph_def": graph("", "y = Const(w)", w=weights)}])
    (path := tmp_path / "modèle 1.pbtxt").write_bytes(saved_model.SerializeToString())
    message, cutouts = read_message(path)
    assert message.ByteSize() < 200
    assert [region.read() for region in cutouts.regions.values()] == [weights.tobytes()]


REFUSALS = [
    (b"", "is empty"),
    (b"\n# nothing\n", "is empty"),
    (GRAPH.SerializeToString()[:-9], "cut off"),
    (MESSAGES["saved model"].SerializeToString()[:-9], "cut off"),
    (to_text(GRAPH)[:-9], r"line \d+, column \d+: .*cut off"),
    (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "git lfs pull"),
    (b"\n\n<!DOCTYPE html>\n<html>", "an HTML page"),
    (zipped("saved_model.pb"), "a zip archive"),
    (zipped("metadata.json"), r"a Keras \.keras file"),
    (gzip.compress(b"model", mtime=0), "a gzip archive"),
    (tarfile.TarInfo("model").tobuf(), "a tar archive"),
    (to_text(GRAPH).decode().encode("utf-16"), "UTF-16"),
    (to_text(GRAPH).decode().encode("utf-16-le"), "UTF-16"),
    (b"\x89HDF\r\n\x1a\n\0\0", r"a Keras \.h5 file"),
    (b"\x08\x07" + field(2, b"pytorch") + field(7, field(2, b"main")) + field(8, b"\x10\x0d"), "an ONNX model"),
    (b"\x1c\0\0\0TFL3\0\0", "a TFLite model"),
    (proto.SaverDef(filename_tensor_name="a", max_to_keep=5).SerializeToString(), "not a TensorFlow model"),
    (bytes(1000), "not a TensorFlow model"),
    (b"# Notes\n\n  Hello", "line 3, column 3: this text is not a TensorFlow model"),
    (b'node {\n  name: "x"\n  opp: "Neg"\n}\n', 'line 3, column 3: .*"opp"'),
    (b'node {\n  name: "caf\xe9"\n}', "line 2, column 13: .*not UTF-8"),
    (nested_attrs(200), "more than 100 deep"),
    (nested_text(40), "more than 100 deep"),
    (nested_text(2000), "more than 100 deep"),
]


@pytest.mark.parametrize(("data", "message"), REFUSALS, ids=[message for _, message in REFUSALS])
def test_what_is_not_a_model_is_named(data, message):
    with pytest.raises(InputError, match=message):
        read_message(data)


def test_a_text_error_does_not_quote_the_weights():
    with pytest.raises(InputError, match="line 1") as refusal:
        read_message(b'node { name: "' + b"w" * 10_000 + b'" op: 3 }')
    assert len(str(refusal.value)) < 300


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent.pb", "does not exist"),
        (".", "cannot read .*directory"),
        ("ckpt.index", "part of a checkpoint"),
        ("ckpt.data-00000-of-00001", "part of a checkpoint"),
    ],
)
def test_a_wrong_path_is_explained(tmp_path, name, message):
    write_checkpoint(tmp_path / "ckpt", {"w": as_tensor([1.0, 2.0])})
    with pytest.raises(InputError, match=message):
        read_message(tmp_path / name)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_side_file_is_read_as_its_type_only(tmp_path, encoding):
    saver = proto.SaverDef(filename_tensor_name="save/Const:0", max_to_keep=5)
    (path := tmp_path / "saver").write_bytes(ENCODINGS[encoding](saver))
    assert read_as(path, proto.SaverDef) == saver
    with pytest.raises(InputError, match="GraphDef"):
        read_as(path, proto.GraphDef)


def test_long_strings_of_a_text_file_take_little_memory():
    weights = np.random.default_rng(0).normal(size=100_000).astype("f")
    message = graph("", "y = Neg(weights)", weights=weights)
    message.node.add(name="é'\"#\\" * 5000)
    text = b"# it's a comment\n" + to_text(message)
    tracemalloc.start()
    try:
        read, peak = read_message(text)[0], tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert read == message
    assert peak < 15 * len(text)


def test_a_text_error_after_a_long_string_has_its_column():
    with pytest.raises(InputError, match="column 10021:"):
        read_message(b'node { name: "' + b"w" * 10_000 + b'" op: 3 }')
