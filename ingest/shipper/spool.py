"""What a relay has taken in, kept compressed until every destination has it."""

import json
import threading
import time
import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Self

from .config import Config
from .state import Change, State
from .streams import Piece, Places, ReadPosition, Stream
from .trouble import complain
from .wire import MAX_LABELS, Part, Watched, described, unheld

FORGET_SECONDS = 14 * 86400  # a log that goes on after that is sent anew, and the next receiver knows it
_CHUNK = 1 << 19
_ROW_BYTES = 200
_MOST_WATCHED = 100_000
_WATCHED_SECONDS = 86400
_NOTE = "INSERT INTO spooled VALUES (?, ?) ON CONFLICT (stream) DO UPDATE SET record = excluded.record"


class Full(Exception):
    pass


class Unwanted(Exception):
    pass


class Spool:
    def __init__(self, config: Config, state: State, places: Places) -> None:
        self.config, self.state, self.places = config, state, places
        self.lock = threading.Lock()
        self.streams: dict[str, Stream] = {}
        self.heard: dict[str, float] = {}
        for key, record in state.each("SELECT stream, record FROM spooled ORDER BY rowid"):
            about, held, self.heard[key] = json.loads(record)
            del about["size"]
            self.streams[key] = Stream(key, self._labelled(Part(data=b"", **about)), held, held)
        self.used = self._bytes("TRUE")
        self.tidy_at = 0.0
        self._watched: dict[tuple[str, str], Watched] = {}  # in memory only, as senders repeat it
        spooled = [key for (key,) in state.rows("SELECT DISTINCT stream FROM chunks")]
        for key in spooled:
            if not self._positions(stream := self.streams[key]):
                complain(f"no destination takes {stream.about.path} of {stream.about.server}: it stays in the spool")
        self.release(spooled)

    def take(self, parts: list[Part]) -> list[int]:
        """Durable when it returns. It takes the whole batch or none of it."""
        with self.lock:
            offsets, changes, streams, size, now = [], list[Change](), dict[str, Stream](), 0, time.time()
            for part in parts:
                key = f"{part.server}/{part.log}"
                stream = streams.get(key) or self.streams.get(key)
                held = stream.length if stream else 0
                if part.data and (new := unheld(part, held)):
                    about, held = replace(new, offset=0, data=b"", gap=False), new.end
                    streams[key] = Stream(key, self._labelled(about), held, held)
                    if not self._positions(streams[key]):
                        raise Unwanted(f"none of this relay's destinations takes the labels of {part.path}")
                    changes.append((_NOTE, (key, json.dumps([described(about), held, now]))))
                    for start, stop, data in _chunks(new):
                        changes.append(("INSERT INTO chunks VALUES (?, ?, ?, ?)", (key, start, stop, data)))
                        size += len(data) + _ROW_BYTES
                offsets.append(held)
            # An empty spool takes any batch, or one that is larger than the spool would never pass.
            if size and self.used and self.config.relay and self.used + size > self.config.relay.spool_bytes:
                raise Full
            self.state.write(changes)
            self.used += size
            self.heard.update(dict.fromkeys(streams, now))
            self.streams.update(streams)
        return offsets

    def note_watched(self, files: list[Watched]) -> None:
        with self.lock:
            for file in files:
                own = [(name, value) for name, value in self.config.labels.items() if name not in file.labels]
                labels = file.labels | dict(own[: MAX_LABELS - len(file.labels)])
                key = file.server, file.path
                if key in self._watched or len(self._watched) < _MOST_WATCHED:
                    self._watched[key] = replace(file, labels=labels)

    def watched(self) -> list[Watched]:
        with self.lock:
            oldest = time.time() - _WATCHED_SECONDS
            self._watched = {key: file for key, file in self._watched.items() if file.seen > oldest}
            return list(self._watched.values())

    def release(self, keys: list[str]) -> None:
        if not (streams := [stream for key in keys if (stream := self.streams.get(key))]):
            return
        with self.lock:
            done = [(stream.key, min(self._positions(stream), default=0)) for stream in streams]
            size = sum(self._bytes("stream = ? AND stop <= ?", *each) for each in done)
            if size:
                self.state.write(("DELETE FROM chunks WHERE stream = ? AND stop <= ?", each) for each in done)
                self.used -= size

    def tidy(self) -> None:
        if (now := time.time()) < self.tidy_at:
            return
        with self.lock:
            idle = [key for key, heard in self.heard.items() if heard < now - FORGET_SECONDS]
            idle = [key for key in idle if not self._bytes("stream = ?", key)]
            self.places.forget(idle)
            self.state.write(("DELETE FROM spooled WHERE stream = ?", (key,)) for key in idle)
            for key in idle:
                del self.streams[key], self.heard[key]
        self.tidy_at = now + 3600

    def reader(self) -> Self:
        return self

    def read(self, stream: Stream, position: int, size: int) -> Piece | None:
        pieces, first, stop = [], None, position
        query = "SELECT start, stop, data FROM chunks WHERE stream = ? AND stop > ? ORDER BY stop LIMIT 1"
        while (first is None or stop - first < size) and (rows := self.state.rows(query, stream.key, stop)):
            start, next_stop, data = rows[0]
            if first is None:
                first = max(start, position)
            elif start != stop:
                break
            pieces.append(zlib.decompress(data)[max(0, position - start) :])
            stop = next_stop
        if first is None:  # all of it went before this destination was added
            return Piece(stream.length, stream.length, b"")
        data = b"".join(pieces)
        data = data[: data.find(b"\n", size - 1) + 1 or None]
        return Piece(first, first + len(data), data)

    def earliest(self, stream: Stream) -> int:
        rows = self.state.rows("SELECT start FROM chunks WHERE stream = ? ORDER BY stop LIMIT 1", stream.key)
        return int(rows[0][0]) if rows else stream.length

    def is_busy(self, stream: Stream, position: int) -> bool:
        return False

    def close(self) -> bool:
        return False

    def _positions(self, stream: Stream) -> list[int]:
        takers = (each for each in self.config.destinations if each.takes(stream.about.labels))
        return [self.places.of[each.key].get(stream.key, ReadPosition()).position for each in takers]

    def _labelled(self, part: Part) -> Part:
        own = [(name, value) for name, value in self.config.labels.items() if name not in part.labels]
        return replace(part, labels=part.labels | dict(own[: MAX_LABELS - len(part.labels)]))

    def _bytes(self, condition: str, *values: object) -> int:
        query = f"SELECT total(length(data) + {_ROW_BYTES}) FROM chunks WHERE {condition}"
        return int(self.state.rows(query, *values)[0][0])


def _chunks(part: Part) -> Iterator[tuple[int, int, bytes]]:
    start = 0
    while start < len(part.data):
        stop = part.data.find(b"\n", start + _CHUNK) + 1 or len(part.data)
        yield part.offset + start, part.offset + stop, zlib.compress(part.data[start:stop], 1)
        start = stop
