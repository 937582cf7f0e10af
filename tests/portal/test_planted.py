"""Markup, formulas and escape codes in every field of a log stay text: in Chromium, in mail and in each export."""

import csv
import io
import json
import re
from urllib.parse import quote

import openpyxl
import pytest
from django.core.management import call_command

from customers import tokens
from customers.models import Customer, EventPath, Rule, Vhost
from ingest.formats.base import FIELDS
from reports.dashboard.cards import CARDS
from reports.engine.sections import SECTIONS
from reports.models import Schedule
from reports.output.renderers import FORMATS
from tests import error_logs
from tests.files import text_in
from tests.logs import DAY, FIREFOX, START
from tests.reports.schedules.test_schedules import edition_for_the_day, tick

MARKUP = "\"'><planted><img/src=x/onerror=alert(1)></svg>#panic()"
PLANTED = [
    MARKUP,
    "=planted(1)",
    "+planted(1)",
    "@planted(1)",
    "-planted(1)",
    "\x1b[2Jplanted\x07\x9b\u202e\r\n=planted(1)",
]
TEXTS = ["address", "forwarded_for", "user", "method", "target", "protocol", "referrer", "agent"]
TEXTS += ["backend", "tls", "cache", "content_type", "vhost", "time", "status", "bytes"]
ESCAPES = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202e]")
ASKED = {"vhost": "a.example", "from": DAY, "to": DAY}


@pytest.fixture
def planted(cast, logs):
    EventPath.objects.create(vhost=Vhost.objects.get(name="a.example"), path="/e")
    Rule.objects.create(kind="keep parameter", pattern="q")
    usual = {"time": START.isoformat(), "vhost": "a.example", "address": "192.0.2.1", "method": "GET", "target": "/"}
    usual |= {"status": 200, "bytes": 1, "agent": FIREFOX, "referrer": "-", "seconds": 1}
    usual |= {name: "-" for name in TEXTS if name not in usual}
    assert set(usual) <= set(FIELDS)
    hits = [usual | {name: text} for name in TEXTS for text in PLANTED]
    for n, (text, value) in enumerate((text, quote(text)) for text in PLANTED):
        query = "&".join(f"{name}={value}" for name in ["q", "action", "platform", "device", "user_id", "v1"])
        query += "".join(f"&utm_{tag}={value}" for tag in ("campaign", "source", "medium", "content", "term"))
        targets = [f"/{text}/{text}.pdf", f"/?{query}", f"/e?{query}", f"/rx?uid=1&pn={value}&ets=LCP:5,{value}:5"]
        links = [f"https://www.google.com/?q={value}", f"https://a.example/{text}", f"javascript:alert(1)//{text}"]
        hits += [
            usual | {"target": target, "referrer": link, "status": status, "address": f"192.0.{n}.{len(target) % 9}"}
            for target in targets
            for link, status in zip(links, (200, 404, 302), strict=True)
        ]
        hits.append(usual | {"agent": f"{text}bot/1.0 (+http://x.example)"})
    errors = [error_logs.nginx(text.replace("\r\n", ""), n, path=f"/{text[:40]}") for n, text in enumerate(PLANTED)]
    files = logs.write("p/json.log", *(json.dumps(hit) + "\n" for hit in hits)), logs.write("p/error.log", *errors)
    logs.load(*files, server=MARKUP)


def test_in_exports_mail_and_on_the_terminal(planted, cast, client, settings, mailoutbox):
    headers, files = {"Authorization": f"Bearer {tokens.issue(cast.owner)}"}, {}
    for name in FORMATS.keys() - {"log", "detail-parquet"}:  # those two are the data as it is, and no program runs them
        asked = {**ASKED, "sections": "all", "by": "agent,referrer", "limit": 200, "format": name}
        files[name] = client.get("/api/v1/report", asked, headers=headers).getvalue()
    client.force_login(cast.owner)
    files["errors"] = client.get("/errors/download", ASKED).getvalue()
    for name, data in files.items():
        assert "planted" in (text := text_in(data)) and not ESCAPES.search(text), name
    assert "<planted>" not in files["html"].decode() and "#panic()" in text_in(files["pdf"])
    for name in ("csv", "detail-csv"):
        cells = [cell for row in csv.reader(io.StringIO(files[name].decode())) for cell in row]
        assert "'=planted(1)" in cells and not [cell for cell in cells if re.match(r"\s*[=+@-].*planted", cell)]
    for name in ("analog", "errors"):
        assert not re.search(r"(?m)(^|\t)[=+@-]planted", files[name].decode()), name
    cells = [cell for sheet in openpyxl.load_workbook(io.BytesIO(files["xlsx"])) for row in sheet for cell in row]
    assert {cell.data_type for cell in cells if "planted" in str(cell.value)} == {"s"}
    call_command("tail", stdout=(out := io.StringIO()))
    assert "planted" in out.getvalue() and not ESCAPES.search(out.getvalue())

    settings.MAIL_IS_SET, acme = True, Customer.objects.get(name="Acme")
    fields = {"name": MARKUP, "formats": ["html"], "sections": "all", "filters": f"path!={MARKUP}\x1b[2J"}
    edition_for_the_day(Schedule.objects.create(customer=acme, recipients=["jo@example.com"], **fields), hours=-1)
    tick()
    body, *attached = mailoutbox[0].message().get_payload()
    assert body.get_content_type() == "text/plain" and not ESCAPES.search(mailoutbox[0].body)
    assert "planted" in (page := attached[0].get_payload(decode=True).decode()) and "<planted>" not in page


def test_in_chromium(planted, cast, client, request):
    client.force_login(cast.staff)
    asked = "&".join(f"{name}={value}" for name, value in ASKED.items())
    addresses = [f"/list/{name}?" for name in SECTIONS]
    addresses += [f"/parts/card/{name}?{name}={tab}" for name, card in CARDS.items() for tab in card.tabs]
    addresses += [
        "/?",
        f"/?filter=path~{quote(MARKUP)}",
        "/timings?",
        "/errors?",
        "/errors?view=groups",
        "/operations?",
    ]
    addresses += ["/errors/parts/overview?", "/parts/values?of=user", "/list/breakdown?by=agent"]
    pages = {each: client.get(f"{each}&{asked}").text for each in addresses}
    pages["file"] = client.post("/reports/new", {**ASKED, "sections": "all", "limit": 200}).getvalue().decode()
    pages |= {name: client.get(f"/admin/ingest/{name}/").text for name in ("rejectedline", "log", "seenfile", "server")}
    pages = {name: text for name, text in pages.items() if "planted" in text.lower()}
    assert len(pages) > 70
    page = request.getfixturevalue("browser").new_page()  # without the portal's policy, which would hide a slip
    page.on("dialog", lambda dialog: pytest.fail("a script ran"))
    for name, text in pages.items():
        page.set_content(text, wait_until="domcontentloaded")
        assert page.locator("planted, [onerror], [href^=javascript]").count() == 0, name
        assert not ESCAPES.search(text), name
