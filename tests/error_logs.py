"""Writing lines of error logs, and reading the events that a person gets."""

from datetime import timedelta

from customers.access import Operator
from ingest import formats
from ingest.formats.errors import descriptions, event_rows
from reports.errorlog import query
from reports.errorlog.search import Search
from tests.logs import START


def nginx(message="boom", at=0, server="a.example", *, level="error", path="/", more=""):
    time = START + timedelta(seconds=at) if isinstance(at, int) else at
    trailer = f', client: 192.0.2.1, server: {server}, request: "GET {path} HTTP/1.1", host: "x.example"{more}'
    return f"{time:%Y/%m/%d %H:%M:%S} [{level}] 7#7: *3 {message}{trailer if server is not None else ''}\n"


def apache(message, at=0, module="core"):
    time = START + timedelta(seconds=at)
    return f"[{time:%a %b %d %H:%M:%S.%f %Y}] [{module}:error] [pid 5:tid 6] [client 192.0.2.1:5000] {message}\n"


def numbered(first, last, server="a.example"):
    return "".join(nginx(f"error {n}", n, server) for n in range(first, last))


def parsed(text, format="", zone=""):
    layout = formats.detect(text.encode(), format, formats.Zones(zone))
    assert layout.format.kind == "error"
    rows = event_rows.parse(layout, b"", [text.encode()], 1, START.date()).events.to_dicts()
    return [row | descriptions.details_of(row["text"]) for row in rows]


def search(*vhosts, reader=None, unplaced=False, **options):
    return Search(query.parse(query.Sites.for_reader(reader or Operator(), list(vhosts), unplaced=unplaced), **options))


def events(*vhosts, **options):
    return [event for block in search(*vhosts, **options).in_order() for event in block]


def messages(*vhosts, **options):
    return [event.as_dict()["message"].partition(", client")[0] for event in events(*vhosts, **options)]
