"""Reading the fields that a format cut out into facts, the same way for every format."""

import re

import polars as pl
from polars import col

from customers import names
from ingest.formats import times
from ingest.formats.base import MILLISECONDS_IN, Format, Zones, split
from ingest.frames.coded import per_distinct, rewrite
from ingest.frames.text import printable

MAX_SIZE = 10**15
_ESCAPE = re.compile(rb'\\(?:x([0-9A-Fa-f]{2})|u([0-9A-Fa-f]{4})|(["\\/bfnrtv]))')
_C_ESCAPES = {b"b": b"\b", b"f": b"\f", b"n": b"\n", b"r": b"\r", b"t": b"\t", b"v": b"\v"}
_BLANK = ["", "-"]
_COUNTS = ("status", "bytes")
_METHOD = r"^[A-Za-z][A-Za-z_-]{0,31}$"
_URL_HOST = r"^[A-Za-z]+://(?:[^/?@]*@)?([^/?]+)"
_UNITS = {"ns": 1e-6, "us": 1e-3, "µs": 1e-3, "ms": 1.0, "s": 1e3}
_TLS_NUMBERS = {"769": "TLSv1", "770": "TLSv1.1", "771": "TLSv1.2", "772": "TLSv1.3"}


def read(fields: pl.DataFrame, format: Format, zones: Zones) -> pl.DataFrame:
    """The facts that these fields give, and for each row that is no hit the `reason`."""
    clock = fields["time"]
    if "date" in fields:
        clock = fields.select(pl.concat_str("date", "time", separator=" ", ignore_nulls=True)).to_series()
    zone = _zones(fields, format, zones)
    facts = times.read(clock, zone, format.time_pattern)
    facts = facts.with_columns(*_request(fields, format), *_texts(fields, format), *_client(fields), *_times(fields))
    if _has(fields, "end"):
        taken = (times.read(fields["end"], zone, format.time_pattern)["time"] - facts["time"]).dt.total_microseconds()
        facts = facts.with_columns(response_ms=pl.when(taken >= 0).then(taken / 1000))
    facts = facts.with_columns(_vhost(fields, facts, format))
    status, size = (
        fields.get_column(name, default=pl.repeat(None, fields.height, dtype=pl.String, eager=True)) for name in _COUNTS
    )
    code, count = status.cast(pl.Int16, strict=False), size.cast(pl.Int64, strict=False)
    return facts.with_columns(
        status=pl.when(code > 0).then(code.cast(pl.UInt16, strict=False)),
        bytes=pl.when(size.is_not_null()).then(count.fill_null(0).clip(lower_bound=0)),
        reason=pl.coalesce(
            fields.get_column("reason", default=None),
            pl.when(fields["time"].is_null())
            .then(pl.lit(f"it doesn't have the shape of the format {format.name}"))
            .when(col("time").is_null())
            .then(pl.lit("its time is not a date and time from 1970 to 2999"))
            .when(~(code.is_between(-1, 999).fill_null(False) | status.is_in(_BLANK)))
            .then(pl.lit("its status is not a number of three digits"))
            .when(~(count.is_between(-1, MAX_SIZE).fill_null(False) | size.is_in(_BLANK)))
            .then(pl.lit("its size is not a number of bytes, up to a petabyte")),
        ),
    )


def _zones(fields: pl.DataFrame, format: Format, zones: Zones) -> pl.Expr:
    fixed, usual = (pl.lit(fields[name]) if name in fields else None for name in ("zone", "usual_zone"))
    return pl.coalesce(fixed, pl.lit(format.zone or zones.given or None, pl.String), usual, pl.lit(zones.default))


def _request(fields: pl.DataFrame, format: Format) -> list[pl.Series]:
    """Junk in place of the request is still a request, but has no method or target."""
    parts = fields.select(name for name in ("method", "target", "protocol") if name in fields)
    parts = parts.select(pl.when(~pl.all().is_in(_BLANK)).then(pl.all()).name.keep())
    if "target" in parts:
        if "query" in fields:
            query = pl.lit(fields["query"]).str.strip_prefix("?")
            adds = ~query.is_in(_BLANK) & ~col("target").str.contains("?", literal=True)
            parts = parts.with_columns(target=pl.when(adds).then(col("target") + "?" + query).otherwise("target"))
        parts = parts.with_columns(_unescaped(parts["target"], format))
    if "request" not in fields:
        return parts.get_columns()
    if "method" in parts and "target" not in parts:  # some call the target the request
        bare = fields["request"].str.starts_with("/")
        parts = parts.with_columns(target=pl.when(bare).then(_unescaped(fields["request"], format)))
    line = per_distinct(fields["request"], lambda texts: _request_line(_unescaped(texts, format)))
    return [column.fill_null(parts[column.name]) if column.name in parts else column for column in line]


def _request_line(requests: pl.Series) -> pl.DataFrame:
    rest = col("rest")
    parts = split(requests, " ", "method", "rest").with_columns(
        length=rest.str.len_chars().cast(pl.Int64) - rest.str.find(r" HTTP/[0-9.]+$"),
        ok=col("method").str.contains(_METHOD) & (rest != ""),
    )
    return parts.select(
        method=pl.when("ok").then("method"),
        target=pl.when("ok").then(pl.coalesce(rest.str.head(-col("length")), rest).str.strip_chars(" ")),
        protocol=pl.when("ok").then(rest.str.tail(col("length") - 1)),
    )


def _texts(fields: pl.DataFrame, format: Format) -> list[pl.Series]:
    """A referrer or agent of "-" says that none was sent, and stays. Other fields then have no value."""

    def clean(texts: pl.Series) -> pl.DataFrame:
        frame, text = _unescaped(texts, format).to_frame(), col(texts.name)
        value = {
            "tls": text.replace(_TLS_NUMBERS).str.replace("(?i)^(?:tlsv)?1", "TLSv1"),
            "cache": text.str.to_uppercase(),
            "content_type": text.str.replace(r" *;.*", "").str.to_lowercase(),
        }.get(texts.name, text)
        return frame.select(pl.when(~text.is_in([*_BLANK, '""']) & (value != "none")).then(value).alias(texts.name))

    sent = [_unescaped(fields[name], format) for name in ("referrer", "agent") if _has(fields, name)]
    others = ("user", "backend", "tls", "cache", "content_type")
    return [*sent, *(per_distinct(fields[name], clean).to_series() for name in others if _has(fields, name))]


def _client(fields: pl.DataFrame) -> list[pl.Series]:
    """A list in place of the address is a forwarded-for list."""
    lists = [fields["forwarded_for"]] if _has(fields, "forwarded_for") else []
    lists = [each.set(each.is_in(_BLANK).fill_null(False), None) for each in lists]
    if "address" not in fields:
        return lists
    address = fields["address"]
    is_list = address.str.contains(",", literal=True).fill_null(False)
    if not is_list.any():
        return [address, *lists]
    listed = address.set(~is_list, None).alias("forwarded_for")
    return [address.set(is_list, None), listed.fill_null(lists[0]) if lists else listed]


def _times(fields: pl.DataFrame) -> list[pl.Series]:
    response = [_milliseconds(fields[unit], scale) for unit, scale in MILLISECONDS_IN.items() if _has(fields, unit)]
    found = [pl.select(response_ms=pl.coalesce(response)).to_series()] if response else []
    if _has(fields, "upstream_seconds"):
        found.append(per_distinct(fields["upstream_seconds"], _sum_of_tries).to_series())
    return found


def _milliseconds(texts: pl.Series, scale: float) -> pl.Series:
    """A unit after the number outranks the field's. HAProxy's and Amazon's -1 means that there is no time."""
    value = texts.cast(pl.Float64, strict=False) * scale
    if value.null_count() > texts.null_count():
        parts = texts.str.extract_groups(r"^(?P<number>[0-9.]+)(?P<unit>[nuµm]?s)$").struct.unnest()
        unit = parts["unit"].replace_strict(_UNITS, default=None, return_dtype=pl.Float64)
        value = value.fill_null(parts["number"].cast(pl.Float64, strict=False) * unit)
    return value.set(~value.is_between(0, 1e12).fill_null(True), None).round(6)


def _sum_of_tries(texts: pl.Series) -> pl.DataFrame:
    """nginx lists a time for each retry and internal redirect."""
    tries = texts.str.extract_all(r"[0-9]+(?:\.[0-9]+)?").cast(pl.List(pl.Float64))
    return pl.select(upstream_ms=pl.when(tries.list.len() > 0).then((tries.list.sum() * 1000).round(6)))


def _vhost(fields: pl.DataFrame, facts: pl.DataFrame, format: Format) -> list[pl.Series]:
    logged = [fields["vhost"]] if "vhost" in fields else []
    if format.url_names_vhost:
        logged.append(per_distinct(facts["target"], lambda urls: urls.str.extract(_URL_HOST).to_frame()).to_series())
    if not logged:
        return []
    name = col("vhost").str.to_lowercase().str.replace(names.DOT_AND_PORT, "")
    valid = pl.when(name.str.contains(names.VALID)).then(name).when(~name.is_in(_BLANK)).then(pl.lit(names.UNASSIGNED))
    hosts = pl.select(vhost=pl.coalesce(logged)).to_series()
    return [per_distinct(hosts, lambda distinct: distinct.to_frame().select(vhost=valid)).to_series()]


def _has(fields: pl.DataFrame, name: str) -> bool:
    return name in fields and fields[name].null_count() < fields.height


def _unescaped(texts: pl.Series, format: Format) -> pl.Series:
    return rewrite(texts, r"\\", _unescape) if format.escapes else rewrite(texts, r"\\x[89a-f][0-9a-f]", _stray_bytes)


def _unescape(text: str) -> str:
    """Undo Apache's, nginx's and JSON's backslash escapes."""

    def original(found: re.Match[bytes]) -> bytes:
        if found[3]:
            return _C_ESCAPES.get(found[3], found[3])
        return bytes([int(found[1], 16)]) if found[1] else chr(int(found[2], 16)).encode(errors="replace")

    return printable(_ESCAPE.sub(original, text.encode()).decode(errors="surrogateescape"))


def _stray_bytes(text: str) -> str:
    """Give the bytes that weren't UTF-8 the spelling that they get in formats with escapes."""
    return re.sub(r"\\x([89a-f][0-9a-f])", lambda found: f"%{found[1].upper()}", text)
