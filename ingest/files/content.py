"""A file's content as blocks of whole lines, whatever its compression."""

import bz2
import gzip
import io
import lzma
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

from ingest.formats import MAX_LINE_BYTES

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

__all__ = ["Content", "ReadFailed", "zstd"]

BLOCK_BYTES = 4 << 20
_KEPT_OF_A_LINE = MAX_LINE_BYTES + 2
_OPENERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\x00": lzma.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
    b"\x50\x2a\x4d\x18": zstd.open,  # led by a skippable frame, as Daybook's own archive is
}
_BYTE_ORDER_MARK = re.compile(rb"^(?:\xef\xbb\xbf|\xff\xfe|\xfe\xff)")  # without its NULs, UTF-16 is ASCII
_DAMAGE: tuple[type[Exception], ...] = (EOFError, OSError, zlib.error, lzma.LZMAError, zstd.ZstdError)


class ReadFailed(OSError):
    """The system could not deliver a file's bytes, as when NFS is away. The file itself may be sound."""


class Content:
    """Reads a file from its start. An unterminated last line comes as a block of its own.

    NULs are dropped: no server logs them, and they are what truncation and crashes leave in a file's holes.
    A line past the limit is cut short, which bounds memory and still leaves it too long to parse.
    """

    def __init__(self, file: IO[bytes], *, midway: bool = False) -> None:
        """`midway` says that the file holds a later part of a log."""
        try:
            file.seek(0)
            magic = file.read(8)
            file.seek(0)
        except OSError as error:
            raise ReadFailed(error.errno, error.strerror) from error
        opener = next((opener for start, opener in _OPENERS.items() if magic.startswith(start)), None)
        self._stream: io.BufferedIOBase = opener(file) if opener else file  # type: ignore[assignment]
        self._pending = b""
        self._blocks = self._whole_lines(midway)
        self.size = 0  # of the blocks so far
        self.damage = ""  # why reading ended early, if it did

    def __iter__(self) -> Iterator[bytes]:
        while block := self.peek():
            whole = block.rfind(b"\n") + 1 or len(block)
            self._pending = block[whole:]
            yield block[:whole]

    def beginning(self) -> bytes:
        """Enough to recognise the file by: its first block, and in a short file the unterminated line after that."""
        if len(self.peek()) < BLOCK_BYTES // 2:
            self._pending += self._next()
        return self._pending

    def peek(self) -> bytes:
        self._pending = self._pending or self._next()
        return self._pending

    def take(self, size: int) -> bytes:
        """The next `size` bytes, or all that are left."""
        parts = []
        while size and (block := self.peek()):
            parts.append(block[:size])
            self._pending = block[size:]
            size -= len(parts[-1])
        return b"".join(parts)

    def put_back(self, data: bytes) -> None:
        self._pending = data + self._pending

    def _next(self) -> bytes:
        block = next(self._blocks, b"")
        self.size += len(block)
        return block

    def _whole_lines(self, midway: bool) -> Iterator[bytes]:
        begun, ends_in_cr = b"", False  # `begun` is the start of a line that the next chunk continues
        for number, chunk in enumerate(self._chunks(), midway):
            chunk = chunk.replace(b"\0", b"")
            if number == 0:
                chunk = _BYTE_ORDER_MARK.sub(b"", chunk[:3]) + chunk[3:] if chunk[:1] > b"\x7f" else chunk
                ends_in_cr = b"\n" not in chunk and b"\r" in chunk.rstrip()
            if ends_in_cr:
                chunk = chunk.replace(b"\r", b"\n")
            if (last := chunk.rfind(b"\n")) >= 0:
                yield _with_long_lines_cut(b"".join([begun, memoryview(chunk)[: last + 1]]))
            begun = (begun * (last < 0) + chunk[last + 1 :])[:_KEPT_OF_A_LINE]
        if begun:
            yield begun

    def _chunks(self) -> Iterator[bytes]:
        while not self.damage:
            parts: list[bytes] = []
            wanted = BLOCK_BYTES
            try:
                while wanted and (part := self._stream.read1(wanted)):
                    parts.append(part)
                    wanted -= len(part)
            except _DAMAGE as error:
                # gzip and bz2 raise an OSError for bad data too, but only the system's has a number.
                if isinstance(error, OSError) and error.errno is not None:
                    raise ReadFailed(error.errno, error.strerror) from error
                self.damage = "it ends too soon" if isinstance(error, EOFError) else str(error)
            yield b"".join(parts)
            if wanted:
                return


def _with_long_lines_cut(block: bytes) -> bytes:
    """Alike wherever the chunks happen to end, or two copies of a log would differ."""
    step = MAX_LINE_BYTES // 2
    if all(block.find(b"\n", start, start + step) >= 0 for start in range(0, len(block), step)):
        return block
    return b"\n".join(line[:_KEPT_OF_A_LINE] for line in block.split(b"\n"))
