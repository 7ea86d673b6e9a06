"""Dividing a whole among its parts."""

from collections.abc import Sequence


def apportion(tokens: int, weights: Sequence[int]) -> list[int]:
    """Split `tokens` in proportion to the weights, into integers that add up exactly."""
    whole = sum(weights)
    if not whole:
        return apportion(tokens, [1] * len(weights)) if weights else []
    shares = []
    weight_so_far = given = 0
    for weight in weights:
        weight_so_far += weight
        due = (tokens * weight_so_far + whole // 2) // whole
        shares.append(due - given)
        given = due
    return shares


def server_of(tool: str) -> str:
    """Return the MCP server of a tool, or an empty string for a built-in tool."""
    return tool.split("__")[1] if tool.startswith("mcp__") else ""


def prefix_usd(tokens: int, read_tokens: int, read_rate: float, fresh_rate: float) -> float:
    """Return the cost of a prompt's first `tokens`. Cache reads come first in a prompt."""
    if tokens <= read_tokens:
        return tokens * read_rate
    return read_tokens * read_rate + (tokens - read_tokens) * fresh_rate
