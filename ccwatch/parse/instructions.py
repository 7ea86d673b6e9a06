"""Reads an instruction file as Claude Code does. The rules are those seen in 2.1.358."""

import re
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
# A YAML library would reject `paths: **/*.css`, which the client accepts.
_PATHS = re.compile(r"^paths[ \t]*:(.*(?:\n(?:[-\s#\]].*)?$)*)", re.MULTILINE)
_GLOB = re.compile(r"(?<!\S)#.*|(?<!\S)-(?!\S)|([^\s\"',\[\]]+)")
_COMMENT = re.compile(r"<!--.*?-->", re.DOTALL)
_IMPORT = re.compile(r"(?<!\S)@((?:\\ |[^\s\\#])+)")


class Instructions(NamedTuple):
    """The parsed content of an instruction file."""

    #: What reaches the model.
    text: str
    #: Whether it is loaded only once a file that matches its `paths` is read.
    is_scoped: bool
    imports: list[str]


@cache
def _markdown(*without: str) -> "MarkdownIt":
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark").disable(without)


def read(text: str) -> Instructions:
    """Remove the front matter and comments from an instruction file, and find its imports."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    globs = set()
    if front := _FRONT_MATTER.match(text):
        text = text[front.end() :]
        if paths := _PATHS.search(front[1]):
            globs = set(_GLOB.findall(paths[1])) - {"", "**", "null"}
    text, prose = _without_comments(text) if "@" in text or "<!--" in text else (text, [])
    imports = [path.replace("\\ ", " ") for words in prose for path in _IMPORT.findall(words)]
    return Instructions(text.strip(), bool(globs), list(dict.fromkeys(imports)))


def _without_comments(text: str) -> tuple[str, list[str]]:
    """Remove comments that form a block of their own. Also return the text outside code."""
    lines = [f"{line}\n" for line in text.split("\n")]
    prose = []
    for block in _markdown("inline").parse(text):
        if block.type == "inline" and "@" in block.content:  # most of the time goes into these
            (line,) = _markdown().parseInline(block.content)
            prose += [token.content for token in line.children or () if token.type == "text"]
        is_comment = block.content.lstrip().startswith("<!--") and "-->" in block.content
        if block.type == "html_block" and is_comment and block.map and not block.level:
            start, end = block.map
            prose.append(rest := _COMMENT.sub("", block.content))
            while not rest.strip() and lines[end : end + 1] == ["\n"]:
                end += 1
            lines[start:end] = [rest if rest.strip() else "", *[""] * (end - start - 1)]
    return "".join(lines), prose
