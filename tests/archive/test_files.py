import hashlib
import os
import stat
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dicomnode.archive.files import FileStore

EXPLICIT = "1.2.840.10008.1.2.1"


@pytest.fixture
def root(tmp_path):
    return tmp_path / "new" / "store"


@pytest.fixture
def synced(monkeypatch):
    """The inode of each file and folder that gets an fsync, in order."""
    inodes, fsync = [], os.fsync
    monkeypatch.setattr(os, "fsync", lambda fd: (fsync(fd), inodes.append(os.fstat(fd).st_ino)))
    return inodes


def inode(path):
    return path.stat().st_ino


def files_under(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_an_object_is_named_by_its_syntax_and_data_set_alone(root):
    store = FileStore(root)
    digest = store.receive(b"from one", EXPLICIT, [b"da", memoryview(b"ta")])
    assert digest == hashlib.sha256(b"1.2.840.10008.1.2.1\0data").hexdigest()
    assert (root / "inbox" / f"{digest}.dcm").read_bytes() == b"from onedata"
    assert store.receive(b"from another", EXPLICIT, [b"data"]) == digest
    assert store.receive(b"from one", "1.2.840.10008.1.2", [b"data"]) != digest


def test_an_arrival_is_announced_after_its_file_and_then_its_name_are_synced(root, synced):
    store = FileStore(root, lambda: synced.append(store.arrivals(9)))
    synced.clear()
    digest = store.receive(b"", EXPLICIT, [b"data"])
    assert synced == [inode(root / "inbox" / f"{digest}.dcm"), inode(root / "inbox"), [digest]]


def test_a_stream_that_fails_leaves_nothing(root):
    def chunks():
        yield bytes(100_000)
        raise EOFError

    with pytest.raises(EOFError):
        FileStore(root, pytest.fail).receive(b"", EXPLICIT, chunks())
    assert files_under(root) == []


def test_filing_syncs_each_folder_once(root, synced):
    store = FileStore(root)
    digests = [store.receive(b"", EXPLICIT, [b"%d" % number]) for number in range(40)]
    synced.clear()
    store.file_away(digests)
    folders = list((root / "objects").iterdir())
    assert len(folders) < 40
    assert sorted(synced) == sorted(map(inode, [root / "objects", *folders]))


def test_filing_and_dismissing_can_be_repeated_and_the_first_copy_lasts(root):
    store = FileStore(root)
    for header in (b"first ", b"second "):
        digest = store.receive(header, EXPLICIT, [b"data"])
        store.file_away([digest])
        assert store.arrivals(9) == [digest]
        store.dismiss([digest])
    store.file_away([digest])
    store.dismiss([digest])
    assert files_under(root) == [store.path(digest)]
    assert store.path(digest).read_bytes() == b"first data"


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(1, 4), st.booleans()), max_size=6))
def test_the_inbox_is_a_queue_across_restarts(rounds):
    with tempfile.TemporaryDirectory() as folder:
        store, queue, numbers = FileStore(Path(folder)), [], iter(range(99))
        for count, limit, restart in rounds:
            queue += [store.receive(b"", EXPLICIT, [b"%d" % next(numbers)]) for _ in range(count)]
            if restart:
                store = FileStore(Path(folder))
            assert store.arrivals(limit) == queue[:limit]
            store.dismiss(queue[:1])
            del queue[:1]


def test_a_stray_file_in_the_inbox_is_no_arrival(root):
    store = FileStore(root)
    (root / "inbox" / "copied.dcm").touch()
    assert store.arrivals(9) == []


def test_a_result_is_durable_with_its_folders_and_can_be_written_again(root, synced):
    store = FileStore(root)
    store.keep_result("a/b/sr.dcm", b"old")
    synced.clear()
    path = store.keep_result("a/b/sr.dcm", b"new")
    assert path == store.result_path("a/b/sr.dcm") == root / "results/a/b/sr.dcm"
    assert path.read_bytes() == b"new"
    assert set(synced) == set(map(inode, [path, *path.parents[:3]]))


@pytest.mark.parametrize("name", ["", "../sr.dcm", "a/../../sr.dcm", "{root}/sr.dcm"])
def test_a_result_stays_in_its_folder(root, name):
    with pytest.raises(ValueError, match="inside the results folder"):
        FileStore(root).keep_result(name.format(root=root), b"")


def test_everything_is_private_to_its_owner(root):
    root.mkdir(0o755, parents=True)
    store = FileStore(root)
    store.file_away([store.receive(b"", EXPLICIT, [b"data"])])
    store.keep_result("a/b/sr.dcm", b"data")
    modes = {
        (path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in [root, *root.rglob("*")]
    }
    assert modes == {(True, 0o700), (False, 0o600)}


def test_sweeping_removes_only_what_was_half_written(root):
    store = FileStore(root)
    digest = store.receive(b"", EXPLICIT, [b"data"])
    (root / "tmp" / "left.dicomnode-draft").touch()
    store.sweep()
    assert files_under(root) == [root / "inbox" / f"{digest}.dcm"]
