"""Listing the files that a source has."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from ingest.files import log_paths
from ingest.files.log_paths import Found, RemoteFacts
from ingest.load.log_file import Options
from ingest.models import Source, own_folders

DEEPEST = 20  # folders on an SFTP host, where the pattern sets no limit


def check(source: Source) -> None:
    """Raise a ValueError that says what is wrong with a source's fields, if anything is."""
    url = urlsplit(source.location)
    if "@" in url.netloc or "@" in urlsplit(source.endpoint).netloc:
        raise ValueError("Put the user and the password in their own fields, where they stay hidden.")
    is_folder = source.location.startswith("/")
    is_remote = url.scheme in ("sftp", "s3") and url.hostname and url.port != 0
    if not (is_folder or is_remote):
        raise ValueError("The location is a folder that begins with /, sftp://host/folder or s3://bucket/prefix.")
    if url.scheme == "sftp" and not source.user:
        raise ValueError("An SFTP source needs a user.")
    options_of(source)
    try:
        _compile_pattern(source)
    except re.error as error:
        raise ValueError(f"The pattern is no regular expression: {error}.") from None


def options_of(source: Source) -> Options:
    return Options(source.server, source.vhost, source.format.strip(), source.zone, source_id=source.pk)


@contextmanager
def files_of(source: Source) -> Iterator[list[Found]]:
    """List a source's files, which can be read until the block ends. Raise an OSError if it can't be reached."""
    start = _find_fixed_folders(source)
    # The clients of SFTP and S3 take long to import.
    if source.location.startswith("sftp:"):
        from ingest.files.remote import sftp

        depth = source.pattern.count("/") - start.count("/")
        if source.is_regex or "**" in source.pattern:
            depth = DEEPEST
        with sftp.connected(source.location, source.user, source.secret, source.host_key) as host:
            yield _select_remote_files(source, host.files(start, depth))
    elif source.location.startswith("s3:"):
        from ingest.files.remote.bucket import Bucket

        bucket = Bucket(source.location, source.user, source.secret.strip(), source.endpoint, source.region)
        yield _select_remote_files(source, bucket.files(start))
    else:
        yield _list_local_files(source, start)


def match_path(source: Source, path: str) -> dict[str, str] | None:
    """Return the `server` and `vhost` that the pattern takes from a full path, or None if it isn't the source's."""
    root = source.location.rstrip("/") + "/"
    if not path.startswith(root):
        return None
    match = _compile_pattern(source).fullmatch(path.removeprefix(root))
    if match is None:
        return None
    return {name: match.groupdict().get(name) or "" for name in ("server", "vhost")}


def _find_fixed_folders(source: Source) -> str:
    """Return the folders with which the pattern begins before any wildcard. Nothing outside them need be listed."""
    if source.is_regex:
        return ""
    return re.sub(r"[^/]*([{*?\[].*)?$", "", source.pattern.lstrip("/"), count=1)


def _list_local_files(source: Source, start: str) -> list[Found]:
    root = Path(source.location)
    next(root.iterdir(), None)  # raises if it is missing or closed to us
    if not (root / start).is_dir():
        return []
    pattern = _compile_pattern(source)
    files = []
    for found in log_paths.find(str(root / start), own_folders()):
        match = pattern.fullmatch(str(Path(found.path).relative_to(root)))
        if match:
            files.append(_name_by_path(found, match))
    return files


def _select_remote_files(source: Source, listed: Iterable[tuple[str, RemoteFacts]]) -> list[Found]:
    pattern = _compile_pattern(source)
    root = source.location.rstrip("/")
    files = []
    for name, facts in sorted(listed, key=lambda pair: pair[0]):
        match = pattern.fullmatch(name)
        is_hidden = "/." in f"/{name}"
        if match and not is_hidden:
            files.append(_name_by_path(Found(f"{root}/{name}", named=False, facts=facts), match))
    return files


def _compile_pattern(source: Source) -> re.Pattern[str]:
    """Make a regular expression for the paths below the location, with groups for `server` and `vhost`."""
    if source.is_regex:
        return re.compile(re.sub(r"\{(server|vhost)\}", r"(?P<\1>[^/]+?)", source.pattern))
    return re.compile(log_paths.as_regex(source.pattern.lstrip("/")))


def _name_by_path(found: Found, match: re.Match[str]) -> Found:
    groups = match.groupdict()
    return replace(found, server=groups.get("server") or "", vhost=groups.get("vhost") or "")
