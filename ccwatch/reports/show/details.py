"""Gives the details of whatever an id or a name stands for."""

from dataclasses import replace
from shlex import quote

from ccwatch.config import Home
from ccwatch.facts import MAIN
from ccwatch.query.filters import Filters
from ccwatch.query.run import open_scope
from ccwatch.reports.show import exchanges, groups, lookup, session, window
from ccwatch.reports.show.exchanges import Exchange
from ccwatch.reports.show.groups import Group
from ccwatch.reports.show.session import Session
from ccwatch.reports.show.window import Window
from ccwatch.reports.transcripts import Transcripts

Details = Exchange | Session | Group | Window


def details(home: Home, given: str, filters: Filters, *, with_text: bool) -> Details:
    """`filters` select among the uses of a name. A session, prompt or run is always shown whole."""
    unfiltered = Filters(tz=filters.tz)
    with open_scope(home, unfiltered, "show") as scope:
        (kind, id), *namesakes = lookup.find(scope.db, given)
        if kind == "run":
            return exchanges.run(scope, Transcripts(scope, with_text=with_text), id)
        if kind == "prompt":
            return exchanges.prompt(scope, Transcripts(scope, with_text=with_text), id)
        if kind == "window":
            return window.window(scope, id)
    words = filters.describe()
    if kind == "session":
        filters = replace(unfiltered, session=id)
    elif kind == "agent":
        filters = replace(filters, agent=id)
    elif kind == "project":
        filters = replace(filters, project=id)
    elif kind == "model":
        filters = replace(filters, model=id)
    with open_scope(home, filters, "show") as scope:
        if kind == "session":
            return session.session(scope, Transcripts(scope, with_text=with_text), id)
        if kind in ("project", "model") or (kind, id) == ("agent", MAIN):
            group = groups.spender(scope, kind, id, words)
        else:
            group = {"agent": groups.agent, "tool": groups.tool, "skill": groups.skill}[kind](
                scope, id, words
            )
    group.caveats += [
        f"A {other.kind} has this name too: ccwatch show {quote(str(other))}" for other in namesakes
    ]
    return group
