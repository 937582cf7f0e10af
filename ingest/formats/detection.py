"""Telling a file's layout from its first lines."""

import io
import re
from collections.abc import Iterator
from datetime import date
from functools import lru_cache
from itertools import islice

import polars as pl

from ingest.formats import balancers, beacons, jsonlines, log_format, ncsa, w3c, wrappers
from ingest.formats.base import BadFormat, Format, Zones
from ingest.formats.errors import event_lines
from ingest.formats.layout import Layout
from ingest.formats.wrappers import WRAPPERS, Wrapper

FORMATS: dict[str, Format] = {
    f.name: f for module in (w3c, jsonlines, balancers, beacons, ncsa, wrappers) for f in module.FORMATS
}
VERSION = 1  # raise it with each new format, so that files skipped as unknown get another look
SAMPLES = (24, 5000)  # lines; the second only if the first tells nothing
SAMPLE_LINE_BYTES = 40_000
MAX_WRAPPERS = 4
LEAST_KNOWN = 0.25  # of the events of an error log
CARRIERS = ("docker", "cri", "syslog")  # the wrappers that are unmistakable around any text
_ERROR_LOG = re.compile(r"(?:errors?[._-]log|\.err)(?![a-z])[^/]*$", re.IGNORECASE)


@lru_cache(maxsize=64)
def chosen(text: str) -> Format:
    """What an operator gave as a format: a name, a JSON map, or a string from a server's configuration."""
    if text.strip().lower() in FORMATS:
        return FORMATS[text.strip().lower()]
    if text.strip().lower() == event_lines.FORMAT.name:
        return event_lines.FORMAT
    if text.startswith("json:"):
        return jsonlines.mapped("json", text.removeprefix("json:"))
    if log_format.is_template(text):
        return log_format.compiled(text)
    raise BadFormat(
        f"There is no format “{text}”. Give one of {', '.join(FORMATS)}, error; or json:FIELD=KEY,…; "
        "or an Apache LogFormat or nginx log_format."
    )


def detect(block: bytes, format: str = "", zones: Zones = Zones(), name: str = "") -> Layout | None:  # noqa: B008
    """The layout that fits most lines. Of the formats of access logs, only one that is given is looked for.

    A container's log has errors among its requests, so a single request makes an access log. Not so in a file whose
    `name` is an error log's, where a visitor may have planted it. Such a file is read even if no line is known.
    """
    given = chosen(format) if format else None
    if given is event_lines.FORMAT:
        return _of_error_log(block, zones, forced=True)
    named_so = bool(_ERROR_LOG.search(name))
    if named_so and (layout := _of_error_log(block, zones, forced=False)):
        return layout
    return _of_access_log(block, given, zones) or _of_error_log(block, zones, forced=named_so)


def _sample(block: bytes, count: int) -> list[str]:
    lines = islice(io.BytesIO(block), count)
    return [line[:SAMPLE_LINE_BYTES].decode(errors="backslashreplace").rstrip("\r\n") for line in lines]


def _of_error_log(block: bytes, zones: Zones, *, forced: bool) -> Layout | None:
    lines = _sample(block, SAMPLES[-1] // 10)
    shares = {chain: event_lines.share_known(inner) for chain, inner in _unwrappings(lines, ())}
    chain = max(shares, key=shares.__getitem__)
    if not shares[chain]:
        chain = tuple(w for w in WRAPPERS if w.name in CARRIERS and lines and re.search(w.signature, lines[0]))[:1]
    return Layout(event_lines.FORMAT, chain, zones) if forced or max(shares.values()) >= LEAST_KNOWN else None


def _of_access_log(block: bytes, given: Format | None, zones: Zones) -> Layout | None:
    for count in SAMPLES:
        lines = _sample(block, count)
        fits = [
            (*(_try(given, inner) if given else _best(event_lines.without_quoted(inner))), chain)
            for chain, inner in _unwrappings(lines, ())
        ]
        votes, best, chain = max(fits, key=lambda fit: (fit[0], len(fit[2])))
        if votes and best:
            return Layout(best, chain, zones)
        if len(lines) < count:
            break
    return None


def _unwrappings(lines: list[str], chain: tuple[Wrapper, ...]) -> Iterator[tuple[tuple[Wrapper, ...], list[str]]]:
    yield chain, lines
    for wrapper in WRAPPERS if len(chain) < MAX_WRAPPERS else []:
        if any(map(re.compile(wrapper.signature).search, lines)):
            inner = wrapper.unwrap(pl.DataFrame({"line": lines, "file": 0}))["line"].to_list()
            yield from _unwrappings(inner, (*chain, wrapper))
            return


def _try(format: Format, lines: list[str]) -> tuple[int, Format | None]:
    """How many lines parse."""
    refined = format if format.cuts or not format.refine else format.refine(lines)
    if not (refined and refined.cuts):
        return 0, None
    frame = pl.DataFrame({"line": lines, "file": 0, "written": date.min, "wrapper_time": "2000-01-01T00:00:00Z"})
    return Layout(refined).parse(frame)["reason"].null_count(), refined


def _best(lines: list[str]) -> tuple[int, Format | None]:
    """Each line votes for the first format that it fits. A header speaks for all the lines."""
    votes = dict.fromkeys(FORMATS.values(), 0)
    for format in FORMATS.values():
        search = re.compile(format.signature).search
        left = [line for line in lines if not search(line)]
        votes[format] = (len(lines) - len(left)) * (len(lines) if format.headers else 1)
        if votes[format] and format.refine:
            refined = format.refine(lines)
            votes[refined or format] = votes.pop(format) if refined else 0
        if not (lines := left):
            break
    # Lines without a vhost read alike as vhost_combined, so a minority with one is enough.
    best = max(votes, key=lambda format: votes[format] * (3 if format.name == "vhost_combined" else 1))
    return sum(count for format, count in votes.items() if best in ncsa.FORMATS or format is best), best
