"""Crashes and outages at random moments. `make faults` runs 200 of them, and FAULT_SEED picks others."""

import json
import os
import random
import re
import resource
import signal
import subprocess
import threading
import time
from collections import Counter
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import date, timedelta
from fnmatch import fnmatchcase
from itertools import cycle, islice, product
from pathlib import Path

import psycopg2
import redis

from portal.embedded import ensure_started, running
from portal.embedded.broker import Redis
from portal.embedded.postgres import Postgres
from portal.sample import traffic
from tests import reference, servers
from tests.processes import eventually, free_port, get

# At first the bucket holds only the archive. Halfway, while the worker is dead anyway, all stored files move there.
FAULTS = ["wipe redis", "fill disk", "kill scheduler", "kill worker", "kill postgres", "kill command", "cut bucket"]
WORK = ["collect", "ingest", "rebuild", "prune"]
COUNT, SEED = int(os.environ.get("FAULTS", len(FAULTS))), int(os.environ.get("FAULT_SEED", 1))
VHOSTS, FIRST, DAYS_A_STRETCH, ROUNDS_A_STRETCH = ["a.example", "b.example"], date(2024, 3, 1), 3, 8
LISTING = ["ingest_segment", "ingest_detailfile", "ingest_eventfile", "ingest_rawpiece"]
TIDY = "from ingest.upkeep import housekeeping; housekeeping.tidy()"
STORED = ("archive", "detail", "errors", "split")


class Cluster(ExitStack):
    """Postgres, Redis, a bucket, a web server, a worker and a scheduler, on one small disk."""

    def __init__(self, daybook, folder):
        super().__init__()
        self.daybook, self.folder, self.disk, self.parts, self.command = daybook, folder, folder / "disk", {}, None
        self.disk.mkdir()
        mount = ["mount", "-t", "tmpfs", "-o", "size=700m,mode=700", "tmpfs", self.disk]
        self.can_fill = os.geteuid() == 0 and subprocess.run(mount, capture_output=True).returncode == 0
        if self.can_fill:
            self.callback(subprocess.run, ["umount", "--lazy", self.disk], check=True)
        self.postgres, self.redis = Postgres(self.disk / "servers"), Redis(folder / "broker")
        for server in (self.postgres, self.redis):
            self.enter_context(running(server))
        self.bucket = self.enter_context(servers.s3())
        self.line = self.enter_context(servers.cuttable(self.bucket.fields["endpoint"]))
        self.data, self.port = self.disk / "data", free_port()
        daybook.env |= {
            "DAYBOOK_DATA": str(self.data),
            "DATABASE_URL": f"postgres://daybook@/postgres?host={self.postgres.socket.parent}",
            "REDIS_URL": f"redis+socket://{self.redis.socket}",
            "DAYBOOK_ARCHIVE": self.bucket.url("kept").replace(self.bucket.fields["endpoint"], self.line.url),
            "DAYBOOK_SWEEP_SECONDS": "0.4",
        }
        self.log = self.enter_context((folder / "output").open("a"))
        self.callback(self.stop)
        daybook.run("migrate")
        daybook.run("adduser", "reader@example.com", "--customer", "Acme", "--vhost", VHOSTS[0], "--vhost", VHOSTS[1])
        self.token = daybook.run("token", "reader@example.com").stdout.strip()

    def restart(self):
        with suppress(Exception):  # it may still be going down
            ensure_started(self.postgres)
        eventually(lambda: ensure_started(self.postgres) or self.select("SELECT 1"))
        for name, arguments in {"web": ["--port", self.port], "worker": [], "scheduler": []}.items():
            if name not in self.parts or self.parts[name].poll() is not None:
                self.parts[name] = self.daybook.start(name, *arguments, stdout=self.log, stderr=self.log)

    def stop(self):
        for process in self.parts.values():
            kill(process)

    def move_store_to_bucket(self):
        """Do as an operator would: stop what uses the files, move them, and change the setting."""
        for part in ("web", "worker"):
            kill(self.parts[part])
        for path in [path for name in STORED for path in (self.data / name).rglob("*.*")]:
            self.bucket.put(f"kept/{path.relative_to(self.data)}", path.read_bytes())
            path.unlink()
        self.daybook.env["DAYBOOK_STORE"] = self.daybook.env.pop("DAYBOOK_ARCHIVE")

    def select(self, statement):
        """None while the database is away."""
        options = {"host": self.postgres.socket.parent, "user": "daybook", "dbname": "postgres"}
        with suppress(psycopg2.OperationalError), closing(psycopg2.connect(**options)) as link, link:
            (cursor := link.cursor()).execute(statement)
            return cursor.fetchall()

    def report(self, first, last):
        asked = f"vhost={'&vhost='.join(VHOSTS)}&from={first}&to={last}&sections=daily,status,hour_of_day,vhosts"
        status, body = get(f"http://127.0.0.1:{self.port}/api/v1/report?{asked}", Authorization=f"Bearer {self.token}")
        assert status in (0, 200, 503), body
        return json.loads(body) if status == 200 else None

    @contextmanager
    def fault(self, name):
        with ExitStack() as mend:
            match name.split():
                case ["kill", "postgres"]:
                    kill_family(int(self.postgres.pid_file.read_text().split()[0]))
                case ["kill", part]:
                    kill(self.command or self.parts["worker"] if part == "command" else self.parts[part])
                case ["wipe", _]:
                    redis.Redis(unix_socket_path=str(self.redis.socket)).flushall()
                case ["cut", _]:
                    mend.enter_context(self.line.cut())
                case ["fill", _] if self.can_fill:
                    mend.callback((ballast := self.disk / "ballast").unlink)
                    with suppress(OSError), ballast.open("wb", buffering=0) as file:
                        for size in (1 << 24, 1 << 18, 1 << 12):
                            with suppress(OSError):
                                while True:
                                    os.posix_fallocate(file.fileno(), ballast.stat().st_size, size)
                case ["fill", _]:  # without the right to mount a disk, no file may grow
                    for process in filter(None, [self.command, self.parts["worker"]]):
                        mend.callback(limit_files, process, resource.RLIM_INFINITY)
                        limit_files(process, 2000)
            yield

    def strays(self):
        """Files that the ledger neither lists nor is to remove, and those that it lists and lacks."""

        def stored():
            local = (path.relative_to(self.data) for name in STORED for path in (self.data / name).rglob("*.*"))
            return {*map(str, local), *(key.removeprefix("kept/") for key in self.bucket.keys("kept/"))}

        before = stored()
        keys = " UNION ".join(f"SELECT key, true FROM {table} WHERE key <> ''" for table in LISTING)
        rows = self.select(f"{keys} UNION SELECT pattern, false FROM ingest_unlisted")
        listed, doomed = ({key for key, is_listed in rows if is_listed == wanted} for wanted in (True, False))
        unknown = {key for key in before - listed - doomed if not any(fnmatchcase(key, each) for each in doomed)}
        return unknown | listed - before - stored() if listed - before else unknown


def kill(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def kill_family(pid):
    os.kill(pid, signal.SIGSTOP)
    family = [*map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()), pid]
    for member in family:
        with suppress(ProcessLookupError):
            os.kill(member, signal.SIGKILL)
    eventually(lambda: not Path(f"/proc/{pid}").exists())


def limit_files(process, size):
    with suppress(ProcessLookupError):
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


class Reader(threading.Thread):
    """Asks for the report all along. Each day is as it was before the round's file or after it, in every section."""

    def __init__(self, cluster):
        super().__init__(daemon=True)
        self.cluster, self.wrong, self.answers, self.state, self.stopped = cluster, [], 0, None, False

    def run(self):
        while not self.stopped:
            time.sleep(0.15)
            try:
                if (state := self.state) and (answer := self.cluster.report(*state[0])) and state is self.state:
                    self.answers += 1
                    sums = {sum(row["requests"] for row in rows) for rows in answer["sections"].values()}
                    assert sums == {answer["totals"]["requests"]}, answer
                    for row in answer["sections"]["daily"]:
                        own = [[counts[vhost, row["key"]] for counts in state[1:]] for vhost in VHOSTS]
                        assert row["requests"] in set(map(sum, product(*own))), (row, own)
            except AssertionError as error:
                self.wrong.append(error)


def by_day(lines):
    found = (re.match(r"(\S+):443 .*?\[(\d\d/\w+/\d+)", text).groups() for text in lines)
    return Counter({(v, time.strftime("%F", time.strptime(d, "%d/%b/%Y"))): n for (v, d), n in Counter(found).items()})


def test_nothing_is_lost_doubled_or_left_behind(daybook, tmp_path):
    rng, source = random.Random(SEED), tmp_path / "source"
    source.mkdir()
    cases = [(fault, WORK[(n + turn) % len(WORK)]) for turn in range(len(WORK)) for n, fault in enumerate(FAULTS)]
    with Cluster(daybook, tmp_path) as cluster:
        daybook.run("shell", "-c", f"Source.objects.create(name='logs', location='{source}', minutes=0.01)")
        cluster.restart()
        (reader := Reader(cluster)).start()
        cluster.callback(setattr, reader, "stopped", True)
        everything, amid = [], Counter()
        for number, (fault, work) in enumerate(islice(cycle(cases), COUNT)):
            if number % ROUNDS_A_STRETCH == 0:  # new days, or each round would take longer than the last
                first, lines = FIRST + timedelta(number // ROUNDS_A_STRETCH * (DAYS_A_STRETCH + 2)), []
                days = first, first + timedelta(DAYS_A_STRETCH - 1)
            new = [
                text
                for n in range(DAYS_A_STRETCH)
                for *_, text in traffic.make_day_of_lines(
                    first + timedelta(n), 700, VHOSTS, 1, seed=SEED * 1000 + number
                )
            ] * (work != "rebuild" or not lines)
            reader.state = days, by_day(lines), by_day(lines := lines + new)
            everything += new
            expected = reference.count(lines, VHOSTS)[0]

            def is_done(days=days, expected=expected):
                assert not reader.wrong
                answer = cluster.report(*days)
                return answer and answer["totals"] == expected and not answer["pending_days"]

            (file := tmp_path / f"{number}.log").write_text("".join(new))
            if work != "ingest" and new:  # a late file has pruned days restored from the bucket
                file = file.rename(source / file.name)
            command = {"ingest": ["ingest", file], "rebuild": ["rebuild", "--from", first], "prune": ["prune"]}.get(
                work
            )
            pruning = {"DAYBOOK_KEEP_DETAIL_DAYS": "1"} if work == "prune" else {}
            cluster.command = command and daybook.start(*command, stdout=cluster.log, stderr=cluster.log, env=pruning)
            if cluster.command:  # it has started up once it has reached the database
                started = "SELECT 1 FROM pg_stat_activity WHERE backend_start > now() - interval '0.2 s' OFFSET 1"
                eventually(lambda started=started: cluster.command.poll() is not None or cluster.select(started))
            time.sleep(rng.uniform(0, 0.3 if work == "prune" else 1))
            amid[bool(cluster.command and cluster.command.poll() is None) or not is_done()] += 1
            with cluster.fault(fault):
                time.sleep(rng.uniform(0.3, 1) if fault in ("fill disk", "cut bucket") else 0)
            if fault == "kill worker" and number >= COUNT // 2 and "DAYBOOK_STORE" not in daybook.env:
                if cluster.command:  # it goes by the old setting, and is run again below
                    kill(cluster.command)
                cluster.move_store_to_bucket()
            cluster.restart()
            if cluster.command and cluster.command.wait():
                eventually(lambda c=command, e=pruning: daybook.start(*c, stdout=cluster.log, env=e).wait() == 0)
            try:
                eventually(lambda: cluster.restart() or is_done(), 90)
            except AssertionError as error:
                output = (tmp_path / "output").read_text()[-3000:]
                raise AssertionError(f"{number}, {fault} during {work}: {cluster.report(*days)}\n{output}") from error
            if cluster.strays():  # as the worker does every few minutes
                daybook.run("shell", "-c", TIDY)
                assert not cluster.strays(), (number, fault, work)
            print(f"{number + 1}: {fault} during {work}")
        assert cluster.report(FIRST, days[1])["totals"] == reference.count(everything, VHOSTS)[0]
        assert cluster.bucket.keys("kept/detail/") and not list(cluster.data.glob("detail/*/*"))
        reader.stopped = True
        cluster.stop()
        cluster.select("UPDATE ingest_unlisted SET since = '2000-01-01' RETURNING 1")
        daybook.run("shell", "-c", TIDY)
        assert (cluster.strays(), cluster.select("SELECT pattern FROM ingest_unlisted"), reader.wrong) == (
            set(),
            [],
            [],
        )
        assert reader.answers > COUNT and amid[True] >= COUNT / 3
        disk = "a full disk" if cluster.can_fill else "a limit on file sizes"
        print(f"{COUNT} faults, {amid[True]} amid unfinished work, with {disk}. Reports read: {reader.answers}.")
