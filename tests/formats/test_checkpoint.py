"""Checkpoints against those that TensorFlow writes and reads."""

import cramjam
import ml_dtypes
import numpy as np
import pytest

from support.oracle import assert_same, tf
from tftrim.core.errors import InputError
from tftrim.core.tensors import ComputedTensor, StoredTensor, as_tensor, dtypes
from tftrim.formats.checkpoint import find_checkpoint, open_checkpoint, table, write_checkpoint

MATRIX = np.arange(9000 * 4, dtype="float32").reshape(9000, 4)
WORDS = np.array([[b"", b"a\0\xff"], [b"x" * 300, b"b"]], object)
V1_ARRAYS = {
    "matrix": MATRIX,
    "words": WORDS,
    "scope/é": np.float64([1.5, -2]),
    "step": np.int64(-7),
    "flags": np.array([True, False]),
    "small": np.int8([-3, 4]),
    "complex": np.complex64([1 + 2j]),
    "half": np.float16([0.5, 3]),
}
ARRAYS = V1_ARRAYS | {"empty": np.zeros((0, 3), "int32"), "brain": np.array([1, 2], ml_dtypes.bfloat16)}
PARTS = {"9000 4 0,63:-": MATRIX[:63], "9000 4 63,8937:0,1": MATRIX[63:, :1], "9000 4 63,8937:1,3": MATRIX[63:, 1:]}


def save(prefix, arrays):
    tf.raw_ops.SaveV2(
        prefix=str(prefix), tensor_names=list(arrays), shape_and_slices=[""] * len(arrays), tensors=[*arrays.values()]
    )


def save_v1(prefix, arrays):
    tf.raw_ops.Save(filename=str(prefix), tensor_names=list(arrays), data=list(arrays.values()))


def save_sharded(prefix, parts):
    shards = [f"{prefix}_part{number}" for number in range(len(parts))]
    for shard, (spec, part) in zip(shards, parts.items()):
        tf.raw_ops.SaveV2(prefix=shard, tensor_names=["w"], shape_and_slices=[spec], tensors=[part])
    tf.raw_ops.MergeV2Checkpoints(checkpoint_prefixes=shards, destination_prefix=str(prefix), delete_old_dirs=False)


def save_sharded_v1(prefix, parts):
    for number, (spec, part) in enumerate(parts.items()):
        shard = f"{prefix}-{number:05}-of-{len(parts):05}"
        tf.raw_ops.SaveSlices(filename=shard, tensor_names=["w"], shapes_and_slices=[spec], data=[part])


def restore(prefix, key, dtype):
    return tf.raw_ops.RestoreV2(prefix=str(prefix), tensor_names=[key], shape_and_slices=[""], dtypes=[dtype])[0]


@pytest.mark.parametrize(("saver", "arrays"), [(save, ARRAYS), (save_v1, V1_ARRAYS)])
def test_tensors_go_from_tensorflow_and_back(tmp_path, saver, arrays):
    saver(tmp_path / "in", arrays)
    checkpoint = open_checkpoint(tmp_path / "in")
    checkpoint.verify(checkpoint)
    assert sorted(checkpoint) == sorted(arrays)
    write_checkpoint(tmp_path / "out", checkpoint)
    for key, array in arrays.items():
        assert_same(array, checkpoint[key].array(), exact=True)
        assert_same(array, restore(tmp_path / "out", key, tf.as_dtype(array.dtype)).numpy(), exact=True)


@pytest.mark.parametrize("saver", [save_sharded, save_sharded_v1])
def test_any_region_of_a_sliced_tensor_is_restored(tmp_path, saver):
    saver(tmp_path / "ckpt", PARTS)
    checkpoint = open_checkpoint(find_checkpoint(tmp_path))
    checkpoint.verify(["w"])
    assert checkpoint.files == sorted(tmp_path.iterdir(), key=lambda path: (path.suffix != ".index", path))
    regions = PARTS | {"": MATRIX, "9000 4 5,10:-": MATRIX[5:15], "9000 4 60,10:0,2": MATRIX[60:70, :2]}
    for spec, expected in regions.items():
        assert_same(expected, checkpoint.region("w", spec).array(), exact=True)


@pytest.mark.parametrize("saver", [save_sharded, save_sharded_v1])
@pytest.mark.parametrize(
    ("spec", "message"),
    [("", "leave gaps"), ("9 4 -:-", "stored shape is"), ("9000 4 8999,2:-", "outside"), ("9000 4", "stored shape")],
)
def test_a_region_that_is_not_stored_is_refused(tmp_path, saver, spec, message):
    saver(tmp_path / "ckpt", dict(list(PARTS.items())[:2]))
    with pytest.raises(InputError, match=f"{message}|malformed"):
        open_checkpoint(tmp_path / "ckpt").region("w", spec)


def test_variants_are_copied_through(tmp_path):
    items = tf.raw_ops.TensorListFromTensor(tensor=MATRIX[:3], element_shape=[4])
    save(tmp_path / "in", {"list": items})
    checkpoint = open_checkpoint(tmp_path / "in")
    checkpoint.verify(["list"])
    write_checkpoint(tmp_path / "out", {"first": as_tensor(1), "moved": checkpoint["list"]})
    restored = restore(tmp_path / "out", "moved", tf.variant)
    stacked = tf.raw_ops.TensorListStack(input_handle=restored, element_shape=[4], element_dtype=tf.float32)
    assert_same(MATRIX[:3], stacked.numpy())


def test_an_index_of_many_blocks_is_read(tmp_path):
    arrays = {f"{number:04}{'x' * 2000}": np.int32(number) for number in range(300)}
    save(tmp_path / "ckpt", arrays)
    assert {key: tensor.array() for key, tensor in open_checkpoint(tmp_path / "ckpt").items()} == arrays


def test_snappy_blocks_are_read(tmp_path, monkeypatch):
    encode_block = table._encode_block
    with monkeypatch.context() as patch:
        patch.setattr(table, "_PLAIN", table._SNAPPY)
        patch.setattr(table, "_encode_block", lambda entries: bytes(cramjam.snappy.compress_raw(encode_block(entries))))
        write_checkpoint(tmp_path / "ckpt", {"w": as_tensor(MATRIX)})
    assert_same(restore(tmp_path / "ckpt", "w", tf.float32).numpy(), open_checkpoint(tmp_path / "ckpt")["w"].array())


def test_weights_are_computed_once_and_read_late(tmp_path):
    calls = []
    computed = ComputedTensor(dtypes.float32, MATRIX.shape, lambda: calls.append(1) or MATRIX, (), "matrix")
    write_checkpoint(tmp_path / "ckpt", {"w": computed})
    assert len(calls) == 1
    assert isinstance(open_checkpoint(tmp_path / "ckpt")["w"], StoredTensor)


def flip(position):
    return lambda data: data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :]


@pytest.mark.parametrize(
    ("ending", "damage", "message"),
    [
        (".data-00000-of-00001", None, r"shard .*ckpt\.data-00000-of-00001 is missing"),
        (".data-00000-of-00001", flip(9), "matrix in .* wrong checksum"),
        (".data-00000-of-00001", flip(-9), "words in .* wrong checksum"),
        (".data-00000-of-00001", lambda data: data[:99], "is cut off"),
        (".data-00000-of-00001", lambda _: b"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
        (".index", None, r"ckpt\.index is missing"),
        (".index", flip(9), "block at byte 0 has a wrong checksum"),
        (".index", lambda data: data[:-1], "is cut off"),
    ],
)
def test_damage_is_named(tmp_path, ending, damage, message):
    save(tmp_path / "ckpt", {"matrix": MATRIX, "words": WORDS})
    path = tmp_path / f"ckpt{ending}"
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    with pytest.raises(InputError, match=message):
        open_checkpoint(tmp_path / "ckpt").verify(["matrix", "words"])


def test_an_absent_key_is_named(tmp_path):
    save(tmp_path / "ckpt", {"dense/kernel": MATRIX})
    checkpoint = open_checkpoint(tmp_path / "ckpt")
    assert checkpoint.get("kernel") is None
    with pytest.raises(InputError, match=r"^the checkpoint .* has no tensor kernel; did you mean dense/kernel\?"):
        checkpoint["kernel"]


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("run/m.ckpt-1", "run/m.ckpt-1"),
        ("run/m.ckpt-1.index", "run/m.ckpt-1"),
        ("run/m.ckpt-1.meta", "run/m.ckpt-1"),
        ("run/m.ckpt-1.data-00000-of-00001", "run/m.ckpt-1"),
        ("run", "run/é.ckpt-2"),
        ("run/checkpoint", "run/é.ckpt-2"),
        ("old", "old/export"),
        ("old/export-00001-of-00003", "old/export"),
        ("old/export-?????-of-00003", "old/export"),
        ("single/model.meta", "single/model"),
        ("single", None),
        ("absent", None),
    ],
)
def test_the_prefix_that_a_path_means(tmp_path, given, meant):
    for folder in ("run", "old", "single"):
        (tmp_path / folder).mkdir()
    for prefix in ("run/m.ckpt-1", "run/é.ckpt-2", "single/other"):
        save(tmp_path / prefix, {"w": 1})
    (tmp_path / "run/checkpoint").write_text(r'model_checkpoint_path: "/elsewhere/\303\251.ckpt-2"')
    save_sharded_v1(tmp_path / "old/export", PARTS)
    save_v1(tmp_path / "single/model", {"w": 1})
    assert find_checkpoint(tmp_path / given) == (meant and tmp_path / meant)
