"""The keys of config.toml, and what a mistake in each does."""

import pytest

from ccwatch import config
from ccwatch.errors import ConfigError


def read(tmp_path, text):
    (tmp_path / "config.toml").write_text(text)
    return config.load_for_ingest(config.Home(tmp_path))


def test_alerts_are_off_without_their_table(tmp_path):
    assert read(tmp_path, 'user = "ana"').alerts is None
    assert read(tmp_path, "[alerts]").alerts == config.Alerts(timeout_seconds=10)


def test_a_share_is_a_fraction_or_a_percentage(tmp_path):
    given = read(tmp_path, 'discount = "20%"\n[alerts]\nbudget_rate = 0.8\nlimit_rate = "90%"')
    assert (given.discount, given.alerts.budget_rate, given.alerts.limit_rate) == (0.2, 0.8, 0.9)


@pytest.mark.parametrize(
    ("text", "part", "message"),
    [
        ("discount = 20", "discount", 'such as 0.2 or "20%"'),
        ("discount = 20%", "discount", "line 2"),
        ("discount = nan", "discount", "from 0 to 1"),
        ("plan_usd = '$200'", "plan_usd", "plan_usd"),
        ("ticket = '[A-Z'", "ticket", "regular expression"),
        ("[aliases]\ndiscount = 0.2", "discount", "under [aliases]"),
        ("[budget]\ndaily = 1\nplan_usd = 200", "plan_usd", "under [budget]"),
        ("[alerts]\nsesion_usd = 5", "alerts", "Did you mean session_usd"),
        ("[alerts]\ncommand = 'unclosed", "alerts", "config.toml"),
        ("[alerts]\ncommand = '''\n[ -t 0 ] || cat\n'''\nlimit_rate = 80", "alerts", "limit_rate"),
    ],
)
def test_a_mistake_in_an_optional_part_leaves_the_rest_in_force(tmp_path, text, part, message):
    given = read(tmp_path, f'exclude = ["*/secret"]\n{text}\n[accounts]\nticket = "/srv/t"\n')
    assert list(given.mistakes) == [part]
    assert message in given.mistakes[part]
    assert (given.exclude, given.accounts) == (("*/secret",), {"/srv/t": "ticket"})


def test_a_bad_discount_fails_work_that_needs_prices(tmp_path):
    with pytest.raises(ConfigError, match="discount"):
        read(tmp_path, "discount = 20").require("prices")


def test_an_exclude_under_alerts_is_not_skipped(tmp_path):
    with pytest.raises(ConfigError, match="exclude"):
        read(tmp_path, '[alerts]\nexclude = ["*/secret"]')


def test_user_under_a_table_is_misplaced_unless_it_names_a_path(tmp_path):
    assert read(tmp_path, '[aliases]\nuser = "/code/user"').aliases == {"user": ["/code/user"]}
    with pytest.raises(ConfigError, match="Move it above"):
        read(tmp_path, '[aliases]\nuser = "ana"')
