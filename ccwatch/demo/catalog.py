"""The projects, agents, commands and error messages that the sample sessions are made from."""

from typing import NamedTuple

OPUS, SONNET, HAIKU = "claude-opus-5-5", "claude-sonnet-5-5", "claude-haiku-4-5-20251001"


class Project(NamedTuple):
    """A sample project, with the files and features that its sessions work on."""

    path: str
    ticket_prefix: str
    test_command: str
    files: list[str]
    features: list[str]


class AgentKind(NamedTuple):
    """How one type of sample subagent behaves."""

    model: str
    #: What it chooses its tool calls from.
    actions: str
    max_steps: int
    #: The share of its runs that end in an API error.
    failure_rate: float
    description: str


PROJECTS = [
    Project(
        "/home/dev/shop",
        "SHOP",
        "uv run pytest -q",
        ["shop/cart.py", "shop/checkout.py", "shop/stock.py", "tests/test_cart.py"],
        "cart totals,gift cards,product search,payment retries,refunds,tax rules,order emails,"
        "stock alerts,coupon codes,invoice export,address lookup,saved cards".split(","),
    ),
    Project(
        "/home/dev/storefront",
        "WEB",
        "npm test",
        ["src/App.tsx", "src/Basket.tsx", "src/api.ts"],
        "the basket page,the login form,dark mode,image zoom,the size guide,wish lists,"
        "the cookie banner,order tracking".split(","),
    ),
    Project(
        "/home/dev/warehouse",
        "OPS",
        "cargo test",
        ["src/main.rs", "src/picking.rs"],
        "picking lists,label printing,returns intake,the stock sync,barcode scans,"
        "courier booking".split(","),
    ),
]
TASKS = [
    "Fix a crash in {}",
    "Speed up {}",
    "Add tests for {}",
    "Refactor {}",
    "Add logging to {}",
    "Fix the flaky test of {}",
    "Translate {}",
    "Validate input to {}",
    "Document {}",
]
LARGE_TASK = "Move every query to the new ORM"
FOLLOW_UPS = [
    "Now add a test for the empty case",
    "That broke the build, have a look",
    "Simpler, please: no new class",
    "Do the same in the other module",
    "Why is that lock needed?",
    "Handle the timeout too",
    "Good. Carry on with the rest",
]

MAIN_ACTIONS = "read read read edit edit edit test test git search tracker"
AGENTS = {
    "Explore": AgentKind(HAIKU, "read read search git", 10, 0.01, "Find the code for {}"),
    "Plan": AgentKind(OPUS, "read read search", 10, 0.0, "Plan the change to {}"),
    "reviewer": AgentKind(OPUS, "read read git", 9, 0.02, "Review the diff of {}"),
    "test-runner": AgentKind(SONNET, "test test edit read", 8, 0.16, "Run the tests of {}"),
}
#: The reviewer's newer prompt tells it to run the tests too.
THOROUGH_REVIEWER = AGENTS["reviewer"]._replace(actions="read read git test", max_steps=16)

#: The size of each tool's definition, in characters. Nothing ever calls the design server.
TOOLS = {
    "Agent": 3200,
    "Bash": 9000,
    "Edit": 1200,
    "Grep": 1400,
    "Read": 1600,
    "Skill": 900,
    "mcp__tracker__search": 5200,
    "mcp__design__export_frame": 11_000,
    "mcp__design__list_components": 8000,
}
#: For each action, the errors that it can end in and how likely each is.
ERRORS = {
    "read": {
        "File does not exist.": 0.02,
        "File content (41203 tokens) exceeds maximum allowed tokens (25000).": 0.006,
    },
    "edit": {
        "String to replace not found in file.": 0.04,
        "File has been modified since read, either by the user or by a linter.": 0.02,
    },
    "test": {"Exit code 1\n2 failed, 212 passed": 0.18, "Command timed out after 2m 0s": 0.015},
    "tracker": {
        "401 Unauthorized: the token has expired": 0.1,
        "MCP error -32000: Connection closed": 0.05,
    },
}
API_ERRORS = {529: "Overloaded", 500: "Internal server error"}
REFUSAL = "The user doesn't want to proceed with this tool use."
