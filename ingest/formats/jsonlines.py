"""Logs of one JSON object a line: Caddy, Traefik, Cloudflare, and any other through a map of its fields."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from typing import Any

import polars as pl
from polars import col

from ingest.formats import log_format, w3c
from ingest.formats.base import FIELDS, BadFormat, Format, split

# A map gives each field its keys, the preferred one first. a.b is a key within an object, and a[] a list's first item.
CADDY = (
    "time=ts,vhost=request.host,address=request.client_ip|request.remote_ip|request.remote_addr,"
    "forwarded_for=request.headers.X-Forwarded-For[],user=user_id,method=request.method,target=request.uri,"
    "protocol=request.proto,status=status,bytes=size,referrer=request.headers.Referer[],"
    "agent=request.headers.User-Agent[],seconds=duration|latency,tls=request.tls.version,"
    "content_type=resp_headers.Content-Type[]"
)
TRAEFIK = (
    "time=StartUTC|StartLocal|time,vhost=RequestHost,address=ClientHost,forwarded_for=request_X-Forwarded-For,"
    "user=ClientUsername,method=RequestMethod,target=RequestPath,protocol=RequestProtocol,status=DownstreamStatus,"
    "bytes=DownstreamContentSize,referrer=request_Referer,agent=request_User-Agent,nanoseconds=Duration,"
    "backend=RouterName|FrontendName,tls=TLSVersion,content_type=downstream_Content-Type"
)
CLOUDFLARE = (
    "time=EdgeStartTimestamp|EdgeEndTimestamp,vhost=ClientRequestHost,address=ClientIP,method=ClientRequestMethod,"
    "target=ClientRequestURI|ClientRequestPath,protocol=ClientRequestProtocol,status=EdgeResponseStatus,"
    "bytes=EdgeResponseBytes,referrer=ClientRequestReferer,agent=ClientRequestUserAgent,"
    "end=EdgeEndTimestamp,tls=ClientSSLProtocol,cache=CacheCacheStatus,"
    "content_type=EdgeResponseContentType"
)
# Keys that need no map, besides nginx's variables, W3C's columns and the fields' own names.
_USUAL_KEYS = {
    "time": "timestamp @timestamp ts datetime",
    "vhost": "virtual_host",
    "address": "client_ip clientip remote_ip remote_address remoteaddr client ip",
    "forwarded_for": "x_forwarded_for xff",
    "target": "url path",
    "status": "status_code statuscode response_code response_status",
    "bytes": "size response_size response_bytes",
    "referrer": "referer http_referrer",
    "agent": "user_agent useragent user-agent",
    "milliseconds": "duration_ms response_time_ms",
    "microseconds": "duration_us",
}
_SYNONYMS = {"client": "address", "path": "target", "size": "bytes", "referer": "referrer", "user_agent": "agent"}
# nginx writes \xNN unless told escape=json, and so does our reading of stray bytes. JSON has no such escape.
_NOT_JSON = {"\\\\": "\\\\", **{f"\\x{n}": f"\\u00{n}" for n in "01234567"}}
_NOT_JSON |= {f"\\x{n}": f"%{n.upper()}" for n in "89abcdefABCDEF"}


@lru_cache(maxsize=256)
def mapped(name: str, text: str, signature: str = "") -> Format:
    """The format for a map such as time=ts,address=req.ip,request=req.line."""
    keys = _parse_map(text)

    def cut(lines: pl.DataFrame) -> pl.DataFrame:
        objects = decode(_objects(lines["line"]), _schema(["logger", *chain.from_iterable(keys.values())]))
        fields = objects.select(**{field: pl.coalesce(map(_value, each)) for field, each in keys.items()})
        asks = pl.any_horizontal(col(f).is_not_null() for f in ("request", "target", "status") if f in keys)
        time = col("time")
        if name == "caddy":  # its console encoder puts the time and the logger before the object
            time = time.fill_null(split(lines["line"], "\t", "time", "rest")["time"])
            logger = objects["logger"].fill_null(lines["line"].str.extract(r"^[^{]*?\t(http\.[^\t]*)\t"))
            other = pl.when(~logger.str.starts_with("http.log.access")).then(pl.lit("it is no access entry"))
            fields = fields.with_columns(reason=other)
        headers = [col(header).replace("", "-") for header in ("agent", "referrer") if header in keys]
        fields = fields.with_columns(*headers, time=pl.when(asks).then(time))
        return w3c.decoded(fields, cloudfront=True) if "x-edge-" in text else fields

    return Format(name, signature, (cut,), zone="UTC" if name == "caddy" or "x-edge-" in text else "")


def _parse_map(text: str) -> dict[str, list[str]]:
    keys = {}
    for entry in text.split(","):
        field, _, names = (part.strip() for part in entry.partition("="))
        if (field := _SYNONYMS.get(field, field)) not in FIELDS or not names:
            raise BadFormat(f"“{entry}” is not FIELD=KEY. The fields are {', '.join(FIELDS)}.")
        keys[field] = names.split("|")
    if "time" not in keys or keys.keys().isdisjoint(["request", "target", "status"]):
        raise BadFormat("A JSON map needs time=KEY, and one of request, target and status.")
    _check_keys(set(chain.from_iterable(keys.values())))
    return keys


def _check_keys(keys: set[str]) -> None:
    for key in sorted(keys):
        if "[]" in (name := key.removesuffix("[]")) or not all(re.match(r"[^*^]", step) for step in name.split(".")):
            raise BadFormat(f"“{key}” is no key. Write a.b for one within an object, and [] only at the end.")
        if other := min((each for each in keys - {key} if each.startswith((f"{name}.", f"{name}[]"))), default=""):
            raise BadFormat(f"“{key}” and “{other}” can't both be in a map: {name} is a text, a list or an object.")


def _objects(lines: pl.Series) -> pl.Series:
    """Each line's object, without what Caddy's console encoder puts before it."""
    if not (lines.str.starts_with("{") & lines.str.ends_with("}")).all():
        lines = lines.str.strip_chars().str.replace(r"^[^{]*\t\{", "{")
    return lines


def decode(lines: pl.Series, schema: dict[str, Any], *, screened: bool = False) -> pl.DataFrame:
    """A row for each line, of nulls if it is no JSON object. Polars fails a whole column for one such line."""
    if lines.str.contains("\\x", literal=True).any():
        lines = lines.str.replace_many(_NOT_JSON)
    lines = lines.set(~(lines.str.starts_with("{") & lines.str.ends_with("}")).fill_null(False), "{}")
    with suppress(pl.exceptions.ComputeError):
        text = lines.str.join("\n").cast(pl.Binary).item()
        return pl.read_ndjson(text, schema=schema, ignore_errors=True) if text else pl.DataFrame(schema=schema)
    if not screened:
        return decode(lines.set(lines.str.json_path_match("$").is_null(), "{}"), schema, screened=True)
    half = lines.len() // 2
    parts = [lines.head(half), lines.slice(half)] if half else [pl.Series(["{}"])]
    return pl.concat(decode(part, schema, screened=True) for part in parts)


def _schema(keys: list[str]) -> dict[str, Any]:
    """A dotted key may be one key, or a path through objects: ask for both."""
    schema: dict[str, Any] = {key.removesuffix("[]"): pl.List(pl.String) if "[]" in key else pl.String for key in keys}
    for outer in {key.split(".")[0] for key in keys if "." in key}:
        schema[outer] = pl.Struct(_schema([key.split(".", 1)[1] for key in keys if key.startswith(f"{outer}.")]))
    return schema


def _value(key: str) -> pl.Expr:
    name = key.removesuffix("[]")
    outer, *inner = name.split(".")
    nested = col(outer)
    for step in inner:
        nested = nested.struct.field(step)
    found = [col(name), nested] if inner else [nested]
    return pl.coalesce(each.list.first() if "[]" in key else each for each in found)


def _guess(lines: list[str]) -> Format | None:
    """A map from the usual keys, of those that a file's first lines have."""
    present = {key.lower(): key for line in lines for key in _keys(line)}
    found = {}
    for field in (field for field in FIELDS if field != "end"):
        nginx = [name for name, meaning in log_format.NGINX.items() if meaning == field]
        usual = [*nginx, *w3c.COLUMNS.get(field, "").split(), *_USUAL_KEYS.get(field, "").split(), field]
        if keys := [present[key] for key in dict.fromkeys(usual) if key in present]:
            found[field] = "|".join(keys)
    if "address" not in found and "host" in present:  # as Fluentd and Tomcat call the client
        found["address"] = present["host"]
        found["vhost"] = "|".join(key for key in found["vhost"].split("|") if key != present["host"])
        found = {field: keys for field, keys in found.items() if keys}
    if "time" not in found and "date" in found:
        found["time"] = found.pop("date")
    elif "c-ip" not in present:
        found.pop("date", None)
    if not ({"time", "status"} <= found.keys() and {"request", "target"} & found.keys()):
        return None
    return mapped("json", ",".join(f"{field}={keys}" for field, keys in found.items()))


def _keys(line: str) -> Iterator[str]:
    unescaped = re.sub(r"\\.", "", line)
    with suppress(ValueError, AttributeError, RecursionError):
        yield from (key for key, value in json.loads(unescaped).items() if not isinstance(value, dict))


FORMATS = [
    mapped("caddy", CADDY, r'^(?:[^{]*\t)?\{.*"request": ?\{.*"(?:remote_ip|remote_addr)": ?"'),
    mapped("traefik", TRAEFIK, r'^\{.*"DownstreamStatus": ?[0-9]'),
    mapped("cloudflare", CLOUDFLARE, r'^\{.*"Edge(?:Start|End)Timestamp": ?["0-9]'),
    Format("json", r'^\s*\{\s*"', (), refine=_guess),
]
