"""Locates the data folders: at the top of a checkout, or inside the package in a wheel.

A running daemon watches this file to notice an upgrade, so it must keep its path.
"""

import sys
from pathlib import Path

PACKAGE = Path(__file__).parent
_DATA = PACKAGE / "_data" if (PACKAGE / "_data").is_dir() else PACKAGE.parent

MIGRATIONS = _DATA / "migrations"
SQL = _DATA / "sql"
HOOKS = _DATA / "hooks"
BUILT_IN_PRICES = PACKAGE / "prices.toml"

#: The command that runs this installation of ccwatch. -P keeps the working directory off the import path.
COMMAND = (sys.executable, "-P", "-m", "ccwatch")

#: Raise this when the parser reads more, or better, from the same records: files still on disk
#: are then read again. It lives here so that finding nothing new need not import the parser.
PARSER_VERSION = 2
#: Raise it when the rules for derived tables change: they are then rebuilt from the facts.
DERIVATION_VERSION = 2
