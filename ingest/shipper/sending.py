"""Bringing one destination up to date. Each has a thread of its own, so that a dead one holds up no other."""

import hashlib
import random
import re
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

from .config import Destination
from .posting import Poster
from .streams import Piece, Places, Reader, ReadPosition, Stream, StreamSupplier
from .trouble import Down, Oversize, ReceiverObjects, Trouble, cause, complain, say
from .wire import MAX_PARTS, Part

BATCH_BYTES = 2 << 20
_SMALLEST_BATCH = 16 << 10
_LONGEST_WAIT = 30
_LONGEST_REFUSAL = 300
_GRACE_SECONDS = 120  # for a rotated file to turn up again
_VOUCH_SECONDS = 600
_START = ReadPosition()


class Receiver(Protocol):
    def take(self, parts: list[Part]) -> list[int]:
        """How many bytes it holds of each part's log afterwards."""


class Nobody:
    """The receiver of a dry run."""

    def take(self, parts: list[Part]) -> list[int]:
        return [part.end for part in parts]


class _Step(NamedTuple):
    stream: Stream
    reader: Reader
    part: Part  # without data if the receiver needs none of it
    before: ReadPosition
    after: ReadPosition
    lines: int


class Courier:
    def __init__(
        self,
        destination: Destination,
        receiver: Receiver,
        sources: Sequence[StreamSupplier],
        places: Places,
        cap: int | None,
    ) -> None:
        self.destination, self.receiver, self.places, self.cap = destination, receiver, places, cap
        self.sources = [(source, source.reader()) for source in sources]
        self.own = places.of[destination.key]
        self.match = re.compile(destination.match.encode()).search if destination.match else None
        self.skip = re.compile(destination.skip.encode()).search if destination.skip else None
        self.wake = threading.Event()
        self.lines = self.bytes = 0
        self.failed = False
        self.batch_bytes, self.shrunk_at = BATCH_BYTES, 0.0
        self.refused: dict[str, tuple[float, float]] = {}  # until when, and for how long
        self.rewound: dict[str, int] = {}
        self.served: dict[tuple[str, str], float] = {}
        self.vouch_at = 0.0

    def once(self) -> None:
        try:
            while self._send_batch():
                self.refused = dict.fromkeys(self.refused, (float("inf"), 0))
            self._report_missed(time.time())
            self._vouch()
        except Exception as error:
            self._fail(error)
        finally:
            self._close()

    def keep_on(self, stop: threading.Event) -> None:
        wait = 0.0
        while not stop.is_set():
            try:
                self.wake.clear()
                if not self._send_batch():
                    self._report_missed(time.time() - _GRACE_SECONDS)
                    self._vouch()
                    self.wake.wait(5)
                elif wait:
                    wait = 0
                    say(f"{self.destination.to} takes lines again")
            except Exception as error:  # whatever it is, the lines are still there and this thread must go on
                if stop.is_set():
                    return
                self._fail(error)
                self._close()
                wait = min(_LONGEST_WAIT, wait * 2 or 0.25)
                asked = min(error.retry_after, _LONGEST_REFUSAL) if isinstance(error, Down) else 0
                stop.wait(max(asked, wait * random.uniform(0.5, 1)))

    def waiting(self) -> int:
        """Bytes that are yet to be read for this destination."""
        return sum(max(0, stream.available - place.position) for stream, _, place in self._streams())

    def _streams(self) -> Iterator[tuple[Stream, Reader, ReadPosition]]:
        """Those that are not sent to their end."""
        for source, reader in self.sources:
            for stream in list(source.streams.values()):
                place = self.own.get(stream.key, _START)
                if place.position < stream.length and self.destination.takes(stream.about.labels):
                    yield stream, reader, place

    def _send_batch(self) -> bool:
        """Says whether there was anything to do."""
        if time.monotonic() > self.shrunk_at + 3600:
            self.batch_bytes = BATCH_BYTES
        if not (steps := self._gather()):
            return self._close()
        self._move({step.stream.key: step.after for step in steps if not step.part.data})
        if self.cap is not None:
            self.cap -= sum(step.lines for step in steps if not step.part.data)
        if steps := [step for step in steps if step.part.data]:
            self._deliver(steps)
        return True

    def _gather(self) -> list[_Step]:
        """Origins take turns, and the logs of one origin go in the order of their age."""
        now, origins = time.monotonic(), dict[tuple[str, str], list[tuple[Stream, Reader, ReadPosition]]]()
        for stream, reader, place in self._streams():
            if place.position < stream.available and self.refused.get(stream.key, (0,))[0] <= now:
                origins.setdefault((stream.about.server, stream.about.path), []).append((stream, reader, place))
        self.served = {origin: self.served.get(origin, 0) for origin in origins}
        steps, room, lines = list[_Step](), self.batch_bytes, self.cap
        for origin in sorted(origins, key=self.served.__getitem__):
            for stream, reader, place in origins[origin]:
                if room <= 0 or lines == 0 or len(steps) == MAX_PARTS:
                    return steps
                if reader.is_busy(stream, place.position):
                    break
                if piece := reader.read(stream, place.position, room):
                    piece = piece if lines is None else piece.first(lines)
                    steps.append(step := self._step(stream, reader, place, piece))
                    # A part's description counts too, or many small logs would make one large batch.
                    room -= len(piece.data) + len(stream.about.path) + 200
                    lines = None if lines is None else lines - step.lines
                    self.served[origin] = now
                    if piece.stop < stream.available:
                        break
        return steps

    def _step(self, stream: Stream, reader: Reader, place: ReadPosition, piece: Piece) -> _Step:
        data, about = piece.data, stream.about
        if piece.start > place.position:  # a relay never had, or no longer has, the bytes between
            if self.destination.filter:
                place = ReadPosition(piece.start, begun=piece.start)
            else:
                place = place._replace(position=piece.start, offset=piece.start, gap=piece.start > place.held)
        if self.destination.filter:
            # Offsets mean the same only to those who filter alike, from the same line on.
            way = _digest(about.altered, self.destination.filter)
            data, about = self._picked(data), replace(about, log=_digest(about.log, place.begun, way), altered=way)
        known, end = max(0, place.held - place.offset), place.offset + len(data)
        part = replace(about, offset=place.offset + known, data=data[known:], gap=place.gap)
        lines = piece.data.count(b"\n") - data.count(b"\n", 0, known) if self.cap is not None else 0
        return _Step(stream, reader, part, place, place._replace(position=piece.stop, offset=end), lines)

    def _picked(self, data: bytes) -> bytes:
        lines, match, skip = data.split(b"\n")[:-1], self.match, self.skip
        if match:
            lines = [line for line in lines if match(line.removesuffix(b"\r"))]
        if skip:
            lines = [line for line in lines if not skip(line.removesuffix(b"\r"))]
        return b"\n".join([*lines, b""])

    def _deliver(self, steps: list[_Step]) -> None:
        try:
            offsets = self.receiver.take([step.part for step in steps])
        except ReceiverObjects as error:
            if isinstance(error, Oversize) and self.batch_bytes > _SMALLEST_BATCH:
                self.batch_bytes, self.shrunk_at = self.batch_bytes // 2, time.monotonic()
            elif len(steps) == 1:
                self._refuse(steps[0], str(error))
            else:  # it doesn't say which part it minds
                self._deliver(steps[: len(steps) // 2])
                self._deliver(steps[len(steps) // 2 :])
            return
        self._move({step.stream.key: self._answered(step, held) for step, held in zip(steps, offsets, strict=True)})

    def _answered(self, step: _Step, held: int) -> ReadPosition:
        key, part, before = step.stream.key, step.part, step.before
        if held >= part.end:
            self.lines += part.data.count(b"\n")
            self.bytes += len(part.data)
            self.cap = None if self.cap is None else self.cap - step.lines
            self.refused.pop(key, None)
            self.rewound.pop(key, None)
            return step.after._replace(held=held, gap=False)
        if held >= part.offset or part.gap or self.rewound.get(key) == held:
            self.rewound.pop(key, None)
            self._refuse(step, "it answered, but kept nothing")
            return before
        self.rewound[key] = held
        if self.destination.filter and step.reader.earliest(step.stream) > before.begun:
            return before._replace(gap=True)
        return ReadPosition(before.begun, 0, held, before.begun)

    def _refuse(self, step: _Step, reason: str) -> None:
        wait = min(_LONGEST_REFUSAL, self.refused.get(step.stream.key, (0, 0))[1] * 2 or 2)
        self.refused[step.stream.key] = time.monotonic() + wait, wait
        self.failed = True
        step.reader.close()
        complain(f"{self.destination.to} refuses {_name(step.stream)}, which is kept for later: {reason}")

    def _move(self, places: dict[str, ReadPosition]) -> None:
        if places:
            self.places.move(self.destination.key, places)
            for source, _ in self.sources:
                source.release(list(places))

    def _vouch(self) -> None:
        """Now and then, tell a portal or relay that it has everything, so that it takes no silence for a lost log."""
        if not isinstance(self.receiver, Poster) or time.monotonic() < self.vouch_at:
            return
        # The files are listed first: a look that comes in between can then only add to what is unsent.
        files = [file for source, _ in self.sources for file in source.watched()]
        behind = {stream.about.server for stream, _, place in self._streams() if not place.missed}
        files = [file for file in files if file.server not in behind and self.destination.takes(file.labels)]
        if not files:
            return
        self.vouch_at = time.monotonic() + _VOUCH_SECONDS
        for server in sorted({file.server for file in files}):
            try:
                self.receiver.vouch([file for file in files if file.server == server])
            except (ReceiverObjects, Down) as error:  # no line is at stake, and the next time makes up for it
                complain(f"can't tell {self.destination.to} that it has all lines: {error}")

    def _report_missed(self, before: float) -> None:
        missed = {}
        for stream, _, place in self._streams():
            if 0 < stream.short_since <= before and place.position >= stream.available and not place.missed:
                size = stream.length - place.position
                say(f"{size:,} bytes of {_name(stream)} were gone before {self.destination.to} had them")
                missed[stream.key] = place._replace(missed=True)
        self._move(missed)

    def _fail(self, error: Exception) -> None:
        self.failed = True
        reason = cause(error) if isinstance(error, Trouble | OSError | sqlite3.Error) else repr(error)
        complain(f"can't send to {self.destination.to}, so its lines are kept for later: {reason}")

    def _close(self) -> bool:
        return any([reader.close() for _, reader in self.sources])  # noqa: C419 (every one must be closed)


def _digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:32]


def _name(stream: Stream) -> str:
    return f"{stream.about.path} of {stream.about.server}" if stream.about.server else stream.about.path
