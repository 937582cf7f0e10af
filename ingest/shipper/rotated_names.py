"""Find the name that a log had before rotation. The portal uses this too, to tell which logs form a series."""

import re

_DATE = r"[-._](?:\d{4}-\d\d-\d\d|\d{8})[-_.T\d]*?"
# What rotation adds to a name. The one group is an extension after a date, which belongs to the name itself.
_ROTATION = re.compile(rf"(?<=[^/])(?:\.\d{{1,3}}|\.old|\.bak|{_DATE}(\.log|\.txt)?)?(?:\.gz|\.bz2|\.xz|\.zst)?\Z")


def strip_rotation(path: str) -> str:
    """Turn `access.log.2.gz`, `access.log-20260301` and `access.2026-03-01.log` into `access.log`."""
    folder, slash, name = path.rpartition("/")
    return folder + slash + _ROTATION.sub(r"\1", name, count=1)
