"""The files that a source has."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ingest.files import log_paths
from ingest.files.log_paths import Found, RemoteFacts
from ingest.load.log_file import Options
from ingest.models import Source, own_folders


def check(source: Source) -> None:
    """Raises a ValueError that says what is wrong with it."""
    url = urlsplit(source.location)
    if "@" in url.netloc + urlsplit(source.endpoint).netloc:
        raise ValueError("Put the user and the password in their own fields, where they stay hidden.")
    if not (source.location.startswith("/") or (url.scheme in ("sftp", "s3") and url.hostname and url.port != 0)):
        raise ValueError("The location is a folder that begins with /, sftp://host/folder or s3://bucket/prefix.")
    if url.scheme == "sftp" and not source.user:
        raise ValueError("An SFTP source needs a user.")
    options_of(source)
    try:
        _names(source)
    except re.error as error:
        raise ValueError(f"The pattern is no regular expression: {error}.") from None


def options_of(source: Source) -> Options:
    return Options(source.server, source.vhost, source.format.strip(), source.zone, source_id=source.pk)


@contextmanager
def files_of(source: Source) -> Iterator[list[Found]]:
    """They can be read until the block ends. Raises an OSError if the source can't be reached."""
    start = "" if source.is_regex else re.sub(r"[^/]*([{*?\[].*)?$", "", source.pattern.lstrip("/"), count=1)
    if source.location.startswith("sftp:"):
        from ingest.files.remote import sftp  # these take long to import

        depth = 20 if source.is_regex or "**" in source.pattern else source.pattern.count("/") - start.count("/")
        with sftp.connected(source.location, source.user, source.secret, source.host_key) as host:
            yield _remote(source, host.files(start, depth))
    elif source.location.startswith("s3:"):
        from ingest.files.remote.bucket import Bucket

        bucket = Bucket(source.location, source.user, source.secret.strip(), source.endpoint, source.region)
        yield _remote(source, bucket.files(start))
    else:
        yield _local(source, start)


def _local(source: Source, start: str) -> list[Found]:
    root, names, files = Path(source.location), _names(source), []
    next(root.iterdir(), None)  # raises if it is missing or closed to us
    for found in log_paths.find(str(root / start), own_folders()) if (root / start).is_dir() else []:
        if match := names.fullmatch(str(Path(found.path).relative_to(root))):
            files.append(replace(found, **_named(match)))
    return files


def _remote(source: Source, files: Iterable[tuple[str, RemoteFacts]]) -> list[Found]:
    names, root = _names(source), source.location.rstrip("/")
    return [
        Found(f"{root}/{name}", named=False, facts=facts, **_named(match))
        for name, facts in sorted(files, key=lambda pair: pair[0])
        if (match := names.fullmatch(name)) and "/." not in f"/{name}"
    ]


def _names(source: Source) -> re.Pattern[str]:
    if not source.is_regex:
        return re.compile(log_paths.as_regex(source.pattern.lstrip("/")))
    return re.compile(re.sub(r"\{(server|vhost)\}", r"(?P<\1>[^/]+?)", source.pattern))


def _named(match: re.Match[str]) -> dict[str, Any]:
    return {name: match.groupdict().get(name) or "" for name in ("server", "vhost")}
