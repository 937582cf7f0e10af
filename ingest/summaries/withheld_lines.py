"""Reading the raw lines of a name's tenure. Its hits are in “unassigned”, among other names', so no report has them."""

from collections.abc import Iterator

import polars as pl
from polars import col

from customers import names
from customers.models import Tenure
from ingest.batches import reparse
from ingest.files import archive, detail
from ingest.formats.times import FIRST
from ingest.ledger import manifest
from ingest.models import DetailFile, Portion, Route, Segment, data_store


def read_lines(tenure: Tenure) -> Iterator[bytes]:
    """Yield the lines that the archive still has, each once, a block at a time."""
    route_ids = list(Route.objects.filter(name=tenure.name).values_list("pk", flat=True))
    portions = Portion.objects.between(tenure.start, tenure.end).filter(route_ids__overlap=route_ids)
    for file in reparse.restore(DetailFile.objects.filter(pk__in=portions.values("file")).order_by("pk")):
        logs = manifest.log_states(file.log_ids)
        hits = detail.scan(data_store(), [file.key]).select("log", "line", "cut_at", "time", "vhost")
        in_time = col("time").is_between(tenure.start or FIRST, tenure.end, closed="left")
        own = hits.filter(in_time, detail.logged_name(logs, names.DEFAULT) == tenure.name).collect()
        for (log_id,), of_log in detail.counted(own, logs).partition_by("log", as_dict=True).items():
            yield from _read_numbered_lines(log_id, of_log["line"].unique().sort())


def _read_numbered_lines(log_id: int, numbers: pl.Series) -> Iterator[bytes]:
    """Yield a log's lines of these sorted numbers, a block for each segment that the archive still has."""
    segments = Segment.objects.filter(log=log_id, first_line__lte=numbers[-1]).exclude(key="")
    for segment in segments.order_by("start"):
        last_line = segment.first_line + segment.lines - 1
        inside = numbers.filter(numbers.is_between(segment.first_line, last_line))
        if inside.len():
            lines = archive.read(data_store(), segment.key).split(b"\n")
            yield b"".join(lines[number - segment.first_line] + b"\n" for number in inside)
