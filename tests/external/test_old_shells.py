"""One view with syntax that is too new makes the whole database unreadable in an older shell."""

import json
import subprocess

import pytest
from support import SHARED

from ccwatch.db import schema


@pytest.mark.parametrize("version", ["3.37", "3.43"])
def test_every_view_gives_the_same_rows(version, tools, history):
    history.ingest(SHARED / "data" / "recorded", SHARED / "data" / "public" / "irrlicht")

    def shell(sql):
        command = [tools / f"sqlite-{version}/bin/sqlite3", "-json", history.home.database, sql]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        return json.loads(done.stdout or "[]")

    assert shell("SELECT sqlite_version() AS v")[0]["v"].startswith(version)
    for view in schema.views():
        query = f"SELECT * FROM {view}"
        theirs, ours = shell(query), list(history.sql(query))
        if view != "running":  # its times move on
            assert sorted(map(rounded, theirs)) == sorted(map(rounded, ours)), view


def rounded(row):
    return str(
        [round(value, 9) + 0.0 if isinstance(value, float) else value for value in row.values()]
    )
