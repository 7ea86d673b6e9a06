import json
import unicodedata

import pytest
from samples import captured, conversation, save, text, tool
from test_docs import examples
from test_requests import record


@pytest.fixture(autouse=True)
def repository(scratch, monkeypatch):
    (scratch / "shop").mkdir()
    monkeypatch.chdir(scratch / "shop")
    for name in ("GITHUB_STEP_SUMMARY", "GITHUB_WORKSPACE"):
        monkeypatch.delenv(name, raising=False)
    return scratch / "shop"


@pytest.fixture
def write(repository):
    def write_files(files):
        for name, content in files.items():
            (repository / name).parent.mkdir(parents=True, exist_ok=True)
            (repository / name).write_bytes(content.encode())

    return write_files


@pytest.fixture
def check(cli, write):
    def run(budget, *arguments, exit_code=0):
        write({"budget.toml": budget})
        command = ["context", "check", "--budget", "budget.toml", "--format", "json", *arguments]
        done = cli(*command, exit_code=exit_code)
        return done.stderr if exit_code == 2 else json.loads(done.stdout)

    return run


BYTES = "bytes_per_token = 1\n"


def test_what_is_loaded_and_when(write, check, home):
    write(
        {
            "CLAUDE.md": "@docs/a.md, `@docs/no.md` @~/mine.md\n\n<!-- @docs/no.md -->\n",
            "docs/a.md": "@../CLAUDE.md",
            "docs/no.md": "Never.",
            "AGENTS.md": "Not beside a CLAUDE.md.",
            ".claude/rules/always.md": "---\nname: x\n---\n12345\n",
            ".claude/rules/css.md": "---\npaths:\n  - '*.css'\n---\n123\n",
            "src/CLAUDE.md": "@../docs/a.md @b.md",
            "src/b.md": "1",
            "node_modules/x/CLAUDE.md": "No.",
            ".venv/CLAUDE.md": "No.",
        }
    )
    found = check(BYTES + "startup = 54")
    assert [
        tuple(f[k] for k in ("name", "kind", "tokens", "startup", "imported_by"))
        for f in found["files"]
    ] == [
        (".claude/rules/always.md", "rule", 5, True, None),
        ("CLAUDE.md", "claude.md", 36, True, None),
        ("docs/a.md", "claude.md", 13, True, "CLAUDE.md"),
        (".claude/rules/css.md", "path rule", 3, False, None),
        ("src/CLAUDE.md", "claude.md", 19, False, None),
        ("src/b.md", "claude.md", 1, False, "src/CLAUDE.md"),
    ]
    assert (found["ok"], found["startup"], found["outside"]) == (
        True,
        {"tokens": 54, "limit": 54},
        ["~/mine.md"],
    )
    assert not home.exists()
    (over,) = check(BYTES + "startup = 53", exit_code=1)["over"]
    assert (over["name"], over["tokens"], over["limit"]) == ("start-up total", 54, 53)


def test_every_matching_pattern_applies(write, check):
    write({"CLAUDE.md": "x" * 225, "app/[id]/CLAUDE.md": "x" * 450, "app/i/CLAUDE.md": "x" * 450})
    limits = '[limits]\n"**/CLAUDE.md" = 200\n"*.md" = 99\n"app/[id]/CLAUDE.??" = 150'
    found = check(limits, exit_code=1)
    assert [(over["name"], over["tokens"], over["pattern"]) for over in found["over"]] == [
        ("CLAUDE.md", 100, "*.md"),
        ("app/[id]/CLAUDE.md", 200, "app/[id]/CLAUDE.??"),
    ]


def test_links_are_followed_only_inside(write, check, repository, scratch):
    write({"AGENTS.md": "12", "shared/a.md": "123", ".claude/rules/b.md": "1"})
    save(scratch / "elsewhere" / "c.md", "private")
    (repository / "CLAUDE.md").symlink_to("AGENTS.md")
    for name, target in (("team", "../../shared"), ("loop", "."), ("out", scratch / "elsewhere")):
        (repository / ".claude/rules" / name).symlink_to(target)
    found = check(BYTES + "startup = 6")
    assert (found["startup"]["tokens"], found["outside"]) == (6, [".claude/rules/out"])


def test_files_as_people_save_them(write, check):
    rule = "\ufeff---\r\npaths: src/**\r\n---\r\nCafé\r\n\r\nà emporter\r\n"
    write({unicodedata.normalize("NFD", ".claude/rules/café.md"): rule})
    found = check('\ufeffbytes_per_token = 1\r\n[limits]\r\n".claude/rules/café.md" = 18\r\n')
    assert [(file["kind"], file["tokens"], file["limit"]) for file in found["files"]] == [
        ("path rule", 18, 18)
    ]


@pytest.mark.parametrize(
    ("budget", "message"),
    [
        ("start_up = 5", "unknown key `start_up`. Did you mean startup?"),
        ("startup = 5\nmax_dead_tool = 0", "Did you mean max_dead_tools?"),
        ("startup = 0", ">= 1"),
        ('startup = "5k"', "Expected `int`, got `str` - at `startup`"),
        ("startup = true", "got `bool`"),
        ("startup = 5\nbytes_per_token = nan", "bytes_per_token"),
        ("startup = 3,000", "not TOML"),
        ('[limits]\n"CLAUDE.md" = -1', "the limit of 'CLAUDE.md'"),
        ("[limits]\nCLAUDE.md = 5", "in quotes"),
        ('[limits]\n"CLAUDE.md" = 5\nstartup = 5', "must come before"),
        ('[limits]\n"docs/*.md" = 5', "matches no instruction file"),
        ("startup = 5\n[buckets]\nfiles = 5", "Did you mean file?"),
        ("max_dead_tools = 0", "no limit applies to ."),
        ("", "no limit applies to ."),
    ],
)
def test_a_wrong_budget_never_passes(write, check, budget, message):
    write({"CLAUDE.md": "x"})
    assert message in check(budget, exit_code=2)


def test_limits_on_a_request(check, repository):
    save(repository / "turn.json", captured(conversation(), fresh=10_000))
    keys = ["max_input_tokens", "max_total_usd_cold", "max_dead_tools", "max_wasted_usd_cold"]

    def budget(*limits):
        return "".join(f"{key} = {limit}\n" for key, limit in zip(keys, limits, strict=True))

    assert check(budget(10_000, 0.05, 1, 0.015), "turn.json")["over"] == []
    found = check(budget(9999, 0.049, 0, 0.014), "turn.json", exit_code=1)
    assert [over["key"] for over in found["over"]] == keys
    assert "mcp__depot__stock" in found["over"][2]["message"]
    assert "no price" in check('model = "x"\nmax_total_usd_cold = 1', "turn.json", exit_code=2)


def test_limits_on_a_transcript(check, session, home):
    record(session, conversation())
    found = check(
        "max_input_tokens = 8000\n[buckets]\nmcp = 2999\nsystem = 4500", session.path, exit_code=1
    )
    assert [(over["key"], over["tokens"]) for over in found["over"]] == [("buckets.mcp", 3000)]
    assert not home.exists()


def test_the_lock_of_a_request(cli, repository):
    def check(request, *options, exit_code):
        save(repository / "now.json", request)
        command = ["context", "check", "--lock", "context.lock", "--quiet", "now.json", *options]
        return cli(*command, exit_code=exit_code).stdout

    cli(
        "context",
        "lock",
        "--from",
        save(repository / "then.json", conversation(system=[text(9000)])),
    )
    assert json.loads((repository / "context.lock").read_text())["components"] == {
        "system": 4000,
        "tool:mcp__depot__stock": 5333,
        "tool:read": 3556,
    }
    other_turn = conversation(system=[text(9000)], messages=[])
    assert check(captured(other_turn, fresh=99_999), exit_code=0) == "Within budget\n"
    assert "system +4" in check(conversation(system=[text(9009)]), exit_code=1)
    check(conversation(system=[text(9009)]), "--max-regression", 4, exit_code=0)
    swapped = conversation(tools=[tool("write", 900)])
    assert "new tools is 1, over 0 (write)" in check(swapped, exit_code=1)
    check(swapped, "--allow-new-tools", exit_code=0)


def test_the_lock_of_a_repository_or_a_transcript(cli, write, session):
    write({"CLAUDE.md": "x" * 90, "old.lock": '{"estimator": "chars4-v1"}'})
    assert "about 40 tokens" in cli("context", "lock").stdout
    write({"src/CLAUDE.md": "On demand."})
    cli("context", "check", "--lock", "context.lock")
    write({".claude/rules/new.md": "x" * 9})
    assert "new.md +4" in cli("context", "check", "--lock", "context.lock", exit_code=1).stdout
    assert "another way" in cli("context", "check", "--lock", "old.lock", exit_code=2).stderr
    assert "left as it is" in cli("context", "lock", "-o", "CLAUDE.md", exit_code=2).stderr

    record(session, conversation())
    cli("context", "check", "--lock", "context.lock", session.path, exit_code=2)
    assert "about 13,333 tokens" in cli("context", "lock", session.path).stdout
    cli("context", "check", "--lock", "context.lock", session.path)


def test_github_gets_annotations_and_a_summary(cli, write, scratch, monkeypatch):
    name = "a,b:100%\n::stop-commands::x|<i>/CLAUDE.md"
    write({name: "xx", "budget.toml": BYTES + '[limits]\n"**/CLAUDE.md" = 1'})
    summary = save(scratch / "summary.md", "An earlier step's")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary))
    monkeypatch.setenv("GITHUB_WORKSPACE", str(scratch))
    said = cli("context", "check", "--budget", "budget.toml", "--format", "github", exit_code=1)
    assert said.stdout.splitlines() == [
        "::error file=shop/a%2Cb%3A100%25%0A%3A%3Astop-commands%3A%3Ax|<i>/CLAUDE.md,"
        "title=Context budget::a,b:100%25%0A::stop-commands::x|<i>/CLAUDE.md: "
        "2 tokens, over 1 (**/CLAUDE.md)",
        "Over budget: 1 limit exceeded",
    ]
    written = summary.read_text()
    assert written.startswith('"An earlier') and r"x\|\<i\>" in written and "\n::" not in written


def test_the_example_budget_in_the_docs_works(write, check, session, repository):
    write({"CLAUDE.md": "x", ".claude/rules/a.md": "x"})
    record(session, conversation())
    request = save(repository / "turn.json", captured(conversation(tools=[]), fresh=5000))
    (budget,) = examples("ci.md", "toml")
    found = check(budget, ".", request, session.path)
    assert (len(found["files"]), len(found["measures"])) == (2, 7)
