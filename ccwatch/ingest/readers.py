"""The reader for each kind of file. To add a source, give it a kind and a row here."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from ccwatch.facts import Facts
from ccwatch.parse import folders, sidecars, transcript
from ccwatch.parse.layout import Source
from ccwatch.parse.reading import Reading
from ccwatch.parse.rows import Row


class LineReader(NamedTuple):
    """Reads a JSON Lines file, which can be continued from its cursor when it grows."""

    read_rows: Callable[[Reading, Iterable[Row]], None]
    #: Whether the file belongs to one thread, which its cursor then names.
    has_thread: bool = True


class DocumentReader(NamedTuple):
    """Reads a small file in one piece. `read` returns False if the file is damaged."""

    read: Callable[[Source, str, Facts], bool]


READERS: dict[str, LineReader | DocumentReader] = {
    folders.TRANSCRIPT: LineReader(transcript.read_rows),
    folders.MODEL_CALLS_RECORD: LineReader(transcript.read_rows),
    folders.JOURNAL: LineReader(sidecars.read_journal, has_thread=False),
    folders.AGENT_META: DocumentReader(sidecars.read_meta),
}
