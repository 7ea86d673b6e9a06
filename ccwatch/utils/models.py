"""Gives each model one name, however the API, Bedrock, Vertex or a gateway spells it."""

import re
from functools import lru_cache

_SPELLING = re.compile(
    r"""
    (?:.*/)?                                # a gateway's prefix, or a Bedrock ARN
    (?:(?:(?P<region>[a-z-]+)\.)?anthropic\.)?
    (?P<name>claude-.+?)
    (?:[-@]\d{8}|-latest|@default|@latest)?
    (?:-v\d+(?::\d+)?)?
    (?:@\d{8})?                             # Vertex puts the date after -v2
    (?::(?:beta|thinking|nitro|floor|online|exacto))?   # OpenRouter's variants, at the same prices
    (?:\[\w+\])?                            # the client's [1m]
    """,
    re.VERBOSE,
)
# From Claude 4 on the family comes first in a plain id, and before that the version. Gateways mix them.
_VERSION_FIRST = re.compile(r"claude-((?:[4-9]|\d\d)(?:-\d\d?)?)-([a-z]+)")
_FAMILY_FIRST = re.compile(r"claude-([a-z]+)-(3(?:-\d)?)")


@lru_cache(maxsize=1024)
def canonical(spelling: str) -> tuple[str, str]:
    """Return the model's plain id and its kind of endpoint.

    The kind is empty unless it has a surcharge.
    """
    spelling = spelling.strip()[:200]
    match = _SPELLING.fullmatch(spelling.lower())
    if not match:
        return spelling or "unknown", ""
    # Gateways write claude-sonnet-4.5, and the API's own alias of Sonnet 4 ends in -4-0.
    name = match["name"].replace(".", "-").removesuffix("-0")
    if swapped := _VERSION_FIRST.fullmatch(name) or _FAMILY_FIRST.fullmatch(name):
        name = f"claude-{swapped[2]}-{swapped[1]}".removesuffix("-0")
    region = match["region"] or "global"
    return name, {"global": "", "us-gov": "gov"}.get(region, "regional")
