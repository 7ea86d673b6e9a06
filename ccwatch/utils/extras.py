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

    listed = (requirement.partition(";") for requirement in requires("ccwatch") or ())
    wanted = ["extra", "==", extra]  # A longer marker is a pin for one platform.
    missing = [name.strip() for name, _, marker in listed if shlex.split(marker) == wanted]
    # Name the libraries, not ccwatch[extra]: ccwatch on PyPI is an unrelated project.
    install = shlex.join([sys.executable, "-m", "pip", "install", *missing])
    if sys.platform == "win32":  # where single quotes mean nothing to cmd
        install = " ".join([sys.executable, "-m", "pip", "install", *(f'"{m}"' for m in missing)])
    raise CcwatchError(
        f'{feature} needs the `{extra}` extra. Use pipx install --force ".[{extra}]" in the clone, '
        f"or run: {install}"
    )
