"""Listing the files that show a server to be quiet: its live logs, and the rotated ones that stayed empty."""

import re

from .finding import Found, Why, unrotated
from .reading import Holder
from .trouble import printable
from .wire import LONGEST, Watched

# `access.log.1` is done with, while `access-2026-03-01.log` may be the live one.
_SURELY_ROTATED = re.compile(r"\.(\d{1,3}|old|bak|gz|bz2|xz|zst)\Z")


def list_watched(found: dict[str, Found], holders: dict[str, Holder], now: float) -> list[Watched]:
    """`found` and `holders` are by inode, as the latest look at the files left them."""
    empty: set[str] = set()
    newest: dict[tuple[str, str, str], Found] = {}
    for inode, file in found.items():
        holder = holders.get(inode)
        if holder is None or file.why is Why.RENAMED or (holder.packed and not holder.log):
            continue  # it is not read yet, or can't be
        if not holder.log:
            empty.add(inode)
        if not _SURELY_ROTATED.search(file.path):
            series = holder.server, holder.vhost, unrotated(file.path)
            if series not in newest or newest[series].modified < file.modified:
                newest[series] = file
    live = {file.inode for file in newest.values()}
    watched = []
    for inode in sorted(live | empty):
        file, holder = found[inode], holders[inode]
        path = printable(file.path)[-LONGEST["path"] :]
        empty_since = max(0, file.modified / 1e9) if inode in empty else 0
        watched.append(Watched(holder.server, path, holder.vhost, file.input.labels, now, inode in live, empty_since))
    return watched
