"""The proxy, the MCP server and the rules for instruction files, against Claude Code itself."""

import json

import ledger
import pytest
from support import HARNESS, REPOSITORY

PRELUDE = f"""
import dataclasses, sys
sys.path.insert(0, {str(HARNESS)!r})
import run
from mock_api import Reply, text, tool
from scenarios import SCENARIOS, Print, Scenario
"""


@pytest.fixture
def play(record, scratch):
    def run(scenarios, names, *options):
        (scratch / "scenario.py").write_text(f"{PRELUDE}\nsys.exit(run.main({scenarios}))\n")
        return record(names, "--keep-requests", *options, script=scratch / "scenario.py")

    return run


def sent(out):
    return [json.loads(path.read_text())["body"] for path in sorted(out.glob("requests/*"))]


def analysis(cli, *arguments):
    return json.loads(cli("request", "analyze", *arguments, "--format", "json").stdout)


def test_the_proxy_between_client_and_api(play, home, cli):
    # Only the client's own variable is changed: beside it, the variable still names the mock.
    through_proxy = "{'ANTHROPIC_BASE_URL': 'http://127.0.0.1:8787'}"
    out = play(
        f"[dataclasses.replace(each, env={through_proxy}) for each in SCENARIOS]",
        ["parallel-tools", "subagent", "retries", "broken-stream", "mcp", "model-switch"],
        *("--alongside", 'exec ccwatch request capture --upstream "$ANTHROPIC_BASE_URL"'),
        *("--after", "sleep 1"),
    )
    texts = [path.read_text() for path in sorted(home.glob("captures/*"))]
    captures = [json.loads(text) for text in texts]
    assert [capture["request"] for capture in captures] == sent(out)
    assert not any("dummy-key" in text for text in texts)
    for capture, truth in zip(captures, ledger.requests(out), strict=True):
        assert capture["status"] == truth["status"]
        if truth["outcome"] == "complete":
            blocks = capture["response"]["content"]
            assert capture["response"]["usage"] == truth["usage"]
            assert {b["id"]: b["name"] for b in blocks if "name" in b} == truth["tool_uses"]

    # Only the switch of models loses the cache, and the transcripts say the same.
    (rebuild,) = analysis(cli, home / "captures")["rebuilds"]
    (stored,) = json.loads(cli("query", "cache-rebuilds", "--format", "json").stdout)
    assert rebuild["cause"] == stored["cause"] == "model switch"
    for key in ("rebuilt_tokens", "excess_usd"):
        assert rebuild[key] == pytest.approx(stored[key], rel=0.03)


def test_the_plugins_server_knows_its_session_after_clear(play):
    name = "mcp__plugin_ccwatch_ccwatch__"
    script = f"""[
        Reply([tool("ToolSearch", query="select:{name}sql,{name}cost,{name}profile")]),
        Reply([tool("{name}sql", text="SELECT 6 * 7 AS answer")]),
        Reply([tool("{name}cost", by="session", session="current")]),
        Reply([tool("{name}profile")]),
        Reply([text("Done.")]),
    ]"""
    arguments = ["--plugin-dir", str(REPOSITORY), "--allowedTools", name.removesuffix("__")]
    step = f"Print(['Hello.', '/clear', 'What did it cost? [[ask]]'], {arguments})"
    out = play(f"[Scenario('ask', [{step}], {{'ask': {script}}})]", ["ask"])
    results = [
        block["content"][0]["text"]
        for message in sent(out)[-1]["messages"]
        for block in message["content"]
        if isinstance(block, dict) and block["type"] == "tool_result"
        if "text" in block["content"][0]
    ]
    sql, cost, profile = results
    first, *_, last = (request["session_id"] for request in ledger.requests(out))
    assert json.loads(sql)["rows"] == [[42]]
    assert first != last and [row[:2] for row in json.loads(cost)["rows"]] == [[last, 3]]
    assert "Where the time went" in profile


IMPORTS = (
    "\ufeff---\r\ntitle: Shop\r\n---\r\n# Café\r\n<!-- gone -->\r\nKept <!-- @a.md --> here.\r\n\r\n"
    "<!-- gone --> @b.md\r\n\r\n```\r\n<!-- kept -->\r\n@c.md\r\n```\r\n\r\n    @d.md\r\n\r\n"
    "`@e.md` me@f.md (@g.md) @h.md). @i.md#top **@j.md** @k\\ k.md @logo.png @hop1.md\r\n\r\n"
    "<!-- two\r\n\r\nparagraphs -->\r\n\r\n- [@l.md](x)\r\n\r\n<div>\r\n@m.md\r\n</div>\r\n"
)
REPOSITORIES = {
    "imports": {
        "CLAUDE.md": IMPORTS,
        **{f"{name}.md": f"{name}\n" for name in [*"abcdefghijlm", "k k", "AGENTS"]},
        **{f"hop{n}.md": f"@hop{n + 1}.md" for n in range(1, 7)},
        "logo.png": "x",
    },
    "rules": {
        "AGENTS.md": "Shared. @a.md",
        ".claude/rules/deep/always.md": "---\nglobs: '*.css'\n---\nAlways.\n",
        ".claude/rules/empty.md": "---\npaths: []\nname: x\n---\nEmpty.\n",
        ".claude/rules/any.md": "---\npaths: '**'\n---\nAny.\n",
        ".claude/rules/bare.md": "---\npaths: **/*.css\n---\nBare. @../../b.md @../../c.md\n",
        ".claude/rules/windows.md": '\ufeff---\r\npaths:\r\n  - "*.css"\r\n---\r\nWindows.\r\n',
        "a.md": "a",
        "b.md": "b",
        "c.md": "---\npaths:\n- '*.css'\n---\nc",
        "src/CLAUDE.md": "Later.",
    },
}


@pytest.mark.parametrize("files", REPOSITORIES.values(), ids=REPOSITORIES)
def test_start_up_files_are_those_that_the_client_loads(files, play, client_home, scratch, cli):
    shop = client_home / "shop"
    for name, content in files.items():
        (shop / name).parent.mkdir(parents=True, exist_ok=True)
        (shop / name).write_bytes(content.encode())
    (transcript,) = play("SCENARIOS", ["plain"]).glob("projects/*/*.jsonl")
    attachments = (
        json.loads(line).get("attachment", {}) for line in transcript.read_text().splitlines()
    )
    (loaded,) = (each["files"] for each in attachments if each.get("type") == "instructions")

    (scratch / "budget.toml").write_text("startup = 10000")
    said = cli("context", "check", "--budget", scratch / "budget.toml", shop, "--format", "json")
    ours = [file for file in json.loads(said.stdout)["files"] if file["startup"]]
    assert {str(shop / file["name"]): file["bytes"] for file in ours} == {
        file["path"]: len(file["content"].encode()) for file in loaded
    }
