"""The format of error logs: which lines make up one event, wherever a log is cut into pieces.

A log's last events may still grow. Their lines are its `headers`, so they are read again with the next piece. One
more line leads them: the latest earlier one with a time, which dates the lines that have none.
"""

import re
from dataclasses import dataclass

import polars as pl

from ingest.formats.base import ERROR, Format, rejected
from ingest.formats.errors import line_starts, torn_messages
from ingest.formats.errors.line_starts import NGINX, NGINX_LIMIT, PHP, TOMCAT, TRAILER, Head, head_of
from ingest.formats.layout import Layout, split_lines

MOST_LINES = 1200  # of one event. Java prints up to 1,024 frames
LONGEST_CONTINUATION = 8192
TAIL_BYTES = 1 << 15
_TRACE = re.compile(
    r"[ \t]+\S|#\d+ |(?:PHP )?[Ss]tack trace(?:back)?:|PHP +\d+\. |Caused by: |Next [\w\\]+[: ]|\.\.\. \d+ "
    r"|(?:[\w$]+\.)+[\w$]*(?:Error|Exception)\b"
)
_PYTHONS_LAST = re.compile(r"[\w.]+(?::|$)")
_PHPS_FIRST = re.compile(r" ?(?:NOTICE: |PHP message: |PHP )")


@dataclass(slots=True)
class EventLines:
    head: Head | None
    index: int  # of its first line
    offset: int  # in characters
    lines: list[str]


def events_in(lines: list[str], *, resumed: bool = False) -> list[EventLines]:
    """Every line is in one event. Where a log is `resumed`, the first line is only there for its time."""
    events: list[EventLines] = []
    offset, opener = 0, -1  # the latest event with a head, if that is nginx's
    for index, line in enumerate(lines):
        head = head_of(line)
        if not head and opener >= resumed and offset - events[opener].offset < NGINX_LIMIT and TRAILER.search(line):
            events[opener].lines = lines[events[opener].index : index + 1]  # even if it seemed to have ended
            del events[opener + 1 :]
        elif len(events) > resumed and _continues(events[-1], line, head, offset):
            events[-1].lines.append(line)
        else:
            if head:
                opener = len(events) if head.server == NGINX else -1
            events.append(EventLines(head, index, offset, [line]))
        offset += len(line) + 1
    return events


def _continues(event: EventLines, line: str, head: Head | None, offset: int) -> bool:
    """In a shared log, a stray line may be another site's. So it joins only where its server writes such lines."""
    first = event.head
    if head and (not first or head.server != first.server or head.server == NGINX):
        return False
    if len(event.lines) >= MOST_LINES or len(line) > LONGEST_CONTINUATION:
        return False
    if head and first:
        return _same_writer(first, head) and _goes_on(event, line[head.end :], head)
    if not line.strip() or (first and first.server in (PHP, TOMCAT)):
        return True
    if first and first.server == NGINX:
        unfinished = offset - event.offset < NGINX_LIMIT and not any(map(TRAILER.search, event.lines))
        return unfinished and bool(first.fields.get("stream") or _TRACE.match(line))
    return not first and _in_trace(line, event.lines[-1])


def _same_writer(first: Head, head: Head) -> bool:
    return all(first.fields.get(name) == head.fields.get(name) for name in ("pid", "client", "name", "later_name"))


def _goes_on(event: EventLines, message: str, head: Head) -> bool:
    """Some servers put their own head before each line of a trace."""
    if event.head and head.fields.get("stream") and event.head.fields.get("stream"):
        return bool(_TRACE.match(message)) or (head.clock() == event.head.clock() and not _PHPS_FIRST.match(message))
    return _in_trace(message, event.lines[-1][head.end :])


def _in_trace(message: str, before: str) -> bool:
    return bool(_TRACE.match(message) or (before.startswith("    ") and _PYTHONS_LAST.match(message)))


def lines_in(layout: Layout, blocks: list[bytes]) -> pl.DataFrame:
    """Without their wrappers."""
    return layout.unwrap(split_lines(blocks).to_frame().with_columns(file=0))


def measure_lines(layout: Layout, blocks: list[bytes], lines: list[str]) -> torn_messages.Text:
    """Give each of the lines that `lines_in` made of these blocks the size with which its server wrote it."""
    if layout.wrappers:
        sizes = [torn_messages.estimate_size(line) for line in lines]
    else:
        sizes = [len(raw) + 1 for block in blocks for raw in block.removesuffix(b"\n").split(b"\n")]
    # The first line is only there for its time, and may come from far back. No message reaches across it.
    lines, sizes = ["", *lines[1:]], [NGINX_LIMIT, *sizes[1:]]
    return torn_messages.Text(lines, sizes, exact=not layout.wrappers, unterminated=not blocks[-1].endswith(b"\n"))


def first_open_line(headers: bytes, next_line: int) -> int:
    """The number of the line at which a log's open events begin, from that of the line after its last whole one."""
    return next_line - max(0, headers.count(b"\n") - 1)


def _unfinished(layout: Layout, headers: bytes, data: bytes) -> bytes:
    """The headers after `data`. Mostly its end is enough to tell them."""
    if not (data := data[: data.rfind(b"\n") + 1]):
        return headers
    tail = data[data.find(b"\n", -TAIL_BYTES) + 1 :] if len(data) > TAIL_BYTES else b""
    for text in filter(None, [tail, (headers or b"\n") + data]):
        lines = lines_in(layout, [text])["line"].to_list()
        measured = measure_lines(layout, [text], lines)
        passed = _up_to_first_open(events_in(lines, resumed=True), measured)
        has_context = measured.earliest_start(passed[-1].index) > 1
        if text is not tail or (has_context and any(map(_surely_begins, passed[2:]))):
            break
    raw = text.split(b"\n")
    dated = next((raw[event.index] for event in reversed(passed[:-1]) if event.head and event.head.clock()), b"")
    return b"\n".join([b"" if _surely_begins(passed[-1]) else dated, *raw[passed[-1].index :]])


def _up_to_first_open(events: list[EventLines], text: torn_messages.Text) -> list[EventLines]:
    """Return the events that no later line can change, followed by the first that one can."""
    # Lines join an event by their characters, and are torn from it by their bytes.
    characters = sum(map(len, text.lines)) + len(text.lines)
    passed = events[:2]
    for event in events[2:]:
        if min(characters - event.offset, text.offsets[-1] - text.offsets[event.index]) >= NGINX_LIMIT:
            passed.append(event)

    # Read again without its beginning, the rest of a torn message would pass for real events.
    first_open = passed[-1].index
    cut_tears = [tear for tear in torn_messages.find_tears(text) if first_open in tear]
    start = min((tear.start for tear in cut_tears), default=first_open)
    while len(passed) > 2 and passed[-1].index > start:
        passed.pop()
    return passed


def _surely_begins(event: EventLines) -> bool:
    """Whatever came before, this line begins an event, and has its own time."""
    head = event.head
    if not (head and head.clock()):
        return False
    message = event.lines[0][head.end :]
    relayed = head.fields.get("stream") and not _PHPS_FIRST.match(message)
    return head.server == NGINX or not (relayed or _TRACE.match(message) or event.index < 2)


def share_known(lines: list[str]) -> float:
    """Of the events in these lines, how many begin as some server's do."""
    events = [event for event in events_in(lines) if event.lines[0].strip()]
    return sum(event.head is not None for event in events) / max(1, len(events))


def without_quoted(lines: list[str]) -> list[str]:
    """Blank where nginx or PHP quotes a line, which a visitor can make look like an access log's."""
    if not any(map(line_starts.head_of, lines)):
        return lines
    quoting = (NGINX, PHP)
    return [
        "" if number and event.head and event.head.server in quoting and event.head.clock() else line
        for event in events_in(lines)
        for number, line in enumerate(event.lines)
    ]


FORMAT = Format(
    "error",
    "",
    (lambda lines: rejected(lines, "this log was first loaded as an access log"),),
    kind=ERROR,
    unfinished=_unfinished,
)
