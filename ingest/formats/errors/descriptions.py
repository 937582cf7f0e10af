"""What an event's text says: its level, the pattern that its repeats share, and its details. No Django here."""

import hashlib
import re
from functools import lru_cache
from typing import Any

from ingest.formats.errors.line_starts import (
    APACHE,
    LIGHTTPD,
    NGINX,
    PHP_ERROR,
    SECOND_LINE_LEVEL,
    TRAILER,
    Head,
    head_of,
    level_named,
)

PATTERN_LENGTH = 300
_SOURCE = re.compile(r" in (/[^\s:]{1,500})(?: on line |:)(\d{1,9})")
_END = re.compile(r"\n|\\n|, client: |, referer: |Stack trace:")
_EXCEPTION = re.compile(r"^\s*((?:[\w$]+\.)*[\w$]*(?:Error|Exception))\b", re.MULTILINE)
_PATH = re.compile(r"""(?:(?<=["'(])(?:/|\w+://)[^"')]*|(?<=: )/\S*|(?<=directory )/\S*|(?<=\[)/[^\]]*)""")
_NUMBER = re.compile(r"(?<![\w(%])(?:[0-9][0-9a-fx.:-]*|[0-9a-f-]{16,})(?<![.:-])")
_CODE = re.compile(r"(?:\(-?\d+\)[^:]*: )?(AH\d{5}): ")
_PORT = re.compile(r"(?<=\d):\d+$")


def level_of(head: Head | None, text: str) -> str:
    if not head:
        return ""
    if head.server not in (NGINX, APACHE) and (found := PHP_ERROR.match(text, _gist(head, text))):
        return level_named(found["php"])
    if word := head.fields.get("level"):
        return level_named(word)
    if head.server == LIGHTTPD:  # which logs none
        return "notice" if text.startswith(("server started", "server stopped", "logfiles cy"), head.end) else "error"
    return level_named(found[1]) if (found := SECOND_LINE_LEVEL.match(text, text.find("\n") + 1)) else ""


def group_of(head: Head | None, text: str) -> tuple[int, str]:
    """The message without what varies between repeats, and a number for that which no release may change."""
    start = _gist(head, text) if head else 0
    if head and head.fields.get("half"):  # the message is on the second line
        start = text.find("\n") + 1
    end = _END.search(text, start + 1, start + 2000)
    line = text[start : end.start() if end else start + 2000]
    thrown = _EXCEPTION.search(text, end.start(), end.start() + 20_000) if end and end[0] == "\n" else None
    return _pattern(_PATH.sub("…", line) if "/" in line else line, thrown[1] if thrown else "")


def _gist(head: Head, text: str) -> int:
    """Where the message begins. FastCGI joins all of a request's PHP messages, and a fatal one is the last."""
    return max(head.end, text.rfind("PHP message: "))


@lru_cache(maxsize=4096)
def _pattern(line: str, thrown: str) -> tuple[int, str]:
    line, where = line.removeprefix("PHP message: "), ""
    if source := _SOURCE.search(line):
        line, where = line[: source.start()], f" in {source[1]}:{source[2]}"
    pattern = _NUMBER.sub("#", line.strip()[:PATTERN_LENGTH]) + where + (f" ({thrown})" if thrown else "")
    return int.from_bytes(hashlib.blake2b(pattern.encode(), digest_size=8).digest()) >> 1, pattern


def details_of(text: str) -> dict[str, Any]:
    """For the events that are shown. A visitor can forge `client` and `source`: nothing is decided by them."""
    head = head_of(text.partition("\n")[0])
    fields, message = (head.fields, text[head.end :]) if head else ({}, text)
    client = fields.get("client")
    if client and fields.get("pid"):  # Apache 2.4 adds the port
        client = _PORT.sub("", client) if "." in client or client.count(":") > 2 else client
    if head and head.server == NGINX and (trailer := TRAILER.search(message)):
        client = trailer[1]
    code, source, pid = _CODE.match(message), _SOURCE.search(message), fields.get("pid")
    relayed = fields.get("stream") if head and head.server != NGINX else None
    return {
        "message": (fields.get("cause") or relayed or "") + message,
        "format": head and head.server,
        "module": fields.get("module") or None,
        "pid": int(pid[:18]) if pid else None,
        "client": client,
        "code": code and code[1],
        "source": source and f"{source[1]}:{source[2]}",
    }
