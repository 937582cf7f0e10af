"""A file's content, whatever its compression, and the fingerprint by which a log is known again."""

import hashlib
import importlib
import io
import os
import re
import zlib
from contextlib import suppress
from typing import IO, NamedTuple, Self

from .finding import inode_of

WINDOW = 4096
_BLOCK = 1 << 16
_FIRST_LINES = 16
_HEADER = re.compile(rb"(?:\xef\xbb\xbf)?(?:#[^\n]*\n|\r?\n)*")
_CONTROLS = bytes({*range(1, 32)} - {*b"\t\n\r\x1b"})
_PACKERS = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\xfd7zXZ\0": "lzma"}
_UNREAD = (b"\x28\xb5\x2f\xfd", b"\x04\x22\x4d\x18", b"\x1f\x9d", b"PK\x03\x04")


class Changed(Exception):
    """The file was replaced or cut while it was read."""


class Unreadable(Exception):
    pass


class Incomplete(Unreadable):
    """An archive, which may still be being written."""


class Fingerprint(NamedTuple):
    """Digests of a log's first `length` bytes. As it grows, `lines` and `blocks` only get longer."""

    length: int
    lines: str  # of its start, up to each of the first lines after any header
    blocks: str  # of the window that ends at each power of two
    tail: str  # of the window that ends at `length`

    @property
    def first(self) -> str:
        return self.lines[:16]

    def agrees_with(self, other: "Fingerprint") -> bool:
        pairs = (self.lines, other.lines), (self.blocks, other.blocks)
        return all(mine.startswith(theirs) or theirs.startswith(mine) for mine, theirs in pairs)


def digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=8).hexdigest()


class Content:
    """Positions count from the first byte that is no NUL: copytruncate can leave a hole of any size before it."""

    def __init__(self, path: str, inode: str) -> None:
        self._raw = io.FileIO(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
        self._file: IO[bytes] = self._raw
        self._start, self._buffer = 0, b""
        try:
            self.facts = os.fstat(self._raw.fileno())
            if inode_of(self.facts) != inode:
                raise Changed
            magic = os.pread(self._raw.fileno(), 6, 0)
            if magic.startswith(_UNREAD):
                raise Unreadable("of compressed files, only gzip, bzip2 and xz can be read")
            packer = next((name for start, name in _PACKERS.items() if magic.startswith(start)), None)
            self.packed = packer is not None
            if packer:
                self._unpack(packer)
            self._hole = self._measure_hole()
        except BaseException:
            self._raw.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._file.close()
        self._raw.close()

    def sync(self) -> None:
        os.fsync(self._raw.fileno())

    def read(self, start: int, size: int) -> bytes:
        """Fewer bytes only at the end."""
        return self._read(self._hole + start, size)

    def exactly(self, start: int, stop: int) -> bytes:
        if len(data := self.read(start, stop - start)) < stop - start:
            raise Changed
        return data

    def window(self, stop: int) -> str:
        return digest(self.exactly(max(0, stop - WINDOW), stop))

    def seal(self, length: int) -> str:
        """What shows that a plain file still holds the bytes that it held."""
        return "" if self.packed else self.window(min(length, WINDOW)) + self.window(length)

    def fingerprints(self, limit: int | None = None) -> tuple[Fingerprint | None, Fingerprint | None]:
        """Up to the last newline, and with the unterminated line if there is one. None for a mere header."""
        head = self.read(0, WINDOW)
        if (len(head) - len(head.translate(None, _CONTROLS))) > max(16, len(head) // 25):
            raise Unreadable("it is not text")
        header = _HEADER.match(head).end()  # type: ignore[union-attr]
        stops = [match.end() for match in re.compile(b"\n").finditer(head, header)][:_FIRST_LINES]
        lines = [(stop, digest(head[:stop])) for stop in stops] or [(0, digest(head))]
        ends, blocks = self._read_through(limit) if self.packed or limit else self._read_ends()
        whole, full = (
            Fingerprint(
                length,
                "".join(mark for stop, mark in lines if stop <= length),
                "".join(mark for power, mark in enumerate(blocks) if WINDOW << power <= length),
                tail,
            )
            if length > header
            else None
            for length, tail in ends
        )
        if not self.packed and self.read(0, len(head)) != head:
            raise Changed
        return whole, full if full != whole else None

    def _read_ends(self) -> tuple[list[tuple[int, str]], list[str]]:
        whole = full = 0
        stop = max(0, self.facts.st_size - self._hole)
        while stop and not whole:
            start = max(0, stop - _BLOCK)
            block = self.exactly(start, stop)
            if not full and (text := block.rstrip(b"\0")):
                full = start + len(text)
            if newline := block.rfind(b"\n") + 1:
                whole = start + newline
            stop = start
        blocks = [self.window(WINDOW << power) for power in range((full // WINDOW).bit_length())]
        return [(whole, self.window(whole)), (full, self.window(full))], blocks

    def _read_through(self, limit: int | None) -> tuple[list[tuple[int, str]], list[str]]:
        ends, blocks, start, before = [(0, b""), (0, b"")], list[str](), 0, b""
        while (limit is None or start < limit) and (block := self.read(start, _BLOCK)):
            text, base = before + block, start - len(before)
            for which, stop in enumerate((block.rfind(b"\n") + 1, len(block.rstrip(b"\0")))):
                if stop:
                    ends[which] = start + stop, text[max(0, len(before) + stop - WINDOW) : len(before) + stop]
            start, before = start + len(block), text[-WINDOW:]
            while (stop := WINDOW << len(blocks)) <= start:
                blocks.append(digest(text[stop - base - WINDOW : stop - base]))
        return [(length, digest(tail)) for length, tail in ends], blocks

    def _unpack(self, packer: str) -> None:
        try:
            module = importlib.import_module(packer)
        except ImportError:
            raise Unreadable(f"this Python lacks the module {packer}") from None
        self._file = module.open(self._raw)
        self._damage = (EOFError, OSError, zlib.error, getattr(module, "LZMAError", EOFError))

    def _measure_hole(self) -> int:
        start = 0
        if not self.packed:
            with suppress(OSError):  # where the file system can't tell, or all of it is a hole
                start = os.lseek(self._raw.fileno(), 0, os.SEEK_DATA)
        size = WINDOW
        while block := self._read(start, size):
            if text := block.lstrip(b"\0"):
                return start + len(block) - len(text)
            start, size = start + len(block), _BLOCK
        return start

    def _read(self, start: int, size: int) -> bytes:
        if not self.packed:
            return os.pread(self._raw.fileno(), size, start)
        # To seek back is to unpack from the start, so the last read is kept.
        try:
            if not self._start <= start <= self._start + len(self._buffer):
                self._start, self._buffer = self._file.seek(start), b""
            self._start, self._buffer = start, self._buffer[start - self._start :]
            if len(self._buffer) < size:
                self._buffer += self._file.read(size - len(self._buffer))
        except self._damage as error:
            raise Incomplete(f"it is damaged or not yet complete ({error})") from None
        return self._buffer[:size]
