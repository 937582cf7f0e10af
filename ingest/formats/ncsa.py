"""Common and Combined, with what Apache, nginx, lighttpd, Tomcat and Traefik commonly add to them.

    [vhost] [forwarded-for] client ident user [time] "request" status size ["referrer" "agent"] [extras]

Each line is read by its own shape, so a file may change from one to another. Most lines are cut at their quotes,
which is quick. Those whose parts don't then read as they should are cut by a pattern.
"""

import polars as pl
from polars import col

from ingest.distinct import per_distinct
from ingest.enrich.clients import PRIVATE
from ingest.formats.base import Format, by_pattern, overlay, split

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
_HOP = rf"(?:{_IP}(?::[0-9]+)?|unknown)"
_SECONDS = r"[0-9]+\.[0-9]+"
_UPSTREAM = rf"(?:{_SECONDS}|-)(?:(?:, | : )(?:{_SECONDS}|-))*"
# Each field's usual ways of standing among the extras. A lone whole number is taken for Apache's %D.
_IN_EXTRAS = {
    "forwarded_for": rf'^(?: +[0-9.]+)? +(?:\w+=)?"?({_HOP}(?:, *{_HOP})*)(?:"| |$)',
    "seconds": rf' (?:rt=|request_time=)?"?({_SECONDS})"?(?: |$)',
    "upstream_seconds": rf' (?:(?:urt|upstream_response_time)=|"?{_SECONDS}"? )"?({_UPSTREAM})',
    "milliseconds": r" ([0-9]+)ms$",
    "microseconds": r'^(?: "[^"]*")* ([0-9]+)(?: "[^"]*")* *$',
    "backend": r'^ [0-9]+ "([^" ]*)"? "[^"]*" [0-9]+ms$',
    "tls": r'[ "=](TLSv1(?:\.[0-3])?)\b',
    "cache": r'[ "=](HIT|MISS|BYPASS|EXPIRED|STALE|UPDATING|REVALIDATED)"?(?: |$)',
}
_WITH_LIST = (
    r'^(?:(?P<vhost>[^ ,"]+) )??(?:"(?P<quoted>[^"]*)" ?|(?P<list>[^ ,"]+(?:, ?[^ ,"]+)+) )'
    r"(?:(?P<address>[^ ]+) )??- (?P<user>.*)$"
)


def cut_at_quotes(lines: pl.DataFrame) -> pl.DataFrame:
    parts = split(lines["line"], '"', "head", "request", "result", "referrer", "gap", "agent", "extras")
    parts = parts.hstack(split(parts["head"], " [", "who", "time")).hstack(_result(parts["result"]))
    common = col("referrer").is_null()
    combined = (col("gap") == " ") & (col("more") == "") & col("extras").str.contains(f"^{_EXTRAS}$")
    escapes_a_quote = pl.any_horizontal(col("request", "referrer", "agent").str.ends_with("\\")).fill_null(False)
    well_cut = (common | combined) & ~escapes_a_quote & col("fits") & col("time").str.ends_with("] ")
    return _fields(
        parts.with_columns(
            time=pl.when(well_cut).then(col("time").str.strip_suffix("] ")),
            extras=pl.when(common).then(" " + col("more")).otherwise("extras"),
        )
    )


def _from_groups(parts: pl.DataFrame) -> pl.DataFrame:
    agent, extras = pl.coalesce("agent", "odd_agent"), pl.coalesce("extras", "odd_extras", "common_extras")
    parts = parts.with_columns(agent=agent, extras=extras).hstack(_result(parts["result"]))
    whole = pl.concat_str("agent", pl.lit('"'), "extras")
    at = pl.when(col("odd_agent").is_not_null()).then(whole.str.find(_TRAEFIK_EXTRAS))
    return _fields(
        parts.with_columns(
            agent=pl.coalesce(whole.str.head(at), "agent"), extras=pl.coalesce(whole.str.slice(at + 1), "extras")
        )
    )


cut_by_pattern = by_pattern(rf"^(?P<who>.*?) \[(?P<time>[^\]\[]*)\] {_AFTER_TIME}", _from_groups)


cut_without_time = by_pattern(rf"^(?P<who>[^ ]+ [^ ]+ [^ ]+)(?P<time>) {_AFTER_TIME}", _from_groups)


def _result(texts: pl.Series) -> pl.DataFrame:
    words = split(texts, " ", "_", "status", "bytes", "more").drop("_")
    return words.with_columns(fits=texts.str.contains(f"^{RESULT}(?: |$)"))


def _fields(parts: pl.DataFrame) -> pl.DataFrame:
    who = per_distinct(parts["who"], _who)
    fields = parts.select("request", "status", "bytes", "referrer", "agent", *who)
    fields = fields.with_columns(time=pl.when(who["user"].is_not_null()).then(parts["time"]))
    if not (parts["extras"].str.len_bytes() > 1).any():
        return fields
    extras = per_distinct(parts["extras"], _extras)
    return fields.with_columns(extras.with_columns(col("forwarded_for").fill_null(who["forwarded_for"])))


def _extras(texts: pl.Series) -> pl.DataFrame:
    """Look for a field only where its pattern is found at all, which is far quicker to tell."""
    found = {name: texts.str.contains(pattern) for name, pattern in _IN_EXTRAS.items()}
    return pl.DataFrame({name: texts.set(~found[name], None).str.extract(_IN_EXTRAS[name]) for name in found})


def _who(texts: pl.Series) -> pl.DataFrame:
    """A visitor picks the user name, spaces and all, so only the words before it tell what they are."""
    texts = texts.str.strip_chars_end(" ").str.replace_all("  ", " ", literal=True)
    a, b, c, d = map(col, "abcd")
    words = split(texts, " ", *"abcd").with_columns(
        a_is_ip=a.str.contains(f"^{_IP}$"), b_is_ip=b.str.contains(f"^{_IP}$"), three=d.is_null() | (b == "-")
    )
    words = words.with_columns(
        # lighttpd logs the vhost in place of ident. A proxy's address and its client's may come in either order.
        lighttpd=(col("three") | col("a_is_ip")) & ~col("b_is_ip") & b.str.contains(r"\.|:[0-9]|^localhost$"),
        pair=~col("three") & col("a_is_ip") & col("b_is_ip") & (a.str.contains(PRIVATE) != b.str.contains(PRIVATE)),
    )
    client_first = col("three") | col("lighttpd")
    proxy_first = col("pair") & a.str.contains(PRIVATE)
    who = words.select(
        vhost=pl.when("lighttpd").then(b).when(~client_first & ~col("pair")).then(a),
        address=pl.when(client_first | proxy_first).then(a).otherwise(b),
        forwarded_for=pl.when(proxy_first).then(b).when("pair").then(a),
        user=pl.when(client_first & d.is_not_null()).then(c + " " + d).otherwise(pl.coalesce(d, c)),
    )
    # More words than these leave it open which is the client. A guess could count a date or a program's name.
    unclear = words.select(~client_first & (c != "-") & (~col("b_is_ip") | d.str.contains(" ", literal=True)))
    who = who.with_columns(who["user"].set(unclear.to_series().fill_null(False), None))
    listed = texts.str.contains(r'^(?:[^ ]+ )?(?:"|[^ ]*,)').fill_null(False).arg_true()
    if listed.is_empty():
        return who
    parts = texts.gather(listed).str.extract_groups(_WITH_LIST).struct.unnest()
    # After an address, a list is that proxy's forwarded-for header.
    proxied = col("vhost").str.contains(f"^{_IP}$").fill_null(False) & col("address").is_null()
    parts = parts.select(
        "user",
        vhost=pl.when(~proxied).then("vhost"),
        address=pl.when(proxied).then("vhost").otherwise("address"),
        forwarded_for=pl.coalesce("quoted", "list"),
    )
    fits = parts["user"].is_not_null()
    return overlay(who, listed.filter(fits), parts.filter(fits))


def _format(name: str, start: str, ending: str) -> Format:
    signature = rf'^{start}.*? {STAMP} ".*"{RESULT}{ending}'
    return Format(name, signature, (cut_at_quotes, cut_by_pattern), escapes=True)


FORMATS = [
    _format("vhost_combined", r'[^ ,"]+ [^ -][^ ]* - [^\[]', "(?: |$)"),
    _format("combined", "[^ ]+ +[^ ]+ +[^ ]", ' "'),
    _format("common", "[^ ]+ +[^ ]+ +[^ ]", "(?: |$)"),
    Format(
        "ssl_request_log",
        rf'^{STAMP} [^ ]+ (?:TLS|SSL|-)[^ ]* [^ ]+ ".*" [^ ]+$',
        (),
        refusal="it is an ssl_request_log, which repeats the requests of ssl_access_log",
    ),
]
