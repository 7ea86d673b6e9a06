"""The examples in the manual run as they are written, and its links lead somewhere."""

import re
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest
from support import REPOSITORY, select

from ccwatch import History
from ccwatch.db import glossary
from ccwatch.demo.sample_data import write_history

DOCS = REPOSITORY / "docs"
PAGES = [REPOSITORY / "README.md", *sorted(DOCS.rglob("*.md"))]


def prose(page):
    return re.sub(r"(?ms)^```.*?^```$", "", page.read_text(encoding="utf-8"))


def anchors(page):
    """Return the anchors that GitHub makes of a page's headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    return broken


def examples(page, language):
    text = (DOCS / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


@pytest.fixture(scope="module")
def sample_home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sample")
    write_history(folder / "claude" / "projects", datetime.now(UTC))
    History(folder / "ccwatch").ingest(folder / "claude")
    return folder / "ccwatch"


@pytest.mark.parametrize("sql", examples("cookbook.md", "sql") + examples("queries.md", "sql"))
def test_sql_in_plain_sqlite(sample_home, sql):
    assert select(sample_home, sql)


def test_the_cookbook_has_at_least_ten_queries():
    assert len(examples("cookbook.md", "sql")) >= 10


def test_python(sample_home, monkeypatch, capsys):
    monkeypatch.setenv("CCWATCH_HOME", str(sample_home))
    for code in examples("queries.md", "python"):
        exec(code, {})
    assert "reviewer" in capsys.readouterr().out


@pytest.mark.parametrize("text", examples("configuration.md", "toml"))
def test_config(configure, history, text):
    configure(text)
    assert history.query("prices").rows


def test_every_relation_and_column_is_described(sample_home):
    with closing(sqlite3.connect(sample_home / "ccwatch.db")) as db:
        relations = glossary.relations(db)
    assert [relation.name for relation in relations if not relation.meaning] == []
    assert [
        column.name for each in relations for column in each.columns if not column.meaning
    ] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY)))
def test_every_relative_link_resolves(page):
    assert broken_links(page) == []


def test_a_missing_page_or_heading_is_a_broken_link(tmp_path):
    (tmp_path / "b.md").write_text("# The `x_y` key, again\n```sh\n# no heading\n```\n")
    links = ["b.md#the-x_y-key-again", "https://example.com", "b.md#no-heading", "c.md", "#top"]
    (tmp_path / "a.md").write_text(" ".join(f"[text]({link})" for link in links))
    assert broken_links(tmp_path / "a.md") == links[2:]


@pytest.mark.parametrize("page", sorted(DOCS.glob("walkthroughs/*.md")), ids=lambda page: page.stem)
def test_a_walkthrough_shows_each_id_before_it_uses_it(page):
    text = page.read_text(encoding="utf-8")
    used = list(re.finditer(r"^\$ ccwatch .*\b([0-9a-fw]{8})\b", text, re.MULTILINE))
    assert used
    assert [found[1] for found in used if found[1] not in text[: found.start()]] == []
