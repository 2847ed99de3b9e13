"""The report in headless Chromium, as a reader uses it."""

import itertools
import shutil

import pytest
from click.testing import CliRunner
from playwright.sync_api import expect, sync_playwright

from support.graphs import graph
from tftrim.cli import tftrim
from tftrim.core import proto

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
MARKUP = "</script><!--<img src=x onerror=document.title='run'>{{7*7}}\u2028"

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="no chromium, chromium-browser or google-chrome on the PATH")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser, report):
    """Opens a model's report. The page must raise no error and load nothing else."""
    page, troubles = browser.new_page(offline=True), []
    page.on("pageerror", troubles.append)
    page.on("console", lambda message: troubles.append(message.text))
    page.on("request", lambda request: request.is_navigation_request() or troubles.append(request.url))

    def visit(model, *more):
        page.goto(report(model, *more).as_uri())
        return page

    yield visit
    page.close()
    assert troubles == []


def renamed(model, rename):
    for node in model.node:
        node.name, node.input[:] = rename(node.name), [rename(name) for name in node.input]
    return model


def blocks(count, separator="/"):
    """Residual blocks, each with a needless Identity."""
    block = "b{0}__act = Tanh(b{1}__sum); b{0}__copy = Identity(b{0}__act); b{0}__sum = Sub(b{0}__copy, b{1}__sum)"
    text = "\n".join(["b0__sum = Exp(x)", *(block.format(index + 1, index) for index in range(count))])
    return renamed(graph("x: f32[n,8]", text), lambda name: name.replace("__", separator))


def assert_no_boxes_overlap(page):
    script = "frames => frames.map(frame => frame.getBoundingClientRect().toJSON())"
    boxes = page.locator("#before .box:not(.open) .frame").evaluate_all(script)
    assert boxes
    for a, b in itertools.combinations(boxes, 2):
        assert a["right"] <= b["left"] or b["right"] <= a["left"] or a["bottom"] <= b["top"] or b["bottom"] <= a["top"]


def test_scopes_open_and_a_node_leads_to_its_successor(visit):
    page = visit(blocks(30))
    expect(page.locator(".figure").first).to_contain_text("91 → 61")
    expect(page.locator("#before .label text").first).to_have_text("[batch, 8]")
    page.locator("#before .scope").first.click()
    page.locator("#before .box.replaced").click()
    expect(page.locator("#details")).to_contain_text("bypass-identities")
    expect(page.locator("#after .selected title")).to_have_text("b1/act")
    page.locator("#before").get_by_text("Expand").click()
    expect(page.locator("#before .box:not(.scope)")).to_have_count(92)
    assert_no_boxes_overlap(page)


def test_pan_and_zoom(visit):
    page = visit(blocks(30))
    box = page.locator("#before .scope .frame").first
    start = box.bounding_box()
    page.mouse.move(start["x"] + 9, start["y"] + 9)
    page.mouse.down()
    page.mouse.move(start["x"] + 69, start["y"] + 49, steps=4)
    page.mouse.up()
    assert box.bounding_box() == pytest.approx(start | {"x": start["x"] + 60, "y": start["y"] + 40}, abs=3)
    page.locator("#before").get_by_label("Zoom in").click()
    assert box.bounding_box()["width"] > start["width"] * 1.2


def test_searching_finds_a_node_among_thousands_without_scopes(visit):
    page = visit(blocks(700, separator="."))
    assert page.locator("#before .box").count() < 200
    page.locator("#rules").get_by_text("bypass-identities").click()
    expect(page.locator("#nodes [role=status]")).to_have_text("The first 100 of 700 rows")
    page.locator("#tensors input").fill("b650. tanh [batch,")
    page.locator("#tensors tbody button").click()
    expect(page.locator("#before .selected title")).to_have_text("b650.act")
    expect(page.locator("#before .selected")).to_be_in_viewport()


def test_a_loop_is_drawn(visit):
    text = """
    i = loop_variable(x); done, going = Switch(i, LoopCond(Less(i, invariant(f32(9.0)))))
    step = back_edge(i, Exp(going)); y = Exit(done)
    """
    page = visit(graph("x: f32[]", text))
    expect(page.locator("#before .arrow")).to_have_count(11)
    assert_no_boxes_overlap(page)


def test_names_stay_text(visit, tmp_path):
    """A node that the outputs need must have a legal name, but other nodes, ops, keys and files may have any."""
    model = graph("x: f32[n]", "y = Relu(x); z = Exp(y); idle = Neg(x)")
    model.node[1].op, model.node[3].name = f"op{MARKUP}", f"node{MARKUP}"
    signature = {"inputs": {f"key{MARKUP}": {"name": "x:0"}}, "outputs": {"z": {"name": "z:0"}}}
    meta_graph = {"meta_info_def": {"tags": ["serve"]}, "graph_def": model, "signature_def": {MARKUP: signature}}
    (folder := tmp_path / "<b>model").mkdir()
    (folder / "saved_model.pb").write_bytes(proto.SavedModel(meta_graphs=[meta_graph]).SerializeToString())
    page = visit(folder)
    page.locator("#nodes tbody button").get_by_text("node</script>").click()
    places = {"#ends": "key", "#nodes": "node", "#details": "node", "#tensors": "op", "#ops": "op", "#notes": "op"}
    for part, kind in (places | {"#signature": ""}).items():
        assert kind + MARKUP in page.locator(part).text_content(), part
    expect(page.locator("h1")).to_contain_text("<b>model")
    expect(page.locator("img, b")).to_have_count(0)


def test_the_theme_follows_the_system_and_the_button(visit):
    page = visit(blocks(1))
    light, dark = "rgb(244, 245, 247)", "rgb(16, 19, 23)"
    expect(page.locator("body")).to_have_css("background-color", light)
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", dark)
    page.locator("#theme").click()
    expect(page.locator("body")).to_have_css("background-color", light)


def two_signatures(folder):
    model = graph("x: f32[n]", "y = Relu(x); z = Exp(Identity(x))")
    ends = {"serving_default": "y", "other": "z"}
    signatures = {
        key: {"inputs": {"x": {"name": "x:0"}}, "outputs": {n: {"name": f"{n}:0"}}} for key, n in ends.items()
    }
    meta_graph = {"meta_info_def": {"tags": ["serve"]}, "graph_def": model, "signature_def": signatures}
    folder.mkdir()
    (folder / "saved_model.pb").write_bytes(proto.SavedModel(meta_graphs=[meta_graph]).SerializeToString())
    return folder


def test_back_returns_to_the_signature_that_was_shown(visit, tmp_path):
    page = visit(two_signatures(tmp_path / "saved"))
    page.locator("#signature").select_option("other")
    page.goto("about:blank")
    for key, op in [("other", "Exp"), ("serving_default", "Relu")]:
        page.go_back()
        expect(page.locator("#signature")).to_have_value(key)
        expect(page.locator("#after svg")).to_contain_text(op)


def test_a_long_shape_is_drawn_whole(visit):
    shape = "[batch_of_requests, attention_heads, query_positions, key_positions]"
    page = visit(graph("x: f32[a,b,c,d]", "y = Exp(Tanh(x))"), "--shape", f"x={shape.strip('[]').replace(' ', '')}")
    assert " ".join(page.locator("#before .label").first.locator("text").all_text_contents()) == shape


def test_search_covers_every_column(visit):
    page = visit(blocks(3))
    page.keyboard.press("/")
    page.keyboard.type("replaced b2/act")
    expect(page.locator("#nodes tbody td:first-child")).to_have_text(["b2/copy"])


def test_the_keyboard_reaches_everything_in_few_steps(visit):
    page = visit(blocks(30))
    focused, stops = page.locator(":focus"), 0
    while not page.locator("#nodes input:focus").count():
        page.keyboard.press("Tab")
        stops += 1
        assert stops < 20
    page.locator("#before .box").first.focus()
    for key in ("End", "ArrowUp", "Enter"):
        page.keyboard.press(key)
    expect(focused).to_have_attribute("aria-expanded", "true")
    expect(focused.locator(".title")).to_be_in_viewport()
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Space")
    expect(focused.locator("title")).to_have_text("b29/act")
    expect(page.locator("#details")).to_contain_text("b29/act")


def test_tables_fit_a_narrow_window(visit):
    page = visit(renamed(blocks(3), lambda name: name if name == "x" else "a_long_scope_name/" * 5 + name))
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.locator("html, .scroll").evaluate_all("all => all.every(each => each.scrollWidth <= each.clientWidth)")
    assert page.locator("#nodes td").first.bounding_box()["width"] > 300


def test_info_draws_a_model_as_it_is(visit, tmp_path):
    path, page = tmp_path / "info.html", visit(blocks(1))
    arguments = ["info", str(two_signatures(tmp_path / "saved")), "--report", str(path)]
    assert CliRunner().invoke(tftrim, arguments, catch_exceptions=False).exit_code == 0
    page.goto(path.as_uri())
    page.locator("#signature").select_option("other")
    page.locator("#tensors input").fill("identity")
    page.locator("#tensors tbody button").click()
    expect(page.locator("#model .selected .title")).to_have_text("Identity")
    expect(page.locator("#details")).to_contain_text("float32 [batch]")
