"""A page with the script, from real web servers set up as the portal says, in Chromium."""

import json

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.processes import background, eventually, free_port, get, needed

PAGE = """<!doctype html><title>Shop</title>SNIPPET<div id="late"></div><h1>A large heading</h1>
<button onclick="for (const end = Date.now() + 250; Date.now() < end;);">Slow</button>
<script>document.cookie = "basket=1"; performance.mark("basket shown"); performance.mark("load");
 performance.measure("own", {start: 5, end: 47})
setTimeout(() => late.style.height = "400px", 300)</script>"""
SERVERS = {
    "nginx": (
        ["-e", "stderr", "-c"],
        "daemon off; master_process off; pid FOLDER/pid; events {} http {"
        + "".join(f"{kind}_temp_path FOLDER/t;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        + "access_log FOLDER/logs/access.log; server { listen 127.0.0.1:PORT; root FOLDER; LINES } }",
    ),
    "apache2": (
        ["-X", "-f"],
        "ServerName a.example\nListen 127.0.0.1:PORT\nPidFile FOLDER/pid\nErrorLog FOLDER/err\nUser nobody\n"
        + "".join(
            f"LoadModule {name}_module /usr/lib/apache2/modules/mod_{name}.so\n"
            for name in ("mpm_prefork", "authz_core", "alias")
        )
        + "Group nogroup\nLINES\n",
    ),
}


@pytest.fixture
def serve(daybook, tmp_path):
    def start(program, lines):
        port, (arguments, text), config = free_port(), SERVERS[program], tmp_path / f"{program}.conf"
        config.write_text(text.replace("FOLDER", str(tmp_path)).replace("PORT", str(port)).replace("LINES", lines))
        daybook.enter_context(background(needed(program), *arguments, config))
        eventually(lambda: get(f"http://127.0.0.1:{port}/daybook-timing?probe")[0] == 204)
        return f"http://127.0.0.1:{port}"

    return start


def test_its_timings_appear_in_the_portal(daybook, browser, serve, tmp_path):
    (tmp_path / "logs").mkdir()
    daybook.run(
        "adduser", "jo@example.com", "--customer", "A", "--vhost", "a.example", "--password-stdin", input="x" * 8 + "y7"
    )
    portal = daybook.up(tmp_path / "logs", "--vhost", "a.example")
    page = portal.log_in(browser, "jo@example.com", "x" * 8 + "y7")
    page.goto(f"{portal.url}/timings/setup")
    expect(page.locator("#arrival")).to_contain_text("No measure has arrived")
    (tmp_path / "größe.html").write_text(PAGE.replace("SNIPPET", page.locator("#snippet").inner_text()))
    serve("apache2", page.locator("#apache").inner_text())
    site, beacons = serve("nginx", page.locator("#nginx").inner_text()), []
    assert len(get(f"{portal.url}/timings.js")[1].encode()) < 2000

    visitor = browser.new_context().new_page()
    visitor.on("request", lambda request: "ets=" in request.url and beacons.append(request))
    visitor.goto(f"{site}/größe.html")
    visitor.wait_for_timeout(1000)
    visitor.get_by_role("button").click()
    visitor.wait_for_timeout(500)
    assert "cookie" not in beacons[0].all_headers()
    visitor.goto(f"{site}/elsewhere")

    def measures():
        days = ["--from", "2000-01-01", "--to", "2999-01-01", "--sections", "timings_by_page", "--format", "json"]
        rows = json.loads(daybook.run("report", "--vhost", "a.example", *days).stdout)["sections"]["timings_by_page"]
        return (found := {row["key"].removeprefix("/größe.html | "): row["p50"] for row in rows}).get("LCP") and found

    found = eventually(measures)
    assert set(found) == {
        "dns",
        "connect",
        "TTFB",
        "domReady",
        "load",
        "FCP",
        "LCP",
        "INP",
        "CLS",
        "basket_shown",
        "_load",
        "own",
    }
    assert (found["own"], found["INP"] >= 240, found["CLS"] > 0) == (42, True, True)
    expect(page.locator("#arrival")).to_contain_text("Data arrives", timeout=15_000)
    page.goto(portal.url)
    page.get_by_role("link", name="All about speed").click()
    expect(page.locator(".vitals h2")).to_have_text(["LCP", "INP", "CLS", "FCP", "TTFB"])
    expect(page.locator("#split")).to_contain_text("/größe.html")
    assert [
        each["id"] for each in Axe().run(page).response["violations"] if each["impact"] in ("serious", "critical")
    ] == []
