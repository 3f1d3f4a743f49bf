import errno
import threading
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from pathlib import Path

import pytest

from ml4t_resources import files
from ml4t_resources.errors import DamagedError, DiskFullError, ResourceError, UnusableError
from ml4t_resources.store import Contents, Ref
from ml4t_resources.workspace import Workspace

PART, WHOLE = Ref("part", "a" * 16), Ref("whole", "b" * 16)


def holding(text, *parts):
    def build(folder):
        (folder / "data").write_text(text)
        return Contents({"text": text}, parts)

    return build


@pytest.fixture
def root(tmp_path):
    workspace = Workspace(tmp_path / "storage")
    workspace.create()
    workspace.store.write(PART, holding("part"))
    workspace.store.write(WHOLE, holding("whole", PART))
    return workspace.root


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (lambda folder: (folder / "data").write_text("pa"), "data was truncated or altered"),
        (lambda folder: (folder / "data").write_text("dart"), "data was truncated or altered"),
        (lambda folder: (folder / "data").unlink(), "data is missing"),
        (lambda folder: (folder / "manifest.json").unlink(), "it has no manifest"),
        (lambda folder: (folder / "manifest.json").write_text("[]"), "its manifest cannot be read"),
        (lambda folder: folder.rename(folder.with_name("elsewhere")), "it is missing"),
    ],
)
def test_a_damaged_part_is_named_and_rebuilt(root, spoil, fault):
    heard = []
    store = Workspace(root, lambda *damage: heard.append(damage)).store
    spoil(store.folder(PART))
    assert store.find(WHOLE) is None
    assert heard == [(PART, fault)]
    store.ensure(PART, holding("part"))
    assert Workspace(root).store.find(WHOLE).facts == {"text": "whole"}


def test_an_artifact_rebuilt_from_other_parts_replaces_the_one_that_lost_its_own(root):
    store, other = Workspace(root).store, Ref("part", "c" * 16)
    store.remove(PART)
    store.write(other, holding("other"))
    store.ensure(WHOLE, holding("whole", other))
    assert Workspace(root).store.find(WHOLE).parts == (other,)


@pytest.mark.parametrize(
    "error",
    [
        OSError(errno.ENOSPC, "No space left on device"),
        RuntimeError("I/O error: Disk quota exceeded (os error 122)"),
    ],
)
def test_a_full_disk_is_said_plainly_and_leaves_nothing(root, error):
    def build(folder):
        (folder / "data").write_text("half")
        raise error

    store = Workspace(root).store
    with pytest.raises(DiskFullError, match="is full"):
        store.write(Ref("part", "c" * 16), build)
    assert (list(store.refs()), store.leftovers()) == ([PART, WHOLE], [])


def test_leftovers_go_only_when_nobody_is_present_and_only_ours(root):
    ours = [root / "staging" / f"12-{'0' * 32}" / "data", root / "reports" / f".a.html.{'0' * 32}.partial"]
    theirs = [root / "staging" / "notes.txt", root / ".download.partial"]
    with Workspace(root).in_use():
        for path in (*ours, *theirs):
            path.parent.mkdir(exist_ok=True)
            path.touch()
        with Workspace(root).in_use():
            assert all(path.exists() for path in ours)
    with Workspace(root).in_use():
        assert [path for path in (*ours, *theirs) if path.exists()] == theirs


def test_deleting_waits_for_users_and_lets_newcomers_in_meanwhile(root):
    waiting, order = threading.Event(), []

    def delete():
        with Workspace(root).store.lock.alone(waiting.set):
            order.append("alone")

    with Workspace(root).in_use():
        deleter = threading.Thread(target=delete)
        deleter.start()
        assert waiting.wait(60)
        with Workspace(root).in_use():
            order.append("newcomer")
    deleter.join()
    assert order == ["newcomer", "alone"]


def test_a_line_cut_short_is_dropped_and_a_spoilt_one_is_named(root):
    Workspace(root).journal.append([{"event": "first"}])
    with (root / "journal.jsonl").open("a") as file:
        file.write('{"event": "cut')
    Workspace(root).journal.append([{"event": "second"}])
    assert [entry["event"] for entry in Workspace(root).journal.entries()] == ["first", "second"]
    (root / "journal.jsonl").write_text('{"event": "first"}\nnonsense\n')
    with pytest.raises(DamagedError, match="Line 2"):
        Workspace(root).journal.entries()


def test_a_line_that_is_finished_while_it_is_read_is_no_damage(root, monkeypatch):
    class Growing(BytesIO):
        def __iter__(self):
            return iter([b'{"event": "first"}\n', b'{"event": "sec', b'ond"}\n'])

    journal = Workspace(root).journal
    journal.path.write_bytes(b"".join(Growing()))
    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", lambda *_: Growing())
        assert journal.entries() == [{"event": "first"}]
    assert journal.entries() == [{"event": "first"}, {"event": "second"}]


def test_threads_that_read_the_journal_together_see_each_event_once(root):
    journal = Workspace(root).journal
    journal.path.write_text('{"event": "one"}\n' * 20_000)
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda _: len(journal.entries()), range(2))) == [20_000, 20_000]


def test_a_wait_for_a_stuck_holder_runs_out(root, monkeypatch):
    monkeypatch.setattr(files, "BUSY_SECONDS", 0.05)
    held, done = threading.Event(), threading.Event()

    def hold():
        with files.locked(root / "locks" / "journal"):
            held.set()
            done.wait()

    threading.Thread(target=hold, daemon=True).start()
    held.wait()
    with pytest.raises(ResourceError, match="The journal is busy"):
        Workspace(root).journal.append([{"event": "late"}])
    done.set()


def test_a_newer_format_is_refused(root):
    (root / "workspace.json").write_text('{"format": 99}')
    with pytest.raises(UnusableError, match=r"format 99.*Upgrade"):
        Workspace(root)
