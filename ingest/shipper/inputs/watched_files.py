"""List the files that show a server to be quiet: its live logs, and the rotated ones that stayed empty."""

import re

from ..rotated_names import strip_rotation
from ..trouble import make_printable
from ..wire import LONGEST, Watched
from .file_reader import Holder
from .search import FoundBy, ListedFile

# `access.log.1` is done with, while `access-2026-03-01.log` may be the live one.
_SURELY_ROTATED = re.compile(r"\.(\d{1,3}|old|bak|gz|bz2|xz|zst)\Z")


def list_watched_files(seen: dict[str, ListedFile], holders: dict[str, Holder], now: float) -> list[Watched]:
    """Return the newest file of each rotating series, and every empty file.

    `seen` and `holders` are by inode, as the latest look at the files left them.
    """
    empty: set[str] = set()
    newest: dict[tuple[str, str, str], ListedFile] = {}
    for inode, file in seen.items():
        holder = holders.get(inode)
        if holder is None or file.found_by is FoundBy.INODE:  # it is not read yet, or no pattern names it
            continue
        if holder.packed and not holder.log:  # it can't be read, which is not the same as empty
            continue
        if not holder.log:
            empty.add(inode)
        if not _SURELY_ROTATED.search(file.path):
            series = (holder.server, holder.vhost, strip_rotation(file.path))
            if series not in newest or newest[series].modified < file.modified:
                newest[series] = file

    live = {file.inode for file in newest.values()}
    watched = []
    for inode in sorted(live | empty):
        file = seen[inode]
        holder = holders[inode]
        path = make_printable(file.path)[-LONGEST["path"] :]
        empty_since: float = 0
        if inode in empty:
            empty_since = max(0, file.modified / 1e9)
        is_live = inode in live
        watched.append(Watched(holder.server, path, holder.vhost, file.input.labels, now, is_live, empty_since))
    return watched
