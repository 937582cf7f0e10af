"""The one site search, on the dashboard and on the page of errors."""

import html
import re

import pytest

from reports import links

pytestmark = pytest.mark.lists()


def offered(response):
    return [html.unescape(link) for link in re.findall(r'href="([^"]*)"', response.text)]


def test_both_pickers_offer_the_readers_matching_sites_and_keep_their_pages_state(cast, client, monkeypatch):
    client.force_login(cast.owner)
    dashboard = client.get("/parts/sites?vhost=b.example&period=7d&find=+EXAMPLE")
    assert offered(dashboard) == ["?vhost=b.example&period=7d", "?vhost=a.example&period=7d"]
    assert (dashboard.text.count('type="checkbox"'), dashboard.text.count(" checked")) == (2, 1)

    errors = client.get("/errors/parts/sites?level=error&page=3&q=&find=b.")
    assert offered(errors) == ["/errors?level=error&vhost=b.example"]
    assert "checkbox" not in errors.text and "There are more" not in errors.text

    monkeypatch.setattr(links, "SITES_OFFERED", 1)
    errors = client.get("/errors/parts/sites")
    assert offered(errors) == ["/errors?vhost=a.example"]
    assert "There are more" in errors.text
