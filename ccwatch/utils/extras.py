"""Checks for the optional libraries that only some commands need."""

import shlex
import sys
from importlib.util import find_spec

from ccwatch.errors import CcwatchError


def require(extra: str, module: str, feature: str) -> None:
    """Raise an error that says how to install `extra`, unless `module` can be imported."""
    if find_spec(module):
        return
    from importlib.metadata import requires

    condition = f"extra == '{extra}'"
    listed = [line for line in requires("ccwatch") or () if line.endswith(condition)]
    # What is left of a longer marker limits a pin to some Macs, and pip reads it itself.
    missing = [
        line.removesuffix(f"; {condition}").removesuffix(f" and {condition}")
        for line in listed
        if sys.platform == "darwin" or "darwin" not in line
    ]
    # Name the libraries, not ccwatch[extra]: ccwatch on PyPI is an unrelated project.
    install = shlex.join([sys.executable, "-m", "pip", "install", *missing])
    if sys.platform == "win32":  # where single quotes mean nothing to cmd
        install = " ".join([sys.executable, "-m", "pip", "install", *(f'"{m}"' for m in missing)])
    raise CcwatchError(
        f'{feature} needs the `{extra}` extra. Use pipx install --force ".[{extra}]" in the clone, '
        f"or run: {install}"
    )
