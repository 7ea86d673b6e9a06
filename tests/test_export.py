import duckdb
import pyarrow.parquet as pq
import pytest
from machines import Machine, assert_same_answer, overlapping_team

from ccwatch.query.dialects import PORTABLE
from ccwatch.sharing import export


@pytest.fixture
def tree(scratch):
    return scratch / "team's [tree]"


@pytest.fixture
def laptop(scratch):
    laptop = Machine(scratch, "laptop")
    session = laptop.session("/home/dev/zanzibar")
    session.common["gitBranch"] = "zanzibar-launch"
    session.append({"type": "custom-title", "customTitle": "Wombat", "sessionId": session.id})
    session.run_agent(0, 5)
    session.reply(30 * 86400)
    return laptop


def in_duckdb(machine, query, *options):
    with duckdb.connect() as db:
        db.execute(machine.run("query", query, "--show-sql", "--dialect", "duckdb", *options))
        return [column[0] for column in db.description], db.fetchall()


def files(tree):
    return {path: path.read_bytes() for path in tree.rglob("*") if path.is_file()}


def text_of(tree):
    return str([pq.ParquetFile(path).read().to_pylist() for path in files(tree)])


def test_duckdb_answers_as_the_merged_database_does(scratch, tree):
    team, merged = overlapping_team(scratch)
    for machine in (*team, team[0]):
        machine.run("db", "export", tree, "--with-titles")
    for zone in ("Asia/Kolkata", "America/Los_Angeles"):
        for query in PORTABLE:
            found = in_duckdb(merged, query, "--from", tree, "--tz", zone)
            assert_same_answer(*found, merged.answer(query, zone))
        merged.run("db", "export", tree, "--with-titles")  # all of it once more


def test_partitions_repeats_and_what_is_forgotten(scratch, laptop, tree):
    other = Machine(scratch, "a/b")
    other.session().reply(0)
    other.run("db", "export", tree)
    theirs = files(tree)
    laptop.run("db", "export", tree)
    assert {str(path.parent.relative_to(tree)) for path in files(tree / "spend")} == {
        "spend/machine=a%2Fb/month=2026-06",
        "spend/machine=laptop/month=2026-06",
        "spend/machine=laptop/month=2026-07",
    }
    first = files(tree)
    laptop.run("db", "export", tree)
    assert files(tree) == first
    laptop.run("db", "forget", "--project", "zanzibar", "--yes")
    laptop.run("db", "export", tree)
    assert "zanzibar" not in text_of(tree) and files(tree).items() >= theirs.items()
    assert [row[:2] for row in in_duckdb(laptop, "cost-by-cwd")[1]] == [("/home/dev/shop", 1)]
    assert in_duckdb(laptop, "agent-latency")[1] == []


def test_titles_stay_out_unless_asked_for(laptop, tree):
    laptop.run("db", "export", tree, "--with-titles")
    assert "Wombat" in text_of(tree) and "Look" in text_of(tree)
    laptop.run("db", "export", tree)
    assert "Wombat" not in text_of(tree) and "Look" not in text_of(tree)


def test_pseudonyms_are_stable_and_need_one_key(scratch, laptop, tree):
    laptop.run("db", "export", tree, "--pseudonyms")
    first = files(tree)
    laptop.run("db", "export", tree, "--pseudonyms")
    assert files(tree) == first
    assert "zanzibar" not in text_of(tree) and str(scratch) not in text_of(tree)

    desktop = Machine(scratch, "desktop")
    desktop.session("/home/dev/zanzibar").reply(0)
    for options in (["--pseudonyms"], []):
        assert "pseudonym_key" in desktop.run("db", "export", tree, *options, exit_code=1)
    assert files(tree) == first
    for machine in (laptop, desktop):
        machine.configure(pseudonym_key="shared")
        machine.run("db", "export", tree, "--pseudonyms")
    assert [row[1] for row in in_duckdb(laptop, "cost-by-project")[1]] == [4]


def test_a_folder_that_cannot_be_made_is_named(scratch, laptop):
    (scratch / "file").touch()
    assert "is not a folder" in laptop.run("db", "export", scratch / "file", exit_code=2)
    output = laptop.run("db", "export", scratch / "file" / "tree", exit_code=1)
    assert f"cannot write {scratch}/file/tree" in output and "not a directory" in output


def test_an_interrupted_export_changes_nothing(laptop, tree, monkeypatch):
    laptop.run("db", "export", tree)
    before = files(tree)
    laptop.session().run_agent(10, 5)

    def write_until_the_last(path, *arguments, write=export._write):
        count = write(path, *arguments)
        if "tool_calls" in path.parts:
            raise KeyboardInterrupt
        return count

    monkeypatch.setattr(export, "_write", write_until_the_last)
    laptop.run("db", "export", tree, exit_code=130)
    assert files(tree) == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("running --show-sql --dialect spark", "SQLite only"),
        ("daily-cost --dialect spark", "--show-sql"),
        ("daily-cost --show-sql --dialect spark --since 7d", "no filter"),
        ("daily-cost --show-sql --dialect spark --tz Mars", "unknown time zone"),
    ],
)
def test_what_cannot_be_translated_is_refused(cli, arguments, message):
    assert message in cli("query", *arguments.split(), exit_code=2).stderr
