"""Common and Combined, with what Apache, nginx, lighttpd, Tomcat and Traefik commonly add to them.

    [vhost] [forwarded-for] client ident user [time] "request" status size ["referrer" "agent"] [extras]

Most lines are cut at their quotes, which is quick. Those whose parts don't then read as they should are cut by a
pattern.
"""

from collections.abc import Callable
from functools import partial

import polars as pl
from polars import col

from ingest.enrich.clients import PRIVATE
from ingest.formats.base import Cut, Format, by_pattern, overlay, split
from ingest.frames.coded import extract, per_distinct

ESCAPED = r'(?:[^"\\]|\\.)*'
STAMP = r"\[[0-9]{1,4}[/-][^\]\[]+\]"
_TEXT = rf"{ESCAPED}|.*?"  # escaped as it should be, or else whatever makes the rest of the line fit
_EXTRAS = rf'(?: +(?:[^" ]*"{ESCAPED}"|[^" ]+))* *'
RESULT = r" (?:[0-9]{1,3}|-) (?:[0-9]+|-)"
_AFTER_TIME = (
    rf'"(?P<request>{_TEXT})"(?P<result>{RESULT})(?: "(?P<referrer>{_TEXT})" '
    rf'"(?:(?P<agent>{ESCAPED})"(?P<extras>{_EXTRAS})|(?P<odd_agent>.*?)(?:"(?P<odd_extras>{_EXTRAS}))?)'
    r"|(?P<common_extras> .*))?$"
)
# Old versions of Traefik lose a quote among their extras, so that neither rule above ends the agent rightly.
_TRAEFIK_EXTRAS = r'" [0-9]+ "[^"]*"? "[^"]*" [0-9]+ms$'
_IP = r"(?:[0-9]{1,3}(?:\.[0-9]{1,3}){3}|[0-9A-Fa-f:]*::[0-9A-Fa-f:.]*|(?:[0-9A-Fa-f]+:){6}[0-9A-Fa-f:.]+)"
_HOP = rf"(?:{_IP}|unknown)"
_SECONDS = r"[0-9]+\.[0-9]+"
_UPSTREAM = rf"(?:{_SECONDS}|-)(?:(?:, | : )(?:{_SECONDS}|-))*"
_IN_EXTRAS = {
    "forwarded_for": rf'^(?: +[0-9.]+)? +(?:\w+=)?(?:"(?:[^"]*, *)??)?({_HOP}(?:, *{_HOP})*)(?:"| |$)',
    "backend": r'^ [0-9]+ "([^" ]*)"? "[^"]*" [0-9]+ms$',
}
# These are looked for without the quoted texts that a visitor may have written: the first, and any with words.
_FREE_TEXT = r'^ "[^"]*"| "[^"]* [^"]*[A-Za-z][^"]*"| "[^"]*[A-Za-z][^"]* [^"]*"'
_IN_SERVERS_EXTRAS = {
    "seconds": rf' (?:rt=|request_time=)?"?({_SECONDS})"?(?: |$)',
    "upstream_seconds": rf' (?:(?:urt|upstream_response_time)=|"?{_SECONDS}"? )"?({_UPSTREAM})',
    "milliseconds": r" ([0-9]+)ms$",
    "microseconds": r'^(?: "[^"]*")* ([0-9]+)(?: "[^"]*")* *$',  # a lone whole number is taken for Apache's %D
    "tls": r'[ "=](TLSv1(?:\.[0-3])?)(?:[ "/]|$)',
    "cache": r'[ "=](HIT|MISS|BYPASS|EXPIRED|STALE|UPDATING|REVALIDATED)"?(?: |$)',
}
_LIST_THEN_ADDRESS = r'^(?P<list>.*[^, ]) +(?P<own>[^ ,"]+)$'
Who = Callable[[pl.Series], pl.DataFrame]  # from the text before the time to its fields; `user` is null if it has none


def _cut_at_quotes(who: Who, lines: pl.DataFrame) -> pl.DataFrame:
    parts = split(lines["line"], '"', "head", "request", "result", "referrer", "gap", "agent", "extras")
    parts = parts.hstack(split(parts["head"], "[", "who", "time")).hstack(per_distinct(parts["result"], _result))
    has_extras = (parts["extras"].str.len_bytes() > 0).any()
    extras_fit = col("extras").str.contains(f"^{_EXTRAS}$") if has_extras else col("extras").is_not_null()
    common = col("referrer").is_null()
    combined = (col("gap") == " ") & (col("more") == "") & extras_fit
    escapes_a_quote = pl.any_horizontal(col("request", "referrer", "agent").str.ends_with("\\")).fill_null(False)
    well_cut = (common | combined) & ~escapes_a_quote & col("fits") & col("time").str.contains(r"^[^\[\]]*\] $")
    time = pl.when(well_cut & col("who").str.ends_with(" ")).then(col("time").str.strip_suffix("] "))
    extras = pl.when(common).then(" " + col("more")).otherwise("extras")
    parts = parts.with_columns(time=time, extras=extras if parts["referrer"].has_nulls() else "extras")
    return _fields(lambda texts: who(texts.str.strip_suffix(" ")), parts)


def _from_groups(who: Who, parts: pl.DataFrame) -> pl.DataFrame:
    agent, extras = pl.coalesce("agent", "odd_agent"), pl.coalesce("extras", "odd_extras", "common_extras")
    parts = parts.with_columns(agent=agent, extras=extras).hstack(_result(parts["result"]))
    whole = pl.concat_str("agent", pl.lit('"'), "extras")
    at = pl.when(col("odd_agent").is_not_null()).then(whole.str.find(_TRAEFIK_EXTRAS))
    agent, extras = pl.coalesce(whole.str.head(at), "agent"), pl.coalesce(whole.str.slice(at + 1), "extras")
    return _fields(who, parts.with_columns(agent=agent, extras=extras))


def _cuts(who: Who) -> tuple[Cut, Cut]:
    pattern = rf"^(?P<who>.*?) \[(?P<time>[^\]\[]*)\] {_AFTER_TIME}"
    return partial(_cut_at_quotes, who), by_pattern(pattern, partial(_from_groups, who))


def _result(texts: pl.Series) -> pl.DataFrame:
    words = split(texts, " ", "_", "status", "bytes", "more").drop("_")
    return words.with_columns(fits=texts.str.contains(f"^{RESULT}(?: |$)"))


def _fields(read_who: Who, parts: pl.DataFrame) -> pl.DataFrame:
    who = per_distinct(parts["who"], read_who)
    fields = parts.select("request", "status", "bytes", "referrer", "agent", *who)
    fields = fields.with_columns(time=pl.when(who["user"].is_not_null()).then(parts["time"]))
    if not (parts["extras"].str.len_bytes() > 1).any():
        return fields
    extras = per_distinct(parts["extras"], _extras)
    return fields.with_columns(extras.with_columns(col("forwarded_for").fill_null(who["forwarded_for"])))


def _extras(texts: pl.Series) -> pl.DataFrame:
    return pl.DataFrame(
        {
            name: extract(within, pattern)
            for within, patterns in ((texts, _IN_EXTRAS), (texts.str.replace_all(_FREE_TEXT, ""), _IN_SERVERS_EXTRAS))
            for name, pattern in patterns.items()
        }
    )


def _who(vhost_shape: str, texts: pl.Series) -> pl.DataFrame:
    """[vhost] addresses ident user. A visitor picks the user name, spaces and all, so the cut is at ident's "-"."""
    parts = split(texts, " - ", "lead", "user")
    if parts["user"].has_nulls():  # an identd answered
        named = texts.str.extract_groups(r"^(?P<lead>[^ ]+(?: [^ ]+)?) [^ ]+ (?P<user>[^ ]+)$").struct.unnest()
        parts = parts.select(
            pl.when(col("user").is_null()).then(named[name]).otherwise(name).alias(name) for name in named.columns
        )
    parts = parts.hstack(split(parts["lead"], " ", "first", "rest"))
    parts = parts.with_columns(has_vhost=col("lead").str.contains(vhost_shape))
    addresses = parts.select(address=pl.when("has_vhost").then("rest").otherwise("lead"))["address"]
    user = col("user").str.strip_chars(" ")
    return parts.select(*_addresses(addresses), vhost=pl.when("has_vhost").then("first"), user=user)


def _addresses(texts: pl.Series) -> pl.DataFrame:
    """One address; a forwarded-for list in its place; or both, in either order."""
    frame = texts.to_frame().with_columns(forwarded_for=pl.lit(None, pl.String))
    several = texts.str.contains(r'[ "]').arg_true()
    if several.is_empty():
        return frame
    text = col("address")
    proxy_first = text.str.contains(rf'^{_IP} +(?:[("]|[^ ]+,)') | (
        text.str.contains(f"^{_IP} +[^ ]+$") & text.str.extract("^([^ ]+)").str.contains(PRIVATE)
    )
    first, last = (text.str.extract_groups(p) for p in (r"^(?P<own>[^ ]+) +(?P<list>.*)$", _LIST_THEN_ADDRESS))
    own, listed = (pl.when(proxy_first).then(first.struct[n]).otherwise(last.struct[n]) for n in ("own", "list"))
    found = frame[several].select(address=own, forwarded_for=pl.coalesce(listed, text).str.strip_chars('"() '))
    return overlay(frame, several, found)


def _lighttpd_who(texts: pl.Series) -> pl.DataFrame:
    return split(texts, " ", "address", "vhost", "user").with_columns(forwarded_for=pl.lit(None, pl.String))


# Where the lines begin with what a visitor may have forwarded, a first word must not become a vhost. But a server's
# format can gain a vhost in the middle of a file, and Apache's own spelling of that is believed.
_plain_who = partial(_who, rf"^[A-Za-z0-9][A-Za-z0-9.-]*:[0-9]+ {_IP}$")
_PLAIN = _cuts(_plain_who)
cut_without_time = by_pattern(
    rf"^(?P<who>[^ ]+ [^ ]+ [^ ]+)(?P<time>) {_AFTER_TIME}", partial(_from_groups, _plain_who)
)


def _format(name: str, cuts: tuple[Cut, Cut], start: str, ending: str = "(?: |$)") -> Format:
    return Format(name, rf'^{start}.*? {STAMP} ".*"{RESULT}{ending}', cuts, escapes=True)


FORMATS = [
    _format("vhost_combined", _cuts(partial(_who, r'^[^ ,"]+ ')), rf'(?!{_IP} |- )[^ ,"]+ [^ -].*? - '),
    _format("lighttpd", _cuts(_lighttpd_who), rf"{_IP} (?:[\w-]+\.[\w.-]+|localhost)(?::[0-9]+)? (?!- - |- [^\[])"),
    _format("combined", _PLAIN, "[^ ]+ +[^ ]+ ", ' "'),
    _format("common", _PLAIN, "[^ ]+ +[^ ]+ "),
    Format(
        "ssl_request_log",
        rf'^{STAMP} [^ ]+ (?:TLS|SSL|-)[^ ]* [^ ]+ ".*" [^ ]+$',
        (),
        refusal="it is an ssl_request_log, which repeats the requests of ssl_access_log",
    ),
]
