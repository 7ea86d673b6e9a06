"""Groups of Claude Code's own tools, by what they do."""

AGENT_TOOLS = frozenset({"Agent", "Task"})
#: Every tool that can start or resume an agent.
LAUNCHERS = AGENT_TOOLS | {"Workflow", "SendMessage"}
EDITORS = frozenset({"Edit", "MultiEdit", "Write", "NotebookEdit"})
READERS = frozenset({"Read", "NotebookRead", "LS"})
SEARCHERS = frozenset({"Glob", "Grep", "LSP"})
SHELLS = frozenset({"Bash", "PowerShell"})
WEB_TOOLS = frozenset({"WebFetch", "WebSearch"})
#: These ask a person something, so all their time is that person's.
QUESTIONS = frozenset({"AskUserQuestion", "ExitPlanMode"})
#: These change only the client's own state.
BOOKKEEPERS = frozenset(
    (
        "TodoWrite TodoRead TaskCreate TaskUpdate TaskList TaskGet TaskStop KillShell KillBash "
        "BashOutput Skill SlashCommand ToolSearch EnterPlanMode"
    ).split()
)


def sql_list(names: frozenset[str]) -> str:
    """The names as a list for SQL's IN."""
    return f"({', '.join(map(repr, sorted(names)))})"
