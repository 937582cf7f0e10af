"""The detail store: every hit as it was logged, in immutable Parquet files."""

import hashlib
import io
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import polars as pl
from polars import col

from customers.names import ERASED
from ingest.files import repeat_spans
from ingest.files.store import Store
from ingest.formats.base import FACTS
from ingest.frames.coded import encode

FOLDER = "detail"
VERSION = 1
SCHEMA: dict[str, Any] = {
    "log": pl.UInt32,
    "line": pl.UInt32,  # the hit's offset in its log, counted in lines from 1
    "cut_at": pl.Int64,  # set on an unterminated last line: the log's size, while the line holds
    **FACTS,
}


@dataclass(frozen=True)
class LogState:
    """What the ledger knows of a log that decides which of its rows count, and for whom."""

    id: int
    size: int
    vhost: str = ""
    vhost_outranks: bool = False
    forgotten: bool = False
    server: str | None = None
    first_time: datetime | None = None
    labels: dict[str, str] = field(default_factory=dict)
    repeats: bytes = b""  # the lines that count in another log, as `repeats.spans` packs them


def key_of(batch: str) -> str:
    return f"{FOLDER}/{batch[:2]}/{batch}.parquet"


def key_after(*past: object) -> str:
    """For a file that is written inside the transaction that lists it. After a crash, the retry writes over it."""
    return key_of(hashlib.sha256(repr(past).encode()).hexdigest()[:32])


def write(store: Store, key: str, hits: pl.DataFrame) -> None:
    """In vhost order, so that a reader of one vhost skips most row groups, and without empty columns."""
    buffer = io.BytesIO()
    hits = hits.select(name for name in SCHEMA if hits[name].null_count() < hits.height or name == "vhost")
    vhosts, codes = encode(hits["vhost"])
    ordered = hits[vhosts.rank("ordinal").gather(codes).arg_sort()] if vhosts.len() > 1 else hits
    ordered.write_parquet(buffer, compression_level=1, row_group_size=65_536, metadata={"daybook_detail": str(VERSION)})
    store.write(key, [buffer.getbuffer()])


def variety(hits: pl.DataFrame) -> float:
    """Judged by a stretch of them, which is quicker. It only guides how many hits are held at once."""
    targets = hits["target"].head(10_000)
    return targets.n_unique() / targets.len()


def describe(hits: pl.DataFrame) -> dict[str, Any]:
    """Return what the manifest records of a file with these hits."""
    return {
        "rows": hits.height,
        "variety": variety(hits),
        "log_ids": sorted(hits["log"].unique()),
        "first_time": hits["time"].min(),
        "last_time": hits["time"].max(),
    }


def scan(store: Store, keys: Iterable[str]) -> pl.LazyFrame:
    return store.scan(list(keys), SCHEMA)


def current(hits: pl.DataFrame, logs: Iterable[LogState]) -> pl.DataFrame:
    """Without the unterminated lines that their logs have outgrown."""
    if hits["cut_at"].null_count() == hits.height:
        return hits
    size = col("log").replace_strict({log.id: log.size for log in logs}, default=None, return_dtype=pl.Int64)
    return hits.filter(col("cut_at").is_null() | (col("cut_at") == size))


def counted(hits: pl.DataFrame, logs: list[LogState]) -> pl.DataFrame:
    """The current hits of the logs that still count, less those that another log accounts for."""
    live = [log.id for log in logs if not log.forgotten]
    if not set(hits["log"].rle().struct.field("value").unique()) <= set(live):
        hits = hits.filter(col("log").is_in(live))
    return without_repeats(current(hits, logs), logs)


def without_repeats(hits: pl.DataFrame, logs: list[LogState]) -> pl.DataFrame:
    if not any(log.repeats for log in logs):
        return hits
    return hits.filter(~is_repeat(logs))


def is_repeat(logs: list[LogState]) -> pl.Expr:
    """Tell whether a hit or an event counts in another log, by its `log` and `line`."""
    return repeat_spans.is_within(log.repeats for log in logs)


def logged_name(logs: list[LogState], default: str) -> pl.Expr:
    """The vhost name of a hit: from its file's path, else its line, else its load, else the default."""

    def of_log(outranks: bool) -> list[pl.Expr]:
        names = {log.id: log.vhost for log in logs if log.vhost and log.vhost_outranks == outranks}
        return [col("log").replace_strict(names, default=None, return_dtype=pl.String)] if names else []

    from_path = [pl.when(col("vhost").ne_missing(ERASED)).then(name) for name in of_log(outranks=True)]
    return pl.coalesce(*from_path, col("vhost"), *of_log(outranks=False), pl.lit(default))
