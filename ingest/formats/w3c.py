"""Logs that name their columns in a header: W3C (IIS, CloudFront and others) and Google Cloud Storage."""

import re
from dataclasses import replace
from urllib.parse import unquote

import polars as pl
from polars import col

from ingest.formats.balancers import host_or_bucket
from ingest.formats.base import NO_REQUEST, Format, overlay, rejected, split
from ingest.frames.coded import per_distinct, rewrite

# Each field's columns, the preferred one first. Names are compared in lower case.
COLUMNS = {
    "date": "date date-local",
    "time": "time time-local time_micros",
    "vhost": "x-host-header cs-host cs(host) cs_host",
    "address": "c-ip c_ip c-dns",
    "forwarded_for": "x-forwarded-for cs(x-forwarded-for) s-xff originalip",
    "user": "cs-username c-auth-id",
    "method": "cs-method cs_method",
    "target": "cs-uri-stem cs-uri cs_uri",
    "query": "cs-uri-query",
    "protocol": "cs-protocol-version cs-version",
    "status": "sc-status sc_status",
    "bytes": "sc-bytes sc_bytes bytes",
    "referrer": "cs(referer) cs(referrer) cs_referer",
    "agent": "cs(user-agent) cs_user_agent",
    "seconds": "time-taken",
    "milliseconds": "timetakenms",
    "microseconds": "time_taken_micros",
    "tls": "ssl-protocol",
    "cache": "x-edge-result-type",
    "content_type": "sc-content-type sc(content-type)",
    "bucket": "cs_bucket",
}
# CloudFront's columns, for lines that have lost their header.
CLOUDFRONT = (
    "date time x-edge-location sc-bytes c-ip cs-method cs(Host) cs-uri-stem sc-status cs(Referer) cs(User-Agent) "
    "cs-uri-query cs(Cookie) x-edge-result-type x-edge-request-id x-host-header cs-protocol cs-bytes time-taken "
    "x-forwarded-for ssl-protocol ssl-cipher x-edge-response-result-type cs-protocol-version fle-status "
    "fle-encrypted-fields c-port time-to-first-byte x-edge-detailed-result-type sc-content-type"
)
_CLOUDFRONT_LINE = r"^[0-9-]{10}\t[0-9:]{8}\t[A-Z]{3}[^\t]*\t[0-9]+(?:\t[^\t]*){8}"
_HEADERS = {
    "names": r'(?i)^(?:#Fields:\s*|"?(?:time_micros))',
    "software": r"(?i)^#Software:",
    "day": r"(?i)^#Date:",
    "offset": r"(?i)^#GMT-Offset:",
}
MAX_COLUMNS = 200
_LAYOUT = ["names", "software", "offset"]
_QUOTED = r'"(?:[^"]|"")*"'


def cut(lines: pl.DataFrame) -> pl.DataFrame:
    """The headers may change anywhere, so each run of lines is cut by the names then in force."""
    is_header = lines["line"].str.contains(r'^(?:#|"?time_micros)')
    headers = lines.with_row_index().filter(is_header)
    headers = headers.select(
        "index",
        "file",
        **{
            name: pl.when(col("line").str.contains(pattern)).then(col("line").str.replace(r"^#[^:]*:\s*", ""))
            for name, pattern in _HEADERS.items()
        },
    )
    headers = headers.with_columns(col(*_HEADERS).forward_fill().over("file"))
    headers = headers.with_columns(layout=col("index").first().over(_LAYOUT).cast(pl.Int64))
    rows = lines.select("line", "file").with_row_index().filter(~is_header)
    rows = rows.join_asof(headers, on="index", by="file", check_sortedness=False)
    runs = rows.with_columns(col("layout").fill_null(-1)).partition_by("layout")
    parts = [_cut_run(run, *run.select(_LAYOUT).row(0)).with_columns(run["index"]) for run in runs]
    skipped = headers.select("index", time=pl.lit(None, pl.String), reason=pl.lit(NO_REQUEST))
    return pl.concat([*parts, skipped], how="diagonal").sort("index").drop("index")


def _cut_run(rows: pl.DataFrame, header: str | None, software: str | None, offset: str | None) -> pl.DataFrame:
    names = re.findall(r'[^\s,"]+', (header or CLOUDFRONT).lower())
    chosen = {
        field: found
        for field, choices in COLUMNS.items()
        if (found := [names.index(name) for name in choices.split() if name in names])
    }
    if "time" not in chosen:
        return rejected(rows, "the #Fields line before it names no time")
    if len(names) > MAX_COLUMNS:
        return rejected(rows, f"the #Fields line before it names more than {MAX_COLUMNS} fields")
    is_csv, cloudfront = "time_micros" in names, any(name.startswith("x-edge-") for name in names)
    cells = _cells(rows["line"], len(names), is_csv=is_csv)
    fields = cells.select(
        **{
            field: pl.coalesce(*(pl.when(pl.nth(n) != "-").then(pl.nth(n)) for n in places[:-1]), pl.nth(places[-1]))
            for field, places in chosen.items()
        }
    )
    if header:
        unfit, reason = cells[:, -1].is_null(), f"it has fewer than the {len(names)} fields that its header names"
    else:
        unfit, reason = ~rows["line"].str.contains(_CLOUDFRONT_LINE), "no #Fields line comes before it"
    fields = fields.with_columns(reason=pl.when(unfit).then(pl.lit(reason)))
    if is_csv:
        if "vhost" in fields and "bucket" in fields:
            fields = fields.with_columns(vhost=host_or_bucket(col("vhost"), col("bucket")))
        return fields
    in_utc = cloudfront or (software or "").startswith("Microsoft")
    fields = _with_dates(fields, rows["day"], local="time" not in names, in_utc=in_utc, offset=offset)
    return decoded(fields, cloudfront=cloudfront)


def _cells(lines: pl.Series, count: int, *, is_csv: bool) -> pl.DataFrame:
    """The first `count` values of each line. Lines with quotes or padding need a pattern; others are just split."""
    names = [str(n) for n in range(count)]
    if is_csv:
        cells = split(lines.str.strip_prefix('"').str.strip_suffix('"'), '","', *names, "more").drop("more")
        odd = lines.str.contains(r'^[^"]|[^,"]""|""[^,"]') | cells[:, -1].is_null()
        separator, plain = ",", '[^,"]*'
    else:
        tabs = "\t" in lines[0]
        cells = split(lines, "\t" if tabs else " ", *names, "more").drop("more")
        odd = lines.str.contains(r'(?:^|\t)"' if tabs else r'(?:^| )["\s]|\t') | cells[:, -1].is_null()
        separator, plain = r"[ \t]+", r"[^ \t]+"
    places = odd.arg_true()
    if places.is_empty():
        return cells
    for bare in dict.fromkeys([plain.replace("[^ ", '[^" ', 1), plain]):  # one way to go on, then any
        pattern = "^[ \t]*" + separator.join(f"(?P<c{name}>{_QUOTED}|{bare})" for name in names) + f"(?:{separator}|$)"
        found = lines.gather(places).str.extract_groups(pattern).struct.rename_fields(names).struct.unnest()
        fits = found[:, 0].is_not_null()
        cells = overlay(cells, places.filter(fits), found.filter(fits).select(_unquoted(pl.all())))
        places = places.filter(~fits)
    return cells


def _unquoted(cell: pl.Expr) -> pl.Expr:
    inner = cell.str.strip_prefix('"').str.strip_suffix('"').str.replace_all('""', '"', literal=True)
    return pl.when(cell.str.starts_with('"')).then(inner).otherwise(cell).name.keep()


def _with_dates(fields: pl.DataFrame, day: pl.Series, *, local: bool, in_utc: bool, offset: str | None) -> pl.DataFrame:
    """W3C times are in UTC, but only the big writers can be relied on to keep to that."""
    if "date" not in fields:
        fields = fields.with_columns(date=day.str.head(10))
    if offset:
        return fields.with_columns(time=col("time") + " " + offset.strip())
    return fields if local else fields.with_columns(pl.lit("UTC").alias("zone" if in_utc else "usual_zone"))


def decoded(fields: pl.DataFrame, *, cloudfront: bool) -> pl.DataFrame:
    """Undo the ways in which W3C writers keep spaces out of their values."""
    if "agent" in fields:
        fields = fields.with_columns(per_distinct(fields["agent"], lambda agents: _agents(agents, cloudfront)))
    if cloudfront:  # it encodes the % of what was encoded already
        urls = [name for name in ("target", "query", "referrer") if name in fields]
        return fields.with_columns(col(urls).str.replace_all("%25", "%", literal=True))
    if "target" in fields:
        fields = fields.with_columns(col("target").str.replace(r"^([A-Za-z0-9-]+\.[A-Za-z0-9.-]+/)", "http://$1"))
    if "seconds" in fields:  # the standard has seconds, with a point; IIS has whole milliseconds
        whole = ~col("seconds").str.contains(".", literal=True)
        fields = fields.with_columns(
            seconds=pl.when(~whole).then("seconds"), milliseconds=pl.when(whole).then("seconds")
        )
    return fields


def _agents(agents: pl.Series, cloudfront: bool) -> pl.DataFrame:
    agent = col("agent")
    has_plus_for_space = ~agent.str.contains(" |%20|%2520") & (not cloudfront)
    spaced = agent.str.replace_many(["++", "+"], [" +", " "], leftmost=True)
    plain = rewrite(agents, "^[^ ]*%2[05][^ ]*$", lambda text: unquote(unquote(text)))
    return agents.to_frame().select(agent=pl.when(has_plus_for_space).then(spaced).otherwise(plain))


def _refine(lines: list[str]) -> Format | None:
    """Windows writes its firewall, FTP and HTTP.sys error logs in W3C too."""
    names = {name for line in lines if re.match(_HEADERS["names"], line) for name in line.lower().split()}
    is_ftp = "x-session" in names or any(re.search(r" \[[0-9]+\](?:USER|PASS|QUIT) ", line) for line in lines)
    if is_ftp or "s-reason" in names or names.isdisjoint(["cs-uri", "cs-uri-stem", "sc-status"]):
        return None
    return CLOUDFRONT_LOG if "x-edge-location" in names else W3C


W3C = Format("w3c", r"(?i)^#Fields:", (cut,), headers=tuple(_HEADERS.values()), refine=_refine)
CLOUDFRONT_LOG = replace(W3C, name="cloudfront", signature=_CLOUDFRONT_LINE, refine=None)
FORMATS = [W3C, CLOUDFRONT_LOG, replace(W3C, name="gcs", signature=r'^"?time_micros"?,', refine=None)]
