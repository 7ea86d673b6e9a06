"""`ccwatch prices`."""

import click

from ccwatch import config
from ccwatch.cli import options, output
from ccwatch.cli.defaulting import DefaultingGroup
from ccwatch.render.cells import count_of

_PUBLIC_TABLE = (
    "https://raw.githubusercontent.com/BerriAI/litellm/main/model_prices_and_context_window.json"
)
_IN_USE = """
SELECT used AS model, turns, input_usd AS input, output_usd AS output,
    cache_write_5m_usd AS cache_write_5m, cache_write_1h_usd AS cache_write_1h,
    cache_read_usd AS cache_read, source
FROM (SELECT model AS used, sum(turns) AS turns FROM spend_totals GROUP BY model)
LEFT JOIN price_periods
    ON price_periods.model = used AND min_tokens = 0 AND since <= date() AND date() < before
ORDER BY turns DESC, used"""
_UNPRICED = "SELECT DISTINCT model FROM spend_totals WHERE cost_usd IS NULL OR unpriced_turns"


@click.group("prices", cls=DefaultingGroup, default="list")
def command() -> None:
    """Show the prices of your models, or fetch those that are missing."""


@command.command("list")
@options.shared()
def list_prices(given: options.Listing) -> None:
    """Show today's rates for the models you have used, in dollars per million tokens.

    For every model, with past prices and long-prompt rates: ccwatch query prices
    """
    result = given.history.sql(_IN_USE)
    if discount := config.load(given.history.home).discount:
        result.caveats.append(f"These rates include your discount of {discount * 100:g}%.")
    if any(row["source"] is None for row in result):
        result.caveats.append("To fetch the missing prices: ccwatch prices update")
    output.show(result, given.format, given.filters.tz)


@command.command()
@click.argument("source", default=_PUBLIC_TABLE, metavar="[URL|FILE]")
def update(source: str) -> None:
    """Fetch LiteLLM's public price table, and price history with it.

    It is used only for models that have no built-in price and none in config.toml. The request
    says nothing about your usage. Give a URL or a file to use a copy of the table.
    """
    from datetime import UTC, datetime

    from ccwatch.config import price_table

    history = options.history()
    before = {model for (model,) in history.sql(_UNPRICED).rows}
    count = price_table.update(history.home.prices, source, f"{datetime.now(UTC):%Y-%m-%d}")
    after = {model for (model,) in history.sql(_UNPRICED).rows}
    click.echo(f"Saved prices for {count_of(count, 'model id')}.")
    notes = [f"Now priced: {', '.join(sorted(before - after))}."] if before - after else []
    if after:
        notes.append(
            f"Still without a price: {', '.join(sorted(after))}. "
            f"Add [[prices]] entries to {history.home.config}."
        )
    output.notes(notes)
