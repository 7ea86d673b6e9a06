"""Runs of anybody's hooks, as far as the transcript records them."""

from ccwatch.facts import DENIED, ERROR, INTERRUPTED, OK, HookRun
from ccwatch.parse import shell
from ccwatch.parse.reading import Reading
from ccwatch.parse.rows import Attachment, Row
from ccwatch.parse.state import ThreadState
from ccwatch.parse.values import name_or_none, whole

STATUS_BY_ATTACHMENT: dict[str | None, str] = {
    "hook_success": OK,
    "hook_non_blocking_error": ERROR,
    "hook_error_during_execution": ERROR,
    "hook_blocking_error": DENIED,
    "hook_cancelled": INTERRUPTED,
}


def read_hook(reading: Reading, row: Row, thread: ThreadState, hook: Attachment) -> None:
    """Other hooks than Stop leave a row only when they print something or fail."""
    if hook.hook_event != "Stop":
        run = HookRun(
            *reading.event(reading.row_key(row, thread), row, thread),
            name_or_none(hook.hook_event) or "unknown",
            shell.classify(hook.command or "")[0],
            STATUS_BY_ATTACHMENT[hook.type],
            whole(hook.duration_ms),
        )
        reading.facts.hook_runs.append(run)


def read_stop_hooks(reading: Reading, row: Row, thread: ThreadState) -> None:
    hooks = row.hook_infos or []
    # The summary does not say which of several hooks failed.
    status = OK if not row.hook_errors else ERROR if len(hooks) == 1 else None
    for number, hook in enumerate(hooks):
        event = reading.event(reading.row_key(row, thread) ^ number, row, thread)
        program = shell.classify(hook.command or "")[0]
        reading.facts.hook_runs.append(
            HookRun(*event, "Stop", program, status, whole(hook.duration_ms))
        )
