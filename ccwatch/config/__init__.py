"""Locates ccwatch's data folder and Claude Code's folders, and loads config.toml."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ccwatch.errors import ConfigError
from ccwatch.utils import system

#: This file exists in the data folder once the user has run `install` or been advised to.
ADVICE_GIVEN = "install-advised"
#: This file in the data folder lists the settings files that `install` added hooks to.
INSTALL_RECORD = "installed.json"
#: Matches a ticket such as ABC-123 in a branch name.
DEFAULT_TICKET = r"(?<![A-Za-z0-9])[A-Z][A-Z0-9]+-[0-9]+"

_COWORK_TASKS = "Claude/local-agent-mode-sessions/*/*/local_*/.claude"
#: Where other applications keep Claude Code's files, as globs under the home folder.
_APP_FOLDERS = {
    "darwin": (
        f"Library/Application Support/{_COWORK_TASKS}",
        "Library/Developer/Xcode/CodingAssistant/ClaudeAgentConfig",
    ),
    "win32": (f"AppData/Roaming/{_COWORK_TASKS}",),
}


class Home(NamedTuple):
    """ccwatch's data folder, and the paths inside it."""

    path: Path

    @classmethod
    def find(cls, path: str | os.PathLike[str] | None = None) -> "Home":
        """Return the folder at `path`, else $CCWATCH_HOME, else the platform's default."""
        path = path or os.environ.get("CCWATCH_HOME")
        if not path:
            from platformdirs import user_data_path

            path = user_data_path("ccwatch", appauthor=False)
        return cls(Path(path).expanduser().absolute())

    @property
    def database(self) -> Path:
        """The SQLite database."""
        return self.path / "ccwatch.db"

    @property
    def config(self) -> Path:
        """The optional config file."""
        return self.path / "config.toml"

    @property
    def prices(self) -> Path:
        """The table that `ccwatch prices update` fetched."""
        return self.path / "prices.json"

    @property
    def queries(self) -> Path:
        """The folder of the user's saved queries."""
        return self.path / "sql"

    @property
    def spool(self) -> Path:
        """The folder where hooks leave events to be ingested."""
        return self.path / "spool"

    @property
    def reports(self) -> Path:
        """The folder of weekly HTML reports."""
        return self.path / "reports"

    @property
    def backups(self) -> Path:
        """The folder of database backups."""
        return self.path / "backups"

    @property
    def captures(self) -> Path:
        """The folder of captured API requests."""
        return self.path / "captures"

    @property
    def log(self) -> Path:
        """The daemon's log."""
        return self.path / "daemon.log"

    @property
    def daemon_lock(self) -> Path:
        """The lock file that a running daemon holds."""
        return self.path / "daemon.lock"

    def create(self) -> None:
        """Create the folder if it is missing, readable only by its owner."""
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)


class Alerts(NamedTuple):
    """The [alerts] table of config.toml. An alert whose threshold is None is off."""

    session_usd: float | None = None
    hourly_usd: float | None = None
    #: A share of a budget, above 0 and up to 1.
    budget_rate: float | None = None
    #: A share of a usage limit, above 0 and up to 1.
    limit_rate: float | None = None
    waiting_minutes: float | None = None
    stop_session_usd: float | None = None
    #: A shell line to run instead of showing a desktop notification.
    command: str | None = None
    timeout_seconds: float = 10


class Config(NamedTuple):
    """The contents of config.toml, checked, with paths made absolute."""

    roots: Sequence[str] = ()
    machine: str | None = None
    #: Root to account name.
    accounts: Mapping[str, str] = {}
    #: Project name to globs.
    aliases: Mapping[str, Sequence[str]] = {}
    prices: Sequence[Mapping[str, Any]] = ()
    #: Project (empty for all), period and dollars.
    budgets: Sequence[tuple[str, str, float]] = ()
    #: Globs of the directories whose work is not stored.
    exclude: Sequence[str] = ()
    sync_dir: str | None = None
    pseudonym_key: str | None = None
    user: str | None = None
    #: Not from the file: the user that `ingest --user` gives the sessions it reads.
    ingest_user: str | None = None
    #: A regular expression that finds the ticket in a branch name.
    ticket: str = DEFAULT_TICKET
    #: The share taken off every price, from 0 to 1.
    discount: float = 0.0
    #: What the user's subscription costs a month.
    plan_usd: float | None = None
    alerts: Alerts | None = None
    #: Where the fetched price table is, if there is one.
    fetched_prices: Path | None = None
    #: The error message for each part that has a mistake, and so has its default value here:
    #: "budgets", "prices", "alerts", "ticket", "discount" or "plan_usd".
    mistakes: Mapping[str, str] = {}

    def find_roots(self) -> list[str]:
        """Return the Claude config folders of this environment, of other applications and of `roots`."""
        found = [*claude_folders(), *_app_folders()]
        for root in self.roots:
            is_glob = not set("*?[").isdisjoint(root) and not os.path.isdir(root)
            found += _matching_folders(root) if is_glob else [root]
        return found

    def account_of(self, root: str) -> str:
        """Return a root's account name. Cowork's tasks share that of the folder which holds them."""
        is_task = "/local-agent-mode-sessions/" in root and root.endswith("/.claude")
        folder = root.rsplit("/", 2)[0] if is_task else root
        return self.accounts.get(root) or self.accounts.get(folder, folder)

    def require(self, *parts: str) -> None:
        """Raise ConfigError if any of `parts` has a mistake. "prices" includes the discount."""
        for part in (*parts, "discount") if "prices" in parts else parts:
            if part in self.mistakes:
                raise ConfigError(self.mistakes[part])


def load(home: Home) -> Config:
    """Read config.toml, for work that needs the right prices."""
    config = load_for_ingest(home)
    config.require("prices")
    return config


def load_for_ingest(home: Home) -> Config:
    """Read config.toml. A mistake is only noted in `mistakes` if ingest can do without that part."""
    try:
        text = home.config.read_text(encoding="utf-8-sig")
    except (FileNotFoundError, NotADirectoryError):
        return Config(fetched_prices=home.prices)
    except OSError as error:
        raise ConfigError(f"{home.config}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise ConfigError(f"{home.config}: not UTF-8 text; save it as UTF-8") from error
    from ccwatch.config.lenient import parse_leniently

    given, mistakes = parse_leniently(text, home.config)
    return Config(
        roots=[real_path(root, home.path) for root in given.roots],
        machine=given.machine,
        accounts={real_path(root, home.path): name for name, root in given.accounts.items()},
        aliases={
            name: [os.path.expanduser(glob) for glob in as_list(globs)]
            for name, globs in given.aliases.items()
        },
        prices=tuple(entry.given() for entry in given.prices),
        budgets=[
            (os.path.expanduser(project), *limit)
            for project, limits in {"": given.budget, **given.budget.projects}.items()
            for limit in limits.given()
        ],
        exclude=tuple(spelling for glob in given.exclude for spelling in _with_real_path(glob)),
        sync_dir=given.sync_dir and real_path(given.sync_dir, home.path),
        pseudonym_key=given.pseudonym_key,
        user=given.user,
        ticket=given.ticket,
        discount=float(given.discount),
        plan_usd=given.plan_usd,
        alerts=Alerts(*(getattr(given.alerts, key) for key in Alerts._fields))
        if given.alerts
        else None,
        fetched_prices=home.prices,
        mistakes=mistakes,
    )


def _with_real_path(glob: str) -> list[str]:
    """Return the glob, and the same with symlinks resolved, as the client records paths."""
    glob = os.path.expanduser(glob)
    return sorted({glob, real_path(glob)}) if os.path.isabs(glob) else [glob]


def as_list(value: str | Sequence[str]) -> list[str]:
    """Return a string or a sequence of strings as a list."""
    return [value] if isinstance(value, str) else list(value)


def real_path(path: str | os.PathLike[str], base: str | os.PathLike[str] = "") -> str:
    """Return `path` as an absolute path from `base`, with ~ and symlinks resolved.

    Its parts are joined with / on every system.
    """
    return system.with_slashes(os.path.realpath(os.path.join(base, os.path.expanduser(path))))


def _matching_folders(pattern: str) -> list[str]:
    from glob import glob

    return sorted(real_path(os.path.dirname(found)) for found in glob(f"{pattern}/projects"))


def _app_folders() -> list[str]:
    """Return the config folders of Cowork's tasks and of Xcode, unless CLAUDE_CONFIG_DIR is set."""
    if os.environ.get("CLAUDE_CONFIG_DIR") or sys.platform not in _APP_FOLDERS:
        return []
    from glob import escape

    home = escape(os.path.expanduser("~"))
    patterns = _APP_FOLDERS[sys.platform]
    return [folder for pattern in patterns for folder in _matching_folders(f"{home}/{pattern}")]


def claude_folders() -> list[str]:
    """Return the config folders that Claude Code uses in this environment."""
    value = os.environ.get("CLAUDE_CONFIG_DIR", "")
    # To Claude Code it is one path, which can contain a comma.
    is_one_path = "," in value and os.path.isdir(os.path.expanduser(value))
    named = [value] if is_one_path else [part.strip() for part in value.split(",")]
    folders = [part for part in named if part] or ["~/.claude", "~/.config/claude"]
    return [real_path(folder) for folder in folders]
