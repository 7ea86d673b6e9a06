import csv
import json
import os
import subprocess

import pytest
from builder import Transcript, stamp
from conversation import OUTPUT, READ, WRITE, Conversation
from jsonschema import validate
from support import REPOSITORY, count

SCHEMA = json.loads((REPOSITORY / "docs" / "allocation-v1.schema.json").read_text())
NASTY = "/p/<script>\x1b[31m=a|b.py"


def converse(claude, file_tokens, start=0, **fields):
    talk = Conversation(Transcript(claude))
    talk.at = start
    talk.load(36_000, mcp__tracker__find=3950)
    talk.read(10_000, NASTY, "." * (4 * file_tokens - 52), **fields)
    talk.turn(10_100 + file_tokens, **fields)
    return talk


@pytest.fixture
def talk(claude):
    return converse(claude, 5000)


def test_the_latest_session_is_the_default_and_each_format_agrees(talk, claude, cli):
    converse(claude, 1000, start=-500)
    usd = 15_100 * WRITE + 10_000 * READ + 200 * OUTPUT
    result = cli("context")
    assert f"This is session {talk.id[:8]}" in result.stderr
    assert f"${usd:.2f}" in result.stdout and "\x1b" not in result.stdout
    assert json.loads(cli("context", "--format", "json").stdout)["cost_usd"] == pytest.approx(usd)
    rows = list(csv.DictReader(cli("context", "--format", "csv").stdout.splitlines()))
    assert sum(float(row["cost_usd"]) for row in rows) == pytest.approx(usd)
    assert json.loads(cli("context", "2026-06-10", "--format", "json").stdout)["sessions"] == 2
    page = cli("context", "--format", "html").stdout
    assert "<script>\\x1b" not in page and "&lt;script&gt;" in page
    assert "Context at every turn" in page


def test_a_long_session_gets_fewer_bars_and_keeps_its_peak(claude, cli, monkeypatch):
    monkeypatch.setattr("ccwatch.reports.context.page._MAX_BARS", 2)
    talk = Conversation(Transcript(claude))
    for tokens in (11_000, 77_000, 33_000, 44_000, 55_000):
        talk.turn(tokens)
    page = cli("context", "--format", "html").stdout
    figures = page.partition("Each bar is the fullest of 3 turns")[2].partition("</table>")[0]
    assert "77.0k" in figures and "55.0k" in figures and "33.0k" not in figures


def test_a_transcript_is_read_with_its_agents_but_not_kept(scratch, cli, home):
    talk = converse(scratch / "elsewhere", 5000)
    talk.transcript.run_agent(100, 5)
    for path in (talk.transcript.path, talk.transcript.path.parent, scratch / "elsewhere"):
        assert json.loads(cli("context", path, "--format", "json").stdout)["turns"] == 4
    assert not count(home, "turns")


def test_a_folder_of_code_means_its_project(claude, scratch, cli):
    (scratch / "code").mkdir()
    (scratch / "code" / "data.jsonl").write_text("{}\n")
    Conversation(Transcript(claude, str(scratch / "code"))).turn(1000)
    converse(claude, 1000)
    assert json.loads(cli("context", scratch / "code", "--format", "json").stdout)["turns"] == 1


def test_the_tree_as_json(talk, cli):
    tree = json.loads(cli("context", talk.id[:6], "--tree", "--format", "json").stdout)
    validate(tree, SCHEMA)
    assert (tree["session_id"], tree["window_occupancy"]) == (talk.id, 15_100)
    assert tree["cumulative_tokens"] == 10_000 + 15_100 + 200
    buckets = {name: bucket["tokens"] for name, bucket in tree["buckets"].items()}
    assert sum(buckets.values()) == tree["cumulative_tokens"]
    assert buckets == pytest.approx(
        {"system": 18_022, "skill": 0, "mcp": 1978, "file": 5000, "reasoning": 0, "output": 300},
        abs=2,
    )
    assert tree["cut_candidates"][0] == {
        "bucket": "file",
        "name": NASTY,
        "tokens": 5000,
        "window_share": 5000 / 15_100,
    }
    assert "76% of a window of 20.0k" in cli("context", "--tree", "--window-max", 20_000).stdout


def test_compare_and_trend(talk, claude, cli):
    later = converse(claude, 8000, start=500)
    compared = json.loads(
        cli("context", "compare", talk.id, later.transcript.path, "--format", "json").stdout
    )
    validate(compared["new"], SCHEMA)
    assert compared["item_deltas"] == [
        {"bucket": "file", "name": NASTY, "old": 5000, "new": 8000, "delta": 3000}
    ]
    assert "+3.0k" in cli("context", "compare", talk.id, later.id).stdout

    trend = json.loads(cli("context", "trend", "--since", "2026-06-01", "--format", "json").stdout)
    assert [(each["session_id"], each["buckets"]["file"]["tokens"]) for each in trend] == [
        (talk.id, 5000),
        (later.id, 8000),
    ]
    assert "+1.5k" in cli("context", "trend", later.id, talk.id).stdout


def test_what_cannot_be_shown_gets_a_message(claude, scratch, cli):
    assert "no transcript found" in cli("context", exit_code=2).stderr
    for name in ("abc-1", "abc-2"):
        Conversation(Transcript(claude, sessionId=name)).turn(1000, model="mystery-1")
    (scratch / "notes.jsonl").write_text("{}\n")
    for arguments, message in [
        (["nope"], "no session starts with 'nope'"),
        (["abc"], "fits more than one session"),
        (["abc-1", "--tree"], "window size of mystery-1 is unknown: give it with --window-max"),
        (["--tree", "--steps"], "only one of"),
        ([scratch / "gone.jsonl"], "no such file"),
        ([scratch / "notes.jsonl"], "is not a Claude Code transcript"),
        (["--tree", "--since", "2030-01-01"], "no turn is selected"),
    ]:
        assert message in cli("context", *arguments, exit_code=2).stderr
    assert "unknown" in cli("context", "abc-1", "--format", "html").stdout


@pytest.fixture
def repository(scratch):
    folder = scratch / "shop"
    folder.mkdir()

    def git(*arguments, at=0):
        when = {f"GIT_{who}_DATE": stamp(at) for who in ("AUTHOR", "COMMITTER")}
        command = ["git", "-c", "user.name=x", "-c", "user.email=x@example.com", *arguments]
        done = subprocess.run(
            command, cwd=folder, env=os.environ | when, check=True, capture_output=True
        )
        return done.stdout.decode()

    def commit(text, at):
        (folder / "CLAUDE.md").write_bytes(text.encode())
        git("add", ".")
        git("commit", "-m", "Change", at=at)
        return git("rev-parse", "HEAD")[:12]

    git("init")
    return folder, git, commit


def versions(cli):
    result = cli("context", "2026-06-10", "--versions", "--format", "json")
    return json.loads(result.stdout), result.stderr


def load(claude, path, text, at=0):
    talk = Conversation(Transcript(claude))
    talk.at = at
    talk.load(4000)
    talk.instruct(path, text)
    talk.turn(1000 + len(text) // 4)


def test_versions_names_the_commit_and_todays_difference(repository, claude, cli):
    folder, git, commit = repository
    first = commit("\ufeff<!-- unseen -->\r\n" + "a" * 4000 + "\r\n", -100)
    second = commit("b" * 2000 + "\n", 5000)
    for at, text in enumerate(["a" * 4000, "c" * 4000, "b" * 2000]):
        load(claude, folder / "CLAUDE.md", text, at * 100)
    load(claude, "C:\\shop\\CLAUDE.md", "d" * 100)
    marker = folder / "ran"
    for setting in ("core.fsmonitor", "gpg.program", "diff.external", "core.pager"):
        git("config", setting, f"touch {marker}")
    git("config", "log.showSignature", "true")

    rows, _ = versions(cli)
    assert [(row["git"], row["commit"], row["today"]) for row in rows] == [
        ("committed", first, "changed"),
        ("not committed", None, "changed"),
        ("committed later", second, "same"),
        ("no git", None, "not found"),
    ]
    assert rows[0]["change_tokens"] == pytest.approx(-500, abs=15)
    assert not marker.exists()


def test_versions_without_git(repository, claude, cli, scratch, monkeypatch):
    folder, _, commit = repository
    commit("Be brief.", 0)
    load(claude, folder / "CLAUDE.md", "Be brief.")
    monkeypatch.setenv("PATH", str(scratch / "bin"))
    rows, notes = versions(cli)
    assert (rows[0]["git"], rows[0]["today"]) == ("no git", "same")
    assert "git is not installed" in notes
