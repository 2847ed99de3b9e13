"""OpenCV itself judges: it still runs what it ran, and runs what `--target opencv` writes."""

import numpy as np
import pytest

import tftrim
from support import opencv, oracle
from support.graphs import graph
from support.oracle import tf
from tftrim.api.optimize import Optimization
from tftrim.api.request import Request
from tftrim.rewrite import Math, Pipeline, Stage, rule

RANDOM = np.random.default_rng(0)
IMAGE = RANDOM.normal(size=(2, 8, 8, 3)).astype("f")
WEIGHTS = {"w": RANDOM.normal(size=(3, 3, 3, 3)).astype("f")}


def convolution(more=""):
    return f"Conv2D(x, w, strides=[1,1,1,1], padding='SAME', data_format='NHWC'{more})"


def network(text, inputs="x: f32[n,8,8,3]"):
    return graph(inputs, text, **WEIGHTS).SerializeToString()


def answer(data):
    return oracle.run(data, ["y"], {"x": IMAGE})[0][0]


@pytest.mark.parametrize("first", range(0, 60, 20))
def test_random_networks(first):
    outcomes = [outcome for seed in range(first, first + 20) if (outcome := opencv.check_seed(seed))]
    assert sum(was_right for was_right, _ in outcomes) >= 4
    assert sum(is_taken for _, is_taken in outcomes) >= 17


def test_a_shift_that_a_convolution_absorbs_does_not_excuse_one_on_the_input():
    with tf.Graph().as_default() as built:
        x = tf.compat.v1.placeholder("float32", (None, 8, 8, 3), "x") * [1, 2, 3] + [3, 1, 2]
        tf.nn.relu(tf.nn.conv2d(x, WEIGHTS["w"], 1, "SAME") + tf.constant([1.0, 2.0, 3.0]), "y")
    data = built.as_graph_def().SerializeToString()
    assert opencv.agrees(data, IMAGE, answer(data))
    assert opencv.agrees(tftrim.optimize(data, outputs="y").to_bytes(), IMAGE, answer(data))


def test_a_dilated_convolution_stays_one_that_opencv_reads():
    with tf.Graph().as_default() as built:
        x = tf.compat.v1.placeholder("float32", (None, 8, 8, 3), "x")
        tf.nn.relu(tf.nn.atrous_conv2d(x, WEIGHTS["w"], 2, "SAME"), "y")
    data = built.as_graph_def().SerializeToString()
    assert opencv.agrees(data, IMAGE, answer(data))
    assert opencv.agrees(tftrim.optimize(data, outputs="y").to_bytes(), IMAGE, answer(data))
    assert not opencv.agrees(tftrim.optimize(data, outputs="y", target="cpu").to_bytes(), IMAGE, answer(data))


@pytest.mark.parametrize("stage", [Stage.RULE, Stage.LOWER])
@pytest.mark.parametrize(("target", "fires"), [(None, 0), ("opencv", 0), ("cpu", 1)])
def test_a_rule_that_knows_nothing_of_opencv_cannot_spoil_a_network(stage, target, fires):
    @rule("Tanh", math=Math.SAFE, stage=stage)
    def transpose_twice(node, patch):
        flipped = patch.op("Sinh", patch.op("Transpose", node.inputs[0], [0, 2, 1, 3]))
        sinh = patch.op("Transpose", flipped, [0, 2, 1, 3])
        return patch.replace(node, patch.op("RealDiv", sinh, patch.op("Cosh", node.inputs[0])))

    run = Optimization(network(f"y = Tanh({convolution()})"), Request(outputs="y", target=target))
    run.settings = run.settings._replace(
        steps=Pipeline([*Pipeline.of({"new": [transpose_twice]}), *run.settings.steps])
    )
    run.simplify()
    run.finish()
    assert run.journal.counts["transpose-twice"] == fires


def test_the_arm_that_opencv_skips_is_no_new_obstacle():
    text = f"a, b = Switch({convolution()}, training); y = Merge(a, Mul(b, RandomUniform(Shape(b), dtype=f32)))"
    notes = tftrim.optimize(network(text, "x: f32[n,8,8,3]; training: bool[]"), outputs="y").notes
    assert not [note for note in notes if "OpenCV" in note]


def test_scalars_are_refused_by_name():
    data = network(f"y = Mul({convolution()}, Cast(Maximum(AddV2(Size(x), 1), 2), DstT=f32))")
    with pytest.raises(tftrim.ModelError, match="arithmetic on sizes; fix the sizes with --shape"):
        tftrim.optimize(data, outputs="y", target="opencv")
    result = tftrim.optimize(data, outputs="y", target="opencv", shapes={"x": "2,8,8,3"})
    assert opencv.agrees(result.to_bytes(), IMAGE, answer(data))


def test_what_opencv_lacks_is_named_and_nothing_is_written(tmp_path):
    data = network(f"sums = Cumsum({convolution()}, 1); y = Relu(sums)")
    with pytest.raises(tftrim.ModelError, match="OpenCV 4 lacks Cumsum") as caught:
        tftrim.optimize(data, outputs="y", target="opencv", output=tmp_path / "out.pb")
    assert [problem.node for problem in caught.value.problems] == ["sums"]
    assert not list(tmp_path.iterdir())
    (problem,) = tftrim.check(data, target="opencv")
    assert (problem.node, problem.message) == ("sums", "OpenCV 4 lacks Cumsum; optimizing does not mend that")


def test_check_says_what_optimizing_would_mend():
    data = network(f"y = {convolution(more=', dilations=[1,2,2,1]')}")
    (problem,) = tftrim.check(data, target="opencv")
    assert problem.message.startswith("OpenCV 4 lacks Conv2D with dilations; `tftrim optimize --target opencv")
    assert tftrim.check(tftrim.optimize(data, target="opencv").to_bytes(), target="opencv") == []


def test_several_outputs_of_a_saved_model_are_named_by_their_keys(tmp_path):
    def heads(x):
        features = tf.nn.conv2d(x, WEIGHTS["w"], 1, "SAME")
        return {"boxes": tf.nn.relu(features), "scores": tf.sigmoid(features)}

    root = tf.Module()
    root.call = tf.function(heads, [tf.TensorSpec([None, 8, 8, 3])], autograph=False)
    tf.saved_model.save(root, str(tmp_path / "in"), root.call)
    tftrim.optimize(tmp_path / "in", target="opencv", output=tmp_path / "out.pb")
    net = opencv.cv2.dnn.readNetFromTensorflow(str(tmp_path / "out.pb"))
    net.setInput(np.ascontiguousarray(IMAGE.transpose(0, 3, 1, 2)))
    for key, expected in heads(IMAGE).items():
        np.testing.assert_allclose(net.forward(key).transpose(0, 2, 3, 1), expected, atol=1e-4)


def test_tensorflow_js_takes_no_other_runtime(tmp_path):
    with pytest.raises(tftrim.InputError, match="not for --target cpu"):
        tftrim.optimize(network(f"y = {convolution()}"), target="cpu", output=tmp_path / "web/model.json")


def test_opencv_reads_no_other_format(tmp_path):
    with pytest.raises(tftrim.InputError, match="only frozen graphs"):
        tftrim.optimize(network(f"y = {convolution()}"), target="opencv", output=tmp_path / "web/model.json")


@pytest.mark.parametrize("size", [8, None])
def test_the_layers_of_keras_image_models(size, tmp_path):
    layers = tf.keras.layers
    image = layers.Input((size, size, 3))
    skip = layers.Conv2D(4, 3, padding="same")(layers.Normalization(mean=[1, 2, 3], variance=[2, 3, 4])(image))
    x = layers.DepthwiseConv2D(3, 2)(layers.ZeroPadding2D(((0, 1), (0, 1)))(skip))
    x = layers.Activation("swish")(layers.BatchNormalization()(x))
    gate = layers.Conv2D(4, 1, activation="sigmoid")(layers.Reshape((1, 1, 4))(layers.GlobalAveragePooling2D()(x)))
    x = layers.Dropout(0.2)(layers.Multiply()([x, gate]))
    x = layers.Concatenate()([layers.UpSampling2D()(x), layers.Conv2DTranspose(2, 3, 2, "same")(x), skip])
    model = tf.keras.Model(image, layers.Conv2D(3, 1, activation="softmax")(layers.ReLU(6.0)(x)))
    model.export(tmp_path, verbose=False)
    assert opencv.agrees(tftrim.optimize(tmp_path, target="opencv").to_bytes(), IMAGE, model(IMAGE).numpy())
    (problem,) = tftrim.check(tmp_path, target="opencv")
    assert "only frozen graphs" in problem.message
