"""An output replaces an earlier model and nothing else, and lands where the user means."""

from pathlib import Path

import pytest

import tftrim
from support.graphs import graph
from tftrim import old_tools


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tftrim.load(graph("x: f32[1]", "y = Neg(x)"))


def files():
    return sorted(str(path) for path in Path().rglob("*"))


def test_force_leaves_numbered_versions_and_names_the_next(model):
    model.save("versions/1/"), model.save("versions/12/")
    before = files()
    with pytest.raises(tftrim.InputError, match=r"numbered versions.*versions/13/"):
        model.save("versions/", force=True)
    assert files() == before


@pytest.mark.parametrize(
    ("names", "output"),
    [
        (["notes.txt"], "out/"),
        (["assets/logo.png"], "out/"),
        (["saved_model.pb", "train.py"], "out/"),
        (["saved_model.pb", "2/saved_model.pb"], "out/"),
        (["model.json"], "out/"),
        (["firmware.bin"], "out/model.json"),
        (["saved_model.pb"], "out/model.json"),
        (["notes.txt"], "out/notes.txt/"),
    ],
)
def test_force_replaces_nothing_but_a_model(model, names, output):
    for path in (Path("out", name) for name in names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    before = files()
    with pytest.raises(tftrim.InputError, match=r"other files|is a file"):
        model.save(output, force=True)
    assert files() == before


def test_force_replaces_every_part_of_a_model_and_what_came_from_beside_the_input(model):
    model.save("in/"), model.save("out/")
    for name in ("in/README", "out/README", "out/fingerprint.pb", "out/assets.extra"):
        Path(name).touch()
    tftrim.load("in").save("out/", force=True)
    assert {path.name for path in Path("out").iterdir()} <= {"saved_model.pb", "README"}


def test_the_current_folder_may_be_filled_but_not_replaced(model):
    model.save("./")
    assert files() == ["saved_model.pb"]
    with pytest.raises(tftrim.InputError, match="current folder"):
        model.save("./", force=True)


@pytest.mark.parametrize(
    ("url", "advice"),
    [("gs://bucket/m/", "gcloud storage cp"), (Path("s3://bucket/m.pb"), "aws s3 cp"), ("az://a/m.pb", "local path")],
)
def test_a_url_is_refused_with_the_way_to_copy(model, url, advice):
    for use in (model.save, tftrim.load, lambda url: tftrim.load(model.to_bytes(), checkpoint=url)):
        with pytest.raises(tftrim.InputError, match=f"is a URL.*{advice}"):
            use(url)
    assert not files()


def test_a_tilde_is_the_home_folder(model, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    model.save("~/a.pb")
    tftrim.optimize("~/a.pb", output="~/b/", report="~/c.html")
    old_tools.transform_graph("~/a.pb", "~/d.pb", [], [], "strip_unused_nodes", as_text=False)
    assert files() == ["home", "home/a.pb", "home/b", "home/b/saved_model.pb", "home/c.html", "home/d.pb"]
