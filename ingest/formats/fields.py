"""Reading the fields that formats share. Each function takes a column of distinct values."""

import re

import polars as pl
from polars import col

from customers import names
from ingest.distinct import rewrite
from ingest.text import printable

FIRST_YEAR, LAST_YEAR = 1970, 2999
_ESCAPE = re.compile(rb'\\(?:x([0-9A-Fa-f]{2})|(["\\bnrtv]))')
_C_ESCAPES = {b"b": b"\b", b"n": b"\n", b"r": b"\r", b"t": b"\t", b"v": b"\v"}


def unescaped(values: pl.Series) -> pl.Series:
    """Undo Apache's and nginx's backslash escapes."""
    return rewrite(values, r"\\", _unescape)


def _unescape(text: str) -> str:
    def original(found: re.Match[bytes]) -> bytes:
        return bytes([int(found[1], 16)]) if found[1] else _C_ESCAPES.get(found[2], found[2])

    return printable(_ESCAPE.sub(original, text.encode()).decode(errors="surrogateescape"))


def vhost_name(logged: pl.Expr) -> pl.Expr:
    name = logged.str.to_lowercase().str.replace(names.DOT_AND_PORT, "")
    return (
        pl.when(name.str.contains(names.VALID)).then(name).when(~name.is_in(["", "-"])).then(pl.lit(names.UNASSIGNED))
    )


def clf_time(stamps: pl.Series) -> pl.DataFrame:
    """From 12/Mar/2024:10:00:00 +0100."""
    stamp = col(stamps.name)
    time = stamp.str.to_datetime("%d/%b/%Y:%H:%M:%S %z", time_unit="us", strict=False, cache=False)
    offset = stamp.str.tail(5).cast(pl.Int16, strict=False)  # +0130 reads as 130
    return stamps.to_frame().select(
        time=pl.when(stamp.str.slice(7, 4).is_between(pl.lit(f"{FIRST_YEAR}"), pl.lit(f"{LAST_YEAR}"))).then(time),
        utc_offset=offset.sign() * (offset.abs() // 100 * 60 + offset.abs() % 100),
    )


def request_line(requests: pl.Series) -> pl.DataFrame:
    """From GET /path HTTP/1.1. Junk in its place is still a request, but has no method or target."""
    parts = unescaped(requests).str.splitn(" ", 2).struct.rename_fields(["method", "rest"]).struct.unnest()
    rest = col("rest")
    protocol_length = rest.str.len_chars().cast(pl.Int64) - rest.str.find(r" HTTP/[0-9.]+$")
    is_request = col("method").str.contains(r"^[A-Za-z][A-Za-z_-]{0,31}$") & (rest != "")
    return parts.with_columns(length=protocol_length, ok=is_request).select(
        method=pl.when("ok").then("method"),
        target=pl.when("ok").then(pl.coalesce(rest.str.head(-col("length")), rest).str.strip_chars(" ")),
        protocol=pl.when("ok").then(rest.str.tail(col("length") - 1)),
    )
