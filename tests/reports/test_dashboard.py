from datetime import date

import pytest

from customers import people
from customers.models import Vhost
from reports.dashboard import periods
from reports.dashboard.cards import CARDS, TABS
from tests.logs import DAY, line, numbered


@pytest.fixture
def owner(cast, client, monkeypatch):
    monkeypatch.setattr(Vhost, "today", lambda vhost: date(2024, 3, 20))
    client.force_login(cast.owner)
    return client


def values(response):
    return {point.title: point.value for point in response.context["chart"].points if point.value}


def test_it_opens_on_the_busiest_vhost_and_the_last_30_days(owner, logs):
    logs.load(logs.write("b.log", numbered(1, 4, vhost="b.example")))
    response = owner.get("/")
    assert response.context["bar"]["sites"] == ["b.example"]
    assert response.context["bar"]["days"] == "20 Feb – 20 Mar 2024"
    assert values(response) == {"Tue 12 Mar 2024": 1}


def test_old_logs_show_at_once(cast, client):
    client.force_login(cast.owner)
    assert values(client.get("/")) == {"10:00–10:59": 1}


def test_figures_compare_with_the_period_before(owner, logs):
    logs.load(logs.write("b.log", line(at=86400, vhost="a.example") * 3))
    figures = owner.get("/", {"vhost": "a.example", "from": "2024-03-13", "to": "2024-03-13"}).context["figures"]
    assert [(f.value, f.change, f.direction) for f in figures[:3]] == [
        ("1", "0%", "level"),
        ("1", "0%", "level"),
        ("3", "200%", "up"),
    ]


def test_a_months_visitors_are_distinct_not_a_sum(owner, logs):
    logs.load(logs.write("b.log", line(at=86400, vhost="a.example")))
    assert values(owner.get("/", {"vhost": ["a.example", "b.example"], "period": "12m"})) == {"March 2024": 1}


@pytest.mark.parametrize(
    "period",
    [
        *({"period": name} for name in periods.PRESETS),
        {"from": "0001-01-01", "to": "9999-12-31"},
        {"from": "0001-01-01", "to": "0001-01-01"},
        {"from": "9999-12-01", "to": "9999-12-31"},
        {"from": "2010-05-05", "to": "2024-05-05", "plot": "bytes"},
    ],
)
def test_any_period_renders(owner, period):
    for address in ["/", *(f"/parts/card/{name}" for name in CARDS), *(f"/list/{name}" for name in TABS)]:
        assert owner.get(address, period).status_code == 200


@pytest.mark.parametrize(
    ("days", "before"),
    [
        (("2024-03-01", "2024-03-31"), ("2024-02-01", "2024-02-29")),
        (("2024-01-01", "2024-12-31"), ("2023-01-01", "2023-12-31")),
        (("2024-03-01", "2024-03-07"), ("2024-02-23", "2024-02-29")),
    ],
)
def test_arrows_step_whole_months_by_months(days, before):
    assert tuple(map(str, periods.stepped(*map(date.fromisoformat, days), -1))) == before


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"from": "2024-03-13", "to": DAY}, "before it begins"),
        ({"from": "soon", "to": DAY}, "is not a date"),
        ({"period": "ever"}, "no period"),
    ],
)
def test_a_bad_range_gets_a_plain_message_and_the_picker(owner, asked, message):
    response = owner.get("/", asked)
    assert response.status_code == 400
    assert message in response.text
    assert "Last 7 days" in response.text


def test_a_full_list_searches_sorts_and_pages(owner, logs):
    logs.load(logs.write("b.log", numbered(100, 350, vhost="a.example"), line("/Big", vhost="a.example", size=999)))

    def keys(**asked):
        return [row["key"] for row in owner.get("/list/pages", asked).context["section"].rows]

    assert keys(page=3) == [*(f"/{n}" for n in range(300, 350)), "/Big", "/only-on-a.example"]
    assert keys(sort="bytes")[0] == "/Big"
    assert keys(q="bIG") == ["/Big"]


def test_a_site_without_data_waits_and_refreshes_when_some_arrives(logs, client):
    client.force_login(people.add_member("new@example.com", "x", "New", ["new.example"]).user)
    assert "Waiting for the first requests" in client.get("/").text
    assert client.get("/parts/arrived").status_code == 204
    logs.load(logs.write("a.log", line(vhost="new.example")))
    assert client.get("/parts/arrived").headers["HX-Refresh"] == "true"


def test_a_person_without_sites_is_told_so(db, client):
    client.force_login(people.add_member("new@example.com", "x", "New").user)
    assert "You have no sites yet" in client.get("/").text
    assert [client.get(address).status_code for address in ("/list/pages", "/parts/card/time")] == [400, 400]
