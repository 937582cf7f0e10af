"""Telling a file's layout from its first lines."""

import io
import re
from collections.abc import Iterator
from datetime import date
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

import polars as pl

from ingest.formats import balancers, beacons, jsonlines, log_format, ncsa, w3c, wrappers
from ingest.formats.base import BadFormat, Format, Zones
from ingest.formats.errors import event_lines
from ingest.formats.layout import Layout
from ingest.formats.wrappers import WRAPPERS, Wrapper

# A line goes to the first format whose signature it fits, so the order matters.
_MODULES = (w3c, jsonlines, balancers, beacons, ncsa, wrappers)
FORMATS: dict[str, Format] = {format.name: format for module in _MODULES for format in module.FORMATS}
VERSION = 1  # raise it with each new format, so that files skipped as unknown get another look
SAMPLES = (24, 5000)  # lines; the second only if the first tells nothing
ERROR_SAMPLE = 500  # lines
SAMPLE_LINE_BYTES = 40_000
MAX_WRAPPERS = 4
LEAST_KNOWN = 0.25  # of the events of an error log
CARRIERS = ("docker", "cri", "syslog")  # the wrappers that are unmistakable around any text
_ERROR_LOG = re.compile(r"(?:errors?[._-]log|\.err)(?![a-z])[^/]*$", re.IGNORECASE)


@lru_cache(maxsize=64)
def chosen(text: str) -> Format:
    """Return the format that an operator gave: a name, a JSON map, or a string from a server's configuration."""
    name = text.strip().lower()
    if name in FORMATS:
        return FORMATS[name]
    if name == event_lines.FORMAT.name:
        return event_lines.FORMAT
    if text.startswith("json:"):
        return jsonlines.make_format("json", text.removeprefix("json:"))
    if log_format.is_template(text):
        return log_format.compile_template(text)
    raise BadFormat(
        f"There is no format “{text}”. Give one of {', '.join(FORMATS)}, error; or json:FIELD=KEY,…; "
        "or an Apache LogFormat or nginx log_format."
    )


def detect(block: bytes, format: str = "", zones: Zones = Zones(), name: str = "") -> Layout | None:  # noqa: B008
    """Find the layout that fits most of a file's first lines. If a `format` is given, no other access log's is tried.

    A container's log has errors among its requests, so a single request makes an access log. Not so in a file whose
    `name` is an error log's, where a visitor may have planted it. Such a file is read even if no line is known.
    """
    given = None
    if format:
        given = chosen(format)
    if given is event_lines.FORMAT:
        return _detect_error_log(block, zones, forced=True)
    has_error_log_name = bool(_ERROR_LOG.search(name))
    if has_error_log_name:
        layout = _detect_error_log(block, zones, forced=False)
        if layout:
            return layout
    return _detect_access_log(block, given, zones) or _detect_error_log(block, zones, forced=has_error_log_name)


def _read_sample(block: bytes, count: int) -> list[str]:
    lines = islice(io.BytesIO(block), count)
    return [line[:SAMPLE_LINE_BYTES].decode(errors="backslashreplace").rstrip("\r\n") for line in lines]


def _detect_error_log(block: bytes, zones: Zones, *, forced: bool) -> Layout | None:
    """Find the wrappers of an error log. Unless `forced`, return None if too few events are of a known shape."""
    lines = _read_sample(block, ERROR_SAMPLE)
    shares = {chain: event_lines.measure_known_share(inner) for chain, inner in _unwrap_stepwise(lines, ())}
    chain = max(shares, key=lambda chain: shares[chain])
    best_share = shares[chain]
    if not best_share:
        chain = _find_carrier(lines)
    if forced or best_share >= LEAST_KNOWN:
        return Layout(event_lines.FORMAT, chain, zones)
    return None


def _find_carrier(lines: list[str]) -> tuple[Wrapper, ...]:
    """Return the one of CARRIERS that is around the first line, if any is."""
    for wrapper in WRAPPERS:
        if wrapper.name in CARRIERS and lines and re.search(wrapper.signature, lines[0]):
            return (wrapper,)
    return ()


class _Candidate(NamedTuple):
    votes: int  # how many lines speak for it
    format: Format | None
    wrappers: tuple[Wrapper, ...]


def _detect_access_log(block: bytes, given: Format | None, zones: Zones) -> Layout | None:
    """Find the format and wrappers that most lines speak for. Of equals, take the one with the most wrappers."""
    for count in SAMPLES:
        lines = _read_sample(block, count)
        candidates = []
        for chain, inner in _unwrap_stepwise(lines, ()):
            if given:
                votes, format = _try_format(given, inner)
            else:
                votes, format = _elect_format(event_lines.blank_quoted_lines(inner))
            candidates.append(_Candidate(votes, format, chain))
        best = max(candidates, key=lambda candidate: (candidate.votes, len(candidate.wrappers)))
        if best.votes and best.format:
            return Layout(best.format, best.wrappers, zones)
        if len(lines) < count:  # there are no more lines to look at
            break
    return None


def _unwrap_stepwise(lines: list[str], chain: tuple[Wrapper, ...]) -> Iterator[tuple[tuple[Wrapper, ...], list[str]]]:
    """Yield the lines as they are, and again after each wrapper is taken off, with the chain of wrappers so far."""
    yield chain, lines
    if len(chain) >= MAX_WRAPPERS:
        return
    for wrapper in WRAPPERS:
        if any(map(re.compile(wrapper.signature).search, lines)):
            inner = wrapper.unwrap(pl.DataFrame({"line": lines, "file": 0}))["line"].to_list()
            yield from _unwrap_stepwise(inner, (*chain, wrapper))
            return


def _try_format(format: Format, lines: list[str]) -> tuple[int, Format | None]:
    """Count the lines that a given format parses. Return also the format, refined if it has no cuts of its own."""
    refined: Format | None = format
    if format.refine and not format.cuts:
        refined = format.refine(lines)
    if not refined or not refined.cuts:
        return 0, None
    # Any time will do for the formats that take theirs from a wrapper.
    frame = pl.DataFrame({"line": lines, "file": 0, "written": date.min, "wrapper_time": "2000-01-01T00:00:00Z"})
    return Layout(refined).parse(frame)["reason"].null_count(), refined


def _elect_format(lines: list[str]) -> tuple[int, Format | None]:
    """Return the format that most lines vote for, after the number of votes that it can claim."""
    votes = _count_votes(lines)

    def weigh(format: Format) -> int:
        # Lines without a vhost read alike as vhost_combined, so a minority with one is enough.
        if format.name == "vhost_combined":
            return 3 * votes[format]
        return votes[format]

    best = max(votes, key=weigh)
    if best in ncsa.FORMATS:  # its relatives read each other's lines, so it claims all the votes
        return sum(votes.values()), best
    return votes[best], best


def _count_votes(lines: list[str]) -> dict[Format, int]:
    """Let each line vote for the first format whose signature it fits."""
    votes = dict.fromkeys(FORMATS.values(), 0)
    for format in FORMATS.values():
        search = re.compile(format.signature).search
        others = [line for line in lines if not search(line)]
        votes[format] = len(lines) - len(others)
        if format.headers:  # a header speaks for all the lines
            votes[format] *= len(lines)
        if votes[format] and format.refine:
            refined = format.refine(lines)
            if refined:
                votes[refined] = votes.pop(format)
            else:
                votes[format] = 0
        lines = others
        if not lines:
            break
    return votes
