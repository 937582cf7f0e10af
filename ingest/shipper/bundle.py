"""The shipper as one file, which needs only Python."""

import io
import zipfile
from functools import cache
from importlib import resources

# Any Python must be able to parse this.
_MAIN = """\
import sys

if sys.version_info < (3, 11):
    sys.exit("daybook-ship needs Python 3.11 or later, and this is %d.%d" % sys.version_info[:2])

from daybook_ship.command import main

sys.exit(main(sys.argv[1:]))
"""


@cache
def single_file() -> bytes:
    """A zipapp. The same source gives the same bytes, so nothing in it is dated or compressed."""
    files = {"__main__.py": _MAIN.encode()}
    for file in resources.files(__package__).iterdir():
        if file.name.endswith(".py") and file.name != "bundle.py":
            files[f"daybook_ship/{file.name}"] = file.read_bytes()
    output = io.BytesIO()
    output.write(b"#!/usr/bin/env python3\n")
    with zipfile.ZipFile(output, "w") as archive:
        for name, content in sorted(files.items()):
            archive.writestr(zipfile.ZipInfo(name), content)
    return output.getvalue()
