"""Common, Combined and vhost_combined, the default formats of Apache and nginx.

    [vhost] client ident user [time] "request" status size ["referrer" "agent" [anything else]]

Each line is read by its own shape, so a file may change from one of them to another. Most lines are cut
at their quotes, which is quick. Those whose parts don't then read as they should are cut by a pattern.
"""

import polars as pl
from polars import col

from ingest.distinct import per_distinct
from ingest.formats import fields
from ingest.formats.base import Format

_ESCAPED = r'(?:[^"\\]|\\.)*'
_TEXT = rf"{_ESCAPED}|.*?"  # escaped as it should be, or else whatever makes the rest of the line fit
_EXTRAS = rf'(?: +(?:[^" ]*"{_ESCAPED}"|[^" ]+))* *'
_STATUS, _SIZE = "[0-9]{1,3}|-", "[0-9]{1,15}|-"
_STAMP = r"\[[0-9]{1,2}/[^\]\[]+\]"
_STAMP_LENGTH = len("12/Mar/2024:10:00:00 +0000")
_LINE = (
    rf'^(?P<who>.*?) \[(?P<stamp>[^\]\[]*)\] "(?P<request>{_TEXT})"(?P<result> (?:{_STATUS}) (?:{_SIZE}))'
    rf'(?: "(?P<referrer>{_TEXT})" "(?:(?P<agent>{_TEXT})"(?P<extras>{_EXTRAS})|(?P<cut_agent>.*))| .*)?$'
)
_ADDRESS_LIST = r"(?:[0-9]{1,3}(?:\.[0-9]{1,3}){3}|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*|unknown)"
_FORWARDED = rf'^ "({_ADDRESS_LIST}(?:, *{_ADDRESS_LIST})*)"'


def parse(lines: pl.Series) -> pl.DataFrame:
    hits = read(cut_at_quotes(lines))
    odd = hits["reason"].is_not_null().arg_true()
    if odd.is_empty():
        return hits
    mended = read(cut_by_pattern(lines.gather(odd)))
    return pl.DataFrame([column.scatter(odd, mended[column.name]) for column in hits])


def cut_at_quotes(lines: pl.Series) -> pl.DataFrame:
    names = ["head", "request", "result", "referrer", "gap", "agent", "extras"]
    parts = lines.str.splitn('"', len(names)).struct.rename_fields(names).struct.unnest()
    head, extras = col("head"), col("extras")
    combined = (col("gap") == " ") & col("result").str.ends_with(" ") & extras.str.contains(f"^{_EXTRAS}$")
    escapes_a_quote = pl.any_horizontal(col("request", "referrer", "agent").str.ends_with("\\"))
    well_cut = (col("referrer").is_null() | combined) & ~escapes_a_quote.fill_null(False)
    return parts.select(
        "request",
        "referrer",
        "agent",
        "extras",
        who=head.str.head(-_STAMP_LENGTH - 4),
        stamp=head.str.tail(_STAMP_LENGTH + 4),
        result=pl.when(well_cut).then("result"),
    )


def cut_by_pattern(lines: pl.Series) -> pl.DataFrame:
    parts = lines.str.extract_groups(_LINE).struct.unnest()
    return parts.with_columns(agent=pl.coalesce("agent", "cut_agent"), stamp=" [" + col("stamp") + "] ")


def read(parts: pl.DataFrame) -> pl.DataFrame:
    hits = pl.concat(
        [
            per_distinct(parts["who"], _who),
            per_distinct(parts["stamp"], _time),
            per_distinct(parts["request"], fields.request_line),
            _result(parts["result"]),
            per_distinct(parts["referrer"], _text),
            per_distinct(parts["agent"], _text),
            parts.select(forwarded_for=col("extras").str.extract(_FORWARDED)),
        ],
        how="horizontal",
    )
    return hits.with_columns(
        reason=pl.when(col("bytes").is_null())
        .then(pl.lit('it does not go on like [time] "request" status size'))
        .when(col("time").is_null())
        .then(pl.lit("its time is no date of the form 12/Mar/2024:10:00:00 +0000"))
        .when(col("address").is_null())
        .then(pl.lit("it does not begin with client, identity and user"))
    )


def _who(texts: pl.Series) -> pl.DataFrame:
    """A visitor picks the user name, spaces and all, so the words before it tell whether there is a vhost."""
    words = texts.str.splitn(" ", 4).struct.rename_fields(["a", "b", "c", "d"]).struct.unnest()
    has_vhost = col("d").is_not_null() & (col("b") != "-")
    user = pl.when(has_vhost).then("d").otherwise(pl.concat_str("c", "d", separator=" ", ignore_nulls=True))
    address = pl.when(has_vhost).then("b").when(col("c").is_not_null()).then("a")
    who = words.select(
        vhost=pl.when(has_vhost).then("a"),
        address=pl.when(address != "").then(address),
        user=pl.when(~user.is_in(["-", '""', ""])).then(user),
    )
    vhosts = per_distinct(who["vhost"], lambda names: names.to_frame().select(vhost=fields.vhost_name(col("vhost"))))
    return who.with_columns(vhosts["vhost"], fields.unescaped(who["user"]))


def _text(texts: pl.Series) -> pl.DataFrame:
    return fields.unescaped(texts).to_frame()


def _time(texts: pl.Series) -> pl.DataFrame:
    return fields.clf_time(texts.str.strip_prefix(" [").str.strip_suffix("] "))


def _result(texts: pl.Series) -> pl.DataFrame:
    words = texts.str.splitn(" ", 4).struct.rename_fields(["_", "status", "size", "more"]).struct.unnest()
    fits = texts.str.contains(f"^ (?:{_STATUS}) (?:{_SIZE}) ?$")
    status = col("status").cast(pl.UInt16, strict=False)
    return words.select(
        status=pl.when(status > 0).then(status),
        bytes=pl.when(fits).then(col("size").cast(pl.Int64, strict=False).fill_null(0)),
    )


def _signature(vhost: str, ending: str) -> str:
    return rf'^{vhost}[^ ]+ [^ ]+ .*? {_STAMP} ".*" (?:{_STATUS}) (?:{_SIZE}){ending}'


FORMATS = [
    Format("vhost_combined", _signature("[^ ]+ [^ -]", "(?: |$)"), parse, names_vhosts=True),
    Format("combined", _signature("", ' "'), parse),
    Format("common", _signature("", "(?: |$)"), parse),
]
