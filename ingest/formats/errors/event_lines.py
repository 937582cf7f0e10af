"""The format of error logs: which lines make up one event, wherever a log is cut into pieces.

A log's last events may still grow. Their lines are its `headers`, so they are read again with the next piece. One
more line leads them: the latest earlier one with a time, which dates the lines that have none.
"""

import re
from dataclasses import dataclass

import polars as pl

from ingest.formats.base import ERROR, Format, reject_all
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
    """The lines that make up one event."""

    head: Head | None
    index: int  # of its first line
    offset: int  # of its first line, in characters
    lines: list[str]


def gather_events(lines: list[str], *, resumed: bool = False) -> list[EventLines]:
    """Put every line into one event. Where a log is `resumed`, the first line is only there for its time."""
    first_real = int(resumed)  # no line joins an event before this one
    events: list[EventLines] = []
    offset = 0
    latest_nginx = -1  # the place of the latest event with a head, if that head is nginx's
    for index, line in enumerate(lines):
        head = head_of(line)
        if not head and latest_nginx >= first_real and _ends_nginx_message(events[latest_nginx], line, offset):
            # All the lines since belong to that message, even if it seemed to have ended.
            events[latest_nginx].lines = lines[events[latest_nginx].index : index + 1]
            del events[latest_nginx + 1 :]
        elif len(events) > first_real and _continues_event(events[-1], line, head, offset):
            events[-1].lines.append(line)
        else:
            if head and head.server == NGINX:
                latest_nginx = len(events)
            elif head:
                latest_nginx = -1
            events.append(EventLines(head, index, offset, [line]))
        offset += len(line) + 1
    return events


def _ends_nginx_message(event: EventLines, line: str, offset: int) -> bool:
    return offset - event.offset < NGINX_LIMIT and bool(TRAILER.search(line))


def _continues_event(event: EventLines, line: str, head: Head | None, offset: int) -> bool:
    """Tell whether a line, with this head and offset, belongs to the event before it.

    In a shared log, a stray line may be another site's. So it joins only where its server writes such lines.
    """
    if len(event.lines) >= MOST_LINES or len(line) > LONGEST_CONTINUATION:
        return False
    first = event.head
    if head:
        if not first or head.server != first.server or head.server == NGINX:
            return False
        return _have_same_writer(first, head) and _continues_after_head(event, line[head.end :], head)

    if not line.strip():
        return True
    if not first:
        return _is_part_of_trace(line, event.lines[-1])
    if first.server == NGINX:
        unfinished = offset - event.offset < NGINX_LIMIT and not any(map(TRAILER.search, event.lines))
        return unfinished and bool(first.fields.get("stream") or _TRACE.match(line))
    return first.server in (PHP, TOMCAT)


def _have_same_writer(first: Head, head: Head) -> bool:
    return all(first.fields.get(name) == head.fields.get(name) for name in ("pid", "client", "name", "later_name"))


def _continues_after_head(event: EventLines, message: str, head: Head) -> bool:
    """Tell whether a message goes on with the event. Some servers put their own head before each line of a trace."""
    if event.head and head.fields.get("stream") and event.head.fields.get("stream"):
        # Both relay a program's output. Lines of one moment belong together, until PHP begins a new message.
        if _TRACE.match(message):
            return True
        return head.clock() == event.head.clock() and not _PHPS_FIRST.match(message)
    return _is_part_of_trace(message, event.lines[-1][head.end :])


def _is_part_of_trace(message: str, before: str) -> bool:
    """Tell whether a message is a line of a stack trace. Python's ends with the exception, after an indented line."""
    if _TRACE.match(message):
        return True
    return before.startswith("    ") and bool(_PYTHONS_LAST.match(message))


def unwrap_lines(layout: Layout, blocks: list[bytes]) -> pl.DataFrame:
    """Split blocks into lines, and take their wrappers off."""
    return layout.unwrap(split_lines(blocks).to_frame().with_columns(file=0))


def measure_lines(layout: Layout, blocks: list[bytes], lines: list[str]) -> torn_messages.Text:
    """Give each of the lines that `unwrap_lines` made of these blocks the size with which its server wrote it."""
    if layout.wrappers:
        sizes = [torn_messages.estimate_size(line) for line in lines]
    else:
        sizes = []
        for block in blocks:
            sizes += [len(raw) + 1 for raw in block.removesuffix(b"\n").split(b"\n")]
    # The first line is only there for its time, and may come from far back. No message reaches across it.
    lines = ["", *lines[1:]]
    sizes = [NGINX_LIMIT, *sizes[1:]]
    return torn_messages.Text(lines, sizes, exact=not layout.wrappers, unterminated=not blocks[-1].endswith(b"\n"))


def first_open_line(headers: bytes, next_line: int) -> int:
    """Return the number of the line at which a log's open events begin. `next_line` follows its last whole line."""
    open_lines = max(0, headers.count(b"\n") - 1)  # the first header is only there for its time
    return next_line - open_lines


def _find_headers_after(layout: Layout, headers: bytes, data: bytes) -> bytes:
    """Return the log's headers after `data`: a line with a time, and then the lines of the events that may grow."""
    data = data[: data.rfind(b"\n") + 1]  # whole lines only
    if not data:
        return headers

    # Mostly the end of the data is enough to tell. It is if an event surely begins there, with enough lines before it.
    if len(data) > TAIL_BYTES:
        tail = data[data.find(b"\n", -TAIL_BYTES) + 1 :]
        if tail:
            passed, measured = _read_up_to_first_open(layout, tail)
            has_context = measured.earliest_start(passed[-1].index) > 1
            if has_context and any(map(_surely_begins_event, passed[2:])):
                return _cut_headers(tail, passed)
    text = (headers or b"\n") + data
    passed, _measured = _read_up_to_first_open(layout, text)
    return _cut_headers(text, passed)


def _cut_headers(text: bytes, passed: list[EventLines]) -> bytes:
    """Cut the headers out of a text, given its events up to the first open one."""
    raw_lines = text.split(b"\n")
    *closed, first_open = passed
    dated_line = b""
    if not _surely_begins_event(first_open):
        for event in reversed(closed):
            if event.head and event.head.clock():
                dated_line = raw_lines[event.index]
                break
    return b"\n".join([dated_line, *raw_lines[first_open.index :]])


def _read_up_to_first_open(layout: Layout, data: bytes) -> tuple[list[EventLines], torn_messages.Text]:
    """Return the events that no later line can change, followed by the first that one can; and the measured lines."""
    lines = unwrap_lines(layout, [data])["line"].to_list()
    text = measure_lines(layout, [data], lines)
    events = gather_events(lines, resumed=True)

    # Lines join an event by their characters, and are torn from it by their bytes.
    characters = sum(map(len, text.lines)) + len(text.lines)
    passed = events[:2]
    for event in events[2:]:
        characters_since = characters - event.offset
        bytes_since = text.offsets[-1] - text.offsets[event.index]
        if min(characters_since, bytes_since) >= NGINX_LIMIT:
            passed.append(event)

    # Read again without its beginning, the rest of a torn message would pass for real events.
    first_open = passed[-1].index
    cut_tears = [tear for tear in torn_messages.find_tears(text) if first_open in tear]
    start = min((tear.start for tear in cut_tears), default=first_open)
    while len(passed) > 2 and passed[-1].index > start:
        passed.pop()
    return passed, text


def _surely_begins_event(event: EventLines) -> bool:
    """Tell whether an event's first line has its own time, and would begin an event whatever came before it."""
    head = event.head
    if not (head and head.clock()):
        return False
    if head.server == NGINX:
        return True
    message = event.lines[0][head.end :]
    is_relayed = head.fields.get("stream") and not _PHPS_FIRST.match(message)
    return not (is_relayed or _TRACE.match(message) or event.index < 2)


def measure_known_share(lines: list[str]) -> float:
    """Return the share of the events in these lines that begin as some server's do."""
    events = [event for event in gather_events(lines) if event.lines[0].strip()]
    return sum(event.head is not None for event in events) / max(1, len(events))


def blank_quoted_lines(lines: list[str]) -> list[str]:
    """Blank the lines that nginx or PHP quotes in an event, since a visitor can make them look like an access log's."""
    if not any(map(line_starts.head_of, lines)):
        return lines
    result = []
    for event in gather_events(lines):
        first, *rest = event.lines
        if event.head and event.head.server in (NGINX, PHP) and event.head.clock():
            rest = [""] * len(rest)
        result += [first, *rest]
    return result


FORMAT = Format(
    "error",
    signature="",
    # `event_rows` reads error logs. This cut is only reached if one is read as an access log.
    cuts=(lambda lines: reject_all(lines, "this log was first loaded as an access log"),),
    kind=ERROR,
    unfinished=_find_headers_after,
)
