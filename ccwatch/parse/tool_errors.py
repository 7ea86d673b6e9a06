"""Finds why a tool call failed, from its row's markers and the start of its error text."""

import re

from ccwatch.facts import DENIED, ERROR, INTERRUPTED
from ccwatch.parse import limits
from ccwatch.parse.rows import Row
from ccwatch.parse.state import OpenCall
from ccwatch.utils.tool_names import EDITORS, SHELLS

# Older clients mark none of this on the row. Each pattern is matched at the start of the text, so
# that a command which merely prints such words has still failed.
_CLIENT_MESSAGES = [
    (re.compile(f"(?:<tool_use_error>)?(?:Error: )?(?:{pattern})"), status, error_class)
    for pattern, status, error_class in [
        (r"(?:Exit code \d+\s+)?Command timed out", ERROR, "timeout"),
        (r"Exit code \d+\s+\[Request interrupted", INTERRUPTED, "person"),
        (r"Exit code \d+|Command failed", ERROR, "exit_code"),
        (r"The user doesn.t want to|User rejected|Tool use was rejected", DENIED, "person"),
        (
            r"Permission prompt was aborted|Permission for this tool use was denied",
            DENIED,
            "person",
        ),
        (r"Sibling tool call errored|Cancelled: parallel tool call", INTERRUPTED, "sibling"),
        (r"\[(?:Request|Tool call) interrupted|Interrupted by user", INTERRUPTED, "person"),
        (r"(?:PreToolUse\S* hook|Hook PreToolUse|\w+ operation blocked by hook)", DENIED, "hook"),
        (r"Permission (?:to|for) .*(?:been|was) (?:auto-)?denied", DENIED, "rule"),
        (
            r"Claude requested permissions|This (?:Bash )?command .*requires? approval",
            DENIED,
            "rule",
        ),
        (r".{1,500} (?:was blocked\. For security|needs approval\.)", DENIED, "rule"),
        (r"Agent type .{1,200} not found", ERROR, "unknown_agent"),
        (r"InputValidationError|No such tool available|Unknown (?:skill|slash)", ERROR, "bad_call"),
        (r"No changes to make|Blocked: ", ERROR, "bad_call"),
        (r"File has (?:not been read|been (?:unexpectedly )?modified)", ERROR, "stale_file"),
        (r"String to replace not found|Found \d+ matches", ERROR, "edit_mismatch"),
        (r"ENOENT: .*posix_spawn|spawn \S+ ENOENT", ERROR, "missing_program"),
        (r"(?:File|Path|Directory) does not exist|ENOENT|EISDIR|ENOTDIR", ERROR, "not_found"),
        (r"EACCES|EPERM|EROFS", ERROR, "no_access"),
        (r"File content \(.{1,40}\) exceeds maximum", ERROR, "too_large"),
        (r"Request failed with status code", ERROR, "http_error"),
        (r"Agent terminated early due to an API error|API Error", ERROR, "api_error"),
    ]
]
# MCP servers have no fixed error messages, so search for common words near the start.
_COMMON_WORDS = [
    (re.compile(pattern, re.IGNORECASE), error_class)
    for pattern, error_class in [
        (r"timed out|timeout", "timeout"),
        (r"too (?:large|long|big)|exceeds? (?:the )?max", "too_large"),
        (r"unauthori[sz]ed|forbidden|authenticat|(?:access|permission) denied", "no_access"),
        (r"not connected|connection|ECONN|ENOTFOUND|unable to fetch|fetch failed", "connection"),
        (r"not found|does not exist|no such|no \w+ found|could not find", "not_found"),
        (r"invalid|validation|required|must be|missing|-32602", "bad_call"),
    ]
]
_MAX_SEARCHED_CHARACTERS = 200
_VALIDATION_TAG = "<tool_use_error>"


def classify(row: Row, text: str, opened: OpenCall | None) -> tuple[str, str]:
    """Return the status and error class of a result that is marked as an error."""
    decision = row.permission_decision
    if row.tool_denial_kind == "interrupted":
        return INTERRUPTED, "killed" if row.tool_call_ended == "end_unknown" else "person"
    if decision and decision.decision == "reject":
        return DENIED, {"hook": "hook", "config": "rule"}.get(decision.source or "", "person")
    was_allowed = decision is not None and decision.decision == "accept"
    for pattern, status, error_class in _CLIENT_MESSAGES:
        if pattern.match(text) and not (was_allowed and status == DENIED):
            is_limit = error_class == "api_error" and limits.is_usage_limit(text.partition(": ")[2])
            return status, "usage_limit" if is_limit else error_class
    if row.tool_denial_kind:
        return DENIED, "person" if row.tool_denial_kind == "user-rejected" else "rule"
    return _classify_unknown_text(text, opened, was_allowed)


def _classify_unknown_text(
    text: str, opened: OpenCall | None, was_allowed: bool
) -> tuple[str, str]:
    # The client checks a call's input before it runs any hook, and tags what it finds.
    is_tagged = text.startswith(_VALIDATION_TAG)
    if opened and not is_tagged:
        # These tools' own errors are all known, so this text came from a hook that refused.
        if opened.is_at_hook and not was_allowed and opened.call.tool in SHELLS | EDITORS:
            return DENIED, "hook"
        if opened.call.tool in SHELLS:  # old clients give a failed command's bare output
            return ERROR, "exit_code"
    for pattern, error_class in _COMMON_WORDS:
        if pattern.search(text, 0, _MAX_SEARCHED_CHARACTERS):
            return ERROR, error_class
    if is_tagged:
        return ERROR, "bad_call"
    return ERROR, "mcp_error" if opened and opened.call.bucket == "mcp" else "other"
