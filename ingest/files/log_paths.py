"""Turning the PATHs that an operator gives into files, with the server and vhost that each path names."""

import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

STANDARD_INPUT = "-"
_WILDCARD = re.compile(r"(\{server\}|\{vhost\}|\*\*/|\*+|\?|\[[^\]/]+\])")
_PLACEHOLDERS = ("{server}", "{vhost}")


@dataclass(frozen=True)
class Found:
    """A file to load, or a path with the `problem` that kept it from giving any."""

    path: str
    named: bool = True  # asked for by name, not met in a folder: being no log is then an error
    server: str = ""
    vhost: str = ""
    problem: str = ""
    # Of a file on another machine.
    facts: "RemoteFacts | None" = field(default=None, repr=False)
    # Of a log that a server sent.
    labels: dict[str, str] = field(default_factory=dict, repr=False)
    altered: str = field(default="", repr=False)
    shipped: bool = field(default=False, repr=False)


@dataclass(frozen=True)
class RemoteFacts:
    """What is known of a file on another machine without fetching it."""

    stamp: str  # changes whenever the file does
    size: int
    written: float
    fetch: Callable[[IO[bytes]], object]


def find(pattern: str, own_folders: Iterable[Path] = ()) -> Iterator[Found]:
    """Yield the files at a path, folder or glob. If there is nothing there, yield one entry that says so.

    A search that merely passes by Daybook's own folders leaves them out.
    """
    left_out = tuple(f"{folder}/" for folder in own_folders if not Path(pattern).resolve().is_relative_to(folder))
    for found in _find_all(pattern):
        if left_out and not found.named and os.path.realpath(found.path).startswith(left_out):
            continue
        yield found


def _find_all(pattern: str) -> Iterator[Found]:
    if pattern == STANDARD_INPUT:
        yield Found(pattern)
        return
    path = Path(pattern).expanduser()
    if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises where a parent is closed to us)
        yield from _walk_folder(path.absolute())
    elif os.path.lexists(path) or not is_pattern(pattern):
        yield Found(str(path.absolute()))
    else:
        matches = list(_find_matches(str(path)))
        if not matches:
            yield Found(pattern, problem="no file matches this pattern")
        yield from matches


def may_hold_errors(path: str) -> bool:
    """Tell an error log by its name, which is all that an empty file has."""
    return bool(re.search(r"err|php|catalina|^(?:localhost|(?:host-)?manager)\.\d", Path(path).name.lower()))


def is_pattern(path: str) -> bool:
    """Tell whether a path has a wildcard or a placeholder."""
    return _WILDCARD.search(path) is not None


def _walk_folder(folder: Path, server: str = "", vhost: str = "") -> Iterator[Found]:
    """Yield the files in a folder and in all below it, and then an entry for each folder that can't be read."""
    errors: list[OSError] = []
    seen: set[Path] = set()
    for parent, folders, files in os.walk(folder, onerror=errors.append, followlinks=True):
        real = Path(parent).resolve()
        if real in seen:  # a link that leads in a circle
            folders.clear()
            continue
        seen.add(real)
        # Hidden names are other programs' work in progress, such as rsync's half-copied files.
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(name for name in files if not name.startswith(".")):
            yield Found(f"{parent}/{name}", named=False, server=server, vhost=vhost)
    for error in errors:
        yield Found(error.filename, problem=str(error.strerror))


def _find_matches(pattern: str) -> Iterator[Found]:
    """Yield the files that a glob matches, with the server and the vhost that its placeholders stand for."""
    regex = re.compile(as_regex(pattern))
    plain_glob = re.sub(r"\{(server|vhost)\}", "?*", pattern)
    for match in sorted(glob.glob(plain_glob, recursive=True)):  # noqa: PTH207
        parts = regex.fullmatch(match.rstrip("/"))
        if not parts:
            continue
        server = parts.groupdict().get("server", "")
        vhost = parts.groupdict().get("vhost", "")
        path = Path(match).absolute()
        if path.is_dir():
            yield from _walk_folder(path, server, vhost)
        else:
            yield Found(str(path), named=False, server=server, vhost=vhost)


def as_regex(pattern: str) -> str:
    """Turn a glob into a regular expression, with a named group for each placeholder."""
    regex = ""
    for part in _WILDCARD.split(pattern):
        if part in _PLACEHOLDERS:
            name = part.strip("{}")
            if f"(?P<{name}>" in regex:
                regex += f"(?P={name})"  # the second time, it must be the same name
            else:
                regex += f"(?P<{name}>[^/]+)"
        elif not _WILDCARD.fullmatch(part):
            regex += re.escape(part)
        elif part == "**/":
            regex += "(?:.*/)?"
        elif part == "**":
            regex += ".*"
        elif "*" in part:
            regex += "[^/]*?"
        else:  # "?" or a class in brackets
            regex += "[^/]"
    return regex
