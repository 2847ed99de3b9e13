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
    with pytest.raises(raised, match=message), atomic_directory(out, last="model") as draft:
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
    with pytest.raises(KeyboardInterrupt), atomic_directory(out, last="model") as draft:
        (draft / "model").write_text("new")
    assert contents(out.parent) == EARLIER


def test_a_folder_is_replaced_in_one_step_where_the_system_can(out, monkeypatch):
    if not atomic._exchange(out, out):
        pytest.skip("this system cannot exchange two folders")
    monkeypatch.delattr(Path, "rename")
    with atomic_directory(out, last="model") as draft:
        (draft / "model").write_text("new")
    assert contents(out.parent) == {"out/model": "new"}


def test_a_file_in_place_of_a_parent_is_named(out):
    with pytest.raises(InputError, match="Not a directory"), atomic_file(out / "model/small.pb"):
        pass


def test_a_kill_leaves_the_earlier_output_whole(out):
    program = """if True:
        import os, pathlib, sys
        from tftrim.formats.atomic import atomic_directory
        with atomic_directory(pathlib.Path(sys.argv[1]), last="model") as draft:
            (draft / "model").write_text("half")
            os._exit(9)
    """
    assert subprocess.run([sys.executable, "-c", program, out]).returncode == 9
    assert contents(out) == {"model": "earlier"}


def immovable(monkeypatch, out, code):
    """As the system treats a mount point, or what lies in a closed folder."""
    replace = Path.replace

    def refusing(source, target):
        if out in (source, target) or (out in source.parents) != (out in target.parents):
            raise OSError(code, os.strerror(code))
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", refusing)


@pytest.mark.parametrize("code", [errno.EXDEV, errno.EACCES])
def test_a_folder_that_cannot_move_is_refilled_with_the_main_file_last(out, monkeypatch, code):
    (out / "lost+found").mkdir()
    (out / "old").write_text("earlier")
    immovable(monkeypatch, out, code)
    rename, arrivals, inode = Path.rename, [], out.stat().st_ino
    monkeypatch.setattr(Path, "rename", lambda source, target: arrivals.append(target.name) or rename(source, target))
    with atomic_directory(out, last="model") as draft:
        for name in ("a", "model", "z"):
            (draft / name).write_text("new")
    assert (
        sorted(path.name for path in out.iterdir()) == ["a", "lost+found", "model", "z"]
        and (out / "model").read_text() == "new"
    )
    assert arrivals[-1] == "model" and out.stat().st_ino == inode


def test_an_interrupted_refill_puts_everything_back(out, monkeypatch):
    immovable(monkeypatch, out, errno.EXDEV)
    rename = Path.rename

    def interrupted(source, target):
        if source == draft / "model":
            raise KeyboardInterrupt
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt), atomic_directory(out, last="model") as draft:
        for name in ("a", "model"):
            (draft / name).write_text("new")
    assert contents(out.parent) == EARLIER


@pytest.mark.parametrize("obstacle", ["mount", "closed folder"])
def test_a_file_that_cannot_move_gets_the_finished_bytes(out, monkeypatch, obstacle):
    if obstacle == "mount":
        immovable(monkeypatch, out / "model", errno.EBUSY)
    else:
        monkeypatch.setattr(os, "access", lambda path, mode: path != out)
    inode = (out / "model").stat().st_ino
    with atomic_file(out / "model") as stream:
        stream.write(b"new")
        assert (out / "model").read_text() == "earlier"
    assert contents(out) == {"model": "new"} and (out / "model").stat().st_ino == inode


def test_a_replaced_output_keeps_its_mode_and_group(out):
    group = 4321 if os.getuid() == 0 else os.getgroups()[-1]
    for path, mode in ((out, 0o2750), (out / "model", 0o640)):
        os.chown(path, -1, group)
        path.chmod(mode)
    with atomic_file(out / "model") as stream:
        assert os.fstat(stream.fileno()).st_mode & 0o007 == 0
    with atomic_directory(out, last="model") as draft:
        (draft / "model").write_text("new")
    found = [(path.stat().st_mode & 0o7777, path.stat().st_gid) for path in (out, out / "model")]
    assert found == [(0o2750, group), (0o640, group)]


def test_the_bytes_are_on_disk_before_they_get_their_name(out, monkeypatch):
    synced = {}
    monkeypatch.setattr(os, "fsync", lambda each: synced.setdefault(os.fstat(each).st_ino, (out / "model").read_text()))
    with atomic_file(out / "model") as stream:
        stream.write(b"second")
    assert (synced[(out / "model").stat().st_ino], synced[out.stat().st_ino]) == ("earlier", "second")
    synced.clear()
    with atomic_directory(out, last="model") as draft:
        (draft / "model").write_text("third")
    assert [synced[path.stat().st_ino] for path in (out / "model", out, out.parent)] == ["second", "second", "third"]


def test_outputs_get_their_parents_and_ordinary_permissions(out):
    with atomic_file(out / "a/file"), atomic_directory(out / "b/folder", last="model"):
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
