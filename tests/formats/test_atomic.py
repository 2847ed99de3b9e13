"""No failure loses an earlier output, and no path leads where it should not."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tftrim.core.errors import InputError
from tftrim.formats import atomic
from tftrim.formats.atomic import atomic_directory, atomic_file
from tftrim.formats.paths import inside, refuse_overlap

FAILURES = [
    (OSError(errno.ENOSPC, "No space left on device"), InputError, "cannot write .*No space left"),
    (KeyboardInterrupt(), KeyboardInterrupt, None),
]
EARLIER = {"out/model": "earlier"}


def contents(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/model").write_text("earlier")
    return tmp_path / "out"


@pytest.mark.parametrize(("failure", "raised", "message"), FAILURES)
def test_a_failed_write_changes_nothing(out, failure, raised, message):
    with pytest.raises(raised, match=message), atomic_file(out / "model") as stream:
        stream.write(b"half")
        raise failure
    with pytest.raises(raised, match=message), atomic_directory(out, force=True) as draft:
        (draft / "model").write_text("half")
        raise failure
    assert contents(out.parent) == EARLIER


def test_an_interrupted_swap_puts_the_earlier_folder_back(out, monkeypatch):
    rename = Path.rename

    def interrupted(source, target):
        if source == draft:
            raise KeyboardInterrupt
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", interrupted)
    monkeypatch.setattr(atomic, "_exchange", lambda *_: False)
    with pytest.raises(KeyboardInterrupt), atomic_directory(out, force=True) as draft:
        (draft / "model").write_text("new")
    assert contents(out.parent) == EARLIER


def test_a_folder_is_replaced_in_one_step_where_the_system_can(out, monkeypatch):
    if not atomic._exchange(out, out):
        pytest.skip("this system cannot exchange two folders")
    monkeypatch.delattr(Path, "rename")
    with atomic_directory(out, force=True) as draft:
        (draft / "model").write_text("new")
    assert contents(out.parent) == {"out/model": "new"}


def test_a_file_in_place_of_a_parent_is_named(out):
    with pytest.raises(InputError, match="Not a directory"), atomic_file(out / "model/small.pb"):
        pass


def test_a_kill_leaves_the_earlier_output_whole(out):
    program = """if True:
        import os, pathlib, sys
        from tftrim.formats.atomic import atomic_directory
        with atomic_directory(pathlib.Path(sys.argv[1]), force=True) as draft:
            (draft / "model").write_text("half")
            os._exit(9)
    """
    assert subprocess.run([sys.executable, "-c", program, out]).returncode == 9
    assert contents(out) == {"model": "earlier"}


def test_only_force_replaces_a_folder(out):
    with pytest.raises(InputError, match="--force"), atomic_directory(out, force=False):
        pass
    with atomic_directory(out, force=True) as draft:
        (draft / "other").write_text("new")
    assert contents(out.parent) == {"out/other": "new"}


def test_the_current_folder_is_never_replaced(out, monkeypatch):
    monkeypatch.chdir(out)
    with pytest.raises(InputError, match="current folder"), atomic_directory(Path(), force=True):
        pass


def test_outputs_get_their_parents_and_ordinary_permissions(out):
    with atomic_file(out / "a/file"), atomic_directory(out / "b/folder", force=False):
        pass
    assert (out / "a/file").stat().st_mode == (out / "model").stat().st_mode
    assert (out / "b/folder").stat().st_mode == out.stat().st_mode


def test_links_and_pipes_are_written_through(out):
    (out / "link").symlink_to("model")
    os.mkfifo(out / "pipe")
    reader = os.open(out / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    for name in ("link", "pipe"):
        with atomic_file(out / name) as stream:
            stream.write(b"new")
    assert os.read(reader, 9) == (out / "model").read_bytes() == b"new"
    os.close(reader)


@pytest.mark.parametrize(
    ("source", "output", "relation"),
    [
        ("out/model", "out/model", "is the"),
        ("out/model", "link/model", "is the"),
        ("link", "out/new/deeper", "is inside the"),
        ("link/model", "out", "contains the"),
        ("cache/model", "cache", "contains the"),
    ],
)
def test_an_output_may_not_overlap_an_input(tmp_path, out, source, output, relation):
    (tmp_path / "link").symlink_to(out)
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache/model").symlink_to(out / "model")
    refuse_overlap([tmp_path / source], tmp_path / "out2")
    with pytest.raises(InputError, match=f"{relation} input"):
        refuse_overlap([tmp_path / source], tmp_path / output)


@pytest.mark.parametrize("name", ["", ".", "/model", "../model", "a/../../model", "..\\model", "C:model", "a\0"])
def test_a_name_from_a_model_cannot_leave_its_folder(tmp_path, name):
    with pytest.raises(InputError, match="not inside"):
        inside(tmp_path, name)


def test_a_name_may_be_a_link_into_a_cache(tmp_path, out):
    (tmp_path / "snapshot").mkdir()
    (tmp_path / "snapshot/a..b").symlink_to(out / "model")
    assert inside(tmp_path / "snapshot", "a..b").read_text() == "earlier"
