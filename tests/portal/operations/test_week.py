"""A week of three servers, through two machines' workers and schedulers that share one Postgres, Redis and store."""

import gzip
import json
import os
import signal
import subprocess
from datetime import UTC, datetime, timedelta

from portal.sample import traffic
from tests import reference, servers
from tests.conftest import PASSWORD
from tests.processes import eventually, get

VHOSTS = {"acme": "a.example", "rival": "b.example"}
SET_UP = """
from datetime import datetime, timedelta
from customers.models import Customer
from ingest.models import Server, Source
from reports.models import Schedule

for fields in {sources!r}:
    Source.objects.create(minutes=0.02, pattern="{{server}}/access.log-*", **fields)
Server.objects.create(name="web3").periods.create(end={retired!r})
for customer in Customer.objects.all():
    recipients = [f"{{customer}}@example.com"]
    Schedule.objects.create(name=customer.name, customer=customer, hour=0, formats=["json"], recipients=recipients)
"""
HOLD_UP = """
from django.db import connection, transaction
with transaction.atomic(), connection.cursor() as cursor:
    cursor.execute("LOCK ingest_dailylist IN SHARE MODE")
    print("locked", flush=True)
    waiters = "SELECT 1 FROM pg_locks WHERE relation = 'ingest_dailylist'::regclass AND NOT granted"
    while not cursor.execute(waiters) and not cursor.fetchone():
        cursor.execute("SELECT pg_sleep(0.05)")
    print("waiting", flush=True)
    cursor.execute("SELECT pg_sleep(1)")
"""


def test_a_week_with_a_late_file_a_retired_server_and_a_killed_worker(daybook, tmp_path):
    today = datetime.now(UTC).date()
    first = today - timedelta(8)
    last, made = first + timedelta(6), tmp_path / "made"
    traffic.write_logs(made, first, 8, 3000, list(VHOSTS.values()), servers=3)
    files = {f"{path.parent.name}/{path.name}": path.read_bytes() for path in sorted(made.glob("*/*"))}
    retired = datetime.combine(first + timedelta(4), datetime.min.time(), UTC) + timedelta(seconds=traffic.ROTATION)
    files = {name: data for name, data in files.items() if name < f"web3/access.log-{retired:%Y%m%d}"}
    late = f"web2/access.log-{first + timedelta(2):%Y%m%d}"
    lines = b"".join(files.values()).decode().splitlines(keepends=True)

    host, bucket = daybook.enter_context(servers.sftp(tmp_path / "host")), daybook.enter_context(servers.s3())
    daybook.env["EMAIL_URL"], mails = daybook.enter_context(servers.smtp())
    daybook.env |= {"DAYBOOK_ALERT_MAILS": "ops@example.com", "DAYBOOK_GRACE_HOURS": "24"}

    def deliver(name):
        if name.startswith("web3"):
            return bucket.put(f"{name}.gz", gzip.compress(files[name]))
        path = tmp_path / {"web1": "share", "web2": "host/logs"}[name[:4]] / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path.write_bytes(files[name])

    for name in files.keys() - {late}:
        deliver(name)
    tokens = {}
    for customer, vhost in VHOSTS.items():
        daybook.run(
            "adduser",
            f"{customer}@example.com",
            "--customer",
            customer,
            "--vhost",
            vhost,
            "--password-stdin",
            input=PASSWORD,
        )
        tokens[vhost] = daybook.run("token", f"{customer}@example.com").stdout.strip()
    sources = [
        {"name": "folder", "location": str(tmp_path / "share")},
        {"name": "sftp", **host},
        {"name": "s3", **bucket.fields},
    ]
    daybook.run("shell", "-v", "0", "-c", SET_UP.format(sources=sources, retired=retired.isoformat()))

    # The first machine dies while it writes summaries, and the second finishes its work.
    holder = daybook.start("shell", "-v", "0", "-c", HOLD_UP, stdout=subprocess.PIPE, text=True)
    assert holder.stdout.readline() == "locked\n"
    doomed = daybook.start("worker")
    daybook.start("scheduler")
    assert holder.stdout.readline() == "waiting\n"
    os.killpg(doomed.pid, signal.SIGKILL)
    portal = daybook.up(sweep_seconds=0.5)  # days are split only at every 30th sweep
    daybook.start("worker")

    def ask(vhost, format="json"):
        address = f"{portal.url}/api/v1/report?vhost={vhost}&from={first}&to={last}&format={format}&sections=daily"
        return get(address, Authorization=f"Bearer {tokens[vhost]}")[1]

    def subjects(address):
        return sorted(mail["Subject"] for mail in mails if mail["To"] == address)

    gap = [{"server": "web2", "day": str(first + timedelta(n))} for n in (2, 3)]
    eventually(lambda: json.loads(ask("a.example"))["gaps"] == gap and "web2" in str(subjects("ops@example.com")))
    since = datetime.combine(first, datetime.min.time(), UTC).isoformat()
    daybook.run(
        "shell",
        "-v",
        "0",
        "-c",
        f"Schedule.objects.update(planned_until={since!r})\n".join(["from reports.models import Schedule\n", ""]),
    )
    days = [str(first + timedelta(n)) for n in range(7)]
    eventually(lambda: len([s for s in subjects("acme@example.com") if s[-10:] in days]) == 5)
    assert "web2" in daybook.run("status", status=2).stdout

    deliver(late)
    for customer, vhost in VHOSTS.items():
        expected = [f"{customer}, {day}" for day in days]
        eventually(lambda customer=customer, expected=expected: subjects(f"{customer}@example.com")[:7] == expected)
        answer = json.loads(ask(vhost))
        assert (answer["totals"], answer["gaps"]) == (reference.count(lines, [vhost], first, last)[0], [])
        stamps = tuple(f"[{first + timedelta(n):%d/%b/%Y}" for n in range(7))
        own = [text for text in lines if text.startswith(f"{vhost}:") and text.split(" ")[4].startswith(stamps)]
        assert sorted(ask(vhost, "log").splitlines(keepends=True)) == sorted(own)
        for mail in (mail for mail in mails if mail["Subject"] in expected):
            attached = json.loads(next(mail.iter_attachments()).get_content())
            day = datetime.fromisoformat(attached["from"]).date()
            assert attached["totals"] == reference.count(lines, [vhost], day, day)[0]
    eventually(lambda: list((daybook.data / "split").glob("*/*")))
    assert daybook.run("status").stdout.startswith("OK")
    assert len({mail["Subject"] for mail in mails}) == len(mails)
