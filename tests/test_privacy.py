import json
import stat

import pytest
from builder import Transcript
from machines import checkout
from support import fire, wait_until

MARK = "zebra-marker"
TEXT = f"{MARK} is {MARK}"


def test_no_content_reaches_any_file(session, history, home, start):
    session.prompt(0, TEXT)
    session.prompt(0, f"<command-name>/fix</command-name><command-args>{MARK}</command-args>")
    session.prompt(0, f"<bash-input>{MARK}</bash-input>")
    session.prompt(0, [{"type": "image", "source": {"data": MARK}}, {"type": "text", "text": TEXT}])
    session.prompt(0, TEXT, isCompactSummary=True)
    session.prompt(0, f"Base directory for this skill: /skills/fix\n\n{MARK}", isMeta=True)
    session.reply(1, content=[{"type": "thinking", "thinking": MARK, "signature": MARK}])
    session.reply(1, content=[{"type": "text", "text": MARK}])
    arguments = {"command": f"KEY={MARK} run {MARK} '{MARK}'", "pattern": MARK, "prompt": MARK}
    arguments |= {"content": MARK, "old_string": MARK, "new_string": MARK, "args": MARK}
    for tool in ("Bash", "Grep", "Edit", "Write", "Agent", "Workflow", "SendMessage", "mcp__a__b"):
        for error in (False, True):
            result = {"stdout": MARK, "prompt": MARK, "content": MARK}
            session.result(3, session.call(2, tool, arguments), MARK, error, toolUseResult=result)
        session.call(2, tool, arguments)  # stays open, so it is in the parser's saved state
    session.reply(
        4, 0, "<synthetic>", content=[{"type": "text", "text": MARK}], isApiErrorMessage=True
    )
    session.row(
        "system", 4, subtype="api_error", error={"message": MARK, "error": {"message": MARK}}
    )
    session.row("system", 4, subtype="stop_hook_summary", hookInfos=[{"command": f"run {MARK}"}])
    session.row("system", 4, subtype="local_command", content=MARK)
    for attachment in (
        {"type": "instructions", "files": [{"path": "/CLAUDE.md", "content": MARK}]},
        {"type": "skill_listing", "content": f"- fix: does this\n- {MARK}: more\n- {MARK}"},
        {"type": "skill_listing", "content": f"- fix: {MARK}\n- {MARK}: more", "names": ["fix"]},
        {"type": "mcp_instructions_delta", "addedNames": ["a"], "addedBlocks": [MARK]},
        {"type": "queued_command", "prompt": MARK, "commandMode": "prompt"},
        {"type": "hook_success", "content": MARK, "stdout": MARK, "command": f"run {MARK}"},
        {"type": "prompt_snapshot", "systemPrompt": [MARK], "tools": [{"description": MARK}]},
    ):
        session.row("attachment", 5, attachment=attachment, rendered=[{"content": MARK}])
    session.row("api-request-shape", 5, shapeHash="1", shape={"system": [{"text": MARK}]})
    session.row("last-prompt", 5, lastPrompt=MARK)
    session.append({"type": "summary", "summary": MARK}, {"type": TEXT}, {"message": MARK})
    session.prompt(6, f"<task-notification><task-id>a</task-id><result>{MARK}</result>")
    session.prompt(7, "padding " * 130_000)
    with session.path.open("a") as file:
        file.write(f'{MARK}\n{{"type":"user","message":"{MARK}\n')
    agent = session.agent(folder="subagents/workflows/wf_1", agentType="worker", description=MARK)
    agent.prompt(1, MARK)
    agent.reply(2)
    journal = {"type": "result", "agentId": agent.agent_id, "label": MARK, "result": MARK}
    agent.path.with_name("journal.jsonl").write_text(json.dumps(journal))

    daemon = start("daemon")
    wait_until(lambda: (home / "daemon.pid").exists())
    call = {"session_id": session.id, "tool_use_id": "toolu_" + "1" * 24, "tool_name": "Bash"}
    for event in ("PreToolUse", "PermissionRequest", "PostToolUseFailure", "Stop"):
        fire(event, call | {"tool_input": arguments, "error": MARK, "last_assistant_message": MARK})
    wait_until(lambda: not list(home.glob("spool/[0-9]*")))

    assert history.sql("SELECT count(*) FROM tool_calls").rows == [(24,)]
    assert history.sql("SELECT program FROM tool_timings").rows == [("run",)]
    assert history.sql("SELECT count(*) FROM files WHERE state IS NOT NULL").rows == [(1,)]
    for _while_running_and_after in range(2):
        files = [path for path in home.rglob("*") if path.is_file()]
        assert [path.name for path in files if MARK.encode() in path.read_bytes()] == []
        daemon.terminate()
        daemon.wait()


def test_the_data_is_private(session, history, home):
    session.reply(0)
    history.ingest()
    assert stat.S_IMODE(home.stat().st_mode) == 0o700
    assert stat.S_IMODE((home / "ccwatch.db").stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("hook", "program"),
    [
        ({"command": "https://hooks.example.com/services/T0/B0/zebra"}, "(http)"),
        ({"command": "Zebra is done", "promptText": "Zebra is done"}, "(prompt)"),
        ({"command": "zebra must pass"}, ""),  # an agent hook, or a status message
        ({"command": "server/zebra"}, ""),  # an MCP tool
        ({"command": '"$CLAUDE_PROJECT_DIR"/.claude/hooks/check zebra'}, "check"),
        ({"command": "~/bin/notify zebra"}, "notify"),
        ({"command": "lint.sh zebra"}, "lint.sh"),
        ({"command": "cd web && npx zebra"}, "npx"),
    ],
)
def test_a_hook_is_named_only_by_what_is_clearly_a_program(session, history, hook, program):
    session.row("system", 0, subtype="stop_hook_summary", hookInfos=[hook])
    attachment = {"type": "hook_non_blocking_error", "hookEvent": "PreToolUse", **hook}
    session.row("attachment", 1, attachment=attachment)
    assert history.sql("SELECT program FROM hook_runs").rows == [(program,)] * 2


@pytest.mark.parametrize(
    ("remote", "stored"),
    [
        ("https://me:zeb/ra@example.com/a/b.git", "https://example.com/a/b.git"),
        ("https://me:z@e/b?r#a@example.com:8443/a", "https://example.com:8443/a"),
        ("https://me:zeb ra@example.com/a # mirror", "https://example.com/a"),
        ('"https://zeb/ra@example.com/a"', "https://example.com/a"),
        ("hg::https://me:zeb/ra@example.com/a", "hg::https://example.com/a"),
        ("me:zeb/ra@example.com:a/b", "example.com:a/b"),
        ("ssh://git@[::1]:22/a", "ssh://[::1]:22/a"),
        ("https://example.com/a?token=zebra", "https://example.com/a"),
        ("https://example.com/a?token=z@ebra", None),
        ("https://me:zeb #ra@example.com/a", None),
        ("ext::sshpass -p zebra ssh example.com %S a", None),
        ("/srv/me@work/a.git", "/srv/me@work/a.git"),
    ],
)
def test_a_remote_is_stored_without_its_password(scratch, claude, history, remote, stored):
    Transcript(claude, str(checkout(scratch / "shop", remote))).reply(0)
    assert history.sql("SELECT remote FROM directories").rows == [(stored,)]


@pytest.mark.parametrize(
    ("title", "stored"),
    [
        ("my secret plan (Branch)", None),
        ("my secret plan (Branch 2)", None),
        ("⑂ my secret plan", None),
        ("Fix the cart ⑂ my secret plan", "Fix the cart"),
        ("my secret (Branch) ⑂ plan", None),
    ],
)
def test_a_title_made_from_typed_text_is_not_stored(session, history, title, stored):
    session.reply(0)
    session.append({"type": "custom-title", "sessionId": session.id, "customTitle": title})
    session.agent(agentType="fork", isFork=True, description="my secret plan").reply(1)
    assert history.sql("SELECT title FROM sessions").rows == [(stored,)]
    assert history.sql("SELECT max(description) FROM threads").rows == [(None,)]
