"""Names of Claude Code's own tools and agents, grouped by what they do."""

AGENT_TOOLS = frozenset({"Agent", "Task"})
#: Every tool that can start or resume an agent.
LAUNCHERS = AGENT_TOOLS | {"Workflow", "SendMessage"}
EDITORS = frozenset({"Edit", "MultiEdit", "Write", "NotebookEdit"})
READERS = frozenset({"Read", "NotebookRead", "LS"})
SEARCHERS = frozenset({"Glob", "Grep", "LSP"})
SHELLS = frozenset({"Bash", "PowerShell"})
WEB_TOOLS = frozenset({"WebFetch", "WebSearch"})
#: These ask the user something, so all of their time is spent waiting for the user.
QUESTIONS = frozenset({"AskUserQuestion", "ExitPlanMode"})
#: These change only the client's own state.
BOOKKEEPERS = frozenset(
    (
        "TodoWrite TodoRead TaskCreate TaskUpdate TaskList TaskGet TaskStop KillShell KillBash "
        "BashOutput Skill SlashCommand ToolSearch EnterPlanMode"
    ).split()
)

#: Agents that the client starts to work on another thread's history.
ASIDES = frozenset({"compaction", "suggestion", "side-question"})
#: Every agent that the client starts by itself, without a tool call.
CLIENT_AGENTS = ASIDES | {"warmup"}


def sql_list(names: frozenset[str]) -> str:
    """Format the names as a list for SQL's IN operator."""
    return f"({', '.join(map(repr, sorted(names)))})"
