"""The log formats that Daybook reads. Nothing here imports Django.

A format is one entry in its module's FORMATS, and one sample in tests/samples.
"""

from ingest.formats.base import BadFormat, Zones
from ingest.formats.detection import FORMATS, VERSION, chosen, detect
from ingest.formats.layout import MAX_LINE_BYTES, Layout, split_lines

__all__ = ["FORMATS", "MAX_LINE_BYTES", "VERSION", "BadFormat", "Layout", "Zones", "chosen", "detect", "split_lines"]
