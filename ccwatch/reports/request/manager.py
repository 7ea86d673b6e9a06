"""The request reports, as the commands and the MCP server call them."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ccwatch.config import Home
from ccwatch.errors import UsageError
from ccwatch.parse import requests
from ccwatch.parse.requests import Body, Request, Response
from ccwatch.query.filters import Filters
from ccwatch.query.run import open_scope
from ccwatch.render.cells import count_of
from ccwatch.reports.refreshing import Refresh, after_refresh
from ccwatch.reports.request import files, recorded, series
from ccwatch.reports.request.analysis import Analysis, Rows, analyse
from ccwatch.reports.request.comparison import Comparison, compare
from ccwatch.reports.request.prices import Prices
from ccwatch.reports.request.sizes import DEFAULT_RATIO, Ratio, sized
from ccwatch.reports.sessions import default_session
from ccwatch.utils import clock, extras

Source = str | os.PathLike[str]

#: For pricing a server on a machine with no history.
DEFAULT_MODEL = "claude-opus-5-6"

_NUMBERED = re.compile(r"(.*):(-?\d{1,9})", re.DOTALL)
_AN_ID = re.compile(r"[\w-]*")


@dataclass
class Offers:
    """What each server of a config would add to every request."""

    model: str
    servers: Rows
    #: The tools of all that answered, as one request.
    tools: Analysis
    caveats: list[str]


class Requests:
    """A source is a request or capture in JSON, a folder of those, a transcript, a session's id or a
    message's. A transcript or session stands for its last turn, and with `:N` after it for turn N.

    :param model: prices them as this model.
    :param bytes_per_token: for where no usage gives it. Default: as in your history, else 2.25.
    :param online_calls: asks the token-counting API for exact sizes, in at most so many calls.
    """

    def __init__(
        self,
        home: Home,
        refresh: Refresh,
        *,
        model: str | None = None,
        bytes_per_token: float | None = None,
        online_calls: int | None = None,
    ) -> None:
        self._home, self._refresh = home, refresh
        self._model = model
        self._given_ratio = Ratio(bytes_per_token, "as given") if bytes_per_token else None
        self._online_calls = online_calls
        self._prices = Prices(home)

    def analyze(self, *sources: Source) -> Analysis:
        """Analyze the largest request, and search all of them for tool calls and rebuilds.

        With no source, it takes the last turn of the current or latest session.
        """
        found = [request for source in sources or [""] for request in self._read(source)]
        # The same response can be named twice, and an error was neither billed nor cached.
        distinct = list({each.turn.message_id or each.source: each for each in found}.values())
        answered = [each for each in distinct if not each.has_failed] or distinct
        answered.sort(key=lambda request: request.turn.at)
        largest = max(
            answered, key=lambda r: (r.turn.context_tokens, sum(p.bytes for p in r.parts))
        )
        ratio = self._ratio(answered)
        calls = Counter({id: tool for r in answered for id, tool in r.calls.items()}.values())

        analyses = [
            self._counted(each, ratio, calls)
            if each is largest
            else analyse(each, self._prices, ratio, calls)
            for each in answered
        ]
        whole = next(a for a, each in zip(analyses, answered, strict=True) if each is largest)
        whole.window_api_calls, whole.servers = len(answered), series.servers(analyses, calls)
        if len(answered) > 1:
            whole.rebuilds = series.cache_rebuilds(answered, self._prices, ratio)
            whole.requests = list(map(series.summary, answered, analyses))
        caveats = [caveat for analysis in (whole, *analyses) for caveat in analysis.caveats]
        if failed := len(distinct) - len(answered):
            caveats.append(f"Left out: {count_of(failed, 'request')} that the API did not answer.")
        if largest.unloaded_tools:
            caveats.append(
                f"Not counted: {count_of(largest.unloaded_tools, 'deferred tool')} that no search has loaded."
            )
        if len(answered) > 1 and not all(each.turn.context_tokens for each in answered):
            caveats.append("A request without usage cannot show a cache rebuild.")
        whole.caveats = list(dict.fromkeys(caveats))
        return whole

    def compare(self, a: Source, b: Source, monthly_requests: int = 1000) -> Comparison:
        """Compare two requests, and project the change in cost over a month."""
        sides: list[Request] = []
        for source in (a, b):
            if os.path.isdir(source):
                raise UsageError(f"{source} is a folder: name one request in it")
            sides += self._read(source)
        return compare(sides[0], sides[1], self._prices, self._ratio(sides), monthly_requests)

    def mcp_tools(self, config: Source, names: Sequence[str] = (), seconds: float = 30) -> Offers:
        """Run the servers in an MCP config and price their tools. A failed one has an `error`."""
        extras.require("mcp", "mcp", "request mcp-tools")
        from ccwatch.reports.request.servers import offers

        found = offers(Path(config), names, seconds)
        model = self._model or recorded.usual(self._home, None)[0] or DEFAULT_MODEL
        tools = [tool for offer in found for tool in offer.tools]
        request = requests.request(
            str(config), Body([], model, tools=tools), Response(), clock.now()
        )
        request.read_body = lambda: {"tools": tools}
        ratio = self._ratio([request])
        whole = self._counted(request, ratio, Counter(map(requests.tool_name, tools)))
        bill = self._prices.bill(request.turn)
        tokens = {each.name: each for each in whole.components}
        rows = []
        for offer in found:
            own = [tokens[tool["name"]] for tool in offer.tools]
            told = ratio.tokens(len(offer.instructions.encode()))
            loaded = told + sum(each.tokens for each in own)
            figures = {
                "tool_count": len(own),
                "tokens_per_request": loaded,
                "prose_tokens": sum(each.prose_tokens or 0 for each in own),
                "instructions_tokens": told,
                "deferred_tokens": told + ratio.tokens(sum(len(each.name) + 1 for each in own)),
                "usd_per_request_cold": bill and loaded * bill.input_rate,
                "usd_per_request_cached": bill and loaded * bill.read_rate,
            }
            known = dict.fromkeys(figures) if offer.error else figures
            rows.append({"server": offer.server, **known, "error": offer.error})
        failures = [f"{offer.server}: {offer.error}" for offer in found if offer.error]
        return Offers(whole.model, rows, whole, [*whole.caveats, *failures])

    def _counted(self, request: Request, ratio: Ratio, calls: Counter[str]) -> Analysis:
        """Analyze a request, with exact sizes from the API if those were asked for."""
        estimated = analyse(request, self._prices, ratio, calls)
        if self._online_calls is None:
            return estimated
        extras.require("online", "anthropic", "--online")
        from ccwatch.reports.request import online

        counted, total, made = online.measured(request, self._online_calls)
        exact = {(part.kind, part.name) for part in counted.parts if part.tokens is not None}
        if total and not request.turn.context_tokens:
            tokens = sized(counted.parts, total, ratio)
            parts = [replace(p, tokens=n) for p, n in zip(counted.parts, tokens, strict=True)]
            counted = replace(counted, parts=parts)
            counted.caveats.append("The total is counted; the messages share theirs by size.")
        analysis = analyse(counted, self._prices, ratio, calls)
        analysis.measured_calls = made
        guesses = {(each.kind, each.name): each.tokens for each in estimated.components}
        wrong = right = 0
        for each in analysis.components:
            if (each.kind, each.name) in exact:
                each.exact, each.estimated_tokens = True, guesses.get((each.kind, each.name))
                if each.estimated_tokens is not None:
                    wrong += abs(each.estimated_tokens - each.tokens)
                    right += each.tokens
        analysis.estimate_error = wrong / right if right else None
        return analysis

    def _ratio(self, these: Sequence[Request]) -> Ratio:
        unbilled = [each.turn.model for each in these if not each.turn.context_tokens]
        if self._given_ratio or not unbilled:
            return self._given_ratio or DEFAULT_RATIO
        return recorded.usual(self._home, unbilled[0])[1] or DEFAULT_RATIO

    def _read(self, source: Source) -> Iterator[Request]:
        given = path = os.path.expanduser(source)
        number = -1
        if not os.path.exists(path) and (numbered := _NUMBERED.fullmatch(path)):
            path, number = numbered[1], int(numbered[2])
        if path.endswith(".jsonl"):
            with recorded.transcript(self._home, path) as scope:
                found = [recorded.request(scope, recorded.nth_turn(scope, None, number), given)]
        elif os.path.isdir(given):
            found = [files.read(each) for each in files.in_folder(Path(given))]
        elif os.path.exists(given) or not _AN_ID.fullmatch(path):
            found = [files.read(Path(given))]
        else:
            found = [after_refresh(self._refresh, lambda: self._recorded(path, number))]
        return (request.as_model(self._model) for request in found)

    def _recorded(self, reference: str, number: int) -> Request:
        note = None
        with open_scope(self._home, Filters()) as scope:
            if not reference:
                reference, note = default_session(scope.db)
            turn_id = recorded.find_turn(scope, reference, number)
            source = reference if number == -1 else f"{reference}:{number}"
            request = recorded.request(scope, turn_id, source)
        if note:
            request.caveats.insert(0, note)
        return request
