"""What a profile reads from the user and from a repository stays text."""

import os
import subprocess

import pytest
from builder import Transcript, seconds_now

END = "\n(end)\n"


@pytest.mark.parametrize(
    ("typed", "label"),
    [
        ("it's slow", "it's slow"),
        ("issue #12", "issue #12"),
        ('"tests pass"', "tests pass"),
        ("'a --tag b' --no-ingest", "a --tag b"),
        ('say "hi" to $HOME; $(ls) > *', 'say "hi" to $HOME; $(ls) > *'),
        ("--force is slow", "--force is slow"),
    ],
)
def test_a_typed_label_is_stored_as_it_is(cli, session, history, typed, label):
    session.reply(0)
    cli("profile", "typed", input="start Zoë's run --tag a=b --note='two words'" + END)
    cli("profile", "typed", input=f"mark {typed}{END}")
    window = history.profiles.current()
    assert (window.name, window.tags, window.note) == ("Zoë's run", {"a": "b"}, "two words")
    assert [mark["label"] for mark in window.marks] == [label]


def test_nothing_typed_reports_on_the_session(cli, session):
    session.reply(0)
    session.reply(5)
    assert cli("profile", "typed", input=END).stdout == cli("profile").stdout
    assert "LABEL" in cli("profile", "typed", input="mark" + END, exit_code=2).stderr


def test_text_that_the_client_cut_short_is_refused(cli):
    assert "cut the text short" in cli("profile", "typed", input="mark a", exit_code=2).stderr


@pytest.mark.parametrize("key", ["clean", "process"])
@pytest.mark.parametrize("name", ["lfs", "a.B", "a=b"])
def test_a_repositorys_filter_is_not_run(claude, scratch, history, name, key):
    folder, sign = scratch / "home", scratch / "ran"

    def git(*words, check=True):
        author = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        subprocess.run(["git", *author, *words], cwd=folder, check=check, capture_output=True)

    (folder / ".gitattributes").write_text(f"file filter={name}")
    (folder / "file").write_text("text")
    for command in ("init -b work", "add .", "commit -m Start"):
        git(*command.split())
    git("config", f"filter.{name}.{key}", f"touch {sign}")
    git("config", f"filter.{name}.required", "true")
    os.utime(folder / "file", (0, 0))
    Transcript(claude, str(folder)).reply(0)

    state = history.profiles.start().git
    assert not sign.exists()
    assert state is None if "=" in name else (state["branch"], state["dirty"]) == ("work", False)
    git("status", check=False)
    assert sign.exists()


def test_a_session_dated_in_the_future_is_not_the_default(session, claude, history):
    session.reply(seconds_now() - 60)
    Transcript(claude).reply(seconds_now() + 86400)
    assert history.profiles.start().session_id == session.id
