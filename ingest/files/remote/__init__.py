"""Other machines' files. Whatever goes wrong there is raised as an OSError."""

import re
from typing import TypeVar

TIMEOUT_SECONDS = 20
E = TypeVar("E", bound=BaseException | None)


class Unreachable(OSError):
    """The files can't be had for now: a bucket is down or refuses, or a folder is not the right one."""


def in_our_words(error: E) -> E | OSError:
    """Polars reads from a bucket when a query runs, wherever that is. Its errors may quote the access key."""
    if not (isinstance(error, OSError) and "object-store error" in (text := str(error))):
        return error
    if (code := "".join(re.findall(r"<Code>(\w+)</Code>", text)[:1])) == "NoSuchKey":
        return FileNotFoundError(f"the bucket lacks {''.join(re.findall(r'path: ([^)]+)', text)[:1]) or 'a file'}")
    return Unreachable(f"the bucket answered {code}" if code else "the bucket can't be reached")
