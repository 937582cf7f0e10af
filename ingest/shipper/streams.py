"""What there is to send, from files or from the spool, and how far each destination has got."""

import json
import os
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from .state import State
from .wire import Part, Watched


@dataclass(frozen=True, slots=True)
class Stream:
    """The durable facts of one log, as of some moment."""

    key: str
    about: Part  # without data
    length: int
    available: int  # less than `length` when no file has its end any more
    short_since: float = 0


class Piece(NamedTuple):
    """Whole lines, made of the bytes from `start` to `stop`. Only the last line can differ from those."""

    start: int
    stop: int
    data: bytes

    def first(self, lines: int) -> "Piece":
        if self.data.count(b"\n") <= lines:
            return self
        size = len(self.data) - len(self.data.split(b"\n", lines)[-1])
        return Piece(self.start, self.start + size, self.data[:size])


class Reader(Protocol):
    def read(self, stream: Stream, position: int, size: int) -> Piece | None:
        """About `size` bytes from `position`, or from the first after it that exists. None if none can be had now."""

    def earliest(self, stream: Stream) -> int: ...

    def is_busy(self, stream: Stream, position: int) -> bool:
        """Whether another log must be finished first."""

    def close(self) -> bool:
        """Says whether anything was open."""


class StreamSupplier(Protocol):
    streams: dict[str, Stream]

    def reader(self) -> Reader: ...

    def release(self, keys: list[str]) -> None:
        """A destination has got further in these streams."""

    def watched(self) -> list[Watched]:
        """The files whose every line was in `streams` at the last look."""


class ReadPosition(NamedTuple):
    position: int = 0  # in the log
    offset: int = 0  # in what is sent of it, which is less where lines are left out or cut
    held: int = 0  # what the receiver last said it has
    begun: int = 0  # the position at which a filtered stream has offset 0
    gap: bool = False
    missed: bool = False  # the operator was told that the log's end is gone


class Places:
    """A place that is behind does no harm: the same bytes go again, and the receiver knows them."""

    def __init__(self, state: State, destinations: list[str]) -> None:
        self.state = state
        self.of = {
            destination: {
                stream: ReadPosition(*json.loads(record))
                for stream, record in state.each(
                    "SELECT stream, record FROM places WHERE destination = ?", os.fsencode(destination)
                )
            }
            for destination in destinations
        }

    def move(self, destination: str, places: dict[str, ReadPosition]) -> None:
        self.state.write(
            ("REPLACE INTO places VALUES (?, ?, ?)", (stream, os.fsencode(destination), json.dumps(place)))
            for stream, place in places.items()
        )
        self.of[destination].update(places)

    def forget(self, streams: list[str]) -> None:
        self.state.write(("DELETE FROM places WHERE stream = ?", (stream,)) for stream in streams)
        for places in self.of.values():
            for stream in streams:
                places.pop(stream, None)
