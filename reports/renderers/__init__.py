"""The forms that a report can take. Each is a function from a `Report` to text."""

from collections.abc import Callable

from reports.renderers import data, text
from reports.report import Report

RENDERERS: dict[str, Callable[[Report], str]] = {
    "text": text.render,
    "json": data.as_json,
    "csv": data.as_csv,
}
