"""Whatever a file or an argument holds, the outcome is a result or one of ccwatch's own errors.

CCWATCH_FUZZ_EXAMPLES=5000 makes a long run of it.
"""

import json
import os
import shutil
from contextlib import suppress
from datetime import UTC

from builder import Transcript, new_id
from hypothesis import given, settings
from hypothesis import strategies as st
from support import count, select

from ccwatch import CcwatchError, Filters, History, UsageError
from ccwatch.config.schema import ConfigFile, PriceEntry
from ccwatch.query import times

fuzz = settings(max_examples=int(os.environ.get("CCWATCH_FUZZ_EXAMPLES", 40)))

TEXT = st.text(st.characters(), max_size=20)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | TEXT | st.just(10**30)
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=5,
)


def remove_folders(*folders):
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)


@fuzz
@given(
    edits=st.lists(
        st.tuples(st.floats(0, 1), st.integers(0, 40), st.binary(max_size=12)), max_size=4
    )
)
def test_a_corrupt_line_does_not_affect_other_lines(edits, claude, home):
    remove_folders(claude, home)
    session = Transcript(claude)
    neighbours = [new_id("msg") for _ in range(2)]
    session.reply(0, id=neighbours[0])
    session.call(1, input={"command": "echo 'é' | wc"})
    session.reply(2, id=neighbours[1])
    before, line, after = session.path.read_bytes().splitlines(keepends=True)
    for share, length, inserted in edits:
        start = int(share * len(line))
        line = line[:start] + inserted + line[start + length :]
    session.path.write_bytes(before + line + after)

    assert not any("fault" in problem.reason for problem in History().ingest().problems)
    query = "SELECT cost_usd FROM turns WHERE message_id IN (?, ?)"
    assert select(home, query, *neighbours) == [(0.1,), (0.1,)]


HOOK_FIELDS = (
    "session_id transcript_path tool_use_id tool_name tool_input duration_ms agent_id agent_type "
    "rate_limits hook_event_name"
).split()
EVENTS = "PreToolUse PostToolUse PostToolUseFailure PermissionRequest Stop SubagentStop SessionEnd StatusLine"
LIMITS = st.fixed_dictionaries(
    {"five_hour": st.fixed_dictionaries({"used_percentage": SCALARS, "resets_at": SCALARS})}
)


@fuzz
@given(
    event=st.sampled_from(EVENTS.split()),
    fields=st.dictionaries(st.sampled_from(HOOK_FIELDS), VALUES | LIMITS, max_size=3),
    kept=st.none() | st.integers(0, 300),
)
def test_a_bad_hook_payload_does_not_affect_the_next(event, fields, kept, claude, home):
    remove_folders(home)
    History().ingest()
    sound = {
        "session_id": "s",
        "transcript_path": f"{claude}/projects/-p/s.jsonl",
        "hook_event_name": "PostToolUse",
        "tool_name": "Bash",
        "tool_use_id": new_id("toolu"),
        "duration_ms": 77,
    }
    odd = (
        sound
        | {"hook_event_name": event, "tool_use_id": new_id("toolu"), "duration_ms": 1}
        | fields
    )
    (home / "spool" / "1").write_text(f"{event} s\n{json.dumps(odd)[:kept]}")
    (home / "spool" / "2").write_text(f"PostToolUse s\n{json.dumps(sound)}")
    History().ingest()
    assert select(home, "SELECT tool FROM tool_timings WHERE run_ms = 77") == [("Bash",)]
    for name in ("running", "limits"):
        History().query(name)


TIMES = (
    TEXT
    | st.from_regex(r"\A[0-9]{1,12}[wdhms ]{0,2}[0-9]{0,3}[hm]?\Z")
    | st.datetimes().map(lambda moment: moment.isoformat())
    | st.dates().map(str)
    | st.from_regex(r"\A(0001-01-01|9999-12-31)(T(00:00|23:59)[+-]1[0-4]:00)?\Z")
)


@fuzz
@given(since=TIMES, until=st.none() | TIMES, tz=st.sampled_from([None, "Asia/Kathmandu"]) | TEXT)
def test_any_time_is_read_or_refused(since, until, tz, session):
    if not session.rows:
        session.reply(0)
    with suppress(UsageError):
        assert times.moment(since).tzinfo is UTC
        filters = Filters(since=since, until=until, tz=tz)
        assert sum(row["turns"] for row in History().query("daily-cost", filters)) in (0, 1)
        assert History().why(filters).cost_usd in (0, 0.1)
        assert History().context.sources(filters).turns in (0, 1)


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{toml(name)} = {toml(each)}" for name, each in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(toml, value))}]"
    return repr(value) if isinstance(value, float) else json.dumps(value)


PRICES = st.lists(
    st.builds(
        lambda more: {"model": "claude-opus-4-8"} | more,
        st.dictionaries(
            st.sampled_from(PriceEntry.__struct_fields__), SCALARS | st.dates().map(str), max_size=3
        ),
    ),
    max_size=2,
)
BUDGETS = st.dictionaries(st.sampled_from(["daily", "monthly", "projects"]), VALUES, max_size=2)
SETTINGS = st.dictionaries(
    st.sampled_from(ConfigFile.__struct_fields__), VALUES | PRICES | BUDGETS, max_size=2
)


@fuzz
@given(values=SETTINGS, junk=st.just(b"") | st.binary(max_size=10))
def test_any_config_is_used_or_refused_and_loses_nothing(values, junk, session, home, monkeypatch):
    if not session.rows:
        session.reply(0)
    # A made-up root could be / or ~, and a made-up exclusion is meant to leave turns out.
    for name in ("roots", "exclude"):
        if isinstance(values.get(name), list):
            values[name] = [
                f"no/{each}" if isinstance(each, str) else each for each in values[name]
            ]
    remove_folders(home)
    History().ingest()
    text = "".join(f"{name} = {toml(value)}\n" for name, value in values.items())
    (home / "config.toml").write_bytes(text.encode() + junk)
    try:
        History().query("cost-by-project")
        History().budgets()
    except CcwatchError as error:
        assert "config.toml" in str(error)
    assert count(home, "turns") == 1
