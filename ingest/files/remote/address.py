"""A bucket's address, as a setting has it."""

import re
from urllib.parse import unquote

_ADDRESS = re.compile(
    r"s3://(?:(?P<key>[^:@?#]+):(?P<secret>[^?#]+)@)?(?P<location>[\w.-]+(?:/[^@?#]*)?)"
    r"(?:\?(?:(?:endpoint=(?P<endpoint>https?[:%][^&#@]+)|region=(?P<region>[\w-]+))(?:&|$))+)?"
)


def parsed(url: str) -> dict[str, str]:
    """Strictly, since a misread one would send logs to the wrong host, or show the secret as a bucket's name."""
    if not (found := _ADDRESS.fullmatch(url)):
        raise ValueError(
            "takes a folder, or s3://KEY:SECRET@bucket/prefix?endpoint=URL&region=NAME, of which only the bucket is "
            "required. Percent-encode any ? # or % in the secret"
        )
    return {name: text if name == "location" else unquote(text) for name, text in found.groupdict("").items()}
