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
SUFFIX = ".log.zst"
VERSION = 1
MOST_FRAMES = 8
_SKIPPABLE_FRAME = struct.Struct("<II")
_SKIPPABLE_MAGIC = 0x184D2A50


def keys_of(batch: str) -> str:
    """Return a glob of the keys that one batch writes."""
    return f"{FOLDER}/*/*/*/*/{batch}-*"


def tombstone_key(log: int, head: str) -> str:
    """Return the key of the empty file that says that a log was forgotten."""
    return f"{FOLDER}/forgotten/{log}-{head}.v{VERSION}"


def renaming_key(log: int, head: str) -> str:
    """Return the key of the note with the names that a log was given after some of its files were written."""
    return f"{FOLDER}/renamed/{log}-{head}.v{VERSION}"


def write(store: Store, name: str, blocks: list[bytes], day: date, server: str, facts: dict[str, Any]) -> str:
    """Archive a segment, and return its key. `name` is its batch's, a hyphen, and what tells it from the others."""
    key = f"{FOLDER}/{day:%Y/%m/%d}/{_name_folder(server)}/{name}{SUFFIX}"
    header = json.dumps({"daybook_archive": VERSION, "server": server, **facts}).encode()
    frame = _SKIPPABLE_FRAME.pack(_SKIPPABLE_MAGIC, len(header))
    # A frame for each block spares copying it. Many blocks are small ones, which pack better together.
    if len(blocks) > MOST_FRAMES:
        blocks = [b"".join(blocks)]
    packed = [zstd.compress(block, 1) for block in blocks]
    store.write(key, [frame, header, *packed])
    return key


def _name_folder(server: str) -> str:
    """Turn a server's name into that of a folder, which is neither hidden nor a way out of the archive."""
    folder = quote(server, safe="")
    if folder.startswith("."):
        return "%2E" + folder[1:]
    return folder or "unnamed"


def facts_in(start: bytes) -> dict[str, Any]:
    """Read the header at the start of an archive file. Raise ValueError if it has none, or one of a later version."""
    magic, size = _SKIPPABLE_FRAME.unpack_from(start.ljust(_SKIPPABLE_FRAME.size))
    facts = {}
    if magic == _SKIPPABLE_MAGIC:
        facts = json.loads(start[_SKIPPABLE_FRAME.size : _SKIPPABLE_FRAME.size + size])
    if facts.get("daybook_archive") != VERSION:
        raise ValueError("it is no archive file that this version knows")
    return dict(facts)


def read(store: Store, key: str) -> bytes:
    """Return the lines that an archive file holds."""
    return zstd.decompress(store.read(key))
