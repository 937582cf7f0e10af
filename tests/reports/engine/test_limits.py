"""One reader's heavy reports leave room for the others'."""

from contextlib import closing

import psycopg2
import pytest
from django.db import connection

from customers import tokens
from customers.access import guard
from ingest import locks
from reports import tasks
from reports.archive import making
from reports.engine import limits, query
from reports.models import StoredReport
from tests.logs import DAY

HEAVY = {"filter": "status=200"}


@pytest.fixture
def ask(cast, client):
    def ask(user, **more):
        asked = {"vhost": "a.example", "from": DAY, "to": DAY, **more}
        return client.get("/api/v1/report", asked, headers={"Authorization": f"Bearer {tokens.issue(user)}"})

    return ask


def turns_held():
    with connection.cursor() as cursor:
        cursor.execute("SELECT classid::bigint << 32 | objid::bigint FROM pg_locks WHERE locktype = 'advisory'")
        return {key for (key,) in cursor.fetchall()} - {locks.key("ledger")}


@pytest.mark.parametrize(("turn", "count"), [("run", limits.RUNNING), ("admit", limits.ADMITTED)])
def test_one_report_too_many_is_told_to_come_back_and_nobody_else_is(ask, cast, monkeypatch, turn, count):
    monkeypatch.setattr(limits, "LONGEST_WAIT", 0.1)
    with closing(psycopg2.connect(**connection.get_connection_params())) as other_server:
        for n in range(count):
            other_server.cursor().execute("SELECT pg_advisory_lock(%s)", [locks.key(f"{turn} {cast.owner.pk} {n}")])
        answer = ask(cast.owner, **HEAVY)
        assert (answer.status_code, answer["Retry-After"]) == (429, "2")
        assert "Several of your reports" in answer.json()["detail"]
        assert (ask(cast.owner).status_code, ask(cast.teammate, **HEAVY).status_code) == (200, 200)
        other_server.cursor().execute("SELECT pg_advisory_unlock_all()")
    assert ask(cast.owner, **HEAVY).status_code == 200
    assert turns_held() == set()


def test_a_download_has_its_turn_until_it_ends(ask, cast):
    answer = ask(cast.owner, format="log")
    assert len(turns_held()) == 1
    assert b"/only-on-a.example" in answer.getvalue()
    assert turns_held() == set()


@pytest.mark.parametrize("more", [{}, HEAVY, {"format": "detail-csv"}])
def test_a_report_that_takes_too_long_is_stopped(ask, cast, settings, more):
    settings.REPORT_SECONDS = 0
    assert "took over 0 seconds" in ask(cast.owner, **more).json()["detail"]
    assert turns_held() == set()


def test_a_report_that_needs_too_much_memory_is_stopped_but_not_on_the_command_line(ask, cast, settings, logs):
    settings.REPORT_BYTES = 2000
    assert "of memory" in ask(cast.owner, sections="all").json()["detail"]
    making.order(cast.owner, query.parse(guard(cast.owner, ["a.example"]), DAY, DAY), {"sections": ["all"]}, "json")
    tasks.make_reports()
    assert "of memory" in StoredReport.objects.get(state="failed").message
    assert logs.requests("a.example", sections=["all"]) == 1


def test_the_worker_serves_authors_in_turn(cast):
    for user in (cast.owner, cast.owner, cast.owner, cast.teammate):
        making.order(user, query.parse(guard(user, ["a.example"]), DAY, DAY), {"sections": ["daily"]}, "json")
    tasks.make_reports()
    made = [each.author for each in StoredReport.objects.order_by("made")]
    assert made == [cast.owner, cast.teammate, cast.owner, cast.owner]
