"""Reading a log's whole lines from whichever file holds them now."""

from dataclasses import dataclass
from typing import NamedTuple

from .content import Changed, Content, Unreadable
from .streams import Piece, Stream
from .trouble import cause, complain

LONGEST_LINE = 2 << 20
KEPT_OF_A_LONG_LINE = (1 << 20) + 2  # as the portal keeps, so that it still knows the file by its content
_STEP = 1 << 14


class Holder(NamedTuple):
    """A file as it was last examined, which holds the first `length` bytes of a log."""

    inode: str
    path: str
    size: int
    modified: int
    changed: int
    server: str
    vhost: str
    due: float = 0  # when to look again even if nothing has touched it
    log: str = ""
    length: int = 0
    packed: bool = False
    seal: str = ""

    def open(self) -> Content:
        return Content(self.path, self.inode)

    def check(self, content: Content) -> None:
        """After reading, since copytruncate can strike at any moment."""
        if content.packed != self.packed or content.seal(self.length) != self.seal:
            raise Changed
        if self.packed and (content.facts.st_size, content.facts.st_mtime_ns) != (self.size, self.modified):
            raise Changed


@dataclass(frozen=True, slots=True)
class FileStream(Stream):
    holders: tuple[Holder, ...] = ()  # plain ones first
    cuts: tuple[int, ...] = ()  # where a line was ended for want of a newline


class FileReader:
    """One archive stays open between reads, because it can only be read from its start."""

    def __init__(self) -> None:
        self.archive: tuple[Holder, Content] | None = None

    def read(self, stream: Stream, position: int, size: int) -> Piece | None:
        assert isinstance(stream, FileStream)
        for holder in stream.holders:
            if holder.length > position:
                limit = min([holder.length, *(cut for cut in stream.cuts if cut > position)])
                try:
                    return self._read(holder, position, limit, size)
                except (Changed, FileNotFoundError):
                    pass  # rotated: the next look at the files finds where it went
                except (OSError, Unreadable) as error:
                    complain(f"can't read {holder.path}: {cause(error)}")
                if holder.packed:
                    self.close()
        return None

    def earliest(self, stream: Stream) -> int:
        return 0

    def is_busy(self, stream: Stream, position: int) -> bool:
        assert isinstance(stream, FileStream)
        if not self.archive or self.archive[0].log == stream.key:
            return False
        return all(holder.packed for holder in stream.holders if holder.length > position)

    def close(self) -> bool:
        archive, self.archive = self.archive, None
        if archive:
            archive[1].close()
        return archive is not None

    def _read(self, holder: Holder, position: int, limit: int, size: int) -> Piece:
        if not holder.packed:
            with holder.open() as content:
                piece = _lines(content, position, limit, size)
                holder.check(content)
            return piece
        if not self.archive or self.archive[0] != holder:
            self.close()
            self.archive = holder, holder.open()
        holder.check(content := self.archive[1])
        piece = _lines(content, position, limit, size)
        if piece.stop == holder.length:
            self.close()
        return piece


def _lines(content: Content, start: int, limit: int, size: int) -> Piece:
    """What is sent of a line must not depend on where a batch happens to end."""
    stop = min(limit, start + min(size, LONGEST_LINE))
    data = content.exactly(start, stop)
    whole = data.rfind(b"\n") + 1
    if whole == len(data):
        return Piece(start, stop, data)
    line, long = bytearray(data[whole:]), False
    while stop < limit:
        more, newline, _ = content.exactly(stop, min(limit, stop + _STEP)).partition(b"\n")
        stop += len(more) + len(newline)
        if not long:
            line += more
            if long := len(line) > LONGEST_LINE:
                line = line.replace(b"\0", b"")
        elif len(line) < KEPT_OF_A_LONG_LINE:
            line += more.replace(b"\0", b"")
        if newline:
            break
    return Piece(start, stop, b"".join([memoryview(data)[:whole], line[:KEPT_OF_A_LONG_LINE] if long else line, b"\n"]))
