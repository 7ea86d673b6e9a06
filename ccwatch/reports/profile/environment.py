"""What a window records about where it was opened."""

import os
from typing import Any

from ccwatch.utils import git

# Named one by one: the environment also holds keys and tokens, under names that nobody can foresee.
_SETTINGS = (
    "ANTHROPIC_MODEL ANTHROPIC_DEFAULT_OPUS_MODEL ANTHROPIC_DEFAULT_SONNET_MODEL "
    "ANTHROPIC_DEFAULT_HAIKU_MODEL CLAUDE_CODE_SUBAGENT_MODEL CLAUDE_CODE_EFFORT_LEVEL "
    "CLAUDE_CODE_ENTRYPOINT CLAUDE_CODE_MAX_OUTPUT_TOKENS CLAUDE_CODE_USE_BEDROCK CLAUDE_CODE_USE_VERTEX "
    "CLAUDE_AUTOCOMPACT_PCT_OVERRIDE MAX_THINKING_TOKENS MAX_MCP_OUTPUT_TOKENS DISABLE_PROMPT_CACHING "
    "ENABLE_TOOL_SEARCH BASH_DEFAULT_TIMEOUT_MS"
).split()


def settings() -> dict[str, str]:
    """Return the Claude Code settings in the environment that affect speed or cost."""
    return {name: os.environ[name][:200] for name in _SETTINGS if name in os.environ}


def git_state(directory: str) -> dict[str, Any] | None:
    """Return the commit, branch and dirty flag. None outside a repository, or without git."""
    status = git.status(directory)
    if status is None:
        return None
    lines = status.decode(errors="replace").splitlines()
    headers = dict(line[2:].split(" ", 1) for line in lines if line.startswith("# "))
    sha, branch = (headers.get(name, "(") for name in ("branch.oid", "branch.head"))
    return {
        "sha": None if sha.startswith("(") else sha,
        "branch": None if branch.startswith("(") else branch,
        "dirty": len(lines) > len(headers),
    }
