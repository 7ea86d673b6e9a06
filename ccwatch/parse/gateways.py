"""Groups rows into turns when a gateway, and not the API, made up their message ids."""

from ccwatch.facts import LaterRow
from ccwatch.parse.reading import Reading
from ccwatch.parse.rows import Message, Row, Usage
from ccwatch.parse.state import Relayed, ThreadState, remember

_MAX_RELAYED_IDS = 8
_MAX_RELAYED_ROWS = 500


def find_turn_id(
    reading: Reading, row: Row, thread: ThreadState, message: Message, usage: Usage
) -> int:
    """Return the turn id for a row whose message id a gateway made up.

    A gateway may give every response the same id, so the turn's id comes from its first row.
    """
    row_id = reading.row_key(row, thread)
    if row_id in thread.relayed_rows:
        return thread.relayed_rows[row_id]
    counts = (
        usage.input_tokens or 0,
        usage.cache_creation_input_tokens or 0,
        usage.cache_read_input_tokens or 0,
    )
    this = Relayed(
        row_id, counts, bool(message.stop_reason), bool(usage.output_tokens), thread.inputs
    )
    last = thread.relayed.get(message.id or "")
    if last and _continues(last, this):
        this.turn_id = last.turn_id
        is_copy = row.forked_from or row.request_session_id not in (None, row.session_id)
        # A copy can lack prompts or counts, and so wrongly join rows. Trust only the original.
        if any(counts) and not is_copy:
            reading.facts.later_rows.append(LaterRow(row_id, thread.id))
        if last.has_stop_reason:
            this = last
    remember(thread.relayed, message.id or "", this, _MAX_RELAYED_IDS)
    remember(thread.relayed_rows, row_id, this.turn_id, _MAX_RELAYED_ROWS)
    return this.turn_id


def _continues(last: Relayed, this: Relayed) -> bool:
    """Return whether two rows with the same made-up id belong to one response.

    They do if their input counts agree, or if one has provisional counts: zeros or an estimate.
    """
    if last.input_counts == this.input_counts:
        return True
    if last.has_stop_reason:
        return not this.has_stop_reason and last.inputs == this.inputs
    # Old clients give no stop reason even on a final row, so a result in between counts too.
    return last.inputs == this.inputs or not last.has_output
