"""Clicks through a real team's history in Chromium and Firefox, and compares with the commands."""

import json
import os
import shutil
import subprocess
import sys
import tarfile

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.expected_conditions import staleness_of
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait
from support import SHARED

CCWATCH = [sys.executable, "-P", "-m", "ccwatch"]
#: Has eight agent runs, parallel calls and long permission waits.
SESSION = "253fd5ef"

# Returns the text whose contrast with its background is under 4.5:1, by WCAG's formula.
FAINT_TEXT = """
const channels = (colour) => colour.match(/[\\d.]+/g).map(Number);
const luminance = (colour) => channels(colour).slice(0, 3).map((c) => c / 255)
  .map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4))
  .reduce((sum, c, nth) => sum + c * [0.2126, 0.7152, 0.0722][nth], 0.05);
return [...document.querySelectorAll("body *:not(svg *, option, script, style)")].filter((element) => {
  const hasText = [...element.childNodes].some((node) => node.nodeType === 3 && node.data.trim());
  if (!hasText || !element.checkVisibility()) return false;
  let behind = element;
  while (channels(getComputedStyle(behind).backgroundColor)[3] < 1) behind = behind.parentElement;
  const ratio = luminance(getComputedStyle(element).color)
    / luminance(getComputedStyle(behind).backgroundColor);
  return Math.max(ratio, 1 / ratio) < 4.5;
}).map((element) => element.outerHTML.slice(0, 100));"""


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("team")
    with tarfile.open(SHARED / "data" / "team" / "projects.tar.xz") as archive:
        archive.extractall(folder / "claude", filter="data")
    names = {"HOME": "", "CLAUDE_CONFIG_DIR": "claude", "CCWATCH_HOME": "ccwatch"}
    return os.environ | {name: str(folder / part) for name, part in names.items()}


@pytest.fixture(scope="module")
def address(environment):
    command = [*CCWATCH, "browse", "--port", "0"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as server:
        yield server.stdout.readline().split()[2]
        server.kill()


@pytest.fixture
def printed(environment):
    def run(*arguments):
        command = [*CCWATCH, *arguments, "--format", "json"]
        return json.loads(subprocess.check_output(command, env=environment))

    return run


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request, tools, environment):
    """Chromium is light and Firefox is dark."""
    if request.param == "chromium":
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        for argument in ("--headless", "--no-sandbox", "--disable-dev-shm-usage"):
            options.add_argument(argument)
        service = webdriver.ChromeService(shutil.which("chromedriver"), env=environment)
        driver = webdriver.Chrome(options, service)
    else:
        options = webdriver.FirefoxOptions()
        options.binary_location = shutil.which("firefox-esr")
        options.add_argument("-headless")
        options.set_preference("layout.css.prefers-color-scheme.content-override", 0)
        path = str(tools / "geckodriver" / "bin" / "geckodriver")
        driver = webdriver.Firefox(options, webdriver.FirefoxService(path, env=environment))
    driver.implicitly_wait(20)
    yield driver
    driver.quit()


class Visitor:
    def __init__(self, driver, address):
        self.driver, self.address = driver, address

    def open(self, path):
        self.driver.get(self.address.replace("/?", f"{path}{'&' if '?' in path else '?'}"))

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def until(self, condition):
        return WebDriverWait(self.driver, 20).until(lambda _: condition())

    def follow(self, selector):
        """Use a link or button by keyboard, and wait for the next page."""
        page = self.find("html")
        self.driver.execute_script("arguments[0].focus()", self.find(selector))
        ActionChains(self.driver).send_keys(Keys.ENTER).perform()
        WebDriverWait(self.driver, 20).until(staleness_of(page))

    def cost(self):
        return self.driver.find_element("xpath", "//dt[.='Cost']/following-sibling::dd").text

    def shown_id(self):
        return self.driver.current_url.partition("/show/")[2].partition("?")[0]


@pytest.fixture
def visitor(browser, address):
    browser.set_window_size(1280, 900)
    return Visitor(browser, address)


def dollars(report):
    return f"${report['cost_usd']:,.2f}"


def test_from_the_overview_down_to_a_run(visitor, printed):
    visitor.open("/")
    assert visitor.cost() == dollars(printed("report", "--since", "2026-01-18"))
    visitor.follow("svg a[href*='since=2026-02-03&until=2026-02-03']")
    assert visitor.cost() == dollars(printed("why", "2026-02-03"))
    visitor.follow(f"td a[href^='/show/session:{SESSION}']")
    assert visitor.cost() == dollars(printed("show", SESSION))
    for kind in ("prompt", "run"):
        visitor.follow(f".listing a[href^='/show/{kind}:']")
        assert visitor.cost() == dollars(printed("show", visitor.shown_id()))
        assert visitor.find(".canvas .bars path")


def test_the_filter_bar_carries_across_pages(visitor, printed):
    visitor.open("/query/cost-by-project")
    visitor.find("[name=since]").send_keys("2026-02-05")
    Select(visitor.find("[name=model]")).select_by_value("claude-opus-4-6")
    visitor.follow(".filters button")
    filters = ("--since", "2026-02-05", "--model", "claude-opus-4-6")
    assert visitor.find("td.cost").text == dollars(printed("query", "cost-by-project", *filters)[0])
    visitor.follow(".menu nav a")
    assert visitor.cost() == dollars(printed("report", *filters))


def test_a_short_table_sorts_in_place(visitor):
    visitor.open("/")
    table = visitor.find("[aria-label='By model']")
    for _ in range(2):
        table.find_element("css selector", "th.cost button").send_keys(Keys.ENTER)
    costs = [float(cell.text[1:]) for cell in table.find_elements("css selector", "td.cost")]
    assert len(costs) == 4 and costs == sorted(costs)


def test_the_timeline_zooms_pans_and_leads_to_a_step(visitor):
    visitor.open(f"/show/{SESSION}")
    visitor.find(".canvas .bars path")

    def shown():
        return visitor.driver.execute_script(
            "return document.querySelector('.canvas').layout.xaxis.range"
        )

    start, end = shown()
    visitor.find("[aria-label='Zoom in']").send_keys(Keys.ENTER)
    visitor.until(lambda: shown()[0] > start and shown()[1] < end)
    start = shown()[0]
    drag = ActionChains(visitor.driver).click_and_hold(visitor.find(".nsewdrag"))
    drag.move_by_offset(-60, 0).move_by_offset(-60, 0).release().perform()
    visitor.until(lambda: shown()[0] > start)

    visitor.find("[data-step]").send_keys(Keys.ENTER)
    labels = "return document.querySelector('.canvas .scatterlayer').textContent"
    visitor.until(lambda: "Read · 27m 53s" in visitor.driver.execute_script(labels))


@pytest.mark.parametrize(
    "path",
    [
        "/",
        "/why?since=2026-02-03&until=2026-02-03",
        f"/show/{SESSION}",
        "/show/Explore",
        "/query/cost-by-session",
        "/context",
        "/ccwatch",
        "/ccwatch/sessions?_size=5",
        "/ccwatch?sql=select+cost_usd,+'x'+from+turns+limit+1",
    ],
)
def test_text_is_readable_and_costs_are_in_view(visitor, path):
    visitor.open(path)
    assert visitor.driver.execute_script(FAINT_TEXT) == []
    cut_off = """return [...document.querySelectorAll("td.cost")].filter((cell) =>
        cell.getBoundingClientRect().right > cell.closest(".scroll").getBoundingClientRect().right + 1
    ).length"""
    for width in (1280, 390):  # a browser may keep its window somewhat wider
        visitor.driver.set_window_size(width, 900)
        assert visitor.driver.execute_script(cut_off) == 0
