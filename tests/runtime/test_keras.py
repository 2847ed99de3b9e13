"""Keras files and models, against `model.predict`."""

import json
import zipfile

import h5py
import keras
import numpy as np
import pytest
import tf_keras

import tftrim
from support.oracle import tf

RNG = np.random.default_rng(0)


def cnn(k):
    layers = [k.layers.Conv2D(4, 3), k.layers.BatchNormalization(), k.layers.Dropout(0.5), k.layers.Flatten()]
    layers = [k.layers.RandomFlip(), *layers, k.layers.Dense(2)]
    return k.Sequential([k.Input([6, 6, 3]), *layers]), RNG.random((8, 6, 6, 3), "float32")


def lstm(k):
    layers = [k.layers.Embedding(20, 4, mask_zero=True), k.layers.LSTM(3)]
    return k.Sequential([k.Input([None], dtype="int32"), *layers]), RNG.integers(0, 20, (3, 5), "int32")


def text(k):
    words = k.layers.TextVectorization(output_sequence_length=4, vocabulary=["good", "bad", "film"])
    layers = [words, k.layers.Embedding(5, 3), k.layers.GlobalAveragePooling1D()]
    return k.Sequential([k.Input([1], dtype="string"), *layers]), tf.constant([["Good film"], ["a bad one!"]])


def assert_predicts(folder, model, x):
    (y,) = tf.saved_model.load(folder).signatures["serving_default"](tf.constant(x)).values()
    np.testing.assert_allclose(y, model.predict(x, verbose=0), rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(
    ("k", "build", "name"),
    [
        (keras, cnn, "m.keras"),
        (keras, lstm, "m.h5"),
        (keras, text, "m.keras"),
        (keras, text, "m.h5"),
        (tf_keras, cnn, "m.h5"),
    ],
)
def test_a_file_gives_the_answers_of_predict(k, build, name, tmp_path, run):
    model, x = build(k)
    model.save(tmp_path / name)
    status, said = run("optimize", tmp_path / name, "-o", f"{tmp_path}/served/")
    assert status == 0, said
    assert f"as Keras {k.__version__} exports it" in said and "fingerprint" not in said
    assert_predicts(f"{tmp_path}/served", model, x)


def dense(k, *layers):
    return k.Sequential([k.Input([2]), *layers, k.layers.Dense(2)])


def test_every_command_takes_one_whatever_its_name(tmp_path, run):
    dense(keras).save(tmp_path / "m.h5")
    path = (tmp_path / "m.h5").rename(tmp_path / "m.keras")  # as Keras 2 used to write
    for command in (["check"], ["info"], ["shapes"], ["profile"], ["verify", path]):
        assert run(*command, path)[0] == 0
    assert run("optimize", path, "-o", tmp_path, "--force")[0] == 2
    assert path.exists()


def test_a_model_with_custom_layers_is_passed_from_python(tmp_path):
    class Twice(keras.layers.Layer):
        def call(self, x):
            return x * 2

    model = dense(keras, Twice())
    model.save(tmp_path / "m.keras")
    with pytest.raises(tftrim.InputError, match=r"Twice.*pass the model to tftrim\.optimize"):
        tftrim.load(tmp_path / "m.keras", trust=True)
    tftrim.optimize(model, output=f"{tmp_path}/served/", verify=True)
    assert_predicts(f"{tmp_path}/served", model, RNG.random((3, 2), "float32"))


@pytest.mark.parametrize(("k", "name"), [(keras, "m.keras"), (keras, "m.h5"), (tf_keras, "m.h5")])
def test_a_lambda_layer_runs_only_if_trusted(k, name, tmp_path):
    mark = tmp_path / "ran"
    layer = k.layers.Lambda(lambda x, path: open(path, "w").close() or x, arguments={"path": str(mark)})  # noqa: PTH123
    dense(k, layer).save(tmp_path / name)
    mark.unlink()
    with pytest.raises(tftrim.InputError, match=r"Lambda layer.*--trust"):
        tftrim.load(tmp_path / name)
    assert not mark.exists()
    assert tftrim.optimize(tmp_path / name, trust=True).signatures
    assert mark.exists()


def test_keras_2_may_call_math_but_not_write_files(tmp_path):
    x = tf_keras.Input([2])
    tf_keras.Model(x, tf.nn.relu(tf.concat([x * 2, x[:, :1] + 1], 1))).save(path := tmp_path / "m.h5")
    assert tftrim.load(path).signatures
    with h5py.File(path, "r+") as file:
        file.attrs["model_config"] = file.attrs["model_config"].replace('"nn.relu"', '"io.write_file"')
    with pytest.raises(tftrim.InputError, match=r"calls tf\.io\.write_file.*--trust"):
        tftrim.load(path)


def test_no_other_file_is_read_into_the_model(tmp_path):
    dense(keras).save(path := tmp_path / "m.h5")
    with h5py.File(path, "r+") as file:
        file["model_weights/more"] = h5py.ExternalLink(tmp_path / "private.h5", "/")
    with pytest.raises(tftrim.InputError, match="weights that lie in other files"):
        tftrim.load(path)
    with h5py.File(path, "r+") as file:
        file.attrs["model_config"] = json.dumps({"class_name": "StringLookup", "config": {"vocabulary": "private"}})
    with pytest.raises(tftrim.InputError, match="reads the file private"):
        tftrim.load(path)


def test_a_vocabulary_that_the_file_lost_is_named(tmp_path):
    words = keras.layers.TextVectorization(name="words")
    words.adapt(["a good film"])
    keras.Sequential([keras.Input([1], dtype="string"), words]).save(tmp_path / "m.h5")
    with pytest.raises(tftrim.InputError, match=r"vocabulary of the layer words.*\.keras file"):
        tftrim.load(tmp_path / "m.h5")


def test_files_that_hold_no_model(tmp_path):
    dense(keras).save_weights(tmp_path / "m.weights.h5")
    with zipfile.ZipFile(tmp_path / "m.keras", "w") as archive:
        archive.writestr("metadata.json", "{}")
    for name, message in (("m.weights.h5", "weights but no model"), ("m.keras", "damaged")):
        with pytest.raises(tftrim.InputError, match=message):
            tftrim.load(tmp_path / name)
    with pytest.raises(tftrim.InputError, match=r"a Keras file.*pip install"):
        tftrim.load(tmp_path / "m.keras", python=tmp_path / "absent")
