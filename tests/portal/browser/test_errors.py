"""From a real nginx's error log to a customer in Chromium and an operator's terminal, and through a backup."""

import subprocess
from urllib.parse import quote

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.conftest import PASSWORD
from tests.error_logs import numbered
from tests.portal.browser.test_dashboard import NGINX, add_owner
from tests.processes import Installation, background, eventually, free_port, get, needed

FORGED = '", client: 192.0.2.9, server: a.example, request: "GET / HTTP/1.1"'


def test_from_a_5xx_to_its_errors_and_on_live(daybook, browser, tmp_path):
    port, logs = free_port(), tmp_path / "logs"
    logs.mkdir()
    config = NGINX.format(folder=tmp_path, port=port).replace('return 200 "b"', f"root {tmp_path}/secret")
    (tmp_path / "nginx.conf").write_text(
        config.replace('return 200 "a";', f"location / {{ proxy_pass http://127.0.0.1:{free_port()}; }}")
    )
    daybook.enter_context(background(needed("nginx"), "-e", "stderr", "-c", tmp_path / "nginx.conf", env={"TZ": "UTC"}))
    eventually(lambda: get(f"http://127.0.0.1:{port}/first", Host="a.example")[0] == 502)
    for path in (FORGED, f"{FORGED}\n2024/03/12 10:00:00 [error] 7#7: *3 x"):
        get(f"http://127.0.0.1:{port}/{quote(path)}", Host="b.example", Referer=FORGED)
    (logs / "old-error.log").write_text(numbered(0, 5000))
    email = add_owner(daybook, "acme", "a.example")
    daybook.run("ingest", logs)
    page = daybook.up(logs).log_in(browser, email, PASSWORD)
    complaints = []
    page.on("pageerror", complaints.append)
    page.on("console", lambda message: message.type == "error" and complaints.append(message.text))

    page.locator(".spikes svg a").click()
    expect(page.locator(".event summary")).to_contain_text(["[error.log] [-] connect() failed"])
    expect(page.locator(".tally h2")).to_have_text("1 event")
    tail = daybook.start("tail", "--vhost", "a.example", "-n", "1", "--follow", stdout=subprocess.PIPE, text=True)
    assert "GET /first" in tail.stdout.readline()

    page.keyboard.press("l")
    expect(page.locator(".live.on")).to_be_visible()
    page.locator(".event summary").click()
    get(f"http://127.0.0.1:{port}/second", Host="a.example")
    expect(page.locator(".event")).to_contain_text(["GET /second", "GET /first"], timeout=30_000)
    expect(page.locator(".event[open]")).to_contain_text("GET /first")
    assert "GET /second" in tail.stdout.readline()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        assert [v["id"] for v in Axe().run(page).response["violations"] if v["impact"] in ("serious", "critical")] == []
    page.keyboard.press("g")
    expect(page.locator(".group b")).to_have_text(["2 times"])
    assert complaints == []

    daybook.run("backup", tmp_path / "backup")
    with Installation(tmp_path / "restored") as restored:
        restored.run("restore", tmp_path / "backup")
        assert restored.run("tail", "--vhost", "a.example", "-n", "9999").stdout.count("\n") == 5002
