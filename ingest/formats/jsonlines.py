"""Logs of one JSON object a line: Caddy, Traefik, Cloudflare, and any other through a map of its fields."""

import json
import re
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from typing import Any

import polars as pl
from polars import col

from ingest.formats import log_directives, w3c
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
_OF_A_REQUEST = ("request", "target", "status")  # an entry with none of these is about something else
# nginx writes \xNN unless told escape=json, and so does our reading of stray bytes. JSON has no such escape.
_NOT_JSON = {"\\\\": "\\\\", **{f"\\x{n}": f"\\u00{n}" for n in "01234567"}}
_NOT_JSON |= {f"\\x{n}": f"%{n.upper()}" for n in "89abcdefABCDEF"}


@lru_cache(maxsize=256)
def make_format(name: str, text: str, signature: str = "") -> Format:
    """Make the format for a map such as time=ts,address=req.ip,request=req.line."""
    keys = _parse_map(text)
    is_caddy = name == "caddy"
    is_cloudfront = "x-edge-" in text

    def cut(lines: pl.DataFrame) -> pl.DataFrame:
        schema = _build_schema(["logger", *chain.from_iterable(keys.values())])
        objects = decode(_extract_objects(lines["line"]), schema)
        values = {field: pl.coalesce(map(_read_key, choices)) for field, choices in keys.items()}
        fields = objects.select(**values)
        time = col("time")
        if is_caddy:  # its console encoder puts the time and the logger before the object
            time = time.fill_null(split(lines["line"], "\t", "time", "rest")["time"])
            logger = objects["logger"].fill_null(lines["line"].str.extract(r"^[^{]*?\t(http\.[^\t]*)\t"))
            reason = pl.when(~logger.str.starts_with("http.log.access")).then(pl.lit("it is no access entry"))
            fields = fields.with_columns(reason=reason)
        # JSON logs have "" where other formats have "-", for a header that was not sent.
        headers = [col(header).replace("", "-") for header in ("agent", "referrer") if header in keys]
        is_request = pl.any_horizontal(col(field).is_not_null() for field in _OF_A_REQUEST if field in keys)
        fields = fields.with_columns(*headers, time=pl.when(is_request).then(time))
        if is_cloudfront:
            return w3c.decode_fields(fields, cloudfront=True)
        return fields

    if is_caddy or is_cloudfront:
        return Format(name, signature, (cut,), zone="UTC")
    return Format(name, signature, (cut,))


def _parse_map(text: str) -> dict[str, list[str]]:
    """Return each field's keys, or raise BadFormat."""
    keys = {}
    for entry in text.split(","):
        field, _, names = (part.strip() for part in entry.partition("="))
        field = _SYNONYMS.get(field, field)
        if field not in FIELDS or not names:
            raise BadFormat(f"“{entry}” is not FIELD=KEY. The fields are {', '.join(FIELDS)}.")
        keys[field] = names.split("|")
    if "time" not in keys or keys.keys().isdisjoint(_OF_A_REQUEST):
        raise BadFormat("A JSON map needs time=KEY, and one of request, target and status.")
    _check_keys(set(chain.from_iterable(keys.values())))
    return keys


def _check_keys(keys: set[str]) -> None:
    """Raise BadFormat if a key is malformed, or if two keys disagree about the type of a value."""
    for key in sorted(keys):
        name = key.removesuffix("[]")
        # Polars would take a name that begins with * or ^ for a pattern.
        has_plain_steps = all(re.match(r"[^*^]", step) for step in name.split("."))
        if "[]" in name or not has_plain_steps:
            raise BadFormat(f"“{key}” is no key. Write a.b for one within an object, and [] only at the end.")
        clashing = [other for other in keys - {key} if other.startswith((f"{name}.", f"{name}[]"))]
        if clashing:
            other = min(clashing)
            raise BadFormat(f"“{key}” and “{other}” can't both be in a map: {name} is a text, a list or an object.")


def _extract_objects(lines: pl.Series) -> pl.Series:
    """Return each line's object, without what Caddy's console encoder puts before it."""
    if not (lines.str.starts_with("{") & lines.str.ends_with("}")).all():
        lines = lines.str.strip_chars().str.replace(r"^[^{]*\t\{", "{")
    return lines


def decode(lines: pl.Series, schema: dict[str, Any], *, screened: bool = False) -> pl.DataFrame:
    """Decode each line into a row, which is all null if the line is no JSON object.

    Polars fails a whole column for one bad line. The lines are then `screened` for valid JSON, and if that is not
    enough, halved until the bad one stands alone.
    """
    if lines.str.contains("\\x", literal=True).any():
        lines = lines.str.replace_many(_NOT_JSON)
    has_braces = (lines.str.starts_with("{") & lines.str.ends_with("}")).fill_null(False)
    lines = lines.set(~has_braces, "{}")
    with suppress(pl.exceptions.ComputeError):
        text = lines.str.join("\n").cast(pl.Binary).item()
        if not text:
            return pl.DataFrame(schema=schema)
        return pl.read_ndjson(text, schema=schema, ignore_errors=True)

    if not screened:
        is_invalid = lines.str.json_path_match("$").is_null()
        return decode(lines.set(is_invalid, "{}"), schema, screened=True)
    half = lines.len() // 2
    if half:
        parts = [lines.head(half), lines.slice(half)]
    else:
        parts = [pl.Series(["{}"])]
    return pl.concat(decode(part, schema, screened=True) for part in parts)


def _build_schema(keys: list[str]) -> dict[str, Any]:
    """Build the schema that reads these keys. A dotted key may be one key or a path through objects, so it has both."""
    schema: dict[str, Any] = {}
    for key in keys:
        if "[]" in key:
            schema[key.removesuffix("[]")] = pl.List(pl.String)
        else:
            schema[key] = pl.String
    for outer in {key.split(".")[0] for key in keys if "." in key}:
        inner_keys = [key.split(".", 1)[1] for key in keys if key.startswith(f"{outer}.")]
        schema[outer] = pl.Struct(_build_schema(inner_keys))
    return schema


def _read_key(key: str) -> pl.Expr:
    """Make the expression that reads one key of a map from the decoded objects."""
    name = key.removesuffix("[]")
    places = [col(name)]
    outer, *inner = name.split(".")
    if inner:
        nested = col(outer)
        for step in inner:
            nested = nested.struct.field(step)
        places.append(nested)
    if "[]" in key:
        places = [place.list.first() for place in places]
    return pl.coalesce(places)


def _guess_format(lines: list[str]) -> Format | None:
    """Make a map from the usual keys that a file's first lines have. Return None if they are no access log's."""
    present = {}  # each key as it is spelt, by its lower case
    for line in lines:
        for key in _list_keys(line):
            present[key.lower()] = key
    found = {}
    for field in FIELDS:
        if field == "end":  # a key of that name could mean anything
            continue
        keys = [present[key] for key in _list_usual_keys(field) if key in present]
        if keys:
            found[field] = keys

    if "address" not in found and "host" in present:  # Fluentd and Tomcat call the client `host`
        found["address"] = [present["host"]]
        found["vhost"].remove(present["host"])
        if not found["vhost"]:
            del found["vhost"]
    # Only W3C's columns have the date and the time of day apart.
    if "time" not in found and "date" in found:
        found["time"] = found.pop("date")
    elif "c-ip" not in present:
        found.pop("date", None)

    has_request = "request" in found or "target" in found
    if not (has_request and "time" in found and "status" in found):
        return None
    return make_format("json", ",".join(f"{field}={'|'.join(keys)}" for field, keys in found.items()))


def _list_usual_keys(field: str) -> list[str]:
    """List the keys that a field usually has, the preferred one first."""
    keys = [name for name, meaning in log_directives.NGINX.items() if meaning == field]
    keys += w3c.COLUMNS.get(field, "").split()
    keys += _USUAL_KEYS.get(field, "").split()
    keys.append(field)
    return list(dict.fromkeys(keys))


def _list_keys(line: str) -> list[str]:
    """List a line's keys whose values are no objects. A line that is no JSON object has none."""
    without_escapes = re.sub(r"\\.", "", line)  # some of them may not be JSON's
    try:
        return [key for key, value in json.loads(without_escapes).items() if not isinstance(value, dict)]
    except (ValueError, AttributeError, RecursionError):
        return []


FORMATS = [
    make_format("caddy", CADDY, r'^(?:[^{]*\t)?\{.*"request": ?\{.*"(?:remote_ip|remote_addr)": ?"'),
    make_format("traefik", TRAEFIK, r'^\{.*"DownstreamStatus": ?[0-9]'),
    make_format("cloudflare", CLOUDFLARE, r'^\{.*"Edge(?:Start|End)Timestamp": ?["0-9]'),
    Format("json", r'^\s*\{\s*"', (), refine=_guess_format),
]
