"""Writes the relations in sql/export/ as Parquet: DIR/RELATION/machine=NAME/month=YYYY-MM/ID.parquet.

ID is the database's own. It replaces the files of that name and touches no other, so any number of
machines can write into one tree, and again at any time.
"""

import hmac
import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime
from functools import lru_cache
from itertools import groupby, islice
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import pyarrow as pa
import pyarrow.parquet as pq

from ccwatch import resources
from ccwatch.config import Config, Home, real_path
from ccwatch.db import identity, locks, schema
from ccwatch.db.failures import translate_errors
from ccwatch.db.writer import Writer
from ccwatch.errors import CcwatchError, UsageError
from ccwatch.sharing import copies
from ccwatch.store import repositories
from ccwatch.utils import atomic

_ROWS_PER_GROUP = 20_000
_TITLES = ("title", "description")
_TEXT = {
    *_TITLES,
    *(
        "cause session_id project remote cwd branch account client_version spend_id message_id tool_use_id "
        "model agent_type caller kind status command tool program bucket error_class at_utc user ticket pr"
    ).split(),
}
# Each row says where it happened, so that one relation alone answers most questions.
_FLAT = """
SELECT
    roots.machine, substr(fact.at, 1, 7), p.session_id, shown(p.project) AS project,
    shown(identity(projects.remote)) AS remote, shown(p.cwd) AS cwd, shown(p.branch) AS branch,
    shown(roots.account) AS account, fact.*, fact.at AS at_utc,
    shown((SELECT user FROM place_details WHERE place_id = p.id)) AS user, shown(p.ticket) AS ticket,
    shown((SELECT pr FROM pull_request_spans s
        WHERE s.session_id = p.session_id AND fact.at > after_at AND fact.at <= until_at)) AS pr
FROM ({}) fact
JOIN places p ON p.id = fact.place_id
JOIN roots ON roots.id = p.root_id
LEFT JOIN projects ON projects.project = p.project
ORDER BY 1, 2, fact.at"""
_PATHS = b"ccwatch.paths"


class Exported(NamedTuple):
    """What an export wrote."""

    folder: Path
    files: int
    #: By relation.
    rows: dict[str, int]


def export(
    home: Home,
    config: Config,
    folder: str | os.PathLike[str],
    *,
    with_titles: bool = False,
    pseudonyms: bool = False,
) -> Exported:
    """Write every relation into `folder`, replacing this database's earlier files."""
    tree = Path(real_path(folder))
    if tree.exists() and not tree.is_dir():
        raise UsageError(f"{tree} is not a folder")
    with closing(Writer(home)) as writer, writer.transaction() as db:
        name = f"{identity.own(db, home)}.parquet"
        key = (config.pseudonym_key or _own_key(db)) if pseudonyms else None
    shown = _pseudonymizer(key) if key else lambda text: text
    metadata = {_PATHS: str(shown("as they are")).encode()}
    rows = {}
    # Every file is written before the first takes its place.
    with locks.copy_lock(home), copies.of_own(home.database) as db, ExitStack() as drafts:
        _check_others(tree, name, metadata[_PATHS])
        db.create_function("shown", 1, shown)
        db.create_function("identity", 1, lru_cache(maxsize=4096)(repositories.identity))
        written = set()
        for file in sorted(resources.SQL.glob("export/*.sql")):
            relation = schema.view_name(file)
            cursor = db.execute(_FLAT.format(file.read_text(encoding="utf-8")))
            layout = pa.schema([_field(name) for name, *_ in cursor.description[2:]], metadata)
            rows[relation] = 0
            for (machine, month), found in _partitions(db, cursor):
                path = tree / relation / f"machine={quote(machine, '')}" / f"month={month}" / name
                with translate_errors(path, "write"):
                    path.parent.mkdir(parents=True, exist_ok=True)
                    draft = drafts.enter_context(atomic.replacing(path, mode=0o666))
                    rows[relation] += _write(draft, layout, found, with_titles)
                written.add(path)
        with translate_errors(tree, "write"):
            drafts.close()
            _remove_outdated(tree, name, written)
    with closing(Writer(home)) as writer, writer.transaction() as db:
        schema.save_setting(db, "export", str(tree))
    return Exported(tree, len(written), rows)


def _own_key(db: sqlite3.Connection) -> str:
    """Return this database's secret key. Without one, a pseudonym could be reversed by guessing."""
    key = schema.setting(db, "pseudonym_key") or os.urandom(16).hex()
    schema.save_setting(db, "pseudonym_key", key)
    return key


def _pseudonymizer(key: str) -> Callable[[str | None], str | None]:
    @lru_cache(maxsize=4096)
    def pseudonym(text: str | None) -> str | None:
        return text and hmac.digest(key.encode(), text.encode(), "sha256").hex()[:16]

    return pseudonym


def _check_others(tree: Path, own_name: str, paths: bytes) -> None:
    """Raise if other machines used other pseudonyms, which would silently split a path's costs."""
    others = {path.name: path for path in tree.glob("places/*/*/*.parquet")}
    for path in (path for name, path in others.items() if name != own_name):
        with suppress(OSError, pa.ArrowException):  # on its way in or out
            if (pq.read_schema(path).metadata or {}).get(_PATHS, paths) != paths:
                raise CcwatchError(
                    f"{path} names paths in another way. Either every machine exports without "
                    "--pseudonyms, or all with it and with the same `pseudonym_key` in config.toml."
                )


def _field(name: str) -> Any:
    if name == "at" or name.endswith("_at"):
        return name, pa.timestamp("ms", "UTC")
    if name in _TEXT:
        return name, pa.string()
    return name, pa.float64() if name.endswith(("_usd", "_rate")) else pa.int64()


def _partitions(
    db: sqlite3.Connection, cursor: sqlite3.Cursor
) -> Iterator[tuple[tuple[str, str], Iterator[Any]]]:
    """Group the rows by machine and month.

    With no rows, yield one empty group, since query engines need a file to learn the columns.
    """
    is_empty = True
    for partition in groupby(cursor, itemgetter(0, 1)):
        is_empty = False
        yield partition
    if is_empty:
        yield (str(schema.setting(db, "machine")), f"{datetime.now(UTC):%Y-%m}"), iter(())


def _write(path: Path, layout: Any, rows: Iterator[Any], with_titles: bool) -> int:
    count = 0
    with pq.ParquetWriter(path, layout, compression="zstd") as writer:
        while group := [row[2:] for row in islice(rows, _ROWS_PER_GROUP)]:
            columns = [
                pa.nulls(len(group), field.type)
                if field.name in _TITLES and not with_titles
                else pa.array(values).cast(field.type)
                for field, values in zip(layout, zip(*group, strict=True), strict=True)
            ]
            writer.write_batch(pa.record_batch(columns, schema=layout))
            count += len(group)
    return count


def _remove_outdated(tree: Path, name: str, written: set[Path]) -> None:
    """Delete our files that were not written again, and the drafts of a killed export."""
    for pattern in (name, atomic.unfinished(Path(name)).name):
        for path in {*tree.glob(f"*/machine=*/month=*/{pattern}")} - written:
            path.unlink()
            with suppress(OSError):  # unless another machine has files there
                path.parent.rmdir()
                path.parent.parent.rmdir()
