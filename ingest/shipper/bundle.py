"""Pack the shipper into one file, which needs only Python."""

import io
import zipfile
from collections.abc import Iterator
from functools import cache
from importlib import resources
from importlib.resources.abc import Traversable

# Even an old Python must be able to parse this, so that it can say that it is too old.
_MAIN = """\
import sys

if sys.version_info < (3, 11):
    sys.exit("daybook-ship needs Python 3.11 or later, and this is %d.%d" % sys.version_info[:2])

from daybook_ship.command import main

sys.exit(main(sys.argv[1:]))
"""


@cache
def build_single_file() -> bytes:
    """Return the shipper as a zipapp. Nothing in it is dated or compressed, so one source gives the same bytes."""
    files = dict(_read_modules(resources.files(__package__), "daybook_ship"))
    del files["daybook_ship/bundle.py"]
    files["__main__.py"] = _MAIN.encode()

    output = io.BytesIO()
    output.write(b"#!/usr/bin/env python3\n")
    with zipfile.ZipFile(output, "w") as archive:
        for name, content in sorted(files.items()):
            archive.writestr(zipfile.ZipInfo(name), content)
    return output.getvalue()


def _read_modules(folder: Traversable, name_in_zip: str) -> Iterator[tuple[str, bytes]]:
    """Yield the name in the zip file and the source of each module in a folder and its subfolders."""
    for entry in folder.iterdir():
        name = f"{name_in_zip}/{entry.name}"
        if entry.is_dir():
            yield from _read_modules(entry, name)
        elif name.endswith(".py"):
            yield name, entry.read_bytes()
