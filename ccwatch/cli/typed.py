"""Turns what was typed after the /profile skill into arguments, without a shell."""

import re

from ccwatch.errors import UsageError

# The skill puts this after the text. It is lost if the text itself ends the skill's code block.
_END = "\n(end)\n"
# A quote counts only around a whole word or value, so that an apostrophe is just text.
_WORD = re.compile(r"""([\w-]+=)?(["'])(.*?)\2(?!\S)|\S+""", re.DOTALL)
_OPTION = re.compile(r"(?<!\S)(--(tag|note|session|tz|no-ingest|help)|-h)(?![^\s=])")


def arguments(text: str) -> list[str]:
    """Split `text` into words. A mark's label or a profile's name runs up to the first option."""
    if not text.endswith(_END):
        raise UsageError("Claude Code cut the text short. Type it again without ```")
    text = text.removesuffix(_END)
    command, rest = [*text.split(maxsplit=1), "", ""][:2]
    if command not in ("mark", "start") or _OPTION.match(rest):
        return _words(text)
    first = _WORD.match(rest)
    option = _OPTION.search(rest, first.end() if first else 0)
    end = option.start() if option else len(rest)
    label = rest[:end].strip()
    words = _words(label)
    return [command, *_words(rest[end:]), "--", *(words if len(words) < 2 else [label])]


def _words(text: str) -> list[str]:
    return [(word[1] or "") + word[3] if word[2] else word[0] for word in _WORD.finditer(text)]
