import json
import os
import sys

import pytest
from builder import Transcript, stamp
from hypothesis import given, settings
from hypothesis import strategies as st
from replay import clean_pass
from support import count, select

from ccwatch.ingest import discovery, files


def write(session, data):
    with session.path.open("ab") as file:
        file.write(data)


def test_odd_folder_entries_do_not_stop_other_files_being_read(session, cli, home):
    session.reply(0)
    folder = session.path.parent
    (folder / "loop").symlink_to(folder.parent)
    (folder / "self.jsonl").symlink_to(folder / "self.jsonl")
    (folder / "dangling.jsonl").symlink_to(folder / "nowhere")
    (folder / "folder.jsonl").mkdir()
    os.mkfifo(folder / "pipe.jsonl")
    (folder / "photo.jsonl").write_bytes(bytes(range(256)) * 50)
    (folder / "agent-a1.meta.json").write_text("[]")
    (folder / "empty.jsonl").touch()
    stderr = cli("ingest").stderr
    assert count(home, "turns") == 1
    for name in ("self.jsonl", "dangling.jsonl", "pipe.jsonl", "photo.jsonl", "agent-a1.meta.json"):
        assert name in stderr


def test_a_linked_folder_elsewhere_is_read(session, scratch, history):
    session.reply(0)
    elsewhere = Transcript(scratch / "disk")
    elsewhere.reply(0)
    (session.path.parent.parent / "linked").symlink_to(elsewhere.path.parent)
    assert history.ingest().turns == 2


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_that_is_not_utf8(session, history):
    session.path = session.path.parent / os.fsdecode(b"caf\xe9") / session.path.name
    session.reply(0)
    assert (history.ingest().turns, history.ingest().files) == (1, 0)


def test_files_that_vanish_or_cannot_be_opened(claude, history, monkeypatch):
    gone, locked, fine = (Transcript(claude) for _ in range(3))
    for session in (gone, locked, fine):
        session.reply(0)
    scan, real_open = discovery.scan, os.open

    def scan_then_delete(*arguments):
        yield from list(scan(*arguments))
        gone.path.unlink()

    def refuse(path, *arguments):
        if path == str(locked.path):
            raise PermissionError(13, "Permission denied")
        return real_open(path, *arguments)

    with monkeypatch.context() as patched:
        patched.setattr(discovery, "scan", scan_then_delete)
        patched.setattr(os, "open", refuse)
        summary = history.ingest()
    assert (summary.turns, summary.problems) == (1, [(str(locked.path), "Permission denied")])
    assert history.ingest().turns == 1


def test_a_line_over_the_limit_is_skipped_and_counted_once(session, history, home):
    session.reply(0)
    write(session, b'{"type":"user","message":"' + b"x" * files.MAX_LINE_BYTES)
    assert history.ingest().problems == [(str(session.path), "1 line over the limit of 32 MiB")]
    write(session, b'xxx"}\n')
    session.reply(1)
    assert history.ingest().problems == []
    assert count(home, "turns") == 2
    assert select(home, "SELECT oversized_lines, damaged_lines FROM files") == [(1, 0)]


def test_a_pasted_image_is_far_below_the_limit(session, history):
    session.prompt(0, [{"type": "image", "source": {"data": "A" * 7_000_000}}])
    session.reply(1)
    summary = history.ingest()
    assert (summary.prompts, summary.turns, summary.problems) == (1, 1, [])


def test_a_field_of_the_wrong_type_is_dropped_and_its_row_kept(session, history):
    session.reply(
        0, usage={"cache_read_input_tokens": "many", "input_tokens": "10000"}, gitBranch=7
    )
    session.reply(1, usage={"output_tokens": -5}, timestamp="soon")
    session.reply(2, timestamp="2026-06-10T12:00:02+02:00")
    assert history.ingest().problems == [(str(session.path), "3 lines damaged")]
    assert history.sql("SELECT at, cost_usd FROM turns ORDER BY position").rows == [
        (stamp(0), 0.1),
        (stamp(0), 0.05),
        (stamp(2), 0.1),
    ]


def test_bytes_that_are_not_utf8(session, history):
    session.prompt(0, "caf@")
    session.reply(1, cwd="/caf@")
    session.path.write_bytes(session.path.read_bytes().replace(b"@", b"\xe9"))
    assert history.sql("SELECT cwd, prompt_id IS NOT NULL FROM spend").rows == [("/caf\ufffd", 1)]


def test_a_message_inside_a_truncated_record_is_not_read_as_a_row(session, history):
    session.reply(0)
    inner = {name: value for name, value in session.reply(1).items() if name != "sessionId"}
    session.path.write_text(
        json.dumps({"type": "progress", "data": {"message": inner}})[:-2] + "\n"
    )
    assert history.ingest().turns == 0


def test_a_rewrite_that_keeps_the_start_and_grows(session, history, home):
    session.prompt(0, "padding " * 20_000)
    kept = session.path.read_bytes()
    session.reply(1)
    history.ingest()
    session.path.write_bytes(kept)
    session.reply(2, dimes=2)
    session.reply(3, dimes=4)
    assert next(iter(history.cost()))["cost_usd"] == pytest.approx(0.7)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["type", "id"]), inner)
    ),
    max_leaves=4,
)


def places_in(value):
    if isinstance(value, dict | list):
        for name in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, name
            yield from places_in(value[name])


@settings(max_examples=100)
@given(data=st.data())
def test_a_bad_value_in_one_row_does_not_lose_other_rows(data, scratch, claude, home):
    source = Transcript(scratch / "source")
    source.run_agent(0, 5)
    source.result(7, source.call(6, "Edit", {"old_string": "a", "new_string": "b"}), error=True)
    source.row("system", 8, subtype="api_error", error={"status": 529}, retryInMs=1.5)
    source.row("attachment", 9, attachment={"type": "instructions", "files": [{"path": "a"}]})
    source.total(started=0, dimes=9)
    places = [place for row in source.rows for place in places_in(row)]
    last = source.reply(10)
    container, name = places[data.draw(st.integers(0, len(places) - 1))]
    container[name] = data.draw(JSON)
    lines = b"".join(json.dumps(row).encode() + b"\n" for row in source.rows)
    clean_pass({source.path.relative_to(source.claude): lines}, claude, home)
    assert (last["message"]["id"],) in select(home, "SELECT message_id FROM turns")


def test_an_object_inside_a_torn_last_line_does_not_move_the_cursor(session, history):
    session.prompt(0, "padding " * 20_000)
    session.reply(1, forkedFrom={"sessionId": "other"})
    whole = session.path.read_bytes()
    session.path.write_bytes(whole[:-2])
    assert history.ingest().turns == 0
    write(session, whole[-2:])
    assert history.ingest().turns == 1


@pytest.mark.parametrize("spelling", ["2026-W24-3T10:00:00.000Z", "2026-06-10T10:00:00,000Z"])
def test_other_spellings_of_a_time(session, history, spelling):
    session.reply(0, timestamp=spelling)
    assert history.sql("SELECT at FROM spend_totals").rows == [(stamp(0),)]
