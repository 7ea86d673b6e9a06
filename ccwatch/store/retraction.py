"""After a new parser has read the files again, removes what only an older one saw in them."""

import sqlite3

from ccwatch.db import schema
from ccwatch.resources import PARSER_VERSION
from ccwatch.store import stale


def retract(db: sqlite3.Connection) -> None:
    if int(schema.setting(db, "parser_version") or 0) >= PARSER_VERSION:
        return
    # Only where every record that the thread ever had has been read again: what came from a file
    # that is gone, was rewritten, or may have gone on on another machine, stays.
    reread = f"""(
        SELECT thread_id FROM files WHERE thread_id IS NOT NULL GROUP BY thread_id
        HAVING min(parser_version = {PARSER_VERSION} AND size_bytes >= 0 AND NOT was_rewritten)
        EXCEPT SELECT threads.id FROM threads JOIN places USING (session_id)
        JOIN roots ON roots.id = root_id
        WHERE machine != (SELECT value FROM settings WHERE name = 'machine')
    )"""
    is_old = f"parser_version < {PARSER_VERSION}"
    turns = f"SELECT id FROM turns WHERE thread_id IN {reread}"
    db.execute(f"DELETE FROM tool_calls WHERE turn_id IN ({turns} AND {is_old})")
    db.execute(
        f"DELETE FROM tool_calls WHERE {is_old} AND status != 'pending' AND turn_id IN ({turns})"
    )
    for table in ("turns", "prompts", "compactions", "api_failures", "hook_runs", "context_items"):
        db.execute(f"DELETE FROM {table} WHERE {is_old} AND thread_id IN {reread}")
    db.execute("DELETE FROM agent_calls WHERE tool_call_id NOT IN (SELECT id FROM tool_calls)")
    stale.mark_everything(db)
    schema.save_setting(db, "parser_version", str(PARSER_VERSION))
