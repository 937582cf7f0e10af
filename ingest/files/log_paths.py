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
    path: str
    named: bool = True  # asked for by name, not met in a folder: being no log is then an error
    server: str = ""
    vhost: str = ""
    problem: str = ""
    # Of a file on another machine: what changes whenever it does, and how to copy it here.
    facts: "RemoteFacts | None" = field(default=None, repr=False)
    # Of a log that a server sent.
    labels: dict[str, str] = field(default_factory=dict, repr=False)
    altered: str = field(default="", repr=False)
    shipped: bool = field(default=False, repr=False)


@dataclass(frozen=True)
class RemoteFacts:
    stamp: str
    size: int
    written: float
    fetch: Callable[[IO[bytes]], object]


def find(pattern: str, own_folders: Iterable[Path] = ()) -> Iterator[Found]:
    """The files at a path, folder or glob. If there is nothing there, one entry that says so.

    A search that merely passes by Daybook's own folders leaves them out.
    """
    passed = tuple(f"{folder}/" for folder in own_folders if not Path(pattern).resolve().is_relative_to(folder))
    for found in _find(pattern):
        if found.named or not (passed and os.path.realpath(found.path).startswith(passed)):
            yield found


def _find(pattern: str) -> Iterator[Found]:
    if pattern == STANDARD_INPUT:
        yield Found(pattern)
        return
    path = Path(pattern).expanduser()
    if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises where a parent is closed to us)
        yield from _in_folder(path.absolute())
    elif os.path.lexists(path) or not is_pattern(pattern):
        yield Found(str(path.absolute()))
    else:
        yield from list(_matching(str(path))) or [Found(pattern, problem="no file matches this pattern")]


def may_hold_errors(path: str) -> bool:
    """Tell an error log by its name, which is all that an empty file has."""
    return bool(re.search(r"err|php|catalina|^(?:localhost|(?:host-)?manager)\.\d", Path(path).name.lower()))


def is_pattern(path: str) -> bool:
    return _WILDCARD.search(path) is not None


def _in_folder(folder: Path, server: str = "", vhost: str = "") -> Iterator[Found]:
    errors: list[OSError] = []
    seen: set[Path] = set()
    for parent, folders, files in os.walk(folder, onerror=errors.append, followlinks=True):
        if (real := Path(parent).resolve()) in seen:  # a link that leads in a circle
            folders.clear()
            continue
        seen.add(real)
        # Hidden names are other programs' work in progress, such as rsync's half-copied files.
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(name for name in files if not name.startswith(".")):
            yield Found(f"{parent}/{name}", named=False, server=server, vhost=vhost)
    for error in errors:
        yield Found(error.filename, problem=str(error.strerror))


def _matching(pattern: str) -> Iterator[Found]:
    names = re.compile(as_regex(pattern))
    for match in sorted(glob.glob(re.sub(r"\{(server|vhost)\}", "?*", pattern), recursive=True)):  # noqa: PTH207
        if not (parts := names.fullmatch(match.rstrip("/"))):
            continue
        server, vhost = (parts.groupdict().get(name, "") for name in ("server", "vhost"))
        path = Path(match).absolute()
        if path.is_dir():
            yield from _in_folder(path, server, vhost)
        else:
            yield Found(str(path), named=False, server=server, vhost=vhost)


def as_regex(pattern: str) -> str:
    """Of a glob."""
    regex = ""
    for part in filter(None, _WILDCARD.split(pattern)):
        if part in _PLACEHOLDERS:
            name = part[1:-1]
            regex += f"(?P={name})" if f"(?P<{name}>" in regex else f"(?P<{name}>[^/]+)"
        elif _WILDCARD.fullmatch(part):
            regex += {"**/": "(?:.*/)?", "**": ".*"}.get(part, "[^/]*?" if "*" in part else "[^/]")
        else:
            regex += re.escape(part)
    return regex
