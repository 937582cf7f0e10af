"""Proxies, load balancers and object stores whose lines have a fixed order of fields."""

import polars as pl
from polars import col

from ingest.formats.base import Cut, Format, by_pattern
from ingest.formats.ncsa import ESCAPED, STAMP

_NUMBER = "-?[0-9]+"


def _without_port(address: str) -> pl.Expr:
    """These formats put the port after an IPv6 address with no brackets."""
    return col(address).str.replace(r":[0-9]+$", "")


def _strict_then_loose(pattern: str, finish: Cut) -> tuple[Cut, ...]:
    """TEXT stands for a quoted text, in which some writers leave quotes unescaped."""
    return tuple(by_pattern(pattern.replace("TEXT", text), finish) for text in (ESCAPED, ".*?"))


# Amazon's Application and Classic Load Balancers. The newer one leads with the kind of request.
_ELB = (
    r"(?P<time>[0-9][^ ]+Z) [^ ]+ (?P<client>[^ ]+) [^ ]+ (?P<queued>[-0-9.]+) (?P<upstream>[-0-9.]+) "
    r'(?P<sending>[-0-9.]+) (?P<status>[-0-9]+) [^ ]+ [-0-9]+ (?P<bytes>[-0-9]+) "(?P<request>TEXT)"'
    r'(?: "(?P<agent>TEXT)" [^ "]+ (?P<tls>[^ "]+)(?: .*)?)?$'
)
_ELB_SIGNATURE = r'[0-9-]{10}T[0-9:.]+Z \S+ \S+:[0-9]+ \S+ (?:[-0-9.]+ ){3}(?:[-0-9]+ ){4}"'


def _elb(parts: pl.DataFrame) -> pl.DataFrame:
    steps = [col(name).cast(pl.Float64, strict=False) for name in ("queued", "upstream", "sending")]
    return parts.with_columns(
        address=_without_port("client"),
        seconds=pl.when(pl.min_horizontal(steps) >= 0).then(pl.sum_horizontal(steps)).cast(pl.String),
        upstream_seconds=pl.when(steps[1] >= 0).then("upstream"),
    )


_S3 = (
    r"^[^ ]+ (?P<bucket>[^ ]+) \[(?P<time>[^\]]+)\] (?P<address>[^ ]+) (?P<user>[^ ]+) [^ ]+ [^ ]+ [^ ]+ "
    r'(?:"(?P<request>TEXT)"|-) (?P<status>[-0-9]+) [^ ]+ (?P<bytes>[-0-9]+) [-0-9]+ (?P<milliseconds>[-0-9]+) '
    r'[-0-9]+ (?:"(?P<referrer>TEXT)"|-) (?:"(?P<agent>TEXT)"|-)(?P<later> [^"]*)?$'
)


def _s3(parts: pl.DataFrame) -> pl.DataFrame:
    later = col("later").str.split(" ")  # fields that Amazon added over the years, and goes on adding
    return parts.with_columns(
        vhost=host_or_bucket(later.list.get(6, null_on_oob=True), col("bucket")),
        tls=later.list.get(7, null_on_oob=True),
    )


def host_or_bucket(host: pl.Expr, bucket: pl.Expr) -> pl.Expr:
    """A store has many host names of its own for one bucket, and some that all buckets share."""
    shared = r"^-?$|\.(?:amazonaws\.com(?:\.cn)?|googleapis\.com)(?::[0-9]+)?$"
    return pl.when(~host.str.contains(shared)).then(host).otherwise(bucket)


_SQUID = (
    rf"^(?P<time>[0-9]+\.[0-9]+) +(?P<milliseconds>{_NUMBER}) (?P<address>[^ ]+) (?P<cache>[^ /]+)/(?P<status>[0-9]+) "
    r"(?P<bytes>[0-9]+) (?P<method>[^ ]+) (?P<target>[^ ]+) +(?P<user>[^ ]+) [^ /]+/(?P<backend>[^ ]+) "
    r"(?P<content_type>[^ ]+)"
)

# `option httplog` and `option httpslog`. Without the syslog header, which is a wrapper like any other.
_HAPROXY = (
    rf"^(?P<client>[^ ]+) \[(?P<time>[^\]]+)\] [^ ]+ (?P<backend>[^ ]+) (?:{_NUMBER}/){{3}}(?P<upstream>{_NUMBER})/"
    rf"\+?(?P<milliseconds>{_NUMBER}) (?P<status>{_NUMBER}) \+?(?P<bytes>[0-9]+) [^ ]+ [^ ]+ [^ ]+ [^ ]+ [^ ]+ "
    r'(?:\{(?P<captured>[^}]*)\} (?:\{[^}]*\} )?)?"(?P<request>[^"]*)(?:"(?P<later>.*))?$'
)


def _haproxy(parts: pl.DataFrame) -> pl.DataFrame:
    """The log doesn't name its captured headers, but an agent and a referrer can be told by their looks."""
    upstream = col("upstream").cast(pl.Float64, strict=False)
    return parts.with_columns(
        address=_without_port("client"),
        request=col("request").str.replace_all("#([0-9A-F]{2})", "%$1"),
        agent=col("captured").str.extract(r"(?:^|\|)([A-Za-z][A-Za-z0-9 ._-]*/v?[0-9][^|]*)"),
        referrer=col("captured").str.extract(r"(?:^|\|)(https?://[^|]*)"),
        upstream_seconds=pl.when(upstream >= 0).then(upstream / 1000).cast(pl.String),
        tls=col("later").str.extract(r"/(TLSv[0-9.]+)/"),
    )


FORMATS = [
    Format(
        "alb",
        f"^[a-z0-9]+ {_ELB_SIGNATURE}",
        _strict_then_loose(f"^[a-z0-9]+ {_ELB}", _elb),
        escapes=True,
        url_names_vhost=True,
    ),
    Format("elb", f"^{_ELB_SIGNATURE}", _strict_then_loose(f"^{_ELB}", _elb), escapes=True, url_names_vhost=True),
    Format("s3", rf"^\S+ \S+ {STAMP} \S+ \S+ \S+ [A-Z0-9]+\.\S+ \S+ ", _strict_then_loose(_S3, _s3)),
    Format("squid", _SQUID, (by_pattern(_SQUID),)),
    Format("haproxy", _HAPROXY, (by_pattern(_HAPROXY, _haproxy),), url_names_vhost=True),
]
