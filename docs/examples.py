"""Runs the manual's examples on the demo, at a fixed time, and fills in their output.

An example is a block that opens with "```console demo", or with "```console team" for a data
folder that starts empty and can merge two users' backups. Its `$ ccwatch` lines are run, and may
end in `| head -N`. The rest of the block is replaced by what they print.
"""

import glob
import os
import re
import shlex
import sqlite3
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from unittest import mock

from click.testing import CliRunner
from freezegun import freeze_time

from ccwatch import demo
from ccwatch.cli import cli
from ccwatch.demo.sample_data import write_history
from ccwatch.facts import key
from ccwatch.store import roots

NOW = datetime(2026, 12, 17, 15, 40, tzinfo=UTC)
SHARED_FOLDER = "/mnt/team"
COLUMNS = 100

_BLOCK = re.compile(r"^```console (demo|team)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)", re.MULTILINE)
_HEAD = re.compile(r" \| head -(\d+)$")


class Examples:
    """The sample data that the examples run on."""

    def __init__(self, folder):
        self._folder = folder
        self._shared = folder / "shared"
        with mock.patch.object(demo, "user_cache_path", lambda _: folder / "cache"):
            self._environments = {"demo": demo.prepare(NOW), "team": self._environment("team")}
        self._run("demo", "ccwatch ingest")
        self._shared.mkdir()
        for seed, user in enumerate(("ana", "ben"), 1):
            self._back_up_sample(user, seed)

    def _environment(self, name):
        home = self._folder / name / "ccwatch"
        home.mkdir(parents=True)
        config = f'user = "{name}"\nmachine = "{name}-laptop"\n'
        (home / "config.toml").write_text(config, encoding="utf-8")
        return {"CCWATCH_HOME": str(home), "CLAUDE_CONFIG_DIR": str(home.with_name("claude"))}

    def _back_up_sample(self, user, seed):
        self._environments[user] = self._environment(user)
        write_history(self._folder / user / "claude" / "projects", NOW, seed)
        self._run(user, "ccwatch ingest")
        self._run(user, f"ccwatch db backup {SHARED_FOLDER}/{user}.db")

    def fill_in(self, page):
        """Return the text of a page with each example's output renewed."""
        return _BLOCK.sub(self._block, page)

    def _block(self, match):
        data, commands = match[1], _COMMAND.findall(match[2])
        outputs = [f"$ {command}\n{self._run(data, command)}" for command in commands]
        return "```console {}\n{}\n```".format(data, "\n\n".join(map(str.rstrip, outputs)))

    def _run(self, data, command):
        head = _HEAD.search(command)
        arguments = []
        for word in shlex.split(_HEAD.sub("", command).replace("\\\n", ""))[1:]:
            path = word.replace(SHARED_FOLDER, str(self._shared))
            arguments += sorted(glob.glob(path)) if "*" in path and path != word else [path]
        environment = self._environments[data]
        result = CliRunner().invoke(cli, arguments, prog_name="ccwatch", env=environment)
        if result.exit_code:
            raise SystemExit(f"`{command}` failed: {result.output or repr(result.exception)}")
        lines = result.output.replace(str(self._shared), SHARED_FOLDER).splitlines()
        text = "\n".join(line.rstrip() for line in lines[: int(head[1]) if head else None])
        if self._folder.name in text:
            raise SystemExit(f"`{command}` prints a temporary path, so it cannot be an example")
        return text


@contextmanager
def _fixed_sqlite_clock():
    """Make julianday('now') return NOW in every connection, since freezegun cannot reach SQLite."""
    connect = sqlite3.connect
    with closing(connect(":memory:", check_same_thread=False)) as plain:

        def julianday(moment):
            moment = NOW.isoformat() if moment == "now" else moment
            return plain.execute("SELECT julianday(?)", [moment]).fetchone()[0]

        def connect_at_now(*args, **kwargs):
            db = connect(*args, **kwargs)
            db.create_function("julianday", 1, julianday, deterministic=True)
            return db

        with mock.patch.object(sqlite3, "connect", connect_at_now):
            yield


@contextmanager
def prepared():
    """Yield the examples' data, with the clock, time zone and terminal width fixed."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve()
        if hasattr(time, "tzset"):
            stack.callback(time.tzset)
        fixed = {"HOME": str(folder), "TZ": "UTC", "COLUMNS": str(COLUMNS), "NO_COLOR": "1"}
        stack.enter_context(mock.patch.dict(os.environ, fixed))
        if hasattr(time, "tzset"):
            time.tzset()
        stack.enter_context(freeze_time(NOW))
        stack.enter_context(_fixed_sqlite_clock())
        # A limit window's id depends on its config folder's, which would follow the temporary path.
        stack.enter_context(mock.patch.object(roots, "_new_id", lambda db, name, path: key(name)))
        yield Examples(folder)
