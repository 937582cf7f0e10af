"""Bounding the time, memory and number of one reader's reports, so that they can't starve the others'.

A request or a worker opens an allowance, and the code that gathers rows tells it what it holds. A command has none.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from django.conf import settings
from django.http import HttpRequest, HttpResponseBase, StreamingHttpResponse
from django.utils.translation import gettext as _

from customers import guards
from ingest import locks
from reports.wording import units
from reports.wording.exceptions import BadQuery, Busy

RUNNING, ADMITTED = 2, 5  # heavy reports of one reader, on all web servers. Those between the two wait their turn
LONGEST_WAIT = 20  # seconds
HEAVY_BYTES = 16 << 20
ROW_BYTES = 1000  # about what a row takes on its way into a file


@dataclass
class Allowance:
    seconds: float
    reader: Callable[[], str] | None = None  # who takes turns
    begun: float = field(default_factory=time.monotonic)
    held: dict[object, int] = field(default_factory=dict)
    turns: list[str] = field(default_factory=list)

    def take_turn(self) -> None:
        """Turns are locks in Postgres, so those of a process that has died are free again."""
        if self.reader is None or self.turns:
            return
        reader, give_up = self.reader(), time.monotonic() + LONGEST_WAIT
        if self._take(f"admit {reader}", ADMITTED):
            while time.monotonic() < give_up:
                if self._take(f"run {reader}", RUNNING):
                    return
                time.sleep(0.05)
        self.close()
        raise Busy(_("Several of your reports are being counted. Try again when one of them is done."))

    def _take(self, name: str, count: int) -> bool:
        for number in range(count):
            turn = locks.of_turn(name, number)
            if locks.acquire(turn, wait=False):
                self.turns.append(turn)
                return True
        return False

    def close(self) -> None:
        locks.release(*self.turns)
        self.turns = []


_current: ContextVar[Allowance | None] = ContextVar("allowance", default=None)


@contextmanager
def within(allowance: Allowance) -> Iterator[None]:
    token = _current.set(allowance)
    try:
        yield
    finally:
        _current.reset(token)


def heavy() -> None:
    """Call this before work that may take long."""
    if allowance := _current.get():
        allowance.take_turn()


def check(what: object = None, size: float = 0) -> None:
    """Call this between steps, with the bytes that the report now holds of something."""
    if not (allowance := _current.get()):
        return
    allowance.held[what] = int(size)
    if (total := sum(list(allowance.held.values()))) > settings.REPORT_BYTES:
        message = _("This report needs over %(size)s of memory. Shorten the range, or ask for fewer sites or rows.")
        raise BadQuery(message % {"size": units.size(settings.REPORT_BYTES)})
    if time.monotonic() - allowance.begun > allowance.seconds:
        message = _(
            "This report took over %(seconds)s seconds, and was stopped. Shorten the range, or pick fewer sites."
        )
        advice = _("One that is kept in the report archive may take longer.") if allowance.reader else ""
        raise BadQuery(f"{message % {'seconds': f'{allowance.seconds:g}'}} {advice}".strip())
    if total > HEAVY_BYTES:
        allowance.take_turn()


def per_request(get_response: Callable[[HttpRequest], HttpResponseBase]) -> Callable[[HttpRequest], HttpResponseBase]:
    """The middleware."""

    def bounded(request: HttpRequest) -> HttpResponseBase:
        allowance = Allowance(settings.REPORT_SECONDS, lambda: _reader(request))
        with ExitStack() as stack, within(allowance):
            stack.callback(allowance.close)
            response = get_response(request)
            if allowance.turns and isinstance(
                response, StreamingHttpResponse
            ):  # a slow download counts, but need hold up no other
                locks.release(allowance.turns.pop())
                response.streaming_content = _Closing(iter(response), stack.pop_all().close)
        if response.status_code == Busy.status:
            response.headers.setdefault("Retry-After", "2")
        return response

    return bounded


@dataclass
class _Closing:
    blocks: Iterator[bytes]
    close: Callable[[], None]

    def __iter__(self) -> Iterator[bytes]:
        return self.blocks


def _reader(request: HttpRequest) -> str:
    if link := guards.link_of(request):
        return f"links to {link.vhost_id}"
    return str(getattr(request, "auth", request.user).pk)
