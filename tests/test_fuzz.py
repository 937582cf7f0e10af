"""The project's own parsers, on damaged copies of good input. Each may refuse, and none may crash or lose a line.

A few seeded cases run with the other tests. `make fuzz` goes on with new seeds, and a failure names its seed.
"""

import gzip
import io
import os
import random
import time
from contextlib import suppress
from datetime import date
from pathlib import Path

import polars as pl
import pytest

from ingest import formats
from ingest.batches.parsing import parse
from ingest.batches.pieces import Piece
from ingest.counting.hits import Setting
from ingest.counting.summariser import Wanted, summarise
from ingest.enrich.rules import Counting, CountingRule, EventParameters, Rules, Unit
from ingest.files.content import Content
from ingest.files.detail import SCHEMA
from ingest.formats.base import ERROR, BadFormat
from ingest.formats.errors import descriptions, event_rows
from ingest.models import Log
from ingest.shipper import wire
from portal.setup import customer_import
from reports.business import reading
from reports.engine import filters, query
from reports.wording.exceptions import BadQuery
from tests import error_logs
from tests.logs import line

SECONDS = float(os.environ.get("FUZZ_SECONDS", 0))
SAMPLES = [path.read_bytes() for path in sorted((Path(__file__).parent / "samples").glob("*.log"))]
SAMPLES += [(line("/rx?uid=1&pn=%2Fa&ets=LCP:5,x:1.5") + line("/e?action=a&v1=2&utm_source=x&q=%C3%A9")).encode() * 2]
ERRORS = [
    error_logs.nginx('FastCGI sent in stderr: "PHP message: PHP Warning: x in /var/www/a/i.php on line 3"') * 2,
    error_logs.apache("AH00128: File does not exist: /var/www/a/x, referer: http://a.example/") * 2,
    "[12-Mar-2024 10:00:00 UTC] PHP Fatal error:  Uncaught E in /var/www/a.php:3\nStack trace:\n#0 {main}\n",
    "12-Mar-2024 10:00:00.123 SEVERE [main] org.apache.X.y It failed\n\tat a.b(C.java:1)\n",
    f"Mar 12 10:00:00 web1 nginx: {error_logs.nginx()}",
]
PIECES = [*(bytes([each]) for each in b"\"'\\ \t\r\n\0[]{}()%$*?&=:;,|/-+.#<>@"), b"\xff", b"\xc3", b"\xe2\x80\xa8"]
PIECES += [b"9" * 30, b"-1", b"1e999", b"NaN", b"null", b"%00", b"%ff", b"\\x", b"\\u", b"\\ud800", b"0000", b"::"]
PIECES += ["é٣²İ😀".encode(), b"A" * 5000, b"[" * 300, b'""', b"#Fields: ", b"9999", b"\x1e", b"\x1f"]


def damaged(rng, data):
    data = bytearray(data if isinstance(data, bytes) else data.encode())
    for _ in range(rng.choice([1, 1, 2, 4, 10])):
        at, other = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1)
        new = rng.choice([b"", rng.choice(PIECES), rng.choice(PIECES), data[other : other + 40], rng.randbytes(1)])
        data[at : at + rng.choice([0, 0, 1, 1, 4, 30])] = new
    return bytes(data)


def text(rng, *choices):
    return damaged(rng, rng.choice(choices)).decode(errors="replace")


def as_read(data):
    return b"".join(Content(io.BytesIO(data))).rstrip(b"\n") + b"\n"


def access_logs(rng):
    """Through to their summaries."""
    sample = rng.choice(SAMPLES)
    data = as_read(b"".join(damaged(rng, sample) for _ in range(40)))
    formats.detect(as_read(damaged(rng, sample)))
    layout = formats.detect(sample)
    layout.headers_after(b"", data)
    piece = Piece(Log(pk=1), None, layout, "", None, date(2024, 3, 12), 0, 1, blocks=[data], lines=data.count(b"\n"))
    hits, rejects = parse([(0, piece)])
    lines = enumerate(data.replace(b"\xef\xbb\xbf", b"").split(b"\n"), 1)
    wanted = {
        n for n, each in lines if each.strip(b" \t\r\x1a") and not each.startswith(b"#") and b"_micros" not in each
    }
    assert set(hits["line"]).isdisjoint(rejects["line"]) and wanted <= {*hits["line"], *rejects["line"]}
    counting = Counting(
        (CountingRule("keep parameter", "*"),), events=EventParameters("/e", "action", "", "", "user_id", ("v1",))
    )
    setting = Setting([Unit(1, "a.example", date(2024, 3, 12), 1, Rules(("a.example",), counting))])
    frame = hits.select(*SCHEMA, unit=pl.lit(0, pl.UInt32), slot=pl.lit(0, pl.UInt16))
    made = summarise(frame, setting, Wanted(id_key=b"key"))
    assert made.totals["requests"].sum() == made.lists["status"]["requests"].sum() == hits.height
    for name, rows in made.lists.items():
        assert not rows["key"].str.contains("[\t\n\r\0\x1e]").any(), name


def error_log_lines(rng):
    sample = rng.choice(ERRORS).encode()
    data = as_read(b"".join(damaged(rng, sample) for _ in range(40)))
    layout = formats.detect(sample, ERROR)
    layout.headers_after(b"", data)
    for each in event_rows.parse(layout, b"", [data], 1, date(2024, 3, 12)).events["text"]:
        assert "\x1b" not in each
        descriptions.details_of(each)


def given_formats(rng):
    apache = r"%v:%p %h %l %u %{%d/%b/%Y:%T %z}t \"%r\" %>s %b \"%{Referer}i\" %D"
    nginx = "log_format main '$remote_addr [$time_local] ' '\"$request\" $status ${body_bytes_sent}';"
    for _ in range(10):
        with suppress(BadFormat):
            given = text(rng, apache, nginx, "json:time=ts,address=req.ip|ip,request=req.lines[]").replace("\0", "")
            formats.detect(rng.choice(SAMPLES), given)


def batches(rng):
    whole = wire.encode([wire.Part(log="a" * 32, server="web1", offset=5, data=line().encode(), labels={"dc": "x"})])
    for _ in range(50):
        with suppress(wire.BadBatch):
            wire.decode(rng.choice([damaged(rng, whole), gzip.compress(damaged(rng, gzip.decompress(whole)))]))


def filters_and_days(rng):
    for _ in range(50):
        with suppress(BadQuery):
            typed = text(rng, "status=5xx", "path!=/a\\*b*", "city~Berlin, DE", "host=::1", "label.dc==x", "hour=7")
            for condition in filters.make_conditions(parsed := filters.parse([typed])):
                pl.Series(["x"]).str.contains(condition.pattern)
            [each.in_words() for each in parsed]
        with suppress(BadQuery):
            query.parse_day(text(rng, "2024-03-12"), "day")


def sheets(rng):
    figures = [
        "day;vhost;revenue\n12.03.2024;a.example;1.234,50 €\n",
        "Date,Site,Sales\n13 March 2024,a.example,(1.5)\n",
    ]
    figures += ['{"rows": [{"day": "2024-03-12", "vhost": "a.example", "revenue": 12.5}]}']
    for _ in range(10):
        with suppress(BadQuery):
            reading.read("f", damaged(rng, rng.choice(figures)), reading.ReadingOptions.parse({}))
        with suppress(BadQuery):
            customers = 'customer,vhost,aliases,zone\n"A, B",a.example,*.a.example,UTC\nC,c.example\n'
            customer_import.import_customers("f", damaged(rng, customers), preview=True)


PARSERS = [access_logs, error_log_lines, given_formats, batches, filters_and_days, sheets]


@pytest.mark.parametrize("parser", PARSERS)
def test_damaged_input(db, parser):
    end, seeds = time.monotonic() + SECONDS / len(PARSERS), list(range(6))
    while seeds or time.monotonic() < end:
        seed = seeds.pop() if seeds else random.getrandbits(32)
        try:
            parser(random.Random(seed))
        except BaseException as error:
            error.add_note(f"{parser.__name__}(random.Random({seed}))")
            raise
