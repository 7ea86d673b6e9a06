import pytest
from builder import new_id

from ccwatch.parse.shell import classify


@pytest.mark.parametrize(
    ("command", "program", "bucket"),
    [
        ("git status", "git", "bash"),
        ("cd /repo && uv run pytest -q | tail", "uv", "test"),
        ("TOKEN=secret ./bin/deploy --now", "deploy", "bash"),
        ('TOKEN="a secret" make build', "make", "infra"),
        ("TOKEN=a\\ secret curl -O example.com/a.zip", "curl", "download"),
        ("X=$(echo secret $(date)) ls", "", "bash"),
        ("X=(a secret)", "", "bash"),
        ("# secret\nnpm run test:unit", "npm", "test"),
        ("sudo -u secret ls", "sudo", "bash"),
        ("timeout 30 cargo bench", "cargo", "benchmark_run"),
        ("cat > a <<EOF\npytest\nEOF", "cat", "bash"),
        ("echo 'x; pytest'", "echo", "bash"),
        ("for secret in a b; do wc $f; done", "wc", "bash"),
        ("python -m unittest", "python", "test"),
        ("npm ci && npx jest", "npm", "test"),
        ("docker build . && docker pull x", "docker", "docker_pull"),
        ("docker compose build", "docker", "docker_build"),
        ("wget example.com/m.safetensors", "wget", "checkpoint_dl"),
        ("hf download --repo-type dataset x/y", "hf", "dataset_dl"),
        ("(cd web; go test ./...)", "go", "test"),
        ('echo "a $(grep -E "foo|secret|bar" f) b"', "echo", "bash"),
        ("[[ -z $P || secret == $P ]]", "", "bash"),
        ("echo $'it\\'s; secret'", "echo", "bash"),
        ("echo a >| secret", "echo", "bash"),
        ("git commit -m \"$(cat <<'EOF'", "git", "bash"),
        ("", "", "bash"),
    ],
)
def test_shell_commands(command, program, bucket):
    assert classify(command) == (program, bucket)


@pytest.mark.parametrize(
    ("text", "fields", "status"),
    [
        ("Exit code 1\nThe user doesn't want to proceed", {}, "error"),
        ("The user doesn't want to take this action right now.", {}, "denied"),
        ("This command requires approval", {}, "denied"),
        ("Claude requested permissions to use WebSearch, but", {}, "denied"),
        ("ls in '~/.claude' was blocked. For security, Claude Code", {}, "denied"),
        ("PreToolUse:Bash hook error: [guard]: no", {}, "denied"),
        ("Whatever the hook printed", {"toolDenialKind": "permission-rule"}, "denied"),
        ("This command requires approval", {"permissionDecision": {"decision": "accept"}}, "error"),
        ("[Request interrupted by user for tool use]", {}, "interrupted"),
        ([{"type": "text", "text": "[Request interrupted by user]"}], {}, "interrupted"),
        ("ls: Permission denied", {}, "error"),
    ],
)
def test_status_of_an_error_result(session, history, text, fields, status):
    session.result(1, session.call(0), text, error=True, **fields)
    assert history.sql("SELECT status FROM tool_calls").rows == [(status,)]


@pytest.mark.parametrize(
    ("tool", "arguments", "failed", "expected"),
    [
        ("Write", {"content": "a\nb\nc"}, False, (3, 0)),
        ("Edit", {"old_string": "a\nb\nz", "new_string": "a\nc\nd\nz"}, False, (2, 1)),
        ("MultiEdit", {"edits": [{"old_string": "a", "new_string": "b"}] * 2}, False, (2, 2)),
        ("Write", {"content": "a\n"}, True, (0, 0)),
    ],
)
def test_lines_changed(session, history, tool, arguments, failed, expected):
    session.result(1, session.call(0, tool, arguments), error=failed)
    assert history.sql("SELECT lines_added, lines_removed FROM tool_calls").rows == [expected]


def test_a_bundle_lasts_from_its_first_call_to_its_last_result(session, history):
    message_id = new_id("msg")
    slow, quick = session.call(0, id=message_id), session.call(1.5, id=message_id)
    session.result(2, quick)
    assert history.sql("SELECT calls, wall_ms FROM tool_bundles").rows == [(2, None)]
    session.result(7.25, slow)
    assert history.sql("SELECT calls, wall_ms FROM tool_bundles").rows == [(2, 7250)]


def test_a_result_written_before_its_call(session, history):
    tool_use_id = new_id("toolu")
    session.result(3, tool_use_id)
    session.call(1, tool_use_id=tool_use_id)
    assert history.sql("SELECT status, wall_ms FROM tool_calls").rows == [("ok", 2000)]


def test_a_call_cut_off_by_a_kill_has_no_duration(session, history):
    marks = {"toolDenialKind": "interrupted", "toolCallEnded": "end_unknown"}
    session.result(86400, session.call(0), error=True, **marks)
    assert history.sql("SELECT status, wall_ms FROM tool_calls").rows == [("interrupted", None)]


def test_errors_split_bash_by_program_and_mcp_by_server(session, history):
    for at, tool, command, failed in [
        (0, "Bash", "git push", True),
        (2, "Bash", "git pull", False),
        (4, "mcp__tracker__search", "", True),
        (6, "mcp__tracker__create", "", True),
    ]:
        session.result(at + 1, session.call(at, tool, {"command": command}), error=failed)
    assert [(r["program"], r["calls"], r["error_rate"]) for r in history.query("tool-errors")] == [
        ("tracker", 2, 1.0),
        ("git", 2, 0.5),
    ]


def test_waits_that_the_transcript_shows_are_not_tool_time(session, history):
    call = session.call(0, input={"command": "git push"})
    session.row("call-started", 8, toolUseId=call)
    session.result(9, call, permissionDecision={"decision": "accept", "source": "user_temporary"})
    (latency,), (waits,) = history.query("tool-latency"), history.query("permission-waits")
    assert (latency["total_ms"], latency["wait_ms"]) == (1000, 8000)
    assert (waits["program"], waits["total_ms"], waits["measured_rate"]) == ("git", 8000, 0)


def test_hook_overhead(session, history):
    hooks = [
        {"command": "prettier .", "durationMs": 700},
        {"command": "~/bin/ding", "durationMs": 5},
    ]
    session.row("system", 0, subtype="stop_hook_summary", hookInfos=hooks)
    failure = {"hookEvent": "PostToolUse", "command": "ruff check", "durationMs": 40}
    session.row("attachment", 1, attachment={"type": "hook_non_blocking_error", **failure})
    assert [(r["program"], r["total_ms"], r["errors"]) for r in history.query("hook-overhead")] == [
        ("prettier", 700, 0),
        ("ruff", 40, 1),
        ("ding", 5, 0),
    ]
