import shutil
import subprocess

import pytest
from builder import Transcript

from ccwatch import Filters, UsageError


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    subprocess.run(["git", *identity, "-C", folder, *arguments], check=True, capture_output=True)


@pytest.fixture
def repository(scratch):
    root = scratch / "code" / "shop"
    (root / "src").mkdir(parents=True)
    git(root, "init")
    git(root, "commit", "--allow-empty", "-m", "Start")
    git(root, "remote", "add", "origin", "https://me:secret@example.com/team/shop.git")
    return root


def projects(history, filters=None):
    return {row["project"]: row["turns"] for row in history.cost("project", filters or Filters())}


def test_subfolders_and_worktrees_fold_into_the_repository(repository, scratch, claude, history):
    git(repository, "worktree", "add", scratch / "elsewhere")
    for cwd in (repository / "src", scratch / "elsewhere", repository / "deleted"):
        Transcript(claude, str(cwd)).reply(0)
    assert projects(history) == {str(repository): 3}
    assert history.sql("SELECT name, remote FROM projects").rows == [
        ("shop", "https://example.com/team/shop.git")
    ]


def test_the_repository_is_remembered_after_its_directory_is_deleted(
    repository, scratch, claude, history, configure
):
    git(repository, "worktree", "add", scratch / "elsewhere")
    session = Transcript(claude, str(scratch / "elsewhere"))
    session.reply(0)
    history.ingest()
    shutil.rmtree(scratch / "elsewhere")
    shutil.rmtree(repository)
    session.reply(1)
    configure('[aliases]\nother = "/nowhere"')
    assert projects(history) == {str(repository): 2}


def test_a_repository_made_later_takes_in_earlier_sessions(scratch, claude, history):
    (scratch / "new" / "src").mkdir(parents=True)
    Transcript(claude, str(scratch / "new" / "src")).reply(0)
    history.ingest()
    git(scratch / "new", "init")
    Transcript(claude, str(scratch / "new" / "src")).reply(1)
    assert projects(history) == {str(scratch / "new"): 2}


def test_dotfiles_in_the_home_folder_do_not_swallow_projects(scratch, claude, history):
    git(scratch / "home", "init")
    Transcript(claude, str(scratch / "home" / "gone")).reply(0)
    assert projects(history) == {str(scratch / "home" / "gone"): 1}


def test_aliases_win_apply_to_the_past_and_can_be_taken_back(claude, history, configure):
    for cwd in ("/srv/shop-api", "/srv/shop-web/src", "/srv/blog"):
        Transcript(claude, cwd).reply(0)
    before = projects(history)
    configure('[aliases]\nshop = ["/srv/shop-*"]')
    assert projects(history) == {"shop": 2, "/srv/blog": 1}
    assert projects(history, Filters(project="shop")) == {"shop": 2}
    configure("")
    assert projects(history) == before
    assert len(history.sql("SELECT * FROM projects")) == 3


def test_the_project_filter_takes_a_name_a_path_or_a_dot(repository, claude, history, monkeypatch):
    Transcript(claude, str(repository)).reply(0)
    Transcript(claude, "/srv/blog").reply(0)
    monkeypatch.chdir(repository / "src")
    for given in ("shop", str(repository), f"{repository}/", ".", ".."):
        assert projects(history, Filters(project=given)) == {str(repository): 1}
    Transcript(claude, "/srv/shop").reply(0)
    with pytest.raises(UsageError, match=r"more than one project: .*/srv/shop"):
        projects(history, Filters(project="shop"))
    with pytest.raises(UsageError, match="Did you mean blog"):
        projects(history, Filters(project="blgo"))
