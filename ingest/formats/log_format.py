"""Formats from a server's own configuration: Apache's LogFormat and nginx's log_format, pasted as they stand."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl
from polars import col

from ingest.formats.base import BadFormat, Format, by_pattern
from ingest.formats.ncsa import ESCAPED

# The fields that each variable or directive fills. Where several are logged, the one listed first is used.
NGINX = {
    **dict.fromkeys(["time_iso8601", "time_local", "msec"], "time"),
    **dict.fromkeys(["host", "http_host", "server_name"], "vhost"),
    **dict.fromkeys(["remote_addr", "proxy_protocol_addr", "realip_remote_addr"], "address"),
    **dict.fromkeys(["http_x_forwarded_for", "proxy_add_x_forwarded_for"], "forwarded_for"),
    **dict.fromkeys(["http_cf_connecting_ip", "http_x_real_ip", "http_true_client_ip"], "forwarded_for"),
    **dict.fromkeys(["request_uri", "uri", "document_uri"], "target"),
    **dict.fromkeys(["args", "query_string"], "query"),
    **dict.fromkeys(["body_bytes_sent", "bytes_sent"], "bytes"),
    **dict.fromkeys(["upstream_addr", "proxy_upstream_name"], "backend"),
    **dict.fromkeys(["sent_http_content_type", "upstream_http_content_type"], "content_type"),
    "remote_user": "user",
    "request": "request",
    "request_method": "method",
    "server_protocol": "protocol",
    "status": "status",
    "http_referer": "referrer",
    "http_user_agent": "agent",
    "request_time": "seconds",
    "upstream_response_time": "upstream_seconds",
    "ssl_protocol": "tls",
    "upstream_cache_status": "cache",
}
APACHE = {
    **dict.fromkeys(["t", "{usec}t", "{msec}t", "{sec}t"], "time"),
    **dict.fromkeys(["v", "V", "{host}i"], "vhost"),
    **dict.fromkeys(["a", "h", "{c}a", "{c}h"], "address"),
    **dict.fromkeys(["{x-forwarded-for}i", "{cf-connecting-ip}i", "{x-real-ip}i"], "forwarded_for"),
    **dict.fromkeys([">s", "s"], "status"),
    **dict.fromkeys(["b", "B", "O"], "bytes"),
    **dict.fromkeys(["D", "{us}T"], "microseconds"),
    **dict.fromkeys(["T", "{s}T"], "seconds"),
    **dict.fromkeys(["{ssl_protocol}x", "{ssl_protocol}e"], "tls"),
    **dict.fromkeys(["{x-cache}o", "{cache-status}e"], "cache"),
    "{ms}T": "milliseconds",
    "u": "user",
    "r": "request",
    "m": "method",
    "U": "target",
    "q": "query",
    "H": "protocol",
    "{referer}i": "referrer",
    "{user-agent}i": "agent",
    "{content-type}o": "content_type",
}
_WRITTEN_BY_VISITORS = (
    "request",
    "user",
    "agent",
    "referrer",
    "target",
    "query",
    "forwarded_for",
    "content_type",
    None,
)
_NUMBER = r"[-0-9.]*"
# What some values look like, which tells where they end if no separator does.
_SHAPES = {
    "t": r"\[[^\]]+\]",
    "time_local": r"[0-9]+/[^ ]+ [-+][0-9]{4}",
    "time_iso8601": r"[0-9-]+T[0-9:]+(?:Z|[-+][0-9]{2}:[0-9]{2})",
    "is_args": r"\??",
    "q": r'(?:\?[^ "]*)?',
    "scheme": "[a-z]*",
    **dict.fromkeys(["p", "remote_port", "server_port", "{remote}p", "{local}p", "{canonical}p"], "[-0-9]*"),
}
_FIELD_SHAPES = {"status": "[0-9]{1,3}|-", "bytes": "[-0-9]*", "time": _NUMBER}
_FIELD_SHAPES |= dict.fromkeys(["seconds", "milliseconds", "microseconds"], _NUMBER)
_APACHE_DIRECTIVE = re.compile(r"%(?:%|[<>!0-9,]*(?:\{([^}]*)\})?[<>]?(\^..|[A-Za-z]))")
_NGINX_VARIABLE = re.compile(r"\$(?:\{(\w+)\}|(\w+))")
_STRING = re.compile(r""""((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|#.*+""")
_STRFTIME = {"b": r"[^ 0-9/]+", "B": r"[^ 0-9/]+", "h": r"[^ 0-9/]+", "a": r"\w+", "A": r"\w+", "p": "[AP]M"}
_STRFTIME |= {"z": "[-+][0-9]{4}", "Z": "[-+A-Za-z0-9]+", "e": "[ 0-9][0-9]", "F": "[-0-9]{10}", "D": "[/0-9]{8}"}
_STRFTIME |= {"T": "[0-9:]{8}", "X": "[0-9:]{8}", "R": "[0-9:]{5}", "Y": "[0-9]{4}", "s": "[0-9]+", "j": "[0-9]{3}"}
_STRFTIME |= dict.fromkeys("dmyHIMS", "[0-9]{2}")


@dataclass(frozen=True)
class Value:
    name: str
    field: str | None
    rank: int = 0
    shape: str | None = None
    strftime: str | None = None


def is_template(text: str) -> bool:
    return bool(_NGINX_VARIABLE.search(text) or _APACHE_DIRECTIVE.search(text))


def compiled(text: str) -> Format:
    is_nginx = len(_NGINX_VARIABLE.findall(text)) > len(_APACHE_DIRECTIVE.findall(text))
    template = _unwrapped(text.strip())
    parts = [part for part in (_nginx if is_nginx else _apache)(template) if part != ""]
    values = {f"v{n}": part for n, part in enumerate(parts) if isinstance(part, Value) and part.field}
    fields = {value.field for value in values.values()}
    if "time" not in fields or fields.isdisjoint(["request", "target", "status"]):
        raise BadFormat(f"A log format needs a time, and the request or its status. This one doesn't: {template}")
    clock = _clock(values)

    def finish(groups: pl.DataFrame) -> pl.DataFrame:
        columns = {}
        for field in filter(None, fields):
            *others, last = sorted((n for n in values if values[n].field == field), key=lambda n: values[n].rank)
            columns[field] = pl.coalesce(*(pl.when(~col(n).is_in(["", "-"])).then(n) for n in others), last)
        if clock:  # a zone's abbreviation may mean several offsets, so the source's zone stands in for it
            columns["time"] = pl.concat_str(*clock, separator=" ").str.replace(r" ?\b(UTC|GMT)$", "Z")
            columns["time"] = columns["time"].str.replace(r" [A-Z]{3,5}$", "")
        if "agent" in columns and "escape=json" in text:
            columns["agent"] = columns["agent"].replace("", "-")
        return groups.select(**columns)

    strict, loose = (_pattern(parts, loose) for loose in (False, True))
    strftime = " ".join(str(values[n].strftime) for n in clock).strip("[]")
    return Format(
        "log_format" if is_nginx else "LogFormat",
        "",
        tuple(by_pattern(each, finish) for each in (f"{strict}$", f"{loose}$", f"{loose} ")),
        escapes="escape=none" not in text,
        time_pattern=re.sub(r" ?%z| ?%Z$|Z$", "", strftime),
    )


def _unwrapped(text: str) -> str:
    """The format itself, out of its directive, quotes and escapes."""
    text = re.sub(r"(?s)^<Valve\b.*?\b(pattern=\"[^\"]*\").*", r"\1", re.sub(r"\\\r?\n", "", text))
    directive = re.match(r"(?i)(LogFormat|CustomLog|GlobalLog|log_format|accesslog\.format|pattern)[\s=]", text)
    if directive or (re.fullmatch(rf"(?:(?:{_STRING.pattern})\s*)+;?", text) and _is_one_string(text)):
        strings = [s[1] or s[2] for s in _STRING.finditer(text) if s[1] or s[2]]
        if directive and directive[1].lower() in ("customlog", "globallog"):
            strings = [max(strings, key=lambda string: string.count("%"), default="")]
        text = "".join(strings) or text.rstrip(";").split()[-1]
    escapes = {"t": "\t", '"': '"', "'": "'", "\\": "\\"}
    return re.sub(r"""\\([t"'\\])""", lambda found: escapes[found[1]], text).replace("&quot;", '"')


def _is_one_string(text: str) -> bool:
    """`"%h" "%r"` is a format with quoted fields, while nginx's `'…' '…'` is one string in pieces."""
    return text.startswith("'") or len(_STRING.findall(text)) == 1


def _nginx(template: str) -> Iterator[str | Value]:
    for n, part in enumerate(re.split(r"(\$\{\w+\}|\$\w+)", template)):
        yield _value(part.strip("${}"), NGINX) if n % 2 else part


def _apache(template: str) -> Iterator[str | Value]:
    end = 0
    for found in _APACHE_DIRECTIVE.finditer(template):
        yield template[end : found.start()]
        end, argument, letter = found.end(), re.sub("^(begin|end):?", "", found[1] or ""), found[2]
        if not letter:
            yield "%"
        elif letter == "t" and "%" in argument:
            yield Value("strftime", "time", len(APACHE), _strftime_shape(argument), argument)
        elif letter == "t" and argument.endswith("_frac"):
            yield Value(argument, None, shape="[0-9]+")
        else:
            final = ">" * (letter == "s" and ">" in found[0])
            yield _value(f"{{{argument.lower()}}}{letter}" if argument else final + letter, APACHE)
    yield template[end:]


def _value(name: str, table: dict[str, str]) -> Value:
    field = table.get(name)
    return Value(
        name, field, list(table).index(name) if field else 0, _SHAPES.get(name, _FIELD_SHAPES.get(field or ""))
    )


def _strftime_shape(strftime: str) -> str:
    if unknown := set(re.findall("%(.)", strftime)) - set(_STRFTIME):
        raise BadFormat(f"The time format {strftime} has %{min(unknown)}, which can't be read back.")
    return "".join(_STRFTIME[part[1]] if n % 2 else _literal(part) for n, part in enumerate(re.split("(%.)", strftime)))


def _clock(values: dict[str, Value]) -> list[str]:
    """The groups that spell the time out in parts, unless it is logged whole too. The offset goes last."""
    times = {name: value for name, value in values.items() if value.field == "time"}
    if any(value.strftime in (None, "%s") for value in times.values()):
        return []
    return sorted(times, key=lambda name: "%z" in str(times[name].strftime))


def _literal(text: str) -> str:
    return re.sub(r"([\\.+*?()|\[\]{}^$])", r"\\\1", text)


def _pattern(parts: list[str | Value], loose: bool) -> str:
    """Strictly, a value ends at the first character of what follows. Loosely, wherever the rest then fits."""
    pattern = "^"
    for n, part in enumerate(parts):
        if isinstance(part, str):
            pattern += _literal(part)
            continue
        shape = part.shape or _text_shape(part, parts[n + 1] if n + 1 < len(parts) else _ending(part, parts), loose)
        pattern += f"(?P<v{n}>{shape})" if part.field else f"(?:{shape})"
    return pattern


def _ending(last: Value, parts: list[str | Value]) -> str | None:
    """What the last value can't hold: the separator before it, unless a visitor writes that value."""
    before = parts[-2] if len(parts) > 1 else None
    return before[-1] if isinstance(before, str) and last.field not in _WRITTEN_BY_VISITORS else None


def _text_shape(value: Value, following: str | Value | None, loose: bool) -> str:
    if following is None:
        return ".*"
    if isinstance(following, Value):
        return '[^/ "]*' if value.field == "vhost" else '[^? "]*'
    stop = following[0]
    if stop == '"':
        return f"{ESCAPED}|.*?" if loose else ESCAPED
    word = f"[^{_literal(stop)}]*"
    if stop == " " and (value.field == "forwarded_for" or value.name.startswith("upstream_")):
        word = "[^ ,]*(?:(?:, ?| : )[^ ,]+)*"
    elif value.field == "request":  # its own shape tells where it ends, whatever separators the target holds
        word = f"[A-Z]+ [^ ]+ HTTP/[0-9.]+|{word}"
    elif stop == ":" and value.field in ("address", "vhost"):
        word = "[^ ]*"
    # Only what a visitor writes can hold the separator. Letting the rest do so would shift columns unnoticed.
    return f"{word}|.*?" if loose and value.field in _WRITTEN_BY_VISITORS else word
