"""The examples in the README and the docs work, and the generated pages are current.

A `console` block is run, and must print the lines that it shows. `python` and `pycon` blocks are run. A `py` block
is an excerpt or needs the reader's own objects. An `sh` block needs more than a test has, so its tftrim commands are
only parsed.
"""

import doctest
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tftrim
from tftrim import cli
from tftrim.core import proto

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, *languages):
    found = re.findall(r"^```(\w+)\n(.*?)^```$", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)
    return [(language, text) for language, text in found if language in languages]


def pages_with(*languages):
    pages = [page for page in PAGES if blocks(page, *languages)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    subprocess.run([sys.executable, ROOT / "examples" / "make_demo_model.py", folder / "model.pb"], check=True)
    tftrim.load(folder / "model.pb").save(f"{folder}/export/")
    broken = proto.GraphDef.FromString((folder / "model.pb").read_bytes())
    nodes = {node.name: node for node in broken.node}
    nodes["block0/conv"].op = "Conv2d"
    nodes["dense/add"].input.pop()
    (folder / "broken.pb").write_bytes(broken.SerializeToString())
    return folder


def run(command, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.run(command, cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True)


def run_session(text, folder):
    for step in re.split(r"^\$ ", text.replace("\\\n", " "), flags=re.MULTILINE)[1:]:
        command, *shown = step.splitlines()
        done = run(["bash", "-c", command], folder)
        printed = [line.split() for line in (done.stdout + done.stderr).splitlines()]
        assert (done.returncode != 0) == any(line.startswith("error:") for line in shown), command + done.stderr
        assert [line for line in shown if line.strip(". ") and line.split() not in printed] == [], done.stdout


@pages_with("console", "python")
def test_examples_run(page, models, tmp_path):
    shutil.copytree(models, tmp_path, dirs_exist_ok=True)
    for _, text in blocks(page, "console"):
        run_session(text, tmp_path)
    done = run([sys.executable, "-c", "\n".join(text for _, text in blocks(page, "python"))], tmp_path)
    assert done.returncode == 0, done.stderr[-2000:]


@pages_with("pycon")
def test_interactive_examples_print_what_they_show(page):
    assert doctest.testfile(str(page), module_relative=False, optionflags=doctest.ELLIPSIS).failed == 0


@pages_with("sh")
def test_commands_that_cannot_run_here_name_real_flags(page):
    for _, text in blocks(page, "sh"):
        for line in re.findall(r"^tftrim (.*)", text.replace("\\\n", " "), re.MULTILINE):
            verb, *arguments = shlex.split(line, comments=True)
            assert cli.tftrim.commands[verb].make_context(verb, arguments).params


def test_excerpts_are_the_real_code():
    source = "".join(path.read_text("utf-8") for path in (ROOT / "src").rglob("*.py"))
    assert [text for _, text in blocks(ROOT / "docs" / "architecture.md", "py") if text not in source] == []


@every_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([\w./-]+)(?:#([\w-]+))?\)", page.read_text("utf-8")):
        assert (page.parent / target).exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-").lower() for each in headings]


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text("utf-8")] == []


def test_the_api_page_names_every_public_name():
    page = (ROOT / "docs" / "api.md").read_text("utf-8")
    assert [name for name in tftrim.__all__ if f"`{name}" not in page and f"tftrim.{name}" not in page] == []


def test_the_list_of_rules_is_current():
    script = runpy.run_path(str(ROOT / "scripts" / "generate_rules_page.py"))
    assert script["PAGE"].read_text("utf-8") == script["page"](), "run scripts/generate_rules_page.py"
