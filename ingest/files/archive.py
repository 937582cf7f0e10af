"""The archive of raw lines: a zstd file for each segment of a log, which `zstdcat` reads.

Each file starts with a skippable zstd frame that holds JSON: the format version and where the lines belong.
"""

import json
import struct
from datetime import date
from typing import Any
from urllib.parse import quote

from ingest.files.content import zstd
from ingest.files.store import Store

FOLDER = "archive"
VERSION = 1
_SKIPPABLE_FRAME = struct.Struct("<II")
_SKIPPABLE_MAGIC = 0x184D2A50


def keys_of(batch: str) -> str:
    """A glob of the keys that one batch writes."""
    return f"{FOLDER}/*/*/*/*/{batch}-*"


def tombstone_key(log: int, head: str) -> str:
    """Of an empty file that says that the log was forgotten."""
    return f"{FOLDER}/forgotten/{log}-{head}.v{VERSION}"


def renaming_key(log: int, head: str) -> str:
    """Of a note with the names that a log was given after some of its files were written."""
    return f"{FOLDER}/renamed/{log}-{head}.v{VERSION}"


def write(store: Store, name: str, blocks: list[bytes], day: date, server: str, facts: dict[str, Any]) -> str:
    """`name` is the batch's, a hyphen, and anything that tells its segments apart."""
    folder = quote(server, safe="").replace(".", "%2E", server.startswith(".")) or "unnamed"
    key = f"{FOLDER}/{day:%Y/%m/%d}/{folder}/{name}.log.zst"
    header = json.dumps({"daybook_archive": VERSION, "server": server, **facts}).encode()
    frame = _SKIPPABLE_FRAME.pack(_SKIPPABLE_MAGIC, len(header))
    # A frame for each block spares copying it. Many blocks are small ones, which pack better together.
    packed = [zstd.compress(each, 1) for each in (blocks if len(blocks) <= 8 else [b"".join(blocks)])]
    store.write(key, [frame, header, *packed])
    return key


def facts_in(start: bytes) -> dict[str, Any]:
    """From the beginning of an archive file. Raises a ValueError if it is none, or of a later version."""
    magic, size = _SKIPPABLE_FRAME.unpack_from(start.ljust(_SKIPPABLE_FRAME.size))
    facts = json.loads(start[_SKIPPABLE_FRAME.size :][:size]) if magic == _SKIPPABLE_MAGIC else {}
    if facts.get("daybook_archive") != VERSION:
        raise ValueError("it is no archive file that this version knows")
    return dict(facts)


def read(store: Store, key: str) -> bytes:
    return zstd.decompress(store.read(key))
