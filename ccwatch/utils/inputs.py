"""Reads files that the user names. Any problem with one is a UsageError."""

import json
import os
from typing import Any, TypeVar

import msgspec

from ccwatch.errors import UsageError

T = TypeVar("T")

#: Twice what the API takes in one request.
MAX_BYTES = 64_000_000


def read_text(path: str | os.PathLike[str], max_bytes: int = MAX_BYTES) -> str:
    """Read a UTF-8 file of at most `max_bytes`."""
    try:
        with open(path, "rb") as file:
            data = file.read(max_bytes + 1)
        if len(data) > max_bytes:
            raise UsageError(f"{path}: larger than the limit of {max_bytes // 10**6} MB")
        return data.decode("utf-8-sig")
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise UsageError(f"{path}: not UTF-8 text; save it as UTF-8") from error


def read_json(path: str | os.PathLike[str]) -> Any:
    """Read and parse a JSON file."""
    try:
        return json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path}: not JSON: {error}") from error


def checked(values: Any, kind: type[T], where: object) -> T:
    """Validate `values` and convert them to `kind`. An error message starts with `where`."""
    try:
        return msgspec.convert(values, kind)
    except msgspec.ValidationError as error:
        message = str(error).replace(" | null", "").replace("`$.", "`")
        raise UsageError(f"{where}: {message}") from error
