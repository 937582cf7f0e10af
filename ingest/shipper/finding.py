"""Finding the files that a pattern names, and what rotation has made of them."""

import fnmatch
import os
import re
import stat
from collections.abc import Callable, Container, Iterator
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from .config import Input
from .trouble import cause, printable

_WILDCARD = re.compile(r"(\{server\}|\{vhost\}|\*\*/|\*+|\?|\[[^\]/]+\])")
_DATE = r"[-._](?:\d{4}-\d\d-\d\d|\d{8})[-_.T\d]*?"
_ROTATION = re.compile(rf"(?<=[^/])(?:\.\d{{1,3}}|\.old|\.bak|{_DATE}(\.log|\.txt)?)?(?:\.gz|\.bz2|\.xz|\.zst)?\Z")


class Why(IntEnum):
    NAMED = 0  # by the pattern
    ROTATED = 1  # its name is that of a named file, rotated
    RENAMED = 2  # it only has the inode of a file that was followed, which another may have inherited


class Found(NamedTuple):
    path: str
    inode: str
    size: int
    modified: int
    changed: int
    why: Why
    input: Input
    server: str  # from the path
    vhost: str


def unrotated(path: str) -> str:
    """`access.log` of `access.log.2.gz`, `access.log-20260301` and `access.2026-03-01.log`."""
    folder, slash, name = path.rpartition("/")
    return folder + slash + _ROTATION.sub(lambda match: match[1] or "", name, count=1)


class Search:
    """One look at the disk."""

    def __init__(self, own_folders: tuple[str, ...], followed: Container[str], fail: Callable[[str], None]) -> None:
        self.own, self.followed, self.fail = own_folders, followed, fail
        self.trusted: dict[str, bool] = {"/": True}

    def find(self, input: Input) -> Iterator[Found]:
        pattern = input.pattern
        if os.path.isdir(pattern):  # noqa: PTH112 (Path.is_dir raises where a parent is closed to us)
            yield from self._within(pattern, input, "", "", set())
            return
        if os.path.lexists(pattern) or not _WILDCARD.search(pattern):
            names, folders = re.compile(re.escape(pattern)), iter([str(Path(pattern).parent)])
        else:
            pattern = re.sub(r"/\*\*$", "/**/*", pattern)
            names, folders = re.compile(_as_regex(pattern)), self._folders("/", pattern.split("/")[1:-1], set())
        hidden, seen = Path(pattern).name.startswith("."), set[str]()
        for folder in folders:
            for entry in self._entries(folder, hidden):
                why, match = Why.NAMED, names.fullmatch(entry.path)
                if not match:
                    match = names.fullmatch(unrotated(entry.path))
                    why = Why.ROTATED if match else Why.RENAMED
                named = match.groupdict() if match else {}
                server, vhost = (printable(named.get(name, ""))[:255] for name in ("server", "vhost"))
                if why is Why.NAMED and _is_folder(entry):
                    yield from self._within(entry.path, input, server, vhost, seen)
                elif found := self._file(entry, why, input, server, vhost):
                    yield found

    def _folders(self, folder: str, parts: list[str], seen: set[str]) -> Iterator[str]:
        """Not with `glob`, which is silent about folders that it can't read, and follows links in circles."""
        if not parts:
            yield folder
        elif not _WILDCARD.search(parts[0]):
            yield from self._folders(f"{folder.rstrip('/')}/{parts[0]}", parts[1:], seen)
        elif parts[0] != "**":
            names = re.compile(_as_regex(parts[0]))
            for entry in self._entries(folder, hidden=parts[0].startswith(".")):
                if names.fullmatch(entry.name) and _is_folder(entry):
                    yield from self._folders(entry.path, parts[1:], seen)
        elif (real := os.path.realpath(folder)) not in seen:
            seen.add(real)
            yield from self._folders(folder, parts[1:], set())
            for entry in filter(_is_folder, self._entries(folder, hidden=False)):
                yield from self._folders(entry.path, parts, seen)

    def _within(self, folder: str, input: Input, server: str, vhost: str, seen: set[str]) -> Iterator[Found]:
        if (real := os.path.realpath(folder)) in seen:  # a link that leads in a circle
            return
        seen.add(real)
        for entry in self._entries(folder, hidden=False):
            if _is_folder(entry):
                yield from self._within(entry.path, input, server, vhost, seen)
            elif found := self._file(entry, Why.NAMED, input, server, vhost):
                yield found

    def _entries(self, folder: str, hidden: bool) -> Iterator[os.DirEntry[str]]:
        folder = folder.rstrip("/") or "/"
        try:
            # To read what the shipper itself writes would never end.
            if f"{os.path.realpath(folder)}/".startswith(self.own) or not self._trusts_folder(folder):
                return
            with os.scandir(folder) as entries:
                # Hidden names are other programs' work in progress, such as rsync's half-copied files.
                yield from (entry for entry in entries if hidden or not entry.name.startswith("."))
        except (FileNotFoundError, NotADirectoryError):
            pass
        except OSError as error:
            self.fail(cause(error))

    def _file(self, entry: os.DirEntry[str], why: Why, input: Input, server: str, vhost: str) -> Found | None:
        if input.exclude and _is_excluded(entry.path, input.exclude):
            return None
        try:
            facts = entry.stat()
            inode = inode_of(facts)
            if not stat.S_ISREG(facts.st_mode) or (why is Why.RENAMED and inode not in self.followed):
                return None
            if entry.is_symlink() and (os.path.realpath(entry).startswith(self.own) or not self._trusts(entry.path)):
                return None
        except OSError as error:
            if why is not Why.RENAMED and not isinstance(error, FileNotFoundError):
                self.fail(cause(error))
            return None
        return Found(entry.path, inode, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns, why, input, server, vhost)

    def _trusts_folder(self, folder: str) -> bool:
        if folder not in self.trusted:
            self.trusted[folder] = self._trusts_folder(folder.rpartition("/")[0] or "/") and self._trusts(folder)
        return self.trusted[folder]

    def _trusts(self, path: str) -> bool:
        """A customer who may write in a log folder must not get at other files by a link."""
        link = os.lstat(path)
        if not stat.S_ISLNK(link.st_mode) or link.st_uid in (0, os.geteuid(), Path(path).stat().st_uid):
            return True
        self.fail(f"{path} is left out: it is a link to something that its owner does not own")
        return False


def inode_of(facts: os.stat_result) -> str:
    return f"{facts.st_dev}:{facts.st_ino}"


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:
        return False


def _is_excluded(path: str, patterns: tuple[str, ...]) -> bool:
    paths = (path, unrotated(path))
    names = (*paths, *(each.rpartition("/")[2] for each in paths))
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns for name in names)


def _as_regex(pattern: str) -> str:
    regex = ""
    for part in filter(None, _WILDCARD.split(pattern)):
        if part in ("{server}", "{vhost}"):
            name = part[1:-1]
            regex += f"(?P={name})" if f"(?P<{name}>" in regex else f"(?P<{name}>[^/]+)"
        elif not _WILDCARD.fullmatch(part):
            regex += re.escape(part)
        elif part.startswith("["):
            regex += fnmatch.translate(part)[:-2]  # without its anchor
        else:
            regex += {"**/": "(?:.*/)?", "?": "[^/]"}.get(part, "[^/]*?")
    return regex
