"""A bucket's address, as a setting has it."""

import re
from urllib.parse import unquote

_ADDRESS = re.compile(
    r"s3://(?:(?P<key>[^:@?#]+):(?P<secret>[^?#]+)@)?(?P<location>[\w.-]+(?:/[^@?#]*)?)"
    r"(?:\?(?:(?:endpoint=(?P<endpoint>https?[:%][^&#@]+)|region=(?P<region>[\w-]+))(?:&|$))+)?"
)


def parsed(url: str) -> dict[str, str]:
    """Split an address into the arguments of `Bucket`, or raise ValueError.

    This is strict, since a misread one would send logs to the wrong host, or show the secret as a bucket's name.
    """
    found = _ADDRESS.fullmatch(url)
    if not found:
        raise ValueError(
            "takes a folder, or s3://KEY:SECRET@bucket/prefix?endpoint=URL&region=NAME, of which only the bucket is "
            "required. Percent-encode any ? # or % in the secret"
        )
    parts = found.groupdict("")
    for name in ("key", "secret", "endpoint", "region"):
        parts[name] = unquote(parts[name])
    return parts
