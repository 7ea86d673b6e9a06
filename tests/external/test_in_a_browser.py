"""The HTML reports, the app and Datasette's pages in headless Chromium, with the network off."""

import shutil

import pytest
from builder import Transcript
from playwright.sync_api import expect, sync_playwright

NASTY = "<script>alert(1)<!--"


@pytest.fixture
def open_page(claude):
    session = Transcript(claude, f"/srv/c++ R&D #1/{NASTY}")
    session.prompt(0)
    session.run_agent(1, 5, NASTY)
    session.append({"type": "ai-title", "aiTitle": "Fix the cart"})
    faults = []

    def only_local(route):
        if route.request.url.startswith(("file:", "http://127.0.0.1:")):
            return route.continue_()
        faults.append(route.request.url)
        return route.abort()

    def open_at(address, **options):
        page = browser.new_page(**options)
        page.route("**/*", only_local)
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on(
            "console", lambda line: "Content Security" in line.text and faults.append(line.text)
        )
        page.goto(address)
        return page

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield open_at
        browser.close()
    assert faults == []


def test_the_report_in_light_and_dark_and_on_a_phone(open_page, cli, scratch):
    path = scratch / "week.html"
    path.write_bytes(cli("report", "--week", "2026-06-10", "--format", "html").stdout_bytes)
    backgrounds = set()
    for scheme, width in (("light", 1200), ("dark", 360)):
        page = open_page(
            path.as_uri(), color_scheme=scheme, viewport={"width": width, "height": 800}
        )
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.locator("svg rect").first.bounding_box()["height"] > 100
        assert NASTY in page.inner_text("main")
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


def test_from_a_project_to_its_turns_tool_calls_and_agents(open_page, browse):
    page = open_page(browse())
    page.click("text=Tables and SQL")
    page.click("a[href='/ccwatch/projects']")
    page.click("td.type-pk a")
    page.click("li:has-text('in sessions') a")
    page.click("td.type-pk a")
    session = page.url
    for link, rows in [
        ("li:has-text('in turns') a", 2),
        ("li:has-text('in agent_invocations') a", 1),
        ("text=This session's tool calls", 1),
    ]:
        page.goto(session)
        page.click(link)
        expect(page.locator("table.rows-and-columns tbody tr")).to_have_count(rows)


def test_a_browser_stays_logged_in_after_the_redirect_from_a_file(open_page, browse, scratch):
    address = browse()
    (scratch / "open.html").write_text(f'<meta http-equiv="refresh" content="0; url={address}">')
    page = open_page((scratch / "open.html").as_uri())
    page.click("nav >> text=Sessions")
    page.reload()
    expect(page.locator("main")).to_contain_text("Fix the cart")
    assert "token" in open_page(page.url).inner_text("body")  # another browser is refused


def test_a_single_file_has_the_timeline_and_names_in_it_stay_text(open_page, cli, history, scratch):
    ((session_id,),) = history.sql("SELECT session_id FROM sessions").rows
    path = scratch / "session.html"
    path.write_bytes(cli("show", session_id, "--format", "html").stdout_bytes)
    timeline = open_page(path.as_uri()).locator("[data-chart=timeline]")
    expect(timeline.locator(".ytick").last).to_contain_text(NASTY[:20])
    timeline.locator("summary").click()
    expect(timeline.locator("details")).to_contain_text(NASTY)


def test_the_flame_graph_zooms_in_and_out(open_page, cli, scratch):
    path = scratch / "context.html"
    path.write_bytes(cli("context", "--format", "html").stdout_bytes)
    flame = open_page(path.as_uri()).locator(".flame").first
    whole, part, other = (
        flame.locator(f"a[title^='{name} ']").first for name in ("all", "output", "system")
    )
    assert part.bounding_box()["width"] < 0.7 * whole.bounding_box()["width"]
    part.click()
    assert part.bounding_box()["width"] == whole.bounding_box()["width"]
    expect(other).to_be_hidden()
    whole.click()
    expect(other).to_be_visible()
