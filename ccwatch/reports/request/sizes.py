"""How many tokens each part of a request has."""

from collections.abc import Sequence
from typing import NamedTuple

from ccwatch.metrics.attribution.growth import IMAGE_TOKENS
from ccwatch.metrics.attribution.shares import apportion
from ccwatch.parse.requests import UNATTRIBUTED, Part


class Ratio(NamedTuple):
    """Bytes per token, to estimate text that has no recorded usage."""

    bytes_per_token: float
    #: Where it is from, to end a sentence.
    origin: str

    def tokens(self, size_bytes: int) -> int:
        """Estimate the tokens of a text."""
        return round(size_bytes / self.bytes_per_token)

    def caveat(self) -> str:
        """Return the sentence that tells the user which ratio was used."""
        return f"Tokens are estimated at {self.bytes_per_token:.3g} bytes each, {self.origin}."


#: claude-context-cost's figure, so that its budgets keep their meaning.
DEFAULT_RATIO = Ratio(2.25, "the default")


def _estimate(part: Part, ratio: Ratio) -> int:
    pictures = part.pictures + (part.is_unsized and part.kind != UNATTRIBUTED)
    return ratio.tokens(part.bytes) + pictures * IMAGE_TOKENS


def sized(parts: Sequence[Part], total: int, ratio: Ratio) -> list[int]:
    """Return each part's tokens. They add up to `total`, unless that is 0."""
    known = [part.tokens or 0 for part in parts]
    guesses = [0 if part.tokens is not None else _estimate(part, ratio) for part in parts]
    if not total:
        return [sum(pair) for pair in zip(known, guesses, strict=True)]
    left = total - sum(known)
    is_open = [part.tokens is None for part in parts]
    if left < 0 or (left and not any(is_open)):
        return apportion(total, [sum(pair) for pair in zip(known, guesses, strict=True)])

    # Parts of unknown size get the tokens that the estimates of the others leave over.
    unsized = [int(part.is_unsized and part.tokens is None) for part in parts]
    spare = max(left - sum(guesses), 0) if any(unsized) else 0
    weights = [
        part.bytes + round(part.pictures * IMAGE_TOKENS * ratio.bytes_per_token) if open_ else 0
        for part, open_ in zip(parts, is_open, strict=True)
    ]
    shares = apportion(left - spare, guesses if any(unsized) else weights)
    return [sum(each) for each in zip(known, shares, apportion(spare, unsized), strict=True)]
